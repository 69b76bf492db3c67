/*
 * Simulated workers of one job, and what they leave in the store.
 *
 * Each server has a row of `weights` and a column of `tally`. A step pushes to the weights a
 * gradient that depends on them and on its batch, and adds one to its batch's row of the tally. So
 * the tally says how often each server has applied each batch, and the rows of the weights are
 * equal only if the servers applied the same rounds.
 */
#pragma once

#include "tests/support/sim.h"
#include "varhold/round.h"

#define SIM_MAX_WORKERS 6
#define SIM_WEIGHTS 8

typedef struct sim_job sim_job;

typedef struct sim_worker {
    /* How it behaves. */
    double starts_at, step_seconds;
    int dies_after;         /**< Messages, from when it has joined. 0: it lives. */
    double restarts_after;  /**< Seconds from its death. 0: never. */
    uint64_t leaves_after;  /**< Steps. 0: at the end. */
    uint64_t freezes_after; /**< Steps, for `frozen_seconds`. 0: never. */
    double frozen_seconds;

    /* What it did. */
    uint64_t steps, dropped;
    uint64_t staleness; /**< The most steps that a share lacked in one of its reads. */
    bool died;
    double ended_at;

    sim_job *job;
} sim_worker;

struct sim_job {
    int workers;
    uint64_t steps;
    vh_consistency consistency;
    bool any_share;
    int batches_at_once; /**< A lone worker stands for this many. Default 1. */
    sim_worker ranks[SIM_MAX_WORKERS];

    /* After sim_job_run(). */
    int servers;
    float weights[SIM_MAX_SERVERS][SIM_WEIGHTS];
    int fewest, most; /**< Times that a server has applied a batch. */
    int missing;      /**< Pairs of a server and a batch that it has not applied. */
};

/** Runs the workers, and `extra` if it is not NULL, until all have ended. Then ends the faults. */
void sim_job_run(vh_sim *sim, sim_job *job, const sim_actor *extra);

bool sim_job_has_ended(const sim_job *job);
bool sim_job_servers_agree(const sim_job *job);

/** Whether every server of `job` has the bits of `other`'s first. */
bool sim_jobs_agree(const sim_job *job, const sim_job *other);
