/* Carries each shard's position to the others, so that one that is rolled back is found out. */
#pragma once

#include "worker/client/link/state.h"

/** The positions by shard, if `request` should carry them now; else NULL. g_free() it. */
uint64_t *vh_witness_positions(vh_channel *channel, const vh_request *request);

/** Takes an answer to a JOIN, and raises each channel's `witnessed` to what it remembers. */
void vh_witness_hear(vh_client *client, const vh_reply *reply);

/** @retval VH_CORRUPT A shard is behind the position that another remembers. */
VH_NODISCARD vh_status vh_witness_check(const vh_client *client);
