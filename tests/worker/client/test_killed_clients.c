/* Promise 4 with real processes: a writer gets SIGKILL at random moments, while a reader looks on.
 */
#include "tests/support/process.h"
#include "tests/support/sim.h"
#include "tests/support/store.h"

#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/clock.h"
#include "varhold/snapshot.h"

#define SERVERS 3
#define PUBLISHED 100

/* Writes `value`, or reads it and checks that it is the same everywhere. */
typedef void writer(vh_client *client, float value);
typedef float reader(vh_client *client);

static pid_t start_writer(const test_cluster *cluster, writer *write_once, float last)
{
    pid_t child = fork();
    assert_true(child >= 0);
    if (child > 0)
        return child;
    alarm(60);
    for (vh_client *client = cluster_connect(cluster);;)
        write_once(client, ++last);
}

static void kill_writers(const test_cluster *cluster, vh_client *client, writer *write_once,
                         reader *read_once)
{
    g_autoptr(GRand) dice = g_rand_new_with_seed(1);
    write_once(client, 0);
    for (uint32_t kills = 0; kills < seed_count(15); kills++) {
        float before = read_once(client);
        pid_t child = start_writer(cluster, write_once, before);
        for (double limit = vh_now() + 60; read_once(client) == before;)
            assert_true(vh_now() < limit);
        for (double end = vh_now() + g_rand_double_range(dice, 0, 0.02); vh_now() < end;)
            assert_true(read_once(client) > before);
        int ending;
        assert_int_equal(kill(child, SIGKILL), 0);
        assert_int_equal(waitpid(child, &ending, 0), child);
        assert_true(WIFSIGNALED(ending) && WTERMSIG(ending) == SIGKILL);
    }
    write_once(client, -1);
    assert_true(read_once(client) == -1);
}

static void assign(vh_client *client, float value)
{
    g_autoptr(vh_variable) w = given_variable(client, "w", 300000, SERVERS);
    assert_ok(assign_to_all(w, value, 0));
}

static float read_assigned(vh_client *client)
{
    g_autoptr(vh_variable) w = found(client, "w");
    return value_of(w);
}

static void publish(vh_client *client, float value)
{
    vh_variable_list layers;
    assert_ok(vh_client_list(client, "layer", 0, &layers));
    assert_ok(set_all_and_publish(client, &layers, value));
    vh_variable_list_clear(&layers);
}

static float read_published(vh_client *client)
{
    vh_snapshot *version;
    float value;
    assert_ok(vh_client_watch(client, "weights", 0, 0, &version));
    assert_int_equal(vh_snapshot_variables(version)->count, PUBLISHED);
    assert_ok(value_of_all(vh_snapshot_variables(version), &value));
    vh_snapshot_free(version);
    return value;
}

static void readers_never_see_a_mixture_of_two_assigns_or_versions(void **)
{
    test_cluster *cluster = cluster_start(SERVERS);
    vh_client *client = cluster_connect(cluster);
    given_layers(client, PUBLISHED);

    kill_writers(cluster, client, assign, read_assigned);
    kill_writers(cluster, client, publish, read_published);

    assert_ok(vh_client_close(client));
    cluster_end(cluster);
}

int main(int argc, char **argv)
{
    cluster_serve_if_asked(argc, argv);
    g_setenv("CMOCKA_TEST_ABORT", "1", TRUE); /* A child must not go on with the tests. */
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(readers_never_see_a_mixture_of_two_assigns_or_versions),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
