#include "paramserver/group/report.h"

#include "paramserver/group/round.h"
#include "paramserver/group/shares.h"

/* The first letter of a progress entry's name. */
#define PROGRESS "p"

static void visit_group(const vh_group *group, void (*visit)(void *, const vh_worker_report *),
                        void *context)
{
    const vh_group_settings *settings = group->record->settings;
    uint64_t slowest = UINT64_MAX, needed = 0;
    for (uint32_t rank = 0; rank < group->workers; rank++) {
        if (!group->record->seats[rank]->absent)
            slowest = MIN(slowest, vh_share_step(group, rank));
        if (group->seats[rank].job)
            needed = MAX(needed, group->seats[rank].job->call->step);
    }
    g_autofree char *job = g_strndup(group->name + 1, strrchr(group->name, '/') - group->name - 1);
    for (uint32_t rank = 0; rank < group->workers; rank++) {
        const Vh__Group__Seat *seat = group->record->seats[rank];
        uint64_t step = vh_share_step(group, rank);
        vh_worker_report report = {
            .job = job,
            .mode = vh_group_mode_name(settings),
            .rank = (int)rank,
            .workers = (int)group->workers,
            .lease = seat->lease,
            .step = step,
            .staleness = step - MIN(step, slowest),
            .connected = !seat->left && vh_lease_is_connected(group->engine, seat->lease),
            .absent = seat->absent,
            .waits = group->seats[rank].job != NULL,
            .awaited = settings->mode == VH_SYNCHRONOUS ? vh_round_awaits(group, rank)
                                                        : vh_share_is_behind(group, rank, needed),
        };
        visit(context, &report);
    }
}

void vh_engine_visit_workers(vh_engine *engine, void (*visit)(void *, const vh_worker_report *),
                             void *context)
{
    for (GTreeNode *node = g_tree_lower_bound(engine->entries, PROGRESS);
         node && g_str_has_prefix(g_tree_node_key(node), PROGRESS); node = g_tree_node_next(node)) {
        const vh_group *group = vh_group_find(engine, g_tree_node_key(node));
        if (group)
            visit_group(group, visit, context);
    }
}
