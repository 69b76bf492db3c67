/* The engine's state, which the files of this folder share. */
#pragma once

#include "common/wire.h"
#include "paramserver/engine/engine.h"
#include "paramserver/engine/tally.h"
#include "paramserver/storage/ledger.h"
#include "paramserver/table/table.h"
#include "proto/stored.pb-c.h"

typedef struct vh_journal vh_journal;
typedef struct vh_peer vh_peer;
typedef struct vh_txn vh_txn;

/** An array: one slice of a variable or of a slot. */
typedef struct vh_part {
    uint64_t id, record_number;
    char *name; /**< Its variable's. */
    vh_value *value;
    vh_shard_table *table; /**< If it is a table's shard. Then the value has no rows. */
    vh_ledger *ledger;
    vh_journal *journal; /**< If it shares one with other parts. */
    vh_txn *staged_in;   /**< NULL once it is live. */
    uint64_t serial;     /**< The commit that holds, or will hold, its last change. */
    uint64_t reads;      /**< Since the server started. */

    /*
     * Once a client may know the version, no one sees the next change before it is on disk. Else a
     * crash could undo a value that was read, and a compare-and-assign built on it would succeed.
     */
    bool version_told;
    uint64_t visible_after;
} vh_part;

typedef struct vh_entry {
    vh_wire_entry fields; /**< Owns its name and value. */
    uint64_t record_number, serial;
} vh_entry;

/** A client's identity, which outlives its connections and the server's restarts. */
typedef struct vh_lease {
    uint64_t id;
    uint64_t applied, durable; /**< Write numbers. */
    GArray *frontier;          /**< From its last write that spanned servers. */
    GQueue outcomes;           /**< Of vh_kept_outcome, by number. */
    GHashTable *txns;          /**< By serial. */
    vh_peer *peer;             /**< NULL while it is absent, */
    double absent_since;
    bool stored; /**< Readers never are, so that they cost no sync. */
    vh_client_tally tally;
} vh_lease;

typedef struct vh_kept_outcome {
    vh_arena *arena;
    vh_outcome *outcome;
} vh_kept_outcome;

#define VH_TXN(state) VH__STORED__TRANSACTION__STATE__##state

struct vh_txn {
    vh_lease *lease;
    GHashTable *staged; /**< Parts, by id. */
    vh_arena *arena;
    Vh__Stored__Transaction *record;
    uint64_t serial; /**< The commit that holds, or will hold, `record`. */
    double prepared_at;
};

/** One request, from its arrival to its answer. */
typedef struct vh_job {
    vh_engine *engine;
    vh_peer *peer;
    vh_arena *arena;
    vh_request *request;
    vh_message message;
    vh_payload_reader input;
    vh_reply *reply;
    vh_payload output;
    size_t other_bytes;    /**< Of the answer: its entries, and the pieces that have left. */
    bool op_is_live;       /**< The read at hand goes past the request's snapshot. */
    bool waits;            /**< Set by a handler that has done nothing, to be run again later. */
    uint64_t after_serial; /**< The answer leaves only when this commit is on disk. */
    double arrived, next_doubt;

    /* For the requests of a job's workers: see paramserver/group/. */
    vh_wire_op *group_op;
    struct Vh__Group__Call *call;
    struct vh_seat *parked; /**< Set while it waits for other workers. */
} vh_job;

/** A connection that has been opened. */
struct vh_peer {
    uint64_t id;
    vh_lease *lease;
    uint64_t opening, next_request, next_reply;
    uint64_t received;     /**< The last write that arrived. */
    uint64_t told;         /**< The last write whose outcome was sent. */
    GQueue jobs;           /**< Reads and writes that wait, in order. */
    GHashTable *snapshots; /**< By id: tables of values by part id. */
};

/** While a client takes a cut, no write runs unless the cut needs it. */
typedef struct vh_hold {
    vh_peer *peer; /**< NULL if there is no hold. */
    uint64_t id;
    double expires;
    const vh_request *cut; /**< Once the CUT has come: its frontiers say which writes to drain. */
} vh_hold;

/** What updates have written since the last commit. */
typedef struct vh_pace {
    size_t row_bytes, new_row_bytes; /**< All rows, and those that were not written before. */
    size_t rewritten_bytes;          /**< Whole chunks. */
} vh_pace;

/** The disk's room when a commit last ended, and what the two commits since were promised of it. */
typedef struct vh_room {
    double bytes;
    uint64_t measured_after;
    struct {
        uint64_t serial;
        double bytes;
    } promised[2];
} vh_room;

struct vh_engine {
    vh_engine_config config;
    double now, started;
    Vh__Stored__Root root; /**< Owns its members. `serial` is the last commit begun. */
    uint64_t root_serial;

    GHashTable *parts; /**< Live ones, by id. */
    size_t part_bytes;
    vh_depot *depot;
    GTree *entries; /**< By name. */
    uint64_t entries_serial;
    GHashTable *leases, *peers;
    GHashTable *locked_parts, *locked_names; /**< To the prepared transaction. */
    vh_hold hold;
    GHashTable *groups; /**< By the name of their entry: those that have been used. */
    double readers_hold_at, recount_at; /**< See reader.c. */

    GHashTable *stalled_peers; /**< Those with jobs. */
    GQueue waiting;            /**< Jobs that wait outside any order. */
    GQueue answers;            /**< Jobs that are done, and wait for the disk. */
    bool stirred;              /**< Something happened that a waiting job may care about. */
    double retry_at, sweep_at;

    /* The next commit: its deletions so far, and the sets of objects that it will put. */
    vh_commit *next;
    GHashTable *changed_parts, *changed_entries, *changed_leases, *changed_txns;
    double commit_at;
    vh_pace pace;

    /* The commit under way, or failed, and the write numbers that it confirms. */
    vh_commit *writing;
    GArray *confirms;
    uint64_t durable_serial, durable_position;
    vh_room room;
    char *trouble; /**< Why it failed. */
    double rewrite_at;

    vh_tally tally;

    /* While loading. */
    GHashTable *loaded_parts;   /**< By record number. */
    GByteArray *unread_updates; /**< The start of an update that runs on into the next segment. */

    bool stopping;
    char *fatal; /**< Memory ran out halfway through a change, so nothing more may be stored. */
};

/** Notes that the next commit must hold `object`, of one of the `changed_` sets; gives its serial.
 */
uint64_t vh_engine_changed(vh_engine *engine, GHashTable *set, void *object);

/** Starts the next commit within a second. */
void vh_engine_commit_soon(vh_engine *engine);

/** Adds the deletion of `key` to the next commit. */
void vh_engine_erase(vh_engine *engine, vh_record_key key);

/** Starts the next commit as soon as the disk is free, if `serial` has not begun. */
void vh_engine_hurry(vh_engine *engine, uint64_t serial);

/** Ends the engine without storing more. Gives `status`, whose message is vh_last_error(). */
vh_status vh_engine_break(vh_engine *engine, vh_status status);
