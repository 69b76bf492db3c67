#include "worker/client/table/gather.h"

#include "common/bfloat16.h"
#include "worker/client/link/query.h"
#include "worker/client/table/route.h"

#define QUERY_BYTES ((size_t)4 << 20)
#define QUERIES_IN_FLIGHT 3

/* The rows that one write's sights can make, which a server holds until they are on disk. */
#define SEEN_BYTES ((size_t)4 << 20)

typedef struct {
    vh_route route;
    bool sees, pooled_by_servers, rounded;
    vh_tensor *value;
    vh_tensor *fetched; /* A row for each distinct id, or each shard's sums of the bags. */
} gather;

/* What one op fetches. */
typedef struct {
    const gather *gather;
    size_t first, count; /* Of the route's ids. */
    char *target;
    size_t bytes;
} piece;

/* What one server sends. */
typedef struct {
    piece *pieces;
    size_t n_pieces, bytes;
    size_t asked, delivered;
    GQueue queries;
} stream;

struct vh_gathers {
    vh_client *client;
    vh_arena *arena;
    gather **items;
    size_t n_items;
    stream *streams; /* By shard. */
    bool done;
};

static void add_piece(vh_gathers *all, int shard, piece added)
{
    VH_WIRE_APPEND(all->arena, &all->streams[shard], pieces, added);
    all->streams[shard].bytes += added.bytes;
}

static vh_status plan_sums(vh_gathers *all, gather *g)
{
    const vh_route *route = &g->route;
    int shards = all->client->shard_count;
    VH_TRY(vh_tensor_zeros(vh_summing_dtype(route->table->dtype),
                           VH_SHAPE(shards, route->shape.dims[0], route->shape.dims[1]),
                           &g->fetched));
    size_t bytes = vh_tensor_bytes(g->fetched) / shards;
    for (int shard = 0; shard < shards; shard++) {
        if (vh_route_share(route, shard) > 0)
            add_piece(all, shard,
                      (piece){g, route->starts[shard], vh_route_share(route, shard),
                              (char *)vh_tensor_data(g->fetched) + shard * bytes, bytes});
    }
    return VH_OK;
}

static vh_status plan_rows(vh_gathers *all, gather *g)
{
    const vh_route *route = &g->route;
    const vh_variable *table = route->table;
    if (table->slice_count == 1 && !route->has_bags && vh_route_distinct(route) == route->count)
        g->fetched = vh_tensor_ref(g->value);
    else
        VH_TRY(vh_tensor_new(table->dtype,
                             VH_SHAPE((int64_t)vh_route_distinct(route), table->shape.dims[1]),
                             &g->fetched));
    size_t size = vh_table_row_bytes(table), most = QUERY_BYTES / (size + sizeof(int64_t));
    for (int shard = 0; shard < table->slice_count; shard++) {
        for (size_t first = route->starts[shard]; first < route->starts[shard + 1]; first += most) {
            size_t count = MIN(route->starts[shard + 1] - first, most);
            add_piece(all, shard,
                      (piece){g, first, count, (char *)vh_tensor_data(g->fetched) + first * size,
                              count * size});
        }
    }
    return VH_OK;
}

static vh_gathers *gathers_new(vh_client *client)
{
    vh_arena *arena = vh_arena_new();
    vh_gathers *all = vh_arena_alloc(arena, sizeof *all);
    *all = (vh_gathers){client, arena,
                        .streams = vh_arena_alloc(arena, client->shard_count * sizeof(stream))};
    return all;
}

vh_status vh_gathers_add(vh_gathers **gathers, const vh_read *read, bool rounded, vh_tensor **value)
{
    const vh_variable *table = read->variable;
    vh_gathers *all = *gathers = *gathers ? *gathers : gathers_new(table->client);
    gather *g = vh_arena_alloc(all->arena, sizeof *g);
    VH_WIRE_APPEND(all->arena, all, items, g);
    VH_TRY(vh_route_init(&g->route, table, read->ids, read->bags, false));
    if (read->value)
        VH_TRY(vh_variable_check_value(table, read->value, &g->route.shape));
    else
        VH_TRY(vh_tensor_new(table->dtype, &g->route.shape, &g->value));
    if (read->value)
        g->value = vh_tensor_ref(read->value);
    *value = vh_tensor_ref(g->value);
    g->sees = !read->read_only && !table->snapshot && !table->client->read_only;
    g->pooled_by_servers = vh_route_bags_are_smaller(&g->route);
    g->rounded = rounded && !g->pooled_by_servers;
    return g->pooled_by_servers ? plan_sums(all, g) : plan_rows(all, g);
}

void vh_gathers_rewind(vh_gathers *all)
{
    for (int shard = 0; all && shard < all->client->shard_count; shard++) {
        stream *s = &all->streams[shard];
        g_queue_clear_full(&s->queries, (GDestroyNotify)vh_query_free);
        s->asked = s->delivered = 0;
    }
}

void vh_gathers_free(vh_gathers *all)
{
    if (!all)
        return;
    vh_gathers_rewind(all);
    for (size_t i = 0; i < all->n_items; i++) {
        vh_route_clear(&all->items[i]->route);
        vh_tensor_free(all->items[i]->value);
        vh_tensor_free(all->items[i]->fetched);
    }
    vh_arena_free(all->arena);
}

/* Sights on their way out, in writes of bounded size. */
typedef struct {
    vh_batch *batch;
    size_t bytes;
} announcing;

static vh_status send_sights(announcing *a)
{
    g_autoptr(vh_batch) batch = g_steal_pointer(&a->batch);
    a->bytes = 0;
    return batch ? vh_batch_apply(batch, VH_NO_WAIT) : VH_OK;
}

static vh_status add_sights(announcing *a, const vh_route *route, int shard, const uint32_t *sights)
{
    const vh_variable *table = route->table;
    size_t size = (1 + vh_variable_slot_count(table)) * vh_table_row_bytes(table) + 16;
    for (size_t first = route->starts[shard], count; first < route->starts[shard + 1];
         first += count) {
        count = MIN(route->starts[shard + 1] - first, SEEN_BYTES / size);
        if (a->bytes + count * size > SEEN_BYTES)
            VH_TRY(send_sights(a));
        if (!a->batch)
            a->batch = vh_batch_new(table->client, 0);
        a->bytes += count * size;
        VH_TRY(vh_table_add_change(a->batch, VH_WIRE_OP(SEE), table, shard, route->ids + first,
                                   count, &(vh_wire_op *){NULL}));
        if (sights)
            VH_TRY(vh_payload_copy(&a->batch->shards[shard].changes.payload, sights + first,
                                   count * sizeof *sights));
    }
    return VH_OK;
}

static vh_status announce(announcing *a, vh_route *route)
{
    uint32_t *sights = NULL;
    if (route->table->table->admit_after > 1)
        VH_TRY(vh_route_allocate(route, vh_route_distinct(route), sizeof *sights, &sights));
    for (size_t i = 0; sights && i < route->count; i++)
        sights[route->places[i]]++;
    for (int shard = 0; shard < route->table->slice_count; shard++)
        VH_TRY(add_sights(a, route, shard, sights));
    return VH_OK;
}

vh_status vh_gathers_announce(vh_gathers *all)
{
    announcing a = {0};
    vh_status status = VH_OK;
    for (size_t i = 0; all && status == VH_OK && i < all->n_items; i++)
        status = all->items[i]->sees ? announce(&a, &all->items[i]->route) : VH_OK;
    if (status == VH_OK)
        return send_sights(&a);
    vh_batch_free(a.batch);
    return status;
}

bool vh_gathers_have_rounds(const vh_gathers *all)
{
    for (int shard = 0; all && shard < all->client->shard_count; shard++) {
        if (all->streams[shard].bytes > QUERY_BYTES)
            return true;
    }
    return false;
}

size_t vh_gathers_cost(const vh_gathers *all)
{
    size_t cost = 0;
    for (int shard = 0; all && shard < all->client->shard_count; shard++)
        cost += all->streams[shard].bytes;
    return cost;
}

static vh_status ask_for(vh_query *query, int shard, const piece *wanted)
{
    const vh_route *route = &wanted->gather->route;
    vh_wire_op *op = vh_query_add(query, VH_WIRE_OP(GATHER));
    op->part = route->table->slices[shard].part;
    op->id_count = wanted->count;
    op->narrow = wanted->gather->rounded;
    VH_TRY(vh_payload_copy(&query->payload, route->ids + wanted->first,
                           wanted->count * sizeof(int64_t)));
    return wanted->gather->pooled_by_servers
               ? vh_route_add_links(route, shard, query->arena, op, &query->payload)
               : VH_OK;
}

static vh_status keep_asking(vh_gathers *all, int shard, uint64_t snapshot)
{
    stream *s = &all->streams[shard];
    while (s->asked < s->n_pieces && s->queries.length < QUERIES_IN_FLIGHT) {
        vh_query *query = vh_query_new(all->client->shards[shard], VH_REQUEST(READ));
        g_queue_push_tail(&s->queries, query);
        query->request->snapshot = snapshot;
        for (size_t bytes = 0; s->asked < s->n_pieces && bytes < QUERY_BYTES / 2; s->asked++) {
            VH_TRY(ask_for(query, shard, &s->pieces[s->asked]));
            bytes += s->pieces[s->asked].bytes;
        }
        vh_query_send(query);
    }
    return VH_OK;
}

static vh_status take_piece(vh_payload_reader *reader, const piece *wanted)
{
    if (!wanted->gather->rounded)
        return vh_payload_take_into(reader, wanted->bytes, wanted->target);
    vh_span narrow;
    VH_TRY(vh_payload_take(reader, wanted->bytes / 2, &narrow));
    vh_bfloat16_widen(wanted->bytes / sizeof(float), (void *)narrow.data, (void *)wanted->target);
    return VH_OK;
}

static vh_status deliver(stream *s)
{
    g_autoptr(vh_query) query = g_queue_pop_head(&s->queries);
    vh_status status = vh_query_status(query);
    vh_payload_reader reader = {&query->answer};
    for (size_t i = 0; i < query->request->n_ops; i++, s->delivered++) {
        const piece *wanted = &s->pieces[s->delivered];
        const vh_variable *table = wanted->gather->route.table;
        if (status == VH_OK)
            VH_TRY(take_piece(&reader, wanted));
        else if (query->reply && vh_variable_has_part(table, query->reply->subject))
            return vh_context(status, "table '%s'", table->name);
    }
    return status;
}

static vh_status finish_bags(const gather *g)
{
    const vh_route *route = &g->route;
    vh_dtype dtype = route->table->dtype, wide = vh_summing_dtype(dtype);
    g_autoptr(vh_tensor) sums = wide == dtype ? vh_tensor_ref(g->value) : NULL;
    g_autoptr(vh_tensor) narrowed = NULL;
    if (!sums)
        VH_TRY(vh_tensor_new(wide, &route->shape, &sums));
    size_t bytes = vh_tensor_bytes(sums);
    memset(vh_tensor_data(sums), 0, bytes);
    for (int shard = 0; g->pooled_by_servers && shard < route->table->slice_count; shard++)
        vh_floats_add(wide, vh_tensor_count(sums), vh_tensor_data(sums),
                      (char *)vh_tensor_data(g->fetched) + shard * bytes);
    if (!g->pooled_by_servers)
        VH_TRY(vh_links_pool(&route->links, g->fetched, sums));
    vh_route_take_means(route, sums);
    VH_TRY(vh_floats_convert(sums, dtype, &narrowed));
    if (narrowed != g->value)
        memcpy(vh_tensor_data(g->value), vh_tensor_data(narrowed), vh_tensor_bytes(narrowed));
    return VH_OK;
}

static vh_status finish(const gather *g)
{
    const vh_route *route = &g->route;
    if (route->has_bags)
        return finish_bags(g);
    size_t size = vh_table_row_bytes(route->table);
    const char *rows = vh_tensor_data(g->fetched);
    char *out = vh_tensor_data(g->value);
    for (size_t i = 0; g->fetched != g->value && i < route->count; i++)
        memcpy(out + i * size, rows + route->places[i] * size, size);
    return VH_OK;
}

vh_status vh_gathers_advance(vh_gathers *all, uint64_t snapshot)
{
    if (!all || all->done)
        return VH_OK;
    bool waits = false;
    for (int shard = 0; shard < all->client->shard_count; shard++) {
        stream *s = &all->streams[shard];
        while (s->queries.head && vh_query_is_done(s->queries.head->data))
            VH_TRY(deliver(s));
        VH_TRY(keep_asking(all, shard, snapshot));
        waits |= s->queries.length > 0;
    }
    if (waits)
        return VH_NOT_YET;
    for (size_t i = 0; i < all->n_items; i++)
        VH_TRY(finish(all->items[i]));
    all->done = true;
    return VH_OK;
}
