/* A training job as the store knows it: its settings, and how far each rank has come. */
#pragma once

#include <jansson.h>

#include "worker/runtime/train/batches.h"

typedef struct vh_job {
    vh_session *session;
    int rank, workers;
    const vh_cell *cell; /**< One of the variables that it trains. */
    char *name; /**< From its target and that variable, so that models can share a scope. */
    char *key;  /**< Under which its progress is stored. */
    json_t *settings;
    vh_member *member;
} vh_job;

/** Describes the job, without a look at the store. `job` needs clearing even after a failure. */
VH_NODISCARD vh_status vh_job_init(vh_job *job, const vh_batches *batches,
                                   const vh_train_options *options);
void vh_job_clear(vh_job *job);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(vh_job, vh_job_clear)

/**
 * Records the job, or checks it against the record, then takes over this rank.
 *
 * @retval VH_MISMATCH The stored job has other settings.
 */
VH_NODISCARD vh_status vh_job_join(vh_job *job, const vh_consistency *consistency, uint64_t steps);

/** Forgets a job that never made a step, so that a corrected command is no mismatch. */
VH_NODISCARD vh_status vh_job_forget(vh_job *job);

VH_NODISCARD vh_status vh_job_is_recorded(const vh_job *job, bool *out);
