#include "worker/client/link/window.h"

#include "worker/client/link/channel.h"
#include "worker/client/link/line.h"
#include "worker/client/link/query.h"
#include "worker/client/link/wait.h"
#include "worker/client/variable/handle.h"

#define WINDOW_BYTES ((size_t)128 << 20)

/* A commit stores the whole model and its slots, so one that follows every step or two is slow. */
#define WINDOW_STEPS 8
#define LARGEST_WINDOW_BYTES ((size_t)1 << 30)

/* Roughly the memory of a write's header, and of each op. */
#define WRITE_COST 1536
#define OP_COST 256

typedef struct {
    vh_request request;
    vh_draft staging, changes;
    size_t cost;
    vh_receipt *receipt;
} kept_write;

vh_receipt *vh_receipt_new(vh_client *client)
{
    vh_receipt *receipt = g_rc_box_new0(vh_receipt);
    receipt->client = client;
    return receipt;
}

static void clear_receipt(void *box)
{
    vh_receipt *receipt = box;
    vh_failure_clear(&receipt->failure);
    vh_arena_free(receipt->arena);
}

void vh_receipt_free(vh_receipt *receipt)
{
    if (receipt)
        g_rc_box_release_full(receipt, clear_receipt);
}

void vh_receipt_defer(vh_receipt *receipt)
{
    receipt->deferred = true;
    vh_failure_keep(&receipt->client->refusal, vh_failure_report(&receipt->failure));
}

static bool is_settled(const void *receipt)
{
    return ((const vh_receipt *)receipt)->pending == 0;
}

vh_status vh_receipt_wait(vh_receipt *receipt)
{
    vh_status status = vh_client_wait(receipt->client, is_settled, receipt);
    if (receipt->failure.status != VH_OK)
        return vh_failure_report(&receipt->failure);
    if (status != VH_OK)
        vh_receipt_defer(receipt);
    return status;
}

void vh_receipt_settle(vh_receipt *receipt)
{
    if (--receipt->pending == 0)
        vh_line_stir(receipt->follower);
}

vh_status vh_client_take_refusal(vh_client *client)
{
    vh_status status =
        vh_context(vh_failure_report(&client->refusal), "an earlier write was refused");
    vh_failure_clear(&client->refusal);
    return status;
}

void vh_draft_mention(vh_draft *draft, const vh_variable *variable)
{
    if (draft->n_variables == 0 || draft->variables[draft->n_variables - 1] != variable)
        VH_WIRE_APPEND(draft->arena, draft, variables, vh_variable_ref(variable));
}

vh_wire_op *vh_draft_add(vh_draft *draft, Vh__Wire__Op__Kind kind, const vh_variable *variable)
{
    if (!draft->arena)
        draft->arena = vh_arena_new();
    vh_wire_op *op = VH_WIRE_NEW(draft->arena, op);
    op->kind = kind;
    VH_WIRE_APPEND(draft->arena, draft, ops, op);
    if (variable)
        vh_draft_mention(draft, variable);
    return op;
}

void vh_draft_clear(vh_draft *draft)
{
    for (size_t i = 0; i < draft->n_variables; i++)
        vh_variable_free((vh_variable *)draft->variables[i]);
    vh_message_clear(&draft->payload.message);
    vh_arena_free(draft->arena);
    *draft = (vh_draft){0};
}

size_t vh_draft_cost(const vh_draft *draft)
{
    return draft->payload.bytes + draft->n_ops * OP_COST;
}

static void hurry(vh_channel *channel)
{
    if (channel->writes.length == 0 || !channel->open)
        return;
    vh_query *query = vh_query_new(channel, VH_REQUEST(READ));
    query->request->urgent = true;
    vh_query_send_and_forget(query);
}

void vh_window_hurry(vh_client *client)
{
    for (int i = 0; i < client->shard_count; i++)
        hurry(&client->channels[i]);
    client->unhurried_bytes = 0;
}

typedef struct {
    const vh_client *client;
    size_t cost, window;
} room_needed;

static bool has_room(const void *context)
{
    const room_needed *needed = context;
    size_t used = needed->client->window_bytes;
    return used == 0 || used + needed->cost <= needed->window;
}

vh_status vh_window_make_room(vh_client *client, size_t cost, size_t step_bytes)
{
    if (client->read_only)
        return vh_fail(VH_DENIED, "the key is read-only");
    room_needed needed = {client, cost,
                          CLAMP(WINDOW_STEPS * step_bytes, WINDOW_BYTES, LARGEST_WINDOW_BYTES)};
    vh_client_catch_up(client);
    client->unhurried_bytes = MIN(client->unhurried_bytes, client->window_bytes);
    if (client->unhurried_bytes > (has_room(&needed) ? needed.window / 2 : 0))
        vh_window_hurry(client);
    return vh_client_wait(client, has_room, &needed);
}

static void transmit(vh_channel *channel, kept_write *write)
{
    channel->sent = write->request.number;
    vh_channel_transmit(channel, &write->request, &write->staging.payload.message);
}

static vh_draft take_draft(vh_draft *draft)
{
    vh_draft taken = {0};
    if (draft) {
        taken = *draft;
        *draft = (vh_draft){0};
    }
    return taken;
}

static void list_narrow_frames(kept_write *write, const vh_draft *draft)
{
    const vh_message *message = &write->staging.payload.message;
    for (uint32_t i = 0, found = 0; found < draft->n_narrow_frames; i++) {
        if (vh_message_frame(message, i)->data == draft->narrow_frames[found]) {
            VH_WIRE_APPEND(draft->arena, &write->request, narrow_frames, i);
            found++;
        }
    }
}

void vh_window_send(vh_channel *channel, const vh_request *header, vh_draft *staging,
                    vh_draft *changes, vh_receipt *receipt)
{
    kept_write *write = g_new(kept_write, 1);
    *write = (kept_write){*header, take_draft(staging), take_draft(changes)};
    write->cost = WRITE_COST + vh_draft_cost(&write->staging) + vh_draft_cost(&write->changes);
    const vh_message *more = &write->changes.payload.message;
    for (size_t i = 0; i < vh_message_frame_count(more); i++) {
        const vh_span *frame = vh_message_frame(more, i);
        vh_payload_share(&write->staging.payload, vh_span_share(frame, 0, frame->size));
    }
    vh_request *request = &write->request;
    list_narrow_frames(write, &write->staging);
    list_narrow_frames(write, &write->changes);
    request->kind = VH_REQUEST(WRITE);
    request->number = ++channel->numbered;
    request->ops = write->staging.ops;
    request->n_ops = write->staging.n_ops;
    request->changes = write->changes.ops;
    request->n_changes = write->changes.n_ops;
    request->frontier = g_memdup2(header->frontier, header->n_frontier * sizeof *header->frontier);
    if (receipt) {
        write->receipt = g_rc_box_acquire(receipt);
        receipt->pending++;
    }
    channel->client->window_bytes += write->cost;
    channel->client->unhurried_bytes += write->cost;
    vh_channel_expect(channel);
    g_queue_push_tail(&channel->writes, write);
    if (channel->open)
        transmit(channel, write);
}

void vh_window_end_transaction(vh_channel *channel, uint64_t transaction)
{
    vh_request header = VH__WIRE__REQUEST__INIT;
    header.transaction = transaction;
    header.finish = VH_FINISH(END);
    vh_window_send(channel, &header, NULL, NULL, NULL);
}

void vh_window_replay(vh_channel *channel, uint64_t applied)
{
    channel->sent = applied;
    for (GList *item = channel->writes.head; item; item = item->next) {
        kept_write *write = item->data;
        if (write->request.number > applied)
            transmit(channel, write);
    }
    hurry(channel);
}

static void settle(kept_write *write)
{
    if (write->receipt)
        vh_receipt_settle(write->receipt);
    g_clear_pointer(&write->receipt, vh_receipt_free);
    vh_draft_clear(&write->staging);
    vh_draft_clear(&write->changes);
    write->request.n_ops = write->request.n_changes = write->request.n_narrow_frames = 0;
}

static void drop_oldest(vh_channel *channel)
{
    kept_write *write = g_queue_pop_head(&channel->writes);
    settle(write);
    channel->client->window_bytes -= write->cost;
    g_free(write->request.frontier);
    g_free(write);
}

static const vh_variable *find_subject(const vh_draft *draft, uint64_t subject)
{
    for (size_t i = 0; i < draft->n_variables; i++) {
        if (vh_variable_has_part(draft->variables[i], subject))
            return draft->variables[i];
    }
    return NULL;
}

static vh_status explain(const kept_write *write, const vh_outcome *outcome)
{
    const vh_variable *variable = find_subject(&write->changes, outcome->subject);
    if (!variable)
        variable = find_subject(&write->staging, outcome->subject);
    if (!variable)
        return vh_fail(outcome->status, "%s", outcome->message);
    if (write->receipt->may_exist && outcome->n_results == 1)
        return vh_variable_match_stored(variable, outcome->results[0]);
    return vh_fail(outcome->status, "variable '%s': %s", variable->name, outcome->message);
}

static void record(vh_channel *channel, kept_write *write, const vh_outcome *outcome)
{
    vh_client *client = channel->client;
    vh_receipt *receipt = write->receipt;
    if (!receipt->arena) {
        receipt->arena = vh_arena_new();
        receipt->outcomes = vh_arena_alloc(receipt->arena, client->shard_count * sizeof(void *));
    }
    for (int shard = 0; shard < client->shard_count; shard++) {
        if (client->shards[shard] == channel)
            receipt->outcomes[shard] = vh_proto_copy(receipt->arena, outcome);
    }
    if (outcome->status != VH_OK) {
        vh_status status = explain(write, outcome);
        vh_failure_keep(&receipt->failure, status);
        if (receipt->deferred)
            vh_failure_keep(&client->refusal, status);
        /* Should it be replayed, it must change nothing then either. */
        write->request.finish = VH_FINISH(END);
        settle(write);
    }
}

void vh_window_confirm(vh_channel *channel, const vh_reply *reply)
{
    size_t next = 0;
    for (GList *item = channel->writes.head; item && next < reply->n_outcomes; item = item->next) {
        kept_write *write = item->data;
        while (next < reply->n_outcomes && reply->outcomes[next]->number < write->request.number)
            next++;
        if (next < reply->n_outcomes && reply->outcomes[next]->number == write->request.number &&
            write->receipt)
            record(channel, write, reply->outcomes[next]);
    }
    for (; channel->confirmed < MIN(reply->durable, channel->numbered); channel->confirmed++)
        drop_oldest(channel);
}

void vh_window_clear(vh_channel *channel)
{
    while (channel->writes.length > 0)
        drop_oldest(channel);
}
