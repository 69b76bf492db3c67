/*
 * Cuts a step into one part for each process, with a send and a receive on each edge that crosses.
 *
 * A receive blocks its process. So that none can block the send that it indirectly waits for, a
 * receive from stage N comes after all of its own process's sends up to stage N. The session's
 * writes come after a gate, which opens when every worker is done: workers read the variables as
 * they were before the step, and a step that loses a worker changes nothing.
 */
#pragma once

#include "worker/runtime/remote/sites.h"

/** Gives the parts by peer, in `arena`. A worker with nothing to do has NULL. */
Vh__Remote__Part **vh_split(const vh_sites *sites, vh_arena *arena);
