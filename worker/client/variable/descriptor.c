/* Handles to descriptors and back. */
#include "worker/client/variable/handle.h"

#include "common/box.h"
#include "worker/client/table/handle.h"

static Vh__Tf__VariableDef *describe_definition(vh_arena *arena, const vh_variable_def *definition)
{
    Vh__Tf__VariableDef *stored = vh_proto_new(arena, &vh__tf__variable_def__descriptor);
    stored->variable_name = (char *)definition->variable_name;
    stored->initial_value_name = (char *)definition->initial_value_name;
    stored->initializer_name = (char *)definition->initializer_name;
    stored->snapshot_name = (char *)definition->snapshot_name;
    stored->is_resource = definition->is_resource;
    stored->trainable = definition->trainable;
    stored->synchronization = definition->synchronization;
    stored->aggregation = definition->aggregation;
    return stored;
}

Vh__Stored__Descriptor *vh_variable_describe(vh_arena *arena, const vh_variable *variable)
{
    Vh__Stored__Descriptor *descriptor = vh_proto_new(arena, &vh__stored__descriptor__descriptor);
    size_t rank = variable->shape.rank;
    descriptor->name = variable->name;
    descriptor->id = variable->id;
    descriptor->dtype = variable->dtype;
    descriptor->n_dims = rank;
    descriptor->dims = (int64_t *)variable->shape.dims;
    descriptor->optimizer = vh_optimizer_text(arena, &variable->optimizer);
    descriptor->table = vh_table_settings_text(arena, variable->table);
    if (variable->definition)
        descriptor->definition = describe_definition(arena, variable->definition);
    for (int i = 0; i < variable->slice_count; i++) {
        Vh__Stored__Slice *slice = vh_proto_new(arena, &vh__stored__slice__descriptor);
        slice->shard = variable->slices[i].shard;
        slice->info = vh_proto_new(arena, &vh__tf__save_slice_info_def__descriptor);
        slice->info->n_var_offset = slice->info->n_var_shape = rank;
        slice->info->var_offset = variable->bounds + 2 * rank * i;
        slice->info->var_shape = slice->info->var_offset + rank;
        VH_WIRE_APPEND(arena, descriptor, slices, slice);
    }
    return descriptor;
}

static vh_status read_slice(vh_variable *variable, int index, const Vh__Stored__Slice *slice)
{
    const Vh__Tf__SaveSliceInfoDef *info = slice->info;
    vh_box box;
    VH_REQUIRE(info && info->n_var_offset == info->n_var_shape);
    VH_REQUIRE(slice->shard < (uint32_t)variable->client->shard_count);
    VH_TRY(vh_shape_set(&box.size, info->n_var_shape, info->var_shape));
    for (int i = 0; i < box.size.rank; i++)
        box.start[i] = info->var_offset[i];
    VH_TRY(vh_box_check(&box, &variable->shape));
    vh_variable_set_slice(variable, index, &box, (int)slice->shard);
    return VH_OK;
}

vh_status vh_variable_from_descriptor(vh_client *client, const Vh__Stored__Descriptor *descriptor,
                                      vh_variable **out)
{
    vh_shape shape = {0};
    VH_REQUIRE(vh_dtype_is(descriptor->dtype, VH_KINDS_STORABLE));
    VH_REQUIRE(descriptor->n_slices > 0 && descriptor->n_slices <= VH_MAX_PARTITIONS);
    VH_TRY(vh_shape_set(&shape, descriptor->n_dims, descriptor->dims));
    g_autoptr(vh_variable) variable = vh_variable_alloc(client, descriptor->name, descriptor->dtype,
                                                        &shape, (int)descriptor->n_slices);
    vh_variable_set_id(variable, descriptor->id);
    for (int i = 0; i < variable->slice_count; i++)
        VH_TRY(read_slice(variable, i, descriptor->slices[i]));
    if (*descriptor->optimizer)
        VH_TRY(vh_optimizer_from_json(descriptor->optimizer, &variable->optimizer));
    if (*descriptor->table)
        VH_TRY(vh_table_read_settings(variable, descriptor->table));
    const Vh__Tf__VariableDef *def = descriptor->definition;
    if (def)
        vh_variable_set_definition(variable,
                                   &(vh_variable_def){def->variable_name, def->initial_value_name,
                                                      def->initializer_name, def->snapshot_name,
                                                      def->is_resource, def->trainable,
                                                      def->synchronization, def->aggregation});
    *out = g_steal_pointer(&variable);
    return VH_OK;
}

vh_status vh_variable_parse(vh_client *client, ProtobufCBinaryData bytes, vh_variable **out)
{
    g_autoptr(vh_arena) arena = vh_arena_new();
    Vh__Stored__Descriptor *descriptor;
    VH_TRY(vh_proto_parse(arena, &vh__stored__descriptor__descriptor, bytes.data, bytes.len,
                          &descriptor));
    return vh_variable_from_descriptor(client, descriptor, out);
}

vh_status vh_variable_from_entry(vh_client *client, const vh_wire_entry *entry, vh_variable **out)
{
    VH_TRY(vh_context(vh_variable_parse(client, entry->value, out), "the entry '%s'", entry->name));
    (*out)->generation = entry->generation;
    return VH_OK;
}

static vh_status compare(const vh_variable *wanted, const vh_variable *stored)
{
    VH_TRY(vh_table_match(stored, wanted));
    if (stored->dtype != wanted->dtype)
        return vh_fail(VH_MISMATCH, "its dtype is %s, not %s", vh_dtype_name(stored->dtype),
                       vh_dtype_name(wanted->dtype));
    if (!vh_shape_equal(&stored->shape, &wanted->shape))
        return vh_fail(VH_MISMATCH, "its shape is %s, not %s", vh_shape_format(&stored->shape).text,
                       vh_shape_format(&wanted->shape).text);
    return wanted->optimizer.kind ? vh_optimizer_compare(&stored->optimizer, &wanted->optimizer)
                                  : VH_OK;
}

vh_status vh_variable_match(const vh_variable *wanted, const vh_variable *stored)
{
    if (compare(wanted, stored) == VH_OK)
        return VH_OK;
    return vh_fail(VH_MISMATCH,
                   "variable '%s' exists, and %s; use another name or scope, keep it "
                   "by looking it up, or delete it to replace it",
                   wanted->name, vh_last_error());
}

vh_status vh_variable_match_stored(const vh_variable *wanted, ProtobufCBinaryData descriptor)
{
    g_autoptr(vh_variable) stored = NULL;
    VH_TRY(vh_variable_parse(wanted->client, descriptor, &stored));
    return vh_variable_match(wanted, stored);
}
