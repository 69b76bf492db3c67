#include "worker/client/link/join.h"

#include "worker/client/link/query.h"
#include "worker/client/link/wait.h"
#include "worker/client/link/witness.h"

/* Asks every server for its cluster, after offering it `members`, which may be none. */
static vh_status ask_all(vh_client *client, const GArray *members, GPtrArray *answers)
{
    vh_retry retry = {client};
    vh_status status;
    do {
        g_ptr_array_set_size(answers, 0);
        for (int i = 0; i < client->shard_count; i++) {
            vh_query *query = vh_query_new(&client->channels[i], VH_REQUEST(JOIN));
            query->request->members = (uint64_t *)(void *)members->data;
            query->request->n_members = members->len;
            g_ptr_array_add(answers, query);
            vh_query_send(query);
        }
        status = vh_queries_wait(answers);
    } while (vh_retry_again(&retry, &status));
    return status;
}

/* Clients that race, with the servers in different orders, all take the word of the same one. */
static vh_status found_cluster(vh_client *client, GArray *members)
{
    vh_channel *arbiter = &client->channels[0];
    g_autoptr(GArray) listed = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    for (int i = 0; i < client->shard_count; i++) {
        g_array_append_val(listed, client->channels[i].store);
        if (client->channels[i].store < arbiter->store)
            arbiter = &client->channels[i];
    }
    g_autoptr(vh_query) query = vh_query_new(arbiter, VH_REQUEST(JOIN));
    query->request->members = (uint64_t *)(void *)listed->data;
    query->request->n_members = listed->len;
    VH_TRY(vh_query_ask(query));
    g_array_append_vals(members, query->reply->members, query->reply->n_members);
    return VH_OK;
}

static vh_status refuse_twins(const vh_client *client)
{
    for (int i = 0; i < client->shard_count; i++) {
        for (int j = 0; j < i; j++) {
            if (client->channels[i].store == client->channels[j].store)
                return vh_fail(VH_INVALID_ARGUMENT, "%s and %s serve the same shard",
                               client->channels[j].name, client->channels[i].name);
        }
    }
    return VH_OK;
}

static vh_status assign_shards(vh_client *client, const GArray *members, const GPtrArray *answers)
{
    for (int i = 0; i < client->shard_count; i++) {
        vh_channel *channel = &client->channels[i];
        const vh_reply *reply = ((vh_query *)answers->pdata[i])->reply;
        guint shard = 0;
        while (shard < members->len && g_array_index(members, uint64_t, shard) != channel->store)
            shard++;
        if (shard == members->len && reply->n_members == 0)
            return vh_fail(VH_CORRUPT,
                           "%s has an empty store that is none of the cluster's %u "
                           "shards: it was wiped, or has the wrong directory",
                           channel->name, members->len);
        if (shard == members->len || (reply->n_members > 0 && (reply->n_members != members->len ||
                                                               memcmp(reply->members, members->data,
                                                                      8 * members->len) != 0)))
            return vh_fail(VH_CORRUPT, "%s is a shard of another cluster", channel->name);
        if (shard < (guint)client->shard_count)
            client->shards[shard] = channel;
    }
    if (members->len != (guint)client->shard_count)
        return vh_fail(VH_CORRUPT, "a shard is missing: the cluster has %u, and %d are here",
                       members->len, client->shard_count);
    return VH_OK;
}

vh_status vh_client_join(vh_client *client)
{
    g_autoptr(GArray) members = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    g_autoptr(GPtrArray) answers = vh_queries_new();
    VH_TRY(ask_all(client, members, answers));
    VH_TRY(refuse_twins(client));
    bool any_fresh = false;
    for (guint i = 0; i < answers->len; i++) {
        const vh_reply *reply = ((vh_query *)answers->pdata[i])->reply;
        any_fresh |= reply->n_members == 0;
        if (members->len == 0)
            g_array_append_vals(members, reply->members, reply->n_members);
    }
    if (members->len == 0)
        VH_TRY(found_cluster(client, members));
    VH_TRY(assign_shards(client, members, answers));
    for (guint i = 0; i < answers->len; i++)
        vh_witness_hear(client, ((vh_query *)answers->pdata[i])->reply);
    /* A shard that seems behind may just have answered first. */
    if (!any_fresh && vh_witness_check(client) == VH_OK)
        return VH_OK;
    VH_TRY(ask_all(client, members, answers));
    VH_TRY(assign_shards(client, members, answers));
    return vh_witness_check(client);
}
