/*
 * Room on the disk. Deleting takes a commit too, so a file beside the data holds some space back,
 * which small commits may use once the disk is full. For the thread that commits.
 */
#pragma once

#include <lmdb.h>

#include "paramserver/storage/commit.h"

typedef struct vh_reserve vh_reserve;

/** `env` is the open database in `dir`, and must outlive the reserve. */
vh_reserve *vh_reserve_new(const char *dir, MDB_env *env);
void vh_reserve_free(vh_reserve *reserve);

/** Whether LMDB's `code` means that the disk is full. */
bool vh_reserve_explains(const vh_reserve *reserve, int code);

/** Whether the commit is small enough to use the reserve. */
bool vh_reserve_covers(const vh_reserve *reserve, const vh_commit *commit);

/** Frees a part of the reserve. Gives false if none is left. */
bool vh_reserve_spend(vh_reserve *reserve);

/** After a commit: takes back what it can. Gives whether vh_reserve_reclaim() is called for. */
bool vh_reserve_restock(vh_reserve *reserve);

/** Hands the pages that LMDB is free to reuse back to the filesystem, and restocks. */
void vh_reserve_reclaim(vh_reserve *reserve);

/** The bytes that commits can still store, besides the reserve. Safe from any thread. */
size_t vh_reserve_room(const vh_reserve *reserve);
