/*
 * Ops and their kernels. Built-in ops and plugins use this same header.
 *
 * A session makes one kernel for each node: `create` reads the node's attributes, `compute` runs
 * at each step, and `destroy` ends it. Kernels of different nodes may run at once, on any thread;
 * one kernel's `compute` never overlaps itself. A failing function returns `vh_fail(...)`, and the
 * session adds the node's name.
 */
#pragma once

#include "varhold/tensor.h"

VH_BEGIN_DECLS

/** Changes whenever a plugin must be rebuilt. */
#define VH_KERNEL_ABI 1

/** The node that a kernel is being made for. Valid only during `create`. */
typedef struct vh_node vh_node;

/** One run of a kernel: its inputs and outputs. Valid only during `compute`. */
typedef struct vh_call vh_call;

enum vh_op_flags {
    /** Its outputs depend on more than its inputs, or it has effects: never folded or merged. */
    VH_OP_STATEFUL = 1,
};

typedef struct vh_op {
    const char *name;

    /**
     * Inputs and outputs, under TensorFlow's argument names: "values:N*T, axis:Tidx -> output:T".
     * A type is a dtype's name, a `type` attribute, or a `list(type)` attribute; "N*" repeats it as
     * often as the `int` attribute N says. Counts and types are checked before `compute` runs.
     */
    const char *arguments;

    /**
     * Attributes with their kinds and defaults, which are JSON:
     * "T:type, Tidx:type=\"int32\", keep_dims:bool=false, dilations:list(int)=[1,1,1,1]".
     * The kinds are type, int, float, bool, string, shape, tensor, func and list(KIND).
     */
    const char *attributes;

    vh_status (*compute)(vh_call *call, void *state);
    vh_status (*create)(const vh_node *node, void **state); /**< May be NULL. */
    void (*destroy)(
        void *state); /**< May be NULL. Also runs if `create` set `*state` and failed. */

    /** For rows that share their functions: see vh_node_op() and vh_call_op(). */
    const void *data;
    unsigned flags;
} vh_op;

/** What a plugin exports, by `VH_PLUGIN(ops);` with an array of its ops. */
typedef struct vh_plugin {
    int abi;
    size_t op_count;
    const vh_op *ops;
} vh_plugin;

#define VH_PLUGIN(ops) \
    VH_API const vh_plugin vh_plugin_info = {VH_KERNEL_ABI, sizeof(ops) / sizeof *(ops), (ops)}

/*
 * Attributes. A default from the op's row stands in for one that the node lacks. Strings and
 * tensors are borrowed until `create` returns; vh_tensor_ref() keeps a tensor. Nothing is ever
 * truncated, and on failure no output but a list's `count` is written.
 *
 * @retval VH_NOT_FOUND        There is no such attribute.
 * @retval VH_INVALID_ARGUMENT It is of another kind, or the value does not fit the type.
 * @retval VH_LIMIT            `capacity` is less than the list's length, which is in `*count`.
 */

VH_API const char *vh_node_name(const vh_node *node);
VH_API const vh_op *vh_node_op(const vh_node *node);
VH_API bool vh_attr_exists(const vh_node *node, const char *name);

/**
 * `*list_size` is a list's length, else -1. `*total_size` is the bytes of all strings or the
 * dimensions of all shapes, else -1.
 */
VH_API VH_NODISCARD vh_status vh_attr_size(const vh_node *node, const char *name,
                                           int64_t *list_size, int64_t *total_size);

/*
 * vh_attr_int32(node, "axis", &axis), vh_attr_int32_list(node, "strides", 4, strides, &count), and
 * so on. In a shape, -1 is an unknown rank or dimension. A function is given by its name.
 */
#define VH_ATTR_KINDS(X)         \
    X(type, vh_dtype)            \
    X(int32, int32_t)            \
    X(int64, int64_t)            \
    X(float32, float)            \
    X(boolean, bool)             \
    X(string, vh_string)         \
    X(shape, vh_shape)           \
    X(tensor, const vh_tensor *) \
    X(function, const char *)

#define VH_DECLARE_ATTR(kind, T)                                                                 \
    VH_API VH_NODISCARD vh_status vh_attr_##kind(const vh_node *node, const char *name, T *out); \
    VH_API VH_NODISCARD vh_status vh_attr_##kind##_list(const vh_node *node, const char *name,   \
                                                        size_t capacity, T *out, size_t *count);
VH_ATTR_KINDS(VH_DECLARE_ATTR)
#undef VH_DECLARE_ATTR

/* Inputs and outputs are numbered in the order of `arguments`, with lists spread out. */

VH_API const vh_op *vh_call_op(const vh_call *call);
VH_API int vh_call_input_count(const vh_call *call);
VH_API int vh_call_output_count(const vh_call *call);
VH_API vh_dtype vh_call_output_dtype(const vh_call *call, int index);

/** Borrowed, and not to be written. Its data is aligned for its type, and perhaps no more. */
VH_API const vh_tensor *vh_call_input(const vh_call *call, int index);

/**
 * Makes an output of its declared type, uninitialised, for the kernel to fill. The call owns it.
 * Strings in it may point into the inputs: they are copied when `compute` returns.
 */
VH_API VH_NODISCARD vh_status vh_call_new_output(vh_call *call, int index, const vh_shape *shape,
                                                 vh_tensor **out);

/**
 * Likewise, but the output takes over the memory of an input with the same type and size, if
 * nothing else needs it. For kernels that read each element before they write its place.
 */
VH_API VH_NODISCARD vh_status vh_call_reuse_output(vh_call *call, int index, const vh_shape *shape,
                                                   vh_tensor **out);

/** Makes an existing tensor an output. The call takes its own count. */
VH_API void vh_call_set_output(vh_call *call, int index, const vh_tensor *tensor);

/** A number that depends on the session's seed, the node and the step, for random kernels. */
VH_API uint64_t vh_call_seed(const vh_call *call);

/**
 * Runs `work` over [0, count), in ranges, on the cores that the process was given, and returns
 * when all are done. `cost` is roughly the nanoseconds for one item; cheap work stays on this
 * thread. Results must not depend on where the ranges are cut.
 */
VH_API void vh_call_parallel(vh_call *call, int64_t count, double cost,
                             void (*work)(void *context, int64_t first, int64_t end),
                             void *context);

VH_END_DECLS
