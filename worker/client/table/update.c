#include "worker/client/table/update.h"

#include "worker/client/link/turn.h"
#include "worker/client/table/route.h"
#include "worker/client/variable/operand.h"

/* The operand with a row for each id that is sent. Repeats are summed, or the last is taken. */
static vh_status merge_rows(vh_route *route, const vh_update *update, vh_tensor **out)
{
    const vh_variable *table = route->table;
    size_t dim = table->shape.dims[1], size = vh_table_row_bytes(table), stride = size;
    char *given = vh_tensor_data(update->operand);
    bool *written;
    if (vh_tensor_shape(update->operand)->rank == 0) {
        size_t element_size = vh_dtype_size(table->dtype);
        VH_TRY(vh_route_allocate(route, size, 1, &given));
        for (size_t i = 0; i < dim; i++)
            memcpy(given + i * element_size, vh_tensor_data(update->operand), element_size);
        stride = 0;
    }
    VH_TRY(vh_route_allocate(route, vh_route_distinct(route), sizeof *written, &written));
    VH_TRY(vh_tensor_new(table->dtype, VH_SHAPE((int64_t)vh_route_distinct(route), (int64_t)dim),
                         out));
    char *rows = vh_tensor_data(*out);
    for (size_t i = 0; i < route->count; i++, given += stride) {
        uint32_t place = route->places[i];
        if (written[place])
            vh_floats_add(table->dtype, dim, rows + place * size, given);
        else
            memcpy(rows + place * size, given, size);
        written[place] = update->rule == VH_PUSH;
    }
    return VH_OK;
}

/* The gradient of each bag's sum, in the summing type and in memory of its own. */
static vh_status weigh_bags(const vh_route *route, const vh_tensor *gradient, vh_tensor **out)
{
    vh_dtype wide = vh_summing_dtype(route->table->dtype);
    VH_TRY(wide == route->table->dtype
               ? vh_tensor_from(wide, &route->shape, vh_tensor_data(gradient), out)
               : vh_floats_convert(gradient, wide, out));
    vh_route_take_means(route, *out);
    return VH_OK;
}

static vh_status add_rows(vh_batch *batch, const vh_route *route, int shard, vh_wire_op *op,
                          const vh_tensor *rows)
{
    int64_t dim = route->table->shape.dims[1];
    g_autoptr(vh_tensor) share = NULL;
    VH_TRY(vh_tensor_view(rows, (int64_t)route->starts[shard] * dim,
                          VH_SHAPE((int64_t)op->id_count, dim), &share));
    vh_selection all = vh_select_box(NULL, route->table->dtype, vh_tensor_shape(share), NULL);
    bool shared = batch->shares;
    batch->shares = true; /* The rows are this call's own. */
    vh_status status = vh_batch_add_operand(batch, route->table, shard, op, share, &all);
    batch->shares = shared;
    return status;
}

static vh_status add_bags(vh_batch *batch, const vh_route *route, int shard, vh_wire_op *op,
                          const vh_tensor *bags)
{
    vh_draft *draft = &batch->shards[shard].changes;
    VH_TRY(vh_route_add_links(route, shard, draft->arena, op, &draft->payload));
    return vh_payload_copy(&draft->payload, vh_tensor_data(bags), vh_tensor_bytes(bags));
}

static vh_status check_update(const vh_update *update)
{
    const vh_variable *table = update->variables[0];
    VH_REQUIRE(!update->variables[1] && (!update->bags || update->rule == VH_PUSH));
    if (update->rule > VH_PUSH)
        return vh_variable_check_not_table(table, "take programs or TensorFlow's apply ops");
    return VH_OK;
}

vh_status vh_table_add_update(vh_batch *batch, const vh_update *update)
{
    const vh_variable *table = update->variables[0];
    g_auto(vh_route) route = {0};
    g_autoptr(vh_tensor) bags = NULL;
    g_autoptr(vh_tensor) rows = NULL;
    VH_TRY(check_update(update));
    VH_TRY(vh_route_init(&route, table, update->ids, update->bags,
                         update->rule != VH_PUSH && update->rule != VH_ASSIGN));
    bool scalar = vh_tensor_shape(update->operand)->rank == 0 && !update->bags;
    VH_TRY(vh_variable_check_value(table, update->operand, scalar ? NULL : &route.shape));
    VH_TRY(update->bags ? weigh_bags(&route, update->operand, &bags)
                        : merge_rows(&route, update, &rows));
    /* Servers average rows, not bags. */
    if (bags && (batch->averaged || !vh_route_bags_are_smaller(&route)))
        VH_TRY(vh_links_spread(&route.links, bags, table->dtype, vh_route_distinct(&route), &rows));

    for (int shard = 0; shard < table->slice_count; shard++) {
        vh_wire_op *op;
        /* Every shard gets every push, so that all count the same steps. */
        if (vh_route_share(&route, shard) == 0 && update->rule != VH_PUSH)
            continue;
        VH_TRY(vh_table_add_change(batch, VH_WIRE_OP(UPDATE), table, shard,
                                   route.ids + route.starts[shard], vh_route_share(&route, shard),
                                   &op));
        op->rule = update->rule;
        op->n_scalars = update->scalar_count;
        op->scalars = vh_arena_copy(vh_batch_arena(batch, shard), update->scalars,
                                    op->n_scalars * sizeof(double));
        VH_TRY(rows ? add_rows(batch, &route, shard, op, rows)
                    : add_bags(batch, &route, shard, op, bags));
    }
    return VH_OK;
}

vh_status vh_table_remove(const vh_variable *table, const vh_tensor *ids, unsigned flags)
{
    g_auto(vh_route) route = {0};
    VH_TRY(vh_variable_check_is_table(table));
    VH_TRY(vh_variable_check_writable(table, table->client));
    VH_TRY(vh_route_init(&route, table, ids, NULL, false));
    VH_TAKE_TURN_AT_ONCE(table->client);
    g_autoptr(vh_batch) batch = vh_batch_new(table->client, 0);
    for (int shard = 0; shard < table->slice_count; shard++) {
        if (vh_route_share(&route, shard) > 0)
            VH_TRY(vh_table_add_change(batch, VH_WIRE_OP(REMOVE), table, shard,
                                       route.ids + route.starts[shard],
                                       vh_route_share(&route, shard), &(vh_wire_op *){NULL}));
    }
    return vh_batch_apply(batch, flags);
}
