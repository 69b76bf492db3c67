/* The last step in making a graph: putting its nodes in order. */
#pragma once

#include "worker/graph/ir.h"

/**
 * Sorts `graph->nodes` as ir.h promises, and numbers them. Nodes that are in order keep it. Each
 * `id` must be the node's place beforehand too. Edges from other graphs are ignored. Fails on a
 * cycle, naming a node of it.
 */
VH_NODISCARD vh_status vh_ir_sort(vh_ir_graph *graph);

/** The inputs of `node` and then its controls, as one list of `vh_ir_edge_count()` nodes. */
static inline int vh_ir_edge_count(const vh_ir_node *node)
{
    return node->input_count + node->control_count;
}

static inline const vh_ir_node *vh_ir_edge(const vh_ir_node *node, int edge)
{
    return edge < node->input_count ? node->inputs[edge].node
                                    : node->controls[edge - node->input_count];
}

bool vh_ir_is_next_iteration(const vh_ir_node *node);
