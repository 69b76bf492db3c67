/* Versions, step counts and optimizer settings, with one request to each server. */
#include "worker/client/link/turn.h"
#include "worker/client/link/wait.h"
#include "worker/client/variable/catalog.h"

typedef struct {
    vh_client *client;
    const vh_variable *const *variables;
    size_t count;
    GPtrArray *queries;
    vh_query **by_shard;
} asking;

static vh_status name_failure(const asking *a, vh_status status)
{
    for (size_t i = 0; status != VH_OK && i < a->count; i++) {
        const vh_variable *variable = a->variables[i];
        for (int slice = 0; slice < variable->slice_count; slice++) {
            const vh_reply *reply = a->by_shard[variable->slices[slice].shard]->reply;
            if (a->count == 1 || (reply && reply->subject == variable->slices[slice].part))
                return vh_context(status, "variable '%s'", variable->name);
        }
    }
    return status;
}

static vh_status ask(const asking *a)
{
    g_ptr_array_set_size(a->queries, 0);
    memset(a->by_shard, 0, a->client->shard_count * sizeof *a->by_shard);
    for (size_t i = 0; i < a->count; i++) {
        for (int slice = 0; slice < a->variables[i]->slice_count; slice++) {
            const vh_slice *where = &a->variables[i]->slices[slice];
            vh_query **query = &a->by_shard[where->shard];
            if (!*query) {
                *query = vh_query_new(a->client->shards[where->shard], VH_REQUEST(READ));
                (*query)->request->snapshot = a->variables[i]->snapshot;
                g_ptr_array_add(a->queries, *query);
            }
            vh_query_add(*query, VH_WIRE_OP(STAT))->part = where->part;
        }
    }
    for (guint i = 0; i < a->queries->len; i++)
        vh_query_send(a->queries->pdata[i]);
    return name_failure(a, vh_queries_wait(a->queries));
}

/* Takes the variable's share off the front of each answer. */
static vh_status take_state(const asking *a, const vh_variable *variable, vh_variable_state *state,
                            uint64_t *part_versions)
{
    for (int i = 0; i < variable->slice_count; i++) {
        vh_reply *reply = a->by_shard[variable->slices[i].shard]->reply;
        VH_REQUIRE(reply->n_stats > 0);
        const vh_wire_stat *stat = *reply->stats++;
        reply->n_stats--;
        state->version += stat->version;
        state->steps = MAX(state->steps, stat->steps);
        if (part_versions)
            part_versions[i] = stat->version;
        if (i == 0 && *stat->optimizer)
            VH_TRY(vh_optimizer_from_json(stat->optimizer, &state->optimizer));
    }
    return VH_OK;
}

static vh_status stat_all(vh_client *client, const vh_variable *const *variables, size_t count,
                          vh_variable_state *states, uint64_t *part_versions)
{
    for (size_t i = 0; i < count; i++) {
        states[i] = (vh_variable_state){0};
        VH_TRY(vh_variable_first_version(variables[i], &states[i].version));
    }
    g_autoptr(GPtrArray) queries = vh_queries_new();
    g_autofree vh_query **by_shard = g_new(vh_query *, client->shard_count);
    asking a = {client, variables, count, queries, by_shard};
    vh_retry retry = {client};
    vh_status status;
    do
        status = ask(&a);
    while (status != VH_OK && !variables[0]->snapshot && vh_retry_again(&retry, &status));
    VH_TRY(status);
    for (size_t i = 0; i < count; i++)
        VH_TRY(take_state(&a, variables[i], &states[i], part_versions));
    return VH_OK;
}

vh_status vh_variable_stat_parts(const vh_variable *variable, vh_variable_state *state,
                                 uint64_t *part_versions)
{
    return stat_all(variable->client, &variable, 1, state, part_versions);
}

vh_status vh_client_stat(vh_client *client, const vh_variable *const *variables, size_t count,
                         vh_variable_state *states)
{
    VH_REQUIRE((variables && states) || count == 0);
    for (size_t i = 0; i < count; i++) {
        VH_REQUIRE(variables[i] && variables[i]->client == client);
        VH_REQUIRE(variables[i]->snapshot == variables[0]->snapshot);
    }
    VH_TAKE_TURN(client);
    return stat_all(client, variables, count, states, NULL);
}

vh_status vh_variable_stat(const vh_variable *variable, vh_variable_state *out)
{
    VH_REQUIRE(variable);
    return vh_client_stat(variable->client, &variable, 1, out);
}
