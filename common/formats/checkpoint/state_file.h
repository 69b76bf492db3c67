/* The file in which TensorFlow looks up a folder's newest checkpoint. */
#pragma once

#include "varhold/status.h"

#define VH_STATE_FILE "checkpoint"

/** The prefix that the state file at `path` names. g_free() it. */
VH_NODISCARD vh_status vh_state_file_newest(const char *path, char **out);

/** Makes `prefix` the newest in the state file beside it, and drops those that are gone. */
VH_NODISCARD vh_status vh_state_file_update(const char *prefix);
