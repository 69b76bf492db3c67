/* Tables in checkpoints. */
#include "tests/support/files.h"
#include "tests/support/sim.h"
#include "tests/support/store.h"

#include "varhold/table.h"

#define SAVE(...) (&(vh_save_options){sizeof(vh_save_options), __VA_ARGS__})
#define RESTORE(...) (&(vh_restore_options){sizeof(vh_restore_options), __VA_ARGS__})
#define DIM 3
#define BATCH 40

static const char *const paths[] = {"c", "c.safetensors", "c.safetensors.index.json", "c.npz"};

static vh_variable *given_table(vh_client *client, const char *name, int64_t dim,
                                vh_table_settings settings, const vh_optimizer *optimizer)
{
    vh_variable_spec spec = {name, VH_FLOAT32, *VH_SHAPE(0, dim), .optimizer = optimizer,
                             .table = &settings};
    vh_variable *table;
    assert_ok(vh_client_create(client, &spec, NULL, 0, &table));
    return table;
}

/* Spread over all of int64. */
static int64_t id_number(uint64_t number)
{
    return (int64_t)(number * 0x9e3779b97f4a7c15U);
}

static vh_tensor *first_ids(int64_t count)
{
    vh_tensor *ids;
    assert_ok(vh_tensor_new(VH_INT64, VH_SHAPE(count), &ids));
    for (int64_t i = 0; i < count; i++)
        ((int64_t *)vh_tensor_data(ids))[i] = id_number(i);
    return ids;
}

static void set_rows(const vh_variable *table, int64_t count, float value)
{
    g_autoptr(vh_tensor) ids = first_ids(count);
    g_autoptr(vh_tensor) rows = filled_with(value, VH_SHAPE(count, table->shape.dims[1]));
    assert_ok(vh_variable_scatter(table, VH_ASSIGN, ids, rows, 0));
}

static vh_table_size size_of(const vh_variable *table)
{
    vh_table_size size;
    assert_ok(vh_table_count(table, &size));
    return size;
}

/* For a table that set_rows() filled: its number of rows, all of which must hold that number. */
static float rows_and_value(vh_client *client, const char *name)
{
    g_autoptr(vh_variable) table = found(client, name);
    uint64_t count = size_of(table).rows;
    g_autoptr(vh_tensor) ids = first_ids((int64_t)count);
    g_autoptr(vh_tensor) rows = NULL;
    assert_ok(vh_variable_gather(table, ids, &rows));
    assert_true(uniform_value(rows) == (float)count);
    return (float)count;
}

/* Gives a checksum of all that it gathers, on which its gradients depend too. */
static char *train(vh_client *client, int first, int end)
{
    g_autoptr(vh_variable) table = found(client, "users");
    g_autoptr(GChecksum) seen = g_checksum_new(G_CHECKSUM_MD5);
    for (int step = first; step < end; step++) {
        g_autoptr(GRand) dice = g_rand_new_with_seed(step);
        int64_t drawn[BATCH];
        for (int i = 0; i < BATCH; i++)
            drawn[i] = id_number(g_rand_int_range(dice, 0, 1 + g_rand_int_range(dice, 0, 300)));
        g_autoptr(vh_tensor) ids = tensor_of(VH_INT64, VH_SHAPE(BATCH), drawn);
        g_autoptr(vh_tensor) rows = NULL;
        assert_ok(vh_variable_gather(table, ids, &rows));
        g_checksum_update(seen, vh_tensor_data(rows), (gssize)vh_tensor_bytes(rows));
        for (int i = 0; i < BATCH * DIM; i++)
            ((float *)vh_tensor_data(rows))[i] += (float)g_rand_double_range(dice, -1, 1);
        assert_ok(vh_variable_push(table, ids, rows, VH_NO_WAIT));
    }
    return g_strdup(g_checksum_get_string(seen));
}

static int64_t count_differences(const char *path, const char *other_path)
{
    g_autoptr(vh_checkpoint) a = NULL;
    g_autoptr(vh_checkpoint) b = NULL;
    assert_ok(vh_checkpoint_open(path, &a));
    assert_ok(vh_checkpoint_open(other_path, &b));
    assert_int_equal(vh_checkpoint_count(a), vh_checkpoint_count(b));
    int64_t count = 0;
    for (size_t i = 0; i < vh_checkpoint_count(a); i++) {
        vh_difference difference;
        assert_ok(vh_checkpoint_compare(a, b, vh_checkpoint_at(a, i)->name, &difference));
        count += difference.count;
    }
    return count;
}

static void training_goes_on_with_the_same_bits_on_other_servers(void **)
{
    for (vh_optimizer_kind kind = VH_SGD; kind < VH_OPTIMIZER_KIND_COUNT; kind++) {
        const char *path = paths[kind % G_N_ELEMENTS(paths)];
        g_autoptr(vh_sim) first = sim_new(2, kind);
        vh_client *client = sim_connect(first);
        vh_optimizer optimizer = vh_optimizer_defaults(kind);
        vh_table_settings settings = vh_table_defaults();
        settings.seed = INT64_MIN + kind;
        settings.admit_after = kind % 3 ? 3 : 1;
        settings.expire_after_steps = kind % 2 ? 6 : 0;
        g_autoptr(vh_variable) table = given_table(client, "users", DIM, settings, &optimizer);
        g_free(train(client, 0, 20));
        assert_ok(vh_variable_set_learning_rate(table, 0.25, 0));
        vh_table_size saved = size_of(table);
        assert_true(saved.rows > 20 && (saved.candidates > 20) == (settings.admit_after > 1));
        assert_ok(vh_client_save(client, path, NULL, NULL));
        g_autofree char *unmoved = train(client, 20, 40);
        assert_ok(vh_client_save(client, "unmoved", NULL, NULL));

        for (int servers = 1; servers <= 3; servers += 2) {
            g_autoptr(vh_sim) second = sim_new(servers, kind);
            vh_client *other = sim_connect(second);
            assert_ok(vh_client_restore(other, path, NULL, NULL));
            g_autofree char *moved = train(other, 20, 40);
            assert_string_equal(moved, unmoved);
            assert_ok(vh_client_save(other, "moved", NULL, NULL));
            assert_int_equal(count_differences("unmoved", "moved"), 0);
        }
    }
}

static void a_table_of_many_pages_and_an_empty_one_come_back_from_every_format(void **)
{
    enum {
        ROWS = 9000,
        WIDE = 256
    };
    g_autoptr(vh_sim) sim = sim_new(2, 1);
    vh_client *client = sim_connect(sim);
    g_autoptr(vh_variable) large = given_table(client, "large", WIDE, vh_table_defaults(), NULL);
    vh_variable_free(given_table(client, "empty", 1, vh_table_defaults(), NULL));
    g_autoptr(vh_tensor) ids = first_ids(ROWS);
    g_autoptr(vh_tensor) want = random_tensor(sim_dice(sim), VH_FLOAT32, VH_SHAPE(ROWS, WIDE));
    assert_ok(vh_variable_scatter(large, VH_ASSIGN, ids, want, 0));
    for (size_t i = 0; i < G_N_ELEMENTS(paths); i++) {
        g_autoptr(vh_sim) second = sim_new(3, 1);
        vh_client *other = sim_connect(second);
        assert_ok(vh_client_save(client, paths[i], NULL, NULL));
        assert_ok(vh_client_restore(other, paths[i], NULL, NULL));
        g_autoptr(vh_variable) restored = found(other, "large");
        g_autoptr(vh_variable) empty = found(other, "empty");
        g_autoptr(vh_tensor) got = NULL;
        assert_true(size_of(restored).rows == ROWS && size_of(empty).rows == 0);
        assert_ok(vh_variable_gather(restored, ids, &got));
        assert_tensor_equal(got, want);
    }
}

/* A table of `count` rows and a variable, which all hold that number. */
static void given_both(vh_client *client, int count)
{
    g_autoptr(vh_variable) table = given_table(client, "t", DIM, vh_table_defaults(), NULL);
    g_autoptr(vh_variable) w = given_variable(client, "w", 6, vh_client_shard_count(client));
    set_rows(table, count, (float)count);
    assert_ok(assign_to_all(w, (float)count, 0));
}

static float value_of_both(vh_client *client)
{
    g_autoptr(vh_variable) w = found(client, "w");
    assert_true(value_of(w) == rows_and_value(client, "t"));
    return value_of(w);
}

static void given_saved(const char *path, int count)
{
    g_autoptr(vh_sim) sim = sim_new(2, 1);
    vh_client *client = sim_connect(sim);
    given_both(client, count);
    assert_ok(vh_client_save(client, path, NULL, NULL));
}

static void a_restore_whose_client_dies_takes_table_and_variable_or_neither(void **)
{
    given_saved("c", 20);
    int outcomes[2] = {0};
    for (int messages = 0; outcomes[1] < 3; messages++) {
        g_autoptr(vh_sim) sim = sim_new(3, messages);
        vh_client *survivor = sim_connect(sim), *doomed = sim_connect(sim);
        given_both(survivor, 50);
        sim_kill_after(sim, doomed, messages);
        vh_status status = vh_client_restore(doomed, "c", NULL, NULL);
        float value = value_of_both(survivor);
        assert_true(value == 20 || (value == 50 && status != VH_OK));
        outcomes[value == 20]++;
    }
    assert_true(outcomes[0] > 5);
}

static void damage_in_any_column_changes_nothing(void **)
{
    g_autoptr(vh_sim) sim = sim_new(2, 1);
    vh_client *client = sim_connect(sim);
    given_both(client, 50);
    const char *const files[] = {"c.data-00000-of-00001", "c.safetensors", NULL, "c.npz"};
    const int64_t id = id_number(7);
    const float row[DIM] = {20, 20, 20};
    for (size_t i = 0; i < 2 * G_N_ELEMENTS(files); i++) {
        if (!files[i / 2])
            continue;
        given_saved(paths[i / 2], 20);
        size_t size;
        g_autofree char *bytes = contents_of(files[i / 2], &size);
        *(char *)(i % 2 ? memmem(bytes, size, row, sizeof row)
                        : memmem(bytes, size, &id, sizeof id)) ^= 1;
        given_bytes(files[i / 2], bytes, size);
        assert_fails(vh_client_restore(client, paths[i / 2], NULL, NULL), VH_CORRUPT,
                     i % 2 ? "t/values" : "t/ids");
        assert_true(value_of_both(client) == 50);
    }
}

static void grow(vh_sim *sim, void *stop)
{
    vh_client *client = sim_connect(sim);
    g_autoptr(vh_variable) table = found(client, "t");
    g_autoptr(vh_variable) w = found(client, "w");
    for (int count = 2; !*(bool *)stop; count++) {
        g_autoptr(vh_tensor) ids = first_ids(count);
        g_autoptr(vh_tensor) value = filled_with((float)count, VH_SCALAR);
        vh_update updates[] = {{VH_ASSIGN, {table}, value, ids}, {VH_ASSIGN, {w}, value}};
        assert_ok(vh_client_update(client, updates, 2, NULL, 0));
    }
}

static void save_often(vh_sim *sim, void *stop)
{
    vh_client *client = sim_connect(sim);
    for (int number = 0; number < 8; number++)
        assert_ok(vh_client_save_numbered(client, "c", number, 0, NULL, NULL));
    *(bool *)stop = true;
}

static void a_save_has_table_and_variable_at_one_cut(void **)
{
    g_autoptr(vh_sim) sim = sim_new(3, 1);
    vh_client *client = sim_connect(sim);
    bool stop = false;
    given_both(client, 1);
    sim_run(sim, (sim_actor[]){{grow, &stop}, {save_often, &stop}}, 2);
    float values[8];
    for (int number = 0; number < 8; number++) {
        g_autofree char *path = g_strdup_printf("c-%d", number);
        assert_ok(vh_client_restore(client, path, NULL, NULL));
        values[number] = value_of_both(client);
    }
    assert_true(values[7] > values[0]);
}

static void a_table_is_picked_renamed_and_matched_as_one_variable(void **)
{
    g_autoptr(vh_sim) sim = sim_new(2, 1);
    vh_client *client = sim_connect(sim);
    given_both(client, 20);
    vh_variable_free(given_variable(client, "t/bias", 2, 0));
    vh_checkpoint_report report;
    assert_ok(vh_client_save(client, "c", NULL, &report));
    assert_int_equal(report.variables, 3);
    vh_checkpoint_report_clear(&report);

    const char *const only_t[] = {"t", NULL};
    assert_ok(
        vh_client_restore(client, "c", RESTORE(only_t, &(vh_rename){"t", "u"}, 1, "s"), &report));
    assert_true(report.variables == 1 && g_strv_length(report.extra) == 1);
    vh_checkpoint_report_clear(&report);
    assert_true(rows_and_value(client, "s/u") == 20);
    assert_ok(vh_client_save(client, "part", SAVE("s"), NULL));
    assert_fails(vh_client_restore(client, "part", RESTORE(.strict = true), NULL), VH_MISMATCH,
                 "'s/u'");

    vh_restore_options over_w = {sizeof over_w, only_t, &(vh_rename){"t", "w"}, 1};
    assert_fails(vh_client_restore(client, "c", &over_w, NULL), VH_MISMATCH,
                 "float32 [6] in the store, but a table of float32 rows of 3");
    over_w.replace = true;
    assert_ok(vh_client_restore(client, "c", &over_w, NULL));
    assert_true(rows_and_value(client, "w") == 20);

    vh_variable_free(given_variable(client, "clash/ids", 2, 0));
    vh_variable_free(given_table(client, "clash", 1, vh_table_defaults(), NULL));
    assert_fails(vh_client_save(client, "c", NULL, NULL), VH_UNSUPPORTED, "'clash/ids'");
}

static void handles_to_a_table_see_what_is_restored_over_it(void **)
{
    given_saved("c", 20);
    g_autoptr(vh_sim) sim = sim_new(3, 1);
    given_both(sim_connect(sim), 50);
    g_autoptr(vh_variable) table = found(sim_connect(sim), "t");
    assert_ok(vh_client_restore(sim_connect(sim), "c", NULL, NULL));
    assert_int_equal(size_of(table).rows, 20);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        test_in_folder(training_goes_on_with_the_same_bits_on_other_servers),
        test_in_folder(a_table_of_many_pages_and_an_empty_one_come_back_from_every_format),
        test_in_folder(a_restore_whose_client_dies_takes_table_and_variable_or_neither),
        test_in_folder(damage_in_any_column_changes_nothing),
        test_in_folder(a_save_has_table_and_variable_at_one_cut),
        test_in_folder(a_table_is_picked_renamed_and_matched_as_one_variable),
        test_in_folder(handles_to_a_table_see_what_is_restored_over_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
