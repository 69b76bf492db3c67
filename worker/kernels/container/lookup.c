/* The ops of lookup tables. Each comes in two versions, which differ in their handles. */
#include "worker/kernels/array/shape.h"
#include "worker/kernels/container/handle.h"
#include "worker/kernels/container/vocabulary.h"
#include "worker/kernels/resources.h"
#include "worker/kernels/text/strings.h"

typedef struct table_state {
    GString *name;
    vh_tensor *resource;
} table_state;

static void destroy_table(void *state)
{
    table_state *kept = state;
    g_string_free(kept->name, true);
    vh_tensor_free(kept->resource);
    g_free(kept);
}

/* A table that is not shared goes by its node, so that every plan of a session finds the same. */
static vh_status append_name(const vh_node *node, GString *name)
{
    vh_string container, shared;
    bool by_node;
    VH_TRY(vh_attr_string(node, "container", &container));
    VH_TRY(vh_attr_string(node, "shared_name", &shared));
    VH_TRY(vh_attr_boolean(node, "use_node_name_sharing", &by_node));
    g_string_append_printf(name, "%s table %zu ", shared.size || by_node ? "shared" : "private",
                           container.size);
    vh_append(name, container);
    vh_append(name,
              shared.size ? shared : (vh_string){vh_node_name(node), strlen(vh_node_name(node))});
    return VH_OK;
}

static vh_status read_type(const vh_node *node, vh_lookup_type *out)
{
    *out = (vh_lookup_type){.is_mutable = vh_node_op(node)->data != NULL};
    VH_TRY(vh_attr_type(node, "key_dtype", &out->key));
    VH_TRY(vh_attr_type(node, "value_dtype", &out->value));
    VH_CHECK(vh_dtype_is(out->key, VH_KINDS_INTEGER | VH_KIND_STRING) &&
                 vh_dtype_is(out->value, VH_KINDS_STORABLE),
             "no table maps %s to %s", vh_dtype_name(out->key), vh_dtype_name(out->value));
    if (vh_attr_is_declared(node, "value_shape"))
        VH_TRY(vh_attr_shape(node, "value_shape", &out->value_shape));
    VH_CHECK(vh_pattern_is_known(&out->value_shape), "value_shape is not fully known");
    return vh_shape_set(&out->value_shape, out->value_shape.rank, out->value_shape.dims);
}

static vh_status create_table(const vh_node *node, void **state)
{
    table_state *kept = *state = g_new0(table_state, 1);
    kept->name = g_string_new(NULL);
    vh_lookup_type type;
    VH_TRY(append_name(node, kept->name));
    VH_TRY(read_type(node, &type));
    g_autoptr(vh_tensor) fresh = vh_lookup_new(&type);
    kept->resource =
        vh_resources_add(node->resources, (vh_string){kept->name->str, kept->name->len}, fresh);
    const vh_lookup_type *found =
        vh_lookup_type_of(vh_tensor_object(kept->resource, &vh_lookup_object));
    VH_CHECK(found->key == type.key && found->value == type.value &&
                 found->is_mutable == type.is_mutable &&
                 vh_shape_equal(&found->value_shape, &type.value_shape),
             "a table of another type has the same shared_name");
    return VH_OK;
}

static vh_status table_handle(vh_call *call, void *state)
{
    const table_state *kept = state;
    return vh_handle_output(call, kept->resource, (vh_string){kept->name->str, kept->name->len});
}

typedef vh_status table_fn(vh_call *call, vh_lookup *table);

/* Runs the function that is the row's `data` on the table that input 0 stands for. */
static vh_status with_table(vh_call *call, void *state)
{
    g_autoptr(vh_tensor) holder = NULL;
    vh_lookup *table;
    VH_TRY(vh_read_handle(call, state, &vh_lookup_object, &holder, &table));
    return (*(table_fn *const *)vh_call_op(call)->data)(call, table);
}

static vh_status import(vh_call *call, vh_lookup *table)
{
    return vh_lookup_fill(table, vh_call_input(call, 1), vh_call_input(call, 2));
}

static vh_status initialize(vh_call *call, vh_lookup *table)
{
    VH_CHECK(!vh_lookup_type_of(table)->is_mutable, "a mutable table takes no initializer");
    VH_TRY(vh_expect_rank(vh_call_input(call, 1), "keys", 1));
    return import(call, table);
}

static vh_status update(vh_call *call, vh_lookup *table)
{
    return vh_lookup_update(table, vh_call_input(call, 1), vh_call_input(call, 2));
}

static vh_status find(vh_call *call, vh_lookup *table)
{
    g_autoptr(vh_tensor) values = NULL;
    VH_TRY(vh_lookup_find(table, vh_call_input(call, 1), vh_call_input(call, 2), &values));
    vh_call_set_output(call, 0, values);
    return VH_OK;
}

static vh_status size(vh_call *call, vh_lookup *table)
{
    return vh_call_int_output(call, 0, VH_SCALAR, &(int64_t){vh_lookup_size(table)});
}

static vh_status export(vh_call *call, vh_lookup *table)
{
    g_autoptr(vh_tensor) keys = NULL;
    g_autoptr(vh_tensor) values = NULL;
    VH_TRY(vh_lookup_export(table, &keys, &values));
    vh_call_set_output(call, 0, keys);
    vh_call_set_output(call, 1, values);
    return VH_OK;
}

typedef struct file_state {
    vh_resources *resources;
    vh_vocabulary_format format;
} file_state;

static vh_status create_from_file(const vh_node *node, void **state)
{
    file_state *kept = *state = g_new0(file_state, 1);
    vh_vocabulary_format *format = &kept->format;
    vh_string delimiter;
    kept->resources = node->resources;
    VH_TRY(vh_attr_int64(node, "key_index", &format->key_column));
    VH_TRY(vh_attr_int64(node, "value_index", &format->value_column));
    VH_TRY(vh_attr_int64(node, "vocab_size", &format->size));
    VH_TRY(vh_attr_int64(node, "offset", &format->offset));
    VH_TRY(vh_attr_string(node, "delimiter", &delimiter));
    VH_CHECK(MIN(format->key_column, format->value_column) >= VH_WHOLE_LINE && format->size >= -1,
             "key_index, value_index or vocab_size is too low");
    VH_CHECK(delimiter.size == 1, "the delimiter must be one byte");
    format->delimiter = delimiter.data[0];
    return VH_OK;
}

static vh_status from_file(vh_call *call, void *state)
{
    const file_state *kept = state;
    g_autoptr(vh_tensor) holder = NULL;
    vh_lookup *table;
    vh_string name;
    VH_TRY(vh_read_handle(call, kept->resources, &vh_lookup_object, &holder, &table));
    VH_TRY(vh_read_string(vh_call_input(call, 1), "filename", &name));
    g_autofree char *path = g_strndup(name.data, name.size);
    VH_CHECK(name.size > 0 && strlen(path) == name.size, "the filename is empty or holds a NUL");
    return vh_lookup_fill_from_file(table, path, &kept->format);
}

/* The rows of NAME and NAMEV2. The handle's type goes between `before` and `after`. */
#define VERSIONS(name, before, after, ...)                                                    \
    {name, before "table_handle:string" after, __VA_ARGS__, .flags = VH_OP_STATEFUL},         \
    {                                                                                         \
        name "V2", before "table_handle:resource" after, __VA_ARGS__, .flags = VH_OP_STATEFUL \
    }

#define SHARING                                                                          \
    "container:string=\"\", shared_name:string=\"\", use_node_name_sharing:bool=false, " \
    "key_dtype:type, value_dtype:type"
#define MAKES_TABLE table_handle, create_table, destroy_table
#define USES_TABLE(function)                                \
    with_table, vh_keep_resources, NULL, &(table_fn *const) \
    {                                                       \
        function                                            \
    }

static const char is_mutable;

static const vh_op ops[] = {
    VERSIONS("HashTable", "-> ", "", SHARING, MAKES_TABLE),
    VERSIONS("MutableHashTable", "-> ", "", SHARING, MAKES_TABLE, &is_mutable),
    VERSIONS("MutableHashTableOfTensors", "-> ", "", SHARING ", value_shape:shape=[]", MAKES_TABLE,
             &is_mutable),
    VERSIONS("InitializeTable", "", ", keys:Tkey, values:Tval ->", "Tkey:type, Tval:type",
             USES_TABLE(initialize)),
    VERSIONS(
        "InitializeTableFromTextFile", "", ", filename:string ->",
        "key_index:int, value_index:int, vocab_size:int=-1, delimiter:string=\"\\t\", offset:int=0",
        from_file, create_from_file, g_free),
    VERSIONS("LookupTableImport", "", ", keys:Tin, values:Tout ->", "Tin:type, Tout:type",
             USES_TABLE(import)),
    VERSIONS("LookupTableInsert", "", ", keys:Tin, values:Tout ->", "Tin:type, Tout:type",
             USES_TABLE(update)),
    VERSIONS("LookupTableFind", "", ", keys:Tin, default_value:Tout -> values:Tout",
             "Tin:type, Tout:type", USES_TABLE(find)),
    VERSIONS("LookupTableSize", "", " -> size:int64", "", USES_TABLE(size)),
    VERSIONS("LookupTableExport", "", " -> keys:Tkeys, values:Tvalues", "Tkeys:type, Tvalues:type",
             USES_TABLE(export)),
    {"LookupTableRemoveV2", "table_handle:resource, keys:Tin ->", "Tin:type", USES_TABLE(update),
     .flags = VH_OP_STATEFUL},
};
VH_OPS("Lookup tables", ops);
