#include "worker/client/checkpoint/manifest.h"

#include <stdlib.h>
#include <string.h>

#include "common/formats/array.h"
#include "worker/client/checkpoint/columns.h"

#define VERSION 1
#define MAX_RECORD_BYTES ((size_t)16 << 20)
#define DEFINITION_FIELDS "{s:s,s:s,s:s,s:s,s:b,s:b,s:i,s:i}"

#define damaged() vh_fail(VH_CORRUPT, "its manifest is damaged")

json_t *vh_manifest_new(void)
{
    return json_pack("{s:i,s:{},s:{},s:{}}", "version", VERSION, "variables", "progress",
                     "records");
}

vh_status vh_manifest_parse(const char *text, json_t **out)
{
    if (!text) {
        *out = vh_manifest_new();
        return VH_OK;
    }
    VH_TRY(vh_context(vh_json_parse(text, strlen(text), 0, out), "its manifest"));
    json_int_t version = json_integer_value(json_object_get(*out, "version"));
    if (version > VERSION)
        return vh_fail(VH_UNSUPPORTED,
                       "its manifest has format version %lld, and varhold %s reads up to %d",
                       version, vh_version(), VERSION);
    return json_is_object(*out) ? VH_OK : damaged();
}

/* Takes over `text`. */
static json_t *from_text(char *text)
{
    json_t *value = json_loads(text, 0, NULL);
    free(text);
    return value;
}

static void describe_table(const vh_variable *table, json_t *described)
{
    vh_saved_columns columns = vh_columns_of(table);
    json_t *names = json_array();
    for (int i = 0; i < columns.count; i++)
        json_array_append_new(names, json_string(columns.items[i].name));
    json_object_set_new(described, "table",
                        from_text(vh_table_settings_to_json(vh_variable_table(table))));
    json_object_set_new(described, "columns", names);
}

static const char *or_empty(const char *text)
{
    return text ? text : "";
}

static json_t *from_definition(const vh_variable_def *def)
{
    return json_pack(DEFINITION_FIELDS, "variable_name", or_empty(def->variable_name),
                     "initial_value_name", or_empty(def->initial_value_name), "initializer_name",
                     or_empty(def->initializer_name), "snapshot_name", or_empty(def->snapshot_name),
                     "is_resource", def->is_resource, "trainable", def->trainable,
                     "synchronization", def->synchronization, "aggregation", def->aggregation);
}

json_t *vh_manifest_describe(const vh_variable *variable, const vh_variable_state *state,
                             const vh_box *slices, size_t slice_count)
{
    g_autoptr(json_t) described = json_object();
    if (state->optimizer.kind != VH_NO_OPTIMIZER) {
        json_object_set_new(described, "optimizer",
                            from_text(vh_optimizer_to_json(&state->optimizer)));
        json_object_set_new(described, "steps", json_integer((json_int_t)state->steps));
    }
    if (vh_variable_table(variable))
        describe_table(variable, described);
    if (vh_variable_definition(variable))
        json_object_set_new(described, "definition",
                            from_definition(vh_variable_definition(variable)));
    if (slice_count > 1) {
        json_t *boxes = json_array();
        for (const vh_box *box = slices; box < slices + slice_count; box++)
            json_array_append_new(boxes,
                                  json_pack("[oo]", vh_json_from_dims(box->size.rank, box->start),
                                            vh_json_from_dims(box->size.rank, box->size.dims)));
        json_object_set_new(described, "slices", boxes);
    }
    return json_object_size(described) > 0 ? g_steal_pointer(&described) : NULL;
}

static vh_status to_definition(json_t *value, vh_variable_def *out)
{
    int is_resource = 0, trainable = 0;
    if (json_unpack(value, DEFINITION_FIELDS, "variable_name", &out->variable_name,
                    "initial_value_name", &out->initial_value_name, "initializer_name",
                    &out->initializer_name, "snapshot_name", &out->snapshot_name, "is_resource",
                    &is_resource, "trainable", &trainable, "synchronization", &out->synchronization,
                    "aggregation", &out->aggregation) != 0)
        return damaged();
    out->is_resource = is_resource;
    out->trainable = trainable;
    return VH_OK;
}

static vh_status to_layout(vh_arena *arena, const json_t *boxes, vh_layout *out)
{
    size_t count = json_array_size(boxes);
    if (count > VH_MAX_PARTITIONS)
        return damaged();
    vh_box *slices = vh_arena_alloc(arena, count * sizeof *slices);
    for (size_t i = 0; i < count; i++) {
        const json_t *box = json_array_get(boxes, i);
        vh_shape start = {0};
        VH_TRY(vh_json_to_shape(json_array_get(box, 0), &start));
        VH_TRY(vh_json_to_shape(json_array_get(box, 1), &slices[i].size));
        memcpy(slices[i].start, start.dims, sizeof start.dims);
    }
    *out = (vh_layout){.partitions = (int)count, .slices = slices};
    return VH_OK;
}

vh_status vh_manifest_apply(vh_arena *arena, json_t *described, vh_variable_spec *spec)
{
    json_t *value = NULL;
    if ((value = json_object_get(described, "optimizer"))) {
        vh_optimizer *optimizer = vh_arena_alloc(arena, sizeof *optimizer);
        g_autofree char *text = json_dumps(value, JSON_ENCODE_ANY);
        VH_TRY(vh_optimizer_from_json(text, optimizer));
        spec->optimizer = optimizer;
        spec->steps = json_integer_value(json_object_get(described, "steps"));
    }
    if ((value = json_object_get(described, "table"))) {
        vh_table_settings *settings = vh_arena_alloc(arena, sizeof *settings);
        g_autofree char *text = json_dumps(value, JSON_ENCODE_ANY);
        VH_TRY(vh_table_settings_from_json(text, settings));
        spec->table = settings;
    }
    if ((value = json_object_get(described, "definition"))) {
        vh_variable_def *definition = vh_arena_alloc(arena, sizeof *definition);
        VH_TRY(to_definition(value, definition));
        spec->definition = definition;
    }
    if ((value = json_object_get(described, "slices")))
        VH_TRY(to_layout(arena, value, &spec->layout));
    return VH_OK;
}

bool vh_manifest_can_hold(const vh_variable *variable)
{
    if (vh_variable_optimizer_kind(variable) != VH_NO_OPTIMIZER || vh_variable_table(variable))
        return false;
    return vh_variable_dtype(variable) == VH_STRING
               ? vh_variable_shape(variable)->rank == 0
               : vh_variable_bytes(variable) <= MAX_RECORD_BYTES;
}

json_t *vh_manifest_from_record(const vh_tensor *value)
{
    vh_string bytes = {vh_tensor_data(value), vh_tensor_bytes(value)};
    if (vh_tensor_dtype(value) == VH_STRING)
        bytes = *(vh_string *)vh_tensor_data(value);
    const vh_shape *shape = vh_tensor_shape(value);
    return json_pack("{s:s,s:o,s:o}", "dtype", vh_dtype_name(vh_tensor_dtype(value)), "shape",
                     vh_json_from_dims(shape->rank, shape->dims), "base64",
                     vh_json_from_bytes(bytes.data, bytes.size));
}

vh_status vh_manifest_to_record(json_t *record, vh_tensor **out)
{
    const char *name = json_string_value(json_object_get(record, "dtype"));
    g_autoptr(GBytes) bytes = vh_json_to_bytes(json_object_get(record, "base64"));
    vh_dtype dtype = VH_NO_DTYPE;
    if (!name || !bytes || vh_dtype_parse(name, &dtype) != VH_OK)
        return damaged();
    vh_string data = {g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes)};
    if (dtype == VH_STRING)
        return vh_tensor_from(dtype, VH_SCALAR, &data, out);
    vh_item_layout layout = {.size = vh_dtype_size(dtype)};
    VH_TRY(vh_json_to_shape(json_object_get(record, "shape"), &layout.shape));
    VH_TRY(vh_items_check(&layout, data.size));
    return vh_tensor_from(dtype, &layout.shape, data.data, out);
}
