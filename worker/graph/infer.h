/* Attributes that a built graph may leave out. */
#pragma once

#include "worker/graph/model.h"

/**
 * Gives each node the types and counts that it lacks and that its inputs tell. Whatever cannot be
 * told stays missing, to be reported if a step reaches the node.
 */
void vh_model_infer_attrs(vh_model *model, const vh_op_table *ops);
