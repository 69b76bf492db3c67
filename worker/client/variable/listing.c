/* Listing the variables of every server at one cut, and pinning them there for a snapshot. */
#include "worker/client/link/pending.h"
#include "worker/client/link/turn.h"
#include "worker/client/variable/catalog.h"
#include "worker/client/variable/cut.h"

typedef struct {
    const char *prefix;
    unsigned flags;
    uint64_t snapshot;
    GArray **progress; /* For a snapshot. */
    GPtrArray *queries;
    vh_cut *cut;
} listing;

static void ask_for_entries(vh_client *client, listing *l)
{
    l->queries = vh_queries_new();
    for (int shard = 0; shard < client->shard_count; shard++) {
        vh_query *query = vh_query_new(client->shards[shard], VH_REQUEST(READ));
        g_ptr_array_add(l->queries, query);
        query->request->snapshot = l->snapshot;
        if (l->snapshot) {
            vh_query_add(query, VH_WIRE_OP(PIN_ALL))->name = (char *)l->prefix;
            vh_query_add(query, VH_WIRE_OP(LIST))->name = VH_ENTRY_PROGRESS;
        }
        vh_query_add(query, VH_WIRE_OP(LIST))->name =
            vh_entry_name(query->arena, VH_ENTRY_VARIABLE, l->prefix);
    }
    l->cut = vh_cut_new(client, (vh_query *const *)l->queries->pdata);
}

static void clear_progress(void *progress)
{
    g_free((char *)((vh_progress *)progress)->key);
}

/* A job has reached the lowest step of any server. Each lists its jobs first, and sorted. */
static GArray *merge_progress(const GPtrArray *queries)
{
    GArray *jobs = g_array_new(FALSE, FALSE, sizeof(vh_progress));
    g_array_set_clear_func(jobs, clear_progress);
    g_autofree size_t *next = g_new0(size_t, queries->len);
    const vh_reply *first = ((vh_query *)queries->pdata[0])->reply;
    for (size_t i = 0;
         i < first->n_entries && g_str_has_prefix(first->entries[i]->name, VH_ENTRY_PROGRESS);
         i++) {
        const char *name = first->entries[i]->name;
        vh_progress job = {NULL, first->entries[i]->step};
        for (guint shard = 1; shard < queries->len; shard++) {
            const vh_reply *reply = ((vh_query *)queries->pdata[shard])->reply;
            while (next[shard] < reply->n_entries &&
                   strcmp(reply->entries[next[shard]]->name, name) < 0)
                next[shard]++;
            bool listed = next[shard] < reply->n_entries &&
                          strcmp(reply->entries[next[shard]]->name, name) == 0;
            job.step = listed ? MIN(job.step, reply->entries[next[shard]]->step) : 0;
        }
        if (job.step > 0) {
            job.key = g_strdup(name + strlen(VH_ENTRY_PROGRESS));
            g_array_append_val(jobs, job);
        }
    }
    return jobs;
}

static vh_status take_entries(vh_client *client, const listing *l, vh_variable_list *out)
{
    g_autoptr(GPtrArray) variables = vh_variables_new();
    for (guint shard = 0; shard < l->queries->len; shard++) {
        const vh_reply *reply = ((vh_query *)l->queries->pdata[shard])->reply;
        for (size_t i = 0; i < reply->n_entries; i++) {
            const char *name = reply->entries[i]->name;
            if (!g_str_has_prefix(name, VH_ENTRY_VARIABLE) ||
                (g_str_has_prefix(name, VH_ENTRY_VARIABLE VH_HIDDEN_PREFIX) &&
                 !(l->flags & VH_WITH_HIDDEN)))
                continue;
            vh_variable *variable;
            VH_TRY(vh_variable_from_entry(client, reply->entries[i], &variable));
            variable->snapshot = l->snapshot;
            if (variable->table && !(l->flags & VH_WITH_TABLES))
                vh_variable_free(variable);
            else
                g_ptr_array_add(variables, variable);
        }
    }
    *out = vh_variable_list_from(g_steal_pointer(&variables));
    if (l->snapshot)
        *l->progress = merge_progress(l->queries);
    return VH_OK;
}

static void stop_asking(vh_pending *pending)
{
    listing *l = pending->state;
    g_clear_pointer(&l->cut, vh_cut_free);
    g_clear_pointer(&l->queries, g_ptr_array_unref);
}

static vh_status advance(vh_pending *pending)
{
    listing *l = pending->state;
    if (!l->cut)
        ask_for_entries(pending->client, l);
    vh_status status = vh_cut_advance(l->cut);
    if (status == VH_ABORTED) {
        stop_asking(pending);
        return vh_pending_try_again(pending);
    }
    VH_TRY(status);
    return take_entries(pending->client, l, &pending->variables);
}

static vh_status start(vh_client *client, listing wanted, vh_pending **out)
{
    static const vh_pending_type type = {VH_ORDER_READ, sizeof(listing), advance, stop_asking};
    g_autoptr(vh_pending) pending = vh_pending_new(client, &type, 0);
    wanted.prefix = vh_arena_strdup(pending->arena, wanted.prefix ? wanted.prefix : "");
    *(listing *)pending->state = wanted;
    pending->has_rounds = client->shard_count > 1;
    VH_TRY(vh_pending_start(pending));
    *out = g_steal_pointer(&pending);
    return VH_OK;
}

vh_status vh_catalog_list(vh_client *client, const char *prefix, unsigned flags, uint64_t snapshot,
                          vh_variable_list *out, GArray **progress)
{
    g_autoptr(vh_pending) pending = NULL;
    VH_TRY(start(client, (listing){prefix, flags, snapshot, progress}, &pending));
    VH_TRY(vh_pending_finish(pending));
    *out = pending->variables;
    pending->variables = (vh_variable_list){0};
    return VH_OK;
}

vh_status vh_client_list(vh_client *client, const char *prefix, unsigned flags,
                         vh_variable_list *out)
{
    VH_REQUIRE(out);
    *out = (vh_variable_list){0};
    VH_TAKE_TURN(client);
    return vh_catalog_list(client, prefix, flags, 0, out, NULL);
}

vh_status vh_client_start_list(vh_client *client, const char *prefix, unsigned flags,
                               vh_pending **out)
{
    VH_REQUIRE(out);
    *out = NULL;
    VH_TAKE_TURN_AT_ONCE(client);
    return start(client, (listing){prefix, flags}, out);
}
