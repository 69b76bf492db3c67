/* A shard's directory: its checks, its lock, and the marker that says that it holds a store. */
#pragma once

#include "varhold/status.h"
#include <stdbool.h>

typedef struct vh_directory vh_directory;

/** Creates it if need be, and locks it. Refuses one that holds other things, or a newer format. */
VH_NODISCARD vh_status vh_directory_open(const char *path, vh_directory **out);
void vh_directory_free(vh_directory *directory);

/** Whether a store was ever finished here. If so, an empty data file is damage. */
bool vh_directory_is_marked(const vh_directory *directory);

/** Call once the first commit is stored. */
VH_NODISCARD vh_status vh_directory_mark(vh_directory *directory);
