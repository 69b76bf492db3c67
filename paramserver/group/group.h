/*
 * A job's workers, as one shard knows them.
 *
 * What must outlive a restart is in progress entries, so that it is stored with the updates and
 * goes back in time with a restore. A write that waits for other workers stays at the head of its
 * connection's queue, unconfirmed: after a crash, the workers' replays form the same rounds again.
 */
#pragma once

#include "common/group.h"
#include "paramserver/engine/state.h"

typedef struct vh_group vh_group;

/** One rank, and the share of the data that has its number. */
typedef struct vh_seat {
    char *key;     /**< Of the share's progress entry, whose tag is the lease that trains on it. */
    vh_job *job;   /**< The rank's write that waits for other workers, if any. */
    double moved;  /**< When the share last made a step or changed hands. */
    bool heard;    /**< Since the server started, the rank has told it all that it knows. */
    bool forsaken; /**< Its updates for rounds that it is in will never come. */
    uint64_t knows_from; /**< The position at which it joined, if since the server started. */
    uint64_t refused;    /**< The number of its last write to a round that was. */
} vh_seat;

struct vh_group {
    vh_engine *engine;
    char *name;
    uint64_t record_number; /**< Of its entry. Another one means that the job was restored. */
    vh_arena *arena, *last_arena;
    Vh__Group__Record *record;
    uint32_t workers;
    vh_seat *seats;

    uint64_t position;    /**< Of the open round. */
    double stalled_since; /**< When it got its first write, or its decision. 0: not yet. */
    GTree *told;          /**< Decisions about it and later rounds, by position. */
    uint64_t settled;     /**< Rounds before this position will get no decision from the home. */
};

/** NULL if no worker has joined it, or none since a restore. */
vh_group *vh_group_find(vh_engine *engine, const char *name);

/** Finds or adds it, and gives it `settings`, which must be valid. */
vh_group *vh_group_form(vh_engine *engine, const char *name, const vh_group_settings *settings);
void vh_group_free(vh_group *group);

bool vh_group_settings_are_valid(const vh_group_settings *settings);
bool vh_group_settings_agree(const vh_group_settings *a, const vh_group_settings *b);
bool vh_decision_is_valid(const vh_decision *decision, uint32_t workers);

/** Notes that the record or the position has changed, and gives the commit that will hold them. */
uint64_t vh_group_changed(vh_group *group);
void vh_group_set_absent(vh_group *group, uint32_t rank, bool absent);

/** The steps of a share that are done, and the lease that trains on it. */
uint64_t vh_share_step(const vh_group *group, uint32_t share);
uint64_t vh_share_owner(const vh_group *group, uint32_t share);
void vh_share_advance(vh_group *group, uint32_t share, uint64_t step);

bool vh_lease_is_connected(const vh_engine *engine, uint64_t id);

/** Makes the job wait, as its rank's, until vh_job_unpark() or its end. */
void vh_group_park(vh_group *group, vh_job *job);
void vh_job_unpark(vh_job *job);
