/*
 * Files that appear whole and synced, or not at all.
 *
 * They are written in a locked staging folder, ".NAME.partial", beside their place, and renamed
 * into it. What a killed writer left there, the next writer of that name removes.
 */
#pragma once

#include <glib.h>
#include <stdio.h>

#include "varhold/status.h"

typedef struct vh_staging vh_staging;

/** Prepares to write `path`, making its folders. @retval VH_BUSY Someone else is writing it. */
VH_NODISCARD vh_status vh_staging_open(const char *path, vh_staging **out);

/** Removes whatever was not published. Accepts NULL. */
void vh_staging_free(vh_staging *staging);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(vh_staging, vh_staging_free)

/** The path that a staging folder's own name stands for, or NULL if `name` is no such folder's. */
char *vh_staging_target(const char *name);

/** Where the staged file `name` lies, for libraries that open files themselves. g_free() it. */
char *vh_staging_path(const vh_staging *staging, const char *name);

/** Starts the staged file `name`, after finishing the last. The stream belongs to `staging`. */
VH_NODISCARD vh_status vh_staging_start(vh_staging *staging, const char *name, FILE **out);

/** Appends to the file last started, and sends large writes on to the disk without waiting. */
VH_NODISCARD vh_status vh_staging_write(vh_staging *staging, const void *data, size_t size);

/** Closes the file last started, if it is open, and reports any failure to write it. */
VH_NODISCARD vh_status vh_staging_finish(vh_staging *staging);

/** Syncs the staged file `name`, renames it to `path`, and syncs that folder. */
VH_NODISCARD vh_status vh_staging_publish(vh_staging *staging, const char *name, const char *path);

/** Syncs a file, or a folder's names. */
VH_NODISCARD vh_status vh_sync_path(const char *path);

/** All of the above for one file whose bytes are at hand. */
VH_NODISCARD vh_status vh_output_replace(const char *path, const void *data, size_t size);
