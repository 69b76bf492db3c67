/* Reading any stretch of an array as though it were broadcast to a larger shape. */
#pragma once

#include "varhold/tensor.h"

/** The dimensions to go through, outermost first, and the elements between steps along each. */
typedef struct vh_walk {
    int rank;
    int64_t dims[VH_MAX_RANK], strides[VH_MAX_RANK];
} vh_walk;

/** The walk that reads an array of the shape `from` as one of the shape `to`. */
void vh_walk_broadcast(vh_walk *walk, const vh_shape *from, const vh_shape *to);

/** Where step number `index` lies, in elements. */
int64_t vh_walk_offset(const vh_walk *walk, int64_t index);

/** Copies `count` elements of `size` bytes, from step number `first` on. */
void vh_walk_read(const vh_walk *walk, const void *data, size_t size, int64_t first, int64_t count,
                  void *out);

/** Copies all of `tensor`, broadcast to `shape`. */
void vh_broadcast_copy(const vh_tensor *tensor, const vh_shape *shape, void *out);

/** The shape that both broadcast to, by NumPy's rules. `out` may be one of them. */
VH_NODISCARD vh_status vh_broadcast_shapes(const vh_shape *a, const vh_shape *b, vh_shape *out);

/** The dimension of `shape` that lines up with `axis` of a result of `rank` dimensions. */
static inline int64_t vh_broadcast_dim(const vh_shape *shape, int rank, int axis)
{
    int own = axis - (rank - shape->rank);
    return own < 0 ? 1 : shape->dims[own];
}
