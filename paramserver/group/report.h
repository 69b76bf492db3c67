/* Where each worker of each job stands, for those who watch a server. */
#pragma once

#include "paramserver/engine/engine.h"

typedef struct vh_worker_report {
    const char *job;
    const char *mode; /**< "asynchronous", "bounded", "synchronous" or "quorum". */
    int rank, workers;
    uint64_t lease;     /**< Of its process; 0 if none has joined. */
    uint64_t step;      /**< The steps of its share that this server has. */
    uint64_t staleness; /**< How many steps that is ahead of the slowest share that is present. */
    bool connected;
    bool absent; /**< It left or was given up on. */
    bool waits;  /**< For those that are `awaited`. */
    bool awaited;
} vh_worker_report;

/** Calls `visit` for every rank, by job and then by rank. The report lasts for the call. */
void vh_engine_visit_workers(vh_engine *engine,
                             void (*visit)(void *context, const vh_worker_report *report),
                             void *context);
