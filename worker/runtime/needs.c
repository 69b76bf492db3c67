/* Finds the nodes that a request needs, and what stands in the way of running them. */
#include "worker/kernels/op.h"
#include "worker/runtime/lower.h"
#include "worker/runtime/state.h"

typedef struct {
    vh_lowering *lowering;
    GHashTable *seen;
    GTree *unsupported; /* A node for each op. */
    GTree *unfed;       /* By name. */
} search;

vh_task *vh_feed_of(const vh_lowering *lowering, vh_ir_output output)
{
    for (GSList *item = g_hash_table_lookup(lowering->feeds, output.node); item;
         item = item->next) {
        const vh_link *feed = item->data;
        if (feed->index == output.index)
            return feed->task;
    }
    return NULL;
}

static bool is_placeholder(const vh_ir_node *node)
{
    return vh_ir_is(node, "Placeholder") || vh_ir_is(node, "PlaceholderV2");
}

static void need_node(search *s, GPtrArray *nodes, const vh_ir_node *node)
{
    bool is_replaced = g_str_has_prefix(node->op, "Placeholder") &&
                       vh_feed_of(s->lowering, (vh_ir_output){node, 0});
    if (!is_replaced && !vh_ir_is(node, "_Arg") && g_hash_table_add(s->seen, (void *)node))
        g_ptr_array_add(nodes, (void *)node);
}

static void need_output(search *s, GPtrArray *nodes, vh_ir_output output)
{
    if (!vh_feed_of(s->lowering, output))
        need_node(s, nodes, output.node);
}

static int compare_ids(const void *a, const void *b)
{
    return (*(const vh_ir_node *const *)a)->id - (*(const vh_ir_node *const *)b)->id;
}

/* The loader limits how deeply bodies nest. */
static void search_graph(search *s, const vh_ir_graph *graph, const vh_plan_request *request)
{
    GPtrArray *nodes = g_ptr_array_new();
    g_hash_table_insert(s->lowering->needed, (void *)graph, nodes);
    for (size_t i = 0; i < request->fetch_count; i++)
        need_output(s, nodes, request->fetches[i]);
    for (size_t i = 0; i < request->target_count; i++)
        need_node(s, nodes, request->targets[i]);
    for (guint next = 0; next < nodes->len; next++) {
        const vh_ir_node *node = nodes->pdata[next];
        if (is_placeholder(node))
            g_tree_insert(s->unfed, (char *)node->name, (void *)node);
        else if (!vh_runtime_op(s->lowering->plan->runtime, node))
            g_tree_insert(s->unsupported, (char *)node->op, (void *)node);
        for (int i = 0; i < node->input_count; i++)
            need_output(s, nodes, node->inputs[i]);
        for (int i = 0; i < node->control_count; i++)
            need_node(s, nodes, node->controls[i]);
        for (int i = 0; i < node->body_count; i++) {
            const vh_ir_graph *body = node->bodies[i];
            search_graph(s, body,
                         &(vh_plan_request){NULL, body->results, body->effects, 0,
                                            body->result_count, body->effect_count});
        }
    }
    g_ptr_array_sort(nodes, compare_ids);
}

static int list_key(void *key, void *, void *context)
{
    GString *text = context;
    g_string_append_printf(text, "%s%s", text->len ? ", " : "", (const char *)key);
    return false;
}

vh_status vh_find_needed(vh_lowering *lowering, const vh_plan_request *request)
{
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    g_autoptr(GTree) unsupported = g_tree_new((GCompareFunc)g_strcmp0);
    g_autoptr(GTree) unfed = g_tree_new((GCompareFunc)g_strcmp0);
    search_graph(&(search){lowering, seen, unsupported, unfed},
                 lowering->plan->runtime->model->graph, request);

    g_autoptr(GString) text = g_string_new("");
    if (g_tree_nnodes(unsupported) > 0) {
        const vh_ir_node *first = g_tree_node_value(g_tree_node_first(unsupported));
        g_tree_foreach(unsupported, list_key, text);
        return vh_fail(VH_UNSUPPORTED,
                       "unsupported ops: %s (the first is in node '%s'); feed their outputs, or "
                       "load a plugin that has them",
                       text->str, first->name);
    }
    g_tree_foreach(unfed, list_key, text);
    VH_CHECK(text->len == 0, "missing feed for placeholder%s %s",
             g_tree_nnodes(unfed) > 1 ? "s" : "", text->str);
    return VH_OK;
}
