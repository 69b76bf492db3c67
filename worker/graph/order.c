#include "worker/graph/order.h"

enum mark {
    UNSEEN,
    ON_PATH,
    PLACED
};

typedef struct {
    vh_ir_node *node;
    int next_edge;
} visit;

bool vh_ir_is_next_iteration(const vh_ir_node *node)
{
    return vh_ir_is(node, "NextIteration") || vh_ir_is(node, "RefNextIteration");
}

static bool is_back_edge(const vh_ir_node *from, const vh_ir_node *to)
{
    return vh_ir_is_next_iteration(from) && (vh_ir_is(to, "Merge") || vh_ir_is(to, "RefMerge"));
}

static bool is_in(const vh_ir_graph *graph, const vh_ir_node *node)
{
    return node->id < graph->node_count && graph->nodes[node->id] == node;
}

/* A depth-first search with a stack of its own, since a chain may be a million nodes long. */
static vh_status place_after_inputs(const vh_ir_graph *graph, vh_ir_node *root, char *marks,
                                    visit *path, GPtrArray *sorted)
{
    int depth = 0;
    path[depth++] = (visit){root};
    marks[root->id] = ON_PATH;
    while (depth) {
        visit *top = &path[depth - 1];
        if (top->next_edge == vh_ir_edge_count(top->node)) {
            marks[top->node->id] = PLACED;
            g_ptr_array_add(sorted, top->node);
            depth--;
            continue;
        }
        const vh_ir_node *input = vh_ir_edge(top->node, top->next_edge++);
        if (!is_in(graph, input) || marks[input->id] == PLACED || is_back_edge(input, top->node))
            continue;
        if (marks[input->id] == ON_PATH)
            return vh_fail(VH_INVALID_ARGUMENT,
                           "the graph has a cycle: node '%s' depends on itself through '%s'",
                           input->name, top->node->name);
        marks[input->id] = ON_PATH;
        path[depth++] = (visit){graph->nodes[input->id]};
    }
    return VH_OK;
}

vh_status vh_ir_sort(vh_ir_graph *graph)
{
    g_autofree char *marks = g_new0(char, graph->node_count);
    g_autofree visit *path = g_new(visit, graph->node_count);
    g_autoptr(GPtrArray) sorted = g_ptr_array_sized_new(graph->node_count);
    for (int i = 0; i < graph->node_count; i++)
        if (marks[i] == UNSEEN)
            VH_TRY(place_after_inputs(graph, graph->nodes[i], marks, path, sorted));
    for (int i = 0; i < graph->node_count; i++) {
        graph->nodes[i] = sorted->pdata[i];
        graph->nodes[i]->id = i;
    }
    return VH_OK;
}
