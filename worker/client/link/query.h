/* A request that gets an answer. It is not kept: if the connection ends first, it is lost. */
#pragma once

#include "worker/client/link/state.h"

typedef struct vh_query {
    vh_channel *channel;
    vh_arena *arena;
    vh_request *request;
    vh_payload payload;
    GList link;
    vh_pending *owner; /**< The operation that sent it, if any, which its end stirs. */
    bool queued, sent, done;
    bool detached;   /**< It frees itself when done. */
    vh_reply *reply; /**< NULL if it was lost. */
    vh_arena *reply_arena;
    vh_message answer;
    GQueue pieces; /**< What came ahead of `answer`, each as a query that is done. */
} vh_query;

vh_query *vh_query_new(vh_channel *channel, Vh__Wire__Request__Kind kind);

/** An answer that is still to come will be dropped. Accepts NULL. */
void vh_query_free(vh_query *query);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(vh_query, vh_query_free)

vh_wire_op *vh_query_add(vh_query *query, Vh__Wire__Op__Kind kind);

/** Sends it now, or when the channel opens. */
void vh_query_send(vh_query *query);

/** Likewise, for a query whose answer is of no interest. */
void vh_query_send_and_forget(vh_query *query);

/** Tells the server to give up the HOLD, CUT or WATCH `query`, if that was sent. */
void vh_query_cancel(const vh_query *query);

/** The status of a query that is done. @retval VH_ABORTED It was lost. */
VH_NODISCARD vh_status vh_query_status(const vh_query *query);

/** Its status if it is done, else VH_NOT_YET. */
VH_NODISCARD vh_status vh_query_poll(const vh_query *query);

/** Takes a vh_query, for vh_client_wait(). */
bool vh_query_is_done(const void *query);

/** Waits until it is done, and gives its status. */
VH_NODISCARD vh_status vh_query_wait(vh_query *query);

/** Sends it, and again whenever it is lost, and gives its status. */
VH_NODISCARD vh_status vh_query_ask(vh_query *query);

/** For the channel: ends the query with an answer, which it takes over, or with NULL. */
void vh_query_finish(vh_query *query, vh_arena *arena, vh_reply *reply, vh_message answer);

/** Likewise, for a piece of its answer. */
void vh_query_add_piece(vh_query *query, vh_arena *arena, vh_reply *reply, vh_message piece);

/** A growing array of queries that frees them. */
GPtrArray *vh_queries_new(void);

/** Waits for all, and gives the first failure. */
VH_NODISCARD vh_status vh_queries_wait(const GPtrArray *queries);

/** Likewise, but gives VH_NOT_YET instead of waiting. */
VH_NODISCARD vh_status vh_queries_poll(const GPtrArray *queries);
