/* Rows of different lengths, given by their splits: row i is the values [splits[i], splits[i+1]).
 */
#pragma once

#include "worker/kernels/op.h"

/** A vector that starts at 0, never falls, and ends at `total`. */
VH_NODISCARD vh_status vh_read_splits(const vh_tensor *tensor, int64_t total, vh_indices *out);

/** Makes the two outputs that say where such rows lie in a sparse matrix: its indices and shape. */
VH_NODISCARD vh_status vh_sparse_rows_output(vh_call *call, int indices_index, int shape_index,
                                             const int64_t *splits, int64_t rows);
