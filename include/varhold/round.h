/*
 * Workers that train together, in one of four modes of consistency. docs/consistency.md describes
 * them.
 *
 *     vh_member_join(client, &options, &member);
 *     while (vh_member_next(member, 0, &next) == VH_OK && next.step > 0) {
 *         ... read with VH_PER_SERVER, and compute on batch `next.step` of share `next.share` ...
 *         vh_member_update(member, updates, count, VH_NO_WAIT);
 *     }
 *     vh_member_leave(member, NULL);
 *
 * The servers do the waiting: whatever the client sends after vh_member_next() is held until the
 * mode allows it. So a step's reads must come after that call, and each member needs a client of
 * its own. One thread at a time may use a member. Common failures are as in varhold/client.h.
 */
#pragma once

#include "varhold/transaction.h"

VH_BEGIN_DECLS

#define VH_MAX_SYNCHRONOUS_WORKERS 1024
#define VH_MAX_STEPS ((uint64_t)1 << 40)

typedef struct vh_member vh_member;

typedef enum vh_mode {
    VH_ASYNCHRONOUS, /**< Updates are applied as they come, and no one waits. */
    VH_BOUNDED,      /**< Likewise, but step t reads all workers' steps up to t - 1 - staleness. */
    VH_SYNCHRONOUS,  /**< The updates of a round are averaged in rank order, and applied once. */
} vh_mode;

/** All zeros: asynchronous. */
typedef struct vh_consistency {
    vh_mode mode;
    uint32_t staleness; /**< For VH_BOUNDED. */
    uint32_t quorum;    /**< For VH_SYNCHRONOUS: the updates that end a round. Default: all. */
    double wait;        /**< Seconds before the others go on without a worker. Default 30. */
} vh_consistency;

/** Zeros mean defaults. Set `size` to `sizeof(vh_member_options)`. */
typedef struct vh_member_options {
    size_t size;
    const char *job; /**< Progress is stored under this name, so joining it again resumes. */

    /** With `workers` at 0, they come from the environment, else are 0 and 1. */
    int rank, workers;

    vh_consistency consistency;
    uint64_t steps; /**< The batches in each worker's share of the data. Default: no end. */

    /**
     * Every worker can load any share's batches, so the others take over the share of one that is
     * missing or dropped. Otherwise a share waits for its own rank to come back.
     */
    bool any_share;
} vh_member_options;

/** Fills in the defaults and checks all but the job's name, as joining does. */
VH_API VH_NODISCARD vh_status vh_member_options_complete(vh_member_options *options);

/** What to train on. Until a worker is missing or dropped, the share is its rank. */
typedef struct vh_assignment {
    int share;
    uint64_t step; /**< From 1. A step whose updates were dropped is assigned again. 0: the end. */
} vh_assignment;

/**
 * Takes over a rank of the job, which fences any earlier process with that rank. The client must
 * outlive `*out`, which the caller owns (NULL on failure).
 *
 * @retval VH_MISMATCH Workers that are in the job now have other settings.
 */
VH_API VH_NODISCARD vh_status vh_member_join(vh_client *client, const vh_member_options *options,
                                             vh_member **out);

/** Its options, with the defaults filled in. They live as long as the member. */
VH_API const vh_member_options *vh_member_settings(const vh_member *member);

/** The steps of its own share that were done when it joined. */
VH_API uint64_t vh_member_first_step(const vh_member *member);

/** How many of its steps are known to have been dropped from their rounds. */
VH_API uint64_t vh_member_dropped(const vh_member *member);

/**
 * Gives the next assignment, or the same again until vh_member_update() has ended it. With
 * `any_share`, the end comes when every share is done, so a worker may have to stand by.
 *
 * @retval VH_BUSY   With VH_NO_WAIT: it has stood by for a moment, and there is no work yet.
 * @retval VH_FENCED Another process has taken over this rank, or the job was restored.
 */
VH_API VH_NODISCARD vh_status vh_member_next(vh_member *member, unsigned flags, vh_assignment *out);

/** For vh_member_update(): the step has more updates to come, after reads that must see these. */
#define VH_MORE_FOLLOW 256

/**
 * Like vh_client_update(), for the updates of the current assignment, which this ends. They give no
 * `result`. Takes VH_NO_WAIT, VH_SHARE and VH_MORE_FOLLOW.
 */
VH_API VH_NODISCARD vh_status vh_member_update(vh_member *member, const vh_update *updates,
                                               size_t count, unsigned flags);

/**
 * Tells the others not to wait for it, flushes, and frees the member either way. `step` may be
 * NULL, and gets the steps of its own share that are done. Accepts NULL.
 */
VH_API VH_NODISCARD vh_status vh_member_leave(vh_member *member, uint64_t *step);

/** Frees it without a word, as if the worker had died. Accepts NULL. */
VH_API void vh_member_free(vh_member *member);

/**
 * Makes the transaction set the shares `first` to `end` - 1 of a job back to step 0. From share 0
 * on, that also fences the job's workers.
 */
VH_API VH_NODISCARD vh_status vh_transaction_reset_job(vh_transaction *transaction, const char *job,
                                                       int first, int end);

VH_END_DECLS
