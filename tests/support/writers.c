#include "tests/support/writers.h"

#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/clock.h"
#include "tests/support/store.h"

#define MOST_WRITERS 8
#define LENGTH 300
#define ADDS_IN_FLIGHT 50
#define PATIENCE 120

/* In memory that the processes share. */
struct test_writers {
    int count;
    pid_t processes[MOST_WRITERS];
    atomic_bool ending;
    atomic_long adds[MOST_WRITERS];
    atomic_long confirmations[2]; /* By whether the writer waits. */
};

static vh_variable *counter(vh_client *client, int writer)
{
    g_autofree char *name = writer < 0 ? g_strdup("all") : g_strdup_printf("writer%d", writer);
    vh_variable_spec spec = {name, VH_INT64, {1, {LENGTH}}, {vh_client_shard_count(client)}};
    vh_variable *variable;
    assert_ok(vh_client_create(client, &spec, NULL, 0, &variable));
    return variable;
}

static void add_until_told(test_writers *writers, const test_cluster *cluster, int index)
{
    vh_client *client = cluster_connect(cluster);
    g_autoptr(vh_variable) own = counter(client, index);
    g_autoptr(vh_variable) all = counter(client, -1);
    g_autoptr(vh_tensor) one = tensor_of(VH_INT64, VH_SCALAR, &(int64_t){1});
    vh_update updates[] = {{VH_ADD, {own}, one}, {VH_ADD, {all}, one}};
    bool waits = index % 2 == 0;
    while (!writers->ending) {
        for (int i = 0; i < (waits ? 1 : ADDS_IN_FLIGHT); i++) {
            assert_ok(vh_client_update(client, updates, 2, NULL, waits ? 0 : VH_NO_WAIT));
            writers->adds[index]++;
        }
        assert_ok(vh_client_flush(client));
        writers->confirmations[waits]++;
    }
    assert_ok(vh_client_close(client));
}

test_writers *writers_start(const test_cluster *cluster, int count)
{
    assert_in_range(count, 2, MOST_WRITERS);
    g_setenv("CMOCKA_TEST_ABORT", "1", TRUE); /* A child must not go on with the tests. */
    test_writers *writers =
        mmap(NULL, sizeof *writers, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    assert_true(writers != MAP_FAILED);
    for (; writers->count < count; writers->count++) {
        int index = writers->count;
        pid_t child = fork();
        assert_true(child >= 0);
        if (child == 0) {
            prctl(PR_SET_PDEATHSIG, SIGKILL);
            add_until_told(writers, cluster, index);
            _exit(0);
        }
        writers->processes[index] = child;
    }
    for (double limit = vh_now() + PATIENCE; count > 0; g_usleep(1000)) {
        assert_true(vh_now() < limit);
        count -= writers->adds[count - 1] > 0;
    }
    return writers;
}

void writers_await_progress(const test_writers *writers)
{
    long before[] = {writers->confirmations[0], writers->confirmations[1]};
    double limit = vh_now() + PATIENCE;
    while (writers->confirmations[0] == before[0] || writers->confirmations[1] == before[1]) {
        assert_true(vh_now() < limit);
        g_usleep(1000);
    }
}

void writers_pause(const test_writers *writers, int writer, double seconds)
{
    int state;
    pid_t child = writers->processes[writer];
    assert_int_equal(kill(child, SIGSTOP), 0);
    assert_int_equal(waitpid(child, &state, WUNTRACED), child);
    assert_true(WIFSTOPPED(state));
    g_usleep((gulong)(seconds * 1e6));
    assert_int_equal(kill(child, SIGCONT), 0);
}

static void check_counter(vh_client *client, int writer, int64_t adds)
{
    g_autoptr(vh_variable) variable = counter(client, writer);
    g_autoptr(vh_tensor) value = NULL;
    assert_ok(vh_variable_read(variable, &value));
    for (int i = 0; i < LENGTH; i++)
        assert_int_equal(((int64_t *)vh_tensor_data(value))[i], adds);
}

void writers_end(test_writers *writers)
{
    writers->ending = true;
    for (int i = 0, ending; i < writers->count; i++) {
        assert_int_equal(waitpid(writers->processes[i], &ending, 0), writers->processes[i]);
        assert_int_equal(ending, 0);
    }
}

int64_t writers_check(test_writers *writers, const test_cluster *cluster)
{
    vh_client *client = cluster_connect(cluster);
    int64_t total = 0;
    for (int i = 0; i < writers->count; i++) {
        check_counter(client, i, writers->adds[i]);
        total += writers->adds[i];
    }
    check_counter(client, -1, total);
    assert_ok(vh_client_close(client));
    munmap(writers, sizeof *writers);
    return total;
}
