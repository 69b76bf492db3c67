/* The names of a checkpoint's files. Texts that these give are the caller's to g_free(). */
#pragma once

#include <glib.h>
#include <stdint.h>

#include "varhold/status.h"

typedef enum vh_format {
    VH_BUNDLE,
    VH_SAFETENSORS,
    VH_SHARDED_SAFETENSORS,
    VH_NPZ,
} vh_format;

/* A checkpoint's own path is a bundle's prefix, or else the file that makes it exist. */

vh_format vh_format_of(const char *path);

/** The size of the path without the ending that gives its format. */
size_t vh_checkpoint_stem_size(const char *path);

/** The file whose appearance makes the checkpoint exist. */
char *vh_checkpoint_main_file(const char *path);
bool vh_checkpoint_exists(const char *path);

/** The data file number `index`, from 0, of `count`. */
char *vh_checkpoint_shard_path(const char *path, size_t index, size_t count);

/** The checkpoint that `file` is part of by its name, or NULL. `*count` is 0 but for data files. */
char *vh_checkpoint_owning(const char *file, size_t *count);

/** The checkpoint to write for a path that the user gave. */
char *vh_checkpoint_target(const char *path);

/** The checkpoint to read for a path that the user gave. */
VH_NODISCARD vh_status vh_checkpoint_locate(const char *path, char **out);

/** The paths in the folder of `path`, spelled as `path` spells the folder. */
GPtrArray *vh_path_siblings(const char *path);

/* Numbered series. */

char *vh_series_member(const char *series, uint64_t number);
bool vh_series_number(const char *series, const char *member, uint64_t *number);

/** The uint64_t numbers of the members that exist, from the lowest up. */
GArray *vh_series_numbers(const char *series);
