#include "worker/client/variable/fetch.h"

#include "common/tensor.h"
#include "worker/client/variable/cut.h"
#include "worker/client/variable/rounding.h"

#define PIECE_BYTES (4 * VH_CHUNK_BYTES)
#define AT_ONCE_BYTES VH_JOINED_FRAME_BYTES
#define PIECES_IN_FLIGHT 8

/* While a part is pinned, a write copies a whole chunk for each row. So gathers avoid pins. */
#define ROWS_AT_ONCE_BYTES ((size_t)128 << 20)
#define READERS_ROWS_AT_ONCE_BYTES ((size_t)32 << 20) /* A server keeps less for a reader. */

/* The server sends each such piece of a gather while it reads the next. */
#define ROW_PIECE_BYTES (2 * VH_CHUNK_BYTES)

/* A place in a stream: a source, and how much of it is done. */
typedef struct {
    size_t index, offset;
} position;

/* What one server sends. */
typedef struct {
    vh_channel *channel;
    vh_source **sources;
    size_t n_sources, bytes;
    size_t n_live, live_bytes; /* The first sources: gathers that the first request has whole. */
    uint64_t snapshot;
    bool pinned; /* The snapshot is this stream's own, and still held. */
    position asked, delivered;
    GQueue queries;
} stream;

struct vh_fetch {
    vh_client *client;
    vh_arena *arena;
    stream *streams; /* By shard. */
    bool needs_cut, has_asked;
    vh_cut *cut;
    vh_query **firsts; /* By shard: those that make the cut. */
};

static uint64_t part_of(const vh_source *source)
{
    return source->variable->slices[source->slice].part;
}

static void advance(position *at, const stream *s, size_t bytes)
{
    const vh_source *source = s->sources[at->index];
    at->offset += bytes;
    if (at->offset >= source->selection.bytes)
        *at = (position){at->index + 1};
}

/* Asks for about `most` bytes from `offset`, and sets `*bytes` to how many that is. */
static vh_status ask_for(vh_query *query, const vh_source *source, size_t offset, size_t most,
                         bool live, size_t *bytes)
{
    const vh_selection *selection = &source->selection;
    vh_wire_op *op = vh_query_add(query, selection->ids ? VH_WIRE_OP(GATHER) : VH_WIRE_OP(READ));
    op->part = part_of(source);
    op->narrow = source->rounded;
    op->live = live;
    *bytes = MIN(most, selection->bytes - offset);
    if (selection->ids) {
        size_t row_bytes = selection->bytes / selection->count;
        char *ids;
        op->id_count = MAX(*bytes / row_bytes, 1);
        *bytes = op->id_count * row_bytes;
        VH_TRY(vh_payload_reserve(&query->payload, op->id_count * sizeof(int64_t), &ids));
        memcpy(ids, selection->ids + offset / row_bytes, op->id_count * sizeof(int64_t));
        return VH_OK;
    }
    op->offset = offset;
    op->bytes = *bytes;
    if (source->box) {
        op->n_start = op->n_dims = source->box->size.rank;
        op->start = (int64_t *)source->box->start;
        op->dims = (int64_t *)source->box->size.dims;
    }
    return VH_OK;
}

/* Adds the next query to the stream's queue, unsent. */
static vh_status plan_query(stream *s, vh_query **out)
{
    vh_query *query = *out = vh_query_new(s->channel, VH_REQUEST(READ));
    g_queue_push_tail(&s->queries, query);
    query->request->snapshot = s->snapshot;
    bool first = s->asked.index == 0 && s->asked.offset == 0;
    for (size_t i = s->n_live; first && s->pinned && i < s->n_sources; i++)
        vh_query_add(query, VH_WIRE_OP(PIN))->part = part_of(s->sources[i]);
    for (size_t used = 0, bytes; s->asked.index < s->n_sources &&
                                 (!s->snapshot || used < PIECE_BYTES + (first ? s->live_bytes : 0));
         used += bytes) {
        const vh_source *source = s->sources[s->asked.index];
        size_t most = source->selection.bytes <= AT_ONCE_BYTES ? AT_ONCE_BYTES : PIECE_BYTES;
        bool live = s->asked.index < s->n_live;
        VH_TRY(
            ask_for(query, source, s->asked.offset, live ? ROW_PIECE_BYTES : most, live, &bytes));
        advance(&s->asked, s, bytes);
    }
    query->request->unpin = s->pinned && s->asked.index == s->n_sources;
    return VH_OK;
}

static vh_status keep_asking(stream *s)
{
    while (s->asked.index < s->n_sources && s->queries.length < PIECES_IN_FLIGHT) {
        vh_query *query;
        VH_TRY(plan_query(s, &query));
        vh_query_send(query);
    }
    return VH_OK;
}

static vh_status share_frame(const vh_source *source, const vh_span *frame)
{
    VH_TRY(vh_tensor_wrap(source->variable->dtype, vh_tensor_shape(source->target), frame->data,
                          (void (*)(void *))vh_buffer_free, frame->owner, source->shared));
    vh_buffer_ref(frame->owner);
    return VH_OK;
}

static vh_status deliver_op(stream *s, vh_payload_reader *reader, size_t bytes)
{
    VH_REQUIRE(s->delivered.index < s->n_sources);
    vh_source *source = s->sources[s->delivered.index];
    if (!source->target) {
        VH_TRY(vh_tensor_new(VH_UINT8, VH_SHAPE((int64_t)bytes), &source->target));
        source->selection = vh_select_box(NULL, VH_UINT8, vh_tensor_shape(source->target), NULL);
    }
    VH_REQUIRE(bytes <= source->selection.bytes - s->delivered.offset);
    if (source->shared)
        g_clear_pointer(source->shared, vh_tensor_free); /* From an earlier attempt. */
    vh_span piece;
    if (source->rounded) {
        VH_TRY(vh_payload_take(reader, bytes / 2, &piece));
        vh_selection_unpack_rounded(&source->selection, s->delivered.offset, bytes, piece.data,
                                    vh_tensor_data(source->target));
    }
    for (size_t done = 0; !source->rounded && done < bytes; done += piece.size) {
        VH_TRY(vh_payload_take_some(reader, bytes - done, &piece));
        if (source->shared && piece.size >= VH_OWN_FRAME_BYTES &&
            piece.size == vh_tensor_bytes(source->target))
            VH_TRY(share_frame(source, &piece));
        else
            vh_selection_unpack(&source->selection, s->delivered.offset + done, piece.size,
                                piece.data, vh_tensor_data(source->target));
    }
    advance(&s->delivered, s, bytes);
    return VH_OK;
}

static vh_status name_failure(const stream *s, const vh_query *query, vh_status status)
{
    for (size_t i = 0; status != VH_OK && query->reply && i < s->n_sources; i++) {
        if (part_of(s->sources[i]) == query->reply->subject)
            return vh_context(status, "variable '%s'", s->sources[i]->variable->name);
    }
    return status;
}

static bool has_answer(const stream *s)
{
    const vh_query *next = s->queries.head ? s->queries.head->data : NULL;
    return next && (next->done || next->pieces.length > 0);
}

static vh_status deliver(stream *s)
{
    GQueue *pieces = &((vh_query *)s->queries.head->data)->pieces;
    g_autoptr(vh_query) query = g_queue_pop_head(pieces->length > 0 ? pieces : &s->queries);
    VH_TRY(name_failure(s, query, vh_query_status(query)));
    s->pinned &= !query->request->unpin;
    /* Asking first keeps the server busy during the copy. */
    VH_TRY(keep_asking(s));
    vh_payload_reader reader = {&query->answer};
    for (size_t i = 0; i < query->reply->n_sizes; i++)
        VH_TRY(deliver_op(s, &reader, query->reply->sizes[i]));
    if (s->queries.length == 0 && s->delivered.index < s->n_sources)
        return vh_fail(VH_CORRUPT, "the server %s sent less than was asked for", s->channel->name);
    return VH_OK;
}

static vh_status start_at_cut(vh_fetch *f)
{
    int count = f->client->shard_count;
    if (!f->cut) {
        f->firsts = vh_arena_alloc(f->arena, count * sizeof *f->firsts);
        for (int shard = 0; shard < count; shard++) {
            if (f->streams[shard].n_sources > 0)
                VH_TRY(plan_query(&f->streams[shard], &f->firsts[shard]));
        }
        f->cut = vh_cut_new(f->client, f->firsts);
    }
    vh_status status = vh_cut_advance(f->cut);
    for (int shard = 0; status == VH_NOT_FOUND && shard < count; shard++) {
        const vh_query *first = f->firsts[shard];
        if (first && first->done)
            VH_TRY(name_failure(&f->streams[shard], first, vh_query_status(first)));
    }
    VH_TRY(status);
    g_clear_pointer(&f->cut, vh_cut_free);
    f->needs_cut = false;
    return VH_OK;
}

vh_status vh_fetch_advance(vh_fetch *f)
{
    int count = f->client->shard_count;
    f->has_asked = true;
    if (f->needs_cut)
        VH_TRY(start_at_cut(f));
    for (int shard = 0; shard < count; shard++)
        VH_TRY(keep_asking(&f->streams[shard]));
    bool waiting = false;
    for (int shard = 0; shard < count; shard++) {
        while (has_answer(&f->streams[shard]))
            VH_TRY(deliver(&f->streams[shard]));
        waiting |= f->streams[shard].queries.length > 0;
    }
    return waiting ? VH_NOT_YET : VH_OK;
}

static stream *stream_of(const vh_fetch *f, const vh_source *source)
{
    return &f->streams[source->variable->slices[source->slice].shard];
}

static void add_source(vh_fetch *f, vh_source *source)
{
    stream *s = stream_of(f, source);
    VH_WIRE_APPEND(f->arena, s, sources, source);
    s->bytes += source->selection.bytes;
}

static void add_sources(vh_fetch *f, vh_source *sources, size_t count, bool are_live)
{
    size_t most = f->client->read_only ? READERS_ROWS_AT_ONCE_BYTES : ROWS_AT_ONCE_BYTES;
    g_autoptr(GPtrArray) rest = g_ptr_array_new();
    for (vh_source *source = sources; source < sources + count; source++) {
        stream *s = stream_of(f, source);
        if (are_live && source->selection.ids && s->bytes + source->selection.bytes <= most) {
            add_source(f, source);
            s->n_live = s->n_sources;
            s->live_bytes = s->bytes;
        } else {
            g_ptr_array_add(rest, source);
        }
    }
    for (guint i = 0; i < rest->len; i++)
        add_source(f, rest->pdata[i]);
}

static bool is_streamed(const stream *s)
{
    return s->bytes - s->live_bytes > AT_ONCE_BYTES;
}

vh_fetch *vh_fetch_new(vh_client *client, vh_source *sources, size_t count, uint64_t snapshot,
                       bool at_one_cut)
{
    vh_arena *arena = vh_arena_new();
    vh_fetch *f = vh_arena_alloc(arena, sizeof *f);
    *f = (vh_fetch){client, arena, vh_arena_alloc(arena, client->shard_count * sizeof(stream))};
    add_sources(f, sources, count, !snapshot);
    int involved = 0;
    for (int shard = 0; shard < client->shard_count; shard++) {
        stream *s = &f->streams[shard];
        s->channel = client->shards[shard];
        s->pinned = !snapshot && is_streamed(s);
        s->snapshot = s->pinned ? ++client->last_serial : snapshot;
        involved += s->n_sources > 0;
    }
    f->needs_cut = at_one_cut && !snapshot && involved > 1;
    return f;
}

bool vh_fetch_has_rounds(const vh_fetch *f)
{
    bool streams = false;
    for (int shard = 0; shard < f->client->shard_count; shard++)
        streams |= is_streamed(&f->streams[shard]);
    return f->needs_cut || streams;
}

size_t vh_fetch_cost(const vh_fetch *f)
{
    size_t cost = 0;
    for (int shard = 0; shard < f->client->shard_count; shard++) {
        const stream *s = &f->streams[shard];
        cost += MIN(s->bytes, s->live_bytes + PIECES_IN_FLIGHT * PIECE_BYTES);
    }
    return cost;
}

void vh_fetch_free(vh_fetch *f)
{
    if (!f)
        return;
    vh_cut_free(f->cut);
    for (int shard = 0; f->has_asked && shard < f->client->shard_count; shard++) {
        stream *s = &f->streams[shard];
        g_queue_clear_full(&s->queries, (GDestroyNotify)vh_query_free);
        if (s->pinned)
            vh_snapshot_release_on(s->channel, s->snapshot);
    }
    vh_arena_free(f->arena);
}
