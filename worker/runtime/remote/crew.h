/*
 * A session's connections to its workers.
 *
 * Workers keep a session's model and parts for as long as its connection lasts. After any failure
 * the session hangs up on all of them, so nothing of a failed step can reach the next.
 */
#pragma once

#include "worker/runtime/remote/part.h"

typedef struct vh_crew vh_crew;

/** Connects to no one yet. The arguments must outlive it; `scope` may be NULL. */
vh_crew *vh_crew_new(const vh_runtime *runtime, const char *scope, char *const *addresses);
void vh_crew_free(vh_crew *crew);

vh_exchange *vh_crew_exchange(vh_crew *crew);

/**
 * Starts a step on each worker that has a part, after giving it whatever it lacks. `parts` is by
 * peer, and `number` stands for them in every call. `step` must last until the step ends.
 */
VH_NODISCARD vh_status vh_crew_start(vh_crew *crew, uint32_t number, Vh__Remote__Part *const *parts,
                                     const vh_step *step);

/** Sets the error to the one that a worker caused, and gives its status; VH_OK if none did. */
vh_status vh_crew_failure(const vh_crew *crew);

void vh_crew_hang_up(vh_crew *crew);
