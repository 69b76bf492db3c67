/* The changes of one write: all are checked, and only then are any made. */
#pragma once

#include "paramserver/engine/state.h"

typedef struct vh_changes vh_changes;

/** `txn` may be NULL. `outcome` gets results, in the job's arena. The caller owns `*out`. */
VH_NODISCARD vh_status vh_changes_check(vh_job *job, vh_txn *txn, vh_outcome *outcome,
                                        vh_changes **out);
void vh_changes_free(vh_changes *changes);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(vh_changes, vh_changes_free)

/** Fails only if memory runs out, and has then made some of the changes. */
VH_NODISCARD vh_status vh_changes_apply(vh_changes *changes);

/** Makes those of the checked `ops` that replace parts or entries, which cannot fail. */
void vh_changes_replace(vh_engine *engine, vh_txn *txn, vh_wire_op *const *ops, size_t count);

/** Refuses a step that would leave a gap, as one does that was sent behind a refused one. */
VH_NODISCARD vh_status vh_step_check(uint64_t done, uint64_t step);

/** Whether a transaction may store the change, to make it once it is decided. */
bool vh_change_can_be_prepared(const vh_wire_op *op);
