/* The feeds of a loop over data, and the examples that each of its steps gets. */
#pragma once

#include "varhold/dataset.h"
#include "varhold/train.h"
#include "worker/runtime/session/session.h"

/** One feed: a dataset, examples in memory, or a scalar for every step. */
typedef struct vh_source {
    const char *name;
    vh_dataset *dataset;
    vh_tensor *value;
    vh_tensor *batch;
} vh_source;

typedef struct vh_batches {
    vh_step_query query;
    size_t count;
    vh_source *sources;
    int64_t rows;
    int64_t fixed_size; /**< The batch that the graph demands, or 0. */
} vh_batches;

/** Finds the feeds and fetches, and opens the data. `batches` needs clearing even on failure. */
VH_NODISCARD vh_status vh_batches_open(vh_batches *batches, vh_session *session,
                                       const vh_loop_options *options, vh_loop_state *state);
void vh_batches_clear(vh_batches *batches);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(vh_batches, vh_batches_clear)
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(vh_loop_state, vh_loop_state_clear)

/** Makes the examples with these numbers the query's feeds. */
VH_NODISCARD vh_status vh_batches_load(vh_batches *batches, const vh_tensor *rows);

/** A number that tells one feed's data from another's. It is stored, so it never changes. */
uint64_t vh_source_fingerprint(const vh_source *source);

/**
 * The example at `position` in an endless stream of `rows` examples, each pass over which is
 * shuffled anew. It needs no memory, and stored progress depends on it, so it never changes.
 */
int64_t vh_shuffled_row(uint64_t seed, int64_t rows, uint64_t position);

void vh_loop_notice(const vh_loop_options *options, const char *format, ...) VH_PRINTF(2, 3);

/** Calls `progress`, and gives whether the user wants to go on. */
bool vh_loop_report(const vh_loop_options *options, const vh_loop_state *state);
