/*
 * Operations that go on after their call, and the line that keeps them in the order of the calls.
 *
 * An operation is a function that does what it can without waiting, and is called again whenever
 * a query that it sent has ended. Its waiting form is vh_pending_start() and vh_pending_finish().
 * All of this runs in the client's turn, unless it says otherwise.
 */
#pragma once

#include "worker/client/link/line.h"
#include "worker/client/link/wait.h"

typedef enum vh_pending_order {
    /** Starts once the writes before it are sent, and keeps later ones back until it ends. */
    VH_ORDER_READ,

    /** Starts once the reads before it have ended, sends its writes, and ends. */
    VH_ORDER_WRITE,

    /**
     * A write of several rounds. It runs alone, on the keeper's thread and outside the turn, so
     * `advance` is called once, and is made of ordinary calls that wait.
     */
    VH_ORDER_ERRAND,

    /** Only awaits the outcome of a write. */
    VH_ORDER_NONE,
} vh_pending_order;

typedef struct vh_pending_type {
    vh_pending_order order;
    size_t state_size;

    /** Gives VH_NOT_YET, or how the operation ended. */
    vh_status (*advance)(vh_pending *pending);

    /** Frees what the state holds, its queries included, however far the operation got. */
    void (*clear)(vh_pending *pending);
} vh_pending_type;

struct vh_pending {
    vh_client *client;
    const vh_pending_type *type;
    vh_arena *arena; /**< It lasts until the operation ends, */
    void *state;     /**< as does this, which starts as zeros. */

    /* Set before the start. */
    size_t cost;     /**< The memory that it takes while under way. */
    bool has_rounds; /**< Answers lead to more requests, so the keeper must attend to them. */

    /* The results, which the handle frees. */
    vh_tensor **tensors;
    size_t tensor_count;
    vh_variable_list variables;

    /* The line's. */
    GList place, stirred_place;
    GQueue *queue;
    bool stirred, abandoned, is_awaited;
    atomic_bool ended, reported;
    vh_failure failure;
    vh_retry retry;
    double paused_until, awaited_since;
};

/** With room for that many results. */
vh_pending *vh_pending_new(vh_client *client, const vh_pending_type *type, size_t tensor_count);

/** vh_pending_free() for the thread whose turn it is. The operation need not have started. */
void vh_pending_drop(vh_pending *pending);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(vh_pending, vh_pending_drop)

/** For the line, which holds a count of its own. */
void vh_pending_unref(vh_pending *pending);

/** Waits until the line has room, and joins it. */
VH_NODISCARD vh_status vh_pending_start(vh_pending *pending);

/** Waits until it has ended, and gives its status. */
VH_NODISCARD vh_status vh_pending_finish(vh_pending *pending);

/**
 * For `advance` to return after VH_ABORTED, once it has freed its queries: gives VH_NOT_YET, and
 * has it called again after a pause. After the client's timeout, gives VH_ABORTED.
 */
VH_NODISCARD vh_status vh_pending_try_again(vh_pending *pending);
