#include "worker/graph/saver.h"

#include <string.h>

#include "common/box.h"
#include "common/tensor.h"
#include "worker/graph/loading.h"
#include "worker/graph/order.h"

typedef struct {
    vh_model *model;
    GHashTable *constants; /* From a Const node to its strings, decoded once for all its users. */
} tracer;

bool vh_ir_is_variable(const vh_ir_node *node)
{
    return vh_ir_is(node, "VarHandleOp") || vh_ir_is(node, "VariableV2") ||
           vh_ir_is(node, "Variable");
}

const vh_ir_node *vh_ir_assigned_variable(const vh_ir_node *node)
{
    if (node->input_count != 2 || !(vh_ir_is(node, "Assign") || vh_ir_is(node, "AssignVariableOp")))
        return NULL;
    const vh_ir_node *target = vh_ir_source(node->inputs[0]).node;
    return vh_ir_is_variable(target) ? target : NULL;
}

/* One element of a constant of strings; NULL if `input` is no constant. */
static vh_status constant_string(tracer *t, vh_ir_output input, int index, const char **out)
{
    *out = NULL;
    const vh_ir_node *node = vh_ir_source(input).node;
    const Vh__Tf__AttrValue *value = vh_ir_attr(node, "value", VH_ATTR(TENSOR));
    if (!vh_ir_is(node, "Const") || !value)
        return VH_OK;
    vh_tensor *tensor = g_hash_table_lookup(t->constants, node);
    if (!tensor) {
        VH_TRY(vh_tensor_from_proto(value->tensor, &tensor));
        g_hash_table_insert(t->constants, (void *)node, tensor);
    }
    const vh_string *strings;
    VH_TRY(vh_tensor_strings(tensor, &strings));
    if (index >= vh_tensor_count(tensor))
        return vh_fail(VH_INVALID_ARGUMENT, "'%s' lists too few tensors", node->name);
    *out = vh_arena_printf(t->model->arena, "%.*s", (int)strings[index].size,
                           strings[index].size ? strings[index].data : "");
    return VH_OK;
}

/* The key and the slice that `value` was read from; a NULL key if it is no restored value. */
static vh_status find_origin(tracer *t, vh_ir_output value, const char **key, const char **slice)
{
    *key = *slice = NULL;
    vh_ir_output source = vh_ir_source(value);
    if (!vh_ir_is(source.node, "RestoreV2") || source.node->input_count != 3)
        return VH_OK;
    VH_TRY(constant_string(t, source.node->inputs[1], source.index, key));
    return constant_string(t, source.node->inputs[2], source.index, slice);
}

static bool parse_size(const char *text, int64_t *out)
{
    return g_ascii_string_to_signed(text, 10, 0, INT64_MAX, out, NULL);
}

/* "10 4 5,5:-" is rows 5 to 9 of a [10,4] tensor. */
static bool parse_slice(const char *text, vh_restored *out)
{
    g_auto(GStrv) words = g_strsplit(text, " ", VH_MAX_RANK + 1);
    size_t rank = g_strv_length(words) - 1;
    g_auto(GStrv) extents = g_strsplit(words[rank], ":", VH_MAX_RANK + 1);
    if (g_strv_length(extents) != rank)
        return false;

    int64_t dims[VH_MAX_RANK] = {0};
    out->box.size.rank = (int)rank;
    for (size_t i = 0; i < rank; i++) {
        if (!parse_size(words[i], &dims[i]))
            return false;
        out->box.size.dims[i] = dims[i];
        g_auto(GStrv) ends = g_strsplit(extents[i], ",", 2);
        if (strcmp(extents[i], "-") != 0 &&
            !(g_strv_length(ends) == 2 && parse_size(ends[0], &out->box.start[i]) &&
              parse_size(ends[1], &out->box.size.dims[i])))
            return false;
    }
    return vh_shape_set(&out->full_shape, rank, dims) == VH_OK &&
           vh_box_check(&out->box, &out->full_shape) == VH_OK;
}

static vh_status trace_variable(tracer *t, const vh_ir_node *node, GArray *out)
{
    vh_restored restored = {vh_ir_assigned_variable(node)};
    if (!restored.variable)
        return VH_OK;
    const char *slice;
    VH_TRY(find_origin(t, node->inputs[1], &restored.key, &slice));
    restored.is_slice = slice && *slice;
    if (restored.is_slice && !parse_slice(slice, &restored))
        return vh_fail(VH_INVALID_ARGUMENT, "'%s' is no slice of a tensor", slice);
    if (restored.key)
        g_array_append_val(out, restored);
    return VH_OK;
}

static vh_status trace_table(tracer *t, const vh_ir_node *node, GArray *out)
{
    if (!g_str_has_prefix(node->op, "LookupTableImport") || node->input_count != 3)
        return VH_OK;
    vh_model_table table = {node};
    const char *slice;
    VH_TRY(find_origin(t, node->inputs[1], &table.keys_key, &slice));
    VH_TRY(find_origin(t, node->inputs[2], &table.values_key, &slice));
    if (table.keys_key && table.values_key)
        g_array_append_val(out, table);
    return VH_OK;
}

/* Marks the nodes that the saver's restore op runs; all of them if the model names none. */
static bool *mark_restoring(const vh_model *model)
{
    const vh_ir_graph *graph = model->graph;
    const Vh__Tf__SaverDef *saver = model->meta->saver_def;
    bool *marked = g_new0(bool, graph->node_count + 1);
    vh_ir_output root;
    if (!saver || vh_ir_find_output(graph, saver->restore_op_name, &root) != VH_OK)
        return memset(marked, true, graph->node_count);
    marked[root.node->id] = true;
    for (int id = root.node->id; id >= 0; id--)
        for (int i = 0; marked[id] && i < vh_ir_edge_count(graph->nodes[id]); i++)
            marked[vh_ir_edge(graph->nodes[id], i)->id] = true;
    return marked;
}

vh_status vh_model_trace_saver(vh_model *model, GArray *out)
{
    g_autofree bool *restoring = mark_restoring(model);
    g_autoptr(GHashTable) constants =
        g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)vh_tensor_free);
    g_autoptr(GArray) tables = g_array_new(false, false, sizeof(vh_model_table));
    tracer t = {model, constants};
    for (int id = 0; id < model->graph->node_count; id++) {
        const vh_ir_node *node = model->graph->nodes[id];
        if (!restoring[id])
            continue;
        VH_TRY(vh_context(trace_variable(&t, node, out), "node '%s'", node->name));
        VH_TRY(vh_context(trace_table(&t, node, tables), "node '%s'", node->name));
    }
    model->tables = VH_KEEP_ARRAY(model, tables, &model->table_count);
    return VH_OK;
}
