#include "worker/client/member/relay.h"

#include "worker/client/link/channel.h"
#include "worker/client/member/member.h"

/* Seconds. A client pings a busy server every second, so one that stays silent is stalled. */
#define SERVER_SILENCE 2.5
#define SHORTEST_PAUSE 0.01
#define PAUSE_AFTER_GIVING_UP 1.0

typedef struct {
    vh_query *query;
    uint64_t position;
    bool counts;
} inquiry;

typedef struct {
    vh_arena *arena;
    vh_group_call call;
    vh_receipt *receipt; /* Once this is settled, every server has the round on disk. */
} kept_decision;

static void free_inquiry(void *item)
{
    vh_query_free(((inquiry *)item)->query);
    g_free(item);
}

static void free_decision(void *item)
{
    kept_decision *kept = item;
    vh_receipt_free(kept->receipt);
    vh_arena_free(kept->arena);
}

void vh_relay_init(vh_member *member)
{
    const vh_client *client = member->client;
    member->relay.openings = g_new(uint64_t, client->shard_count);
    for (int shard = 0; shard < client->shard_count; shard++)
        member->relay.openings[shard] = client->shards[shard]->opening;
}

void vh_relay_clear(vh_member *member)
{
    vh_relay *relay = &member->relay;
    g_queue_clear_full(&relay->inquiries, free_inquiry);
    g_queue_clear_full(&relay->decisions, free_decision);
    g_clear_pointer(&relay->survey, g_ptr_array_unref);
    g_clear_pointer(&relay->gate, vh_receipt_free);
    g_clear_pointer(&relay->openings, g_free);
    vh_answer_clear(&relay->known);
}

static void restart_clock(vh_member *member, double seconds)
{
    g_clear_pointer(&member->relay.survey, g_ptr_array_unref);
    member->relay.survey_due = vh_client_now(member->client) + MAX(seconds, SHORTEST_PAUSE);
}

void vh_relay_watch(vh_member *member, vh_receipt *receipt)
{
    vh_receipt_free(member->relay.gate);
    member->relay.gate = receipt;
    restart_clock(member, member->options.consistency.wait);
}

bool vh_relay_is_busy(const vh_member *member)
{
    return member->relay.gate && member->relay.gate->pending > 0;
}

void vh_relay_inquire(vh_member *member, uint64_t position, bool counts)
{
    vh_group_call ask = vh_member_call(member, VH_GROUP_CALL(ASK));
    inquiry *added = g_new(inquiry, 1);
    *added = (inquiry){vh_member_query(member, member->home, &ask, false), position, counts};
    g_queue_push_tail(&member->relay.inquiries, added);
    vh_query_send(added->query);
}

/* A server that is away is brought up to date when it is back. */
static void send_at_once(const vh_member *member, int shard, const vh_group_call *call)
{
    if (member->client->shards[shard]->open)
        vh_query_send_and_forget(vh_member_query(member, shard, call, true));
}

static void tell(vh_member *member, const vh_decision *decision, int knower)
{
    vh_arena *arena = vh_arena_new();
    kept_decision *kept = vh_arena_alloc(arena, sizeof *kept);
    *kept = (kept_decision){arena, vh_member_call(member, VH_GROUP_CALL(TELL)),
                            g_rc_box_acquire(member->relay.gate)};
    kept->call.decision = vh_proto_copy(arena, decision);
    g_queue_push_tail(&member->relay.decisions, kept);
    for (int shard = 0; shard < member->client->shard_count; shard++) {
        if (shard != knower)
            send_at_once(member, shard, &kept->call);
    }
}

static vh_status learn(vh_member *member, const inquiry *asked)
{
    VH_TRY(vh_answer_take(&member->relay.known, asked->query));
    const vh_group_state *state = member->relay.known.state;
    if (state->last && state->last->position == asked->position && state->last->by_home)
        tell(member, state->last, member->home);
    const vh_attendee *attendance = vh_member_attendance(member, state, asked->position);
    member->dropped += asked->counts && !(attendance && attendance->step > 0);
    return VH_OK;
}

static void follow_inquiries(vh_member *member)
{
    GQueue *inquiries = &member->relay.inquiries;
    for (const GList *item = inquiries->head; item; item = item->next) {
        vh_query *query = ((inquiry *)item->data)->query;
        if (query->done && !query->reply)
            vh_query_send(query);
    }
    for (inquiry *first; (first = g_queue_peek_head(inquiries)) && first->query->done;) {
        vh_failure_keep(&member->failure, learn(member, first));
        free_inquiry(g_queue_pop_head(inquiries));
    }
}

/* The last request tells the server that it now knows all that this worker does. */
static void bring_up_to_date(const vh_member *member, int shard)
{
    for (const GList *item = member->relay.decisions.head; item; item = item->next)
        send_at_once(member, shard, &((const kept_decision *)item->data)->call);
    vh_group_call ask = vh_member_call(member, VH_GROUP_CALL(ASK));
    send_at_once(member, shard, &ask);
}

/* Gives whether every server has been there since the last call. */
static bool follow_servers(vh_member *member, double now)
{
    vh_relay *relay = &member->relay;
    bool steady = true;
    for (int shard = 0; shard < member->client->shard_count; shard++) {
        const vh_channel *channel = member->client->shards[shard];
        bool reopened = channel->open && channel->opening != relay->openings[shard];
        if (reopened) {
            relay->openings[shard] = channel->opening;
            bring_up_to_date(member, shard);
        }
        steady &= channel->open && !reopened &&
                  !(vh_channel_is_busy(channel) &&
                    now - MAX(channel->last_heard, channel->busy_since) > SERVER_SILENCE);
    }
    return steady;
}

static void start_survey(vh_member *member, Vh__Group__Call__Kind kind, uint64_t position)
{
    vh_relay *relay = &member->relay;
    vh_group_call call = vh_member_call(member, kind);
    call.position = relay->barred = position;
    g_clear_pointer(&relay->survey, g_ptr_array_unref);
    relay->survey = vh_queries_new();
    for (int shard = 0; shard < member->client->shard_count; shard++) {
        g_ptr_array_add(relay->survey, vh_member_query(member, shard, &call, true));
        vh_query_send(relay->survey->pdata[shard]);
    }
}

/* If a server has ended the round, the others end it likewise. Else the home ends it as it is. */
static void give_up(vh_member *member, const GArray *answers, uint64_t position)
{
    vh_group_call call = vh_member_call(member, VH_GROUP_CALL(GIVE_UP));
    call.position = position;
    call.wait = member->options.consistency.wait;
    for (int shard = 0; shard < (int)answers->len; shard++) {
        const vh_group_state *state = vh_state_at(answers, shard);
        call.settled = MAX(call.settled, state->position);
        if (state->last && state->last->position == position) {
            tell(member, state->last, shard);
            call.settled = 0;
            break;
        }
    }
    for (int shard = 0; shard < (int)answers->len; shard++)
        send_at_once(member, shard, &call);
    restart_clock(member, MIN(call.wait, PAUSE_AFTER_GIVING_UP));
}

/* A round that lacks a rank on one server may get it on another, until all have barred it. */
static void conclude_survey(vh_member *member, const GArray *answers)
{
    double wait = member->options.consistency.wait, stalled = 0;
    uint64_t lowest = UINT64_MAX;
    for (int shard = 0; shard < (int)answers->len; shard++)
        lowest = MIN(lowest, vh_state_at(answers, shard)->position);
    for (int shard = 0; shard < (int)answers->len; shard++) {
        if (vh_state_at(answers, shard)->position == lowest)
            stalled = MAX(stalled, vh_state_at(answers, shard)->stalled);
    }
    if (stalled < wait)
        restart_clock(member, wait - stalled);
    else if (lowest == member->relay.barred)
        give_up(member, answers, lowest);
    else
        start_survey(member, VH_GROUP_CALL(BAR), lowest);
}

static void follow_survey(vh_member *member)
{
    if (vh_queries_poll(member->relay.survey) == VH_NOT_YET)
        return;
    g_autoptr(GArray) answers = NULL;
    if (vh_answers_take(member->relay.survey, &answers) == VH_OK)
        conclude_survey(member, answers);
    else
        restart_clock(member, member->options.consistency.wait);
}

static void advance(vh_member *member, double now)
{
    vh_relay *relay = &member->relay;
    follow_inquiries(member);
    for (kept_decision *oldest;
         (oldest = g_queue_peek_head(&relay->decisions)) && oldest->receipt->pending == 0;)
        free_decision(g_queue_pop_head(&relay->decisions));
    if (!follow_servers(member, now))
        restart_clock(member, member->options.consistency.wait);
    else if (relay->survey)
        follow_survey(member);
    else if (vh_relay_is_busy(member) && now >= relay->survey_due)
        start_survey(member, VH_GROUP_CALL(ASK), 0);
}

void vh_members_advance(vh_client *client)
{
    for (GList *item = client->members.head, *next; item; item = next) {
        vh_member *member = item->data;
        next = item->next;
        advance(member, vh_client_now(client));
        if (member->is_freed && !vh_relay_is_busy(member)) {
            g_queue_delete_link(&client->members, item);
            vh_member_destroy(member);
        }
    }
}

void vh_members_clear(vh_client *client)
{
    for (vh_member *member; (member = g_queue_pop_head(&client->members));) {
        vh_relay_clear(member);
        if (member->is_freed)
            vh_member_destroy(member);
    }
}
