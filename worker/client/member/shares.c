/* A member's steps in the modes that have no rounds. */
#include "worker/client/link/wait.h"
#include "worker/client/member/member.h"

/* Seconds between looks at the other shares: at most, when busy; and the range when idle. */
#define REVIEW_INTERVAL 1.0
#define SHORTEST_NAP 0.002
#define LONGEST_NAP 0.1

/* An answer grows with the job, so larger jobs than this ask less often. */
#define USUAL_WORKERS 64.0

/* A worker that is still connected keeps its share for this many of the asker's longest steps. */
#define PATIENT_STEPS 10

static vh_held_share *held_at(const vh_member *member, guint index)
{
    return &g_array_index(member->shares, vh_held_share, index);
}

static vh_held_share *furthest_behind(const vh_member *member)
{
    vh_held_share *found = NULL;
    for (guint i = 0; i < member->shares->len; i++) {
        if (held_at(member, i)->step < (found ? found->step : member->settings.steps))
            found = held_at(member, i);
    }
    return found;
}

static bool may_take(const vh_member *member, int number, const vh_share_state *share, bool is_idle)
{
    double wait = member->options.consistency.wait;
    if (share->is_yours || number == member->options.rank)
        return !share->is_yours;
    if (!share->connected)
        return share->absent || share->quiet >= wait;
    return is_idle && share->quiet >= MAX(wait, PATIENT_STEPS * member->longest_step);
}

static vh_status adopt(vh_member *member, int share, uint64_t claim)
{
    vh_group_call call = vh_member_call(member, VH_GROUP_CALL(ADOPT));
    call.share = share;
    call.claim = claim;
    vh_held_share held = {share};
    bool won;
    VH_TRY(vh_member_claim(member, call, &won));
    if (!won)
        return VH_OK;
    VH_TRY(vh_member_ask_step(member, share, &held.step));
    g_array_append_val(member->shares, held);
    return VH_OK;
}

static uint64_t lowest_step(const GArray *answers, int share)
{
    uint64_t step = UINT64_MAX;
    for (int shard = 0; shard < (int)answers->len; shard++)
        step = MIN(step, vh_state_at(answers, shard)->shares[share]->step);
    return step;
}

/* Lets go of the shares that others have taken, and takes at most one that is left lying. */
static vh_status review(vh_member *member, bool *all_done)
{
    vh_group_call ask = vh_member_call(member, VH_GROUP_CALL(ASK));
    ask.lists_shares = true;
    g_autoptr(GArray) answers = NULL;
    VH_TRY(vh_member_ask_all(member, &ask, &answers));
    for (int shard = 0; shard < (int)answers->len; shard++)
        VH_REQUIRE(vh_state_at(answers, shard)->n_shares == member->settings.workers);
    vh_share_state *const *shares = vh_state_at(answers, member->home)->shares;
    for (guint i = member->shares->len; i-- > 0;) {
        if (!shares[held_at(member, i)->share]->is_yours)
            g_array_remove_index(member->shares, i);
    }
    bool is_idle = !furthest_behind(member);
    vh_held_share chosen = {-1, member->settings.steps};
    *all_done = true;
    for (int i = 0; i < member->options.workers; i++) {
        uint64_t step = lowest_step(answers, i);
        *all_done &= step >= member->settings.steps;
        if (step < chosen.step && may_take(member, i, shares[i], is_idle))
            chosen = (vh_held_share){i, step};
    }
    member->review_due =
        vh_client_now(member->client) + MIN(REVIEW_INTERVAL, member->options.consistency.wait / 4) *
                                            MAX(member->options.workers / USUAL_WORKERS, 1);
    return chosen.share < 0 ? VH_OK : adopt(member, chosen.share, shares[chosen.share]->claim);
}

static bool never(const void *)
{
    return false;
}

static vh_status stand_by(vh_member *member)
{
    double now = vh_client_now(member->client);
    if (member->idle_since == 0)
        member->idle_since = now;
    double nap = CLAMP((now - member->idle_since) / 8, SHORTEST_NAP, LONGEST_NAP);
    vh_status status = vh_client_wait_idly(member->client, never, NULL, now + nap);
    return status == VH_TIMED_OUT ? VH_BUSY : status;
}

/* As a write, the wait is replayed to a server that has restarted and lost the others' steps. */
static vh_status await_others(vh_member *member, uint64_t step)
{
    uint64_t staleness = member->settings.staleness;
    if (member->settings.mode != VH_BOUNDED || member->options.workers == 1 ||
        step <= staleness + 1)
        return VH_OK;
    vh_group_call call = vh_member_call(member, VH_GROUP_CALL(WAIT));
    call.step = step - 1 - staleness;
    return vh_member_write(member, &call, NULL, 0, 0);
}

vh_status vh_shares_next(vh_member *member)
{
    bool all_done = true;
    if (member->options.any_share && member->options.workers > 1 &&
        (!furthest_behind(member) || vh_client_now(member->client) >= member->review_due))
        VH_TRY(review(member, &all_done));
    const vh_held_share *held = furthest_behind(member);
    if (!held) {
        member->current.step = 0;
        return all_done ? VH_OK : stand_by(member);
    }
    VH_TRY(await_others(member, held->step + 1));
    member->current = (vh_assignment){held->share, held->step + 1};
    member->assigned_at = vh_client_now(member->client);
    member->idle_since = 0;
    return VH_OK;
}

vh_status vh_shares_update(vh_member *member, const vh_update *updates, size_t count,
                           unsigned flags)
{
    vh_group_call call = vh_member_call(member, VH_GROUP_CALL(STEP));
    call.share = member->current.share;
    call.step = member->current.step;
    call.phase = member->phase;
    call.more = (flags & VH_MORE_FOLLOW) != 0;
    VH_TRY(vh_member_write(member, &call, updates, count, flags));
    if (call.more)
        return VH_OK;
    furthest_behind(member)->step = call.step;
    member->longest_step =
        MAX(member->longest_step, vh_client_now(member->client) - member->assigned_at);
    return VH_OK;
}
