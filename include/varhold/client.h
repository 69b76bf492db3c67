/*
 * A client of one cluster of servers.
 *
 * Threads: any number may use a client and its variables at once; their calls take turns. A client
 * belongs to the process that made it: after fork(), calls in the child fail, and freeing is safe.
 *
 * Arguments are borrowed for the call. Any call that talks to a server can fail with
 * VH_UNAVAILABLE, VH_DENIED, VH_CANCELLED, VH_FENCED or VH_CORRUPT; see varhold/status.h.
 */
#pragma once

#include "varhold/dtype.h"

VH_BEGIN_DECLS

typedef struct vh_client vh_client;

/** Zeros mean defaults. Set `size` to `sizeof(vh_client_options)`. */
typedef struct vh_client_options {
    size_t size;

    /** Seconds that a call waits without a sign of life from a server. Default 60. */
    double timeout;

    /** Default: see docs/keys.md. */
    const char *key_file;

    /**
     * Asked about ten times a second while a call waits, on that call's thread. If it gives true,
     * the call fails with VH_CANCELLED. It must not use the client.
     */
    bool (*interrupted)(void *context);
    void *context;

    /**
     * Sends gradients, and reads weights, rounded to bfloat16. Weights are the float32 variables
     * that have an optimizer, or two dimensions or more. See docs/bfloat16.md.
     */
    bool bfloat16;

    /** For vh_client_open(): the bytes that each shard may take. See varhold/server.h. */
    size_t memory;
} vh_client_options;

/** Flags for calls that take them. 0 is the safe default. */
enum vh_flags {
    /**
     * Return before the write is on disk. The caller may reuse its buffers, and reads its own
     * write at once. A refusal is reported by a later write, vh_client_flush() or closing.
     */
    VH_NO_WAIT = 1,

    /** The caller will never change the tensors, so the client need not copy them. */
    VH_SHARE = 2,

    /** One instant on each server will do, in place of one cut across all. One round trip. */
    VH_PER_SERVER = 4,

    /** List the variables in which varhold keeps its own records too. */
    VH_WITH_HIDDEN = 8,

    /** List tables too. See varhold/table.h. */
    VH_WITH_TABLES = 16,

    /** Read every digit, although the client has the option `bfloat16`. */
    VH_EXACT = 32,
};

/**
 * Connects to the servers in `cluster`: "HOST:PORT,HOST:PORT", or the path of a JSON file in
 * TF_CONFIG's shape. NULL takes VARHOLD_CLUSTER, else TF_CONFIG. It waits for servers that have not
 * started yet. Fresh servers become one cluster, in the order listed.
 *
 * The caller owns `*out` (NULL on failure) and ends it with vh_client_close().
 *
 * @retval VH_NOT_FOUND `cluster` is NULL and the environment names none.
 * @retval VH_CORRUPT   A shard is wiped, missing from the list, or of another cluster.
 */
VH_API VH_NODISCARD vh_status vh_client_connect(const char *cluster,
                                                const vh_client_options *options, vh_client **out);

/**
 * Serves the store in `dir` inside this process, however many shards it has, and connects to it.
 * A missing or empty directory becomes a store. NULL makes a temporary one.
 *
 * @retval VH_BUSY Another process holds `dir`.
 */
VH_API VH_NODISCARD vh_status vh_client_open(const char *dir, const vh_client_options *options,
                                             vh_client **out);

/**
 * Waits until every earlier write is stored or refused, including those whose fate was unknown.
 * Gives the first refusal that no call has reported yet.
 */
VH_API VH_NODISCARD vh_status vh_client_flush(vh_client *client);

/**
 * Flushes, gives that status, and frees the client either way. Accepts NULL. No other thread may
 * be using the client. Its variables and snapshots may still be freed, but no longer used.
 */
VH_API VH_NODISCARD vh_status vh_client_close(vh_client *client);

/** Like vh_client_close(), but does not wait: unconfirmed writes may or may not be stored. */
VH_API void vh_client_free(vh_client *client);

VH_API void vh_client_set_timeout(vh_client *client, double seconds);

VH_API int vh_client_shard_count(const vh_client *client);

/** "HOST:PORT", or the directory of an in-process shard. Valid as long as the client. */
VH_API const char *vh_client_shard_address(const vh_client *client, int shard);

/** Whether the store is served inside this process, where no other can reach it. */
VH_API bool vh_client_is_embedded(const vh_client *client);

/** Makes every server store what it holds and exit. Afterwards, only free the client. */
VH_API VH_NODISCARD vh_status vh_client_stop_servers(vh_client *client);

VH_END_DECLS
