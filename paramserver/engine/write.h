/* Numbered writes: each is applied once, whole or not at all, and leaves an outcome. */
#pragma once

#include "paramserver/engine/state.h"

vh_status vh_handle_write(vh_job *job);
