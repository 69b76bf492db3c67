/*
 * What one step asks of the servers. Reads wait until nothing else can run, and go out together.
 * Updates wait for the end of the step, unless a read must see them first.
 */
#pragma once

#include "worker/runtime/pictures/timeline.h"
#include "worker/runtime/task.h"

/** An update that has not been sent. It has counts on its tensors. */
typedef struct vh_unsent {
    vh_rule rule;
    int cell_count;
    vh_cell *cells[VH_MAX_UPDATED];
    vh_tensor *operand, *ids;
    size_t scalar_count;
    double scalars[VH_MAX_SCALARS];
    vh_program program;
} vh_unsent;

typedef struct vh_traffic {
    vh_cells *cells;
    const vh_step *step;
    GPtrArray *seen; /**< The cells that may hold a value from this step. */
    GArray *unsent;
    size_t unsent_bytes;
    uint64_t early_requests;
    vh_timeline *timeline; /**< May be NULL. */
} vh_traffic;

void vh_traffic_init(vh_traffic *traffic, vh_cells *cells, const vh_step *step);

/** Drops whatever has not been sent. */
void vh_traffic_clear(vh_traffic *traffic);

/* reads.c */

/** Runs a task that reads or gathers if no request is needed, and says so by setting its output. */
VH_NODISCARD vh_status vh_read_at_once(vh_traffic *traffic, vh_task *task);

/** Sets the outputs of at least one of the tasks, with one request to each server. */
VH_NODISCARD vh_status vh_read_together(vh_traffic *traffic, const vh_queue *tasks);

/** Runs a task that asks for a variable's shape, or whether it has a value. */
VH_NODISCARD vh_status vh_describe_variable(vh_traffic *traffic, vh_task *task);

/** The rows of `tensor` that `ids` numbers, as a gather gives them. The caller owns `*out`. */
VH_NODISCARD vh_status vh_take_rows(const vh_tensor *tensor, const vh_tensor *ids, vh_tensor **out);

/** Checks `ids` against a variable's shape, and gives the shape of those rows. */
VH_NODISCARD vh_status vh_shape_of_rows(const vh_shape *whole, const vh_tensor *ids, vh_shape *out);

/* writes.c */

/** Checks a write's inputs, and queues its update. */
VH_NODISCARD vh_status vh_write(vh_traffic *traffic, vh_task *task);

/* traffic.c */

/** Queues an update, and takes over its counts. Programs that can share a pass become one. */
VH_NODISCARD vh_status vh_traffic_queue(vh_traffic *traffic, const vh_unsent *update);

/** Sends the queued updates before the step is over. */
VH_NODISCARD vh_status vh_traffic_send_early(vh_traffic *traffic);

/** Sends them at its end, with its progress. */
VH_NODISCARD vh_status vh_traffic_finish(vh_traffic *traffic);
