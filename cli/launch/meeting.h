/*
 * How the tasks of a job find each other: by small files in a folder that all of them see. Neither
 * mpirun nor Slurm gives out ports, and mpirun does not even name the hosts.
 *
 * Tasks below `servers` are the servers. Waits end with VH_CANCELLED on a signal.
 */
#pragma once

#include "cli/launch/scheduler.h"

typedef struct meeting {
    char *folder;
    int task, tasks, servers;
    int working; /**< The first worker that is not known to have left. */
} meeting;

/**
 * Waits up to `seconds` for every task to show up in the job's folder inside `parent`. End with
 * meeting_leave(), whatever it gives.
 */
VH_NODISCARD vh_status meeting_arrive(meeting *m, const char *parent, const scheduled *job,
                                      int servers, double seconds);

VH_NODISCARD vh_status meeting_announce(const meeting *m, const char *address);

/** Waits for each server to announce itself or leave. Gives "HOST:PORT,...", to g_free(). */
VH_NODISCARD vh_status meeting_find_servers(const meeting *m, char **out);

/** Takes a meeting. */
bool meeting_workers_have_left(void *context);

/** The last to leave removes the folder. */
void meeting_leave(meeting *m);
