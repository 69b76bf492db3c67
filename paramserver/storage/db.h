/* A shard's records in LMDB, checksummed one by one and as a set. One thread at a time. */
#pragma once

#include "paramserver/storage/disk.h"
#include "paramserver/storage/scan.h"

typedef struct vh_db vh_db;

/** Opens or creates the data file in `dir`, which the caller has locked. */
VH_NODISCARD vh_status vh_db_open(const char *dir, vh_db **out);
void vh_db_free(vh_db *db);

/** Reads every record in key order. @retval VH_CORRUPT One is damaged, missing or left over. */
VH_NODISCARD vh_status vh_db_load(vh_db *db, vh_record_reader *read, void *context);

/** Returns once the commit is synced. After a failure, the same commit may be tried again. */
VH_NODISCARD vh_status vh_db_commit(vh_db *db, const vh_commit *commit);

/** After a failed commit: whether trying again cannot help, as when it is too large for the disk.
 */
bool vh_db_must_reopen(const vh_db *db);

/** The bytes that commits can still store, besides the reserve. Safe from any thread. */
size_t vh_db_room(const vh_db *db);

/** For the engine, on its own thread. Valid as long as `db`. */
vh_disk vh_db_disk(vh_db *db);
