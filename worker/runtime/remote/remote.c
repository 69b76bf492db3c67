#include "worker/runtime/remote/remote.h"

#include "worker/runtime/remote/crew.h"
#include "worker/runtime/remote/split.h"
#include "worker/runtime/task.h"

/* Past this many, the session and its workers forget them all and start again. */
#define MAX_KEPT_SPLITS 64

typedef struct {
    vh_plan *whole; /* Held, so that its address stays its own. */
    bool shares_variables;
    uint32_t number;
    vh_arena *arena;
    Vh__Remote__Part **parts;
    vh_part *own; /* NULL if no worker has anything to do. */
} split;

struct vh_remote {
    vh_runtime *runtime;
    int worker_count;
    vh_crew *crew;
    GHashTable *splits; /* By plan. */
    uint32_t split_count;
};

static void split_free(split *s)
{
    vh_part_free(s->own);
    vh_plan_free(s->whole);
    vh_arena_free(s->arena);
    g_free(s);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(split, split_free)

vh_remote *vh_remote_new(vh_runtime *runtime, vh_op_table *ops, const char *scope,
                         char *const *workers)
{
    vh_part_add_ops(ops);
    vh_remote *remote = g_new(vh_remote, 1);
    *remote = (vh_remote){runtime, (int)g_strv_length((char **)workers),
                          vh_crew_new(runtime, scope, workers),
                          g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)split_free)};
    return remote;
}

void vh_remote_free(vh_remote *remote)
{
    if (!remote)
        return;
    g_hash_table_unref(remote->splits);
    vh_crew_free(remote->crew);
    g_free(remote);
}

static bool can_share_variables(const vh_cells *cells)
{
    for (int i = 0; i < cells->count; i++)
        if (cells->items[i].is_local)
            return false;
    return !vh_client_is_embedded(cells->client);
}

static vh_status make_parts(vh_remote *remote, const vh_plan_request *request, split *s)
{
    g_auto(vh_sites) sites = {remote->runtime, request, remote->worker_count, s->shares_variables};
    VH_TRY(vh_sites_choose(&sites));
    s->parts = vh_split(&sites, s->arena);
    for (int peer = 1; peer <= remote->worker_count; peer++)
        if (s->parts[peer])
            return vh_part_new(remote->runtime, s->parts[VH_HOME], vh_crew_exchange(remote->crew),
                               &s->own);
    return VH_OK;
}

static vh_status find_split(vh_remote *remote, const vh_plan_request *request, vh_plan *plan,
                            const split **out)
{
    bool shares_variables = can_share_variables(&remote->runtime->cells);
    *out = g_hash_table_lookup(remote->splits, plan);
    if (*out && (*out)->shares_variables == shares_variables)
        return VH_OK;
    if (++remote->split_count % MAX_KEPT_SPLITS == 0) {
        g_hash_table_remove_all(remote->splits);
        vh_crew_hang_up(remote->crew);
    }
    g_autoptr(split) made = g_new(split, 1);
    *made = (split){plan, shares_variables, remote->split_count, vh_arena_new()};
    plan->owners++;
    VH_TRY(make_parts(remote, request, made));
    *out = made;
    g_hash_table_insert(remote->splits, plan, g_steal_pointer(&made));
    return VH_OK;
}

static vh_status run_split(vh_remote *remote, const split *s, const vh_step *step,
                           const vh_tensor *const *feeds, vh_tensor **values)
{
    vh_status status = vh_crew_start(remote->crew, s->number, s->parts, step);
    if (status == VH_OK)
        status = vh_part_run(s->own, step, feeds, values);
    if (status == VH_OK)
        return VH_OK;
    /* A worker's failure is told without the receive that happened to meet it. */
    vh_crew_hang_up(remote->crew);
    return vh_crew_failure(remote->crew) ? vh_crew_failure(remote->crew) : status;
}

vh_status vh_remote_run(vh_remote *remote, const vh_plan_request *request, vh_plan *plan,
                        const vh_step *step, const vh_tensor *const *feeds, vh_tensor **values)
{
    const split *s;
    VH_TRY(find_split(remote, request, plan, &s));
    if (!s->own)
        return vh_plan_run(plan, step, feeds, values);
    VH_TRY(vh_plan_check_feeds(plan, feeds));

    /* Workers have clients of their own, which see this one's writes only once they have come. */
    if (s->shares_variables)
        VH_TRY(vh_client_flush(remote->runtime->cells.client));
    vh_status status = run_split(remote, s, step, feeds, values);

    /* A worker may have had the handle of a variable that was replaced. Nothing was written. */
    if (status == VH_NOT_FOUND && vh_crew_failure(remote->crew))
        return run_split(remote, s, step, feeds, values);
    return status;
}
