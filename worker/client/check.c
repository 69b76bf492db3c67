/* Looks for variables of which running servers lack a part. */
#include "varhold/check.h"

#include "worker/client/link/query.h"
#include "worker/client/link/turn.h"
#include "worker/client/variable/handle.h"

/* Gives VH_NOT_FOUND, and the shard, if a part is missing. */
static vh_status look_for_parts(const vh_variable *variable, int *shard)
{
    VH_TAKE_TURN(variable->client);
    for (int slice = 0; slice < variable->slice_count; slice++) {
        *shard = variable->slices[slice].shard;
        g_autoptr(vh_query) query =
            vh_query_new(variable->client->shards[*shard], VH_REQUEST(READ));
        for (int plane = 0; plane < vh_variable_plane_count(variable); plane++)
            vh_query_add(query, VH_WIRE_OP(STAT))->part = variable->slices[slice].part + plane;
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

static vh_status check_all(const vh_variable_list *list, GStrvBuilder *faults, GStrvBuilder *names,
                           size_t *whole)
{
    for (size_t i = 0; i < list->count; i++) {
        const vh_variable *variable = list->items[i];
        int shard = 0;
        bool broken = false;
        vh_status status = look_for_parts(variable, &shard);
        *whole += status == VH_OK;
        VH_TRY(status == VH_NOT_FOUND ? is_still_listed(variable, &broken) : status);
        if (!broken)
            continue;
        g_autofree char *line =
            g_strdup_printf("the shard at %s: a part of '%s' is missing",
                            vh_client_shard_address(variable->client, shard), variable->name);
        g_strv_builder_add(faults, line);
        g_strv_builder_add(names, variable->name);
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
    size_t whole = 0;
    vh_status status = check_all(&list, faults, names, &whole);
    vh_variable_list_clear(&list);
    if (status == VH_OK)
        *out = (vh_check_report){g_strv_builder_end(faults), g_strv_builder_end(names),
                                 g_new0(char *, 1), g_new0(char *, 1), whole};
    return status;
}
