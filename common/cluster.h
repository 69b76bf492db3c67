/* Where a cluster's servers and workers are. */
#pragma once

#include "varhold/status.h"

/** Lists of "HOST:PORT", each ended by NULL. */
typedef struct vh_cluster {
    char **servers, **workers;
} vh_cluster;

/** Reads `text` as vh_client_connect() describes. There is at least one server, and none twice. */
VH_NODISCARD vh_status vh_cluster_parse(const char *text, vh_cluster *out);
void vh_cluster_clear(vh_cluster *cluster);
