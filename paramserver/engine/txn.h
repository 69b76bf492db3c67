/*
 * A shard's side of transactions.
 *
 * A transaction stages parts in any number of writes. If it spans servers, each but one then
 * prepares, which locks what it will change, and the last, its home, decides. Servers never talk to
 * each other: if the client dies in between, whichever client next runs into a lock is told to ask
 * the home, and to bring back the answer.
 */
#pragma once

#include "paramserver/engine/state.h"

vh_txn *vh_txn_find(const vh_engine *engine, uint64_t lease, uint64_t serial);

/** Adds a transaction with a copy of `record`, and takes its locks if it is prepared. */
vh_txn *vh_txn_new(vh_engine *engine, const Vh__Stored__Transaction *record);

/** Adds a transaction that has staged nothing yet. */
vh_txn *vh_txn_begin(vh_engine *engine, uint64_t lease, uint64_t serial);

/** Frees the memory only. */
void vh_txn_free(vh_txn *txn);

/** Forgets the transaction, with its locks and whatever it still has staged. */
void vh_txn_end(vh_engine *engine, vh_txn *txn);

/** Stores the checked changes of `request`, and locks what they touch. */
void vh_txn_prepare(vh_engine *engine, vh_txn *txn, const vh_request *request);

/** At the home: records the fate, and drops whatever is still staged. */
void vh_txn_decide(vh_engine *engine, vh_txn *txn, bool committed);

/** Carries out a prepared transaction's fate. */
void vh_txn_settle(vh_engine *engine, vh_txn *txn, bool committed);

/** Makes the job wait, and gives true, if a prepared transaction has locked what `ops` touch. */
bool vh_job_meets_lock(vh_job *job, vh_wire_op *const *ops, size_t count);

vh_status vh_handle_resolve(vh_job *job);
vh_status vh_handle_settle(vh_job *job);

/** The prepared transaction that is in the way of `op`, or NULL. */
vh_txn *vh_txn_locking(const vh_engine *engine, const vh_wire_op *op);
