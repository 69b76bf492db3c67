/* A growing row of tensors, some perhaps unset: what stacks, tensor arrays and lists hold. */
#pragma once

#include "worker/kernels/op.h"

#define VH_MAX_ELEMENTS (1 << 24)

/** Empty. Each element is a vh_tensor with a count on it, or NULL. */
GPtrArray *vh_elements_new(void);

/** Drops elements, or adds unset ones. */
VH_NODISCARD vh_status vh_elements_resize(GPtrArray *elements, int64_t size);

/** Takes a count on `tensor`, which may be NULL. `index` must exist. */
void vh_elements_set(GPtrArray *elements, int64_t index, const vh_tensor *tensor);
VH_NODISCARD vh_status vh_elements_add(GPtrArray *elements, const vh_tensor *tensor);

/** The rows of `tensor`, as views. The caller owns `*out`, even after a failure. */
VH_NODISCARD vh_status vh_elements_unstack(const vh_tensor *tensor, GPtrArray **out);

/** Likewise for runs of rows, whose int64 `lengths` must add up to all of them. */
VH_NODISCARD vh_status vh_elements_split(const vh_tensor *tensor, const vh_tensor *lengths,
                                         GPtrArray **out);

/** Adds the shapes of the set elements to `pattern`, and fails unless it is then fully known. */
VH_NODISCARD vh_status vh_elements_settle_shape(const GPtrArray *elements, vh_shape *pattern);

/** Makes output 0 from elements that fit `pattern`. Unset ones are zeros. */
VH_NODISCARD vh_status vh_stacked_output(vh_call *call, const GPtrArray *elements,
                                         const vh_shape *pattern);

/**
 * Joins elements along their first axis for output 0, and gives their lengths as output 1. Their
 * rows must fit `row_pattern`. An unset element is as many rows of zeros as `unset_lengths` says.
 */
VH_NODISCARD vh_status vh_joined_outputs(vh_call *call, const GPtrArray *elements,
                                         const vh_shape *row_pattern, vh_indices unset_lengths);
