/* Conversions between element types. */
#pragma once

#include "varhold/tensor.h"
#include "worker/kernels/math/loops.h"

/** The type in which arithmetic on `dtype` is done. It holds every value of `dtype`. */
vh_dtype vh_working_type(vh_dtype dtype);

/**
 * Converts between any two of the numbers and bool. Integers wrap. A float is cut toward zero; one
 * that the integer cannot hold gives an unspecified value. Complex numbers lose their imaginary
 * part.
 */
void vh_convert(int64_t count, vh_dtype from, const void *in, vh_dtype to, void *out);

/** Likewise for a tensor, in parallel. The caller owns `*out`. */
VH_NODISCARD vh_status vh_tensor_cast(const vh_tensor *tensor, vh_dtype to, vh_tensor **out);

vh_element vh_element_of(vh_dtype type, double value);

/** The highest or lowest value of `dtype`, in its working type. Floats' are finite if asked. */
vh_element vh_element_extreme(vh_dtype dtype, bool highest, bool finite);
