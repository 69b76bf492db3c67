/*
 * Row updates that are stored as they were asked for, and run again when the store is loaded.
 *
 * An optimizer changes a row and each of its slots, so its gradient is two to four times smaller
 * than its results. A commit takes the updates in place of patches when they are smaller, and
 * nothing else has changed those parts. Since an update reads all of its parts, a chunk that it
 * covers is only ever rewritten in all of them at once.
 */
#pragma once

#include "paramserver/engine/state.h"

/** One update by rows. `op` has its rule, scalars, program and `id_count`. */
typedef struct vh_row_update {
    const vh_wire_op *op;
    const vh_optimizer *optimizer;
    uint64_t step;
    const int64_t *ids;
    vh_value *operand; /**< May be NULL. */
} vh_row_update;

/** Before an update changes parts of one size: the journal that may take it, or NULL. */
vh_journal *vh_journal_for(vh_part *const *parts, int count);

/** After the update has changed them. */
VH_NODISCARD vh_status vh_journal_add(vh_journal *journal, const vh_row_update *update);

/** Adds the changes of all its parts to `commit`, once.  */
VH_NODISCARD vh_status vh_journal_commit(vh_journal *journal, vh_commit *commit);

/** Fills `out` with its parts' record numbers, and gives how many they are. */
int vh_journal_records(const vh_journal *journal, uint64_t *out);

/** Frees the journal, and makes the next commit store its parts without it. Accepts NULL. */
void vh_journal_end(vh_engine *engine, vh_journal *journal);

/** Frees the memory only. Accepts NULL. */
void vh_journal_free(vh_journal *journal);

/** Runs the updates that a stored segment completes. Segments must come in key order. */
VH_NODISCARD vh_status vh_journal_load(vh_engine *engine, const vh_record_key *key,
                                       const char *data, size_t size);

/** While loading: whether the chunk at `offset` lacks the updates of the commit `serial`. */
bool vh_journal_replays(vh_journal *journal, size_t offset, uint64_t serial);
