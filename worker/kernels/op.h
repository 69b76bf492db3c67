/* What a family of built-in ops includes: how to add its rows, and how to read common inputs. */
#pragma once

#include <inttypes.h>
#include <string.h>

#include "common/tensor.h"
#include "varhold/kernel.h"

typedef struct vh_op_family {
    const char *title; /**< Its heading in docs/ops.md. Files may share one. */
    size_t op_count;
    const vh_op *ops;
} vh_op_family;

/**
 * Ends a family's file: `VH_OPS("Slicing", ops);` adds the array's rows to the op table. The linker
 * collects them, so there is no list to keep. A row without `compute` is run by the executor.
 */
#define VH_OPS(title, ops)                                                                   \
    static const vh_op_family ops##_family = {(title), G_N_ELEMENTS(ops), (ops)};            \
    static const vh_op_family *const ops##_entry __attribute__((used, section("op_rows"))) = \
        &ops##_family

/** Refuses a kernel's inputs or attributes with a message, unless `condition` holds. */
#define VH_CHECK(condition, ...)                              \
    do {                                                      \
        if (!(condition))                                     \
            return vh_fail(VH_INVALID_ARGUMENT, __VA_ARGS__); \
    } while (0)

/** A tensor's shape for a "%s" in a message. */
#define VH_SHAPE_TEXT(tensor) (vh_shape_format(vh_tensor_shape(tensor)).text)

static inline int vh_rank(const vh_tensor *tensor)
{
    return vh_tensor_shape(tensor)->rank;
}

static inline int64_t vh_dim(const vh_tensor *tensor, int axis)
{
    return vh_tensor_shape(tensor)->dims[axis];
}

/** The product of the dimensions in [first, end). */
static inline int64_t vh_dims_product(const vh_shape *shape, int first, int end)
{
    int64_t product = 1;
    for (int i = first; i < end; i++)
        product *= shape->dims[i];
    return product;
}

/** Adds the dimensions [first, end) of `from` to `shape`. Fails past the limit on rank. */
VH_NODISCARD vh_status vh_shape_append(vh_shape *shape, const vh_shape *from, int first, int end);

/** Whether `shape` fits `pattern`, in which -1 is any rank or dimension. */
bool vh_shape_matches(const vh_shape *pattern, const vh_shape *shape);

/* Attributes. */

/**
 * Defines a `create` whose state is an int64_t for each named int, bool or type attribute:
 * `VH_KEEP_INTS(keep_axis, "axis")`. The row's `destroy` is g_free.
 */
#define VH_KEEP_INTS(function, ...)                                                 \
    static vh_status function(const vh_node *node, void **state)                    \
    {                                                                               \
        return vh_keep_ints(node, (const char *const[]){__VA_ARGS__, NULL}, state); \
    }
VH_NODISCARD vh_status vh_keep_ints(const vh_node *node, const char *const *names, void **state);

/** Whether the op's row has this attribute: for a `create` that several rows share. */
bool vh_attr_is_declared(const vh_node *node, const char *name);

/** The place of a string attribute's value among `choices`, which end with NULL. */
VH_NODISCARD vh_status vh_attr_choice(const vh_node *node, const char *name,
                                      const char *const *choices, int *out);

/* Inputs. `what` names the input in messages. */

VH_NODISCARD vh_status vh_expect_rank(const vh_tensor *tensor, const char *what, int rank);
VH_NODISCARD vh_status vh_expect_min_rank(const vh_tensor *tensor, const char *what, int rank);

/** The elements of an int32 or int64 tensor, borrowed from it. */
typedef struct vh_indices {
    const void *data;
    int64_t count;
    bool wide;
} vh_indices;

static inline int64_t vh_index_at(vh_indices indices, int64_t i)
{
    return indices.wide ? ((const int64_t *)indices.data)[i] : ((const int32_t *)indices.data)[i];
}

/** An int32 or int64 tensor of any shape. */
VH_NODISCARD vh_status vh_read_indices(const vh_tensor *tensor, const char *what, vh_indices *out);

/** Fails, naming the first stray, unless every index is in [0, end). Vectorised. */
VH_NODISCARD vh_status vh_check_indices(vh_indices indices, const char *what, int64_t end);

/** An int32 or int64 scalar. */
VH_NODISCARD vh_status vh_read_int(const vh_tensor *tensor, const char *what, int64_t *out);

/** A vector of at most VH_MAX_RANK integers of any value, in `out->dims`. */
VH_NODISCARD vh_status vh_read_ints(const vh_tensor *tensor, const char *what, vh_shape *out);

/** A vector that is a valid shape. */
VH_NODISCARD vh_status vh_read_shape(const vh_tensor *tensor, const char *what, vh_shape *out);

/** Turns an axis in [-rank, rank) into one in [0, rank). */
VH_NODISCARD vh_status vh_wrap_axis(int64_t axis, int rank, int *out);

/** Likewise for an input with one element. */
VH_NODISCARD vh_status vh_read_axis(const vh_tensor *tensor, int rank, int *out);

/** Whether the kernel may change input 0: no one else can see it, and it is no other input. */
bool vh_call_owns_first_input(const vh_call *call);

/* Outputs. */

/** vh_call_new_output(), filled with zeros. */
VH_NODISCARD vh_status vh_call_zero_output(vh_call *call, int index, const vh_shape *shape,
                                           vh_tensor **out);

/** Makes the elements of `tensor` from number `first` on an output, without a copy. */
VH_NODISCARD vh_status vh_call_view_output(vh_call *call, int index, const vh_tensor *tensor,
                                           int64_t first, const vh_shape *shape);

/** Makes an int32 or int64 output from `values`. Fails on one that does not fit. */
VH_NODISCARD vh_status vh_call_int_output(vh_call *call, int index, const vh_shape *shape,
                                          const int64_t *values);
