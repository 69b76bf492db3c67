/* Requests that change nothing stored: reads, gathers, look-ups and pins. */
#pragma once

#include "paramserver/engine/state.h"

/** Runs the request's ops now, whatever is locked. */
vh_status vh_read_run(vh_job *job);

/** Finds a value in the request's snapshot or, if it names none, among the live parts. */
VH_NODISCARD vh_status vh_job_find_value(vh_job *job, uint64_t id, vh_value **out);

/** Likewise, the shard of a table. NULL if there is no such part, or it is no table. */
vh_shard_table *vh_job_find_table(const vh_job *job, uint64_t id);

/** Reads the box of a READ or FILL, and checks that the op's bytes lie inside it. */
VH_NODISCARD vh_status vh_wire_op_box(const vh_wire_op *op, const vh_value *value, vh_box *out);

/** Borrows the op's ids from the payload, and checks them against `value`. */
VH_NODISCARD vh_status vh_job_take_ids(vh_job *job, const vh_wire_op *op, const vh_value *value,
                                       const int64_t **ids, size_t *row_bytes);

vh_status vh_handle_read(vh_job *job);
vh_status vh_handle_watch(vh_job *job);

typedef void vh_pin_visitor(void *context, uint64_t part_id, const vh_value *value,
                            const vh_shard_table *table);
void vh_peer_visit_pins(const vh_peer *peer, vh_pin_visitor *visit, void *context);
