/* Promise 7: whatever happens to a store's files, it gives the right values or says what it lost.
 */
#include "tests/support/files.h"
#include "tests/support/process.h"
#include "tests/support/seeds.h"
#include "tests/support/store.h"

#include <glib/gstdio.h>

#include "varhold/check.h"
#include "varhold/server.h"
#include "varhold/snapshot.h"
#include "varhold/table.h"

#define SHARDS 2
#define SMALL_VARIABLES 120
#define VARIABLES (SMALL_VARIABLES + 4)
#define TABLE_ROWS 300 /* Enough to fill a segment on each shard. */
#define TABLE_DIM 512
#define PAGE 4096
#define PATCHED 4321.5F

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(vh_check_report, vh_check_report_clear)
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(vh_variable_list, vh_variable_list_clear)

static const char *const data_files[SHARDS] = {"store/shard-0/data.mdb", "store/shard-1/data.mdb"};

/* One store, as its files were at two moments, and what it held at the second. */
static struct {
    GBytes *early[SHARDS], *late[SHARDS];
    GHashTable *values;
} original;

static vh_tensor *first_ids(int64_t count)
{
    int64_t ids[TABLE_ROWS];
    for (int i = 0; i < TABLE_ROWS; i++)
        ids[i] = i;
    return tensor_of(VH_INT64, VH_SHAPE(count), ids);
}

/* A table's rows are checked only as they are read. */
static void add_value(GHashTable *values, const char *prefix, const vh_variable *variable)
{
    g_autoptr(vh_tensor) ids = vh_variable_table(variable) ? first_ids(TABLE_ROWS) : NULL;
    vh_read read = {variable, .ids = ids, .read_only = ids != NULL};
    vh_status status = vh_client_read(variable->client, &read, 1, VH_PER_SERVER);
    if (ids && status != VH_OK) {
        assert_fails(status, VH_CORRUPT, "'table'");
        return;
    }
    assert_ok(status);
    vh_tensor *value = read.value;
    g_hash_table_insert(values, g_strconcat(prefix, vh_variable_name(variable), NULL), value);
}

static GHashTable *values_in(const char *dir)
{
    GHashTable *values =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)vh_tensor_free);
    vh_client *client = open_store(dir);
    g_auto(vh_variable_list) list;
    assert_ok(vh_client_list(client, "", VH_WITH_TABLES, &list));
    for (size_t i = 0; i < list.count; i++) {
        add_value(values, "", list.items[i]);
        const char *name;
        for (int k = 0; (name = vh_variable_slot_name(list.items[i], k)); k++) {
            g_autoptr(vh_variable) slot = NULL;
            assert_ok(vh_variable_slot(list.items[i], name, &slot));
            add_value(values, "", slot);
        }
    }
    vh_snapshot *version;
    if (vh_client_watch(client, "topic", 0, 0, &version) == VH_OK) {
        for (size_t i = 0; i < vh_snapshot_variables(version)->count; i++)
            add_value(values, "topic/", vh_snapshot_variables(version)->items[i]);
        vh_snapshot_free(version);
    }
    assert_ok(vh_client_close(client));
    return values;
}

static void change_everything(vh_client *client, int round)
{
    g_auto(vh_variable_list) small;
    assert_ok(vh_client_list(client, "layer", 0, &small));
    for (size_t i = 0; i < small.count; i++)
        assert_ok(add_to_all(small.items[i], (float)(i + round), VH_NO_WAIT));
    g_autoptr(vh_variable) dense = found(client, "dense");
    g_autoptr(vh_variable) rows = found(client, "rows");
    g_autoptr(vh_variable) trained = found(client, "trained");
    g_autoptr(vh_tensor) ids = tensor_of(VH_INT32, VH_SHAPE(2), (int[]){round, 999 - round});
    g_autoptr(vh_tensor) patch = filled_with(PATCHED, VH_SHAPE(2, 16));
    g_autoptr(vh_tensor) gradient = filled_with(0.5F, VH_SHAPE(2, 16));
    assert_ok(add_to_all(dense, 1, 0));
    assert_ok(vh_variable_scatter(rows, VH_ASSIGN, ids, patch, 0));
    assert_ok(vh_variable_push(trained, ids, gradient, 0));
    g_autoptr(vh_variable) table = found(client, "table");
    g_autoptr(vh_tensor) some = first_ids(round == 0 ? TABLE_ROWS : 2);
    g_autoptr(vh_tensor) halves = filled_with(0.5F, VH_SHAPE(vh_tensor_count(some), TABLE_DIM));
    assert_ok(vh_variable_scatter(table, VH_ADD, some, halves, 0));
    assert_ok(vh_client_publish(client, "topic", (const vh_variable *[]){small.items[0]}, 1, NULL));
}

static void work_and_keep_files(int first_round, GBytes **files)
{
    vh_client *client = open_store("store");
    for (int round = first_round; round < first_round + 3; round++)
        change_everything(client, round);
    assert_ok(vh_client_close(client));
    for (int i = 0; i < SHARDS; i++) {
        size_t size;
        char *bytes = contents_of(data_files[i], &size);
        files[i] = g_bytes_new_take(bytes, size);
    }
}

static int make_store(void **state)
{
    assert_int_equal(enter_scratch(state), 0);
    g_auto(GStrv) dirs = NULL;
    assert_ok(vh_store_shards("store", SHARDS, &dirs));
    vh_client *client = open_store("store");
    vh_optimizer adam = vh_optimizer_defaults(VH_ADAM);
    given_layers(client, SMALL_VARIABLES);
    vh_variable_free(given_variable(client, "dense", 10000, SHARDS));
    vh_variable_spec spec = {"rows", VH_FLOAT32, {2, {1000, 16}}, {SHARDS}};
    assert_ok(vh_client_create(client, &spec, NULL, 0, NULL));
    spec.name = "trained";
    spec.optimizer = &adam;
    assert_ok(vh_client_create(client, &spec, NULL, 0, NULL));
    vh_table_settings settings = vh_table_defaults();
    spec = (vh_variable_spec){"table", VH_FLOAT32, {2, {0, TABLE_DIM}}, .table = &settings};
    assert_ok(vh_client_create(client, &spec, NULL, 0, NULL));
    assert_ok(vh_client_close(client));
    work_and_keep_files(0, original.early);
    work_and_keep_files(3, original.late);
    original.values = values_in("store");
    return 0;
}

static int remove_store(void **state)
{
    for (int i = 0; i < SHARDS; i++) {
        g_bytes_unref(original.early[i]);
        g_bytes_unref(original.late[i]);
    }
    g_hash_table_unref(original.values);
    return leave_scratch(state);
}

static void put_back(int shard, GBytes *file)
{
    given_bytes(data_files[shard], g_bytes_get_data(file, NULL), g_bytes_get_size(file));
}

static int mend_store(void **)
{
    for (int i = 0; i < SHARDS; i++)
        put_back(i, original.late[i]);
    if (g_file_test("rescued", G_FILE_TEST_EXISTS))
        remove_scratch(g_strdup("rescued"));
    return 0;
}

/* Fails the test on a wrong value, and gives how many of the original values are missing. */
static guint count_missing(const char *dir)
{
    g_autoptr(GHashTable) values = values_in(dir);
    GHashTableIter each;
    g_hash_table_iter_init(&each, values);
    for (void *name, *value; g_hash_table_iter_next(&each, &name, &value);) {
        if (!vh_tensor_equal(value, g_hash_table_lookup(original.values, name)))
            fail_msg("'%s' has a wrong value", (char *)name);
    }
    return g_hash_table_size(original.values) - g_hash_table_size(values);
}

static void assert_whole(const char *dir, size_t variables)
{
    g_auto(vh_check_report) report;
    assert_ok(vh_store_check(dir, NULL, &report));
    assert_null(report.faults[0]);
    assert_int_equal(report.whole_variables, variables);
}

/* A page of LMDB's tree, as far as its head tells. */
static size_t random_tree_page(GRand *dice, const uint8_t *file, size_t size)
{
    for (;;) {
        size_t page = g_rand_int_range(dice, 2, (int)(size / PAGE));
        const uint8_t *head = file + page * PAGE;
        if (memcmp(head, &page, 8) == 0 && head[10] <= 4)
            return page * PAGE;
    }
}

/* Most of a file is values or unused, so this aims at LMDB's own structures. */
static size_t random_place(GRand *dice, const uint8_t *file, size_t size)
{
    size_t page = random_tree_page(dice, file, size);
    switch (g_rand_int_range(dice, 0, 6)) {
    case 0:
        return g_rand_int_range(dice, 0, 2) * PAGE + g_rand_int_range(dice, 0, 152);
    case 1:
        return page + g_rand_int_range(dice, 0, 40);
    case 2:
        return page + PAGE - g_rand_int_range(dice, 1, 100);
    case 3:
        return g_rand_int_range(dice, 0, (int)size);
    default:
        return page + g_rand_int_range(dice, 0, PAGE);
    }
}

static size_t corrupt(GRand *dice, uint8_t *file, size_t size, GBytes *early)
{
    size_t at = random_place(dice, file, size), page = at / PAGE * PAGE;
    size_t run = g_rand_int_range(dice, 1, 64);
    switch (g_rand_int_range(dice, 0, 12)) {
    case 0:
        return at;
    case 1:
        memset(file + page, 0, MIN(PAGE, size - page));
        break;
    case 2: /* A write that went to the wrong place. */
        memmove(file + page, file + random_tree_page(dice, file, size), MIN(PAGE, size - page));
        break;
    case 3: /* A write that was lost. */
        if (early && page + PAGE <= g_bytes_get_size(early))
            memcpy(file + page, (char *)g_bytes_get_data(early, NULL) + page, PAGE);
        break;
    case 4:
    case 5:
        for (size_t i = at; i < MIN(at + run, size); i++)
            file[i] = g_rand_int(dice);
        break;
    default:
        file[at] ^= 1 << g_rand_int_range(dice, 0, 8);
    }
    return size;
}

static int corrupt_a_shard(GRand *dice)
{
    int shard = g_rand_int_range(dice, 0, SHARDS);
    size_t size;
    const void *whole = g_bytes_get_data(original.late[shard], &size);
    for (;;) {
        g_autofree uint8_t *file = g_memdup2(whole, size);
        size_t left = size;
        /* Only the sum of all checksums shows a lost write, so that must come alone. */
        bool alone = g_rand_int_range(dice, 0, 4) > 0;
        for (int count = alone ? 1 : 4; count > 0 && left == size; count--)
            left = corrupt(dice, file, size, alone ? original.early[shard] : NULL);
        if (left != size || memcmp(file, whole, size) != 0) {
            given_bytes(data_files[shard], file, left);
            return shard;
        }
    }
}

static void assert_refused_or_right(const char *shard)
{
    vh_client *client;
    vh_status status = vh_client_open("store", NULL, &client);
    if (status != VH_OK) {
        assert_fails(status, VH_CORRUPT, shard);
        return;
    }
    assert_ok(vh_client_close(client));
    assert_in_range(count_missing("store"), 0, 1);
}

static void no_corruption_gives_a_wrong_value_or_a_crash(void **state)
{
    int harmless = 0, refused = 0, mostly_salvaged = 0;
    FOR_EACH_SEED (seed, 40) {
        g_autoptr(GRand) dice = g_rand_new_with_seed(seed);
        mend_store(state);
        g_autofree char *shard = g_path_get_dirname(data_files[corrupt_a_shard(dice)]);
        g_auto(vh_check_report) report;
        assert_ok(vh_store_check("store", "rescued", &report));
        assert_whole("rescued", report.whole_variables);
        guint missing = count_missing("rescued");

        if (report.faults[0]) {
            assert_non_null(strstr(report.faults[0], shard));
            assert_refused_or_right(shard);
            refused++;
            mostly_salvaged += missing < SMALL_VARIABLES / 4;
            continue;
        }
        /* What the check lets pass must also bear LMDB's writing to it. */
        assert_int_equal(missing + count_missing("store"), 0);
        vh_client *client = open_store("store");
        change_everything(client, 7);
        assert_ok(vh_client_close(client));
        assert_whole("store", VARIABLES);
        harmless++;
    }
    print_message("%d harmless; %d found, of which %d lost under a quarter\n", harmless, refused,
                  mostly_salvaged);
    assert_true(harmless > 0 && mostly_salvaged > 0);
}

/* Every copy, since all but one may be on pages that are free. */
static void flip_bits_in(int shard, const void *pattern, size_t length)
{
    size_t size;
    g_autofree char *file = contents_of(data_files[shard], &size);
    int flips = 0;
    for (char *at = file; (at = memmem(at, size - (at - file), pattern, length)); flips++)
        *at ^= 1;
    assert_true(flips > 0);
    given_bytes(data_files[shard], file, size);
}

static void assert_only_loss(const char *name)
{
    g_auto(vh_check_report) report;
    assert_ok(vh_store_check("store", "rescued", &report));
    assert_int_equal(g_strv_length(report.variables), 1);
    assert_string_equal(report.variables[0], name);
    assert_int_equal(count_missing("rescued"), 1);
}

static void a_damaged_chunk_costs_one_variable_which_the_error_names(void **)
{
    flip_bits_in(1, (float[]){6, 6, 6, 6}, 4 * sizeof(float));
    vh_client *client;
    assert_fails(vh_client_open("store", NULL, &client), VH_CORRUPT,
                 "affects the variable 'dense'");
    assert_fails(vh_client_open("store", NULL, &client), VH_CORRUPT, "'store/shard-1'");
    assert_only_loss("dense");
}

static void a_damaged_segment_costs_one_variable(void **)
{
    flip_bits_in(0, (float[]){PATCHED, PATCHED}, 2 * sizeof(float));
    assert_only_loss("rows");
}

static void a_lost_descriptor_is_named_by_its_parts(void **)
{
    vh_client *client = open_store("store");
    g_autoptr(vh_variable) layer = found(client, "layer77");
    assert_ok(vh_client_close(client));
    flip_bits_in(vh_variable_slice_shard(layer, 0), "vlayer77", 8);
    assert_only_loss("layer77");
}

static void a_shard_that_was_salvaged_alone_rejoins_its_cluster(void **)
{
    flip_bits_in(1, (float[]){6, 6, 6, 6}, 4 * sizeof(float));
    g_auto(vh_check_report) alone;
    g_auto(vh_check_report) running;
    assert_ok(vh_store_check("store/shard-1", "rescued", &alone));
    assert_int_equal(g_rename("rescued/data.mdb", data_files[1]), 0);

    vh_client *client = open_store("store");
    assert_ok(vh_client_check(client, &running));
    assert_true(g_strv_equal((const char *[]){"dense", NULL}, (const char **)running.variables));
    g_autoptr(vh_variable) dense = found(client, "dense");
    assert_fails(vh_variable_read(dense, &(vh_tensor *){NULL}), VH_NOT_FOUND, "'dense'");
    assert_ok(vh_variable_delete(dense, 0));
    assert_ok(vh_client_close(client));

    assert_int_equal(count_missing("store"), 1);
}

static void assert_shard_is_lost(const char *refusal, const char *finding)
{
    vh_client *client;
    g_auto(vh_check_report) report;
    assert_ok(vh_store_check("store", "rescued", &report));
    assert_fails(vh_client_open("store", NULL, &client), VH_CORRUPT, refusal);
    assert_non_null(strstr(report.faults[0], "shard-1"));
    assert_non_null(strstr(report.faults[0], finding));
    assert_true(g_strv_contains((const char **)report.variables, "dense"));
    assert_in_range(count_missing("rescued"), SMALL_VARIABLES / 4, 3 * SMALL_VARIABLES / 4);
}

static void a_shard_put_back_to_an_older_copy_is_found_out_by_the_other(void **)
{
    put_back(1, original.early[1]);
    assert_shard_is_lost("store/shard-1 was rolled back", "rolled back");
}

static void the_rest_outlives_an_emptied_shard(void **)
{
    given_file(data_files[1], "");
    assert_shard_is_lost("emptied", "empty");
}

static void the_rest_outlives_a_shard_that_another_clusters_has_replaced(void **)
{
    assert_ok(vh_client_close(open_store("other")));
    assert_int_equal(g_rename("other/data.mdb", data_files[1]), 0);
    assert_shard_is_lost("store/shard-1 is a shard of another cluster", "another cluster");
}

static void the_rest_outlives_a_shard_that_was_wiped_and_started_anew(void **)
{
    remove_scratch(g_strdup("store/shard-1"));
    vh_server *server;
    vh_server_options options = {sizeof options, "inproc://wiped"};
    assert_ok(vh_server_open("store/shard-1", &options, &server));
    vh_server_free(server);
    assert_shard_is_lost("store/shard-1 has an empty store", "wiped");
}

static void clients_that_have_seen_more_refuse_a_lone_shard_that_went_back(void **)
{
    test_cluster *cluster = cluster_start_at(1, "lone", "127.0.0.1");
    vh_client *writer = cluster_connect(cluster), *reader = cluster_connect(cluster);
    g_autoptr(vh_variable) written = given_variable(writer, "w", 4, 1);
    g_autoptr(vh_variable) read = found(reader, "w");
    run_command("cp lone/data.mdb old.mdb");
    assert_ok(add_to_all(written, 1, 0));
    assert_true(value_of(read) == 1);

    assert_int_equal(g_rename("old.mdb", "lone/data.mdb"), 0);
    cluster_restart(cluster, 0);

    assert_fails(vh_variable_read(read, &(vh_tensor *){NULL}), VH_CORRUPT, "rolled back");
    assert_fails(add_to_all(written, 1, 0), VH_CORRUPT, "rolled back");
    vh_client_free(writer);
    vh_client_free(reader);
    cluster_end(cluster);
}

static void shards_that_change_places_do_no_harm(void **)
{
    put_back(0, original.late[1]);
    put_back(1, original.late[0]);
    assert_whole("store", VARIABLES);
    assert_int_equal(count_missing("store"), 0);
}

int main(int argc, char **argv)
{
    cluster_serve_if_asked(argc, argv);
#define ON_THE_STORE(test) cmocka_unit_test_setup(test, mend_store)
    const struct CMUnitTest tests[] = {
        ON_THE_STORE(a_damaged_chunk_costs_one_variable_which_the_error_names),
        ON_THE_STORE(a_damaged_segment_costs_one_variable),
        ON_THE_STORE(a_lost_descriptor_is_named_by_its_parts),
        ON_THE_STORE(a_shard_that_was_salvaged_alone_rejoins_its_cluster),
        ON_THE_STORE(a_shard_put_back_to_an_older_copy_is_found_out_by_the_other),
        ON_THE_STORE(the_rest_outlives_an_emptied_shard),
        ON_THE_STORE(the_rest_outlives_a_shard_that_another_clusters_has_replaced),
        ON_THE_STORE(the_rest_outlives_a_shard_that_was_wiped_and_started_anew),
        ON_THE_STORE(clients_that_have_seen_more_refuse_a_lone_shard_that_went_back),
        ON_THE_STORE(shards_that_change_places_do_no_harm),
        ON_THE_STORE(no_corruption_gives_a_wrong_value_or_a_crash),
    };
    return cmocka_run_group_tests(tests, make_store, remove_store);
}
