#include "paramserver/group/calls.h"

#include "paramserver/engine/catalog.h"
#include "paramserver/engine/lease.h"
#include "paramserver/engine/txn.h"
#include "paramserver/engine/write.h"
#include "paramserver/group/round.h"
#include "paramserver/group/shares.h"

static vh_status parse_call(vh_job *job)
{
    const vh_wire_op *op = job->group_op;
    VH_REQUIRE(g_str_has_suffix(op->name, "/" VH_ROUND_KEY));
    return job->call ? VH_OK
                     : vh_proto_parse(job->arena, &vh__group__call__descriptor, op->value.data,
                                      op->value.len, &job->call);
}

static vh_status find_own_group(vh_job *job, vh_group **out)
{
    const vh_group_call *call = job->call;
    vh_group *group = *out = vh_group_find(job->engine, job->group_op->name);
    if (!group || call->rank >= group->workers ||
        group->record->seats[call->rank]->lease != job->peer->lease->id)
        return vh_fail(VH_FENCED, "another process has taken over this job, or it was restored");
    VH_REQUIRE(call->share < group->workers && call->step <= VH_MAX_STEPS);
    return VH_OK;
}

static char *describe(const vh_group_settings *settings)
{
    g_autofree char *detail = NULL;
    if (settings->mode == VH_BOUNDED)
        detail = g_strdup_printf(", staleness %u", settings->staleness);
    else if (settings->mode == VH_SYNCHRONOUS && settings->quorum < settings->workers)
        detail = g_strdup_printf(" %u", settings->quorum);
    return g_strdup_printf("%u workers, %s%s%s", settings->workers, vh_group_mode_name(settings),
                           detail ? detail : "", settings->any_share ? ", any share" : "");
}

/* Sets `*is_alone` unless another rank is at work. Only then may the settings change. */
static vh_status check_join(vh_job *job, bool *is_alone)
{
    const vh_group_call *call = job->call;
    const vh_group *group = vh_group_find(job->engine, job->group_op->name);
    VH_REQUIRE(vh_group_settings_are_valid(call->settings) && call->rank < call->settings->workers);
    *is_alone = true;
    for (uint32_t rank = 0; group && rank < group->workers; rank++) {
        const Vh__Group__Seat *seat = group->record->seats[rank];
        if (rank == call->rank || seat->absent || seat->left ||
            !vh_lease_is_connected(job->engine, seat->lease))
            continue;
        if (seat->lease == job->peer->lease->id)
            return vh_fail(VH_INVALID_ARGUMENT,
                           "this client is rank %u already, and each worker needs its own", rank);
        *is_alone = false;
    }
    if (*is_alone || !call->is_home ||
        vh_group_settings_agree(group->record->settings, call->settings))
        return VH_OK;
    g_autofree char *theirs = describe(group->record->settings), *ours = describe(call->settings);
    return vh_fail(VH_MISMATCH, "the job is running with other settings (%s; not %s)", theirs,
                   ours);
}

/* The first to come back to a job that had stopped waits for all the others again. */
static void start_afresh(vh_group *group)
{
    for (uint32_t rank = 0; rank < group->workers; rank++) {
        group->record->seats[rank]->absent = false;
        group->seats[rank].moved = group->engine->now;
    }
    group->stalled_since = 0;
}

static vh_status join(vh_job *job)
{
    const vh_group_call *call = job->call;
    bool is_alone;
    VH_TRY(check_join(job, &is_alone));
    vh_group *group = vh_group_form(job->engine, job->group_op->name, call->settings);
    Vh__Group__Record *record = group->record;
    record->is_home = call->is_home;
    record->settings->steps = MAX(call->settings->steps, is_alone ? 0 : record->settings->steps);
    if (is_alone)
        start_afresh(group);
    group->settled = MAX(group->settled, call->settled);
    vh_share_claim(group, job, call->rank);
    Vh__Group__Seat *seat = record->seats[call->rank];
    if (call->is_home || call->claim >= seat->joined) {
        vh_job_unpark(group->seats[call->rank].job);
        seat->left = false;
        seat->lease = job->peer->lease->id;
        seat->joined = call->is_home ? seat->claim : call->claim;
        group->seats[call->rank].heard = true;
        group->seats[call->rank].knows_from = group->position;
        group->seats[call->rank].refused = 0;
    }
    vh_group_changed(group);
    return VH_OK;
}

static void leave(vh_group *group, const vh_job *job)
{
    group->record->seats[job->call->rank]->left = true;
    for (uint32_t share = 0; share < group->workers; share++) {
        if (vh_share_owner(group, share) != job->peer->lease->id)
            continue;
        group->record->seats[share]->absent = true;
        vh_entry_change(group->engine, group->seats[share].key)->tag = 0;
    }
    vh_group_changed(group);
}

/* Those that bring or await steps end their write themselves. */
static vh_status run_write(vh_job *job)
{
    VH_TRY(parse_call(job));
    const vh_group_call *call = job->call;
    VH_REQUIRE(job->request->finish == VH_FINISH(APPLY));
    if (call->kind == VH_GROUP_CALL(JOIN))
        return join(job);
    vh_group *group;
    VH_TRY(find_own_group(job, &group));
    bool has_rounds = group->record->settings->mode == VH_SYNCHRONOUS;
    if (call->kind == VH_GROUP_CALL(LEAVE))
        leave(group, job);
    else if (call->kind == VH_GROUP_CALL(ROUND) && has_rounds)
        vh_round_take_write(group, job);
    else if (call->kind == VH_GROUP_CALL(STEP) && !has_rounds)
        vh_share_take_step(group, job);
    else if (call->kind == VH_GROUP_CALL(WAIT) && !has_rounds)
        vh_shares_await(group, job);
    else if (call->kind == VH_GROUP_CALL(ADOPT) && !has_rounds)
        vh_share_claim(group, job, call->share);
    else
        return vh_fail(VH_INVALID_ARGUMENT, "the job's mode has no such write");
    return VH_OK;
}

bool vh_group_claims_write(vh_job *job)
{
    vh_request *request = job->request;
    if (!job->group_op && request->n_changes > 0 &&
        request->changes[0]->kind == VH_WIRE_OP(GROUP)) {
        job->group_op = *request->changes++;
        request->n_changes--;
    }
    return job->group_op != NULL;
}

void vh_group_handle_write(vh_job *job)
{
    if (vh_job_meets_lock(job, &job->group_op, 1))
        return;
    vh_status status = run_write(job);
    if (!job->waits && !vh_write_has_ended(job))
        vh_write_skip(job, status);
}

/* The seconds for which those that the rank's WAIT needs have been quiet. It may give them up. */
static double review_laggards(vh_group *group, const vh_group_call *call)
{
    const vh_job *waiting = group->seats[call->rank].job;
    double longest = 0;
    for (uint32_t share = 0; waiting && share < group->workers; share++) {
        double quiet = group->engine->now - group->seats[share].moved;
        if (!vh_share_is_behind(group, share, waiting->call->step))
            continue;
        if (call->kind == VH_GROUP_CALL(GIVE_UP) && quiet >= call->wait)
            vh_group_set_absent(group, share, true);
        longest = MAX(longest, quiet);
    }
    return longest;
}

static vh_share_state *describe_share(const vh_group *group, vh_job *job, uint32_t number)
{
    uint64_t owner = vh_share_owner(group, number);
    vh_share_state *share = VH_GROUP_NEW(job->arena, share);
    share->step = vh_share_step(group, number);
    share->claim = group->record->seats[number]->claim;
    share->is_yours = owner == job->peer->lease->id;
    share->connected = vh_lease_is_connected(group->engine, owner);
    share->absent = group->record->seats[number]->absent;
    share->quiet = group->engine->now - group->seats[number].moved;
    return share;
}

/* Only workers remember decisions, so those about earlier rounds are lost for good. */
static uint64_t first_known_round(const vh_group *group)
{
    uint64_t first = group->position;
    for (uint32_t rank = 0; rank < group->workers; rank++) {
        const vh_lease *lease = vh_lease_find(group->engine, group->record->seats[rank]->lease);
        if (lease && !vh_lease_is_gone(group->engine, lease))
            first = MIN(first, group->seats[rank].knows_from);
    }
    return first;
}

static void describe_round(const vh_group *group, uint32_t rank, vh_group_state *state)
{
    state->position = group->position;
    state->automatic = vh_round_is_automatic(group);
    state->last = group->record->last;
    state->settled = first_known_round(group);
    if (vh_share_for(group, rank, &state->share))
        state->step = vh_share_step(group, state->share) + 1;
    state->done = state->step == 0 && vh_shares_unfinished(group) == 0;
    if (group->stalled_since > 0)
        state->stalled = group->engine->now - group->stalled_since;
}

static void report_state(vh_group *group, vh_job *job)
{
    const vh_group_call *call = job->call;
    vh_group_state state = VH__GROUP__STATE__INIT;
    state.asked = describe_share(group, job, call->share);
    if (group->record->settings->mode == VH_SYNCHRONOUS)
        describe_round(group, call->rank, &state);
    else
        state.stalled = review_laggards(group, call);
    for (uint32_t i = 0; call->lists_shares && i < group->workers; i++)
        VH_WIRE_APPEND(job->arena, &state, shares, describe_share(group, job, i));
    job->reply->group_state = vh_proto_pack(job->arena, &state);
}

vh_status vh_handle_group(vh_job *job)
{
    VH_REQUIRE(job->request->n_ops == 1);
    job->group_op = job->request->ops[0];
    VH_TRY(parse_call(job));
    vh_group *group;
    VH_TRY(find_own_group(job, &group));
    const vh_group_call *call = job->call;
    if (call->kind == VH_GROUP_CALL(TELL))
        return vh_round_hear(group, call->decision);
    if (call->kind == VH_GROUP_CALL(BAR))
        vh_round_bar(group, job);
    else if (call->kind == VH_GROUP_CALL(GIVE_UP))
        vh_round_give_up(group, call);
    else
        VH_REQUIRE(call->kind == VH_GROUP_CALL(ASK));

    /* A client that has reconnected sends its decisions before any request that passes writes. */
    if (job->request->kind == VH_REQUEST(GROUP_NOW) && !group->seats[call->rank].heard)
        job->engine->stirred = group->seats[call->rank].heard = true;
    report_state(group, job);
    return VH_OK;
}
