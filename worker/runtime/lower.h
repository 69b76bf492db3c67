/* What the parts of lowering share. Lowering turns nodes into tasks. */
#pragma once

#include "worker/runtime/task.h"

/** What a node became. */
typedef struct vh_lowered {
    vh_task *done; /**< What a control edge from the node waits for. */
    int output_count;
    vh_link *outputs;
} vh_lowered;

typedef struct vh_lowering {
    vh_plan *plan;
    GHashTable *feeds;   /**< By node: a GSList of the feed tasks' vh_link, by output. */
    GHashTable *needed;  /**< By graph: a GPtrArray of its nodes that run, in order. */
    GHashTable *lowered; /**< By node. */
    GHashTable *loops;   /**< By the outer loop and a frame's name. */
} vh_lowering;

/** needs.c: fills `needed`. Fails on unsupported ops and missing feeds, and lists them all. */
VH_NODISCARD vh_status vh_find_needed(vh_lowering *lowering, const vh_plan_request *request);

/** The task that feeds this output, or NULL. */
vh_task *vh_feed_of(const vh_lowering *lowering, vh_ir_output output);

/** Room for a node's outputs. */
vh_lowered *vh_lowered_new(vh_lowering *lowering, const vh_ir_node *node, int output_count);

/** Lowers a function's body. Nodes with no inputs wait for `pivot`. `*done` waits for its effects.
 */
VH_NODISCARD vh_status vh_lower_body(vh_lowering *lowering, const vh_ir_graph *body,
                                     const vh_link *arguments, int argument_count, vh_task *pivot,
                                     vh_link *results, int result_count, vh_task **done);

/** Adds a task of `role` with one input and one output, which waits for `first` unless NULL. */
VH_NODISCARD vh_status vh_add_passing(vh_plan *plan, const vh_ir_node *node, vh_role role,
                                      vh_link input, vh_task *first, vh_link *out);

/** Adds a read of the variable that `variable` stands for. */
VH_NODISCARD vh_status vh_add_read(vh_plan *plan, const vh_ir_node *node, vh_link variable,
                                   vh_dtype dtype, vh_link *out);

/*
 * These take over `draft`, which has the node's kernel, inputs and waits, but has not been added.
 */

/** lower_functional.c: If, Case and While, in terms of Switch, Merge and loops. */
VH_NODISCARD vh_status vh_lower_branches(vh_lowering *lowering, vh_task *draft, vh_lowered *out);
VH_NODISCARD vh_status vh_lower_while(vh_lowering *lowering, vh_task *draft, vh_lowered *out);

/** lower_variable.c: variable ops that need a kernel's help. Afterwards, `draft` can be added. */
VH_NODISCARD vh_status vh_lower_via_kernel(vh_plan *plan, vh_task *draft);
