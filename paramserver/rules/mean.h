/* Means of floating-point arrays. An element's bits depend only on its terms and their order. */
#pragma once

#include "common/buffer.h"
#include "varhold/dtype.h"

typedef struct vh_mean {
    vh_dtype dtype;
    vh_span result;
    vh_span wide; /**< The sums of 16-bit floats, as float32. Others are summed in `result`. */
} vh_mean;

/** Makes room for `bytes` of a floating or complex type. `mean` needs clearing even on failure. */
VH_NODISCARD vh_status vh_mean_init(vh_mean *mean, vh_dtype dtype, size_t bytes);
void vh_mean_clear(vh_mean *mean);

/** Adds `size` bytes of terms to the sums from `offset` on or, if `is_first`, starts those. */
void vh_mean_add(vh_mean *mean, size_t offset, size_t size, const char *terms, bool is_first);

/** Sets those bytes of `result`. */
void vh_mean_divide(vh_mean *mean, size_t offset, size_t size, size_t count);
