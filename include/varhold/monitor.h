/*
 * Watches a cluster's servers. Unlike a client, a monitor does not wait for them to start, leaves
 * nothing on them, and goes on when some are down. Use one from one thread at a time.
 */
#pragma once

#include "varhold/dtype.h"

VH_BEGIN_DECLS

typedef struct vh_monitor vh_monitor;

/** Zeros mean defaults. Set `size` to `sizeof(vh_monitor_options)`. */
typedef struct vh_monitor_options {
    size_t size;
    double interval;      /**< The fewest seconds that rates are taken over. Default 1. */
    double timeout;       /**< Seconds after which a silent server counts as down. Default 2. */
    const char *key_file; /**< Default: see docs/keys.md. */

    /** As in vh_client_options. */
    bool (*interrupted)(void *context);
    void *context;
} vh_monitor_options;

/**
 * `cluster` is as for vh_client_connect(). Arguments are borrowed for the call. The caller owns
 * `*out` (NULL on failure) and ends it with vh_monitor_free().
 */
VH_API VH_NODISCARD vh_status vh_monitor_open(const char *cluster,
                                              const vh_monitor_options *options, vh_monitor **out);

/**
 * Waits until an interval has passed since the last look, or since this call began if it is the
 * first, and gives the status as JSON; see docs/monitoring.md. A server that is down or refuses the
 * key is part of the status, not a failure. The caller free()s `*json`.
 */
VH_API VH_NODISCARD vh_status vh_monitor_look(vh_monitor *monitor, char **json);

/** Accepts NULL. */
VH_API void vh_monitor_free(vh_monitor *monitor);

VH_END_DECLS
