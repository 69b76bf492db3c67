/* Numbered writes: each is applied once, whole or not at all, and leaves an outcome. */
#pragma once

#include "paramserver/engine/state.h"

vh_status vh_handle_write(vh_job *job);

/* For the writes of a job's workers, which may wait for each other and end together. */

/** Makes the job wait, and gives true, if a stop, a hold or a lock is in its way. */
bool vh_write_must_wait(vh_job *job);

/** Runs only the staging ops, and gives the write's transaction or NULL. */
VH_NODISCARD vh_status vh_write_stage(vh_job *job, vh_txn **txn);

/** Makes the changes and ends the write. Gives false if it was refused, or waits for room. */
bool vh_write_run(vh_job *job);

/** Ends the write, and its transaction, without its changes: as stored, or refused with `status`.
 */
void vh_write_skip(vh_job *job, vh_status status);

bool vh_write_has_ended(const vh_job *job);
