/* Applying a loop to every element of up to three operands, which broadcast. */
#pragma once

#include "worker/kernels/math/frame.h"
#include "worker/kernels/math/loops.h"

/** vh_map() gives a loop at most this many elements at a time. */
#define VH_MAP_BLOCK 1024

typedef struct vh_operand {
    const void *data; /**< NULL if there is no such operand. */
    const vh_shape *shape;
    size_t size;
} vh_operand;

static inline vh_operand vh_operand_of(const vh_tensor *tensor)
{
    return (vh_operand){vh_tensor_data(tensor), vh_tensor_shape(tensor),
                        vh_dtype_size(vh_tensor_dtype(tensor))};
}

/** Fills `out` in parallel. The operands broadcast to its shape; `cost` is for one element. */
void vh_map(vh_loop *loop, double cost, const vh_operand operands[3], vh_operand out);

/** `values` = `values` LOOPS `scalar`, in the working type `type`. */
void vh_map_scalar(const vh_loops *loops, vh_dtype type, void *values, int64_t count,
                   double scalar);

/** The `data` of a row whose kernel is vh_map_inputs(). */
typedef struct vh_elementwise {
    const vh_loops *loops;
    double cost;                          /**< 0 for a few instructions. */
    bool same_shapes;                     /**< The inputs do not broadcast. */
    vh_status (*check)(const vh_math *m); /**< Of the inputs, if there is any result. */
    double (*constant)(const vh_math *m); /**< One more operand, after the inputs. */
} vh_elementwise;

vh_status vh_map_inputs(vh_math *m);

/** For a `constant` that is the node's state: see VH_KEEP_FLOAT. */
double vh_state_float(const vh_math *m);

#define VH_KEEP_FLOAT(function, name)                                 \
    static vh_status function(const vh_node *node, void **state)      \
    {                                                                 \
        return vh_attr_float32(node, name, *state = g_new(float, 1)); \
    }

/** In a row: the kinds that it takes, its loops, and other fields of vh_elementwise. */
#define VH_MAP_LOOPS(kinds, ...) VH_MATH(vh_map_inputs, kinds, &(const vh_elementwise){__VA_ARGS__})
#define VH_MAP(kinds, name, TYPES, ...) \
    VH_MAP_LOOPS(kinds, &(const vh_loops)VH_LOOPS(name, TYPES), __VA_ARGS__)

/* Arguments and attributes that many rows share. */
#define VH_UNARY "x:T -> y:T", "T:type"
#define VH_BINARY "x:T, y:T -> z:T", "T:type"
