/*
 * What a model's own restore op would read, and into what. Following that op, rather than names,
 * gives the right checkpoint keys for TensorFlow 1's savers and TensorFlow 2's object graphs alike.
 */
#pragma once

#include "worker/graph/model.h"

typedef struct vh_restored {
    const vh_ir_node *variable; /**< A node that stands for it. */
    const char *key;
    bool is_slice; /**< If so, `box` lies in `full_shape`. */
    vh_shape full_shape;
    vh_box box;
} vh_restored;

/** Appends a vh_restored to `out` for each variable, and sets the model's `tables`. */
VH_NODISCARD vh_status vh_model_trace_saver(vh_model *model, GArray *out);

bool vh_ir_is_variable(const vh_ir_node *node);

/** The variable's node that `node` assigns to, or NULL if it is no plain assignment. */
const vh_ir_node *vh_ir_assigned_variable(const vh_ir_node *node);
