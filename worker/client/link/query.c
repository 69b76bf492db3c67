#include "worker/client/link/query.h"

#include "worker/client/link/channel.h"
#include "worker/client/link/line.h"
#include "worker/client/link/wait.h"

vh_query *vh_query_new(vh_channel *channel, Vh__Wire__Request__Kind kind)
{
    vh_query *query = g_new(vh_query, 1);
    *query = (vh_query){channel, vh_arena_new(), .link.data = query};
    query->request = VH_WIRE_NEW(query->arena, request);
    query->request->kind = kind;
    return query;
}

static void unqueue(vh_query *query)
{
    if (query->queued)
        g_queue_unlink(&query->channel->queries, &query->link);
    query->queued = false;
}

void vh_query_free(vh_query *query)
{
    if (!query)
        return;
    unqueue(query);
    g_queue_clear_full(&query->pieces, (GDestroyNotify)vh_query_free);
    vh_message_clear(&query->payload.message);
    vh_message_clear(&query->answer);
    vh_arena_free(query->reply_arena);
    vh_arena_free(query->arena);
    g_free(query);
}

vh_wire_op *vh_query_add(vh_query *query, Vh__Wire__Op__Kind kind)
{
    vh_wire_op *op = VH_WIRE_NEW(query->arena, op);
    op->kind = kind;
    VH_WIRE_APPEND(query->arena, query->request, ops, op);
    return op;
}

void vh_query_send(vh_query *query)
{
    vh_channel *channel = query->channel;
    if (channel->client->line.advancing && !query->detached)
        query->owner = channel->client->line.advancing;
    vh_channel_expect(channel);
    query->done = false;
    query->queued = true;
    query->sent = channel->open;
    g_queue_push_tail_link(&channel->queries, &query->link);
    if (query->sent)
        vh_channel_transmit(channel, query->request, &query->payload.message);
}

void vh_query_send_and_forget(vh_query *query)
{
    query->detached = true;
    vh_query_send(query);
}

void vh_query_cancel(const vh_query *query)
{
    vh_request cancel = VH__WIRE__REQUEST__INIT;
    cancel.kind = VH_REQUEST(CANCEL);
    cancel.target = query->request->id;
    if (query->sent && query->channel->open)
        vh_channel_transmit(query->channel, &cancel, NULL);
}

void vh_query_finish(vh_query *query, vh_arena *arena, vh_reply *reply, vh_message answer)
{
    unqueue(query);
    query->done = true;
    query->reply_arena = arena;
    query->reply = reply;
    query->answer = answer;
    vh_line_stir(query->owner);
    if (query->detached)
        vh_query_free(query);
}

void vh_query_add_piece(vh_query *query, vh_arena *arena, vh_reply *reply, vh_message piece)
{
    vh_query *part = vh_query_new(query->channel, query->request->kind);
    vh_query_finish(part, arena, reply, piece);
    g_queue_push_tail(&query->pieces, part);
    vh_line_stir(query->owner);
}

vh_status vh_query_status(const vh_query *query)
{
    if (!query->reply)
        return vh_fail(VH_ABORTED, "the connection to %s was lost", query->channel->name);
    if (query->reply->status != VH_OK)
        return vh_fail(query->reply->status, "%s", query->reply->message);
    return VH_OK;
}

vh_status vh_query_poll(const vh_query *query)
{
    return query->done ? vh_query_status(query) : VH_NOT_YET;
}

bool vh_query_is_done(const void *query)
{
    return ((const vh_query *)query)->done;
}

vh_status vh_query_wait(vh_query *query)
{
    VH_TRY(vh_client_wait(query->channel->client, vh_query_is_done, query));
    return vh_query_status(query);
}

vh_status vh_query_ask(vh_query *query)
{
    vh_retry retry = {query->channel->client};
    vh_status status;
    do {
        vh_query_send(query);
        status = vh_query_wait(query);
    } while (!query->reply && vh_retry_again(&retry, &status));
    return status;
}

GPtrArray *vh_queries_new(void)
{
    return g_ptr_array_new_with_free_func((GDestroyNotify)vh_query_free);
}

vh_status vh_queries_wait(const GPtrArray *queries)
{
    for (guint i = 0; i < queries->len; i++)
        VH_TRY(vh_query_wait(queries->pdata[i]));
    return VH_OK;
}

vh_status vh_queries_poll(const GPtrArray *queries)
{
    for (guint i = 0; i < queries->len; i++)
        VH_TRY(vh_query_poll(queries->pdata[i]));
    return VH_OK;
}
