/*
 * What a peer with the read-only key may do. It changes nothing, and the memory that it holds and
 * the time for which it stops writers are bounded.
 *
 * A reader must still carry a transaction's fate from its home to the other servers, or a dead
 * writer's locks would stop it. So servers seal what they tell it with a secret that it lacks.
 */
#pragma once

#include "common/transport/transport.h"
#include "paramserver/engine/state.h"

static inline bool vh_is_reader(uint64_t peer_id)
{
    return peer_id & VH_READ_ONLY_PEER;
}

/** Takes from a request, before it is admitted, what only a writer may say. */
void vh_reader_disarm(vh_engine *engine, uint64_t peer_id, vh_request *request);

/** Comes before a job's handler, which must not run if this fails or makes the job wait. */
VH_NODISCARD vh_status vh_reader_check(vh_job *job);

void vh_reader_seal(const vh_engine *engine, vh_reply *reply);

/** Charges all readers for one's hold on the writers. */
void vh_reader_held(vh_engine *engine, double seconds);
