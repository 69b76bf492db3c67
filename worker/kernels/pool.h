/*
 * The process's threads for computing: kernels cut their loops over them, and the executor runs
 * independent nodes on them.
 *
 * Whoever waits for a job also works on it, so jobs may nest, may start from any number of threads
 * at once, and finish even if no helper is free. Work must not wait for anything but jobs that it
 * started itself. Helpers start on first use, and again after fork().
 */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

#include "varhold/status.h"

#define VH_POOL_MAX_THREADS 1024

typedef void vh_pool_work(void *context, int64_t first, int64_t end);

/** Refuses a VARHOLD_THREADS that is not a number from 1 to VH_POOL_MAX_THREADS. */
VH_NODISCARD vh_status vh_pool_check(void);

/** Threads that compute, with the caller: VARHOLD_THREADS, else the cores that we may run on. */
int vh_pool_size(void);

/**
 * Runs `work` over [0, count), in ranges, and returns when all are done. `cost` is roughly the
 * nanoseconds for one item; cheap work stays on this thread.
 */
void vh_pool_run(int64_t count, double cost, vh_pool_work *work, void *context);

/** The caller's memory, which must stay in place from vh_pool_start() to vh_pool_finish(). */
typedef struct vh_pool_job {
    vh_pool_work *work;
    void *context;
    int64_t count, grain, taken;
    _Atomic int64_t unfinished;
    int depth;
    unsigned float_mode; /* The starter's, so that every thread computes the same bits. */
    struct vh_pool_job *next;
} vh_pool_job;

/** Offers ranges of `grain` items to the helpers, and returns at once. */
void vh_pool_start(vh_pool_job *job, int64_t count, int64_t grain, vh_pool_work *work,
                   void *context);

/** Runs what no helper has taken, then waits for the rest, helping with jobs nested in others. */
[[gnu::nonnull]] void vh_pool_finish(vh_pool_job *job);

/** Whether vh_pool_finish() would return at once. */
static inline bool vh_pool_is_done(vh_pool_job *job)
{
    return atomic_load(&job->unfinished) == 0;
}
