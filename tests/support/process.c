#include "tests/support/process.h"

#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "varhold/server.h"

/* An exit status that the sanitizers do not use. */
#define FAILED_CLEANLY 7

struct test_cluster {
    char *scratch, *key_file;
    char **dirs, **addresses;
    GPid *processes;
    int revivals;
};

void cluster_serve_if_asked(int argc, char **argv)
{
    if (argc != 5 || strcmp(argv[1], "serve") != 0)
        return;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    vh_server *server;
    vh_server_options options = {sizeof options, argv[3], argv[4]};
    assert_ok(vh_server_open(argv[2], &options, &server));
    dprintf(STDOUT_FILENO, "%s", vh_server_address(server));
    _exit(vh_server_run(server) == VH_OK ? 0 : FAILED_CLEANLY);
}

static void start_server(test_cluster *cluster, int index)
{
    char *argv[] = {"/proc/self/exe",          "serve",           cluster->dirs[index],
                    cluster->addresses[index], cluster->key_file, NULL};
    char address[64] = "";
    int output;
    assert_true(g_spawn_async_with_pipes(NULL, argv, NULL, G_SPAWN_DO_NOT_REAP_CHILD, NULL, NULL,
                                         &cluster->processes[index], NULL, &output, NULL, NULL));
    assert_true(read(output, address, sizeof address - 1) > 0);
    close(output);
    g_free(cluster->addresses[index]);
    cluster->addresses[index] = g_strdup(address);
}

static void kill_server(const test_cluster *cluster, int index)
{
    int ending;
    assert_int_equal(kill(cluster->processes[index], SIGKILL), 0);
    assert_int_equal(waitpid(cluster->processes[index], &ending, 0), cluster->processes[index]);
    assert_true(WIFSIGNALED(ending) && WTERMSIG(ending) == SIGKILL);
}

test_cluster *cluster_start(int servers)
{
    return cluster_start_at(servers, NULL, "127.0.0.1");
}

test_cluster *cluster_start_at(int servers, const char *data, const char *host)
{
    test_cluster *cluster = g_new(test_cluster, 1);
    *cluster = (test_cluster){make_scratch(), .addresses = g_new0(char *, servers + 1),
                              .processes = g_new(GPid, servers)};
    cluster->key_file = g_build_filename(cluster->scratch, "key", NULL);
    g_autofree char *own = g_build_filename(cluster->scratch, "data", NULL);
    assert_ok(vh_store_shards(data ? data : own, servers, &cluster->dirs));
    for (int i = 0; i < servers; i++) {
        cluster->addresses[i] = g_strconcat(host, ":0", NULL);
        start_server(cluster, i);
    }
    return cluster;
}

void cluster_end(test_cluster *cluster)
{
    for (int i = 0; cluster->dirs[i]; i++)
        kill_server(cluster, i);
    remove_scratch(cluster->scratch);
    vh_store_shards_free(cluster->dirs);
    g_strfreev(cluster->addresses);
    g_free(cluster->key_file);
    g_free(cluster->processes);
    g_free(cluster);
}

static vh_client *connect_with(const test_cluster *cluster, vh_client_options options)
{
    g_autofree char *list = g_strjoinv(",", cluster->addresses);
    options.size = sizeof options;
    options.key_file = cluster->key_file;
    vh_client *client;
    assert_ok(vh_client_connect(list, &options, &client));
    return client;
}

vh_client *cluster_connect(const test_cluster *cluster)
{
    return connect_with(cluster, (vh_client_options){0});
}

static bool revive_all(void *context)
{
    test_cluster *cluster = context;
    for (int i = 0; cluster->dirs[i]; i++)
        cluster_revive(cluster, i);
    return false;
}

vh_client *cluster_connect_and_tend(test_cluster *cluster)
{
    return connect_with(cluster,
                        (vh_client_options){.interrupted = revive_all, .context = cluster});
}

void cluster_signal(const test_cluster *cluster, int server, int signal_number)
{
    assert_int_equal(kill(cluster->processes[server], signal_number), 0);
}

bool cluster_revive(test_cluster *cluster, int server)
{
    int ending;
    if (waitpid(cluster->processes[server], &ending, WNOHANG) == 0)
        return false;
    assert_true(WIFSIGNALED(ending) ? WTERMSIG(ending) == SIGKILL
                                    : WEXITSTATUS(ending) == FAILED_CLEANLY);
    cluster->revivals++;
    start_server(cluster, server);
    return true;
}

int cluster_revivals(const test_cluster *cluster)
{
    return cluster->revivals;
}

void cluster_restart(test_cluster *cluster, int server)
{
    kill_server(cluster, server);
    start_server(cluster, server);
}

int cluster_set_up(void **state)
{
    cluster_fixture *f = *state = g_new(cluster_fixture, 1);
    f->cluster = cluster_start(FIXTURE_SERVERS);
    f->client = cluster_connect(f->cluster);
    return 0;
}

int cluster_tear_down(void **state)
{
    g_autofree cluster_fixture *f = *state;
    assert_ok(vh_client_close(f->client));
    cluster_end(f->cluster);
    return 0;
}
