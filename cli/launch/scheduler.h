/* What Slurm and Open MPI tell each process that they start. */
#pragma once

#include "cli/cli.h"

typedef struct scheduled {
    int task, tasks; /**< `tasks` is 0 if neither started this process. */
    bool one_host;   /**< All of them run here. */
    char job[64];    /**< The same for all of them. Fit for a file's name. */
    char run[80];    /**< Likewise, but new each time that the job is queued again. */
} scheduled;

VH_NODISCARD vh_status scheduler_read(scheduled *out);

/** The number in an environment variable, or `*out` as it was if that is not set. */
VH_NODISCARD vh_status scheduler_number(const char *variable, int *out);
