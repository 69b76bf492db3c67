/* Two engines, and peers with the read-only key that say whatever they like. */
#include "paramserver/engine/reader.h"
#include "tests/support/testing.h"

#define WRITER 1
#define READER (VH_READ_ONLY_PEER | 2)
#define OTHER_READER (VH_READ_ONLY_PEER | 3)
#define LEASE 77
#define PART 8

typedef struct {
    vh_engine *engine;
    vh_arena *arena;
    vh_reply *reply; /* The last. */
    double now;
    int commits;
} shard;

static void take_reply(void *context, uint64_t, const vh_message *message)
{
    shard *s = context;
    assert_ok(vh_proto_parse(s->arena, &vh__wire__reply__descriptor, message->header.data,
                             message->header.size, &s->reply));
}

static void pass_time(shard *s, double seconds)
{
    for (s->now += seconds; vh_engine_tick(s->engine, s->now); s->commits++)
        vh_engine_committed(s->engine, VH_OK, s->now);
}

static vh_request *request_of(shard *s, Vh__Wire__Request__Kind kind)
{
    vh_request *request = VH_WIRE_NEW(s->arena, request);
    request->kind = kind;
    request->id = 1;
    request->protocol = VH_PROTOCOL;
    request->lease = LEASE;
    request->urgent = true;
    return request;
}

static vh_wire_op *op_of(shard *s, Vh__Wire__Op__Kind kind)
{
    vh_wire_op *op = VH_WIRE_NEW(s->arena, op);
    op->kind = kind;
    op->part = PART;
    return op;
}

/* Gives the reply's status, or VH_TIMED_OUT if there is none yet. */
static vh_status ask(shard *s, uint64_t id, vh_request *request)
{
    const vh_peer *peer = g_hash_table_lookup(s->engine->peers, &id);
    if (peer) {
        request->id = peer->next_request;
        request->epoch = s->engine->root.epoch;
        request->number = peer->received + (request->kind == VH_REQUEST(WRITE));
    }
    vh_message message = {0};
    vh_message_set_header(&message, request);
    s->reply = NULL;
    vh_engine_receive(s->engine, id, message, s->now);
    pass_time(s, 0);
    return s->reply ? vh_fail(s->reply->status, "%s", s->reply->message) : VH_TIMED_OUT;
}

static int set_up(void **state)
{
    static const uint8_t secret[32] = "known only to the servers";
    shard *shards = *state = g_new0(shard, 2);
    for (shard *s = shards; s < shards + 2; s++) {
        *s = (shard){.arena = vh_arena_new(), .now = 100};
        s->engine = vh_engine_new(&(vh_engine_config){take_reply, s, SIZE_MAX, .secret = secret});
        vh_engine_start(s->engine, 11 + 2 * (s - shards), s->now);
        pass_time(s, 0);
        vh_request *join = request_of(s, VH_REQUEST(JOIN));
        join->members = (uint64_t[]){11, 13};
        join->n_members = 2;
        for (const uint64_t *id = (uint64_t[]){WRITER, READER, OTHER_READER, 0}; *id; id++)
            assert_ok(ask(s, *id, request_of(s, VH_REQUEST(OPEN))));
        assert_fails(ask(s, READER, join), VH_DENIED, "only the full key");
        assert_ok(ask(s, WRITER, join));
    }
    return 0;
}

static int tear_down(void **state)
{
    shard *shards = *state;
    for (shard *s = shards; s < shards + 2; s++) {
        vh_engine_free(s->engine);
        vh_arena_free(s->arena);
    }
    g_free(shards);
    return 0;
}

/* Makes, or replaces, a part of zeros. */
static vh_request *creation(shard *s, int64_t bytes, Vh__Wire__Request__Finish finish)
{
    vh_request *write = request_of(s, VH_REQUEST(WRITE));
    vh_wire_op *stage = op_of(s, VH_WIRE_OP(STAGE)), *install = op_of(s, VH_WIRE_OP(INSTALL));
    stage->dtype = VH_UINT8;
    VH_WIRE_APPEND(s->arena, stage, dims, bytes);
    install->replaces = g_hash_table_size(s->engine->parts) > 0;
    VH_WIRE_APPEND(s->arena, write, ops, stage);
    VH_WIRE_APPEND(s->arena, write, changes, install);
    write->transaction = write->home = write->begins = 1;
    write->finish = finish;
    return write;
}

static vh_request *reading(shard *s, Vh__Wire__Op__Kind kind, uint64_t snapshot)
{
    vh_request *read = request_of(s, VH_REQUEST(READ));
    read->snapshot = snapshot;
    VH_WIRE_APPEND(s->arena, read, ops, op_of(s, kind));
    return read;
}

static void a_reader_neither_writes_nor_stops_nor_takes_a_writers_place(void **state)
{
    shard *s = *state;
    int commits = s->commits;
    vh_request *gossip = request_of(s, VH_REQUEST(PING));
    gossip->positions = (uint64_t[]){99, 99};
    gossip->n_positions = 2;
    assert_ok(ask(s, READER, gossip));
    assert_int_equal(ask(s, READER, creation(s, 4, VH_FINISH(APPLY))), VH_TIMED_OUT);
    assert_fails(ask(s, READER, request_of(s, VH_REQUEST(STOP))), VH_DENIED, "read-only");
    assert_ok(ask(s, READER, request_of(s, VH_REQUEST(OPEN))));
    assert_ok(ask(s, READER, request_of(s, VH_REQUEST(CLOSE))));
    pass_time(s, 1000);
    assert_int_equal(s->commits, commits);
    assert_int_equal(g_hash_table_size(s->engine->parts) + s->engine->root.n_witnessed, 0);

    assert_ok(ask(s, WRITER, creation(s, 4, VH_FINISH(APPLY))));
    assert_int_equal(s->reply->durable, 1);
    assert_ok(ask(s, OTHER_READER, reading(s, VH_WIRE_OP(READ), 0)));
    assert_true(s->reply->read_only);
}

static vh_status ask_about(shard *s, Vh__Wire__Request__Kind kind, vh_txn_id *id, bool committed)
{
    vh_request *request = request_of(s, kind);
    request->doubted = id;
    request->committed = committed;
    return ask(s, READER, request);
}

/* The writer prepares on shard 0, maybe decides on shard 1, and dies. Gives the reader's doubt. */
static vh_txn_id *given_a_doubt(shard *s, bool decided)
{
    assert_ok(ask(s, WRITER, creation(s, 4, VH_FINISH(PREPARE))));
    if (decided)
        assert_ok(ask(s + 1, WRITER, creation(s + 1, 4, VH_FINISH(DECIDE))));
    vh_engine_disconnected(s->engine, WRITER, s->now += 1);
    assert_ok(ask(s, READER, reading(s, VH_WIRE_OP(READ), 0)));
    assert_int_equal(s->reply->kind, VH_REPLY(DOUBT));
    return s->reply->doubted;
}

static void check_that_only_the_true_fate_is_carried(shard *s, bool decided)
{
    vh_txn_id *doubt = given_a_doubt(s, decided), unsealed = *doubt;
    unsealed.seal = 0;
    assert_fails(ask_about(s + 1, VH_REQUEST(RESOLVE), &unsealed, false), VH_ABORTED, "sealed");
    assert_fails(ask_about(s, VH_REQUEST(RESOLVE), doubt, false), VH_ABORTED, "sealed");
    assert_fails(ask_about(s, VH_REQUEST(SETTLE), doubt, decided), VH_ABORTED, "seal");

    assert_ok(ask_about(s + 1, VH_REQUEST(RESOLVE), doubt, false));
    assert_int_equal(s[1].reply->committed, decided);
    vh_txn_id *fate = s[1].reply->doubted;
    assert_fails(ask_about(s, VH_REQUEST(SETTLE), fate, !decided), VH_ABORTED, "seal");
    assert_int_equal(g_hash_table_size(s->engine->locked_parts), 1);
    assert_ok(ask_about(s, VH_REQUEST(SETTLE), fate, decided));
    assert_int_equal(g_hash_table_size(s->engine->locked_parts), 0);
    assert_int_equal(g_hash_table_size(s->engine->parts), decided);
}

static void a_reader_cannot_commit_what_its_home_aborted(void **state)
{
    check_that_only_the_true_fate_is_carried(*state, false);
}

static void a_reader_cannot_abort_what_its_home_committed(void **state)
{
    check_that_only_the_true_fate_is_carried(*state, true);
}

static vh_status cut_with(shard *s, vh_txn_id *commit)
{
    vh_request *hold = request_of(s, VH_REQUEST(HOLD)), *cut = request_of(s, VH_REQUEST(CUT));
    ask(s, OTHER_READER, hold);
    cut->target = s->engine->hold.id;
    VH_WIRE_APPEND(s->arena, cut, commits, commit);
    return ask(s, OTHER_READER, cut);
}

static void a_readers_cut_commits_only_what_a_home_has_sealed(void **state)
{
    shard *s = *state;
    assert_fails(cut_with(s, given_a_doubt(s, true)), VH_ABORTED, "seal");
    assert_int_equal(g_hash_table_size(s->engine->parts), 0);
    assert_ok(ask(s + 1, READER, request_of(s + 1, VH_REQUEST(HOLD))));
    assert_ok(cut_with(s, s[1].reply->commits[0]));
    assert_int_equal(g_hash_table_size(s->engine->parts), 1);
}

static void readers_together_hold_the_writers_a_fifth_of_the_time(void **state)
{
    shard *s = *state;
    for (int i = 0; i < 100; i++)
        ask(s, i % 2 ? READER : OTHER_READER, request_of(s, VH_REQUEST(HOLD)));
    int held = 0;
    for (int tenth = 0; tenth < 3000; tenth++, pass_time(s, 0.1))
        held += s->engine->hold.peer != NULL;
    assert_in_range(held, 550, 650);
}

static void a_readers_waiting_requests_and_snapshots_are_bounded(void **state)
{
    shard *s = *state;
    vh_request *watch = reading(s, VH_WIRE_OP(LOOKUP), 0);
    watch->kind = VH_REQUEST(WATCH);
    for (int i = 0; i < 4096; i++)
        assert_int_equal(ask(s, READER, watch), VH_TIMED_OUT);
    assert_ok(ask(s, READER, watch));
    assert_int_equal(s->reply->kind, VH_REPLY(STALE));
    assert_int_equal(s->engine->waiting.length, 0);

    for (int i = 1; i <= 256; i++)
        assert_ok(ask(s, OTHER_READER, reading(s, VH_WIRE_OP(PIN_ALL), i)));
    assert_fails(ask(s, OTHER_READER, reading(s, VH_WIRE_OP(PIN_ALL), 257)), VH_LIMIT, "256");
}

static void the_reader_that_hoards_old_values_loses_them(void **state)
{
    shard *s = *state;
    for (int i = 1; i <= 8; i++, pass_time(s, 1)) {
        assert_ok(ask(s, WRITER, creation(s, 1 << 28, VH_FINISH(APPLY))));
        assert_ok(ask(s, i == 1 ? OTHER_READER : READER, reading(s, VH_WIRE_OP(PIN), i)));
    }
    assert_fails(ask(s, READER, reading(s, VH_WIRE_OP(STAT), 2)), VH_ABORTED, "snapshot is gone");
    assert_ok(ask(s, READER, reading(s, VH_WIRE_OP(STAT), 8)));
    assert_ok(ask(s, OTHER_READER, reading(s, VH_WIRE_OP(STAT), 1)));
}

static void no_request_gets_an_answer_of_many_gigabytes(void **state)
{
    shard *s = *state;
    assert_ok(ask(s, WRITER, creation(s, 1 << 28, VH_FINISH(APPLY))));
    vh_request *greedy = reading(s, VH_WIRE_OP(READ), 0);
    for (int i = 0; i < 1000; i++)
        VH_WIRE_APPEND(s->arena, greedy, ops, greedy->ops[0]);
    assert_fails(ask(s, READER, greedy), VH_LIMIT, "1 GiB");
    greedy->ops[0]->kind = VH_WIRE_OP(LIST);
    assert_fails(ask(s, READER, greedy), VH_LIMIT, "16 listings");
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_reader_neither_writes_nor_stops_nor_takes_a_writers_place),
        TEST(a_reader_cannot_commit_what_its_home_aborted),
        TEST(a_reader_cannot_abort_what_its_home_committed),
        TEST(a_readers_cut_commits_only_what_a_home_has_sealed),
        TEST(readers_together_hold_the_writers_a_fifth_of_the_time),
        TEST(a_readers_waiting_requests_and_snapshots_are_bounded),
        TEST(the_reader_that_hoards_old_values_loses_them),
        TEST(no_request_gets_an_answer_of_many_gigabytes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
