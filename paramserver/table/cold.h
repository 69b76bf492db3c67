/* Reaching rows that may be only on disk. Those of one call are read at once, and checked. */
#pragma once

#include "paramserver/table/row_set.h"

/** Rows that are still to be read. */
typedef struct vh_cold_rows {
    vh_row_set *set;

    /** Gets each row, with the `target` that it was asked for with. */
    vh_status (*take)(struct vh_cold_rows *cold, void *target, const char *row);
    size_t taken_bytes; /**< For `take` to use. */
    GArray *wanted;
} vh_cold_rows;

/** Sets `*out` to the row at `place` if it is in memory. Else to NULL, and `take` gets it later. */
VH_NODISCARD vh_status vh_cold_rows_find(vh_cold_rows *cold, uint32_t place, void *target,
                                         const char **out);

/** Reads those that are left. */
VH_NODISCARD vh_status vh_cold_rows_finish(vh_cold_rows *cold);

void vh_cold_rows_clear(vh_cold_rows *cold);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(vh_cold_rows, vh_cold_rows_clear)

/**
 * Brings the rows of `ids` into memory, where they stay until the depot is trimmed, and counts the
 * ids that have none.
 */
VH_NODISCARD vh_status vh_row_set_fetch(vh_row_set *set, const int64_t *ids, size_t count,
                                        size_t *absent);
