/* A client's life: connecting, flushing and closing. */
#include "varhold/client.h"

#include <math.h>
#include <unistd.h>

#include "common/cluster.h"
#include "common/options.h"
#include "worker/client/link/channel.h"
#include "worker/client/link/join.h"
#include "worker/client/link/query.h"
#include "worker/client/link/turn.h"
#include "worker/client/link/verdict.h"
#include "worker/client/link/wait.h"
#include "worker/client/member/relay.h"

#define DEFAULT_TIMEOUT 60.0
#define FAREWELL_SECONDS 0.5

vh_client *vh_client_ref(vh_client *client)
{
    atomic_fetch_add(&client->owners, 1);
    return client;
}

void vh_client_unref(vh_client *client)
{
    if (atomic_fetch_sub(&client->owners, 1) > 1)
        return;
    for (int i = 0; i < client->shard_count; i++)
        g_free(client->channels[i].name);
    g_free(client->channels);
    g_free(client->shards);
    g_free((char *)client->options.key_file);
    g_mutex_clear(&client->turns.lock);
    g_cond_clear(&client->turns.changed);
    g_cond_clear(&client->turns.keeper_needed);
    g_cond_clear(&client->turns.errand_ended);
    g_free(client);
}

static vh_status client_init(vh_client *client, const vh_client_options *options)
{
    VH_TRY(vh_options_read(options, &client->options, sizeof client->options));
    client->options.key_file = g_strdup(client->options.key_file); /* Sessions' workers need it. */
    vh_client_set_timeout(client, client->options.timeout);
    if (client->shard_count > VH_MAX_SHARDS)
        return vh_fail(VH_LIMIT, "a cluster has at most %d servers", VH_MAX_SHARDS);
    VH_TAKE_TURN(client);
    return vh_client_join(client);
}

vh_status vh_client_start(vh_network network, const char *const *names,
                          const vh_client_options *options, vh_client **out)
{
    int count = (int)g_strv_length((char **)names);
    vh_client *client = *out = g_new(vh_client, 1);
    *client = (vh_client){.owners = 1,
                          .process = getpid(),
                          .network = network,
                          .lease = network.random(network.context) | 1,
                          .shard_count = count,
                          .channels = g_new(vh_channel, count),
                          .shards = g_new0(vh_channel *, count)};
    g_mutex_init(&client->turns.lock);
    g_cond_init(&client->turns.changed);
    g_cond_init(&client->turns.keeper_needed);
    g_cond_init(&client->turns.errand_ended);
    client->line.wake_at = INFINITY;
    for (int i = 0; i < count; i++)
        vh_channel_init(&client->channels[i], client, i, names[i]);
    vh_status status = client_init(client, options);
    if (status != VH_OK)
        g_clear_pointer(out, vh_client_free);
    return status;
}

vh_status vh_client_connect(const char *cluster, const vh_client_options *given, vh_client **out)
{
    VH_REQUIRE(out);
    *out = NULL;
    vh_client_options options;
    vh_cluster parsed;
    vh_network network;
    VH_TRY(vh_options_read(given, &options, sizeof options));
    VH_TRY(vh_cluster_parse(cluster, &parsed));
    const char *const *servers = (const char *const *)parsed.servers;
    vh_status status = vh_network_dial(servers, parsed.file, options.key_file, &network);
    if (status == VH_OK)
        status = vh_client_start(network, servers, given, out);
    vh_cluster_clear(&parsed);
    return status;
}

static bool has_no_verdicts(const void *client)
{
    return ((const vh_client *)client)->verdicts.length == 0;
}

static bool has_no_writes(const void *client)
{
    return ((const vh_client *)client)->window_bytes == 0;
}

static vh_status flush(vh_client *client)
{
    vh_status status = vh_client_wait(client, has_no_verdicts, client);
    if (status == VH_OK) {
        vh_window_hurry(client);
        status = vh_client_wait(client, has_no_writes, client);
    }
    return status == VH_OK ? vh_client_take_refusal(client) : status;
}

vh_status vh_client_flush(vh_client *client)
{
    VH_TAKE_TURN(client);
    return flush(client);
}

vh_status vh_client_close(vh_client *client)
{
    bool usable = client && client->process == getpid();
    vh_status status = usable ? vh_client_flush(client) : VH_OK;
    vh_client_free(client);
    return status;
}

static bool are_all_done(const void *queries)
{
    const GPtrArray *array = queries;
    for (guint i = 0; i < array->len; i++) {
        if (!((vh_query *)array->pdata[i])->done)
            return false;
    }
    return true;
}

static bool has_written(const vh_client *client)
{
    for (int i = 0; i < client->shard_count; i++) {
        if (client->channels[i].numbered > 0)
            return true;
    }
    return false;
}

/* A lease that is not ended stays on its server for a week. Each also hears how far the rest are.
 */
static void end_leases(vh_client *client)
{
    g_autoptr(GPtrArray) farewells = vh_queries_new();
    bool says_farewell = client->verdicts.length == 0 && has_written(client);
    for (int i = 0; says_farewell && i < client->shard_count; i++) {
        vh_channel *channel = &client->channels[i];
        if (channel->open && channel->writes.length == 0) {
            g_ptr_array_add(farewells, vh_query_new(channel, VH_REQUEST(CLOSE)));
            vh_query_send(farewells->pdata[farewells->len - 1]);
        }
    }
    client->options.interrupted = NULL;
    [[maybe_unused]] vh_status ignored = vh_client_wait_idly(
        client, are_all_done, farewells, vh_client_now(client) + FAREWELL_SECONDS);
}

void vh_client_free(vh_client *client)
{
    /* After a fork, the threads and sockets are the parent's. */
    if (!client || client->process != getpid())
        return;
    g_autofree char *message = g_strdup(vh_last_error());
    vh_turns_close(client);
    vh_line_clear(client);
    vh_members_clear(client);
    end_leases(client);
    vh_verdicts_clear(client);
    for (int i = 0; i < client->shard_count; i++)
        vh_channel_clear(&client->channels[i]);
    vh_failure_clear(&client->refusal);
    client->network.free(client->network.context);
    if (client->embedded)
        client->end_embedded(client->embedded);
    vh_client_unref(client);
    vh_set_error("%s", message);
}

void vh_client_set_timeout(vh_client *client, double seconds)
{
    client->timeout = seconds > 0 ? seconds : DEFAULT_TIMEOUT;
}

int vh_client_shard_count(const vh_client *client)
{
    return client->shard_count;
}

const char *vh_client_shard_address(const vh_client *client, int shard)
{
    return shard >= 0 && shard < client->shard_count ? client->shards[shard]->name : NULL;
}

bool vh_client_is_embedded(const vh_client *client)
{
    return client->embedded != NULL;
}

static bool is_disconnected(const void *channel)
{
    return !((const vh_channel *)channel)->open;
}

vh_status vh_client_stop_servers(vh_client *client)
{
    VH_TAKE_TURN(client);
    VH_TRY(flush(client));
    for (int i = 0; i < client->shard_count && !client->embedded; i++) {
        vh_channel *channel = &client->channels[i];
        g_autoptr(vh_query) query = vh_query_new(channel, VH_REQUEST(STOP));
        VH_TRY(vh_query_ask(query));
        /* The server lets go of its directory before it hangs up. */
        vh_status status = vh_client_wait_idly(client, is_disconnected, channel,
                                               vh_client_now(client) + client->timeout);
        if (status == VH_TIMED_OUT)
            return vh_fail(VH_UNAVAILABLE, "%s has stored everything, but does not exit",
                           channel->name);
        VH_TRY(status);
    }
    return VH_OK;
}
