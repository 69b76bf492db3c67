/*
 * A shard's request handling, as a state machine apart from sockets, disk and clock.
 *
 * Its owner feeds it stored records, messages, the results of commits and the time, and carries out
 * the sends and commits that it asks for. One thread at a time.
 */
#pragma once

#include "common/message.h"
#include "paramserver/storage/disk.h"

typedef struct vh_engine vh_engine;

typedef struct vh_engine_config {
    /** Borrows `message`. It must not call back into the engine. */
    void (*send)(void *context, uint64_t peer, const vh_message *message);
    void *context;
    size_t memory_bytes; /**< The most that variables and tables together may take. */

    /** The answer to a STATUS, to be g_free()d. It may read the engine's state. May be NULL. */
    char *(*report)(void *context);

    /** The bytes that the disk can still store. NULL stands for no limit. */
    size_t (*room)(void *context);

    /** Writes to refuse when they come again, from vh_engine_unconfirmed(). Borrowed, or NULL. */
    GArray *taken_back;

    /** 32 bytes that all shards know and no read-only peer does. Borrowed, or NULL. */
    const uint8_t *secret;

    vh_disk disk; /**< For the rows of tables. */
} vh_engine_config;

vh_engine *vh_engine_new(const vh_engine_config *config);
void vh_engine_free(vh_engine *engine);

/** A vh_record_reader: give it every stored record, in key order. */
VH_NODISCARD vh_status vh_engine_load(void *engine, const vh_record_key *key, const char *data,
                                      size_t size);

/** After the last record: finds the rows of the tables, and builds their indexes. */
VH_NODISCARD vh_status vh_engine_finish_loading(vh_engine *engine);

/** Whether no store was loaded. */
bool vh_engine_is_fresh(const vh_engine *engine);

/**
 * Ends loading and begins a new epoch. A fresh store takes `random_id`. The first commit must be
 * stored before the first message is received.
 */
void vh_engine_start(vh_engine *engine, uint64_t random_id, double now);

/** Takes over `message`. */
void vh_engine_receive(vh_engine *engine, uint64_t peer, vh_message message, double now);
void vh_engine_disconnected(vh_engine *engine, uint64_t peer, double now);

/**
 * Does what is due, and gives a commit to store, or NULL. Call it after every event, and no later
 * than vh_engine_next_due(). The commit is the engine's; report on it with vh_engine_committed().
 */
const vh_commit *vh_engine_tick(vh_engine *engine, double now);
double vh_engine_next_due(const vh_engine *engine);

/** On a failure, vh_last_error() must hold its cause. The engine asks for the commit again later.
 */
void vh_engine_committed(vh_engine *engine, vh_status status, double now);

/** The writes that are applied and not stored, for the `taken_back` of a successor. */
GArray *vh_engine_unconfirmed(const vh_engine *engine);

/** Takes no more writes, and stores what is pending. A client's STOP does the same. */
void vh_engine_stop(vh_engine *engine);

/** Whether it has stopped. If so, `*status` says whether everything is stored. */
bool vh_engine_has_ended(const vh_engine *engine, vh_status *status);
