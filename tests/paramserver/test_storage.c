/* Promise 7 on real files: what is damaged, foreign or in use is an error, never an empty store. */
#include "tests/support/store.h"

#include <glib/gstdio.h>
#include <unistd.h>

#include "varhold/server.h"

#define MARK 1234.5F

static int make_store(void **state)
{
    char *dir = *state = make_scratch();
    vh_client *client;
    assert_ok(vh_client_open(dir, NULL, &client));
    g_autoptr(vh_variable) w = given_variable(client, "weights", 300000, 1);
    assert_ok(assign_to_all(w, MARK, 0));
    assert_ok(vh_client_close(client));
    return 0;
}

static int remove_store(void **state)
{
    remove_scratch(*state);
    return 0;
}

static void assert_refused(const char *dir, vh_status status, const char *text)
{
    vh_client *client;
    assert_fails(vh_client_open(dir, NULL, &client), status, text);
}

static void a_truncated_emptied_or_lost_data_file_is_an_error(void **state)
{
    g_autofree char *file = g_build_filename(*state, "data.mdb", NULL);
    assert_int_equal(truncate(file, 600000), 0);
    assert_refused(*state, VH_CORRUPT, "truncated");
    assert_int_equal(truncate(file, 0), 0);
    assert_refused(*state, VH_CORRUPT, "emptied");
    assert_int_equal(g_remove(file), 0);
    assert_refused(*state, VH_CORRUPT, "lost its data.mdb");
}

static void a_directory_serves_one_server_at_a_time(void **state)
{
    vh_client *first;
    assert_ok(vh_client_open(*state, NULL, &first));
    assert_refused(*state, VH_BUSY, "in use");
    assert_ok(vh_client_close(first));

    assert_ok(vh_client_open(*state, NULL, &first));
    g_autoptr(vh_variable) w = found(first, "weights");
    assert_true(value_of(w) == MARK);
    assert_ok(vh_client_close(first));
}

static void a_folder_of_other_files_does_not_become_a_store(void **state)
{
    g_autofree char *dir = g_build_filename(*state, "photos", NULL);
    g_autofree char *file = g_build_filename(dir, "cat.jpg", NULL);
    assert_int_equal(g_mkdir(dir, 0700), 0);
    assert_true(g_file_set_contents(file, "", 0, NULL));
    assert_refused(dir, VH_INVALID_ARGUMENT, "holds other files");
}

static void a_store_keeps_its_number_of_shards(void **state)
{
    g_autofree char *dir = g_build_filename(*state, "three", NULL);
    g_auto(GStrv) shards = NULL;
    char **again;
    vh_client *client;
    assert_ok(vh_store_shards(dir, 3, &shards));
    assert_ok(vh_client_open(dir, NULL, &client));
    assert_ok(vh_client_close(client));

    assert_fails(vh_store_shards(dir, 2, &again), VH_MISMATCH, "has 3 shards, not 2");
    remove_scratch(g_strdup(shards[2]));
    assert_refused(dir, VH_CORRUPT, "a shard is missing");
    assert_int_equal(g_mkdir(shards[2], 0700), 0);
    assert_refused(dir, VH_CORRUPT, "it was wiped");
}

int main(void)
{
#define WITH_STORE(test) cmocka_unit_test_setup_teardown(test, make_store, remove_store)
    const struct CMUnitTest tests[] = {
        WITH_STORE(a_truncated_emptied_or_lost_data_file_is_an_error),
        WITH_STORE(a_directory_serves_one_server_at_a_time),
        WITH_STORE(a_folder_of_other_files_does_not_become_a_store),
        WITH_STORE(a_store_keeps_its_number_of_shards),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
