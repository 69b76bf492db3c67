/*
 * One shard of a table: its rows, the ids that wait to be admitted, and the clock that ages both.
 *
 * What it holds depends only on the writes that it has had, in their order: never on commits, the
 * cache or the server's own time. So a replay gives the same table.
 */
#pragma once

#include "paramserver/rules/formula.h"
#include "paramserver/table/row_set.h"
#include "paramserver/value.h"
#include "proto/table.pb-c.h"
#include "varhold/table.h"

enum {
    VH_ROWS,
    VH_CANDIDATES, /**< Each has a uint32: its sights so far. */
    VH_SET_COUNT
};

/** A row is its value, and then its slots. */
typedef struct vh_row_layout {
    vh_dtype dtype;
    size_t dim;
    int plane_count;
    size_t offsets[2 + VH_MAX_SLOTS]; /**< Of each plane, and of the end. */
} vh_row_layout;

typedef struct vh_shard_table {
    int owners;
    vh_table_settings settings;
    vh_optimizer optimizer; /**< As created: it gives the slots. */
    vh_row_layout layout;
    vh_span fresh_slots;
    vh_row_set *sets[VH_SET_COUNT];
    uint64_t row_cap; /**< This shard's share of `max_rows`. */
    bool is_copy;     /**< Then it never changes, and nothing in it expires. */

    uint32_t clock;
    int32_t lifetime; /**< In ticks of the clock. INT32_MAX if age does not matter. */
    double time;      /**< The latest that a client has sent, in seconds since 1970; or 0. */
    double
        time_heard; /**< The server's own time then, by which reads tell what has expired since. */
} vh_shard_table;

/** An empty one, for a part whose value is `value`. */
VH_NODISCARD vh_status vh_shard_table_new(vh_depot *depot, const vh_value *value,
                                          const Vh__Stored__Table *record, vh_shard_table **out);

/** Drops an owner. Accepts NULL. */
void vh_shard_table_free(vh_shard_table *table);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(vh_shard_table, vh_shard_table_free)

/** The table as it is at the server's time `now`. It shares the rows. NULL gives NULL. */
vh_shard_table *vh_shard_table_copy(const vh_shard_table *table, double now);

/** Likewise, but a copy stands for itself, so that its readers share one index. */
vh_shard_table *vh_shard_table_pin(vh_shard_table *table, double now);

/** From now on, commits store it under this number; with 0, no longer. */
void vh_shard_table_store_as(vh_shard_table *table, uint64_t record_number, bool is_new);

/** What a row takes of a segment. */
size_t vh_shard_table_row_cost(const vh_shard_table *table);

/** Writes the id's first value and fresh slots. */
void vh_shard_table_start_row(const vh_shard_table *table, int64_t id, char *row);
