/* A server: owns one shard's variables, keeps them in a directory and serves them. */
#pragma once

#include "varhold/dtype.h"

VH_BEGIN_DECLS

typedef struct vh_server vh_server;

/** Zeros mean defaults. Set `size` to `sizeof(vh_server_options)`. */
typedef struct vh_server_options {
    size_t size;
    const char *listen;   /**< "HOST:PORT"; port 0 picks one. Default "127.0.0.1:7070". */
    const char *key_file; /**< Default: see docs/keys.md. */

    /**
     * Where to serve /metrics, /healthz and /readyz over HTTP, with no key: "HOST:PORT", or a port
     * of loopback. It answers while the shard is still loading. Default: nowhere.
     */
    const char *metrics;

    /** The bytes that it may take, at least VH_LEAST_MEMORY. Default: vh_default_memory(1). */
    size_t memory;
} vh_server_options;

#define VH_LEAST_MEMORY ((size_t)64 << 20)

/** For each of that many servers: an equal part of 3/4 of the cgroup's or the machine's memory. */
VH_API size_t vh_default_memory(size_t servers);

/** Reads a size of memory, such as "3G", "1.5GiB" or "512M". Units are powers of 1,024. */
VH_API VH_NODISCARD vh_status vh_memory_parse(const char *text, size_t *out);

/**
 * Opens the shard in `dir`, creating it if the directory is missing or empty, checks all of it,
 * and starts to listen. Arguments are borrowed for the call; NULL `options` means defaults. The
 * caller owns `*out` (NULL on failure) and ends it with vh_server_free().
 *
 * @retval VH_BUSY    Another process holds the directory or the port.
 * @retval VH_CORRUPT The contents are damaged; retrying cannot help.
 */
VH_API VH_NODISCARD vh_status vh_server_open(const char *dir, const vh_server_options *options,
                                             vh_server **out);

/** "HOST:PORT", with the port that was picked. Valid as long as the server. */
VH_API const char *vh_server_address(const vh_server *server);

/** The same for the metrics, or NULL if it serves none. */
VH_API const char *vh_server_metrics_address(const vh_server *server);

/** Serves on this thread until a client or vh_server_stop() ends it, then stores what is pending.
 */
VH_API VH_NODISCARD vh_status vh_server_run(vh_server *server);

/** Makes vh_server_run() return. Safe from any thread, and from a signal handler. */
VH_API void vh_server_stop(vh_server *server);

/** Accepts NULL. Not while vh_server_run() runs. */
VH_API void vh_server_free(vh_server *server);

/**
 * The directories of the shards in `dir`, in order and ended by NULL. A missing or empty `dir` gets
 * `count` of them. A `count` of 0 accepts any number, and makes one. The caller owns `*out` and
 * ends it with vh_store_shards_free().
 *
 * @retval VH_MISMATCH The store has another number of shards.
 */
VH_API VH_NODISCARD vh_status vh_store_shards(const char *dir, int count, char ***out);
VH_API void vh_store_shards_free(char **shards);

/**
 * The directory of shard `index` of `count`, laid out as vh_store_shards() does, where `dir` holds
 * only this machine's shards. Creates nothing. The caller free()s `*out`.
 */
VH_API VH_NODISCARD vh_status vh_store_shard(const char *dir, int index, int count, char **out);

VH_END_DECLS
