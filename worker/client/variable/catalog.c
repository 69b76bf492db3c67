#include "worker/client/variable/catalog.h"

#include "worker/client/link/turn.h"

#define GENERATION_SHIFT 32

vh_query *vh_entry_query(vh_client *client, Vh__Wire__Request__Kind kind, const char *entry_kind,
                         const char *name)
{
    vh_query *query = vh_query_new(client->shards[vh_home_shard(client, name)], kind);
    vh_query_add(query, VH_WIRE_OP(LOOKUP))->name = vh_entry_name(query->arena, entry_kind, name);
    return query;
}

static vh_status find(vh_client *client, const char *name, vh_variable **out)
{
    g_autoptr(vh_query) query = vh_entry_query(client, VH_REQUEST(READ), VH_ENTRY_VARIABLE, name);
    VH_TRY(vh_query_ask(query));
    if (query->reply->n_entries == 0)
        return vh_fail(VH_NOT_FOUND, "there is no variable '%s'", name);
    return vh_variable_from_entry(client, query->reply->entries[0], out);
}

vh_status vh_client_find(vh_client *client, const char *name, vh_variable **out)
{
    VH_REQUIRE(out);
    *out = NULL;
    VH_TRY(vh_name_check(name, "variable"));
    VH_TAKE_TURN(client);
    return find(client, name, out);
}

GPtrArray *vh_variables_new(void)
{
    return g_ptr_array_new_with_free_func((GDestroyNotify)vh_variable_free);
}

static int compare_names(const void *a, const void *b)
{
    return strcmp((*(vh_variable *const *)a)->name, (*(vh_variable *const *)b)->name);
}

vh_variable_list vh_variable_list_from(GPtrArray *variables)
{
    g_ptr_array_sort(variables, compare_names);
    size_t count = variables->len;
    return (vh_variable_list){count, (vh_variable **)g_ptr_array_free(variables, FALSE)};
}

vh_variable_list vh_variable_list_of(const vh_variable *variable)
{
    vh_variable *only = vh_variable_ref(variable);
    return (vh_variable_list){1, g_memdup2(&only, sizeof only)};
}

void vh_variable_list_clear(vh_variable_list *list)
{
    if (!list)
        return;
    for (size_t i = 0; i < list->count; i++)
        vh_variable_free(list->items[i]);
    g_free(list->items);
    *list = (vh_variable_list){0};
}

vh_status vh_variable_first_version(const vh_variable *variable, uint64_t *out)
{
    vh_variable *whole = variable->whole ? variable->whole : (vh_variable *)variable;
    if (!whole->generation && !whole->published) {
        g_autoptr(vh_variable) stored = NULL;
        VH_TRY(find(whole->client, whole->name, &stored));
        if (stored->id != whole->id)
            return vh_fail(VH_NOT_FOUND, "variable '%s': it was deleted or replaced", whole->name);
        whole->generation = stored->generation;
    }
    *out = whole->generation << GENERATION_SHIFT;
    return VH_OK;
}
