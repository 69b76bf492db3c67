/* What one round makes of its workers' updates, and who may be in a job. */
#include "tests/support/sim.h"
#include "tests/support/store.h"
#include "varhold/round.h"
#include "varhold/table.h"

#define WORKERS 3

typedef struct {
    vh_sim *sim;
    vh_client *clients[WORKERS];
    vh_member *members[WORKERS];
    GPtrArray *tensors, *variables;
} crowd;

static vh_member_options options_for(int rank)
{
    return (vh_member_options){sizeof(vh_member_options), "job", rank, WORKERS, {VH_SYNCHRONOUS}};
}

static int set_up(void **state)
{
    crowd *c = *state = g_new(crowd, 1);
    *c = (crowd){sim_new(2, 1),
                 .tensors = g_ptr_array_new_with_free_func((GDestroyNotify)vh_tensor_free),
                 .variables = g_ptr_array_new_with_free_func((GDestroyNotify)vh_variable_free)};
    for (int rank = 0; rank < WORKERS; rank++) {
        vh_member_options options = options_for(rank);
        c->clients[rank] = sim_connect(c->sim);
        assert_ok(vh_member_join(c->clients[rank], &options, &c->members[rank]));
    }
    return 0;
}

static int tear_down(void **state)
{
    crowd *c = *state;
    for (int rank = 0; rank < WORKERS; rank++)
        vh_member_free(c->members[rank]);
    g_ptr_array_unref(c->tensors);
    g_ptr_array_unref(c->variables);
    sim_free(c->sim);
    g_free(c);
    return 0;
}

static vh_tensor *kept(crowd *c, vh_tensor *tensor)
{
    g_ptr_array_add(c->tensors, tensor);
    return tensor;
}

#define VECTOR(dtype, type, ...) \
    kept(c,                      \
         tensor_of(dtype, VH_SHAPE(G_N_ELEMENTS(((type[]){__VA_ARGS__}))), (type[]){__VA_ARGS__}))
#define FLOATS(...) VECTOR(VH_FLOAT32, float, __VA_ARGS__)
#define INTS(...) VECTOR(VH_INT64, int64_t, __VA_ARGS__)

static void given(crowd *c, const char *name, const vh_tensor *value)
{
    vh_variable_spec spec = {name, .layout.partitions = 2};
    assert_ok(vh_client_create(c->clients[0], &spec, value, 0, NULL));
}

static vh_variable *seen_by(crowd *c, int rank, const char *name)
{
    vh_variable *variable = found(c->clients[rank], name);
    g_ptr_array_add(c->variables, variable);
    return variable;
}

static vh_tensor *stored(crowd *c, const char *name)
{
    vh_tensor *value = NULL;
    assert_ok(vh_variable_read(seen_by(c, 0, name), &value));
    return kept(c, value);
}

typedef struct {
    vh_member *member;
    const vh_update *updates;
    size_t count;
    vh_status status;
    char message[200];
} turn;

static void take_turn(vh_sim *sim, void *context)
{
    turn *t = context;
    vh_assignment next;
    sim_sleep(sim, g_rand_double(sim_dice(sim)) / 100);
    t->status = vh_member_next(t->member, 0, &next);
    if (t->status == VH_OK)
        t->status = vh_member_update(t->member, t->updates, t->count, 0);
    g_strlcpy(t->message, vh_last_error(), sizeof t->message);
}

/* One update of the variable "v" from each rank, unless its rule is 0. Gives rank 0's status. */
static vh_status round_of(crowd *c, vh_update updates[WORKERS])
{
    turn turns[WORKERS];
    sim_actor actors[WORKERS];
    for (int rank = 0; rank < WORKERS; rank++) {
        if (!updates[rank].variables[0])
            updates[rank].variables[0] = seen_by(c, rank, "v");
        turns[rank] = (turn){c->members[rank], &updates[rank], updates[rank].rule != 0};
        actors[rank] = (sim_actor){take_turn, &turns[rank]};
    }
    sim_run(c->sim, actors, WORKERS);
    return vh_fail(turns[0].status, "%s", turns[0].message);
}

#define ROUND(...) round_of(c, (vh_update[WORKERS]){__VA_ARGS__})
#define DENSE(rule, operand) {rule, {0}, operand}
#define ROWS(rule, ids, operand) {rule, {0}, operand, ids}

static void operands_are_summed_in_rank_order_and_a_missing_one_is_zero(void **state)
{
    crowd *c = *state;
    given(c, "v", FLOATS(0, 0));
    assert_ok(ROUND(DENSE(VH_ADD, FLOATS(1e8F, 3)), DENSE(VH_ADD, FLOATS(-1e8F, 6)),
                    DENSE(VH_ADD, FLOATS(3, 0))));
    assert_tensor_equal(stored(c, "v"), FLOATS(1, 3));
    assert_ok(ROUND({0}, DENSE(VH_SUBTRACT, FLOATS(3, 6)), {0}));
    assert_tensor_equal(stored(c, "v"), FLOATS(0, 1));
}

static void what_all_send_alike_is_applied_once_with_its_bits(void **state)
{
    crowd *c = *state;
    given(c, "v", FLOATS(0, 0));
    const vh_tensor *large = FLOATS(3e38F, 0.1F);
    assert_ok(ROUND(DENSE(VH_ASSIGN, large), DENSE(VH_ASSIGN, large), DENSE(VH_ASSIGN, large)));
    assert_tensor_equal(stored(c, "v"), large);
    assert_ok(ROUND(DENSE(VH_ASSIGN, FLOATS(1, 2)), {0}, DENSE(VH_ASSIGN, FLOATS(3, 6))));
    assert_tensor_equal(stored(c, "v"), FLOATS(2, 4));
}

static void a_counter_counts_rounds_and_counts_by_row_add_up(void **state)
{
    crowd *c = *state;
    given(c, "v", INTS(0, 0, 0));
    const vh_tensor *ones = INTS(1, 1, 1);
    assert_ok(ROUND(DENSE(VH_ADD, ones), DENSE(VH_ADD, ones), DENSE(VH_ADD, ones)));
    assert_ok(ROUND(ROWS(VH_ADD, INTS(0, 0, 2), ones), ROWS(VH_ADD, INTS(0), INTS(1)), {0}));
    assert_tensor_equal(stored(c, "v"), INTS(4, 1, 2));
}

static void extremes_take_in_every_worker_and_the_last_rank_assigns_a_row(void **state)
{
    crowd *c = *state;
    given(c, "v", FLOATS(0, 0));
    assert_ok(ROUND(DENSE(VH_MAX, FLOATS(5, 1)), DENSE(VH_MAX, FLOATS(2, 7)), {0}));
    assert_tensor_equal(stored(c, "v"), FLOATS(5, 7));
    assert_ok(
        ROUND(ROWS(VH_ASSIGN, INTS(0, 1), FLOATS(1, 2)), {0}, ROWS(VH_ASSIGN, INTS(1), FLOATS(9))));
    assert_tensor_equal(stored(c, "v"), FLOATS(1, 9));
}

static void a_sparse_apply_sees_each_row_once(void **state)
{
    crowd *c = *state;
    given(c, "v", FLOATS(0, 0, 0, 0));
    vh_variable_spec spec = {"sums", .layout.beside = seen_by(c, 0, "v")};
    assert_ok(vh_client_create(c->clients[0], &spec, FLOATS(0, 0, 0, 0), 0, NULL));
    vh_update updates[] = {ROWS(VH_TF_ADAGRAD, INTS(3), FLOATS(3)),
                           ROWS(VH_TF_ADAGRAD, INTS(0, 3), FLOATS(12, 6)),
                           ROWS(VH_TF_ADAGRAD, INTS(3), FLOATS(6))};
    const double rate_and_flag[] = {0.5, 1};
    for (int rank = 0; rank < WORKERS; rank++) {
        updates[rank].variables[0] = seen_by(c, rank, "v");
        updates[rank].variables[1] = seen_by(c, rank, "sums");
        updates[rank].scalars = rate_and_flag;
        updates[rank].scalar_count = 2;
    }
    assert_ok(round_of(c, updates));
    assert_tensor_equal(stored(c, "sums"), FLOATS(16, 0, 0, 25));
    assert_tensor_equal(stored(c, "v"), FLOATS(-0.5F, 0, 0, -0.5F));
}

static void pushes_to_a_table_are_one_step_of_its_optimizer(void **state)
{
    crowd *c = *state;
    vh_table_settings settings = vh_table_defaults();
    settings.scale = 0;
    vh_optimizer descent = vh_optimizer_defaults(VH_SGD);
    descent.lr = 1;
    vh_variable_spec spec = {"v", VH_FLOAT32, *VH_SHAPE(0, 1), .optimizer = &descent,
                             .table = &settings};
    assert_ok(vh_client_create(c->clients[0], &spec, NULL, 0, NULL));
#define COLUMN(...)                                                                    \
    kept(c, tensor_of(VH_FLOAT32, VH_SHAPE(G_N_ELEMENTS(((float[]){__VA_ARGS__})), 1), \
                      (float[]){__VA_ARGS__}))
    vh_update pooled = ROWS(VH_PUSH, INTS(INT64_MIN, 7), COLUMN(12));
    pooled.bags = &(vh_bags){INTS(0), .pooling = VH_POOL_MEAN};
    assert_ok(ROUND(ROWS(VH_PUSH, INTS(7, -1, 7), COLUMN(1, 3, 2)), pooled,
                    ROWS(VH_PUSH, INTS(-1), COLUMN(9))));

    vh_tensor *rows = NULL;
    vh_variable_state after;
    assert_ok(vh_variable_gather(seen_by(c, 0, "v"), INTS(7, -1, INT64_MIN), &rows));
    assert_tensor_equal(kept(c, rows), COLUMN(-3, -4, -2));
    assert_ok(vh_variable_stat(seen_by(c, 0, "v"), &after));
    assert_int_equal(after.steps, 1);
}

static void changes_are_matched_by_their_order_among_those_alike(void **state)
{
    crowd *c = *state;
    given(c, "v", FLOATS(0, 0));
    vh_update updates[WORKERS][3];
    turn turns[WORKERS];
    sim_actor actors[WORKERS];
    for (int rank = 0; rank < WORKERS; rank++) {
        const vh_variable *v = seen_by(c, rank, "v");
        updates[rank][0] = (vh_update){VH_ADD, {v}, FLOATS(rank, 1)};
        updates[rank][1] = (vh_update){VH_MULTIPLY, {v}, FLOATS(10, 10)};
        updates[rank][2] = (vh_update){VH_ADD, {v}, FLOATS(3, 6)};
        turns[rank] = (turn){c->members[rank], updates[rank], rank == 0 ? 1 : 3};
        actors[rank] = (sim_actor){take_turn, &turns[rank]};
    }
    sim_run(c->sim, actors, WORKERS);
    assert_tensor_equal(stored(c, "v"), FLOATS(12, 14));
}

static void halves_are_summed_without_overflow(void **state)
{
    crowd *c = *state;
#define HALVES(a, b) \
    VECTOR(VH_FLOAT16, uint16_t, vh_float16_from_float(a), vh_float16_from_float(b))
    given(c, "v", HALVES(0, 0));
    assert_ok(ROUND(DENSE(VH_ADD, HALVES(60000, 1)), DENSE(VH_ADD, HALVES(40000, 2)),
                    DENSE(VH_ADD, HALVES(20000, 6))));
    assert_tensor_equal(stored(c, "v"), HALVES(40000, 3));
}

/* The first slice's operand is inline and the second's staged. Its rows cross chunks. */
static void operands_of_any_size_are_averaged(void **state)
{
    crowd *c = *state;
    vh_shape shape = *VH_SHAPE(4, 2200000);
    assert_ok(vh_client_create(c->clients[0], &(vh_variable_spec){"v", VH_FLOAT32, shape, {2}},
                               NULL, 0, NULL));
    const vh_tensor *three = kept(c, filled_with(3, VH_SCALAR));
    const vh_tensor *nine = kept(c, filled_with(9, VH_SCALAR));
    assert_ok(ROUND(DENSE(VH_ADD, three), {0}, DENSE(VH_ADD, nine)));
    assert_ok(ROUND(ROWS(VH_ADD, INTS(1, 0), three), ROWS(VH_ADD, INTS(3, 2), three), {0}));
    assert_true(uniform_value(stored(c, "v")) == 5);
}

static void a_round_of_different_programs_is_refused_and_can_be_made_again(void **state)
{
    crowd *c = *state;
    given(c, "v", FLOATS(2, 3));
    vh_instruction square[] = {{VH_DO_LOAD}, {VH_DO_SQUARE}, {VH_DO_STORE, 0, 1}};
    vh_instruction negate[] = {{VH_DO_LOAD}, {VH_DO_NEGATE}, {VH_DO_STORE, 0, 1}};
    vh_update squaring = {VH_PROGRAM, .program = square, 3};
    /* The home decides the first round, and each server the second. */
    for (int round = 0; round < 2; round++) {
        assert_fails(ROUND(squaring, squaring, {VH_PROGRAM, .program = negate, 3}), VH_MISMATCH,
                     "'v': the workers of a round update it in different ways");
        assert_ok(ROUND(squaring, squaring, squaring));
    }
    assert_tensor_equal(stored(c, "v"), FLOATS(16, 81));
    vh_assignment next;
    assert_ok(vh_member_next(c->members[0], 0, &next));
    assert_int_equal(next.step, 3);
}

static void a_restarted_rank_fences_its_predecessor(void **state)
{
    crowd *c = *state;
    given(c, "v", FLOATS(0, 0));
    vh_member *old = c->members[1];
    vh_client *old_client = c->clients[1];
    vh_assignment next;
    assert_ok(vh_member_next(old, 0, &next));
    vh_update stale = {VH_ADD, {seen_by(c, 1, "v")}, FLOATS(300, 300)};
    assert_ok(vh_member_update(old, &stale, 1, VH_NO_WAIT));
    sim_sleep(c->sim, 0.1);

    vh_member_options options = options_for(1);
    assert_ok(vh_member_join(c->clients[1] = sim_connect(c->sim), &options, &c->members[1]));
    assert_ok(ROUND({0}, DENSE(VH_ADD, FLOATS(3, 6)), {0}));
    assert_tensor_equal(stored(c, "v"), FLOATS(1, 2));
    assert_fails(vh_client_flush(old_client), VH_FENCED, "taken over");
    vh_member_free(old);
}

static void a_job_that_is_reset_fences_its_workers(void **state)
{
    crowd *c = *state;
    given(c, "v", FLOATS(0, 0));
    assert_ok(ROUND({0}));
    g_autoptr(vh_transaction) transaction = NULL;
    assert_ok(vh_transaction_begin(c->clients[0], 0, &transaction));
    assert_ok(vh_transaction_reset_job(transaction, "job", 0, WORKERS));
    assert_ok(vh_transaction_commit(transaction, 0));
    assert_fails(ROUND({0}), VH_FENCED, "restored");
}

static void a_worker_with_other_settings_or_a_shared_client_is_turned_away(void **state)
{
    crowd *c = *state;
    vh_member *member;
    vh_member_options options = options_for(1);
    assert_fails(vh_member_join(c->clients[0], &options, &member), VH_INVALID_ARGUMENT,
                 "is rank 0 already");
    options.consistency = (vh_consistency){VH_BOUNDED, 4};
    assert_fails(vh_member_join(sim_connect(c->sim), &options, &member), VH_MISMATCH,
                 "(3 workers, synchronous; not 3 workers, bounded, staleness 4)");
}

static void a_client_does_not_hang_on_the_write_of_a_member_that_was_freed(void **state)
{
    crowd *c = *state;
    vh_assignment next;
    assert_ok(vh_member_next(c->members[0], 0, &next));
    assert_ok(vh_member_update(c->members[0], NULL, 0, VH_NO_WAIT));
    g_clear_pointer(&c->members[0], vh_member_free);
    assert_ok(vh_client_flush(c->clients[0]));
    assert_in_range(sim_now(c->sim), 30, 32);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(operands_are_summed_in_rank_order_and_a_missing_one_is_zero),
        TEST(what_all_send_alike_is_applied_once_with_its_bits),
        TEST(a_counter_counts_rounds_and_counts_by_row_add_up),
        TEST(extremes_take_in_every_worker_and_the_last_rank_assigns_a_row),
        TEST(a_sparse_apply_sees_each_row_once),
        TEST(pushes_to_a_table_are_one_step_of_its_optimizer),
        TEST(changes_are_matched_by_their_order_among_those_alike),
        TEST(halves_are_summed_without_overflow),
        TEST(operands_of_any_size_are_averaged),
        TEST(a_round_of_different_programs_is_refused_and_can_be_made_again),
        TEST(a_restarted_rank_fences_its_predecessor),
        TEST(a_job_that_is_reset_fences_its_workers),
        TEST(a_worker_with_other_settings_or_a_shared_client_is_turned_away),
        TEST(a_client_does_not_hang_on_the_write_of_a_member_that_was_freed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
