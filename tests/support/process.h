/* Real servers on loopback, each in a child process that a test can kill and start again. */
#pragma once

#include "tests/support/testing.h"
#include "varhold/client.h"

typedef struct test_cluster test_cluster;

/** Keeps its stores and its key in a scratch folder. */
test_cluster *cluster_start(int servers);

/** With the stores in `data`, unless that is NULL, and listening on `host`. */
test_cluster *cluster_start_at(int servers, const char *data, const char *host);
void cluster_end(test_cluster *cluster);

vh_client *cluster_connect(const test_cluster *cluster);

/** A client whose waits call cluster_revive() for every server. */
vh_client *cluster_connect_and_tend(test_cluster *cluster);

void cluster_signal(const test_cluster *cluster, int server, int signal_number);

/** If the server has ended, starts it again and gives true. Only SIGKILL may have been a signal. */
bool cluster_revive(test_cluster *cluster, int server);

/** How often cluster_revive() has started one. */
int cluster_revivals(const test_cluster *cluster);

/** SIGKILL, and a new process on the same directory and port. */
void cluster_restart(test_cluster *cluster, int server);

#define FIXTURE_SERVERS 3

/** The state of tests that use these two: a cluster, and a client that must close without error. */
typedef struct cluster_fixture {
    test_cluster *cluster;
    vh_client *client;
} cluster_fixture;
int cluster_set_up(void **state);
int cluster_tear_down(void **state);

/** Call first in main(): in a child, it serves and never returns. */
void cluster_serve_if_asked(int argc, char **argv);
