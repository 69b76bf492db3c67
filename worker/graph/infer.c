#include "worker/graph/infer.h"

#include "worker/graph/node_def.h"
#include "worker/kernels/node.h"

/* The types of every node's outputs, by its id: NULL until they are known. */
typedef struct {
    vh_arena *arena;
    GPtrArray *outputs;
} inference;

static vh_dtype dtype_of(const inference *in, vh_ir_output output)
{
    const GArray *dtypes = in->outputs->pdata[output.node->id];
    return dtypes && (guint)output.index < dtypes->len
               ? g_array_index(dtypes, vh_dtype, output.index)
               : VH_NO_DTYPE;
}

static void set_if_missing(const inference *in, const vh_ir_node *node, const char *name,
                           const Vh__Tf__AttrValue *value)
{
    if (!vh_attrs_find(VH_ATTRS(node->def), name))
        vh_node_def_set(in->arena, (Vh__Tf__NodeDef *)node->def, vh_arena_strdup(in->arena, name),
                        value);
}

static bool is_type_list(const vh_signature *signature, const vh_argument *argument)
{
    const vh_attribute *attribute = vh_signature_attribute(signature, argument->type);
    return attribute && attribute->is_list;
}

/* The number of inputs that `argument` takes, or -1 if the node does not say. */
static int stated_length(const vh_ir_node *node, const vh_signature *signature,
                         const vh_argument *argument)
{
    if (argument->count) {
        const Vh__Tf__AttrValue *count = vh_ir_attr(node, argument->count, VH_ATTR(I));
        return count ? (int)CLAMP(count->i, 0, node->input_count) : -1;
    }
    if (!is_type_list(signature, argument))
        return 1;
    const Vh__Tf__AttrValue *types = vh_ir_attr(node, argument->type, VH_ATTR(LIST));
    return types ? (int)types->list->n_type : -1;
}

/* Lists of unstated length share equally what the other arguments leave. */
static int unstated_length(const vh_ir_node *node, const vh_signature *signature)
{
    int left = node->input_count, lists = 0;
    for (size_t i = 0; i < signature->argument_count && !signature->arguments[i].is_output; i++) {
        int length = stated_length(node, signature, &signature->arguments[i]);
        lists += length < 0;
        left -= MAX(length, 0);
    }
    return lists ? MAX(left, 0) / lists : 0;
}

static void infer_argument(const inference *in, const vh_ir_node *node,
                           const vh_signature *signature, const vh_argument *argument,
                           const vh_ir_output *inputs, int length)
{
    if (argument->count)
        set_if_missing(in, node, argument->count, vh_attr_value_of_int(in->arena, length));
    if (is_type_list(signature, argument)) {
        Vh__Tf__AttrValue *types = vh_attr_value_new(in->arena, VH_ATTR(LIST));
        types->list->n_type = length;
        types->list->type = VH_ARENA_ARRAY(in->arena, int32_t, length);
        for (int i = 0; i < length; i++)
            types->list->type[i] = dtype_of(in, inputs[i]);
        set_if_missing(in, node, argument->type, types);
        return;
    }
    for (int i = 0; i < length && vh_signature_attribute(signature, argument->type); i++)
        if (dtype_of(in, inputs[i]))
            set_if_missing(in, node, argument->type,
                           vh_attr_value_of_type(in->arena, dtype_of(in, inputs[i])));
}

static void infer_inputs(const inference *in, const vh_ir_node *node, const vh_signature *signature)
{
    int unstated = unstated_length(node, signature), next = 0;
    for (size_t i = 0; i < signature->argument_count && !signature->arguments[i].is_output; i++) {
        int length = stated_length(node, signature, &signature->arguments[i]);
        length = length < 0 ? unstated : length;
        if (length > node->input_count - next)
            return;
        infer_argument(in, node, signature, &signature->arguments[i], node->inputs + next, length);
        next += length;
    }
}

static vh_status list_outputs(const vh_node *node, GArray *dtypes)
{
    for (size_t i = 0; i < node->signature.argument_count; i++) {
        const vh_argument *argument = &node->signature.arguments[i];
        size_t size, first = dtypes->len;
        if (!argument->is_output)
            continue;
        VH_TRY(vh_node_argument_size(node, argument, &size));
        g_array_set_size(dtypes, first + size);
        if (size)
            VH_TRY(vh_node_argument_dtypes(node, argument, size,
                                           &g_array_index(dtypes, vh_dtype, first)));
    }
    return VH_OK;
}

static void free_dtypes(void *dtypes)
{
    if (dtypes)
        g_array_unref(dtypes);
}

void vh_model_infer_attrs(vh_model *model, const vh_op_table *ops)
{
    g_autoptr(GPtrArray) outputs = g_ptr_array_new_with_free_func(free_dtypes);
    g_ptr_array_set_size(outputs, model->graph->node_count);
    inference in = {model->arena, outputs};
    for (int id = 0; id < model->graph->node_count; id++) {
        const vh_ir_node *node = model->graph->nodes[id];
        const vh_op *op = vh_op_table_find(ops, node->op);
        g_auto(vh_node) typed = {0};
        if (!op || vh_node_init(&typed, op, node->def, NULL) != VH_OK)
            continue;
        infer_inputs(&in, node, &typed.signature);
        const vh_model_variable *variable =
            node->input_count ? node->inputs[0].node->variable : NULL;
        if (variable && vh_signature_attribute(&typed.signature, "dtype"))
            set_if_missing(&in, node, "dtype", vh_attr_value_of_type(in.arena, variable->dtype));

        g_autoptr(GArray) dtypes = g_array_new(false, true, sizeof(vh_dtype));
        if (list_outputs(&typed, dtypes) == VH_OK)
            outputs->pdata[id] = g_steal_pointer(&dtypes);
    }
}
