#include "worker/client/link/channel.h"

#include "worker/client/link/query.h"
#include "worker/client/link/verdict.h"
#include "worker/client/link/window.h"
#include "worker/client/link/witness.h"

void vh_channel_init(vh_channel *channel, vh_client *client, size_t peer, const char *name)
{
    *channel = (vh_channel){client, peer, g_strdup(name)};
}

static void lose_queries(vh_channel *channel, bool unsent_too)
{
    for (GList *item = channel->queries.head, *next; item; item = next) {
        vh_query *query = item->data;
        next = item->next;
        if (query->sent || unsent_too)
            vh_query_finish(query, NULL, NULL, (vh_message){0});
    }
}

void vh_channel_clear(vh_channel *channel)
{
    lose_queries(channel, true);
    vh_window_clear(channel);
    vh_failure_clear(&channel->failure);
    g_clear_pointer(&channel->trouble, g_free);
}

void vh_channel_transmit(vh_channel *channel, vh_request *request, const vh_message *frames)
{
    const vh_network *network = &channel->client->network;
    request->id = ++channel->last_id;
    request->epoch = channel->epoch;
    request->number = channel->sent;
    request->acknowledged = channel->confirmed;
    vh_message message = {.frames = frames ? frames->frames : NULL};
    request->positions = vh_witness_positions(channel, request);
    request->n_positions = request->positions ? channel->client->shard_count : 0;
    vh_message_set_header(&message, request);
    g_clear_pointer(&request->positions, g_free);
    network->send(network->context, channel->peer, &message);
    vh_span_clear(&message.header);
}

static void shut(vh_channel *channel)
{
    channel->open = false;
    channel->opening = 0;
    lose_queries(channel, false);
}

static void reopen(vh_channel *channel)
{
    shut(channel);
    vh_request request = VH__WIRE__REQUEST__INIT;
    request.kind = VH_REQUEST(OPEN);
    request.lease = channel->client->lease;
    request.protocol = VH_PROTOCOL;
    g_autofree char *label = g_strdup_printf("%s/%d", g_get_host_name(), channel->client->process);
    request.label = label;
    vh_channel_transmit(channel, &request, NULL);
    channel->opening = request.id;
    channel->next_reply = 0;
    channel->last_ping = vh_client_now(channel->client);
}

void vh_channel_probe(vh_channel *channel)
{
    vh_request ping = VH__WIRE__REQUEST__INIT;
    ping.kind = VH_REQUEST(PING);
    channel->last_ping = vh_client_now(channel->client);
    if (channel->open)
        vh_channel_transmit(channel, &ping, NULL);
    else if (channel->connected && channel->failure.status == VH_OK)
        reopen(channel);
}

bool vh_channel_is_busy(const vh_channel *channel)
{
    return channel->writes.length > 0 || channel->queries.length > 0;
}

void vh_channel_expect(vh_channel *channel)
{
    if (!vh_channel_is_busy(channel))
        channel->busy_since = vh_client_now(channel->client);
}

static void break_off(vh_channel *channel, vh_status status)
{
    vh_failure_keep(&channel->failure, status);
    channel->client->next_check = 0;
}

static vh_status check_opened(const vh_channel *channel, const vh_reply *reply)
{
    if (channel->store && reply->store != channel->store)
        return vh_fail(VH_CORRUPT, "%s now serves another store: its data was wiped or replaced",
                       channel->name);
    if (reply->status != VH_OK)
        return vh_fail(reply->status, "%s: %s", channel->name, reply->message);
    if (reply->read_only && channel->numbered > 0)
        return vh_fail(VH_DENIED, "%s: the key is read-only by now", channel->name);
    if (reply->position < channel->position)
        return vh_fail(VH_CORRUPT, "the shard at %s was rolled back: it lacks commits that it had",
                       channel->name);
    return VH_OK;
}

static void opened(vh_channel *channel, const vh_reply *reply)
{
    vh_status status = check_opened(channel, reply);
    if (status != VH_OK) {
        break_off(channel, status);
        shut(channel);
        return;
    }
    channel->open = true;
    channel->client->read_only |= reply->read_only;
    channel->store = reply->store;
    channel->epoch = reply->epoch;
    vh_window_confirm(channel, reply);
    GQueue unsent = channel->queries;
    g_queue_init(&channel->queries);
    vh_window_replay(channel, reply->applied);
    for (GList *link; (link = g_queue_pop_head_link(&unsent));)
        vh_query_send(link->data);
}

static vh_query *find_query(const vh_channel *channel, uint64_t id)
{
    for (GList *item = channel->queries.head; item; item = item->next) {
        vh_query *query = item->data;
        if (query->request->id == id)
            return query;
    }
    return NULL;
}

/* Gives whether the reply is the next of this opening. Reopens if one has gone missing. */
static bool follows_on(vh_channel *channel, const vh_reply *reply)
{
    if (!channel->opening || reply->opening < channel->opening)
        return false;
    if (reply->kind == VH_REPLY(STALE) || reply->sequence > channel->next_reply) {
        reopen(channel);
        return false;
    }
    if (reply->sequence < channel->next_reply)
        return false;
    channel->next_reply++;
    return true;
}

static void note_health(vh_channel *channel, const vh_reply *reply)
{
    channel->position = MAX(channel->position, reply->position);
    channel->stored_bytes = reply->stored_bytes;
    g_clear_pointer(&channel->trouble, g_free);
    if (*reply->trouble)
        channel->trouble = g_strdup(reply->trouble);
    else
        channel->last_heard = vh_client_now(channel->client);
}

static void receive(vh_channel *channel, vh_message *message)
{
    g_autoptr(vh_arena) arena = vh_arena_new();
    vh_reply *reply;
    if (vh_proto_parse(arena, &vh__wire__reply__descriptor, message->header.data,
                       message->header.size, &reply) != VH_OK ||
        !follows_on(channel, reply))
        return;
    note_health(channel, reply);
    if (!channel->open) {
        opened(channel, reply);
        return;
    }
    vh_window_confirm(channel, reply);
    if (reply->kind == VH_REPLY(DOUBT) && reply->doubted)
        vh_verdict_fetch(channel, reply->doubted, reply->home);
    bool is_piece = reply->kind == VH_REPLY(PIECE);
    vh_query *query =
        is_piece || reply->kind == VH_REPLY(ANSWER) ? find_query(channel, reply->id) : NULL;
    if (!query)
        return;
    if (is_piece)
        vh_query_add_piece(query, g_steal_pointer(&arena), reply, *message);
    else
        vh_query_finish(query, g_steal_pointer(&arena), reply, *message);
    *message = (vh_message){0};
}

void vh_channel_handle(vh_channel *channel, vh_event event)
{
    const vh_network *network = &channel->client->network;
    if (event.kind == VH_EVENT_MESSAGE) {
        receive(channel, &event.message);
        vh_message_clear(&event.message);
        return;
    }
    shut(channel);
    vh_failure_clear(&channel->failure);
    channel->connected = event.kind == VH_EVENT_UP;
    if (channel->connected)
        reopen(channel);
    else if (event.kind == VH_EVENT_REFUSED)
        break_off(channel, vh_fail(VH_DENIED, "%s: %s", channel->name,
                                   network->trouble(network->context, channel->peer)));
}
