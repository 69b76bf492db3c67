/*
 * Real engines and real clients over a simulated network, disk and clock. Nothing sleeps, and a
 * seed fixes every event.
 */
#pragma once

#include "tests/support/seeds.h"
#include "tests/support/testing.h"
#include "worker/client/variable/transaction.h"

#define SIM_MAX_SERVERS 4

typedef struct vh_sim vh_sim;

/** The chance of each fault for each message. */
typedef struct sim_faults {
    double lose, repeat, disconnect, crash, reorder;
    double echo; /**< For each old connection: that a restarted server gets its start again. */
    double failed_commit, full_disk; /**< For each commit, and each look at the disk. */
} sim_faults;

/** What has happened so far, so that tests can assert that their faults did. */
typedef struct sim_counts {
    int lost, disconnects, crashes, commits, failed_commits;
    int requests[100]; /**< That arrived, by kind. */
    size_t committed_bytes;
    int repeated, reordered, echoes, partitions, cut_commits, full_disks_met, deaths;
} sim_counts;

void sim_counts_add(sim_counts *total, const sim_counts *more);

vh_sim *sim_new(int servers, uint32_t seed);
void sim_free(vh_sim *sim);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(vh_sim, sim_free)

/** The simulation owns its clients. */
vh_client *sim_connect(vh_sim *sim);

/** vh_client_free(), before the simulation ends. */
void sim_end_client(vh_client *client);

/** With the servers listed as `order` says, which ends with -1. */
vh_status sim_connect_to(vh_sim *sim, const int *order, vh_client **out);

GRand *sim_dice(vh_sim *sim);
sim_faults *sim_faults_of(vh_sim *sim);
const sim_counts *sim_counts_of(const vh_sim *sim);
double sim_now(const vh_sim *sim);
size_t sim_disk_bytes(const vh_sim *sim, int server);

/** Loses the server's memory, and any part of a commit under way. It is back after `seconds`. */
void sim_crash(vh_sim *sim, int server, double seconds);

/** The budget of each server that starts from now on. */
void sim_set_memory(vh_sim *sim, size_t bytes);
void sim_wipe(vh_sim *sim, int server);
void sim_set_disk_full(vh_sim *sim, int server, bool full);
void sim_set_disk_failing(vh_sim *sim, int server, bool failing);
void sim_lose_next_reply(vh_sim *sim);
void sim_cut_link(vh_sim *sim, const vh_client *client, int server, double seconds);

bool sim_is_dead(const vh_client *client);

/** Whether the client is dead or, at any time from `since` on, may have been taken for dead. */
bool sim_was_away(const vh_sim *sim, const vh_client *client, double since);

/** The client sends `messages` more, and then dies: its calls give VH_CANCELLED. */
void sim_kill_after(vh_sim *sim, vh_client *client, int messages);

/** Runs the functions as if at once, until all have returned. Each may use its own clients. */
typedef struct sim_actor {
    void (*run)(vh_sim *sim, void *context);
    void *context;
} sim_actor;
void sim_run(vh_sim *sim, const sim_actor *actors, int count);

/** Has `actor` take part in the next sim_run() too. */
void sim_enlist(vh_sim *sim, sim_actor actor);

/** Lets time pass, and any other actors run. */
void sim_sleep(vh_sim *sim, double seconds);
