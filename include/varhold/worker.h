/*
 * A remote worker: runs the parts of graphs that sessions place on it. It keeps nothing on disk,
 * and learns where the servers are from each session. These functions are in libvarhold-graph.
 */
#pragma once

#include "varhold/dtype.h"

VH_BEGIN_DECLS

typedef struct vh_worker vh_worker;

/** Zeros mean defaults. Set `size` to `sizeof(vh_worker_options)`. */
typedef struct vh_worker_options {
    size_t size;
    const char *listen;   /**< "HOST:PORT"; port 0 picks one. Default "127.0.0.1:7170". */
    const char *key_file; /**< Default: see docs/keys.md. */

    /** Paths of kernel plugins, ended by NULL. A session cannot make a worker load one. */
    const char *const *plugins;
} vh_worker_options;

/**
 * Loads the plugins and starts to listen. Arguments are borrowed for the call; NULL `options`
 * means defaults. The caller owns `*out` (NULL on failure) and ends it with vh_worker_free().
 *
 * @retval VH_BUSY Another process holds the port.
 */
VH_API VH_NODISCARD vh_status vh_worker_open(const vh_worker_options *options, vh_worker **out);

/** "HOST:PORT", with the port that was picked. Valid as long as the worker. */
VH_API const char *vh_worker_address(const vh_worker *worker);

/** Serves until vh_worker_stop(). Each session gets a thread of its own. */
VH_API VH_NODISCARD vh_status vh_worker_run(vh_worker *worker);

/** Makes vh_worker_run() return. Safe from any thread, and from a signal handler. */
VH_API void vh_worker_stop(vh_worker *worker);

/** What has come to a worker since it opened. */
typedef struct vh_worker_counts {
    uint64_t parts, steps, tensors_from_workers;
} vh_worker_counts;

/** Safe from any thread. */
VH_API vh_worker_counts vh_worker_count(const vh_worker *worker);

/** Fails the steps under way. Accepts NULL. Not while vh_worker_run() runs. */
VH_API void vh_worker_free(vh_worker *worker);

VH_END_DECLS
