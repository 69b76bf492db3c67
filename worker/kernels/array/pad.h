/* Padding, which the ops that move blocks between axes also do. */
#pragma once

#include "worker/kernels/array/move.h"

/** How much comes before and after the elements along each axis. */
typedef struct vh_margins {
    int64_t before[VH_MAX_RANK], after[VH_MAX_RANK];
} vh_margins;

/** Reads a [count, 2] input into the axes from `first` on. The others get no margins. */
VH_NODISCARD vh_status vh_read_margins(const vh_tensor *tensor, int first, int count,
                                       vh_margins *out);

/** `shape` with the margins added if `sign` is 1, or taken off if it is -1. */
VH_NODISCARD vh_status vh_shape_with_margins(const vh_shape *shape, const vh_margins *margins,
                                             int sign, vh_shape *out);

/** Where the part inside the margins lies, were the elements of `padded` of this `shape`. */
vh_strides vh_strides_inside(const vh_tensor *padded, const vh_shape *shape,
                             const vh_margins *margins);

/** Copies `input` into the middle of `padded`. */
void vh_copy_inside(vh_tensor *padded, const vh_tensor *input, const vh_margins *margins);
