#include "paramserver/value.h"

#include <inttypes.h>
#include <string.h>

#include "common/prefetch.h"

/* The processor finds the rest of a longer row by itself. */
#define PREFETCHED_ROW_BYTES 512

/* Never written, so its pages cost nothing. */
alignas(64) static char zeros[VH_CHUNK_BYTES];

static size_t struct_size(size_t chunk_count)
{
    return sizeof(vh_value) + chunk_count * sizeof(vh_chunk);
}

vh_status vh_value_new(vh_dtype dtype, size_t rank, const int64_t *dims, size_t most,
                       vh_value **out)
{
    *out = NULL;
    if (!vh_dtype_is(dtype, VH_KINDS_NUMBER | VH_KIND_BOOL))
        return vh_fail(VH_INVALID_ARGUMENT, "a part cannot have element type %d", dtype);
    vh_shape shape = {0};
    VH_TRY(vh_shape_set(&shape, rank, dims));
    size_t bytes = vh_shape_count(&shape) * vh_dtype_size(dtype);
    if (bytes > most)
        return vh_fail(VH_LIMIT, "%zu bytes do not fit: the server has memory for %zu more", bytes,
                       most);
    size_t chunk_count = (bytes + VH_CHUNK_BYTES - 1) / VH_CHUNK_BYTES;
    *out = g_malloc0(struct_size(chunk_count));
    **out = (vh_value){1, dtype, bytes, chunk_count, .shape = shape};
    return VH_OK;
}

vh_status vh_value_take(vh_payload_reader *reader, size_t bytes, vh_value **out)
{
    size_t most = vh_message_frame_count(reader->message) * VH_JOINED_FRAME_BYTES;
    g_autoptr(vh_value) value = NULL;
    if (vh_value_new(VH_UINT8, 1, (int64_t[]){(int64_t)bytes}, most, &value) != VH_OK)
        return vh_fail(VH_INVALID_ARGUMENT, "a message holds fewer bytes than its header says");
    for (size_t offset = 0; offset < bytes; offset += VH_CHUNK_BYTES) {
        vh_span piece;
        VH_TRY(vh_payload_take(reader, vh_value_run(value, offset, bytes), &piece));
        vh_value_set_chunk(value, offset, vh_span_share(&piece, 0, piece.size));
    }
    *out = g_steal_pointer(&value);
    return VH_OK;
}

vh_status vh_value_borrow(char *data, size_t bytes, vh_value **out)
{
    VH_TRY(vh_value_new(VH_UINT8, 1, (int64_t[]){(int64_t)bytes}, bytes, out));
    for (size_t offset = 0; offset < bytes; offset += VH_CHUNK_BYTES)
        vh_value_set_chunk(*out, offset, (vh_span){.data = data + offset});
    return VH_OK;
}

vh_value *vh_value_clone(vh_value *value)
{
    for (size_t i = 0; i < value->chunk_count; i++) {
        vh_buffer_ref(value->chunks[i].owner);
        value->chunks[i].exclusive = false;
    }
    vh_value *clone = g_memdup2(value, struct_size(value->chunk_count));
    clone->owners = 1;
    return clone;
}

vh_value *vh_value_ref(vh_value *value)
{
    value->owners++;
    return value;
}

void vh_value_free(vh_value *value)
{
    if (!value || --value->owners > 0)
        return;
    for (size_t i = 0; i < value->chunk_count; i++)
        vh_buffer_free(value->chunks[i].owner);
    g_free(value);
}

const char *vh_value_at(const vh_value *value, size_t offset)
{
    const char *data = value->chunks[offset / VH_CHUNK_BYTES].data;
    return (data ? data : zeros) + offset % VH_CHUNK_BYTES;
}

static void release_nothing(void *)
{
}

vh_span vh_value_share(vh_value *value, size_t offset, size_t size)
{
    vh_chunk *chunk = &value->chunks[offset / VH_CHUNK_BYTES];
    chunk->exclusive = false;
    vh_buffer *owner =
        chunk->data ? vh_buffer_ref(chunk->owner) : vh_buffer_wrap(zeros, release_nothing, NULL);
    return (vh_span){owner, (char *)vh_value_at(value, offset), size};
}

void vh_value_copy_out(const vh_value *value, size_t offset, size_t size, char *out)
{
    for (size_t done = 0, run; done < size; done += run) {
        run = vh_value_run(value, offset + done, size - done);
        memcpy(out + done, vh_value_at(value, offset + done), run);
    }
}

void vh_value_set_chunk(vh_value *value, size_t offset, vh_span span)
{
    vh_chunk *chunk = &value->chunks[offset / VH_CHUNK_BYTES];
    vh_buffer_free(chunk->owner);
    *chunk = (vh_chunk){span.owner, span.data};
}

/* Whether `count` chunks from `first` on fill one buffer that nothing else uses. */
static bool owns_alone(const vh_value *value, size_t first, size_t count)
{
    const vh_chunk *chunks = &value->chunks[first];
    for (size_t i = 0; i < count; i++) {
        if (!chunks[i].data || chunks[i].owner != chunks->owner ||
            chunks[i].data != chunks->data + i * VH_CHUNK_BYTES)
            return false;
    }
    return vh_buffer_is_exclusive(chunks->owner, count);
}

static vh_status give_own_buffer(vh_value *value, size_t first, size_t count, bool keep_contents)
{
    size_t offset = first * VH_CHUNK_BYTES;
    vh_span copy;
    VH_TRY(vh_span_new(MIN(count * VH_CHUNK_BYTES, value->bytes - offset), &copy));
    if (keep_contents)
        vh_value_copy_out(value, offset, copy.size, copy.data);
    for (size_t done = 0; done < copy.size; done += VH_CHUNK_BYTES)
        vh_value_set_chunk(value, offset + done, vh_span_share(&copy, done, 0));
    vh_span_clear(&copy);
    return VH_OK;
}

vh_status vh_value_open(vh_value *value, size_t offset, bool overwrites, char **out)
{
    vh_chunk *chunk = &value->chunks[offset / VH_CHUNK_BYTES];
    if (!chunk->exclusive) {
        /* A value that fits a frame is kept in one piece, so that it is sent as one. */
        bool whole = value->bytes <= VH_JOINED_FRAME_BYTES;
        size_t first = whole ? 0 : offset / VH_CHUNK_BYTES, count = whole ? value->chunk_count : 1;
        if (!owns_alone(value, first, count))
            VH_TRY(give_own_buffer(value, first, count, !overwrites || count > 1));
        chunk->exclusive = true;
    }
    *out = chunk->data + offset % VH_CHUNK_BYTES;
    return VH_OK;
}

vh_status vh_value_check_rows(const vh_value *value, const int64_t *ids, size_t count,
                              size_t *row_bytes)
{
    if (value->shape.rank == 0)
        return vh_fail(VH_INVALID_ARGUMENT, "a scalar has no rows");
    int64_t rows = value->shape.dims[0];
    for (size_t i = 0; i < count; i++) {
        if (ids[i] < 0 || ids[i] >= rows)
            return vh_fail(VH_INVALID_ARGUMENT, "there is no row %" PRId64, ids[i]);
    }
    *row_bytes = rows ? value->bytes / rows : 0;
    return VH_OK;
}

/*
 * A prefetch waits for its address to be translated, and only those close together wait at once.
 * So this is a tight loop, apart from the work on the rows.
 */
void vh_value_prefetch(const vh_value *value, const int64_t *ids, size_t count, size_t first,
                       size_t row_bytes)
{
    size_t end = row_bytes ? MIN(count, first + VH_PREFETCH_ROWS) : 0;
    for (size_t i = first; i < end; i++)
        vh_prefetch_range(vh_value_at(value, ids[i] * row_bytes),
                          MIN(row_bytes, PREFETCHED_ROW_BYTES));
}
