/* A small process that outlives `launch`, even a killed one, only to end what it started. */
#pragma once

#include <sys/types.h>

#include "varhold/status.h"

/** Forks, so call it before there are threads or children. */
VH_NODISCARD vh_status keeper_start(void);

/** Safe between fork() and exec(). */
void keeper_add(pid_t group);
void keeper_remove(pid_t group);

/** Waits for the keeper to end. */
void keeper_stop(void);
