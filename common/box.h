/* Boxes inside row-major arrays, and the runs of bytes that make them up. */
#pragma once

#include "varhold/tensor.h"

vh_box vh_box_whole(const vh_shape *shape);

/** Fails unless `box` has the rank of `shape` and lies inside it. */
VH_NODISCARD vh_status vh_box_check(const vh_box *box, const vh_shape *shape);

/** Sets `out` to what both cover, and gives whether that has any elements. */
bool vh_box_intersect(const vh_box *a, const vh_box *b, vh_box *out);

/** Fails unless the boxes cover every element of `shape` exactly once. */
VH_NODISCARD vh_status vh_boxes_check_cover(const vh_box *boxes, size_t count,
                                            const vh_shape *shape);

/** `box` as seen from the first element of `origin`. */
vh_box vh_box_within(const vh_box *box, const vh_box *origin);

/** Walks the contiguous runs of a box, in row-major order. */
typedef struct vh_runs {
    int outer_rank;
    int64_t index[VH_MAX_RANK], size[VH_MAX_RANK];
    size_t stride[VH_MAX_RANK];
    size_t offset, run_bytes, skip, left;
} vh_runs;

/** Starts a walk over `size` bytes from byte `first` of the box, were its elements packed. */
void vh_runs_start(vh_runs *runs, const vh_shape *shape, const vh_box *box, size_t element_size,
                   size_t first, size_t size);

/** Gives the next run's place in the whole array, or false after the last. */
bool vh_runs_next(vh_runs *runs, size_t *offset, size_t *size);
