#include "worker/client/table/handle.h"

#include <inttypes.h>

#include "common/box.h"
#include "common/clock.h"
#include "worker/client/variable/placement.h"

const vh_table_settings *vh_variable_table(const vh_variable *variable)
{
    return variable->table;
}

size_t vh_table_row_bytes(const vh_variable *table)
{
    return table->shape.dims[1] * vh_dtype_size(table->dtype);
}

static vh_status check_spec(const vh_client *client, const vh_variable_spec *spec)
{
    const vh_shape *shape = &spec->shape;
    VH_REQUIRE(shape->rank == 2 && shape->dims[0] == 0 && !vh_layout_is_given(&spec->layout));
    if (!vh_dtype_is(spec->dtype, VH_KIND_FLOAT))
        return vh_fail(VH_INVALID_ARGUMENT, "a table holds a floating type, not %s",
                       vh_dtype_name(spec->dtype));
    if (shape->dims[1] < 1 || shape->dims[1] > VH_MAX_TABLE_DIM)
        return vh_fail(shape->dims[1] < 1 ? VH_INVALID_ARGUMENT : VH_LIMIT,
                       "a table's dim is from 1 to %d, not %" PRId64, VH_MAX_TABLE_DIM,
                       shape->dims[1]);
    VH_TRY(vh_table_settings_check(spec->table));
    if (spec->table->max_rows && spec->table->max_rows < client->shard_count)
        return vh_fail(VH_INVALID_ARGUMENT, "max_rows must allow a row on each of the %d servers",
                       client->shard_count);
    return VH_OK;
}

vh_status vh_table_plan(vh_client *client, const vh_variable_spec *spec, vh_variable **out)
{
    VH_TRY(check_spec(client, spec));
    if (spec->optimizer)
        VH_TRY(vh_optimizer_check(spec->optimizer, spec->dtype));
    *out = vh_variable_alloc(client, spec->name, spec->dtype, &spec->shape, client->shard_count);
    (*out)->table = g_memdup2(spec->table, sizeof *spec->table);
    vh_variable_set_id(*out, vh_variable_new_id(client));
    if (spec->optimizer && spec->optimizer->kind)
        (*out)->optimizer = *spec->optimizer;
    vh_box whole = vh_box_whole(&spec->shape);
    for (int shard = 0; shard < client->shard_count; shard++)
        vh_variable_set_slice(*out, shard, &whole, shard);
    return VH_OK;
}

vh_status vh_table_read_settings(vh_variable *variable, const char *json)
{
    vh_table_settings settings;
    VH_TRY(vh_table_settings_from_json(json, &settings));
    VH_REQUIRE(variable->slice_count == variable->client->shard_count);
    VH_TRY(check_spec(variable->client, &(vh_variable_spec){.dtype = variable->dtype,
                                                            .shape = variable->shape,
                                                            .table = &settings}));
    variable->table = g_memdup2(&settings, sizeof settings);
    return VH_OK;
}

void vh_table_describe_stage(vh_arena *arena, const vh_variable *table, int shard, vh_wire_op *op)
{
    int64_t cap = table->table->max_rows;
    op->table = vh_proto_new(arena, &vh__stored__table__descriptor);
    op->table->settings = vh_table_settings_text(arena, table->table);
    op->table->optimizer = vh_optimizer_text(arena, &table->optimizer);
    op->table->family = table->id;
    op->table->row_cap = cap / table->slice_count + (shard < cap % table->slice_count);
}

vh_status vh_table_match(const vh_variable *stored, const vh_variable *wanted)
{
    if (!stored->table != !wanted->table)
        return vh_fail(VH_MISMATCH, "it is %s table", stored->table ? "a" : "not a");
    if (!stored->table)
        return VH_OK;
    if (stored->shape.dims[1] != wanted->shape.dims[1])
        return vh_fail(VH_MISMATCH, "its dim is %" PRId64 ", not %" PRId64, stored->shape.dims[1],
                       wanted->shape.dims[1]);
    return vh_table_settings_compare(stored->table, wanted->table);
}

vh_status vh_variable_check_is_table(const vh_variable *variable)
{
    VH_REQUIRE(variable);
    return variable->table
               ? VH_OK
               : vh_fail(VH_INVALID_ARGUMENT, "variable '%s' is no table", variable->name);
}

vh_status vh_variable_check_not_table(const vh_variable *variable, const char *doing)
{
    if (variable->table)
        return vh_fail(VH_INVALID_ARGUMENT, "'%s' is a table, and cannot %s", variable->name,
                       doing);
    return VH_OK;
}

/* Seconds since 1970. It follows the client's own clock, so that it never jumps. */
static double calendar_time(const vh_client *client)
{
    static gsize known;
    static double offset;
    if (g_once_init_enter(&known)) {
        offset = (double)g_get_real_time() * 1e-6 - vh_now();
        g_once_init_leave(&known, 1);
    }
    return offset + vh_client_now(client);
}

vh_status vh_table_add_change(vh_batch *batch, Vh__Wire__Op__Kind kind, const vh_variable *table,
                              int shard, const int64_t *ids, size_t count, vh_wire_op **out)
{
    vh_wire_op *op = *out = vh_batch_change(batch, kind, table, shard, 0);
    op->by_rows = true;
    op->id_count = count;
    /* The time travels with the write, so that a replay expires the same rows. */
    if (table->table->expire_after_seconds > 0)
        op->time = calendar_time(batch->client);
    return vh_payload_copy(&batch->shards[shard].changes.payload, ids, count * sizeof *ids);
}
