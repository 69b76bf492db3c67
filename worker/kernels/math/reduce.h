/* Reducing arrays along axes, in an order that depends only on the shape. */
#pragma once

#include "worker/kernels/math/frame.h"
#include "worker/kernels/math/loops.h"

typedef enum vh_reduction {
    VH_SUM,
    VH_PRODUCT,
    VH_MAXIMUM,
    VH_MINIMUM
} vh_reduction;

/** The loop that combines two elements of the working type `type`. */
vh_loop *vh_reduction_loop(vh_reduction reduction, vh_dtype type);

/** What reducing no elements of `dtype` gives, in its working type. See vh_element_extreme(). */
vh_element vh_reduction_identity(vh_reduction reduction, vh_dtype dtype, bool finite);

/** Reduces `x`, of a working type, along the axes whose bits are set in `axes`. */
VH_NODISCARD vh_status vh_reduce(vh_math *m, vh_reduction reduction, const vh_tensor *x,
                                 uint64_t axes, void *out);

/** An array seen as [outer, middle, inner] around one axis. */
typedef struct vh_around {
    int64_t outer, middle, inner;
} vh_around;

static inline vh_around vh_around_axis(const vh_shape *shape, int axis)
{
    return (vh_around){vh_dims_product(shape, 0, axis), shape->dims[axis],
                       vh_dims_product(shape, axis + 1, shape->rank)};
}
