#include "worker/graph/builder.h"

#include <string.h>

#include "common/formats/output.h"
#include "worker/graph/loading.h"

/* Protobuf's limit on one message. */
#define MAX_GRAPH_BYTES ((size_t)INT32_MAX)

/* From this version of TensorFlow's graphs on, a scalar's shape differs from an unknown one. */
#define GRAPH_VERSION 27

struct vh_graph {
    vh_arena *arena;
    GPtrArray *nodes; /* Of NodeDef. */
    GHashTable *by_name;
};

vh_graph *vh_graph_new(void)
{
    vh_graph *graph = g_new(vh_graph, 1);
    *graph =
        (vh_graph){vh_arena_new(), g_ptr_array_new(), g_hash_table_new(g_str_hash, g_str_equal)};
    return graph;
}

void vh_graph_free(vh_graph *graph)
{
    if (!graph)
        return;
    g_hash_table_unref(graph->by_name);
    g_ptr_array_unref(graph->nodes);
    vh_arena_free(graph->arena);
    g_free(graph);
}

static vh_status check_new_name(const vh_graph *graph, const char *name)
{
    if (!*name || *name == '^' || strchr(name, ':') || !g_utf8_validate(name, -1, NULL))
        return vh_fail(VH_INVALID_ARGUMENT,
                       "'%s' cannot name a node: use UTF-8 text with no ':' and no leading '^'",
                       name);
    if (g_hash_table_contains(graph->by_name, name))
        return vh_fail(VH_INVALID_ARGUMENT, "the graph already has a node '%s'", name);
    return VH_OK;
}

static vh_status find_node(const vh_graph *graph, const char *name, Vh__Tf__NodeDef **out)
{
    VH_REQUIRE(graph && name);
    *out = g_hash_table_lookup(graph->by_name, name);
    return *out ? VH_OK : vh_fail(VH_NOT_FOUND, "the graph has no node '%s'", name);
}

vh_status vh_graph_add_node(vh_graph *graph, const char *name, const char *op,
                            const char *const *inputs, size_t input_count)
{
    VH_REQUIRE(graph && name && op && *op && (inputs || input_count == 0));
    for (size_t i = 0; i < input_count; i++)
        VH_REQUIRE(inputs[i]);
    VH_TRY(check_new_name(graph, name));

    vh_arena *arena = graph->arena;
    Vh__Tf__NodeDef *def =
        vh_node_def_new(arena, vh_arena_strdup(arena, name), vh_arena_strdup(arena, op));
    def->input = VH_ARENA_ARRAY(arena, char *, input_count);
    for (int controls = 0; controls < 2; controls++) /* TensorFlow wants them last. */
        for (size_t i = 0; i < input_count; i++)
            if ((inputs[i][0] == '^') == controls)
                def->input[def->n_input++] = vh_arena_strdup(arena, inputs[i]);
    g_ptr_array_add(graph->nodes, def);
    g_hash_table_insert(graph->by_name, def->name, def);
    return VH_OK;
}

vh_status vh_graph_set_device(vh_graph *graph, const char *node, const char *device)
{
    Vh__Tf__NodeDef *def;
    VH_REQUIRE(device);
    VH_TRY(find_node(graph, node, &def));
    def->device = vh_arena_strdup(graph->arena, device);
    return VH_OK;
}

/* Each of these writes one value as protobuf-c holds it, alone or in a list. */

static vh_status convert_type(vh_arena *, vh_dtype value, void *out)
{
    if (!vh_dtype_get(value))
        return vh_fail(VH_INVALID_ARGUMENT, "%d is no element type", (int)value);
    *(int32_t *)out = value;
    return VH_OK;
}

#define PLAIN_CONVERSION(kind, T, Stored)                                \
    static vh_status convert_##kind(vh_arena *arena, T value, void *out) \
    {                                                                    \
        (void)arena;                                                     \
        *(Stored *)out = value;                                          \
        return VH_OK;                                                    \
    }
PLAIN_CONVERSION(int64, int64_t, int64_t)
PLAIN_CONVERSION(float32, float, float)
PLAIN_CONVERSION(boolean, bool, protobuf_c_boolean)

static vh_status convert_string(vh_arena *arena, vh_string value, void *out)
{
    VH_REQUIRE(value.data || value.size == 0);
    *(ProtobufCBinaryData *)out =
        (ProtobufCBinaryData){value.size, vh_arena_copy(arena, value.data, value.size)};
    return VH_OK;
}

static vh_status convert_shape(vh_arena *arena, const vh_shape *value, void *out)
{
    VH_REQUIRE(!value || (value->rank >= -1 && value->rank <= VH_MAX_RANK));
    Vh__Tf__Shape *proto = *(Vh__Tf__Shape **)out = vh_partial_shape_to_proto(arena, value);
    vh_shape checked;
    return vh_partial_shape_from_proto(proto, &checked);
}

static vh_status check_tensor(const vh_tensor *value)
{
    VH_REQUIRE(value && vh_dtype_is(vh_tensor_dtype(value), VH_KINDS_STORABLE));
    if (vh_tensor_bytes(value) > MAX_GRAPH_BYTES)
        return vh_fail(VH_LIMIT, "a graph cannot hold a tensor of 2 GiB or more");
    return VH_OK;
}

static vh_status convert_tensor(vh_arena *arena, const vh_tensor *value, void *out)
{
    VH_TRY(check_tensor(value));
    *(Vh__Tf__Tensor **)out = vh_tensor_to_proto(arena, value);
    return VH_OK;
}

static vh_status convert_function(vh_arena *arena, const char *value, void *out)
{
    VH_REQUIRE(value);
    Vh__Tf__FunctionRef *reference = vh_proto_new(arena, &vh__tf__function_ref__descriptor);
    reference->name = vh_arena_strdup(arena, value);
    *(Vh__Tf__FunctionRef **)out = reference;
    return VH_OK;
}

static vh_status set_attr(vh_graph *graph, const char *node, const char *attribute,
                          const Vh__Tf__AttrValue *value)
{
    Vh__Tf__NodeDef *def;
    VH_REQUIRE(attribute && *attribute);
    VH_TRY(find_node(graph, node, &def));
    vh_node_def_set(graph->arena, def, vh_arena_strdup(graph->arena, attribute), value);
    return VH_OK;
}

#define DEFINE_SETTERS(kind, T, CASE, field)                                                       \
    vh_status vh_graph_set_##kind(vh_graph *graph, const char *node, const char *attribute,        \
                                  T value)                                                         \
    {                                                                                              \
        VH_REQUIRE(graph);                                                                         \
        Vh__Tf__AttrValue *made = vh_attr_value_new(graph->arena, VH_ATTR(CASE));                  \
        VH_TRY(convert_##kind(graph->arena, value, &made->field));                                 \
        return set_attr(graph, node, attribute, made);                                             \
    }                                                                                              \
    vh_status vh_graph_set_##kind##_list(vh_graph *graph, const char *node, const char *attribute, \
                                         T const *values, size_t count)                            \
    {                                                                                              \
        VH_REQUIRE(graph && (values || count == 0));                                               \
        Vh__Tf__AttrValue *made = vh_attr_value_new(graph->arena, VH_ATTR(LIST));                  \
        made->list->n_##field = count;                                                             \
        made->list->field = vh_arena_alloc(graph->arena, count * sizeof *made->list->field);       \
        for (size_t i = 0; i < count; i++)                                                         \
            VH_TRY(convert_##kind(graph->arena, values[i], &made->list->field[i]));                \
        return set_attr(graph, node, attribute, made);                                             \
    }
DEFINE_SETTERS(type, vh_dtype, TYPE, type)
DEFINE_SETTERS(int64, int64_t, I, i)
DEFINE_SETTERS(float32, float, F, f)
DEFINE_SETTERS(boolean, bool, B, b)
DEFINE_SETTERS(string, vh_string, S, s)
DEFINE_SETTERS(shape, const vh_shape *, SHAPE, shape)
DEFINE_SETTERS(tensor, const vh_tensor *, TENSOR, tensor)
DEFINE_SETTERS(function, const char *, FUNC, func)

vh_status vh_graph_add_constant(vh_graph *graph, const char *name, const vh_tensor *value)
{
    VH_TRY(check_tensor(value));
    VH_TRY(vh_graph_add_node(graph, name, "Const", NULL, 0));
    VH_TRY(vh_graph_set_type(graph, name, "dtype", vh_tensor_dtype(value)));
    return vh_graph_set_tensor(graph, name, "value", value);
}

static vh_status add_typed(vh_graph *graph, const char *name, const char *op, vh_dtype dtype,
                           const vh_shape *shape)
{
    VH_REQUIRE(graph && vh_dtype_get(dtype));
    Vh__Tf__Shape *checked;
    VH_TRY(convert_shape(graph->arena, shape, &checked));
    VH_TRY(vh_graph_add_node(graph, name, op, NULL, 0));
    VH_TRY(vh_graph_set_type(graph, name, "dtype", dtype));
    return vh_graph_set_shape(graph, name, "shape", shape);
}

vh_status vh_graph_add_placeholder(vh_graph *graph, const char *name, vh_dtype dtype,
                                   const vh_shape *shape)
{
    return add_typed(graph, name, "Placeholder", dtype, shape);
}

vh_status vh_graph_add_variable(vh_graph *graph, const char *name, const vh_tensor *value)
{
    VH_REQUIRE(graph && name);
    g_autofree char *initial = g_strconcat(name, "/initial_value", NULL);
    g_autofree char *assign = g_strconcat(name, "/Assign", NULL);
    VH_TRY(check_tensor(value));
    VH_TRY(check_new_name(graph, name));
    VH_TRY(check_new_name(graph, initial));
    VH_TRY(check_new_name(graph, assign));

    VH_TRY(add_typed(graph, name, "VariableV2", vh_tensor_dtype(value), vh_tensor_shape(value)));
    VH_TRY(vh_graph_add_constant(graph, initial, value));
    return vh_graph_add_node(graph, assign, "Assign", (const char *[]){name, initial}, 2);
}

static vh_status pack_nodes(vh_arena *arena, Vh__Tf__NodeDef **nodes, size_t count,
                            ProtobufCBinaryData *out)
{
    Vh__Tf__Versions versions = VH__TF__VERSIONS__INIT;
    versions.producer = GRAPH_VERSION;
    Vh__Tf__GraphDef def = VH__TF__GRAPH_DEF__INIT;
    def.node = nodes;
    def.n_node = count;
    def.versions = &versions;
    if (vh__tf__graph_def__get_packed_size(&def) > MAX_GRAPH_BYTES)
        return vh_fail(VH_LIMIT, "a graph cannot hold 2 GiB or more");
    *out = vh_proto_pack(arena, &def);
    return VH_OK;
}

vh_status vh_model_from_graph(const vh_graph *graph, const vh_op_table *ops, vh_model **out)
{
    *out = NULL;
    VH_REQUIRE(graph);
    g_autoptr(vh_arena) arena = vh_arena_new();
    ProtobufCBinaryData packed;
    VH_TRY(pack_nodes(arena, (Vh__Tf__NodeDef **)graph->nodes->pdata, graph->nodes->len, &packed));
    return vh_model_parse(packed.data, packed.len, ops, out);
}

/* The file has the inferred attributes, so that TensorFlow reads it too. */
vh_status vh_graph_save(const vh_graph *graph, const char *path)
{
    VH_REQUIRE(graph && path);
    g_autoptr(vh_model) model = NULL;
    vh_op_table *ops = vh_op_table_new();
    vh_status status = vh_model_from_graph(graph, ops, &model);
    vh_op_table_free(ops);
    VH_TRY(status);

    Vh__Tf__NodeDef **nodes = VH_ARENA_ARRAY(model->arena, Vh__Tf__NodeDef *, graph->nodes->len);
    for (guint i = 0; i < graph->nodes->len; i++) {
        const Vh__Tf__NodeDef *own = graph->nodes->pdata[i];
        nodes[i] = (Vh__Tf__NodeDef *)vh_ir_find_node(model->graph, own->name)->def;
    }
    ProtobufCBinaryData packed;
    VH_TRY(pack_nodes(model->arena, nodes, graph->nodes->len, &packed));
    return vh_output_replace(path, packed.data, packed.len);
}
