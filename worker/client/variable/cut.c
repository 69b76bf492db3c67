#include "worker/client/variable/cut.h"

#include "worker/client/link/line.h"
#include "worker/client/link/wait.h"

struct vh_cut {
    vh_client *client;
    vh_query *const *queries;
    vh_query *ping;
    GPtrArray *holds;
    bool asked;
    vh_status status;
};

vh_cut *vh_cut_new(vh_client *client, vh_query *const *queries)
{
    vh_cut *cut = g_new(vh_cut, 1);
    *cut = (vh_cut){client, queries, .holds = vh_queries_new(), .status = VH_NOT_YET};
    return cut;
}

void vh_cut_free(vh_cut *cut)
{
    if (!cut)
        return;
    for (guint i = 0; cut->status != VH_OK && i < cut->holds->len; i++)
        vh_query_cancel(cut->holds->pdata[i]);
    if (cut->client->line.cut == cut) {
        cut->client->line.cut = NULL;
        vh_line_stir_reads(cut->client);
    }
    vh_query_free(cut->ping);
    g_ptr_array_unref(cut->holds);
    g_free(cut);
}

/* With a server away, holding the others would only stall their writers. */
static vh_status reach_all(vh_cut *cut)
{
    if (cut->ping)
        VH_TRY(vh_query_poll(cut->ping));
    g_clear_pointer(&cut->ping, vh_query_free);
    for (int shard = 0; shard < cut->client->shard_count; shard++) {
        if (!cut->client->shards[shard]->open) {
            cut->ping = vh_query_new(cut->client->shards[shard], VH_REQUEST(PING));
            vh_query_send(cut->ping);
            return VH_NOT_YET;
        }
    }
    return VH_OK;
}

static vh_status hold_up_to(vh_cut *cut, int count)
{
    for (int shard = (int)cut->holds->len; shard < count; shard++) {
        g_ptr_array_add(cut->holds, vh_query_new(cut->client->shards[shard], VH_REQUEST(HOLD)));
        vh_query_send(cut->holds->pdata[shard]);
    }
    return vh_queries_poll(cut->holds);
}

/*
 * A server has one hold at a time, so a client's own cuts queue here. Taking the first shard's hold
 * first keeps two clients from deadlock.
 */
static vh_status hold_all(vh_cut *cut)
{
    vh_line *line = &cut->client->line;
    if (line->cut && line->cut != cut)
        return VH_NOT_YET;
    line->cut = cut;
    if (cut->holds->len == 0)
        VH_TRY(reach_all(cut));
    VH_TRY(hold_up_to(cut, 1));
    return hold_up_to(cut, cut->client->shard_count);
}

/* For each lease, the newest frontier that any server has seen. They only ever grow. */
static GHashTable *merge_frontiers(const vh_client *client, const GPtrArray *holds)
{
    GHashTable *newest = vh_id_table_new(NULL);
    for (guint i = 0; i < holds->len; i++) {
        const vh_reply *reply = ((vh_query *)holds->pdata[i])->reply;
        for (size_t j = 0; j < reply->n_frontiers; j++) {
            vh_frontier *seen = reply->frontiers[j];
            if (seen->lease == client->lease || seen->n_numbers != (size_t)client->shard_count)
                continue;
            vh_frontier *known = g_hash_table_lookup(newest, &seen->lease);
            for (size_t shard = 0; known && shard < seen->n_numbers; shard++)
                known->numbers[shard] = MAX(known->numbers[shard], seen->numbers[shard]);
            if (known)
                known->connected |= seen->connected;
            else
                g_hash_table_insert(newest, &seen->lease, seen);
        }
    }
    return newest;
}

static void require_write(vh_query *query, uint64_t lease, uint64_t number, bool connected)
{
    vh_frontier *frontier = VH_WIRE_NEW(query->arena, frontier);
    frontier->lease = lease;
    frontier->connected = connected;
    frontier->n_numbers = 1;
    frontier->numbers = vh_arena_copy(query->arena, &number, sizeof number);
    VH_WIRE_APPEND(query->arena, query->request, frontiers, frontier);
}

static void send_cut(vh_query *query, int shard, const GPtrArray *holds, GHashTable *frontiers)
{
    vh_request *request = query->request;
    request->kind = VH_REQUEST(CUT);
    request->target = ((vh_query *)holds->pdata[shard])->request->id;
    require_write(query, query->channel->client->lease, query->channel->numbered, true);
    GHashTableIter each;
    g_hash_table_iter_init(&each, frontiers);
    for (void *found; g_hash_table_iter_next(&each, NULL, &found);) {
        const vh_frontier *newest = found;
        require_write(query, newest->lease, newest->numbers[shard], newest->connected);
    }
    for (guint i = 0; i < holds->len; i++) {
        const vh_reply *reply = ((vh_query *)holds->pdata[i])->reply;
        for (size_t j = 0; j < reply->n_commits; j++)
            VH_WIRE_APPEND(query->arena, request, commits,
                           vh_proto_copy(query->arena, reply->commits[j]));
    }
    vh_query_send(query);
}

static vh_status ask(vh_cut *cut)
{
    vh_client *client = cut->client;
    int count = 0, last = 0;
    for (int shard = 0; shard < client->shard_count; shard++) {
        count += cut->queries[shard] != NULL;
        last = cut->queries[shard] ? shard : last;
    }
    if (count == 1)
        vh_query_send(cut->queries[last]);
    if (count <= 1)
        return VH_OK;

    VH_TRY(hold_all(cut));
    g_autoptr(GHashTable) frontiers = merge_frontiers(client, cut->holds);
    for (int shard = 0; shard < client->shard_count; shard++) {
        if (cut->queries[shard])
            send_cut(cut->queries[shard], shard, cut->holds, frontiers);
        else
            vh_query_cancel(cut->holds->pdata[shard]);
    }
    return VH_OK;
}

static vh_status advance(vh_cut *cut)
{
    if (!cut->asked)
        VH_TRY(ask(cut));
    cut->asked = true;
    for (int shard = 0; shard < cut->client->shard_count; shard++) {
        if (cut->queries[shard])
            VH_TRY(vh_query_poll(cut->queries[shard]));
    }
    return VH_OK;
}

vh_status vh_cut_advance(vh_cut *cut)
{
    return cut->status = advance(cut);
}

static bool has_ended(const void *cut)
{
    return vh_cut_advance((vh_cut *)cut) != VH_NOT_YET;
}

vh_status vh_cut_ask(vh_client *client, vh_query *const *queries)
{
    vh_cut *cut = vh_cut_new(client, queries);
    vh_status status = vh_client_wait(client, has_ended, cut);
    if (status == VH_OK)
        status = cut->status;
    vh_cut_free(cut);
    vh_line_advance(client);
    return status;
}

void vh_snapshot_release_on(vh_channel *channel, uint64_t snapshot)
{
    if (!channel->open)
        return; /* It went with the connection. */
    vh_query *query = vh_query_new(channel, VH_REQUEST(READ));
    query->request->snapshot = snapshot;
    query->request->unpin = true;
    vh_query_send_and_forget(query);
}

void vh_snapshot_release(vh_client *client, uint64_t snapshot)
{
    for (int shard = 0; shard < client->shard_count; shard++)
        vh_snapshot_release_on(client->shards[shard], snapshot);
}
