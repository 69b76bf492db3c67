/* A call's ids, sorted by shard and without repeats, and the bags that they are in. */
#pragma once

#include "common/pooling.h"
#include "worker/client/table/handle.h"

typedef struct vh_route {
    const vh_variable *table;
    vh_shape shape;   /**< Of a tensor with a row for each id as given or, with bags, each bag. */
    size_t count;     /**< Of the ids as given. */
    uint32_t *places; /**< For each of those, its place in `ids`. */
    int64_t *ids;
    size_t *starts; /**< Where each shard's ids start, and then their end. */

    /* With bags. */
    bool has_bags;
    vh_pooling pooling;
    size_t bag_count;
    uint32_t *bag_sizes;
    vh_links links;

    GPtrArray *memory;
} vh_route;

/** Checks and copies. `bags` may be NULL. With `keeps_repeats`, every id as given is sent. */
VH_NODISCARD vh_status vh_route_init(vh_route *route, const vh_variable *table,
                                     const vh_tensor *ids, const vh_bags *bags, bool keeps_repeats);
void vh_route_clear(vh_route *route);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(vh_route, vh_route_clear)

/** Zeros that last as long as the route. */
VH_NODISCARD vh_status vh_route_allocate(vh_route *route, size_t count, size_t item_size,
                                         void *out);

static inline size_t vh_route_distinct(const vh_route *route)
{
    return route->starts[route->table->slice_count];
}

static inline size_t vh_route_share(const vh_route *route, int shard)
{
    return route->starts[shard + 1] - route->starts[shard];
}

/** Whether sending every server the bags takes fewer bytes than sending each its rows. */
bool vh_route_bags_are_smaller(const vh_route *route);

/** Gives `op` the links of one shard's ids. */
VH_NODISCARD vh_status vh_route_add_links(const vh_route *route, int shard, vh_arena *arena,
                                          vh_wire_op *op, vh_payload *payload);

/** Divides each bag's row, of the summing type, by its size, if the pooling is a mean. */
void vh_route_take_means(const vh_route *route, vh_tensor *bags);
