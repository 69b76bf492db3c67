#include "paramserver/group/round.h"

#include "paramserver/engine/job.h"
#include "paramserver/engine/lease.h"
#include "paramserver/engine/write.h"
#include "paramserver/group/merge.h"
#include "paramserver/group/shares.h"

/* More than the rounds that a client's window can hold. */
#define MAX_TOLD (1 << 17)

/* A rank's write, if it is for the open round. */
static vh_job *write_of(const vh_group *group, uint32_t rank)
{
    vh_job *job = group->seats[rank].job;
    return job && job->call->position == group->position ? job : NULL;
}

static bool follows_full_round(const vh_group *group)
{
    return group->record->last && group->record->last->full;
}

bool vh_round_is_automatic(const vh_group *group)
{
    return follows_full_round(group) && !group->record->barred;
}

static bool may_decide(const vh_group *group)
{
    return group->position < group->settled ||
           (group->record->is_home && !vh_round_is_automatic(group));
}

static vh_decision *find_told(const vh_group *group, vh_arena *arena)
{
    GBytes *packed = g_tree_lookup(group->told, &group->position);
    vh_decision *decision = NULL;
    if (packed &&
        vh_proto_parse(arena, &vh__group__decision__descriptor, g_bytes_get_data(packed, NULL),
                       g_bytes_get_size(packed), &decision) != VH_OK)
        return NULL;
    return decision;
}

/* A rank whose write is for a later round has none for this one. */
static bool is_owed(const vh_group *group, const vh_attendee *attendee)
{
    const vh_seat *seat = &group->seats[attendee->rank];
    return attendee->step > 0 && !seat->job && !seat->forsaken;
}

static bool has_all_of(const vh_group *group, const vh_decision *decision)
{
    for (size_t i = 0; i < decision->n_attendees; i++) {
        if (is_owed(group, decision->attendees[i]))
            return false;
    }
    return true;
}

bool vh_round_awaits(const vh_group *group, uint32_t rank)
{
    return group->stalled_since > 0 && !group->seats[rank].job &&
           (vh_round_is_automatic(group) || !group->record->seats[rank]->absent);
}

/* Before a crash this server may have decided otherwise, and any worker may know of that. */
static bool has_heard_everyone(const vh_group *group)
{
    for (uint32_t rank = 0; rank < group->workers; rank++) {
        const Vh__Group__Seat *stored = group->record->seats[rank];
        const vh_lease *lease = vh_lease_find(group->engine, stored->lease);
        if (!group->seats[rank].heard && lease && !stored->left &&
            !(stored->absent && vh_lease_is_gone(group->engine, lease)))
            return false;
    }
    return true;
}

/* What the open round would be if it ended now. */
typedef struct {
    vh_decision *decision;
    size_t counted, awaited;
    bool someone_leaves;
} draft;

/* A worker that guessed its assignment from a round that then went otherwise has a wrong one. */
static bool counts(const vh_group *group, const vh_group_call *call, const bool *is_taken)
{
    return call->step > 0 &&
           (follows_full_round(group) ||
            (call->step == vh_share_step(group, call->share) + 1 && !is_taken[call->share]));
}

static draft take_attendance(const vh_group *group, vh_arena *arena)
{
    draft round = {VH_GROUP_NEW(arena, decision)};
    round.decision->position = group->position;
    round.decision->ends_step = true;
    bool *is_taken = vh_arena_alloc(arena, group->workers);
    for (uint32_t rank = 0; rank < group->workers; rank++) {
        const vh_job *job = write_of(group, rank);
        round.awaited += !group->seats[rank].job && !group->record->seats[rank]->absent;
        if (!job)
            continue;
        vh_attendee *attendee = VH_GROUP_NEW(arena, attendee);
        VH_WIRE_APPEND(arena, round.decision, attendees, attendee);
        attendee->rank = rank;
        round.someone_leaves |= job->call->leaves;
        if (!counts(group, job->call, is_taken))
            continue;
        attendee->share = job->call->share;
        attendee->step = job->call->step;
        is_taken[attendee->share] = true;
        if (round.counted++ == 0)
            round.decision->ends_step = !job->call->more;
    }
    return round;
}

static bool can_end(const vh_group *group, const draft *round)
{
    if (vh_round_is_automatic(group) && round->decision->n_attendees == group->workers)
        return true;
    if (!may_decide(group))
        return false;
    return (round->awaited == 0 || round->counted >= group->record->settings->quorum ||
            round->counted >= vh_shares_unfinished(group)) &&
           has_heard_everyone(group);
}

static void make_void(vh_decision *decision)
{
    for (size_t i = 0; i < decision->n_attendees; i++)
        decision->attendees[i]->step = 0;
    decision->ends_step = true;
    decision->full = false;
}

/* NULL if the round must go on. */
static vh_decision *decide(const vh_group *group, vh_arena *arena)
{
    const vh_group_settings *settings = group->record->settings;
    draft round = take_attendance(group, arena);
    vh_decision *decision = round.decision;
    if (!can_end(group, &round))
        return NULL;
    bool needs_all = settings->quorum == group->workers;
    decision->full = needs_all && round.counted == group->workers;
    decision->by_home = !vh_round_is_automatic(group);
    for (size_t i = 0; decision->full && i < decision->n_attendees; i++)
        decision->full = decision->attendees[i]->share == decision->attendees[i]->rank;

    /* Workers that are all told to stop do so a step apart. No short round may come of that. */
    if (round.someone_leaves && needs_all && settings->any_share &&
        decision->n_attendees == group->workers)
        make_void(decision);
    return decision;
}

static void open_next_round(vh_group *group, const vh_decision *decision)
{
    vh_arena_free(group->last_arena);
    group->last_arena = vh_arena_new();
    group->record->last = vh_proto_copy(group->last_arena, decision);
    group->record->barred = false;
    group->position = vh_position_after(group->position, decision->ends_step);
    group->stalled_since = 0;
    for (vh_seat *seat = group->seats; seat < group->seats + group->workers; seat++) {
        if (seat->job && seat->job->call->position < group->position)
            vh_job_unpark(seat->job);
    }
    for (GTreeNode *oldest; (oldest = g_tree_node_first(group->told)) &&
                            *(const uint64_t *)g_tree_node_key(oldest) < group->position;)
        g_tree_remove(group->told, g_tree_node_key(oldest));
    vh_group_changed(group);
}

static void note_refusal(vh_group *group, const vh_job *job)
{
    group->seats[job->call->rank].refused = job->request->number;
    group->engine->stirred = true;
}

/* Such a write would wait for the refused round, and keep its worker from seeing the refusal. */
static bool follows_refusal(const vh_group *group, const vh_job *job)
{
    const vh_kept_outcome *last = g_queue_peek_tail(&job->peer->lease->outcomes);
    return last && last->outcome->number == group->seats[job->call->rank].refused;
}

/* Gives false if one of them must wait. */
static bool find_writes(const vh_group *group, const vh_decision *decision, GPtrArray *writes)
{
    for (size_t i = 0; i < decision->n_attendees; i++) {
        vh_job *job = write_of(group, decision->attendees[i]->rank);
        if (!job || decision->attendees[i]->step == 0)
            continue;
        if (vh_write_must_wait(job))
            return false;
        g_ptr_array_add(writes, job);
    }
    return true;
}

/*
 * All of the round's writes end here together, so that one commit holds them. If they are refused,
 * the round is void. Where other servers may have made it, it stays open, to be resumed.
 */
static void end_round(vh_group *group, vh_decision *decision, bool others_await_it)
{
    g_autoptr(GPtrArray) found = g_ptr_array_new();
    if (!find_writes(group, decision, found))
        return;
    vh_job *const *writes = (vh_job *const *)found->pdata;
    if (!vh_merge_writes(writes, found->len)) {
        if (!vh_write_has_ended(writes[0]))
            return;
        vh_engine_hurry(group->engine, group->engine->next->serial);
        for (guint i = 0; !others_await_it && i < found->len; i++)
            note_refusal(group, writes[i]);
        if (!others_await_it)
            return;
        make_void(decision);
    }
    for (guint i = 0; i < found->len; i++)
        group->record->seats[writes[i]->call->rank]->absent = false;
    for (size_t i = 0; decision->ends_step && i < decision->n_attendees; i++) {
        if (decision->attendees[i]->step > 0)
            vh_share_advance(group, decision->attendees[i]->share, decision->attendees[i]->step);
    }
    open_next_round(group, decision);
}

static void try_to_end(vh_group *group)
{
    g_autoptr(vh_arena) arena = vh_arena_new();
    vh_decision *told = find_told(group, arena);
    vh_decision *own = told ? NULL : decide(group, arena);
    if (own)
        end_round(group, own, own->by_home && group->record->is_home);
    else if (told && has_all_of(group, told))
        end_round(group, told, false);
}

/* While the disk fails, a refusal would leave this server without a round that the others have. */
static void await_round(vh_group *group, vh_job *job)
{
    vh_group_park(group, job);
    if (group->stalled_since == 0)
        group->stalled_since = group->engine->now;
    if (group->engine->trouble)
        vh_job_wait_and_poll(job);
    else
        try_to_end(group);
    job->waits = job->parked != NULL;
}

void vh_round_take_write(vh_group *group, vh_job *job)
{
    const vh_group_call *call = job->call;
    group->seats[call->rank].forsaken = false;
    if (call->position < group->position) {
        vh_group_set_absent(group, call->rank, call->leaves);
        vh_write_skip(job, VH_OK);
    } else if (follows_refusal(group, job)) {
        vh_write_skip(job, vh_fail(VH_ABORTED, "the round before it was refused"));
        note_refusal(group, job);
    } else {
        await_round(group, job);
    }
}

void vh_round_bar(vh_group *group, vh_job *job)
{
    if (job->call->position != group->position)
        return;
    group->record->barred = true;
    vh_job_answer_after(job, vh_group_changed(group));
}

vh_status vh_round_hear(vh_group *group, const vh_decision *decision)
{
    VH_REQUIRE(decision && vh_decision_is_valid(decision, group->workers));
    if (decision->position < group->position || g_tree_lookup(group->told, &decision->position))
        return VH_OK;
    if (g_tree_nnodes(group->told) >= MAX_TOLD)
        return vh_fail(VH_LIMIT, "too many rounds are decided and not yet made");
    g_autoptr(vh_arena) arena = vh_arena_new();
    ProtobufCBinaryData packed = vh_proto_pack(arena, decision);
    g_tree_insert(group->told, g_memdup2(&decision->position, sizeof decision->position),
                  g_bytes_new(packed.data, packed.len));
    if (decision->position == group->position)
        group->stalled_since = group->engine->now;
    group->engine->stirred = true;
    return VH_OK;
}

/* Other servers have these ranks' updates, so one that is still connected gets a whole wait. */
static void forsake(vh_group *group, const vh_decision *decision, double wait)
{
    vh_engine *engine = group->engine;
    for (size_t i = 0; i < decision->n_attendees; i++) {
        uint32_t rank = decision->attendees[i]->rank;
        if (is_owed(group, decision->attendees[i]) &&
            (engine->now - group->stalled_since >= wait ||
             vh_lease_is_gone(engine, vh_lease_find(engine, group->record->seats[rank]->lease))))
            group->seats[rank].forsaken = true;
    }
}

void vh_round_give_up(vh_group *group, const vh_group_call *call)
{
    if (call->position != group->position)
        return;
    g_autoptr(vh_arena) arena = vh_arena_new();
    const vh_decision *told = find_told(group, arena);
    group->settled = MAX(group->settled, call->settled);
    group->engine->stirred = true;
    if (told) {
        forsake(group, told, call->wait);
        return;
    }
    for (uint32_t rank = 0; may_decide(group) && rank < group->workers; rank++) {
        group->seats[rank].heard = true;
        if (!group->seats[rank].job)
            vh_group_set_absent(group, rank, true);
    }
    /* The writes that wait may all be on other servers. */
    if (!group->engine->trouble)
        try_to_end(group);
}
