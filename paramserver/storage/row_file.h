/*
 * Reads the segments of tables from the data file, by their offsets.
 *
 * LMDB never moves or overwrites a large value until it is deleted, so these reads need no
 * transaction, and can run beside a commit. They bypass its map, whose pages would count as the
 * server's memory, and whose faults would come one at a time.
 */
#pragma once

#include <lmdb.h>

#include "paramserver/storage/disk.h"

typedef struct vh_row_file vh_row_file;

VH_NODISCARD vh_status vh_row_file_open(const char *dir, MDB_env *env, vh_row_file **out);

/** Accepts NULL. */
void vh_row_file_free(vh_row_file *file);

vh_disk vh_row_file_disk(vh_row_file *file);

/** Gives back the pages of the map that LMDB has touched: after a commit, and amid its deletions.
 */
void vh_row_file_unmap(const vh_row_file *file);
void vh_row_file_note_deletion(vh_row_file *file);
