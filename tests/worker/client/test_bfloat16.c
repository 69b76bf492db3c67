/* The option that sends gradients and weights as bfloat16. */
#include "tests/support/files.h"
#include "tests/support/sim.h"
#include "tests/support/store.h"

#include "varhold/table.h"

static vh_client *connect_rounding(vh_sim *sim)
{
    vh_client *client = sim_connect(sim);
    client->options.bfloat16 = true;
    return client;
}

static vh_tensor *noise(GRand *dice, const vh_shape *shape)
{
    vh_tensor *tensor;
    assert_ok(vh_tensor_new(VH_FLOAT32, shape, &tensor));
    float *values = vh_tensor_data(tensor);
    uint32_t bits = g_rand_int(dice);
    for (int64_t i = 0, count = vh_tensor_count(tensor); i < count; i++)
        values[i] = (float)(int32_t)(bits = bits * 1664525 + 1013904223) * 1e-9F;
    return tensor;
}

static vh_tensor *rounded(const vh_tensor *tensor)
{
    vh_tensor *copy = tensor_of(VH_FLOAT32, vh_tensor_shape(tensor), vh_tensor_data(tensor));
    float *values = vh_tensor_data(copy);
    for (int64_t i = 0, count = vh_tensor_count(copy); i < count; i++)
        values[i] = vh_bfloat16_to_float(vh_bfloat16_from_float(values[i]));
    return copy;
}

static vh_tensor *read_with(const vh_variable *variable, const vh_tensor *ids, unsigned flags)
{
    vh_read read = {variable, .ids = ids};
    assert_ok(vh_client_read(variable->client, &read, 1, flags));
    return read.value;
}

/* The same as a client without the option that rounds its gradients, and then what it reads. */
static void check_against_rounding_by_hand(vh_sim *sim, const vh_shape *shape, vh_layout layout)
{
    vh_client *client = connect_rounding(sim), *plain = sim_connect(sim);
    vh_optimizer optimizer = vh_optimizer_defaults(VH_SGD);
    g_autoptr(vh_tensor) first = noise(sim_dice(sim), shape);
    g_autoptr(vh_variable) w = NULL;
    g_autoptr(vh_variable) twin = NULL;
    vh_variable_spec spec = {"w", .layout = layout, .optimizer = &optimizer};
    assert_ok(vh_client_create(client, &spec, first, 0, &w));
    spec.name = "twin";
    assert_ok(vh_client_create(plain, &spec, first, 0, &twin));

    g_autoptr(vh_tensor) some = tensor_of(VH_INT64, VH_SHAPE(3), (int64_t[]){2, 0, 2});
    for (int by_rows = 0; by_rows < 2; by_rows++) {
        const vh_tensor *ids = by_rows ? some : NULL;
        g_autoptr(vh_tensor) gradient =
            noise(sim_dice(sim), by_rows ? VH_SHAPE(3, shape->dims[1]) : shape);
        g_autoptr(vh_tensor) coarse = rounded(gradient);
        assert_ok(vh_variable_push(w, ids, gradient, VH_NO_WAIT | VH_SHARE));
        sim_crash(sim, 0, 0.1);
        assert_ok(vh_client_flush(client));
        assert_ok(vh_variable_push(twin, ids, coarse, 0));
        g_autoptr(vh_tensor) want = read_with(twin, ids, 0);
        g_autoptr(vh_tensor) want_rounded = rounded(want);
        g_autoptr(vh_tensor) exact = read_with(w, ids, VH_EXACT);
        g_autoptr(vh_tensor) got = read_with(w, ids, VH_SHARE);
        assert_tensor_equal(exact, want);
        assert_tensor_equal(got, want_rounded);
        assert_false(vh_tensor_equal(got, want));
    }
}

static void gradients_and_weights_are_rounded_once_whatever_their_size_and_layout(void **)
{
    const vh_shape shapes[] = {{2, {3, 5}}, {2, {3, 2049}}, {2, {1001, 1301}}};
    for (int i = 0; i < 6; i++) {
        g_autoptr(vh_sim) sim = sim_new(2, i);
        check_against_rounding_by_hand(sim, &shapes[i / 2], (vh_layout){i % 2 ? 3 : 1, 1});
    }
    g_autoptr(vh_sim) sim = sim_new(1, 0); /* An operand so large that it is staged. */
    check_against_rounding_by_hand(sim, VH_SHAPE(2900, 2900), (vh_layout){1});
}

static void a_tables_rows_and_their_gradients_are_rounded(void **)
{
    g_autoptr(vh_sim) sim = sim_new(2, 0);
    vh_optimizer optimizer = vh_optimizer_defaults(VH_SGD);
    optimizer.lr = 1;
    vh_table_settings zeros = vh_table_defaults();
    zeros.scale = 0;
    vh_variable_spec spec = {"t", VH_FLOAT32, *VH_SHAPE(0, 1501), .optimizer = &optimizer,
                             .table = &zeros};
    g_autoptr(vh_variable) table = NULL;
    assert_ok(vh_client_create(connect_rounding(sim), &spec, NULL, 0, &table));
    g_autoptr(vh_tensor) ids = tensor_of(VH_INT64, VH_SHAPE(5), (int64_t[]){-9, 0, 1, 77, 5});
    g_autoptr(vh_tensor) fine = noise(sim_dice(sim), VH_SHAPE(5, 1501));
    g_autoptr(vh_tensor) coarse = rounded(fine);
    assert_ok(vh_variable_scatter(table, VH_ASSIGN, ids, fine, 0));
    g_autoptr(vh_tensor) got = read_with(table, ids, 0);
    assert_tensor_equal(got, coarse);

    assert_ok(vh_variable_push(table, ids, fine, 0));
    g_autoptr(vh_tensor) left = read_with(table, ids, VH_EXACT);
    for (int64_t i = 0; i < vh_tensor_count(fine); i++)
        ((float *)vh_tensor_data(fine))[i] -= ((float *)vh_tensor_data(coarse))[i];
    assert_tensor_equal(left, fine);
}

static void a_push_takes_half_the_bytes(void **)
{
    g_autoptr(vh_sim) sim = sim_new(1, 0);
    vh_client *client = connect_rounding(sim);
    vh_optimizer optimizer = vh_optimizer_defaults(VH_SGD);
    g_autoptr(vh_tensor) value = noise(sim_dice(sim), VH_SHAPE(1 << 18));
    g_autoptr(vh_variable) w = NULL;
    assert_ok(
        vh_client_create(client, &(vh_variable_spec){"w", .optimizer = &optimizer}, value, 0, &w));
    assert_ok(vh_variable_push(w, NULL, value, VH_NO_WAIT));
    assert_in_range(client->window_bytes, 1 << 19, (1 << 19) + 4096);
}

static void assert_reads_as(const vh_variable *variable, const vh_tensor *want, unsigned flags)
{
    g_autoptr(vh_tensor) got = read_with(variable, NULL, flags);
    assert_tensor_equal(got, want);
}

static void what_is_stored_moved_or_saved_keeps_every_digit(void **)
{
    g_autoptr(vh_sim) sim = sim_new(2, 0);
    vh_client *client = connect_rounding(sim);
    vh_optimizer optimizer = vh_optimizer_defaults(VH_ADAGRAD);
    g_autoptr(vh_tensor) value = noise(sim_dice(sim), VH_SHAPE(4, 5));
    g_autoptr(vh_tensor) vector = noise(sim_dice(sim), VH_SHAPE(4));
    g_autoptr(vh_variable) w = NULL;
    g_autoptr(vh_variable) moved = NULL;
    g_autoptr(vh_variable) slot = NULL;
    g_autoptr(vh_variable) statistics = NULL;
    vh_variable_spec spec = {"w", VH_FLOAT32, *VH_SHAPE(4, 5), .optimizer = &optimizer};
    assert_ok(vh_client_create(client, &spec, NULL, 0, &w));
    assert_ok(vh_client_create(client, &(vh_variable_spec){"x"}, vector, 0, &statistics));
    assert_ok(vh_variable_add(w, value, 0));
    assert_ok(vh_variable_move(w, &(vh_layout){2}, &moved));
    assert_ok(vh_variable_slot(moved, "sum", &slot));
    assert_ok(vh_variable_assign(slot, value, 0));
    assert_reads_as(moved, value, VH_EXACT);
    assert_reads_as(slot, value, 0);
    assert_reads_as(statistics, vector, 0);

    g_autoptr(vh_checkpoint) checkpoint = NULL;
    g_autoptr(vh_tensor) saved = NULL;
    assert_ok(vh_client_save(client, "c", NULL, NULL));
    assert_ok(vh_checkpoint_open("c", &checkpoint));
    assert_ok(vh_checkpoint_read(checkpoint, "w", NULL, &saved));
    assert_tensor_equal(saved, value);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(gradients_and_weights_are_rounded_once_whatever_their_size_and_layout),
        cmocka_unit_test(a_tables_rows_and_their_gradients_are_rounded),
        cmocka_unit_test(a_push_takes_half_the_bytes),
        test_in_folder(what_is_stored_moved_or_saved_keeps_every_digit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
