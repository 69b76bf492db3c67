#include "worker/graph/variable_parts.h"

#include <string.h>

#include "common/box.h"
#include "worker/graph/loading.h"
#include "worker/graph/saver.h"

/* The `shared_name` that TensorFlow gives to handles which share nothing. */
#define ANONYMOUS_NAME "cd2c89b7-88b7-44c8-ad83-06c2a9158347"

typedef struct {
    vh_model *model;
    GPtrArray *parts;
    GHashTable *by_node, *by_identity;
} finder;

static void free_part(void *part)
{
    g_ptr_array_unref(((vh_found_part *)part)->nodes);
    g_free(part);
}

static const char *text_attr(vh_arena *arena, const vh_ir_node *node, const char *name)
{
    const Vh__Tf__AttrValue *value = vh_ir_attr(node, name, VH_ATTR(S));
    if (!value || !value->s.len)
        return "";
    return vh_arena_printf(arena, "%.*s", (int)value->s.len, (const char *)value->s.data);
}

static vh_status read_node(vh_arena *arena, const vh_ir_node *node, vh_found_part *out)
{
    const Vh__Tf__AttrValue *dtype = vh_ir_attr(node, "dtype", VH_ATTR(TYPE));
    const Vh__Tf__AttrValue *shape = vh_ir_attr(node, "shape", VH_ATTR(SHAPE));
    if (!dtype)
        return vh_fail(VH_INVALID_ARGUMENT, "it lacks the attribute 'dtype'");
    out->dtype = vh_base_dtype(dtype->type);
    VH_TRY(vh_partial_shape_from_proto(shape ? shape->shape : NULL, &out->shape));
    if (vh_ir_is(node, "Variable") && out->shape.rank == 0)
        out->shape.rank = -1; /* This old op spells a scalar and an unknown shape alike. */

    const char *shared = text_attr(arena, node, "shared_name");
    out->part.name = *shared && strcmp(shared, ANONYMOUS_NAME) != 0 ? shared : node->name;
    out->part.node = node;
    out->part.box.size = out->shape;
    return VH_OK;
}

/*
 * In TensorFlow 1, nodes with one name in one container are one variable. In TensorFlow 2, each
 * node of the file's own graph is an object of its own, whatever its name.
 */
static vh_status add_node(finder *f, const vh_ir_node *node, bool is_own_object)
{
    vh_arena *arena = f->model->arena;
    vh_found_part read = {0};
    VH_TRY(vh_context(read_node(arena, node, &read), "variable '%s'", node->name));
    const char *container = text_attr(arena, node, "container");
    char *identity = vh_arena_printf(arena, "%d %d %zu %s %s", vh_ir_is(node, "VarHandleOp"),
                                     read.dtype, strlen(container), container, read.part.name);

    vh_found_part *part = g_hash_table_lookup(f->by_identity, identity);
    if (!part || is_own_object) {
        bool is_first = !part;
        part = g_memdup2(&read, sizeof read);
        part->nodes = g_ptr_array_new();
        g_ptr_array_add(f->parts, part);
        if (is_first)
            g_hash_table_insert(f->by_identity, identity, part);
    }
    g_ptr_array_add(part->nodes, (void *)node);
    g_hash_table_insert(f->by_node, (void *)node, part);
    return VH_OK;
}

static vh_status add_nodes(finder *f)
{
    const Vh__Tf__MetaGraphDef *meta = f->model->meta;
    for (size_t i = 0; meta->object_graph_def && i < meta->graph_def->n_node; i++) {
        const vh_ir_node *node = vh_ir_find_node(f->model->graph, meta->graph_def->node[i]->name);
        if (vh_ir_is_variable(node))
            VH_TRY(add_node(f, node, true));
    }
    for (guint g = 0; g < f->model->graphs->len; g++) {
        const vh_ir_graph *graph = f->model->graphs->pdata[g];
        for (int i = 0; i < graph->node_count; i++)
            if (vh_ir_is_variable(graph->nodes[i]) &&
                !g_hash_table_contains(f->by_node, graph->nodes[i]))
                VH_TRY(add_node(f, graph->nodes[i], false));
    }
    return VH_OK;
}

static const vh_ir_node *find_node(const finder *f, const char *name)
{
    vh_ir_output output;
    return vh_ir_find_output(f->model->graph, name, &output) == VH_OK ? output.node : NULL;
}

/* Ignores a description that does not fit the variable, as optimizers' scalar slots can have. */
static void take_slice_info(vh_found_part *found, const Vh__Tf__SaveSliceInfoDef *info)
{
    size_t rank = info->n_full_shape;
    vh_box box = {0};
    if (!*info->full_name || info->n_var_offset != rank ||
        vh_shape_set(&found->full_shape, rank, info->full_shape) != VH_OK ||
        vh_shape_set(&box.size, info->n_var_shape, info->var_shape) != VH_OK)
        return;
    for (size_t i = 0; i < rank; i++)
        box.start[i] = info->var_offset[i];
    if (vh_box_check(&box, &found->full_shape) == VH_OK &&
        vh_shape_equal(&box.size, &found->shape)) {
        found->full_name = info->full_name;
        found->part.box = box;
    }
}

static vh_status read_definitions(finder *f, const char *key)
{
    const Vh__Tf__Collection *collection =
        vh_model_collection(f->model, key, VH__TF__COLLECTION__KIND_BYTES_LIST);
    for (size_t i = 0; collection && i < collection->bytes_list->n_value; i++) {
        ProtobufCBinaryData bytes = collection->bytes_list->value[i];
        Vh__Tf__VariableDef *def;
        VH_TRY(vh_context(vh_proto_parse(f->model->arena, &vh__tf__variable_def__descriptor,
                                         bytes.data, bytes.len, &def),
                          "the collection '%s'", key));
        vh_found_part *found = g_hash_table_lookup(f->by_node, find_node(f, def->variable_name));
        if (!found)
            continue;
        /* Old files leave the flag out, and list such variables in a collection. */
        def->trainable |= strcmp(key, "trainable_variables") == 0;
        if (!found->part.definition)
            found->part.definition = def;
        if (def->save_slice_info_def)
            take_slice_info(found, def->save_slice_info_def);
    }
    return VH_OK;
}

/* Without a VariableDef, TensorFlow's habit of naming it "VARIABLE/Assign" tells. */
static void find_initializer(const finder *f, vh_found_part *found)
{
    vh_model_part *part = &found->part;
    g_autofree char *usual = g_strconcat(part->node->name, "/Assign", NULL);
    const vh_ir_node *node =
        find_node(f, part->definition ? part->definition->initializer_name : usual);
    if (node && g_hash_table_lookup(f->by_node, vh_ir_assigned_variable(node)) == found) {
        part->initializer = node;
        part->initial_value = node->inputs[1];
    }
}

static void take_restored(vh_found_part *found, const vh_restored *restored)
{
    found->key = restored->key;
    if (!restored->is_slice) {
        found->full_name = NULL;
        found->part.box = (vh_box){.size = found->shape};
        return;
    }
    if (!found->full_name)
        found->full_name = restored->key;
    found->full_shape = restored->full_shape;
    found->part.box = restored->box;
}

static vh_status find_keys(finder *f)
{
    g_autoptr(GArray) traced = g_array_new(false, false, sizeof(vh_restored));
    VH_TRY(vh_model_trace_saver(f->model, traced));
    for (guint i = 0; i < traced->len; i++) {
        const vh_restored *restored = &g_array_index(traced, vh_restored, i);
        vh_found_part *found = g_hash_table_lookup(f->by_node, restored->variable);
        if (!found->key)
            take_restored(found, restored);
    }

    /* For a graph with no saver, TensorFlow makes one that goes by the names of nodes. */
    for (guint i = 0; traced->len == 0 && !f->model->meta->object_graph_def && i < f->parts->len;
         i++) {
        vh_found_part *found = f->parts->pdata[i];
        found->key = found->full_name ? found->full_name : found->part.node->name;
    }
    return VH_OK;
}

vh_status vh_model_find_parts(vh_model *model, GPtrArray **out)
{
    g_autoptr(GPtrArray) parts = g_ptr_array_new_with_free_func(free_part);
    g_autoptr(GHashTable) by_node = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) by_identity = g_hash_table_new(g_str_hash, g_str_equal);
    finder f = {model, parts, by_node, by_identity};
    VH_TRY(add_nodes(&f));

    static const char *const collections[] = {"trainable_variables", "variables", "model_variables",
                                              "local_variables", "global_step"};
    for (size_t i = 0; i < G_N_ELEMENTS(collections); i++)
        VH_TRY(read_definitions(&f, collections[i]));
    for (guint i = 0; i < parts->len; i++)
        find_initializer(&f, parts->pdata[i]);
    VH_TRY(find_keys(&f));
    *out = g_steal_pointer(&parts);
    return VH_OK;
}
