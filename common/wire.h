/* Short names for the messages of proto/wire.proto, and what both ends agree on. */
#pragma once

#include <stdlib.h>
#include <string.h>

#include "common/proto.h"
#include "proto/wire.pb-c.h"
#include "varhold/table.h"

/** Changes whenever clients and servers must be upgraded together. */
#define VH_PROTOCOL 2

#define VH_MAX_SHARDS 1024

/* The first letter of an entry's name says what it is. */
#define VH_ENTRY_VARIABLE "v"
#define VH_ENTRY_TOPIC "t"
#define VH_ENTRY_PROGRESS "p"

typedef Vh__Wire__Op vh_wire_op;
typedef Vh__Wire__Request vh_request;
typedef Vh__Wire__Reply vh_reply;
typedef Vh__Wire__Entry vh_wire_entry;
typedef Vh__Wire__Stat vh_wire_stat;
typedef Vh__Wire__Outcome vh_outcome;
typedef Vh__Wire__Frontier vh_frontier;
typedef Vh__Wire__TransactionId vh_txn_id;

#define VH_WIRE_OP(kind) VH__WIRE__OP__KIND__##kind
#define VH_REQUEST(kind) VH__WIRE__REQUEST__KIND__##kind
#define VH_FINISH(kind) VH__WIRE__REQUEST__FINISH__##kind
#define VH_REPLY(kind) VH__WIRE__REPLY__KIND__##kind

/** A new message in `arena`: VH_WIRE_NEW(arena, reply). */
#define VH_WIRE_NEW(arena, type) vh_proto_new((arena), &vh__wire__##type##__descriptor)

/** Makes room for one more in an array that only this function has grown. */
static inline void *vh_wire_grow(vh_arena *arena, void *items, size_t count, size_t item_size)
{
    if (count & (count - 1))
        return items;
    void *larger = vh_arena_alloc(arena, MAX(2 * count, 1) * item_size);
    return count ? memcpy(larger, items, count * item_size) : larger;
}

/** Adds `item` to a repeated field of a message that is being built in `arena`. */
#define VH_WIRE_APPEND(arena, message, field, item)                                      \
    do {                                                                                 \
        (message)->field = vh_wire_grow((arena), (message)->field, (message)->n_##field, \
                                        sizeof *(message)->field);                       \
        (message)->field[(message)->n_##field++] = (item);                               \
    } while (0)

/** For tables whose keys point to 64-bit ids. GLib's own hash drops the high half. */
static inline guint vh_id_hash(const void *id)
{
    return (guint)((*(const uint64_t *)id * 0x9e3779b97f4a7c15U) >> 32);
}

static inline GHashTable *vh_id_table_new(GDestroyNotify free_value)
{
    return g_hash_table_new_full(vh_id_hash, g_int64_equal, NULL, free_value);
}

/** Moves a text that must be free()d into `arena`. */
static inline char *vh_arena_take_text(vh_arena *arena, char *given)
{
    char *text = vh_arena_strdup(arena, given);
    free(given);
    return text;
}

/** The settings as they are sent and stored, in `arena`; NULL if there is no optimizer. */
static inline char *vh_optimizer_text(vh_arena *arena, const vh_optimizer *optimizer)
{
    return optimizer->kind ? vh_arena_take_text(arena, vh_optimizer_to_json(optimizer)) : NULL;
}

/** Likewise; NULL for NULL. */
static inline char *vh_table_settings_text(vh_arena *arena, const vh_table_settings *settings)
{
    return settings ? vh_arena_take_text(arena, vh_table_settings_to_json(settings)) : NULL;
}
