/* A shard's records in LMDB, checksummed one by one and as a set. One thread at a time. */
#pragma once

#include "paramserver/storage/commit.h"

typedef struct vh_db vh_db;

/** Opens or creates the data file in `dir`, which the caller has locked. */
VH_NODISCARD vh_status vh_db_open(const char *dir, vh_db **out);
void vh_db_free(vh_db *db);

/** Takes one record. `data` is borrowed and unaligned, and NULL if the record is damaged. */
typedef vh_status vh_record_reader(void *context, const vh_record_key *key, const char *data,
                                   size_t size);

/** Reads every record in key order. @retval VH_CORRUPT One is damaged, missing or left over. */
VH_NODISCARD vh_status vh_db_load(vh_db *db, vh_record_reader *read, void *context);

/** Returns once the commit is synced. After a failure, the same commit may be tried again. */
VH_NODISCARD vh_status vh_db_commit(vh_db *db, const vh_commit *commit);
