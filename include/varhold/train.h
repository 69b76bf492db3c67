/*
 * Loops that run a session over datasets: training and evaluation. docs/training.md describes
 * them. They are in libvarhold-graph, and hold the session until they return.
 *
 * In options, zeros mean defaults; set `size` to their `sizeof`. Arguments are borrowed for the
 * call. Failures are as in varhold/session.h.
 */
#pragma once

#include "varhold/round.h"
#include "varhold/session.h"

VH_BEGIN_DECLS

/** Examples along the first axis. A scalar is not batched: every step gets it as it is. */
typedef struct vh_data_feed {
    const char *name;       /**< A tensor's name or, with a signature, an input's key. */
    const char *path;       /**< A file that varhold/dataset.h opens, */
    const vh_tensor *value; /**< or the examples themselves. */
} vh_data_feed;

/** Where a loop stands. End one that a loop gave back with vh_loop_state_clear(). */
typedef struct vh_loop_state {
    uint64_t first_step; /**< The steps that were done before this call. */
    uint64_t step, last_step;
    uint64_t examples; /**< In this call, by this worker; at the end, less dropped ones. */
    double seconds;    /**< From its first step; at the end, through its final flush. */

    /** The fetches: in training, at the latest step; in evaluation, at the end, over all examples.
     * A value is NULL until there is one. */
    size_t fetch_count;
    char **names;
    vh_tensor **values;
} vh_loop_state;

VH_API void vh_loop_state_clear(vh_loop_state *state);

typedef enum vh_verdict {
    VH_GO_ON,
    VH_STOP, /**< Confirm the steps so far, save a checkpoint if asked to, and give VH_CANCELLED. */
} vh_verdict;

/** What both loops take. */
typedef struct vh_loop_options {
    const vh_data_feed *feeds;
    size_t feed_count;
    const char *signature;      /**< If set, feeds and fetches are named by its keys. */
    const char *const *fetches; /**< Default: all outputs of the signature. */
    size_t fetch_count;
    int64_t batch; /**< Examples in one step of one worker. */

    /** Called before the first step, after each, and while it stands by for other workers. They
     * must not use the session. */
    vh_verdict (*progress)(void *context, const vh_loop_state *state);

    /** Gets a line that the user should see, such as where the run resumes or what it saved. */
    void (*notice)(void *context, const char *text);
    void *context;
} vh_loop_options;

typedef struct vh_train_options {
    size_t size;
    vh_loop_options loop;
    const char *const *targets; /**< The nodes that make a step, unless a signature does. */
    size_t target_count;

    uint64_t steps; /**< The step to run up to, */
    double epochs;  /**< or the passes over the data that all workers make together. */

    /** With `workers` at 0, they come from the environment, as in vh_cluster_rank(). */
    int rank, workers;

    /** A numbered series, as in varhold/checkpoint.h, that rank 0 saves to, also at the end. */
    const char *checkpoint;
    uint64_t checkpoint_steps; /**< Save every so many steps, */
    double checkpoint_seconds; /**< or seconds. With neither, every 600 seconds. */
    size_t checkpoint_keep;    /**< Default 5. */

    vh_consistency consistency;
} vh_train_options;

/**
 * Trains up to the last step, from the step that the store has for this job and rank. Batches
 * depend only on the session's seed, the step and the share. If the store lacks the model, it first
 * restores the newest of `checkpoint`. It takes over the shares of missing ranks, so on VH_OK every
 * rank's share is done, and this worker's steps are on disk.
 *
 * `out` may be NULL. Else it is filled whatever the status, and must be cleared.
 *
 * @retval VH_MISMATCH The store was trained with other data, batch, seed, workers or graph.
 * @retval VH_FENCED   Another process took over this rank.
 */
VH_API VH_NODISCARD vh_status vh_session_train(vh_session *session, const vh_train_options *options,
                                               vh_loop_state *out);

typedef struct vh_eval_options {
    size_t size;
    vh_loop_options loop; /**< The batch defaults to 1024, or to what the graph demands. */
} vh_eval_options;

/**
 * Runs over every example once, in order, and never changes the store. A scalar fetch gives its
 * mean, weighted by example, as float64. One with a row for each example gives all the rows. `out`
 * is as in vh_session_train().
 */
VH_API VH_NODISCARD vh_status vh_session_eval(vh_session *session, const vh_eval_options *options,
                                              vh_loop_state *out);

VH_END_DECLS
