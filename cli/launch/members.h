/* How `launch` and `join` call their servers and workers, and what they tell them. */
#pragma once

#include "cli/launch/child.h"

/** What all the workers of a job are told. */
typedef struct briefing {
    char **command;
    const char *cluster;
    const char *job; /**< May be NULL. */
    uint64_t workers;
    uint64_t threads; /**< 0 for no advice. */
} briefing;

/** --restarts, --memory and --ps-option. */
extern const cli_option member_options[];
extern uint64_t member_restarts;

/** The words, with the program's whole path first; `varhold worker` if there are none. */
VH_NODISCARD vh_status member_find_command(const cli_list *words, char ***out);

/** These copy their arguments. A worker's `address` is NULL unless it is a `varhold worker`. */
child member_server(size_t index, size_t servers_here, const char *shard, const char *address);
child member_worker(const briefing *job, size_t rank, const char *address);
