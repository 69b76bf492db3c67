#include "paramserver/group/shares.h"

#include "paramserver/engine/catalog.h"
#include "paramserver/engine/change.h"
#include "paramserver/engine/write.h"

/* The home puts rival claims in order, and the other servers keep the latest. */
void vh_share_claim(vh_group *group, const vh_job *job, uint32_t share)
{
    const vh_group_call *call = job->call;
    uint64_t *claim = &group->record->seats[share]->claim;
    bool is_home = group->record->is_home;
    if (call->claim < *claim && !(is_home && call->kind == VH_GROUP_CALL(JOIN)))
        return;
    *claim = is_home ? ++group->engine->root.generation : call->claim;
    group->record->seats[share]->absent = false;
    group->seats[share].moved = group->engine->now;
    vh_entry_change(group->engine, group->seats[share].key)->tag = job->peer->lease->id;
    vh_group_changed(group);
}

/* A step's early writes are counted too, so that a resumed step skips those that it had made. */
static void take_early_write(vh_group *group, vh_job *job)
{
    const vh_group_call *call = job->call;
    g_autofree char *key = g_strconcat(group->seats[call->share].key, "/" VH_EARLY_KEY, NULL);
    const vh_entry *entry = vh_entry_find(group->engine, key);
    uint64_t number = call->step * VH_PHASES + call->phase;
    if (call->phase >= VH_PHASES)
        vh_write_run(job);
    else if (entry && entry->fields.step >= number)
        vh_write_skip(job, VH_OK);
    else if (vh_write_run(job))
        vh_entry_change(group->engine, key)->step = number;
}

/* A share that has changed hands is no error: its new owner makes the step. */
void vh_share_take_step(vh_group *group, vh_job *job)
{
    const vh_group_call *call = job->call;
    if (vh_share_owner(group, call->share) != job->peer->lease->id ||
        vh_share_step(group, call->share) >= call->step) {
        vh_write_skip(job, VH_OK);
    } else if (vh_step_check(vh_share_step(group, call->share), call->step) != VH_OK) {
        vh_write_skip(job, VH_ABORTED);
    } else if (call->more) {
        take_early_write(group, job);
    } else if (vh_write_run(job)) {
        vh_share_advance(group, call->share, call->step);
        vh_group_set_absent(group, call->share, false);
        group->engine->stirred |= group->record->settings->mode == VH_BOUNDED;
    }
}

bool vh_share_is_behind(const vh_group *group, uint32_t share, uint64_t step)
{
    return !group->record->seats[share]->absent && vh_share_step(group, share) < step;
}

void vh_shares_await(vh_group *group, vh_job *job)
{
    for (uint32_t share = 0; share < group->workers; share++) {
        if (vh_share_is_behind(group, share, job->call->step)) {
            vh_group_park(group, job);
            return;
        }
    }
    vh_write_skip(job, VH_OK);
}

static bool is_unfinished(const vh_group *group, uint32_t share)
{
    return vh_share_step(group, share) < group->record->settings->steps;
}

size_t vh_shares_unfinished(const vh_group *group)
{
    size_t count = 0;
    for (uint32_t share = 0; share < group->workers; share++)
        count += is_unfinished(group, share);
    return count;
}

typedef struct {
    uint64_t step;
    uint32_t share;
    bool was_late; /* The rank of this number, in the last round. */
} candidate;

static int compare_candidates(const void *a, const void *b)
{
    const candidate *first = a, *second = b;
    if (first->step != second->step)
        return first->step < second->step ? -1 : 1;
    if (first->was_late != second->was_late)
        return first->was_late - second->was_late;
    return (int)first->share - (int)second->share;
}

/* Deals `shares` to the ranks that were as late as `rank`: to each its own, and the rest in order.
 */
static bool deal(const candidate *shares, size_t count, const bool *was_late, uint32_t workers,
                 uint32_t rank, uint32_t *out)
{
    g_autofree bool *has_own = g_new0(bool, workers);
    for (size_t i = 0; i < count; i++)
        has_own[shares[i].share] = shares[i].was_late == was_late[rank];
    *out = rank;
    if (has_own[rank])
        return true;
    size_t ahead = 0;
    for (uint32_t other = 0; other < rank; other++)
        ahead += was_late[other] == was_late[rank] && !has_own[other];
    for (size_t i = 0; i < count; i++) {
        *out = shares[i].share;
        if (!has_own[*out] && ahead-- == 0)
            return true;
    }
    return false;
}

/*
 * The shares that are furthest behind go to the ranks that were in time for the last round. So all
 * shares keep pace, however few workers are left, and every server gives the same answer.
 */
bool vh_share_for(const vh_group *group, uint32_t rank, uint32_t *share)
{
    const vh_decision *last = group->record->last;
    *share = rank;
    if (!group->record->settings->any_share || !last || last->full)
        return is_unfinished(group, rank);
    g_autofree bool *was_late = g_new(bool, group->workers);
    memset(was_late, true, group->workers);
    for (size_t i = 0; i < last->n_attendees; i++)
        was_late[last->attendees[i]->rank] = false;

    g_autofree candidate *shares = g_new(candidate, group->workers);
    size_t count = 0;
    for (uint32_t i = 0; i < group->workers; i++) {
        if (is_unfinished(group, i))
            shares[count++] = (candidate){vh_share_step(group, i), i, was_late[i]};
    }
    qsort(shares, count, sizeof *shares, compare_candidates);
    size_t urgent = MIN(count, last->n_attendees);
    return was_late[rank]
               ? deal(shares + urgent, count - urgent, was_late, group->workers, rank, share)
               : deal(shares, urgent, was_late, group->workers, rank, share);
}
