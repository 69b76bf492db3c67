/* Row updates that are stored as requests, and run again when a server starts. */
#include "tests/support/sim.h"
#include "tests/support/store.h"

/* Rows of this width cross the ends of chunks. */
enum {
    ROWS = 5000,
    WIDTH = 50,
    ROW_BYTES = WIDTH * 4,
    BYTES = ROWS * ROW_BYTES,
    PICKED = 48
};

static vh_variable *given_weights(vh_sim *sim, vh_optimizer_kind kind)
{
    vh_optimizer optimizer = vh_optimizer_defaults(kind);
    optimizer.weight_decay = kind == VH_FTRL ? 0 : 0.25; /* So that slots depend on weights. */
    g_autoptr(vh_tensor) ones = filled_with(1, VH_SHAPE(ROWS, WIDTH));
    vh_variable *w = NULL;
    assert_ok(vh_client_create(sim_connect(sim), &(vh_variable_spec){"w", .optimizer = &optimizer},
                               ones, 0, &w));
    return w;
}

static vh_tensor *random_ids(GRand *dice)
{
    int32_t ids[PICKED];
    for (int i = 0; i < PICKED; i++)
        ids[i] = i % 16 == 15 ? ids[i - 7] : g_rand_int_range(dice, 0, ROWS);
    return tensor_of(VH_INT32, VH_SHAPE(PICKED), ids);
}

static vh_tensor *random_rows(GRand *dice, int64_t count)
{
    vh_tensor *rows = filled_with(0, VH_SHAPE(count, WIDTH));
    float *values = vh_tensor_data(rows), start = (float)g_rand_double(dice);
    for (int64_t i = 0; i < count * WIDTH; i++)
        values[i] = start + (float)(i % 7);
    return rows;
}

static vh_variable *first_slot(const vh_variable *w)
{
    vh_variable *slot = NULL;
    assert_ok(vh_variable_slot(w, vh_variable_slot_name(w, 0), &slot));
    return slot;
}

/* Mostly pushes by rows. If `mixed`, also each kind of change that a journal cannot take. */
static void change(const vh_variable *w, uint32_t seed, bool mixed)
{
    g_autoptr(GRand) dice = g_rand_new_with_seed(seed);
    int kind = g_rand_int_range(dice, mixed ? 0 : 30, 200);
    unsigned flags = g_rand_int_range(dice, 0, 3) ? VH_NO_WAIT : 0;
    g_autoptr(vh_variable) slot = first_slot(w);
    g_autoptr(vh_tensor) ids = random_ids(dice);
    g_autoptr(vh_tensor) rows = random_rows(dice, kind < 2 ? ROWS : PICKED);
    if (kind == 0)
        assert_ok(vh_variable_assign(g_rand_boolean(dice) ? w : slot, rows, flags));
    else if (kind == 1)
        assert_ok(vh_variable_push(w, NULL, rows, flags));
    else if (kind < 30)
        assert_ok(vh_variable_scatter(kind % 2 ? w : slot, VH_ADD, ids, rows, flags));
    else if (kind < 40)
        assert_ok(vh_variable_set_learning_rate(w, g_rand_double_range(dice, 0.01, 0.1), flags));
    else
        assert_ok(vh_variable_push(w, ids, rows, flags));
}

static void assert_same_value(const vh_variable *a, const vh_variable *b)
{
    g_autoptr(vh_tensor) got = NULL;
    g_autoptr(vh_tensor) want = NULL;
    assert_ok(vh_variable_read(a, &got));
    assert_ok(vh_variable_read(b, &want));
    assert_tensor_equal(got, want);
}

static void restarts_change_no_bit_of_weights_or_slots(void **)
{
    static const vh_optimizer_kind kinds[] = {VH_ADAGRAD, VH_ADAM, VH_RMSPROP, VH_FTRL};
    for (uint32_t seed = 0; seed < seed_count(4); seed++) {
        g_autoptr(vh_sim) sim = sim_new(1, seed);
        g_autoptr(vh_sim) calm = sim_new(1, seed);
        g_autoptr(vh_variable) w = given_weights(sim, kinds[seed % G_N_ELEMENTS(kinds)]);
        g_autoptr(vh_variable) want = given_weights(calm, kinds[seed % G_N_ELEMENTS(kinds)]);
        g_autoptr(vh_variable) slot = first_slot(w);
        g_autoptr(vh_variable) wanted_slot = first_slot(want);
        for (uint32_t step = 1; step <= 800; step++) {
            /* The second half runs into compaction. */
            change(w, 1000 * seed + step, step < 400);
            change(want, 1000 * seed + step, step < 400);
            if (step % 40 == 0) {
                sim_crash(sim, 0, 0);
                assert_same_value(w, want);
                assert_same_value(slot, wanted_slot);
            }
        }
    }
}

static void push_rows(vh_sim *sim, const vh_variable *w)
{
    g_autoptr(vh_tensor) ids = random_ids(sim_dice(sim));
    g_autoptr(vh_tensor) rows = random_rows(sim_dice(sim), PICKED);
    assert_ok(vh_variable_push(w, ids, rows, 0));
}

static void a_push_costs_the_disk_its_gradient_and_not_its_slots(void **)
{
    g_autoptr(vh_sim) sim = sim_new(1, 1);
    g_autoptr(vh_variable) w = given_weights(sim, VH_ADAM);
    size_t before = sim_counts_of(sim)->committed_bytes;
    for (int step = 0; step < 100; step++)
        push_rows(sim, w);
    assert_in_range(sim_counts_of(sim)->committed_bytes - before, 100 * PICKED * ROW_BYTES,
                    130 * PICKED * ROW_BYTES);
}

static void the_disk_stays_bounded_and_is_freed_with_the_variable(void **)
{
    g_autoptr(vh_sim) sim = sim_new(1, 1);
    g_autoptr(vh_variable) w = given_weights(sim, VH_ADAGRAD);
    for (int step = 1; step <= 1000; step++) {
        push_rows(sim, w);
        assert_in_range(sim_disk_bytes(sim, 0), BYTES, 5 * BYTES);
        if (step % 130 == 0)
            sim_crash(sim, 0, 0);
    }
    assert_ok(vh_variable_delete(w, 0));
    assert_in_range(sim_disk_bytes(sim, 0), 0, 1000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(restarts_change_no_bit_of_weights_or_slots),
        cmocka_unit_test(a_push_costs_the_disk_its_gradient_and_not_its_slots),
        cmocka_unit_test(the_disk_stays_bounded_and_is_freed_with_the_variable),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
