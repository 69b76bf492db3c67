/* Snapshots of the live variables, and published versions. */
#include "varhold/snapshot.h"

#include <inttypes.h>
#include <math.h>
#include <unistd.h>

#include "worker/client/link/turn.h"
#include "worker/client/link/wait.h"
#include "worker/client/variable/catalog.h"
#include "worker/client/variable/cut.h"
#include "worker/client/variable/transaction.h"

struct vh_snapshot {
    vh_client *client;
    uint64_t id, version;
    vh_variable_list variables;
    GArray *progress;
};

static vh_snapshot *snapshot_new(vh_client *client)
{
    vh_snapshot *snapshot = g_new(vh_snapshot, 1);
    *snapshot = (vh_snapshot){vh_client_ref(client), ++client->last_serial};
    return snapshot;
}

/* In the client's turn, unless the client is closed. */
static void snapshot_end(vh_snapshot *snapshot)
{
    if (!snapshot->client->turns.closed)
        vh_snapshot_release(snapshot->client, snapshot->id);
    vh_variable_list_clear(&snapshot->variables);
    g_clear_pointer(&snapshot->progress, g_array_unref);
    vh_client_unref(snapshot->client);
    g_free(snapshot);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(vh_snapshot, snapshot_end)

void vh_snapshot_free(vh_snapshot *snapshot)
{
    if (!snapshot || snapshot->client->process != getpid())
        return;
    vh_client *client = snapshot->client;
    bool open = vh_turn_insist(client);
    snapshot_end(snapshot);
    if (open)
        vh_turn_end(client);
}

uint64_t vh_snapshot_version(const vh_snapshot *snapshot)
{
    return snapshot->version;
}

const vh_variable_list *vh_snapshot_variables(const vh_snapshot *snapshot)
{
    return &snapshot->variables;
}

const vh_progress *vh_snapshot_progress(const vh_snapshot *snapshot, size_t *count)
{
    *count = snapshot->progress ? snapshot->progress->len : 0;
    return *count ? &g_array_index(snapshot->progress, vh_progress, 0) : NULL;
}

vh_status vh_client_snapshot(vh_client *client, const char *prefix, unsigned flags,
                             vh_snapshot **out)
{
    VH_REQUIRE(out);
    *out = NULL;
    VH_TAKE_TURN(client);
    g_autoptr(vh_snapshot) snapshot = snapshot_new(client);
    VH_TRY(vh_catalog_list(client, prefix, flags, snapshot->id, &snapshot->variables,
                           &snapshot->progress));
    *out = g_steal_pointer(&snapshot);
    return VH_OK;
}

static vh_status pin(const vh_snapshot *snapshot, const vh_variable *const *variables, size_t count,
                     bool at_one_cut)
{
    vh_client *client = snapshot->client;
    g_autoptr(GPtrArray) queries = vh_queries_new();
    g_autofree vh_query **by_shard = g_new0(vh_query *, client->shard_count);
    for (size_t i = 0; i < count; i++) {
        for (int slice = 0; slice < variables[i]->slice_count; slice++) {
            const vh_slice *where = &variables[i]->slices[slice];
            if (!by_shard[where->shard]) {
                by_shard[where->shard] =
                    vh_query_new(client->shards[where->shard], VH_REQUEST(READ));
                by_shard[where->shard]->request->snapshot = snapshot->id;
                g_ptr_array_add(queries, by_shard[where->shard]);
            }
            vh_query_add(by_shard[where->shard], VH_WIRE_OP(PIN))->part = where->part;
        }
    }
    if (at_one_cut)
        return vh_cut_ask(client, by_shard);
    for (guint i = 0; i < queries->len; i++)
        vh_query_send(queries->pdata[i]);
    return vh_queries_wait(queries);
}

/* Makes `snapshot` describe the version in a topic's entry, if the answer has one. */
static vh_status read_publication(vh_snapshot *snapshot, const vh_reply *answer)
{
    if (answer->n_entries == 0)
        return VH_OK;
    const vh_wire_entry *entry = answer->entries[0];
    g_autoptr(vh_arena) arena = vh_arena_new();
    g_autoptr(GPtrArray) variables = vh_variables_new();
    Vh__Stored__Publication *publication;
    VH_TRY(vh_proto_parse(arena, &vh__stored__publication__descriptor, entry->value.data,
                          entry->value.len, &publication));
    for (size_t i = 0; i < publication->n_variables; i++) {
        vh_variable *variable;
        VH_TRY(vh_variable_from_descriptor(snapshot->client, publication->variables[i], &variable));
        variable->snapshot = snapshot->id;
        variable->published = true;
        g_ptr_array_add(variables, variable);
    }
    snapshot->version = entry->tag;
    snapshot->variables = vh_variable_list_from(g_steal_pointer(&variables));
    return VH_OK;
}

/* The servers copy from the batch's snapshot, sharing memory until either side changes. */
static Vh__Stored__Descriptor *add_copy(vh_batch *batch, vh_arena *arena,
                                        const vh_variable *variable)
{
    g_autoptr(vh_variable) copy = vh_variable_outline(variable);
    vh_variable_set_id(copy, vh_variable_new_id(batch->client));
    vh_variable_set_definition(copy, variable->definition);
    for (int i = 0; i < copy->slice_count; i++) {
        vh_batch_stage(batch, copy, copy->slices[i].shard, copy->slices[i].part, VH_NO_DTYPE,
                       VH_SCALAR)
            ->source = variable->slices[i].part;
        vh_batch_change(batch, VH_WIRE_OP(INSTALL), copy, i, 0);
    }
    return vh_variable_describe(arena, copy); /* The batch keeps the handle alive. */
}

static vh_status publish_once(vh_client *client, const char *topic,
                              const vh_variable *const *variables, size_t count, uint64_t *version)
{
    g_autoptr(vh_query) lookup = vh_entry_query(client, VH_REQUEST(READ), VH_ENTRY_TOPIC, topic);
    g_autoptr(vh_snapshot) last = snapshot_new(client);
    g_autoptr(vh_snapshot) live = snapshot_new(client);
    VH_TRY(vh_query_ask(lookup));
    VH_TRY(read_publication(last, lookup->reply));
    VH_TRY(vh_context(pin(live, variables, count, true), "a variable to publish"));

    g_autoptr(vh_arena) arena = vh_arena_new();
    g_autoptr(vh_batch) batch = vh_batch_new(client, 0);
    Vh__Stored__Publication publication = VH__STORED__PUBLICATION__INIT;
    batch->snapshot = live->id;
    for (size_t i = 0; i < count; i++)
        VH_WIRE_APPEND(arena, &publication, variables, add_copy(batch, arena, variables[i]));
    int home = vh_home_shard(client, topic);
    vh_wire_op *put =
        vh_batch_change_entry(batch, home, VH_WIRE_OP(PUT), VH_ENTRY_TOPIC, topic, NULL);
    put->value = vh_proto_pack(vh_batch_arena(batch, home), &publication);
    put->expected_tag = last->version;
    put->tag = *version = last->version + 1;
    for (size_t i = 0; i < last->variables.count; i++)
        vh_batch_drop_parts(batch, last->variables.items[i]);
    /* If the last version's parts are gone, another publisher came first. */
    vh_status status = vh_batch_commit(batch, 0);
    return status == VH_NOT_FOUND ? VH_ABORTED : status;
}

vh_status vh_client_publish(vh_client *client, const char *topic,
                            const vh_variable *const *variables, size_t count, uint64_t *version)
{
    VH_REQUIRE(variables || count == 0);
    VH_TRY(vh_name_check(topic, "topic"));
    g_autoptr(GHashTable) names = g_hash_table_new(g_str_hash, g_str_equal);
    for (size_t i = 0; i < count; i++) {
        VH_REQUIRE(variables[i] && variables[i]->client == client && !variables[i]->snapshot);
        if (!g_hash_table_add(names, variables[i]->name))
            return vh_fail(VH_INVALID_ARGUMENT, "variable '%s' is to be published twice",
                           variables[i]->name);
    }
    VH_TAKE_TURN(client);
    vh_retry retry = {client};
    uint64_t published = 0;
    vh_status status;
    do
        status = publish_once(client, topic, variables, count, &published);
    while (vh_retry_again(&retry, &status));
    if (version)
        *version = status == VH_OK ? published : 0;
    return status;
}

/* Answers with the entry once it has a version above `after`, or with what it has at `until`. */
static vh_status await_version(vh_client *client, const char *topic, uint64_t after, double until,
                               vh_query **out)
{
    g_autoptr(vh_query) watch = vh_entry_query(client, VH_REQUEST(WATCH), VH_ENTRY_TOPIC, topic);
    watch->request->ops[0]->expected_tag = after;
    vh_status status;
    do {
        vh_query_send(watch);
        status = vh_client_wait_idly(client, vh_query_is_done, watch, until);
    } while (status == VH_OK && !watch->reply);
    if (status == VH_OK) {
        *out = g_steal_pointer(&watch);
        return vh_query_status(*out);
    }
    vh_query_cancel(watch);
    if (status != VH_TIMED_OUT)
        return status;
    /* However short the wait, a version that is there already must be found. */
    *out = vh_entry_query(client, VH_REQUEST(READ), VH_ENTRY_TOPIC, topic);
    return vh_query_ask(*out);
}

static vh_status watch_once(vh_client *client, const char *topic, uint64_t after, double until,
                            vh_snapshot **out)
{
    g_autoptr(vh_query) answer = NULL;
    VH_TRY(await_version(client, topic, after, until, &answer));
    g_autoptr(vh_snapshot) snapshot = snapshot_new(client);
    VH_TRY(read_publication(snapshot, answer->reply));
    if (snapshot->version <= after)
        return vh_fail(VH_TIMED_OUT, "no version of '%s' after %" PRIu64 " came in time", topic,
                       after);
    vh_status status = pin(snapshot, (const vh_variable *const *)snapshot->variables.items,
                           snapshot->variables.count, false);
    if (status == VH_NOT_FOUND)
        return vh_fail(VH_ABORTED, "versions of '%s' are replaced faster than one can be held",
                       topic);
    if (status == VH_OK)
        *out = g_steal_pointer(&snapshot);
    return status;
}

vh_status vh_client_watch(vh_client *client, const char *topic, uint64_t after, double seconds,
                          vh_snapshot **out)
{
    VH_REQUIRE(out);
    *out = NULL;
    VH_REQUIRE(seconds >= 0);
    VH_TRY(vh_name_check(topic, "topic"));
    VH_TAKE_TURN(client);
    double until = vh_client_now(client) + seconds;
    vh_retry retry = {client};
    vh_status status;
    do
        status = watch_once(client, topic, after, until, out);
    while (vh_retry_again(&retry, &status));
    return status;
}
