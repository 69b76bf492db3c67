/*
 * The frame that arithmetic kernels run in.
 *
 * Loops exist only for the working types: bool, int32, int64, uint64, float32, float64 and
 * complex128. The frame widens other inputs before the kernel runs and narrows its outputs
 * afterwards, and it frees the kernel's scratch memory.
 */
#pragma once

#include "worker/kernels/op.h"
#include "worker/kernels/pool.h"

#define VH_KINDS_INEXACT (VH_KIND_FLOAT | VH_KIND_COMPLEX)
#define VH_MATH_MAX_OUTPUTS 8

/** One run of a kernel. */
typedef struct vh_math {
    vh_call *call;
    const void *state; /**< From the row's `create`. */
    const void *data;  /**< From the row's VH_MATH(). */
    vh_dtype declared; /**< The type of the op's operands, as the graph has it. */
    vh_dtype type;     /**< The working type that stands for it. */
    size_t size;       /**< Bytes in one element of `type`. */

    const vh_tensor **wide_inputs; /* NULL if none needed widening. */
    vh_tensor *wide_outputs[VH_MATH_MAX_OUTPUTS];
    GPtrArray *scratch;
} vh_math;

typedef struct vh_math_op {
    vh_status (*compute)(vh_math *m);
    unsigned kinds; /**< Of the operands' type. */
    const void *data;
    int operand; /**< The input that has that type, or VH_FROM_OUTPUT. */
} vh_math_op;

#define VH_FROM_OUTPUT (-1)

/** In a row: `{"Relu", ARGUMENTS, ATTRIBUTES, VH_MATH(compute, kinds[, data[, operand]])}`. */
#define VH_MATH(...) .compute = vh_math_compute, .data = (&(const vh_math_op){__VA_ARGS__})

/** In a row, for a state that g_free() ends. */
#define VH_STATE(function) .create = (function), .destroy = g_free

vh_status vh_math_compute(vh_call *call, void *state);

/** The `data` of the row that `node` is being made from. */
static inline const void *vh_math_node_data(const vh_node *node)
{
    return ((const vh_math_op *)vh_node_op(node)->data)->data;
}

/* Inputs and outputs, each in its working type. */

static inline const vh_tensor *vh_math_input(const vh_math *m, int index)
{
    return m->wide_inputs ? m->wide_inputs[index] : vh_call_input(m->call, index);
}

static inline const void *vh_math_values(const vh_math *m, int index)
{
    return vh_tensor_data(vh_math_input(m, index));
}

static inline const vh_shape *vh_math_shape(const vh_math *m, int index)
{
    return vh_tensor_shape(vh_math_input(m, index));
}

VH_NODISCARD vh_status vh_math_expect_shape(const vh_math *m, int index, const char *what,
                                            const vh_shape *shape);

VH_NODISCARD vh_status vh_math_output(vh_math *m, int index, const vh_shape *shape, void **out);
VH_NODISCARD vh_status vh_math_zero_output(vh_math *m, int index, const vh_shape *shape,
                                           void **out);

/** See vh_call_reuse_output(). */
VH_NODISCARD vh_status vh_math_reuse_output(vh_math *m, int index, const vh_shape *shape,
                                            void **out);

/** Makes `tensor` an output, converted to the declared type if it has another. */
VH_NODISCARD vh_status vh_math_set_output(vh_math *m, int index, const vh_tensor *tensor);

/* Temporaries, which last until the kernel returns. */

VH_NODISCARD vh_status vh_math_temporary(vh_math *m, vh_dtype type, const vh_shape *shape,
                                         const vh_tensor **out);
VH_NODISCARD vh_status vh_math_scratch(vh_math *m, vh_dtype type, const vh_shape *shape,
                                       void **out);
VH_NODISCARD vh_status vh_math_cast(vh_math *m, const vh_tensor *tensor, vh_dtype type,
                                    const vh_tensor **out);
VH_NODISCARD vh_status vh_math_reshape(vh_math *m, const vh_tensor *tensor, const vh_shape *shape,
                                       const vh_tensor **out);

/** How many parts of `size` cover `count`. */
static inline int64_t vh_parts(int64_t count, int64_t size)
{
    return (count + size - 1) / size;
}
