/* A member's steps in synchronous mode. */
#include "worker/client/link/line.h"
#include "worker/client/link/wait.h"
#include "worker/client/member/member.h"
#include "worker/client/member/relay.h"

static vh_status write_to_round(vh_member *member, vh_group_call call, const vh_update *updates,
                                size_t count, unsigned flags)
{
    call.position = member->position;
    VH_TRY(vh_line_await_clear(member->client)); /* Else the inquiry would overtake the write. */
    VH_TRY(vh_member_write(member, &call, updates, count, flags));
    vh_relay_inquire(member, call.position, call.step > 0 && !call.more);
    member->has_written = true;
    return VH_OK;
}

vh_status vh_rounds_update(vh_member *member, const vh_update *updates, size_t count,
                           unsigned flags)
{
    vh_group_call call = vh_member_call(member, VH_GROUP_CALL(ROUND));
    call.share = member->current.share;
    call.step = member->current.step;
    call.more = (flags & VH_MORE_FOLLOW) != 0;
    if (call.more && member->phase + 1 >= VH_PHASES)
        return vh_fail(VH_LIMIT, "a synchronous step can have at most %" PRIu64 " rounds",
                       VH_PHASES);
    VH_TRY(write_to_round(member, call, updates, count, flags));
    member->position += call.more;
    return VH_OK;
}

/* Attends the open round with no updates. */
static vh_status pass(vh_member *member, bool leaves)
{
    vh_group_call call = vh_member_call(member, VH_GROUP_CALL(ROUND));
    call.leaves = leaves;
    return write_to_round(member, call, NULL, 0, 0);
}

static bool knows_all_but_the_last(const void *member)
{
    return ((const vh_member *)member)->relay.inquiries.length <= 1;
}

static bool knows_all(const void *member)
{
    return ((const vh_member *)member)->relay.inquiries.length == 0;
}

/*
 * A round that ends by itself has every rank, so the next assignment is known without waiting for
 * it. Should the round go otherwise after all, the home drops updates that were wrongly assigned.
 */
static bool can_guess(const vh_member *member)
{
    const vh_group_state *known = member->relay.known.state;
    return member->has_written && member->relay.inquiries.length == 1 && known &&
           known->automatic && known->position == member->position && member->current.step > 0 &&
           member->current.step < member->settings.steps;
}

/* A step begins at its first round, even if the others are past that. */
static vh_status take_assignment(vh_member *member, const vh_group_state *state, bool *done)
{
    VH_REQUIRE(state->share < member->settings.workers);
    *done = state->done;
    member->current = (vh_assignment){(int)state->share, state->step};
    member->position = state->position - (state->step > 0 ? state->position % VH_PHASES : 0);
    return VH_OK;
}

/*
 * A write for a round that is over does nothing. But a server that restarts gets it again, and then
 * holds the step's reads until it is back where it was.
 */
static vh_status hold_reads(vh_member *member)
{
    vh_group_call call = vh_member_call(member, VH_GROUP_CALL(ROUND));
    call.position = member->position - 1;
    return vh_member_write(member, &call, NULL, 0, 0);
}

/* A worker that has missed a round goes on where the server that is furthest behind needs it. */
static vh_status catch_up(vh_member *member, bool *done)
{
    vh_group_call ask = vh_member_call(member, VH_GROUP_CALL(ASK));
    g_autoptr(GArray) answers = NULL;
    VH_TRY(vh_member_ask_all(member, &ask, &answers));
    const vh_group_state *lowest = vh_state_at(answers, member->home);
    for (int shard = 0; shard < (int)answers->len; shard++) {
        if (vh_state_at(answers, shard)->position < lowest->position)
            lowest = vh_state_at(answers, shard);
    }
    vh_answer *home = &g_array_index(answers, vh_answer, member->home);
    vh_answer_clear(&member->relay.known);
    member->relay.known = *home;
    *home = (vh_answer){0};
    VH_TRY(take_assignment(member, lowest, done));
    return member->current.step > 0 ? hold_reads(member) : VH_OK;
}

static vh_status find_assignment(vh_member *member, bool *done)
{
    *done = false;
    VH_TRY(vh_client_wait(member->client, knows_all_but_the_last, member));
    if (can_guess(member)) {
        member->current.step++;
        member->position = vh_position_after(member->position, true);
        member->has_written = false;
        return vh_failure_report(&member->failure);
    }
    VH_TRY(vh_client_wait(member->client, knows_all, member));
    VH_TRY(vh_failure_report(&member->failure));
    const vh_group_state *known = member->relay.known.state;
    bool is_current = member->has_written && vh_member_attendance(member, known, member->position);
    member->has_written = false;
    return is_current ? take_assignment(member, known, done) : catch_up(member, done);
}

vh_status vh_rounds_next(vh_member *member)
{
    bool done;
    VH_TRY(find_assignment(member, &done));
    if (member->current.step > 0 && member->current.step <= member->settings.steps)
        return VH_OK;
    bool stands_by = member->options.any_share && member->current.step == 0 && !done;
    member->current.step = 0;
    if (!done)
        VH_TRY(pass(member, !stands_by));
    return stands_by ? VH_BUSY : VH_OK;
}

vh_status vh_rounds_leave(vh_member *member)
{
    bool done = false;
    if (!member->is_open)
        VH_TRY(find_assignment(member, &done));
    return done ? VH_OK : pass(member, true);
}
