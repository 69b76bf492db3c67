/* Copies what is whole of a store into a new one. */
#pragma once

#include "paramserver/check/findings.h"

/** `nested` says whether the shards lie in directories of their own. */
VH_NODISCARD vh_status vh_salvage(const vh_findings *findings, bool nested, const char *target);
