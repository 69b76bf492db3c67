#include "paramserver/table/table.h"

#include <math.h>
#include <string.h>

#include "paramserver/rules/first_value.h"
#include "paramserver/table/expiry.h"
#include "paramserver/table/roster.h"

static vh_status lay_out(vh_shard_table *table)
{
    vh_row_layout *layout = &table->layout;
    size_t element_size = vh_dtype_size(layout->dtype), *offsets = layout->offsets;
    vh_slot slots[VH_MAX_SLOTS];
    int count = vh_optimizer_slots(&table->optimizer, slots);
    layout->plane_count = 1 + count;
    offsets[1] = layout->dim * element_size;
    for (int i = 0; i < count; i++)
        offsets[i + 2] = offsets[i + 1] + (slots[i].per_row ? element_size : offsets[1]);

    VH_TRY(vh_span_new(offsets[1 + count] - offsets[1], &table->fresh_slots));
    for (int i = 0; i < count; i++) {
        for (size_t at = offsets[i + 1]; at < offsets[i + 2]; at += element_size)
            vh_formula_set_element(layout->dtype, slots[i].initial_value,
                                   table->fresh_slots.data + at - offsets[1]);
    }
    return VH_OK;
}

vh_status vh_shard_table_new(vh_depot *depot, const vh_value *value,
                             const Vh__Stored__Table *record, vh_shard_table **out)
{
    const vh_shape *shape = &value->shape;
    VH_REQUIRE(vh_dtype_is(value->dtype, VH_KIND_FLOAT) && shape->rank == 2 && shape->dims[0] == 0);
    VH_REQUIRE(shape->dims[1] > 0 && shape->dims[1] <= VH_MAX_TABLE_DIM);
    g_autoptr(vh_shard_table) table = g_new(vh_shard_table, 1);
    *table = (vh_shard_table){.owners = 1,
                              .layout = {value->dtype, shape->dims[1]},
                              .row_cap = record->row_cap,
                              .is_copy = record->is_copy,
                              .clock = record->clock,
                              .time = record->time,
                              .time_heard = INFINITY};
    VH_TRY(vh_table_settings_from_json(record->settings, &table->settings));
    if (*record->optimizer)
        VH_TRY(vh_optimizer_from_json(record->optimizer, &table->optimizer));
    VH_TRY(lay_out(table));
    table->lifetime = table->is_copy ? INT32_MAX : vh_expiry_lifetime(&table->settings);

    vh_geometry rows =
        vh_geometry_for(record->family, table->layout.offsets[table->layout.plane_count],
                        vh_dtype_size(value->dtype));
    vh_geometry candidates = vh_geometry_for(record->family, sizeof(uint32_t), sizeof(uint32_t));
    table->sets[VH_ROWS] = vh_row_set_new(depot, &rows);
    table->sets[VH_CANDIDATES] = vh_row_set_new(depot, &candidates);
    *out = g_steal_pointer(&table);
    return VH_OK;
}

void vh_shard_table_free(vh_shard_table *table)
{
    if (!table || --table->owners > 0)
        return;
    for (int i = 0; i < VH_SET_COUNT; i++)
        vh_row_set_free(table->sets[i]);
    vh_span_clear(&table->fresh_slots);
    g_free(table);
}

vh_shard_table *vh_shard_table_copy(const vh_shard_table *table, double now)
{
    if (!table)
        return NULL;
    vh_shard_table *copy = g_memdup2(table, sizeof *table);
    copy->fresh_slots = vh_span_share(&table->fresh_slots, 0, table->fresh_slots.size);
    copy->owners = 1;
    copy->is_copy = true;
    copy->clock = vh_expiry_clock(table, now);
    copy->lifetime = INT32_MAX;
    for (int i = 0; i < VH_SET_COUNT; i++)
        copy->sets[i] = vh_row_set_copy(table->sets[i], copy->clock, table->lifetime);
    return copy;
}

vh_shard_table *vh_shard_table_pin(vh_shard_table *table, double now)
{
    if (!table || !table->is_copy)
        return vh_shard_table_copy(table, now);
    table->owners++;
    return table;
}

void vh_shard_table_store_as(vh_shard_table *table, uint64_t record_number, bool is_new)
{
    for (int i = 0; i < VH_SET_COUNT; i++)
        vh_roster_start(table->sets[i], record_number, i, is_new);
}

size_t vh_shard_table_row_cost(const vh_shard_table *table)
{
    const vh_geometry *geometry = &table->sets[VH_ROWS]->geometry;
    return geometry->bytes / geometry->capacity;
}

void vh_shard_table_start_row(const vh_shard_table *table, int64_t id, char *row)
{
    vh_first_value(&table->settings, id, table->layout.dtype, table->layout.dim, row);
    memcpy(row + table->layout.offsets[1], table->fresh_slots.data, table->fresh_slots.size);
}
