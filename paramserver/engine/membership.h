/* Who may talk to this shard, and which cluster it is part of. */
#pragma once

#include "paramserver/engine/state.h"

/**
 * Gives the job its peer if the request follows on from the last one on that connection, or is an
 * OPEN. Otherwise tells the client, if it needs telling, and gives false.
 */
bool vh_job_admit(vh_job *job, uint64_t peer_id);

vh_status vh_handle_open(vh_job *job);
vh_status vh_handle_join(vh_job *job);
