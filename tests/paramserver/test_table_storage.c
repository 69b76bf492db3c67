/* Tables in a real data file, and the memory that a server may take. */
#include <glib/gstdio.h>

#include "paramserver/memory.h"
#include "tests/support/tables.h"
#include "varhold/check.h"

enum {
    DIM = 256,
    ROWS = 50000,
    BATCH = 2000
};

static vh_client *opened(const char *dir)
{
    vh_client *client;
    vh_client_options options = {sizeof options, .memory = VH_LEAST_MEMORY};
    assert_ok(vh_client_open(dir, &options, &client));
    return client;
}

/* Each batch of rows holds its first id, plus a half. */
static void given_a_store(const char *dir, int64_t rows)
{
    vh_client *client = opened(dir);
    g_autoptr(vh_variable) table = given_table(client, "t", DIM, NULL, vh_table_defaults());
    g_autoptr(vh_variable) other = given_table(client, "other", DIM, NULL, vh_table_defaults());
    see(other, IDS(1));
    for (int64_t first = 0; first < rows; first += BATCH)
        assert_ok(
            scatter_all(table, VH_ASSIGN, id_range(first, BATCH), (float)first + 0.5F, VH_NO_WAIT));
    assert_ok(vh_client_close(client));
}

static void rows_beyond_memory_come_back_from_the_file(void **state)
{
    given_a_store(*state, ROWS);
    vh_client *client = opened(*state);
    g_autoptr(vh_variable) table = found(client, "t");
    assert_int_equal(size_of(table).rows, ROWS);
    for (int64_t first = 0; first < ROWS; first += BATCH)
        assert_ok(scatter_all(table, VH_ADD, id_range(first, BATCH), 1, VH_NO_WAIT));
    for (int64_t first = 0; first < ROWS; first += BATCH) {
        g_autoptr(vh_tensor) ids = id_range(first, BATCH);
        g_autoptr(vh_tensor) values = peeked(table, ids);
        assert_true(uniform_value(values) == (float)first + 1.5F);
    }
    assert_ok(vh_client_close(client));
}

/* Changes a bit of the first row, wherever the file has a copy of it. */
static void damage_first_row(const char *dir)
{
    g_autofree char *path = g_build_filename(dir, "data.mdb", NULL);
    g_autofree char *bytes = NULL;
    size_t size;
    assert_true(g_file_get_contents(path, &bytes, &size, NULL));
    const int64_t first_ids[] = {0, 1, 2, 3};
    const float halves[] = {0.5F, 0.5F};
    char *end = bytes + size, *list = bytes;
    while ((list = memmem(list + 1, end - list - 1, first_ids, sizeof first_ids))) {
        char *row = memmem(list, end - list, halves, sizeof halves);
        if (row)
            row[0] ^= 1;
    }
    assert_true(g_file_set_contents(path, bytes, (gssize)size, NULL));
}

static void a_damaged_row_is_refused_and_the_others_are_served(void **state)
{
    g_autofree char *dir = g_build_filename(*state, "store", NULL);
    given_a_store(dir, BATCH);
    damage_first_row(dir);
    g_autofree char *salvaged = g_build_filename(*state, "salvaged", NULL);
    vh_check_report report;
    assert_ok(vh_store_check(dir, salvaged, &report));
    assert_true(g_strv_equal((const char **)report.variables, (const char *[]){"t", NULL}));
    vh_check_report_clear(&report);
    vh_client *rescuer = opened(salvaged);
    g_autoptr(vh_variable) other = found(rescuer, "other");
    assert_int_equal(size_of(other).rows, 1);
    assert_ok(vh_client_close(rescuer));

    vh_client *client = opened(dir);
    g_autoptr(vh_variable) table = found(client, "t");
    g_autoptr(vh_tensor) first = IDS(0);
    vh_read read = {table, .ids = first, .read_only = true};
    assert_fails(vh_client_read(client, &read, 1, 0), VH_CORRUPT, "table 't'");
    assert_fails(scatter_all(table, VH_ADD, IDS(1, 0), 1, 0), VH_CORRUPT, "checksum of a row");
    g_autoptr(vh_tensor) rest = id_range(1, BATCH - 1);
    g_autoptr(vh_tensor) values = peeked(table, rest);
    assert_true(uniform_value(values) == 0.5F);
    assert_ok(vh_table_remove(table, first, 0));
    assert_ok(scatter_all(table, VH_ADD, IDS(1, 0), 1, 0));
    assert_ok(vh_client_close(client));
}

static void sizes_of_memory_are_read_as_people_type_them(void **)
{
    const char *spellings[] = {"1.5G", "1536m", " 1.5 GiB ", "1.5gb", "1.5Gi", "1610612736"};
    size_t bytes;
    for (size_t i = 0; i < G_N_ELEMENTS(spellings); i++) {
        assert_ok(vh_memory_parse(spellings[i], &bytes));
        assert_int_equal(bytes, (size_t)3 << 29);
    }
    assert_fails(vh_memory_parse("3", &bytes), VH_INVALID_ARGUMENT, "at least 64M");
    assert_fails(vh_memory_parse("-3G", &bytes), VH_INVALID_ARGUMENT, "'-3G' is no size");
    assert_fails(vh_memory_parse("1,5G", &bytes), VH_INVALID_ARGUMENT, "is no size");
}

static void write_under(const char *root, const char *name, const char *text)
{
    g_autofree char *path = g_build_filename(root, name, NULL);
    g_autofree char *folder = g_path_get_dirname(path);
    assert_int_equal(g_mkdir_with_parents(folder, 0700), 0);
    assert_true(g_file_set_contents(path, text, -1, NULL));
}

static void the_lowest_limit_of_the_cgroup_and_its_parents_counts(void **state)
{
    assert_int_equal(vh_cgroup_memory(*state), SIZE_MAX);
    write_under(*state, "proc/self/cgroup", "0::/job/step\n");
    write_under(*state, "sys/fs/cgroup/job/step/memory.max", "max\n");
    assert_int_equal(vh_cgroup_memory(*state), SIZE_MAX);
    write_under(*state, "sys/fs/cgroup/job/memory.max", "5000\n");
    assert_int_equal(vh_cgroup_memory(*state), 5000);

    write_under(*state, "proc/self/cgroup", "5:cpu:/job\n4:memory:/docker/unseen\n");
    write_under(*state, "sys/fs/cgroup/memory/memory.limit_in_bytes", "7000\n");
    assert_int_equal(vh_cgroup_memory(*state), 7000);
}

static int set_up(void **state)
{
    *state = make_scratch();
    return 0;
}

static int tear_down(void **state)
{
    remove_scratch(*state);
    return 0;
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(rows_beyond_memory_come_back_from_the_file),
        TEST(a_damaged_row_is_refused_and_the_others_are_served),
        TEST(sizes_of_memory_are_read_as_people_type_them),
        TEST(the_lowest_limit_of_the_cgroup_and_its_parents_counts),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
