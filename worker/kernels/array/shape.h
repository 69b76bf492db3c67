/* Arithmetic on shapes that several families share. */
#pragma once

#include "worker/kernels/op.h"

/** vh_read_ints(), but a scalar counts as a vector of one, as old graphs expect. */
VH_NODISCARD vh_status vh_read_dims(const vh_tensor *tensor, const char *what, vh_shape *out);

/** `pattern` with its -1, if any, chosen so that it has as many elements as `from`. */
VH_NODISCARD vh_status vh_shape_infer(const vh_shape *from, const vh_shape *pattern, vh_shape *out);

/** `shape` with `middle` in place of its dimensions [first, end). `out` is neither of them. */
VH_NODISCARD vh_status vh_shape_splice(const vh_shape *shape, int first, int end,
                                       const vh_shape *middle, vh_shape *out);

/** Whether `shape` is head[:head_rank] followed by tail[tail_first:]. */
bool vh_shape_has_ends(const vh_shape *shape, const vh_shape *head, int head_rank,
                       const vh_shape *tail, int tail_first);
