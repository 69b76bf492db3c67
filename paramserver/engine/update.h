/* Updates: running a rule over the chunks or rows of some parts. */
#pragma once

#include "paramserver/engine/journal.h"

typedef struct vh_planned_update vh_planned_update;

/** Checks an UPDATE and takes its payload. `*out` is in the job's arena, and set even on failure.
 */
VH_NODISCARD vh_status vh_update_plan(vh_job *job, const vh_txn *txn, const vh_wire_op *op,
                                      vh_planned_update **out);

/** Accepts NULL. */
void vh_update_clear(vh_planned_update *update);

/** Fails only if memory runs out. */
VH_NODISCARD vh_status vh_update_apply(vh_engine *engine, vh_planned_update *update);

/** While loading: runs what the commit `serial` stored, on the chunks that are older. */
VH_NODISCARD vh_status vh_update_replay(vh_part *const *parts, int count,
                                        const vh_row_update *stored, uint64_t serial);
