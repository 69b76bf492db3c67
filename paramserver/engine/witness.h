/*
 * Finds shards that were put back to an older copy.
 *
 * A shard's position is the number of its commits that confirmed a write. Clients tell each shard
 * the positions that the others have reported, and a new client compares what they all remember.
 */
#pragma once

#include "paramserver/engine/state.h"

/** Keeps the positions that a request carries. */
void vh_witness_note(vh_engine *engine, const vh_request *request);
