/*
 * Numbered writes. The client keeps each, in a window bounded in bytes, until its server confirms
 * that it is on disk, and sends it again after a reconnection or a restart.
 */
#pragma once

#include "varhold/variable.h"
#include "worker/client/link/state.h"

/** How some writes ended. Their caller and the writes share it. */
typedef struct vh_receipt {
    vh_client *client;
    int pending;
    vh_failure failure;   /**< The first refusal. */
    bool deferred;        /**< The caller has left, so a later call reports a refusal. */
    bool may_exist;       /**< A create that finds a matching variable is no refusal. */
    vh_pending *follower; /**< The operation that awaits it, if no call does. */
    vh_arena *arena;
    vh_outcome **outcomes; /**< By shard: the last that it reported. NULL if there are none. */
} vh_receipt;

vh_receipt *vh_receipt_new(vh_client *client);
void vh_receipt_free(vh_receipt *receipt);

/** Waits for the writes, and gives the first refusal. If the wait fails, it defers them. */
VH_NODISCARD vh_status vh_receipt_wait(vh_receipt *receipt);
void vh_receipt_defer(vh_receipt *receipt);

/** Counts one of its `pending` writes as ended. */
void vh_receipt_settle(vh_receipt *receipt);

/** Gives, once, the refusal of a deferred write. */
VH_NODISCARD vh_status vh_client_take_refusal(vh_client *client);

/** A write, or half of one, that is being put together. All zeros is an empty one. */
typedef struct vh_draft {
    vh_arena *arena;
    vh_wire_op **ops;
    size_t n_ops;
    vh_payload payload;
    const char **narrow_frames; /**< Where those of its frames start that hold bfloat16. */
    size_t n_narrow_frames;
    const vh_variable **variables; /**< Counted, to name them in refusals. */
    size_t n_variables;
} vh_draft;

/** `variable` may be NULL. */
vh_wire_op *vh_draft_add(vh_draft *draft, Vh__Wire__Op__Kind kind, const vh_variable *variable);
void vh_draft_mention(vh_draft *draft, const vh_variable *variable);
void vh_draft_clear(vh_draft *draft);

/** What the draft will take of the window. */
size_t vh_draft_cost(const vh_draft *draft);

/** Waits until the window has room for `cost` more, or is empty. Large steps widen it. */
VH_NODISCARD vh_status vh_window_make_room(vh_client *client, size_t cost, size_t step_bytes);

/**
 * Numbers and sends one write, with the fields of `header`. It takes over the drafts, which may be
 * NULL, and leaves them empty. `receipt` may be NULL.
 */
void vh_window_send(vh_channel *channel, const vh_request *header, vh_draft *staging,
                    vh_draft *changes, vh_receipt *receipt);

/** Abandons a transaction on this server or, at its home, lets its fate be forgotten. */
void vh_window_end_transaction(vh_channel *channel, uint64_t transaction);

/** Asks every server to store at once what it has not confirmed. */
void vh_window_hurry(vh_client *client);

/* For the channel. */
void vh_window_replay(vh_channel *channel, uint64_t applied);
void vh_window_confirm(vh_channel *channel, const vh_reply *reply);
void vh_window_clear(vh_channel *channel);
