/* The client's state. All of it belongs to the thread whose turn it is; see turn.h. */
#pragma once

#include <stdatomic.h>
#include <sys/types.h>

#include "common/payload.h"
#include "common/wire.h"
#include "varhold/pending.h"
#include "worker/client/link/network.h"

/** Given in place of a status by what has not ended yet. It never leaves the client. */
#define VH_NOT_YET VH_STATUS_COUNT

/** A failure that is reported later, or on another thread. */
typedef struct vh_failure {
    vh_status status;
    char *message;
} vh_failure;

/** Keeps `status`, with vh_last_error(), unless there is a failure already. */
void vh_failure_keep(vh_failure *failure, vh_status status);

/** Gives the status, and sets this thread's message. */
vh_status vh_failure_report(const vh_failure *failure);
void vh_failure_clear(vh_failure *failure);

/** The conversation with one server. */
typedef struct vh_channel {
    vh_client *client;
    size_t peer;
    char *name;
    bool connected, open;
    uint64_t last_id, opening, next_reply;
    uint64_t epoch, store;
    uint64_t position, witnessed; /**< The shard's, by its own word and by the others'. */

    uint64_t numbered, sent, confirmed; /**< Write numbers. */
    GQueue writes;                      /**< Those after `confirmed`. */
    GQueue queries;                     /**< Those not yet answered. */

    double last_heard, last_ping, last_told, busy_since;
    uint64_t stored_bytes;
    char *trouble;      /**< Why the server cannot commit. */
    vh_failure failure; /**< Why this connection is of no use. */
} vh_channel;

/** How soon the keeper is needed. */
typedef enum vh_need {
    VH_NEED_NONE,
    VH_NEED_SOMETIMES,
    VH_NEED_SOON,
    VH_NEED_NOW
} vh_need;

typedef struct vh_turns {
    GMutex lock;
    GCond changed, keeper_needed, errand_ended;
    GThread *holder; /**< Whose turn it is. */
    bool holder_is_idle;
    int waiters;
    uint64_t count; /**< Of the turns that have ended. */
    GThread *keeper;
    vh_need need, keeper_expects;
    bool closed;
} vh_turns;

/** The operations that have not ended; see line.h. */
typedef struct vh_line {
    GQueue waiting;                     /**< Not started yet, in the order of their calls. */
    GQueue reading, writing, following; /**< Started, by their order. */
    GQueue stirred;                     /**< Those of them that have something to do. */
    size_t cost;
    int writes, with_rounds;
    double wake_at; /**< When a pause ends. */
    vh_pending *advancing, *errand;
    GThread *errand_runner;
    const void *cut; /**< The one that holds the servers. */
} vh_line;

struct vh_client {
    atomic_int owners; /**< Handles keep the memory, though not the connections. */
    pid_t process;
    vh_turns turns;
    vh_network network;
    vh_client_options options;
    _Atomic double timeout;
    void *embedded; /**< Servers inside this process, which end after the network. */
    void (*end_embedded)(void *embedded);

    uint64_t lease;
    bool read_only;       /**< A server has said that the key is. */
    uint64_t last_serial; /**< For transactions and snapshots. */
    int shard_count;
    vh_channel *channels; /**< As listed, */
    vh_channel **shards;  /**< and by shard. */

    size_t window_bytes;    /**< What the unconfirmed writes hold, */
    size_t unhurried_bytes; /**< and how much of that no server was asked to store at once. */
    vh_line line;
    GQueue verdicts;
    GQueue members;     /**< Of jobs: see member/relay.h. */
    vh_failure refusal; /**< Of a write that no one waits for. */
    double last_pump, next_check;
};

static inline double vh_client_now(const vh_client *client)
{
    return client->network.now(client->network.context);
}

vh_client *vh_client_ref(vh_client *client);
void vh_client_unref(vh_client *client);
