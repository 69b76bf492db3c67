/* What reads and writes do to the rows of a table's shard. */
#pragma once

#include "paramserver/table/table.h"

/** Copies the values of `ids` to `out`, as a read at the server's time `now` sees them. */
VH_NODISCARD vh_status vh_table_gather_rows(vh_shard_table *table, const int64_t *ids, size_t count,
                                            double now, char *out);

/** The most memory that a change of that many ids can take for good. */
size_t vh_table_growth(const vh_shard_table *table, size_t count);

/**
 * Before a change: brings its rows into memory, and checks that there is room for those that it may
 * add. The change can then fail only if the machine runs out of memory.
 */
VH_NODISCARD vh_status vh_table_prepare_rows(vh_shard_table *table, const int64_t *ids,
                                             size_t count, bool adds_rows, bool adds_candidates);

/** One change. */
typedef struct vh_row_change {
    vh_shard_table *table;
    const int64_t *ids;
    size_t count;
    uint32_t stamp; /**< From vh_expiry_begin(). */
} vh_row_change;

/** Counts `sights[i]` of each id, or with NULL one. */
VH_NODISCARD vh_status vh_table_see_rows(const vh_row_change *change, const uint32_t *sights);

/** Runs `formula` on each row, with a row of `operand`. */
VH_NODISCARD vh_status vh_table_update_rows(const vh_row_change *change, vh_formula *formula,
                                            bool is_push, const vh_value *operand);

/** Needs no preparation. */
void vh_table_remove_rows(const vh_row_change *change);

/** Forgets an id in one of the sets. */
void vh_table_forget(vh_shard_table *table, int set, int64_t id);
