/* A shard's directory: its checks, its lock, and the marker that says that it holds a store. */
#pragma once

#include "varhold/status.h"

/** Raise it when older programs could not read a store, and run scripts/write-fixture. */
#define VH_STORE_FORMAT 1

#define VH_DATA_FILE "data.mdb"
#define VH_RESERVE_FILE "reserve"

typedef struct vh_directory vh_directory;

/** Creates it if need be, and locks it. Refuses one that holds other things, or a newer format. */
VH_NODISCARD vh_status vh_directory_open(const char *path, vh_directory **out);
void vh_directory_free(vh_directory *directory);

/** Whether a store was ever finished here. If so, an empty data file is damage. */
bool vh_directory_is_marked(const vh_directory *directory);

/** Call once the first commit is stored. */
VH_NODISCARD vh_status vh_directory_mark(vh_directory *directory);

/** The number of shards' directories in a store's; 0 if `dir` is itself a shard's. */
VH_NODISCARD vh_status vh_directory_count_shards(const char *dir, int *out);

/** The caller g_free()s it. */
char *vh_directory_of_shard(const char *dir, int shard);

/** Makes the names in any directory survive a power loss. */
VH_NODISCARD vh_status vh_directory_sync(const char *path);
