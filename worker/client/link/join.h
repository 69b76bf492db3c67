/* Finding out which shard each listed server is, and making fresh servers a cluster. */
#pragma once

#include "worker/client/link/state.h"

/** Fills `client->shards`. */
VH_NODISCARD vh_status vh_client_join(vh_client *client);
