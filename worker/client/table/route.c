#include "worker/client/table/route.h"

#include <inttypes.h>

#include "common/distinct.h"
#include "common/ids.h"

/* Bags travel in one piece, so larger calls send rows, which can be cut. */
#define MOST_POOLED_BYTES ((size_t)16 << 20)

vh_status vh_route_allocate(vh_route *route, size_t count, size_t item_size, void *out)
{
    vh_tensor *bytes;
    VH_TRY(vh_tensor_zeros(VH_UINT8, VH_SHAPE((int64_t)(count * item_size)), &bytes));
    g_ptr_array_add(route->memory, bytes);
    *(void **)out = vh_tensor_data(bytes);
    return VH_OK;
}

static vh_status copy_integers(vh_route *route, const vh_tensor *tensor, const char *what,
                               int64_t **out)
{
    VH_REQUIRE(tensor);
    vh_dtype dtype = vh_tensor_dtype(tensor);
    int64_t count = vh_tensor_count(tensor);
    if (dtype != VH_INT32 && dtype != VH_INT64)
        return vh_fail(VH_INVALID_ARGUMENT, "%s must be int32 or int64, not %s", what,
                       vh_dtype_name(dtype));
    if (count > VH_MAX_IDS)
        return vh_fail(VH_LIMIT, "one call takes at most %" PRId64 " %s", VH_MAX_IDS, what);
    VH_TRY(vh_route_allocate(route, count, sizeof **out, out));
    const int32_t *narrow = vh_tensor_data(tensor);
    for (int64_t i = 0; dtype == VH_INT32 && i < count; i++)
        (*out)[i] = narrow[i];
    if (dtype == VH_INT64)
        memcpy(*out, vh_tensor_data(tensor), count * sizeof **out);
    return VH_OK;
}

/* Keeps the order within each shard. */
static vh_status sort_by_shard(vh_route *route, size_t distinct)
{
    int shards = route->table->slice_count;
    route->starts[shards] = distinct;
    if (shards == 1)
        return VH_OK;
    const int64_t *unsorted = route->ids;
    uint32_t *moved;
    VH_TRY(vh_route_allocate(route, distinct, sizeof *moved, &moved));
    VH_TRY(vh_route_allocate(route, distinct, sizeof *route->ids, &route->ids));
    g_autofree size_t *next = g_new0(size_t, shards);
    for (size_t i = 0; i < distinct; i++)
        next[moved[i] = vh_id_shard(unsorted[i], shards)]++;
    for (int shard = 0; shard < shards; shard++) {
        route->starts[shard + 1] = route->starts[shard] + next[shard];
        next[shard] = route->starts[shard];
    }
    for (size_t i = 0; i < distinct; i++) {
        moved[i] = next[moved[i]]++;
        route->ids[moved[i]] = unsorted[i];
    }
    for (size_t i = 0; i < route->count; i++)
        route->places[i] = moved[route->places[i]];
    return VH_OK;
}

static vh_status take_weights(vh_route *route, const vh_tensor *weights)
{
    vh_dtype dtype = route->table->dtype;
    if (vh_tensor_dtype(weights) != dtype ||
        !vh_shape_equal(vh_tensor_shape(weights), VH_SHAPE((int64_t)route->count)))
        return vh_fail(VH_INVALID_ARGUMENT, "weights must be one %s for each of the %zu ids",
                       vh_dtype_name(dtype), route->count);
    g_autoptr(vh_tensor) wide = NULL;
    void *copy;
    VH_TRY(vh_floats_convert(weights, vh_summing_dtype(dtype), &wide));
    VH_TRY(vh_route_allocate(route, vh_tensor_bytes(wide), 1, &copy));
    route->links.weights = memcpy(copy, vh_tensor_data(wide), vh_tensor_bytes(wide));
    return VH_OK;
}

static vh_status take_bags(vh_route *route, const vh_bags *bags)
{
    int64_t *offsets, count = (int64_t)route->count;
    uint32_t *numbers;
    VH_REQUIRE(bags->pooling == VH_POOL_SUM || bags->pooling == VH_POOL_MEAN);
    VH_TRY(copy_integers(route, bags->offsets, "offsets", &offsets));
    if (route->shape.rank != 2 || vh_tensor_shape(bags->offsets)->rank != 1)
        return vh_fail(VH_INVALID_ARGUMENT, "the ids and offsets of bags must be vectors");
    route->has_bags = true;
    route->pooling = bags->pooling;
    route->bag_count = route->shape.dims[0] = vh_tensor_count(bags->offsets);
    if (route->bag_count ? offsets[0] != 0 : count > 0)
        return vh_fail(VH_INVALID_ARGUMENT, "offsets must start with 0");
    VH_TRY(vh_route_allocate(route, route->bag_count, sizeof(uint32_t), &route->bag_sizes));
    VH_TRY(vh_route_allocate(route, count, sizeof *numbers, &numbers));
    for (size_t bag = 0; bag < route->bag_count; bag++) {
        int64_t end = bag + 1 < route->bag_count ? offsets[bag + 1] : count;
        if (end < offsets[bag] || end > count)
            return vh_fail(VH_INVALID_ARGUMENT,
                           "offsets must rise from 0 to at most the number of ids, %" PRId64
                           ", but %" PRId64 " follows %" PRId64,
                           count, end, offsets[bag]);
        route->bag_sizes[bag] = end - offsets[bag];
        for (int64_t i = offsets[bag]; i < end; i++)
            numbers[i] = bag;
    }
    route->links = (vh_links){count, route->places, numbers};
    return bags->weights ? take_weights(route, bags->weights) : VH_OK;
}

static vh_status take_ids(vh_route *route, const vh_tensor *ids, bool keeps_repeats)
{
    const vh_variable *table = route->table;
    if (!ids)
        return vh_fail(VH_INVALID_ARGUMENT, "its rows can be reached only by their ids");
    VH_TRY(copy_integers(route, ids, "ids", &route->ids));
    route->shape = *vh_tensor_shape(ids);
    if (route->shape.rank == VH_MAX_RANK)
        return vh_fail(VH_LIMIT, "ids have at most %d dimensions", VH_MAX_RANK - 1);
    route->shape.dims[route->shape.rank++] = table->shape.dims[1];
    size_t distinct = route->count = vh_tensor_count(ids);
    VH_TRY(vh_route_allocate(route, route->count, sizeof *route->places, &route->places));
    VH_TRY(vh_route_allocate(route, table->slice_count + 1, sizeof *route->starts, &route->starts));
    for (size_t i = 0; keeps_repeats && i < route->count; i++)
        route->places[i] = i;
    if (!keeps_repeats)
        VH_TRY(vh_ids_make_distinct(route->ids, route->count, route->places, &distinct));
    return sort_by_shard(route, distinct);
}

vh_status vh_route_init(vh_route *route, const vh_variable *table, const vh_tensor *ids,
                        const vh_bags *bags, bool keeps_repeats)
{
    *route =
        (vh_route){table, .memory = g_ptr_array_new_with_free_func((GDestroyNotify)vh_tensor_free)};
    VH_TRY(vh_context(take_ids(route, ids, keeps_repeats), "table '%s'", table->name));
    return bags ? vh_context(take_bags(route, bags), "table '%s'", table->name) : VH_OK;
}

void vh_route_clear(vh_route *route)
{
    g_clear_pointer(&route->memory, g_ptr_array_unref);
}

static size_t weight_size(const vh_route *route)
{
    return route->links.weights ? vh_dtype_size(vh_summing_dtype(route->table->dtype)) : 0;
}

bool vh_route_bags_are_smaller(const vh_route *route)
{
    const vh_variable *table = route->table;
    size_t bag_bytes = table->shape.dims[1] * vh_dtype_size(vh_summing_dtype(table->dtype));
    size_t as_rows = vh_route_distinct(route) * vh_table_row_bytes(table);
    size_t as_bags = route->bag_count * table->slice_count * bag_bytes +
                     route->count * (2 * sizeof(uint32_t) + weight_size(route));
    return route->has_bags && as_bags < as_rows && as_rows / table->slice_count < MOST_POOLED_BYTES;
}

vh_status vh_route_add_links(const vh_route *route, int shard, vh_arena *arena, vh_wire_op *op,
                             vh_payload *payload)
{
    const vh_links *links = &route->links;
    uint32_t first = route->starts[shard], share = vh_route_share(route, shard), *rows, *bags;
    size_t count = 0, size = weight_size(route);
    char *weights;
    for (size_t i = 0; i < links->count; i++)
        count += links->rows[i] - first < share;
    op->bags = vh_proto_new(arena, &vh__stored__bags__descriptor);
    op->bags->count = route->bag_count;
    op->bags->link_count = count;
    op->bags->weighted = size > 0;
    VH_TRY(vh_payload_reserve(payload, count * sizeof *rows, (char **)&rows));
    VH_TRY(vh_payload_reserve(payload, count * sizeof *bags, (char **)&bags));
    VH_TRY(vh_payload_reserve(payload, count * size, &weights));
    /* Every link is written, and only the shard's are kept, which needs no guess at a branch. */
    for (size_t i = 0, kept = 0; kept < count; kept += links->rows[i++] - first < share) {
        rows[kept] = links->rows[i] - first;
        bags[kept] = links->bags[i];
        if (size > 0)
            memcpy(weights + kept * size, (const char *)links->weights + i * size, size);
    }
    return VH_OK;
}

void vh_route_take_means(const vh_route *route, vh_tensor *bags)
{
    size_t dim = route->table->shape.dims[1];
    for (size_t bag = 0; route->pooling == VH_POOL_MEAN && bag < route->bag_count; bag++) {
        if (route->bag_sizes[bag] > 1)
            vh_floats_divide(bags, bag * dim, dim, route->bag_sizes[bag]);
    }
}
