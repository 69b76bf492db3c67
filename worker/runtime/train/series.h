/* The checkpoints of a training job. Rank 0 alone touches them, so ranks need share no files. */
#pragma once

#include "worker/runtime/train/job.h"

typedef struct vh_series {
    vh_job *job;
    const vh_train_options *options;
    const vh_loop_state *state;
    uint64_t saved_step; /**< Where it last saved, or started. */
    double saved_at;
} vh_series;

/** If the store lacks the model, rank 0 restores the newest checkpoint, and the others wait. */
VH_NODISCARD vh_status vh_series_restore(vh_series *series);

/** After a step: saves, if it is time to. */
VH_NODISCARD vh_status vh_series_follow(vh_series *series);

/** After the final flush: saves what is new. */
VH_NODISCARD vh_status vh_series_end(vh_series *series, bool is_complete);
