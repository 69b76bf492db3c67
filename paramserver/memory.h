/* How much memory a server may take. */
#pragma once

#include "varhold/server.h"

/**
 * The part of `memory`, or with 0 of the default, that is for variables and tables. The rest is for
 * messages, LMDB's transactions and freed blocks.
 */
VH_NODISCARD vh_status vh_memory_for_engine(size_t memory, size_t *out);

/** The lowest limit on the way up from this process's cgroup, or SIZE_MAX. `root` is "/". */
size_t vh_cgroup_memory(const char *root);
