/*
 * A flat graph: inputs are resolved, and calls of functions are inlined.
 *
 * A call named C becomes an Identity "C/ARGUMENT" for each input, the function's nodes as "C/NODE",
 * and an IdentityN named C (a NoOp if it has no outputs) that has the function's side effects as
 * control inputs. If, Case, While and their Stateless forms stay, each with bodies of its own.
 *
 * Loading checks names and cycles. Counts and types of inputs are checked against the ops' rows
 * when a step is planned, since a graph may hold unsupported ops that no step reaches.
 * A graph never changes, and lives in the arena of its model.
 */
#pragma once

#include <glib.h>

#include "proto/tf_graph.pb-c.h"
#include "varhold/tensor.h"

/** Limits on one model, bodies and inlined calls included. */
#define VH_MAX_NODES 2000000
#define VH_MAX_CALL_DEPTH 64

typedef struct vh_ir_graph vh_ir_graph;
typedef struct vh_ir_node vh_ir_node;
typedef struct vh_model_variable vh_model_variable;

/** One output of a node. The index is not negative, but the node may have fewer outputs. */
typedef struct vh_ir_output {
    const vh_ir_node *node;
    int index;
} vh_ir_output;

struct vh_ir_node {
    int id;           /**< Its place in its graph's `nodes`. */
    const char *name; /**< Unique in the whole model: nodes of a body are "OWNER/ATTRIBUTE/NODE". */
    const char *op;
    const char *device; /**< May be empty. */

    /** The same name and op, and the attributes, with the file's defaults. Ignore its inputs. */
    const Vh__Tf__NodeDef *def;

    int input_count, control_count;
    vh_ir_output *inputs;
    const vh_ir_node **controls;

    /** If: then, else. While: condition, body. Case: its branches. */
    int body_count;
    const vh_ir_graph **bodies;

    /** For VarHandleOp, VariableV2 and Variable: which part of which variable. Else NULL. */
    const vh_model_variable *variable;
    int part;
};

struct vh_ir_graph {
    /** Each node comes after its inputs and controls, but for those that are NextIteration. */
    int node_count;
    vh_ir_node **nodes;

    /** Bodies only. Arguments are `_Arg` nodes, with the attributes `T` and `index`. */
    int argument_count, result_count, effect_count;
    const vh_ir_node **arguments;
    vh_ir_output *results;
    const vh_ir_node **effects; /**< Nodes that run at every call, whatever is fetched. */

    GHashTable *by_name;
};

/** NULL if there is no such node. */
const vh_ir_node *vh_ir_find_node(const vh_ir_graph *graph, const char *name);

/** Finds "NODE" or "NODE:INDEX". @retval VH_NOT_FOUND There is no such node. */
VH_NODISCARD vh_status vh_ir_find_output(const vh_ir_graph *graph, const char *name,
                                         vh_ir_output *out);

/** NULL if the node lacks the attribute, or has one of another kind. */
const Vh__Tf__AttrValue *vh_ir_attr(const vh_ir_node *node, const char *name,
                                    Vh__Tf__AttrValue__ValueCase kind);

/** Whether the node's op is `op`. */
bool vh_ir_is(const vh_ir_node *node, const char *op);

/** Looks through Identity and IdentityN for the output that they pass on. */
vh_ir_output vh_ir_source(vh_ir_output output);
