/* Fetches values on the caller's thread, while another checksums them and writes them out. */
#include "worker/client/checkpoint/write.h"

#include <signal.h>
#include <string.h>

#include "common/box.h"
#include "common/formats/checkpoint/pieces.h"
#include "common/formats/checkpoint/reader.h"
#include "common/formats/checkpoint/state_file.h"
#include "common/options.h"
#include "worker/client/checkpoint/columns.h"

#define BATCH_BYTES (2 * VH_PIECE_BYTES)
#define BATCH_PIECES 1024
#define QUEUED_BYTES (4 * VH_PIECE_BYTES)
#define PIECE_OVERHEAD 512

static const vh_writer_format *const formats[] = {
    [VH_BUNDLE] = &vh_bundle_writer,
    [VH_SAFETENSORS] = &vh_safetensors_writer,
    [VH_SHARDED_SAFETENSORS] = &vh_sharded_safetensors_writer,
    [VH_NPZ] = &vh_npz_writer,
};

/* Pieces on their way from the caller's thread to the writing one. */
typedef struct {
    vh_writer *writer;
    GMutex lock;
    GCond changed;
    GQueue pieces;
    size_t bytes;
    bool fetching_ended, writing_ended;
    vh_status written;
    char *error; /* The writing thread's. */
} conveyor;

typedef struct {
    conveyor *belt;
    vh_client *client;
    const vh_meter *meter;
    uint64_t done, total;
    size_t count, bytes; /* Of the reads that wait to be sent as one. */
    vh_read reads[BATCH_PIECES];
    vh_box boxes[BATCH_PIECES];
} fetcher;

static vh_status take_piece(void *source, vh_tensor **out)
{
    conveyor *belt = source;
    g_mutex_lock(&belt->lock);
    while (!(*out = g_queue_pop_head(&belt->pieces)) && !belt->fetching_ended)
        g_cond_wait(&belt->changed, &belt->lock);
    belt->bytes -= *out ? vh_tensor_bytes(*out) + PIECE_OVERHEAD : 0;
    g_cond_signal(&belt->changed);
    g_mutex_unlock(&belt->lock);
    return *out ? VH_OK : vh_fail(VH_CANCELLED, "the values stopped coming");
}

/* Takes over `piece`. Gives false if it will never be written. */
static bool put_piece(conveyor *belt, vh_tensor *piece)
{
    g_mutex_lock(&belt->lock);
    while (belt->bytes >= QUEUED_BYTES && !belt->writing_ended)
        g_cond_wait(&belt->changed, &belt->lock);
    belt->bytes += vh_tensor_bytes(piece) + PIECE_OVERHEAD;
    g_queue_push_tail(&belt->pieces, piece);
    bool is_running = !belt->writing_ended;
    g_cond_signal(&belt->changed);
    g_mutex_unlock(&belt->lock);
    return is_running;
}

static void announce(conveyor *belt, bool *flag)
{
    g_mutex_lock(&belt->lock);
    *flag = true;
    g_cond_signal(&belt->changed);
    g_mutex_unlock(&belt->lock);
}

static void *write_pieces(void *context)
{
    conveyor *belt = context;
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    belt->written = belt->writer->format->write(belt->writer);
    belt->error = g_strdup(vh_last_error());
    announce(belt, &belt->writing_ended);
    return NULL;
}

/* Takes over `piece`. */
static vh_status pass_on(void *context, vh_tensor *piece)
{
    fetcher *self = context;
    self->done += vh_tensor_bytes(piece);
    if (!put_piece(self->belt, piece))
        return vh_fail(self->belt->written, "%s", self->belt->error);
    return vh_meter_tell(self->meter, self->done, self->total);
}

static vh_status fetch_batch(fetcher *self)
{
    size_t count = self->count;
    self->count = self->bytes = 0;
    if (count > 0)
        VH_TRY(vh_client_read(self->client, self->reads, count, VH_EXACT));
    vh_status status = VH_OK;
    for (size_t i = 0; i < count; i++) {
        if (status == VH_OK)
            status = pass_on(self, self->reads[i].value);
        else
            vh_tensor_free(self->reads[i].value);
    }
    return status;
}

static vh_status fetch_piece(fetcher *self, const vh_planned_part *part, const vh_box *box)
{
    const vh_checkpoint_item *item = part->item;
    bool is_whole = vh_shape_equal(&box->size, part->shape);
    if (item->value) {
        VH_TRY(fetch_batch(self));
        vh_tensor *piece = is_whole ? vh_tensor_ref(item->value) : NULL;
        if (!is_whole)
            VH_TRY(vh_tensor_slice(item->value, box, &piece));
        return pass_on(self, piece);
    }
    self->boxes[self->count] = *box;
    self->reads[self->count] =
        (vh_read){item->variable, is_whole ? NULL : &self->boxes[self->count]};
    self->bytes += vh_shape_count(&box->size) * vh_dtype_size(part->dtype);
    /* How many bytes strings bring is not known before. */
    if (++self->count == BATCH_PIECES || self->bytes >= BATCH_BYTES || part->dtype == VH_STRING)
        return fetch_batch(self);
    return VH_OK;
}

static vh_status fetch_all(fetcher *self, const vh_writer *writer)
{
    for (size_t i = 0; i < writer->parts->len; i++) {
        const vh_planned_part *part = vh_writer_part(writer, i);
        if (part->item->column) {
            VH_TRY(fetch_batch(self));
            VH_TRY(vh_column_fetch(part->item, part->shape->dims[0], pass_on, self));
            continue;
        }
        vh_box box = part->slice ? *part->slice : vh_box_whole(part->shape);
        vh_pieces pieces;
        vh_pieces_start(&pieces, &box, part->dtype);
        while (vh_pieces_next(&pieces, &box))
            VH_TRY(fetch_piece(self, part, &box));
    }
    return fetch_batch(self);
}

static vh_status stage(vh_writer *writer, vh_client *client, const vh_meter *meter, uint64_t total)
{
    conveyor belt = {writer};
    g_autofree fetcher *fetch = g_new0(fetcher, 1);
    fetch->belt = &belt;
    fetch->client = client;
    fetch->meter = meter;
    fetch->total = total;
    writer->next_piece = take_piece;
    writer->source = &belt;
    GThread *thread = g_thread_try_new("varhold-save", write_pieces, &belt, NULL);
    if (!thread)
        return vh_fail(VH_NO_MEMORY, "cannot start a thread to write '%s'", writer->path);
    vh_status status = fetch_all(fetch, writer);
    announce(&belt, &belt.fetching_ended);
    g_thread_join(thread);
    writer->source = NULL;
    if (status == VH_OK && belt.written != VH_OK)
        status = vh_fail(belt.written, "%s", belt.error);
    g_queue_clear_full(&belt.pieces, (GDestroyNotify)vh_tensor_free);
    g_free(belt.error);
    return status;
}

static vh_status describe(vh_arena *arena, vh_planned_part *part)
{
    const vh_checkpoint_item *item = part->item;
    if (item->column || (!item->value && vh_variable_table(item->variable))) {
        VH_REQUIRE(!item->value && item->slice_count <= 1);
        vh_shape *shape = vh_arena_alloc(arena, sizeof *shape);
        part->shape = shape;
        return vh_column_describe(item, &part->dtype, shape);
    }
    part->dtype = item->value ? vh_tensor_dtype(item->value) : vh_variable_dtype(item->variable);
    part->shape = item->value ? vh_tensor_shape(item->value) : vh_variable_shape(item->variable);
    return VH_OK;
}

static vh_status list_parts(vh_writer *writer, vh_arena *arena, const vh_client *client,
                            const vh_checkpoint_item *items, size_t count, uint64_t *bytes)
{
    g_autoptr(GHashTable) names = g_hash_table_new(g_str_hash, g_str_equal);
    for (const vh_checkpoint_item *item = items; item < items + count; item++) {
        VH_REQUIRE(item->name && *item->name && g_utf8_validate(item->name, -1, NULL));
        VH_REQUIRE(item->value || (item->variable && client));
        VH_REQUIRE(item->slices || item->slice_count <= 1);
        if (!g_hash_table_add(names, (char *)item->name))
            return vh_fail(VH_UNSUPPORTED, "a checkpoint cannot hold two tensors called '%s'",
                           item->name);
        vh_planned_part part = {item};
        VH_TRY(describe(arena, &part));
        VH_REQUIRE(vh_dtype_is(part.dtype, VH_KINDS_STORABLE));
        if (item->slice_count > 1)
            VH_TRY(vh_context(vh_boxes_check_cover(item->slices, item->slice_count, part.shape),
                              "'%s'", item->name));
        *bytes += vh_shape_count(part.shape) * vh_dtype_size(part.dtype);
        g_array_append_val(writer->parts, part);
    }
    return VH_OK;
}

static vh_status write_parts(vh_writer *writer, vh_client *client, const vh_write_options *options,
                             uint64_t bytes)
{
    VH_TRY(writer->format->plan(writer));
    VH_TRY(vh_staging_open(writer->path, &writer->staging));
    VH_TRY(stage(writer, client, &options->meter, bytes));
    VH_TRY(vh_writer_publish(writer));
    /* The prefix may be the state file's own name, and so share its staging folder. */
    g_clear_pointer(&writer->staging, vh_staging_free);
    if (writer->format == &vh_bundle_writer && !options->no_state_file)
        return vh_state_file_update(writer->path);
    return VH_OK;
}

vh_status vh_writer_run(vh_writer *writer, vh_client *client, const vh_checkpoint_item *items,
                        size_t count, const vh_write_options *options, uint64_t *bytes)
{
    writer->format = formats[vh_format_of(writer->path)];
    if (options->shard_bytes && !writer->format->index)
        return vh_fail(VH_INVALID_ARGUMENT,
                       "'%s' is one file; for shards, give a prefix or X.safetensors.index.json",
                       writer->path);
    writer->shard_bytes = options->shard_bytes;
    writer->parts = g_array_new(false, false, sizeof(vh_planned_part));
    *bytes = 0;
    g_autoptr(vh_arena) arena = vh_arena_new();
    vh_status status = list_parts(writer, arena, client, items, count, bytes);
    if (status == VH_OK)
        status = write_parts(writer, client, options, *bytes);
    g_clear_pointer(&writer->staging, vh_staging_free);
    g_clear_pointer(&writer->parts, g_array_unref);
    return status;
}

vh_status vh_checkpoint_write(const char *path, vh_client *client, const vh_checkpoint_item *items,
                              size_t count, const vh_write_options *options)
{
    VH_REQUIRE(path && *path && (items || count == 0));
    vh_write_options given;
    VH_TRY(vh_options_read(options, &given, sizeof given));
    g_autofree char *target = vh_checkpoint_target(path);
    uint64_t bytes = 0;
    return vh_writer_run(&(vh_writer){target}, client, items, count, &given, &bytes);
}
