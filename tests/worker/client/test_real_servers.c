/* The client against servers in other processes: every type, SIGKILL, threads and large values. */
#include "tests/support/process.h"
#include "tests/support/store.h"

#include <math.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "varhold/snapshot.h"

#define SERVERS FIXTURE_SERVERS

static void restart_all(const cluster_fixture *f)
{
    for (int i = 0; i < SERVERS; i++)
        cluster_restart(f->cluster, i);
}

/* Any bit pattern, so NaN payloads too. Strings hold NULs, and some are empty. */
static vh_tensor *random_bits(vh_dtype dtype, const vh_shape *shape)
{
    g_autoptr(GRand) dice = g_rand_new_with_seed(dtype);
    vh_tensor *tensor;
    assert_ok(vh_tensor_new(dtype, shape, &tensor));
    for (int64_t i = 0; dtype == VH_STRING && i < vh_tensor_count(tensor); i++)
        assert_ok(vh_tensor_set_string(tensor, i, "\0a\xff\0b\n", g_rand_int_range(dice, 0, 7)));
    for (size_t i = 0; dtype != VH_STRING && i < vh_tensor_bytes(tensor); i++)
        ((uint8_t *)vh_tensor_data(tensor))[i] =
            g_rand_int_range(dice, 0, dtype == VH_BOOL ? 2 : 256);
    return tensor;
}

static void for_each_type_and_shape(vh_client *client, bool create)
{
    vh_shape deepest = {VH_MAX_RANK};
    for (int i = 0; i < VH_MAX_RANK; i++)
        deepest.dims[i] = 1 + (i % 10 == 0);
    const vh_shape *shapes[] = {VH_SCALAR,   VH_SHAPE(0),       VH_SHAPE(3, 0, 2),
                                VH_SHAPE(7), VH_SHAPE(5, 6, 7), &deepest};
    for (vh_dtype dtype = 0; dtype < VH_DTYPE_COUNT; dtype++) {
        for (size_t i = 0; vh_dtype_is(dtype, VH_KINDS_STORABLE) && i < G_N_ELEMENTS(shapes); i++) {
            g_autofree char *name = g_strdup_printf("%s/%zu", vh_dtype_name(dtype), i);
            g_autoptr(vh_tensor) want = random_bits(dtype, shapes[i]);
            g_autoptr(vh_tensor) got = NULL;
            vh_variable_spec spec = {name, .layout = {shapes[i]->rank == 3 ? 2 : 0, -1}};
            if (create)
                assert_ok(vh_client_create(client, &spec, want, 0, NULL));
            g_autoptr(vh_variable) variable = found(client, name);
            assert_ok(vh_variable_read(variable, &got));
            assert_tensor_equal(got, want);
        }
    }
}

static void every_type_and_shape_keeps_its_bits_through_sigkill(void **state)
{
    cluster_fixture *f = *state;
    for_each_type_and_shape(f->client, true);
    vh_client_free(f->client);
    restart_all(f);
    f->client = cluster_connect(f->cluster);
    for_each_type_and_shape(f->client, false);
}

static void a_busy_program_still_replays_its_writes(void **state)
{
    cluster_fixture *f = *state;
    g_autoptr(vh_variable) w = given_variable(f->client, "replayed", 3, SERVERS);
    assert_ok(add_to_all(w, 1, VH_NO_WAIT));
    restart_all(f);

    vh_client *observer = cluster_connect(f->cluster);
    g_autoptr(vh_variable) seen = found(observer, "replayed");
    g_autoptr(vh_tensor) want = filled_with(1, VH_SHAPE(3));
    g_autoptr(vh_tensor) got = filled_with(0, VH_SHAPE(3));
    for (int tries = 0; tries < 3000 && !vh_tensor_equal(got, want); tries++) {
        g_usleep(10000);
        assert_ok(vh_variable_read(seen, &got));
    }
    assert_tensor_equal(got, want);
    assert_ok(vh_client_close(observer));
}

static void *count_to_300(void *variable)
{
    for (int i = 0; i < 300; i++)
        assert_ok(add_to_all(variable, 1, i % 10 ? VH_NO_WAIT : 0));
    return NULL;
}

static void *await_first_version(void *client)
{
    vh_snapshot *version;
    assert_ok(vh_client_watch(client, "topic", 0, INFINITY, &version));
    return version;
}

static void threads_share_a_client_while_two_of_them_watch_and_servers_die(void **state)
{
    cluster_fixture *f = *state;
    g_autoptr(vh_variable) w = given_variable(f->client, "shared", 3, SERVERS);
    GThread *watchers[2], *writers[4];
    for (int i = 0; i < 2; i++)
        watchers[i] = g_thread_new("watcher", await_first_version, f->client);
    for (int i = 0; i < 4; i++)
        writers[i] = g_thread_new("writer", count_to_300, w);
    restart_all(f);
    for (int i = 0; i < 4; i++)
        g_thread_join(writers[i]);
    assert_ok(vh_client_publish(f->client, "topic", (const vh_variable *[]){w}, 1, NULL));
    assert_ok(add_to_all(w, 1, 0));

    for (int i = 0; i < 2; i++) {
        vh_snapshot *version = g_thread_join(watchers[i]);
        assert_true(value_of(vh_snapshot_variables(version)->items[0]) == 1200);
        vh_snapshot_free(version);
    }
}

static void a_large_variable_splits_and_takes_updates_larger_than_a_message(void **state)
{
    cluster_fixture *f = *state;
    g_autoptr(vh_variable) w = given_variable(f->client, "large", 10 << 20, 0);
    g_autoptr(vh_tensor) twos = filled_with(2, vh_variable_shape(w));
    assert_int_equal(vh_variable_slice_count(w), SERVERS);
    assert_ok(vh_variable_assign(w, twos, 0));
    assert_ok(vh_variable_add(w, twos, VH_NO_WAIT));
    restart_all(f);
    assert_true(value_of(w) == 4);
    assert_ok(vh_variable_delete(w, 0));
}

static void a_counter_gives_each_value_once(void **state)
{
    cluster_fixture *f = *state;
    g_autoptr(vh_tensor) one = tensor_of(VH_INT64, VH_SCALAR, (int64_t[]){1});
    g_autoptr(vh_variable) counter = NULL;
    assert_ok(vh_client_create(f->client, &(vh_variable_spec){"counter"}, one, 0, &counter));
    for (int64_t want = 2; want < 6; want++) {
        g_autoptr(vh_tensor) got = NULL;
        cluster_restart(f->cluster, vh_variable_slice_shard(counter, 0));
        assert_ok(vh_variable_increment(counter, one, &got));
        assert_int_equal(*(int64_t *)vh_tensor_data(got), want);
    }
}

static void wrong_values_are_named_and_change_nothing(void **state)
{
    cluster_fixture *f = *state;
    g_autoptr(vh_variable) w = given_variable(f->client, "strict", 4, 2);
    g_autoptr(vh_tensor) ints = tensor_of(VH_INT32, VH_SHAPE(4), (int32_t[]){0, 1, 2, 4});
    g_autoptr(vh_tensor) three = filled_with(1, VH_SHAPE(3));
    g_autoptr(vh_tensor) four = filled_with(1, VH_SHAPE(4));
    assert_fails(vh_variable_assign(w, ints, 0), VH_INVALID_ARGUMENT, "float32, not int32");
    assert_fails(vh_variable_add(w, three, 0), VH_INVALID_ARGUMENT, "shape [4], not [3]");
    assert_fails(vh_variable_scatter(w, VH_ADD, ints, four, 0), VH_INVALID_ARGUMENT, "no row 4");
    assert_fails(vh_variable_push(w, NULL, four, 0), VH_INVALID_ARGUMENT, "no optimizer");
    assert_fails(vh_variable_read(w, &three), VH_INVALID_ARGUMENT, "shape [4], not [3]");
    assert_fails(vh_client_create(f->client, &(vh_variable_spec){"strict"}, three, 0, NULL),
                 VH_MISMATCH, "shape is [4], not [3]");
    assert_fails(vh_client_create(f->client, &(vh_variable_spec){"huge", VH_INT8, {1, {1LL << 50}}},
                                  NULL, 0, NULL),
                 VH_LIMIT, "do not fit");
    assert_true(value_of(w) == 0);
}

static void a_forked_child_gets_an_error_and_leaves_the_parent_unharmed(void **state)
{
    cluster_fixture *f = *state;
    g_autoptr(vh_variable) w = given_variable(f->client, "forked", 1, 1);
    pid_t child = fork();
    if (child == 0) {
        bool refused = vh_client_flush(f->client) != VH_OK && strstr(vh_last_error(), "fork");
        vh_client_free(f->client);
        _exit(refused ? 0 : 1);
    }
    int ending;
    assert_int_equal(waitpid(child, &ending, 0), child);
    assert_int_equal(ending, 0);
    assert_ok(add_to_all(w, 1, 0));
}

int main(int argc, char **argv)
{
    cluster_serve_if_asked(argc, argv);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_type_and_shape_keeps_its_bits_through_sigkill),
        cmocka_unit_test(a_busy_program_still_replays_its_writes),
        cmocka_unit_test(threads_share_a_client_while_two_of_them_watch_and_servers_die),
        cmocka_unit_test(a_large_variable_splits_and_takes_updates_larger_than_a_message),
        cmocka_unit_test(a_counter_gives_each_value_once),
        cmocka_unit_test(wrong_values_are_named_and_change_nothing),
        cmocka_unit_test(a_forked_child_gets_an_error_and_leaves_the_parent_unharmed),
    };
    return cmocka_run_group_tests(tests, cluster_set_up, cluster_tear_down);
}
