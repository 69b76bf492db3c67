#include "worker/client/variable/placement.h"

#include <inttypes.h>

#include "common/box.h"
#include "worker/client/table/handle.h"

/* Smaller variables live on their name's shard, so that one server can create or delete them. */
#define AT_HOME_BELOW ((size_t)64 << 10)

/* Splitting spreads the load, but reading and assigning then take a cut or a transaction. */
#define SMALLEST_AUTOMATIC_SLICE ((size_t)8 << 20)

bool vh_layout_is_given(const vh_layout *layout)
{
    return layout->partitions > 0 || layout->beside;
}

bool vh_variable_lives_at_home(const vh_variable *variable)
{
    return variable->slice_count == 1 &&
           (vh_variable_bytes(variable) < AT_HOME_BELOW || variable->client->shard_count == 1);
}

static bool has_row_slot(const vh_optimizer *optimizer)
{
    vh_slot slots[VH_MAX_SLOTS];
    int count = optimizer && optimizer->kind ? vh_optimizer_slots(optimizer, slots) : 0;
    return count > 0 && slots[count - 1].per_row;
}

/* Along the first axis that has enough to cut, since that keeps rows whole wherever it can. */
static vh_layout automatic_layout(const vh_client *client, const vh_variable_spec *spec)
{
    size_t bytes = vh_shape_count(&spec->shape) * vh_dtype_size(spec->dtype);
    int count = (int)MIN(bytes / SMALLEST_AUTOMATIC_SLICE, (size_t)client->shard_count);
    int axes = has_row_slot(spec->optimizer) ? 1 : spec->shape.rank;
    for (int axis = 0; count > 1 && axis < axes; axis++) {
        if (spec->shape.dims[axis] >= count)
            return (vh_layout){count, axis};
    }
    return (vh_layout){1};
}

static vh_status check_layout(const vh_client *client, vh_layout *layout, const vh_shape *shape)
{
    if (layout->beside) {
        VH_REQUIRE(layout->beside->client == client &&
                   vh_shape_equal(&layout->beside->shape, shape));
        layout->partitions = layout->beside->slice_count;
        return VH_OK;
    }
    if (layout->partitions < 1 || layout->partitions > VH_MAX_PARTITIONS)
        return vh_fail(layout->partitions < 1 ? VH_INVALID_ARGUMENT : VH_LIMIT,
                       "a variable has 1 to %d partitions, not %d", VH_MAX_PARTITIONS,
                       layout->partitions);
    if (layout->slices)
        return vh_boxes_check_cover(layout->slices, layout->partitions, shape);
    if (layout->partitions == 1)
        return VH_OK;
    int axis = layout->axis < 0 ? layout->axis + shape->rank : layout->axis;
    if (axis < 0 || axis >= shape->rank || shape->dims[axis] < layout->partitions)
        return vh_fail(VH_INVALID_ARGUMENT, "the shape %s cannot be cut into %d along axis %d",
                       vh_shape_format(shape).text, layout->partitions, layout->axis);
    layout->axis = axis;
    return VH_OK;
}

/* Like TensorFlow's partitioners, it makes the first slices the larger. */
static vh_box slice_box(const vh_layout *layout, const vh_shape *shape, int slice)
{
    if (layout->beside)
        return vh_variable_slice_box(layout->beside, slice);
    vh_box box = vh_box_whole(shape);
    if (layout->partitions == 1)
        return box;
    if (layout->slices)
        return layout->slices[slice];
    int64_t size = shape->dims[layout->axis] / layout->partitions;
    int64_t larger = shape->dims[layout->axis] % layout->partitions;
    box.start[layout->axis] = slice * size + MIN(slice, larger);
    box.size.dims[layout->axis] = size + (slice < larger);
    return box;
}

/* The emptiest of the shards that have the fewest slices of this variable. */
static int choose_shard(const vh_client *client, int *slices_held)
{
    int best = 0;
    for (int i = 1; i < client->shard_count; i++) {
        if (slices_held[i] != slices_held[best]
                ? slices_held[i] < slices_held[best]
                : client->shards[i]->stored_bytes < client->shards[best]->stored_bytes)
            best = i;
    }
    slices_held[best]++;
    return best;
}

static vh_status place(vh_variable *variable, const vh_layout *layout)
{
    vh_client *client = variable->client;
    g_autofree int *slices_held = g_new0(int, client->shard_count);
    bool at_home = vh_variable_lives_at_home(variable);
    for (int i = 0; i < variable->slice_count; i++) {
        vh_box box = slice_box(layout, &variable->shape, i);
        int shard = layout->beside ? layout->beside->slices[i].shard
                    : at_home      ? vh_home_shard(client, variable->name)
                                   : choose_shard(client, slices_held);
        vh_variable_set_slice(variable, i, &box, shard);
        vh_shape whole_rows = variable->shape;
        whole_rows.dims[0] = box.size.dims[0];
        if (has_row_slot(&variable->optimizer) &&
            (!box.size.rank || !vh_shape_equal(&box.size, &whole_rows)))
            return vh_fail(VH_INVALID_ARGUMENT,
                           "its optimizer needs rows, each whole on one server");
    }
    return VH_OK;
}

static vh_status plan(vh_client *client, const vh_variable_spec *spec, vh_variable **out)
{
    vh_shape shape = {0};
    if (!vh_dtype_is(spec->dtype, VH_KINDS_STORABLE))
        return vh_fail(VH_INVALID_ARGUMENT, "element type %d (%s) cannot be stored", spec->dtype,
                       vh_dtype_name(spec->dtype));
    VH_TRY(vh_shape_set(&shape, spec->shape.rank, spec->shape.dims));
    bool optimized = spec->optimizer && spec->optimizer->kind;
    if (optimized)
        VH_TRY(vh_optimizer_check(spec->optimizer, spec->dtype));
    vh_layout layout = spec->layout.partitions || spec->layout.beside
                           ? spec->layout
                           : automatic_layout(client, spec);
    VH_TRY(check_layout(client, &layout, &shape));

    g_autoptr(vh_variable) variable =
        vh_variable_alloc(client, spec->name, spec->dtype, &shape, layout.partitions);
    vh_variable_set_id(variable, vh_variable_new_id(client));
    vh_variable_set_definition(variable, spec->definition);
    if (optimized)
        variable->optimizer = *spec->optimizer;
    VH_TRY(place(variable, &layout));
    *out = g_steal_pointer(&variable);
    return VH_OK;
}

vh_status vh_variable_plan(vh_client *client, const vh_variable_spec *spec, vh_variable **out)
{
    VH_REQUIRE(spec);
    VH_TRY(vh_name_check(spec->name, "variable"));
    if (spec->table)
        return vh_context(vh_table_plan(client, spec, out), "table '%s'", spec->name);
    return vh_context(plan(client, spec, out), "variable '%s'", spec->name);
}
