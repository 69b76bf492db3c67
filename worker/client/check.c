/* Looks for variables of which running servers lack a part. */
#include "varhold/check.h"

#include "worker/client/link/query.h"
#include "worker/client/link/turn.h"
#include "worker/client/variable/handle.h"

#define VARIABLES_AT_ONCE 1024

typedef struct {
    GStrvBuilder *faults, *names;
    size_t whole;
} findings;

static void ask_for_parts(vh_query *query, const vh_variable *variable, int shard)
{
    for (int slice = 0; slice < variable->slice_count; slice++) {
        if (variable->slices[slice].shard != shard)
            continue;
        for (int plane = 0; plane < vh_variable_plane_count(variable); plane++)
            vh_query_add(query, VH_WIRE_OP(STAT))->part = variable->slices[slice].part + plane;
    }
}

/* Gives VH_NOT_FOUND, and the shard, if a part is missing. */
static vh_status look_for_parts(vh_variable *const *variables, size_t count, int *shard)
{
    vh_client *client = variables[0]->client;
    VH_TAKE_TURN(client);
    for (*shard = 0; *shard < client->shard_count; ++*shard) {
        g_autoptr(vh_query) query = vh_query_new(client->shards[*shard], VH_REQUEST(READ));
        for (size_t i = 0; i < count; i++)
            ask_for_parts(query, variables[i], *shard);
        if (query->request->n_ops > 0)
            VH_TRY(vh_query_ask(query));
    }
    return VH_OK;
}

/* Else someone has deleted or replaced it since the listing. */
static vh_status is_still_listed(const vh_variable *variable, bool *out)
{
    g_autoptr(vh_variable) now = NULL;
    vh_status status = vh_client_find(variable->client, variable->name, &now);
    *out = status == VH_OK && now->id == variable->id;
    return status == VH_NOT_FOUND ? VH_OK : status;
}

static vh_status check_one(vh_variable *variable, findings *found)
{
    int shard = 0;
    bool broken = false;
    vh_status status = look_for_parts(&variable, 1, &shard);
    found->whole += status == VH_OK;
    VH_TRY(status == VH_NOT_FOUND ? is_still_listed(variable, &broken) : status);
    if (!broken)
        return VH_OK;
    g_autofree char *line =
        g_strdup_printf("the shard at %s: a part of '%s' is missing",
                        vh_client_shard_address(variable->client, shard), variable->name);
    g_strv_builder_add(found->faults, line);
    g_strv_builder_add(found->names, variable->name);
    return VH_OK;
}

static vh_status check_all(const vh_variable_list *list, findings *found)
{
    for (size_t first = 0; first < list->count; first += VARIABLES_AT_ONCE) {
        size_t count = MIN(VARIABLES_AT_ONCE, list->count - first);
        vh_status status = look_for_parts(list->items + first, count, &(int){0});
        if (status != VH_NOT_FOUND) {
            VH_TRY(status);
            found->whole += count;
            continue;
        }
        for (size_t i = first; i < first + count; i++)
            VH_TRY(check_one(list->items[i], found));
    }
    return VH_OK;
}

vh_status vh_client_check(vh_client *client, vh_check_report *out)
{
    VH_REQUIRE(out);
    *out = (vh_check_report){0};
    vh_variable_list list;
    VH_TRY(vh_client_list(client, "", VH_WITH_HIDDEN | VH_WITH_TABLES, &list));
    g_autoptr(GStrvBuilder) faults = g_strv_builder_new();
    g_autoptr(GStrvBuilder) names = g_strv_builder_new();
    findings found = {faults, names};
    vh_status status = check_all(&list, &found);
    vh_variable_list_clear(&list);
    if (status == VH_OK)
        *out = (vh_check_report){g_strv_builder_end(faults), g_strv_builder_end(names),
                                 g_new0(char *, 1), g_new0(char *, 1), found.whole};
    return status;
}
