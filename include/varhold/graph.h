/*
 * Building graphs without TensorFlow. Ops and attributes have TensorFlow's names; docs/ops.md lists
 * them. Nodes may be added in any order: inputs and ops are checked when a session takes the graph.
 *
 *     vh_graph *graph = vh_graph_new();
 *     vh_graph_add_placeholder(graph, "x", VH_FLOAT32, NULL);
 *     vh_graph_add_variable(graph, "w", first_value);
 *     vh_graph_add_node(graph, "y", "MatMul", (const char *[]){"x", "w"}, 2);
 *     vh_graph_set_type(graph, "y", "T", VH_FLOAT32);
 *     vh_graph_set_device(graph, "y", "/job:worker/task:1");
 *
 * Arguments are copied. Use a graph from one thread at a time. A call that fails changes nothing.
 * These functions are in libvarhold-graph.
 */
#pragma once

#include "varhold/tensor.h"

VH_BEGIN_DECLS

typedef struct vh_graph vh_graph;

/** The caller owns the result, and ends it with vh_graph_free(), which accepts NULL. */
VH_API vh_graph *vh_graph_new(void);
VH_API void vh_graph_free(vh_graph *graph);

/**
 * Adds a node. An input is "NODE", "NODE:INDEX", or "^NODE" to run after that node. Type attributes
 * such as `T`, and counts such as `N`, may be left out where the inputs tell them.
 *
 * @retval VH_INVALID_ARGUMENT The name is taken, is empty, holds ':' or starts with '^'.
 */
VH_API VH_NODISCARD vh_status vh_graph_add_node(vh_graph *graph, const char *name, const char *op,
                                                const char *const *inputs, size_t input_count);

VH_API VH_NODISCARD vh_status vh_graph_add_constant(vh_graph *graph, const char *name,
                                                    const vh_tensor *value);

/** A node to feed. In `shape`, -1 is any size; NULL is any shape. */
VH_API VH_NODISCARD vh_status vh_graph_add_placeholder(vh_graph *graph, const char *name,
                                                       vh_dtype dtype, const vh_shape *shape);

/**
 * A variable that starts as `value` if the store lacks it. The node is a VariableV2: any op may
 * read it, and Assign, AssignAdd, ApplyAdam and their like change it. This also adds the nodes
 * "NAME/initial_value" and "NAME/Assign".
 */
VH_API VH_NODISCARD vh_status vh_graph_add_variable(vh_graph *graph, const char *name,
                                                    const vh_tensor *value);

/** Places a node, as "/job:worker/task:1". @retval VH_NOT_FOUND There is no such node. */
VH_API VH_NODISCARD vh_status vh_graph_set_device(vh_graph *graph, const char *node,
                                                  const char *device);

/*
 * Attributes: vh_graph_set_int64(graph, "sum", "axis", 1), vh_graph_set_int64_list(graph, "conv",
 * "strides", strides, 4), and so on. Setting one again replaces it. In a shape, -1 is an unknown
 * rank or dimension. A function is given by its name.
 *
 * @retval VH_NOT_FOUND There is no such node.
 */
#define VH_GRAPH_ATTR_KINDS(X)   \
    X(type, vh_dtype)            \
    X(int64, int64_t)            \
    X(float32, float)            \
    X(boolean, bool)             \
    X(string, vh_string)         \
    X(shape, const vh_shape *)   \
    X(tensor, const vh_tensor *) \
    X(function, const char *)

#define VH_DECLARE_SETTER(kind, T)                                                       \
    VH_API VH_NODISCARD vh_status vh_graph_set_##kind(vh_graph *graph, const char *node, \
                                                      const char *attribute, T value);   \
    VH_API VH_NODISCARD vh_status vh_graph_set_##kind##_list(                            \
        vh_graph *graph, const char *node, const char *attribute, T const *values, size_t count);
VH_GRAPH_ATTR_KINDS(VH_DECLARE_SETTER)
#undef VH_DECLARE_SETTER

/** Writes a binary GraphDef, which sessions and the command line load like any model. */
VH_API VH_NODISCARD vh_status vh_graph_save(const vh_graph *graph, const char *path);

VH_END_DECLS
