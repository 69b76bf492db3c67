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

/** Adds `part` to `total` along `axis`. Fails unless their other dimensions agree. */
VH_NODISCARD vh_status vh_shape_extend(vh_shape *total, const vh_shape *part, int axis);

/** Whether `shape` is head[:head_rank] followed by tail[tail_first:]. */
bool vh_shape_has_ends(const vh_shape *shape, const vh_shape *head, int head_rank,
                       const vh_shape *tail, int tail_first);

/** A vector in which -1 is an unknown size, or the scalar -1 for an unknown rank. */
VH_NODISCARD vh_status vh_read_pattern(const vh_tensor *tensor, vh_shape *out);

/** Adds what `other` knows of a shape to `pattern`. Fails if they disagree. */
VH_NODISCARD vh_status vh_pattern_merge(vh_shape *pattern, const vh_shape *other);
bool vh_pattern_is_known(const vh_shape *pattern);
