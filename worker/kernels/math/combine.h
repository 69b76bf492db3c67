/* Arithmetic on whole tensors, for kernels of other families. */
#pragma once

#include "varhold/tensor.h"

/** Adds two tensors of one type and shape. The caller owns `*out`. */
VH_NODISCARD vh_status vh_tensor_add(const vh_tensor *a, const vh_tensor *b, vh_tensor **out);
