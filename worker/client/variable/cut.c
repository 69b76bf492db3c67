#include "worker/client/variable/cut.h"

/* A server has one hold at a time. Taking the first shard's first keeps two cuts from deadlock. */
static vh_status hold_all(vh_client *client, GPtrArray *holds)
{
    for (int shard = 0; shard < client->shard_count; shard++) {
        /* With a server away, holding the others would only stall their writers. */
        if (!client->shards[shard]->open) {
            g_autoptr(vh_query) ping = vh_query_new(client->shards[shard], VH_REQUEST(PING));
            VH_TRY(vh_query_ask(ping));
        }
    }
    for (int shard = 0; shard < client->shard_count; shard++) {
        vh_query *hold = vh_query_new(client->shards[shard], VH_REQUEST(HOLD));
        g_ptr_array_add(holds, hold);
        vh_query_send(hold);
        if (shard == 0)
            VH_TRY(vh_query_wait(hold));
    }
    return vh_queries_wait(holds);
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

static vh_status wait_for_all(const vh_client *client, vh_query *const *queries)
{
    for (int shard = 0; shard < client->shard_count; shard++) {
        if (queries[shard])
            VH_TRY(vh_query_wait(queries[shard]));
    }
    return VH_OK;
}

static vh_status cut(vh_client *client, vh_query *const *queries, GPtrArray *holds)
{
    VH_TRY(hold_all(client, holds));
    g_autoptr(GHashTable) frontiers = merge_frontiers(client, holds);
    for (int shard = 0; shard < client->shard_count; shard++) {
        if (queries[shard])
            send_cut(queries[shard], shard, holds, frontiers);
        else
            vh_query_cancel(holds->pdata[shard]);
    }
    return wait_for_all(client, queries);
}

vh_status vh_cut_ask(vh_client *client, vh_query *const *queries)
{
    int count = 0, last = 0;
    for (int shard = 0; shard < client->shard_count; shard++) {
        count += queries[shard] != NULL;
        last = queries[shard] ? shard : last;
    }
    if (count == 1)
        vh_query_send(queries[last]);
    if (count <= 1)
        return wait_for_all(client, queries);

    g_autoptr(GPtrArray) holds = vh_queries_new();
    vh_status status = cut(client, queries, holds);
    for (guint i = 0; status != VH_OK && i < holds->len; i++)
        vh_query_cancel(holds->pdata[i]);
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
