/*
 * A key is "PATH/.ATTRIBUTES/NAME". A path is the names of children, from the root, or for a slot
 * "VARIABLE'S PATH/.OPTIMIZER_SLOT/OPTIMIZER'S PATH/SLOT". In names, "/" is ".S" and "." is "..".
 */
#include "common/formats/checkpoint/object_graph.h"

#include <string.h>

#include "common/formats/checkpoint/reader.h"
#include "proto/tf_bundle.pb-c.h"

#define ATTRIBUTES "/.ATTRIBUTES/"
#define OPTIMIZER_SLOT "/.OPTIMIZER_SLOT/"

/* NULL if the tensor is no graph: then it is only a variable with that name. */
static const Vh__Tf__ObjectGraph *parse(vh_arena *arena, const vh_tensor *tensor)
{
    if (!tensor || vh_tensor_dtype(tensor) != VH_STRING || vh_tensor_count(tensor) != 1)
        return NULL;
    const vh_string *bytes = vh_tensor_data(tensor);
    Vh__Tf__ObjectGraph *graph = NULL;
    vh_status status =
        vh_proto_parse(arena, &vh__tf__object_graph__descriptor, bytes->data, bytes->size, &graph);
    return status == VH_OK ? graph : NULL;
}

/* From keys to the names of their variables. */
static GHashTable *list_keys(const Vh__Tf__ObjectGraph *graph)
{
    GHashTable *keys = g_hash_table_new(g_str_hash, g_str_equal);
    for (size_t i = 0; graph && i < graph->n_nodes; i++) {
        for (size_t k = 0; k < graph->nodes[i]->n_attributes; k++) {
            const Vh__Tf__ObjectAttribute *attribute = graph->nodes[i]->attributes[k];
            g_hash_table_insert(keys, attribute->checkpoint_key, attribute->full_name);
        }
    }
    return keys;
}

vh_status vh_object_graph_name_aliases(vh_checkpoint *checkpoint)
{
    const vh_checkpoint_entry *stored = vh_checkpoint_find(checkpoint, VH_OBJECT_GRAPH_KEY);
    if (!stored || stored->dtype != VH_STRING)
        return VH_OK;
    g_autoptr(vh_tensor) tensor = NULL;
    VH_TRY(vh_checkpoint_read(checkpoint, VH_OBJECT_GRAPH_KEY, NULL, &tensor));
    g_autoptr(GHashTable) aliases = list_keys(parse(checkpoint->arena, tensor));
    for (size_t i = 0; i < checkpoint->entries->len; i++) {
        vh_checkpoint_entry *entry = checkpoint->entries->pdata[i];
        const char *alias = g_hash_table_lookup(aliases, entry->name);
        entry->alias = alias && *alias ? alias : NULL;
    }
    return VH_OK;
}

typedef struct {
    vh_arena *arena;
    GHashTable *ids; /* From paths to the numbers of their nodes. */
    Vh__Tf__ObjectGraph graph;
} graph_builder;

/* Adds a message to a repeated field, whose room doubles at each power of two. */
static void *add_message(vh_arena *arena, void *field, size_t *count,
                         const ProtobufCMessageDescriptor *type)
{
    void ***items = field;
    if ((*count & (*count - 1)) == 0) {
        void **grown = vh_arena_alloc(arena, MAX(2 * *count, 1) * sizeof *grown);
        *items = *count ? memcpy(grown, *items, *count * sizeof *grown) : grown;
    }
    return (*items)[(*count)++] = vh_proto_new(arena, type);
}

#define ADD(builder, message, field, type)                                  \
    add_message((builder)->arena, &(message)->field, &(message)->n_##field, \
                &vh__tf__##type##__descriptor)

static char *unescape(vh_arena *arena, const char *text, size_t size)
{
    char *plain = vh_arena_alloc(arena, size + 1), *next = plain;
    for (size_t i = 0; i < size; i++) {
        bool is_escape = text[i] == '.' && i + 1 < size;
        i += is_escape;
        *next++ = is_escape && text[i] == 'S' ? '/' : text[i];
    }
    return plain;
}

/* The node at `path`, which is added with those that lead to it. */
static int32_t node_at(graph_builder *builder, const char *text, size_t size)
{
    g_autofree char *path = g_strndup(text, size);
    void *known = NULL;
    if (g_hash_table_lookup_extended(builder->ids, path, NULL, &known))
        return GPOINTER_TO_INT(known);
    int32_t id = (int32_t)builder->graph.n_nodes;
    ADD(builder, &builder->graph, nodes, object_node);
    g_hash_table_insert(builder->ids, g_strdup(path), GINT_TO_POINTER(id));
    if (size == 0)
        return id;
    const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
    const char *mark = strstr(path, OPTIMIZER_SLOT);
    if (mark && slash >= mark + strlen(OPTIMIZER_SLOT)) {
        const char *owner = mark + strlen(OPTIMIZER_SLOT);
        const char *owner_path = unescape(builder->arena, owner, slash - owner);
        int32_t variable = node_at(builder, path, mark - path);
        int32_t optimizer = node_at(builder, owner_path, strlen(owner_path));
        Vh__Tf__ObjectSlot *slot =
            ADD(builder, builder->graph.nodes[optimizer], slot_variables, object_slot);
        slot->original_variable_node_id = variable;
        slot->slot_name = unescape(builder->arena, name, strlen(name));
        slot->slot_variable_node_id = id;
        return id;
    }
    int32_t parent = node_at(builder, path, slash ? slash - path : 0);
    Vh__Tf__ObjectChild *child = ADD(builder, builder->graph.nodes[parent], children, object_child);
    child->node_id = id;
    child->local_name = unescape(builder->arena, name, strlen(name));
    return id;
}

vh_status vh_object_graph_build(const GPtrArray *keys, const vh_tensor *stored, vh_tensor **out)
{
    *out = NULL;
    g_autoptr(vh_arena) arena = vh_arena_new();
    g_autoptr(GHashTable) reached = list_keys(parse(arena, stored));
    g_autoptr(GHashTable) ids = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    graph_builder builder = {arena, ids, VH__TF__OBJECT_GRAPH__INIT};
    node_at(&builder, "", 0);
    bool is_needed = false;
    for (size_t i = 0; i < keys->len; i++) {
        char *key = keys->pdata[i];
        const char *mark = g_strrstr(key, ATTRIBUTES);
        if (!mark || strchr(mark + strlen(ATTRIBUTES), '/')) /* The latter is one of our slots. */
            continue;
        is_needed |= !g_hash_table_contains(reached, key);
        int32_t id = node_at(&builder, key, mark - key);
        Vh__Tf__ObjectAttribute *attribute =
            ADD(&builder, builder.graph.nodes[id], attributes, object_attribute);
        const char *name = mark + strlen(ATTRIBUTES);
        attribute->name = unescape(arena, name, strlen(name));
        attribute->checkpoint_key = key;
    }
    if (!is_needed)
        return VH_OK;
    ProtobufCBinaryData packed = vh_proto_pack(arena, &builder.graph);
    return vh_tensor_from(VH_STRING, VH_SCALAR, &(vh_string){(char *)packed.data, packed.len}, out);
}
