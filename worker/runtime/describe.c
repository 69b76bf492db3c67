/* What a model holds, as JSON. */
#include "varhold/model.h"

#include "common/formats/json.h"
#include "common/options.h"
#include "worker/graph/node_def.h"
#include "worker/runtime/runtime.h"

/* Names come from the file, and need not be UTF-8. */
static json_t *text(const char *bytes)
{
    g_autofree char *valid = g_utf8_make_valid(bytes, -1);
    return json_string(valid);
}

static json_t *describe_tensor(const char *name, vh_dtype dtype, const vh_shape *shape)
{
    return json_pack("{so ss so}", "name", text(name), "dtype", vh_dtype_name(dtype), "shape",
                     shape->rank < 0 ? json_null() : vh_json_from_dims(shape->rank, shape->dims));
}

static json_t *describe_ports(const vh_model_port *ports, int count)
{
    json_t *list = json_array();
    for (int i = 0; i < count; i++) {
        json_t *port = describe_tensor(ports[i].key, ports[i].dtype, &ports[i].shape);
        json_object_set_new(port, "tensor", text(ports[i].tensor));
        json_array_append_new(list, port);
    }
    return list;
}

static vh_status try_to_plan(vh_runtime *runtime, const vh_model_signature *signature)
{
    g_autofree vh_ir_output *feeds = g_new(vh_ir_output, signature->input_count);
    g_autofree const vh_ir_node **targets = g_new(const vh_ir_node *, signature->output_count);
    vh_plan_request request = {.feeds = feeds, .targets = targets};
    for (int i = 0; i < signature->input_count; i++)
        feeds[request.feed_count++] = signature->inputs[i].output;
    for (int i = 0; i < signature->output_count; i++)
        targets[request.target_count++] = signature->outputs[i].output.node;
    g_autoptr(vh_plan) plan = NULL;
    return vh_runtime_plan(runtime, &request, &plan);
}

static json_t *describe_signatures(const vh_model *model, const vh_op_table *ops)
{
    g_autoptr(vh_runtime) runtime = vh_runtime_new(model, ops, NULL, NULL, 0);
    json_t *list = json_array();
    for (int i = 0; i < model->signature_count; i++) {
        const vh_model_signature *signature = &model->signatures[i];
        json_t *problem =
            try_to_plan(runtime, signature) == VH_OK ? json_null() : text(vh_last_error());
        json_array_append_new(
            list, json_pack("{so so so so}", "name", text(signature->key), "inputs",
                            describe_ports(signature->inputs, signature->input_count), "outputs",
                            describe_ports(signature->outputs, signature->output_count), "problem",
                            problem));
    }
    return list;
}

static json_t *describe_placeholders(const vh_ir_graph *graph)
{
    json_t *list = json_array();
    for (int i = 0; i < graph->node_count; i++) {
        const vh_ir_node *node = graph->nodes[i];
        const Vh__Tf__AttrValue *type = vh_ir_attr(node, "dtype", VH_ATTR(TYPE));
        const Vh__Tf__AttrValue *declared = vh_ir_attr(node, "shape", VH_ATTR(SHAPE));
        vh_shape shape;
        if (vh_ir_is(node, "Placeholder") && type &&
            vh_partial_shape_from_proto(declared ? declared->shape : NULL, &shape) == VH_OK)
            json_array_append_new(list,
                                  describe_tensor(node->name, vh_base_dtype(type->type), &shape));
    }
    return list;
}

static json_t *describe_variables(const vh_model *model)
{
    json_t *list = json_array();
    for (int i = 0; i < model->variable_count; i++) {
        const vh_model_variable *variable = &model->variables[i];
        json_t *item = describe_tensor(variable->name, variable->dtype, &variable->shape);
        json_t *aliases = json_array();
        for (const char **alias = variable->aliases; *alias; alias++)
            json_array_append_new(aliases, text(*alias));
        json_object_set_new(item, "partitions", json_integer(variable->part_count));
        json_object_set_new(item, "aliases", aliases);
        json_array_append_new(list, item);
    }
    return list;
}

static int add_key(void *key, void *, void *list)
{
    return json_array_append_new(list, text(key));
}

static json_t *list_unsupported(const vh_model *model, const vh_op_table *ops)
{
    /* Nearly every model has a saver, whose work varhold does by itself. */
    static const char *const unneeded[] = {
        "_Arg", "SaveV2", "RestoreV2", "MergeV2Checkpoints", "ShardedFilename", NULL};
    g_autoptr(GTree) lacking = g_tree_new((GCompareFunc)g_strcmp0);
    for (guint i = 0; i < model->graphs->len; i++) {
        const vh_ir_graph *graph = model->graphs->pdata[i];
        for (int j = 0; j < graph->node_count; j++) {
            const vh_ir_node *node = graph->nodes[j];
            if (!g_strv_contains(unneeded, node->op) && !vh_op_table_find(ops, node->op))
                g_tree_insert(lacking, (char *)node->op, NULL);
        }
    }
    json_t *list = json_array();
    g_tree_foreach(lacking, add_key, list);
    return list;
}

static vh_status describe(const char *path, const vh_session_options *options, vh_op_table *ops,
                          char **json)
{
    static const char *const formats[] = {[VH_MODEL_GRAPH_DEF] = "GraphDef",
                                          [VH_MODEL_META_GRAPH] = "MetaGraphDef",
                                          [VH_MODEL_SAVED_MODEL] = "SavedModel"};
    for (const char *const *plugin = options->plugins; plugin && *plugin; plugin++)
        VH_TRY(vh_op_table_load_plugin(ops, *plugin));
    g_autoptr(vh_model) model = NULL;
    VH_TRY(vh_model_load(path, options->tags, ops, &model));
    g_autoptr(json_t) description = json_pack(
        "{ss so so si so so so so}", "format", formats[model->format], "file", text(model->file),
        "checkpoint", model->checkpoint ? text(model->checkpoint) : json_null(), "nodes",
        model->graph->node_count, "signatures", describe_signatures(model, ops), "placeholders",
        describe_placeholders(model->graph), "variables", describe_variables(model),
        "unsupported_ops", list_unsupported(model, ops));
    *json = json_dumps(description, JSON_COMPACT);
    return *json ? VH_OK : vh_fail(VH_NO_MEMORY, "out of memory describing '%s'", path);
}

vh_status vh_model_describe(const char *path, const vh_session_options *given, char **json)
{
    VH_REQUIRE(path && json);
    *json = NULL;
    vh_session_options options;
    VH_TRY(vh_options_read(given, &options, sizeof options));
    vh_op_table *ops = vh_op_table_new();
    vh_status status = describe(path, &options, ops, json);
    vh_op_table_free(ops);
    return status;
}

char *vh_list_ops(void)
{
    vh_op_table *table = vh_op_table_new();
    g_autofree const vh_op **ops = vh_op_table_list(table);
    g_autoptr(json_t) names = json_array();
    for (const vh_op **op = ops; *op; op++)
        json_array_append_new(names, json_string((*op)->name));
    vh_op_table_free(table);
    return json_dumps(names, JSON_COMPACT);
}
