/* A member's requests, and their answers. */
#include "worker/client/link/line.h"
#include "worker/client/member/member.h"
#include "worker/client/member/relay.h"
#include "worker/client/variable/update.h"

vh_group_call vh_member_call(const vh_member *member, Vh__Group__Call__Kind kind)
{
    vh_group_call call = VH__GROUP__CALL__INIT;
    call.kind = kind;
    call.rank = call.share = member->options.rank;
    return call;
}

static void add_call(const vh_member *member, vh_batch *batch, int shard, const vh_group_call *call)
{
    vh_wire_op *op = vh_batch_change_entry(batch, shard, VH_WIRE_OP(GROUP), VH_ENTRY_PROGRESS,
                                           member->key, NULL);
    op->value = vh_proto_pack(vh_batch_arena(batch, shard), call);
}

vh_status vh_member_write(vh_member *member, const vh_group_call *call, const vh_update *updates,
                          size_t count, unsigned flags)
{
    g_autoptr(vh_batch) batch = vh_batch_new(member->client, flags);
    for (int shard = 0; shard < member->client->shard_count; shard++)
        add_call(member, batch, shard, call);
    batch->averaged = call->kind == VH_GROUP_CALL(ROUND);
    VH_TRY(vh_batch_add_updates(batch, updates, count, VH_NO_WAIT));
    VH_TRY(vh_batch_apply(batch, VH_NO_WAIT));
    if (call->kind == VH_GROUP_CALL(ROUND) || call->kind == VH_GROUP_CALL(WAIT))
        vh_relay_watch(member, g_rc_box_acquire(batch->receipt));
    return VH_OK;
}

vh_query *vh_member_query(const vh_member *member, int shard, const vh_group_call *call,
                          bool at_once)
{
    vh_query *query = vh_query_new(member->client->shards[shard],
                                   at_once ? VH_REQUEST(GROUP_NOW) : VH_REQUEST(GROUP_NEXT));
    vh_wire_op *op = vh_query_add(query, VH_WIRE_OP(GROUP));
    op->name = vh_entry_name(query->arena, VH_ENTRY_PROGRESS, member->key);
    op->value = vh_proto_pack(query->arena, call);
    return query;
}

void vh_answer_clear(vh_answer *answer)
{
    vh_arena_free(answer->arena);
    *answer = (vh_answer){0};
}

vh_status vh_answer_take(vh_answer *answer, const vh_query *query)
{
    VH_TRY(vh_query_status(query));
    g_autoptr(vh_arena) arena = vh_arena_new();
    vh_group_state *state;
    VH_TRY(vh_proto_parse(arena, &vh__group__state__descriptor, query->reply->group_state.data,
                          query->reply->group_state.len, &state));
    VH_REQUIRE(state->asked);
    vh_answer_clear(answer);
    *answer = (vh_answer){g_steal_pointer(&arena), state};
    return VH_OK;
}

vh_status vh_answers_take(const GPtrArray *queries, GArray **out)
{
    *out = g_array_sized_new(FALSE, TRUE, sizeof(vh_answer), queries->len);
    g_array_set_clear_func(*out, (GDestroyNotify)vh_answer_clear);
    g_array_set_size(*out, queries->len);
    for (guint i = 0; i < queries->len; i++)
        VH_TRY(vh_answer_take(&g_array_index(*out, vh_answer, i), queries->pdata[i]));
    return VH_OK;
}

/* It may wait behind a round, for which restarts are no reason to give up. */
static vh_status await_answer(vh_query *query)
{
    vh_status status = vh_query_wait(query);
    while (query->done && !query->reply) {
        vh_query_send(query);
        status = vh_query_wait(query);
    }
    return status;
}

vh_status vh_member_ask_all(vh_member *member, const vh_group_call *call, GArray **out)
{
    VH_TRY(vh_line_await_writes(member->client));
    g_autoptr(GPtrArray) queries = vh_queries_new();
    for (int shard = 0; shard < member->client->shard_count; shard++) {
        g_ptr_array_add(queries, vh_member_query(member, shard, call, false));
        vh_query_send(queries->pdata[shard]);
    }
    for (guint i = 0; i < queries->len; i++)
        VH_TRY(await_answer(queries->pdata[i]));
    return vh_answers_take(queries, out);
}

vh_status vh_member_ask_step(vh_member *member, int share, uint64_t *out)
{
    vh_group_call call = vh_member_call(member, VH_GROUP_CALL(ASK));
    call.share = share;
    g_autoptr(GArray) answers = NULL;
    VH_TRY(vh_member_ask_all(member, &call, &answers));
    *out = UINT64_MAX;
    for (int shard = 0; shard < (int)answers->len; shard++)
        *out = MIN(*out, vh_state_at(answers, shard)->asked->step);
    return VH_OK;
}

/* Writes to the home alone, or to all the others, and waits for the disk. */
static vh_status write_claim(vh_member *member, const vh_group_call *call)
{
    g_autoptr(vh_batch) batch = vh_batch_new(member->client, 0);
    for (int shard = 0; shard < member->client->shard_count; shard++) {
        if ((shard == member->home) == call->is_home)
            add_call(member, batch, shard, call);
    }
    return vh_batch_apply(batch, 0);
}

vh_status vh_member_claim(vh_member *member, vh_group_call call, bool *won)
{
    call.is_home = true;
    VH_TRY(write_claim(member, &call));
    vh_group_call ask = vh_member_call(member, VH_GROUP_CALL(ASK));
    ask.share = call.share;
    g_autoptr(vh_query) query = vh_member_query(member, member->home, &ask, false);
    g_auto(vh_answer) answer = {0};
    vh_query_send(query);
    VH_TRY(await_answer(query));
    VH_TRY(vh_answer_take(&answer, query));
    *won = answer.state->asked->is_yours;
    if (!*won)
        return VH_OK;
    call.is_home = false;
    call.claim = answer.state->asked->claim;
    call.settled = answer.state->settled;
    return write_claim(member, &call);
}

const vh_attendee *vh_member_attendance(const vh_member *member, const vh_group_state *state,
                                        uint64_t position)
{
    const vh_decision *last = state->last;
    for (size_t i = 0; last && last->position == position && i < last->n_attendees; i++) {
        if (last->attendees[i]->rank == (uint32_t)member->options.rank)
            return last->attendees[i];
    }
    return NULL;
}
