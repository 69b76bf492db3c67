/* Which bytes of a caller's tensor go to, or come from, one slice of a variable. */
#pragma once

#include "worker/client/variable/handle.h"

/**
 * The tensor is taken as `count` rows, and the same box is selected in each. For a dense read or
 * write there is one row, the whole tensor. Packed, the selection has `bytes` bytes.
 */
typedef struct vh_selection {
    size_t element_size, row_bytes, count, bytes;
    const vh_shape *row_shape;
    const vh_box *box;      /**< NULL selects whole rows. */
    const uint32_t *places; /**< The rows' places in the tensor; NULL means all, in order. */
    const int64_t *ids;     /**< By rows: their numbers in the slice. */
} vh_selection;

/** The box `box` of a tensor of `shape`, or with NULL all of it. What it needs goes in `arena`. */
vh_selection vh_select_box(vh_arena *arena, vh_dtype dtype, const vh_shape *shape,
                           const vh_box *box);

#define VH_MAX_IDS ((int64_t)1 << 28)

/** Row ids that have been checked against their variable. */
typedef struct vh_rows {
    const int64_t *ids;
    size_t count;
    vh_shape shape; /**< Of a tensor with one row for each id. */
} vh_rows;

VH_NODISCARD vh_status vh_rows_check(vh_arena *arena, const vh_variable *variable,
                                     const vh_tensor *ids, vh_rows *out);

/** The part of those rows that one slice holds. */
vh_selection vh_select_rows(vh_arena *arena, const vh_variable *variable, int slice,
                            const vh_rows *rows);

/** Copies `size` bytes from `offset` of the packed selection, into `array` or out of it. */
void vh_selection_unpack(const vh_selection *selection, size_t offset, size_t size,
                         const char *packed, char *array);
void vh_selection_pack(const vh_selection *selection, size_t offset, size_t size, char *packed,
                       const char *array);

/** Whether the selection is one run of the tensor, and if so where that starts. */
bool vh_selection_is_contiguous(const vh_selection *selection, size_t *start);
