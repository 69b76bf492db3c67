/* The thread that stores commits, so that requests are served while the disk works. */
#pragma once

#include "paramserver/storage/db.h"

typedef struct vh_committer vh_committer;

/** `notify(context)` runs on the thread after each commit. `db` must outlive the committer. */
vh_committer *vh_committer_new(vh_db *db, void (*notify)(void *), void *context);

/** Waits for the commit under way. */
void vh_committer_free(vh_committer *committer);

/** Borrows `commit` until its result is taken. One at a time. */
void vh_committer_start(vh_committer *committer, const vh_commit *commit);

/** If the commit has ended, gives true and sets `*status` and this thread's error message. */
bool vh_committer_take_result(vh_committer *committer, vh_status *status);
