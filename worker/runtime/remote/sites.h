/* Decides which process runs each node of a step. docs/workers.md gives the rules. */
#pragma once

#include "worker/runtime/remote/part.h"

/** What is known of one node. */
typedef struct vh_site {
    bool is_needed;
    bool floats;  /**< A constant, a variable or a plain read: each process has its own copy. */
    bool is_late; /**< It writes a variable or comes after a write, so it waits for the workers. */
    int peer;     /**< Where it runs, unless it floats. */
    int stage;    /**< The most hops between processes on any path to it. */
    int depth;    /**< Above 0 inside a conditional or a loop of TensorFlow 1's. */
} vh_site;

typedef struct vh_sites {
    vh_runtime *runtime;
    const vh_plan_request *request;
    int worker_count;
    bool shares_variables; /**< Whether workers can read them from the servers. */

    /* Set by vh_sites_choose(). */
    vh_site *of; /**< By a node's id. */
    GHashTable *feeds;
} vh_sites;

/** `request` must be one that the runtime can plan. `sites` needs clearing even after a failure. */
VH_NODISCARD vh_status vh_sites_choose(vh_sites *sites);
void vh_sites_clear(vh_sites *sites);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(vh_sites, vh_sites_clear)

/** A number for `output`, as a key of a direct hash table. An index of -1 is a control edge. */
static inline void *vh_output_key(vh_ir_output output)
{
    return GSIZE_TO_POINTER((size_t)output.node->id << 32 | (uint32_t)output.index);
}

/** Edge number `edge` of `node`, counted as by vh_ir_edge(). A control has the index -1. */
vh_ir_output vh_edge_output(const vh_ir_node *node, int edge);

/** Whether a feed stands in for `output`. A fed placeholder is also done, for its controls. */
bool vh_sites_is_fed(const vh_sites *sites, vh_ir_output output);

/** The type of an output of a node that is needed. */
vh_dtype vh_sites_dtype(const vh_sites *sites, vh_ir_output output);
