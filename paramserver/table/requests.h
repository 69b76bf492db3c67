/* The ops of requests that name a table's shard. */
#pragma once

#include "paramserver/engine/state.h"
#include "paramserver/table/table.h"

typedef struct vh_table_change vh_table_change;

/** Checks an UPDATE, SEE or REMOVE. `*out` is in the job's arena, and set even on failure. */
VH_NODISCARD vh_status vh_table_change_plan(vh_job *job, const vh_txn *txn, const vh_wire_op *op,
                                            vh_table_change **out);

/** Fails only if memory runs out. */
VH_NODISCARD vh_status vh_table_change_apply(vh_engine *engine, vh_table_change *change);

/** Accepts NULL. */
void vh_table_change_clear(vh_table_change *change);

/** Makes room in memory for a write. Gives true if it must wait until the disk has caught up. */
bool vh_table_write_waits(vh_job *job);

/** A LOAD into a staged part. */
VH_NODISCARD vh_status vh_table_load(vh_job *job, const vh_txn *txn, const vh_wire_op *op);

/** A GATHER, COUNT or SCAN. */
VH_NODISCARD vh_status vh_table_read(vh_job *job, const vh_wire_op *op);
