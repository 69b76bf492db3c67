/* Moving elements by their size alone, whatever their type. */
#pragma once

#include "worker/kernels/op.h"

static inline size_t vh_element_size(const vh_tensor *tensor)
{
    return vh_dtype_size(vh_tensor_dtype(tensor));
}

static inline char *vh_element_at(const vh_tensor *tensor, int64_t index)
{
    return (char *)vh_tensor_data(tensor) + index * vh_element_size(tensor);
}

/** The bytes in one row: what remains of `tensor` once `axes` leading indices are given. */
static inline size_t vh_row_bytes(const vh_tensor *tensor, int axes)
{
    return vh_element_size(tensor) *
           vh_dims_product(vh_tensor_shape(tensor), axes, vh_rank(tensor));
}

/** Runs the statement with `SIZE` equal to `size`, and a constant if small, so memcpy inlines. */
#define VH_BY_SIZE(size, ...)                    \
    switch (size) {                              \
        VH_SIZE_CASE(case 1, 1, __VA_ARGS__)     \
        VH_SIZE_CASE(case 2, 2, __VA_ARGS__)     \
        VH_SIZE_CASE(case 4, 4, __VA_ARGS__)     \
        VH_SIZE_CASE(case 8, 8, __VA_ARGS__)     \
        VH_SIZE_CASE(case 16, 16, __VA_ARGS__)   \
        VH_SIZE_CASE(default, size, __VA_ARGS__) \
    }
#define VH_SIZE_CASE(label, value, ...) \
    label: {                            \
        const size_t SIZE = (value);    \
        __VA_ARGS__;                    \
        break;                          \
    }

/** Writes `count` copies of the `size` bytes at `value`, or zeros if that is NULL. */
void vh_fill(void *to, const void *value, size_t size, size_t count);

/** vh_call_new_output(), with every element a copy of `value`. */
VH_NODISCARD vh_status vh_filled_output(vh_call *call, int index, const vh_shape *shape,
                                        const void *value, vh_tensor **out);

/** Makes output 0 a copy of input 0 that the kernel may change: that input's memory if it can. */
VH_NODISCARD vh_status vh_copied_output(vh_call *call, vh_tensor **out);

/** Copies `count` blocks of `size` bytes that lie the given numbers of bytes apart. */
void vh_copy_blocks(void *to, int64_t to_step, const void *from, int64_t from_step, size_t size,
                    int64_t count);

/** Where elements lie: the first, and the bytes to the next along each axis, of either sign. */
typedef struct vh_strides {
    char *data;
    int64_t steps[VH_MAX_RANK];
} vh_strides;

/** The row-major layout of `shape` over the elements of `tensor`. */
vh_strides vh_strides_of(const vh_tensor *tensor, const vh_shape *shape);

/** Reverses an axis of `count` elements. */
void vh_strides_flip(vh_strides *layout, int axis, int64_t count);

/** Adds an innermost axis to a shape and its layout. Fails past the limits on shapes. */
VH_NODISCARD vh_status vh_walk_add(vh_shape *walk, vh_strides *layout, int64_t count, int64_t step);

/** Copies an array of `shape` from one layout to another. Every slice and transpose is this. */
void vh_copy_strided(const vh_strides *to, const vh_strides *from, const vh_shape *shape,
                     size_t element_size);

/** A packed copy of what `from` describes. Its strings still point into the source. */
VH_NODISCARD vh_status vh_strided_tensor(vh_dtype dtype, const vh_strides *from,
                                         const vh_shape *shape, vh_tensor **out);

/**
 * Makes output 0, of `shape`, from the array of the shape `walk` that `from` describes inside
 * `source`. If that is contiguous, nothing is copied.
 */
VH_NODISCARD vh_status vh_strided_output(vh_call *call, const vh_tensor *source,
                                         const vh_strides *from, const vh_shape *walk,
                                         const vh_shape *shape);

/** Makes an output of `shape` from rows of `source`, whose first `axes` axes the indices count. */
VH_NODISCARD vh_status vh_gathered_output(vh_call *call, int index, const vh_shape *shape,
                                          const vh_tensor *source, int axes, vh_indices indices);

/** to[i] = from[indices[i]], and to[indices[i]] = from[i], for rows of `size` bytes. Unchecked. */
void vh_gather_rows(void *to, const void *from, vh_indices indices, size_t size);
void vh_scatter_rows(void *to, const void *from, vh_indices indices, size_t size);
