/* Sparse tensors, which ops take as three inputs: indices, values and a shape. */
#pragma once

#include "worker/kernels/op.h"

/** Borrowed from the inputs. Its indices need not lie inside its shape. */
typedef struct vh_sparse {
    int64_t count;
    const int64_t *indices; /**< [count, shape.rank] */
    const vh_tensor *values;
    vh_shape shape; /**< It may have more elements than any array can. */
} vh_sparse;

/** `values` is NULL for ops that have none. */
VH_NODISCARD vh_status vh_read_sparse(const vh_tensor *indices, const vh_tensor *values,
                                      const vh_tensor *shape, vh_sparse *out);

/** The vector, of `rows` + 1, of where each row would begin were the entries in order of row. */
VH_NODISCARD vh_status vh_sparse_row_splits(const vh_sparse *sparse, int64_t rows, vh_tensor **out);
