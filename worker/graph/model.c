#include "worker/graph/infer.h"
#include "worker/graph/loading.h"

vh_model *vh_model_new(void)
{
    vh_model *model = g_new0(vh_model, 1);
    model->arena = vh_arena_new();
    model->graphs = g_ptr_array_new();
    model->variable_names = g_hash_table_new(g_str_hash, g_str_equal);
    return model;
}

void vh_model_free(vh_model *model)
{
    if (!model)
        return;
    for (guint i = 0; i < model->graphs->len; i++)
        g_hash_table_unref(((vh_ir_graph *)model->graphs->pdata[i])->by_name);
    g_ptr_array_unref(model->graphs);
    g_hash_table_unref(model->variable_names);
    vh_arena_free(model->arena);
    g_free(model);
}

void vh_model_wrap_graph(vh_model *model, Vh__Tf__GraphDef *graph)
{
    Vh__Tf__MetaGraphDef *meta = vh_proto_new(model->arena, &vh__tf__meta_graph_def__descriptor);
    meta->graph_def = graph;
    model->meta = meta;
    model->format = VH_MODEL_GRAPH_DEF;
}

vh_status vh_model_prepare(vh_model *model, const vh_op_table *ops)
{
    VH_TRY(vh_model_flatten(model, ops));
    VH_TRY(vh_model_find_variables(model));
    if (model->format == VH_MODEL_GRAPH_DEF)
        vh_model_infer_attrs(model, ops);
    VH_TRY(vh_model_read_interface(model));
    return model->file ? vh_model_find_checkpoint(model) : VH_OK;
}

vh_status vh_model_load(const char *path, const char *tags, const vh_op_table *ops, vh_model **out)
{
    *out = NULL;
    g_autoptr(vh_model) model = vh_model_new();
    VH_TRY(vh_context(vh_model_read_file(model, path, tags), "model '%s'", path));
    VH_TRY(vh_context(vh_model_prepare(model, ops), "model '%s'", path));
    *out = g_steal_pointer(&model);
    return VH_OK;
}

vh_status vh_model_parse(const void *graph_def, size_t size, const vh_op_table *ops, vh_model **out)
{
    *out = NULL;
    g_autoptr(vh_model) model = vh_model_new();
    Vh__Tf__GraphDef *graph;
    VH_TRY(vh_proto_parse(model->arena, &vh__tf__graph_def__descriptor, graph_def, size, &graph));
    vh_model_wrap_graph(model, graph);
    VH_TRY(vh_model_prepare(model, ops));
    *out = g_steal_pointer(&model);
    return VH_OK;
}
