#include "worker/graph/ir.h"

#include <string.h>

#include "worker/graph/node_def.h"

const vh_ir_node *vh_ir_find_node(const vh_ir_graph *graph, const char *name)
{
    return g_hash_table_lookup(graph->by_name, name);
}

vh_status vh_ir_find_output(const vh_ir_graph *graph, const char *name, vh_ir_output *out)
{
    g_autofree char *node_name = vh_split_output_name(name, &out->index);
    out->node = vh_ir_find_node(graph, node_name);
    return out->node ? VH_OK : vh_fail(VH_NOT_FOUND, "the graph has no node '%s'", node_name);
}

const Vh__Tf__AttrValue *vh_ir_attr(const vh_ir_node *node, const char *name,
                                    Vh__Tf__AttrValue__ValueCase kind)
{
    const Vh__Tf__AttrValue *value = vh_attrs_find(VH_ATTRS(node->def), name);
    return value && value->value_case == kind ? value : NULL;
}

bool vh_ir_is(const vh_ir_node *node, const char *op)
{
    return strcmp(node->op, op) == 0;
}

vh_ir_output vh_ir_source(vh_ir_output output)
{
    while ((vh_ir_is(output.node, "Identity") || vh_ir_is(output.node, "IdentityN")) &&
           output.index < output.node->input_count)
        output = output.node->inputs[output.index];
    return output;
}
