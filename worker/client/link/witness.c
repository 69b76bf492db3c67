#include "worker/client/link/witness.h"

#include <inttypes.h>

#define TELLING_INTERVAL 1.0

uint64_t *vh_witness_positions(vh_channel *channel, const vh_request *request)
{
    const vh_client *client = channel->client;
    bool due = request->kind == VH_REQUEST(WRITE) &&
               client->last_pump >= channel->last_told + TELLING_INTERVAL;
    if (client->shard_count == 1 || (!due && request->kind != VH_REQUEST(CLOSE)))
        return NULL;
    channel->last_told = client->last_pump;
    uint64_t *positions = g_new(uint64_t, client->shard_count);
    for (int shard = 0; shard < client->shard_count; shard++)
        positions[shard] = client->shards[shard]->position;
    return positions;
}

void vh_witness_hear(vh_client *client, const vh_reply *reply)
{
    for (size_t shard = 0; shard < MIN(reply->n_positions, (size_t)client->shard_count); shard++)
        client->shards[shard]->witnessed =
            MAX(client->shards[shard]->witnessed, reply->positions[shard]);
}

vh_status vh_witness_check(const vh_client *client)
{
    for (int shard = 0; shard < client->shard_count; shard++) {
        const vh_channel *channel = client->shards[shard];
        if (channel->position < channel->witnessed)
            return vh_fail(VH_CORRUPT,
                           "the shard at %s was rolled back: it has %" PRIu64
                           " commits, and another shard knows of %" PRIu64,
                           channel->name, channel->position, channel->witnessed);
    }
    return VH_OK;
}
