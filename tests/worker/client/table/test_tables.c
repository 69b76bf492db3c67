#include <math.h>

#include "common/crc.h"
#include "paramserver/rules/formula.h"
#include "tests/support/sim.h"
#include "tests/support/tables.h"
#include "varhold/snapshot.h"

static vh_tensor *noise(vh_sim *sim, vh_dtype dtype, const vh_shape *shape)
{
    vh_tensor *tensor;
    assert_ok(vh_tensor_new(dtype, shape, &tensor));
    for (int64_t i = 0; i < vh_tensor_count(tensor); i++)
        vh_formula_set_element(dtype, g_rand_double_range(sim_dice(sim), -1, 1),
                               (char *)vh_tensor_data(tensor) + i * vh_dtype_size(dtype));
    return tensor;
}

static vh_tensor *some_ids(vh_sim *sim, int64_t count, int32_t end)
{
    vh_tensor *ids = id_range(0, count);
    for (int64_t i = 0; i < count; i++)
        ((int64_t *)vh_tensor_data(ids))[i] = g_rand_int_range(sim_dice(sim), 0, end);
    return ids;
}

static const float *floats_of(const vh_tensor *tensor)
{
    return vh_tensor_data(tensor);
}

static void check_follows_a_variable(vh_sim *sim, vh_client *client, vh_dtype dtype,
                                     const vh_optimizer *optimizer)
{
    g_autoptr(vh_variable) table = NULL;
    g_autoptr(vh_variable) dense = NULL;
    vh_table_settings settings = vh_table_defaults();
    vh_variable_spec spec = {"t", dtype, *VH_SHAPE(0, 11), .optimizer = optimizer,
                             .table = &settings};
    assert_ok(vh_client_create(client, &spec, NULL, 0, &table));
    g_autoptr(vh_tensor) all = id_range(0, 20);
    g_autoptr(vh_tensor) first = peeked(table, all);
    assert_ok(vh_client_create(client, &(vh_variable_spec){"w", .optimizer = optimizer}, first, 0,
                               &dense));
    for (int step = 0; step < 6; step++) {
        g_autoptr(vh_tensor) ids = some_ids(sim, step == 1 ? 1 : 15, 20);
        g_autoptr(vh_tensor) gradient = noise(sim, dtype, VH_SHAPE(vh_tensor_count(ids), 11));
        vh_update both[] = {{VH_PUSH, {table}, gradient, ids}, {VH_PUSH, {dense}, gradient, ids}};
        assert_ok(vh_client_update(client, both, 2, NULL, VH_NO_WAIT));
        assert_ok(vh_variable_set_learning_rate(step % 2 ? table : dense, 0.1, VH_NO_WAIT));
        assert_ok(vh_variable_set_learning_rate(step % 2 ? dense : table, 0.1, VH_NO_WAIT));
    }
    vh_read reads[] = {{table, .ids = all}, {dense}};
    assert_ok(vh_client_read(client, reads, 2, VH_PER_SERVER));
    assert_tensor_equal(reads[0].value, reads[1].value);
    assert_false(vh_tensor_equal(reads[0].value, first));
    for (int i = 0; i < 2; i++) {
        vh_tensor_free(reads[i].value);
        assert_ok(vh_variable_delete(reads[i].variable, 0));
    }
}

static void every_optimizer_gives_the_bits_that_it_gives_a_variable(void **)
{
    static const vh_dtype dtypes[] = {VH_FLOAT32, VH_FLOAT64, VH_FLOAT16, VH_BFLOAT16};
    g_autoptr(vh_sim) sim = sim_new(3, 1);
    vh_client *client = sim_connect(sim);
    for (vh_optimizer_kind kind = VH_SGD; kind < VH_OPTIMIZER_KIND_COUNT; kind++) {
        vh_optimizer optimizer = vh_optimizer_defaults(kind);
        optimizer.momentum = 0.9;
        optimizer.amsgrad = optimizer.centered = true;
        for (size_t i = 0; i < G_N_ELEMENTS(dtypes); i++)
            check_follows_a_variable(sim, client, dtypes[i], &optimizer);
    }
}

static vh_tensor *first_values(int servers, vh_table_settings settings)
{
    g_autoptr(vh_sim) sim = sim_new(servers, servers);
    g_autoptr(vh_variable) table = given_table(sim_connect(sim), "t", 100, NULL, settings);
    g_autoptr(vh_tensor) ids = id_range(-1000, 2000);
    return peeked(table, ids);
}

static double moment(const vh_tensor *values, double center, int power, int64_t lag)
{
    double sum = 0;
    int64_t count = vh_tensor_count(values) - lag;
    for (int64_t i = 0; i < count; i++)
        sum +=
            pow(floats_of(values)[i] - center, power - 1) * (floats_of(values)[i + lag] - center);
    return sum / (double)count;
}

static void first_values_have_their_distribution_and_depend_only_on_seed_and_id(void **)
{
    vh_table_settings settings = {.seed = 7, VH_NORMAL, .center = 3, .scale = 1, .admit_after = 1};
    g_autoptr(vh_tensor) normal = first_values(1, settings);
    g_autoptr(vh_tensor) elsewhere = first_values(3, settings);
    assert_tensor_equal(normal, elsewhere);
    assert_true(fabs(moment(normal, 3, 1, 0)) < 0.01 && fabs(moment(normal, 3, 2, 0) - 1) < 0.01);
    assert_true(fabs(moment(normal, 3, 4, 0) - 3) < 0.08);
    assert_true(fabs(moment(normal, 3, 2, 1)) < 0.01 && fabs(moment(normal, 3, 2, 100)) < 0.01);
    /* Rows that are not made yet are not stored either, so these bits are part of the format. */
    assert_int_equal(vh_crc32c(0, floats_of(normal), vh_tensor_bytes(normal)), 0xfed2aea5);

    settings.seed++;
    g_autoptr(vh_tensor) reseeded = first_values(1, settings);
    assert_true(floats_of(reseeded)[0] != floats_of(normal)[0]);
    settings.initializer = VH_UNIFORM;
    g_autoptr(vh_tensor) uniform = first_values(1, settings);
    assert_true(fabs(moment(uniform, 3, 2, 0) - 1.0 / 3) < 0.005);
    for (int64_t i = 0; i < vh_tensor_count(uniform); i++)
        assert_true(fabsf(floats_of(uniform)[i] - 3) <= 1);
}

enum {
    BAG_DIM = 32,
    BAG_IDS = 120
};

/* The factor of the id at `index` in its bag, which it sets `*bag` to. */
static double factor_of(const vh_bags *bags, int64_t index, int64_t *bag)
{
    const int64_t *offsets = vh_tensor_data(bags->offsets), count = vh_tensor_count(bags->offsets);
    for (*bag = count - 1; offsets[*bag] > index;)
        --*bag;
    int64_t size = (*bag + 1 < count ? offsets[*bag + 1] : BAG_IDS) - offsets[*bag];
    return (bags->weights ? floats_of(bags->weights)[index] : 1) /
           (bags->pooling == VH_POOL_MEAN ? (double)size : 1);
}

static void assert_close(const vh_tensor *got, const double *wanted)
{
    for (int64_t i = 0; i < vh_tensor_count(got); i++)
        assert_true(fabs(floats_of(got)[i] - wanted[i]) < 1e-4);
}

static void check_bags(vh_sim *sim, const vh_variable *table, const vh_bags *bags)
{
    g_autoptr(vh_tensor) ids = some_ids(sim, BAG_IDS, BAG_IDS);
    g_autoptr(vh_tensor) all = id_range(0, BAG_IDS);
    g_autoptr(vh_tensor) before = peeked(table, all);
    g_autoptr(vh_tensor) gradient =
        noise(sim, VH_FLOAT32, VH_SHAPE(vh_tensor_count(bags->offsets), BAG_DIM));
    double pooled[BAG_IDS * BAG_DIM] = {0}, pushed[BAG_IDS * BAG_DIM];
    for (int i = 0; i < BAG_IDS * BAG_DIM; i++)
        pushed[i] = floats_of(before)[i];
    for (int64_t i = 0, bag; i < BAG_IDS; i++) {
        double factor = factor_of(bags, i, &bag);
        for (int64_t j = 0, id = ((int64_t *)vh_tensor_data(ids))[i]; j < BAG_DIM; j++) {
            pooled[bag * BAG_DIM + j] += factor * floats_of(before)[id * BAG_DIM + j];
            pushed[id * BAG_DIM + j] -= factor * floats_of(gradient)[bag * BAG_DIM + j];
        }
    }
    vh_read read = {table, .ids = ids, .bags = bags};
    assert_ok(vh_client_read(table->client, &read, 1, 0));
    assert_close(read.value, pooled);
    vh_tensor_free(read.value);
    assert_ok(vh_client_update(
        table->client, &(vh_update){VH_PUSH, {table}, gradient, ids, .bags = bags}, 1, NULL, 0));
    g_autoptr(vh_tensor) after = peeked(table, all);
    assert_close(after, pushed);
}

/* Few bags are pooled by the servers, and many by the client. */
static void bags_are_pooled_and_their_gradients_spread(void **)
{
    g_autoptr(vh_sim) sim = sim_new(2, 1);
    vh_optimizer sgd = vh_optimizer_defaults(VH_SGD);
    sgd.lr = 1;
    g_autoptr(vh_variable) table =
        given_table(sim_connect(sim), "t", BAG_DIM, &sgd, vh_table_defaults());
    g_autoptr(vh_tensor) few = IDS(0, 0, 1, 50, 50, BAG_IDS);
    g_autoptr(vh_tensor) many = id_range(0, 100);
    g_autoptr(vh_tensor) weights = noise(sim, VH_FLOAT32, VH_SHAPE(BAG_IDS));
    for (int i = 0; i < 8; i++)
        check_bags(sim, table,
                   &(vh_bags){i & 1 ? few : many, i & 2 ? weights : NULL,
                              i & 4 ? VH_POOL_MEAN : VH_POOL_SUM});
}

static void rows_expire_by_seconds_and_a_replay_expires_the_same(void **)
{
    g_autoptr(vh_sim) sim = sim_new(1, 1);
    vh_table_settings settings = {.expire_after_seconds = 0.4, .admit_after = 1};
    g_autoptr(vh_variable) table = given_table(sim_connect(sim), "t", 1, NULL, settings);
    assert_ok(scatter_all(table, VH_ADD, IDS(1, 2), 1, VH_NO_WAIT));
    sim_sleep(sim, 0.3);
    see(table, IDS(1));
    sim_sleep(sim, 0.3);
    assert_ok(scatter_all(table, VH_ADD, IDS(1, 2), 1, VH_NO_WAIT));

    int commits = sim_counts_of(sim)->commits;
    sim_crash(sim, 0, 5);
    g_autoptr(vh_tensor) ids = IDS(1, 2);
    g_autoptr(vh_tensor) replayed = peeked(table, ids);
    assert_true(floats_of(replayed)[0] == 2 && floats_of(replayed)[1] == 1);
    assert_ok(vh_client_flush(table->client));
    assert_true(sim_counts_of(sim)->commits > commits);

    sim_sleep(sim, 1);
    assert_int_equal(size_of(table).rows, 0);
    g_autoptr(vh_tensor) expired = peeked(table, ids);
    assert_true(uniform_value(expired) == 0);
}

static vh_variable *given_little_memory(vh_sim *sim, int64_t dim, vh_table_settings settings)
{
    vh_optimizer sgd = vh_optimizer_defaults(VH_SGD);
    sim_set_memory(sim, (size_t)3 << 20);
    sim_crash(sim, 0, 0);
    return given_table(sim_connect(sim), "t", dim, &sgd, settings);
}

static void compaction_keeps_the_disk_small_and_deleting_frees_it(void **)
{
    const int64_t rows = 20000, live_bytes = rows * 64 * 4;
    g_autoptr(vh_sim) sim = sim_new(1, 1);
    g_autoptr(vh_variable) table =
        given_little_memory(sim, 64, (vh_table_settings){.admit_after = 1});
    g_autofree float *sums = g_new0(float, rows);
    for (int64_t first = 0; first < rows; first += 1000)
        see(table, id_range(first, 1000));
    for (int step = 0; step < 120; step++) {
        vh_tensor *ids = some_ids(sim, 1000, rows);
        for (int i = 0; i < 1000; i++)
            sums[((int64_t *)vh_tensor_data(ids))[i]]++;
        assert_ok(scatter_all(table, VH_ADD, ids, 1, step % 3 ? VH_NO_WAIT : 0));
        assert_in_range(sim_disk_bytes(sim, 0), 0, 2.3 * live_bytes);
        if (step % 50 == 49)
            sim_crash(sim, 0, 0);
    }
    g_autoptr(vh_tensor) all = id_range(0, rows);
    g_autoptr(vh_tensor) values = peeked(table, all);
    for (int64_t i = 0; i < rows; i++)
        assert_true(floats_of(values)[64 * i + 63] == sums[i]);

    assert_ok(vh_client_publish(table->client, "topic", (const vh_variable *[]){table}, 1, NULL));
    assert_in_range(sim_disk_bytes(sim, 0), live_bytes, 2.3 * live_bytes);
    assert_ok(vh_variable_delete(table, 0));
    assert_true(sim_disk_bytes(sim, 0) > (size_t)live_bytes);
    assert_ok(vh_client_publish(table->client, "topic", NULL, 0, NULL));
    sim_sleep(sim, 2);
    assert_in_range(sim_disk_bytes(sim, 0), 0, 1000);
}

static void a_full_server_refuses_new_rows_and_keeps_serving_the_old(void **)
{
    g_autoptr(vh_sim) sim = sim_new(1, 1);
    g_autoptr(vh_variable) table =
        given_little_memory(sim, 1, (vh_table_settings){.admit_after = 1});
    int64_t rows = 0;
    while (scatter_all(table, VH_ASSIGN, id_range(rows, 2000), 1, 0) == VH_OK)
        assert_true((rows += 2000) < 200000);
    assert_fails(scatter_all(table, VH_ASSIGN, id_range(rows, 2000), 1, 0), VH_LIMIT,
                 "raise --memory");
    sim_crash(sim, 0, 0);
    assert_int_equal(size_of(table).rows, rows);
    assert_ok(scatter_all(table, VH_ADD, id_range(0, 2000), 1, 0));
    assert_fails(scatter_all(table, VH_ADD, id_range(0, 400000), 1, 0), VH_LIMIT, "fewer ids");
    g_autoptr(vh_tensor) ids = id_range(0, 2000);
    g_autoptr(vh_tensor) values = peeked(table, ids);
    assert_true(uniform_value(values) == 2);
    assert_ok(vh_table_remove(table, ids, 0));
    assert_ok(scatter_all(table, VH_ASSIGN, id_range(rows, 2000), 1, 0));
}

static void with_expiry_any_number_of_ids_pass_through_little_memory(void **)
{
    g_autoptr(vh_sim) sim = sim_new(1, 1);
    vh_table_settings settings = {.admit_after = 1, .expire_after_steps = 9};
    g_autoptr(vh_variable) table = given_little_memory(sim, 1, settings);
    for (int64_t step = 0; step < 200; step++)
        assert_ok(scatter_all(table, VH_PUSH, id_range(2000 * step, 2000), 1, VH_NO_WAIT));
    assert_ok(vh_client_flush(table->client));
    assert_int_equal(size_of(table).rows, 10 * 2000);
    assert_in_range(sim_disk_bytes(sim, 0), 0, 2 << 20);
}

static void a_call_larger_than_any_message_is_applied_whole(void **)
{
    g_autoptr(vh_sim) sim = sim_new(2, 1);
    g_autoptr(vh_variable) table = given_table(sim_connect(sim), "t", VH_MAX_TABLE_DIM, NULL,
                                               (vh_table_settings){.admit_after = 1});
    assert_ok(scatter_all(table, VH_ASSIGN, id_range(0, 150), 5, 0));
    g_autoptr(vh_tensor) ids = id_range(0, 150);
    g_autoptr(vh_tensor) values = NULL;
    assert_ok(vh_variable_gather(table, ids, &values));
    assert_true(uniform_value(values) == 5);
}

static void a_create_names_what_differs_from_the_stored_table(void **)
{
    g_autoptr(vh_sim) sim = sim_new(2, 1);
    vh_client *client = sim_connect(sim);
    vh_table_settings settings = vh_table_defaults();
    vh_variable_free(given_table(client, "t", 4, NULL, settings));
    vh_variable_free(given_table(client, "t", 4, NULL, settings));
    vh_variable_free(given_variable(client, "w", 4, 1));
    vh_variable_spec spec = {"t", VH_FLOAT32, *VH_SHAPE(0, 5), .table = &settings};
    assert_fails(vh_client_create(client, &spec, NULL, 0, NULL), VH_MISMATCH, "dim is 4, not 5");
    spec.shape.dims[1] = 4;
    settings.admit_after = 3;
    assert_fails(vh_client_create(client, &spec, NULL, 0, NULL), VH_MISMATCH,
                 "admit_after=1, not 3");
    spec.name = "w";
    assert_fails(vh_client_create(client, &spec, NULL, 0, NULL), VH_MISMATCH, "it is not a table");
    settings.max_rows = 1;
    assert_fails(vh_client_create(client, &spec, NULL, 0, NULL), VH_INVALID_ARGUMENT, "2 servers");
    spec = (vh_variable_spec){"t", VH_FLOAT32, *VH_SHAPE(0, 4)};
    assert_fails(vh_client_create(client, &spec, NULL, 0, NULL), VH_MISMATCH, "it is a table");

    for (unsigned flags = 0; flags <= VH_WITH_TABLES; flags += VH_WITH_TABLES) {
        vh_variable_list list;
        assert_ok(vh_client_list(client, "", flags, &list));
        assert_int_equal(list.count, flags ? 2 : 1);
        vh_variable_list_clear(&list);
    }
}

static void wrong_calls_are_refused_by_name(void **)
{
    g_autoptr(vh_sim) sim = sim_new(2, 1);
    g_autoptr(vh_variable) table = given_table(sim_connect(sim), "t", 4, NULL, vh_table_defaults());
    g_autoptr(vh_tensor) ids = IDS(1, 2, 3);
    g_autoptr(vh_tensor) rows = filled_with(1, VH_SHAPE(3, 5));
    g_autoptr(vh_tensor) falling = IDS(0, 2, 1);
    vh_tensor *value = NULL;
    assert_fails(vh_variable_read(table, &value), VH_INVALID_ARGUMENT, "only by their ids");
    assert_fails(vh_variable_assign(table, rows, 0), VH_INVALID_ARGUMENT, "'t' is a table");
    assert_fails(vh_variable_gather(table, rows, &value), VH_INVALID_ARGUMENT, "int32 or int64");
    assert_fails(vh_variable_scatter(table, VH_ASSIGN, ids, rows, 0), VH_INVALID_ARGUMENT, "[3,4]");
    assert_fails(vh_variable_push(table, ids, rows, 0), VH_INVALID_ARGUMENT, "no optimizer");
    vh_read read = {table, .ids = ids, .bags = &(vh_bags){falling}};
    assert_fails(vh_client_read(table->client, &read, 1, 0), VH_INVALID_ARGUMENT, "1 follows 2");
    assert_fails(vh_table_settings_from_json("{\"sed\": 1}", &(vh_table_settings){0}),
                 VH_INVALID_ARGUMENT, "sed");
    assert_int_equal(size_of(table).rows, 0);

    assert_ok(vh_variable_delete(table, 0));
    assert_fails(vh_variable_gather(table, ids, &value), VH_NOT_FOUND, "table 't'");
    assert_fails(vh_table_count(table, &(vh_table_size){0}), VH_NOT_FOUND, "table 't'");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_optimizer_gives_the_bits_that_it_gives_a_variable),
        cmocka_unit_test(first_values_have_their_distribution_and_depend_only_on_seed_and_id),
        cmocka_unit_test(bags_are_pooled_and_their_gradients_spread),
        cmocka_unit_test(rows_expire_by_seconds_and_a_replay_expires_the_same),
        cmocka_unit_test(compaction_keeps_the_disk_small_and_deleting_frees_it),
        cmocka_unit_test(a_full_server_refuses_new_rows_and_keeps_serving_the_old),
        cmocka_unit_test(with_expiry_any_number_of_ids_pass_through_little_memory),
        cmocka_unit_test(a_call_larger_than_any_message_is_applied_whole),
        cmocka_unit_test(a_create_names_what_differs_from_the_stored_table),
        cmocka_unit_test(wrong_calls_are_refused_by_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
