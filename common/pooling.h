/* Sums of rows into bags, and back. Clients and servers share this, so both get the same bits. */
#pragma once

#include "common/tensor.h"

/** Which rows are in which bags: one link for each time that an id is named. */
typedef struct vh_links {
    size_t count;
    const uint32_t *rows, *bags;
    const void *weights; /**< Of the summing type, or NULL for ones. */
} vh_links;

/** The floating type in which rows of `dtype` are summed: float32 for the 16-bit ones. */
vh_dtype vh_summing_dtype(vh_dtype dtype);

/** `tensor` itself if it has `dtype`, else a copy, to or from its summing type. */
VH_NODISCARD vh_status vh_floats_convert(const vh_tensor *tensor, vh_dtype dtype, vh_tensor **out);

/** Adds `count` elements, of any floating type, to `sum`. */
void vh_floats_add(vh_dtype dtype, size_t count, void *sum, const void *addend);

/** Divides `count` elements from `first` on, which are of a summing type. */
void vh_floats_divide(vh_tensor *tensor, size_t first, size_t count, uint32_t divisor);

/** Adds the linked `rows` to `bags`, which is of their summing type. Both are matrices. */
VH_NODISCARD vh_status vh_links_pool(const vh_links *links, const vh_tensor *rows, vh_tensor *bags);

/** The reverse: a new matrix of `row_count` rows of `dtype`, each the sum of its bags. */
VH_NODISCARD vh_status vh_links_spread(const vh_links *links, const vh_tensor *bags, vh_dtype dtype,
                                       size_t row_count, vh_tensor **out);
