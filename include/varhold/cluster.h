/* Where a cluster's servers and workers are. */
#pragma once

#include "varhold/status.h"

VH_BEGIN_DECLS

/** Lists of "HOST:PORT", each ended by NULL. */
typedef struct vh_cluster {
    char **servers, **workers;
} vh_cluster;

/**
 * Reads `text` as vh_client_connect() describes; it may also be the JSON itself. There is at least
 * one server, and none twice. The caller ends `*out` (zeros on failure) with vh_cluster_clear().
 *
 * @retval VH_NOT_FOUND There is no such file, or `text` is NULL and the environment names nothing.
 */
VH_API VH_NODISCARD vh_status vh_cluster_parse(const char *text, vh_cluster *out);
VH_API void vh_cluster_clear(vh_cluster *cluster);

VH_END_DECLS
