/* A node with its op's signature: what attributes are read from. */
#pragma once

#include "worker/kernels/instance.h"
#include "worker/kernels/signature.h"

struct vh_node {
    const vh_op *op;
    const Vh__Tf__NodeDef *def;
    vh_resources *resources;
    vh_signature signature;
    vh_arena *arena;
    GPtrArray *tensors; /**< Those that getters have lent. */
};

/** Borrows its arguments. `node` needs vh_node_clear() even after a failure. */
VH_NODISCARD vh_status vh_node_init(vh_node *node, const vh_op *op, const Vh__Tf__NodeDef *def,
                                    vh_resources *resources);
void vh_node_clear(vh_node *node);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(vh_node, vh_node_clear)

/** The number of tensors that `argument` stands for, and their types. */
VH_NODISCARD vh_status vh_node_argument_size(const vh_node *node, const vh_argument *argument,
                                             size_t *out);
VH_NODISCARD vh_status vh_node_argument_dtypes(const vh_node *node, const vh_argument *argument,
                                               size_t size, vh_dtype *out);

/** A shape in which -1 is an unknown rank or dimension. NULL is a scalar. */
VH_NODISCARD vh_status vh_pattern_from_proto(const Vh__Tf__Shape *proto, vh_shape *out);
