/* Indices that name elements by several coordinates, as GatherNd and ScatterNd take them. */
#pragma once

#include "worker/kernels/op.h"

/** A `create` for ops with `bad_indices_policy`. Its state is what vh_flatten_indices() takes. */
VH_NODISCARD vh_status vh_keep_index_policy(const vh_node *node, void **state);

/**
 * Turns each `depth` coordinates of `indices` into the number of a row of `shape`, for an int64
 * vector of `count`. One that is out of bounds is an error or, if `policy` ignores it, -1.
 */
VH_NODISCARD vh_status vh_flatten_indices(const vh_tensor *indices, int64_t count, int depth,
                                          const vh_shape *shape, const void *policy,
                                          vh_tensor **out);
