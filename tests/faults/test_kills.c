/* Promises 1 and 2 with real processes, which are killed and stopped while they work. */
#include "tests/support/seeds.h"
#include "tests/support/writers.h"

#include <inttypes.h>
#include <signal.h>

#define SERVERS 3
#define WRITERS 8

static void pause_someone(test_cluster *cluster, const test_writers *writers, GRand *dice)
{
    /* Now and then for longer than the servers wait before they take a client for dead. */
    double seconds = g_rand_int_range(dice, 0, 20) ? g_rand_double_range(dice, 0, 0.1) : 2;
    int victim = g_rand_int_range(dice, 0, SERVERS + WRITERS);
    if (victim >= SERVERS) {
        writers_pause(writers, victim - SERVERS, seconds);
        return;
    }
    cluster_signal(cluster, victim, SIGSTOP);
    g_usleep((gulong)(seconds * 1e6));
    cluster_signal(cluster, victim, SIGCONT);
}

static void every_counter_equals_the_number_of_adds(void **)
{
    test_cluster *cluster = cluster_start(SERVERS);
    test_writers *writers = writers_start(cluster, WRITERS);
    g_autoptr(GRand) dice = g_rand_new_with_seed(first_seed());
    uint32_t kills = 0;
    for (; kills < seed_count(12); kills++) {
        /* Some kills come while the clients still recover from the last. */
        if (kills % 4 != 3)
            writers_await_progress(writers);
        if (kills % 4 == 1)
            pause_someone(cluster, writers, dice);
        g_usleep(g_rand_int_range(dice, 0, 30000));
        cluster_restart(cluster, g_rand_int_range(dice, 0, SERVERS));
    }
    writers_end(writers);
    for (int i = 0; i < SERVERS; i++)
        cluster_restart(cluster, i);
    int64_t adds = writers_check(writers, cluster);
    print_message("%u kills, %" PRId64 " adds\n", kills, adds);
    cluster_end(cluster);
}

int main(int argc, char **argv)
{
    cluster_serve_if_asked(argc, argv);
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_counter_equals_the_number_of_adds)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
