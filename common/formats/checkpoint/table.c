/*
 * A table is blocks of rows, a block that lists those blocks, and a footer that points to it. A
 * row's key shares a prefix with the one before, except at a block's "restarts".
 */
#include "common/formats/checkpoint/table.h"

#include <snappy-c.h>
#include <string.h>

#include "common/formats/masked_crc.h"
#include "common/order.h"
#include "common/varint.h"

#define MAGIC 0xdb4775248b80fb57U
#define FOOTER_BYTES 48
#define TRAILER_BYTES 5 /* The block's compression, and its checksum. */
#define SNAPPY 1
#define MAX_SNAPPY_GAIN 32
#define MAX_KEY_BYTES 65536
#define BLOCK_BYTES ((size_t)256 << 10)
#define RESTART_EVERY 16

#define damaged() vh_fail(VH_CORRUPT, "its index is damaged")

typedef struct {
    const vh_span *bytes;
    uint64_t read_up_to;
    vh_table_visitor visit;
    void *context;
} table_reader;

static vh_status load_block(const vh_span *bytes, uint64_t offset, uint64_t size, vh_span *out)
{
    if (offset > bytes->size || size > bytes->size || offset + size + TRAILER_BYTES > bytes->size)
        return damaged();
    const char *block = bytes->data + offset;
    uint32_t stored = 0;
    memcpy(&stored, block + size + 1, sizeof stored);
    if (stored != vh_crc_mask(vh_crc32c(0, block, size + 1)))
        return vh_fail(VH_CORRUPT, "a checksum in its index differs, so the index is damaged");
    if (block[size] == 0) {
        *out = vh_span_share(bytes, offset, size);
        return VH_OK;
    }
    size_t plain = 0;
    if (block[size] != SNAPPY || snappy_uncompressed_length(block, size, &plain) != SNAPPY_OK ||
        plain > MAX_SNAPPY_GAIN * size)
        return damaged();
    VH_TRY(vh_span_new(plain, out));
    return snappy_uncompress(block, size, out->data, &plain) == SNAPPY_OK ? VH_OK : damaged();
}

static vh_status read_block(const vh_span *bytes, uint64_t offset, uint64_t size,
                            vh_table_visitor visit, void *context)
{
    g_auto(vh_span) block = {0};
    VH_TRY(load_block(bytes, offset, size, &block));
    uint32_t restarts = 0;
    if (block.size < sizeof restarts)
        return damaged();
    memcpy(&restarts, block.data + block.size - sizeof restarts, sizeof restarts);
    if (restarts >= block.size / sizeof restarts)
        return damaged();
    const uint8_t *next = (uint8_t *)block.data;
    const uint8_t *end = next + block.size - (restarts + 1) * sizeof restarts;
    g_autoptr(GString) key = g_string_new(NULL);
    while (next < end) {
        uint64_t shared = 0, own = 0, value_size = 0;
        if (!vh_read_varint(&next, end, &shared) || !vh_read_varint(&next, end, &own) ||
            !vh_read_varint(&next, end, &value_size) || shared > key->len ||
            own > MAX_KEY_BYTES - shared || own > (size_t)(end - next) ||
            value_size > end - next - own)
            return damaged();
        g_string_append_len(g_string_truncate(key, shared), (const char *)next, (gssize)own);
        VH_TRY(visit(context, (vh_string){key->str, key->len},
                     (vh_string){(const char *)next + own, value_size}));
        next += own + value_size;
    }
    return VH_OK;
}

static vh_status read_listed_block(void *context, vh_string, vh_string handle)
{
    table_reader *reader = context;
    const uint8_t *next = (const uint8_t *)handle.data, *end = next + handle.size;
    uint64_t offset = 0, size = 0;
    if (!vh_read_varint(&next, end, &offset) || !vh_read_varint(&next, end, &size) ||
        offset < reader->read_up_to)
        return damaged();
    reader->read_up_to = offset + size;
    return read_block(reader->bytes, offset, size, reader->visit, reader->context);
}

vh_status vh_sorted_table_read(const vh_span *bytes, vh_table_visitor visit, void *context)
{
    uint64_t magic = 0, handles[4];
    if (bytes->size >= FOOTER_BYTES)
        memcpy(&magic, bytes->data + bytes->size - sizeof magic, sizeof magic);
    if (magic != MAGIC)
        return vh_fail(VH_CORRUPT, "its index is truncated, or is no index at all");
    const uint8_t *end = (uint8_t *)bytes->data + bytes->size, *next = end - FOOTER_BYTES;
    for (size_t i = 0; i < G_N_ELEMENTS(handles); i++) {
        if (!vh_read_varint(&next, end, &handles[i]))
            return damaged();
    }
    table_reader reader = {bytes, 0, visit, context};
    return read_block(bytes, handles[2], handles[3], read_listed_block, &reader);
}

void vh_append_varint(GString *bytes, uint64_t value)
{
    for (; value >= 0x80; value >>= 7)
        g_string_append_c(bytes, (char)(value | 0x80));
    g_string_append_c(bytes, (char)value);
}

static void append_uint32(GString *bytes, uint32_t value)
{
    g_string_append_len(bytes, (const char *)&value, sizeof value);
}

/* Appends a block of the first rows, up to `room` bytes, and its handle. Gives how many it took. */
static size_t append_block(GString *table, const vh_table_row *rows, size_t count, size_t room,
                           GString *handle)
{
    size_t start = table->len, taken = 0;
    g_autoptr(GString) restarts = g_string_new(NULL);
    append_uint32(restarts, 0);
    for (; taken < count && table->len - start < room; taken++) {
        const vh_table_row *row = &rows[taken];
        size_t shared = 0;
        if (taken % RESTART_EVERY != 0) {
            while (shared < MIN(row->key.size, row[-1].key.size) &&
                   row->key.data[shared] == row[-1].key.data[shared])
                shared++;
        } else if (taken > 0) {
            append_uint32(restarts, table->len - start);
        }
        vh_append_varint(table, shared);
        vh_append_varint(table, row->key.size - shared);
        vh_append_varint(table, row->value.size);
        g_string_append_len(table, row->key.data + shared, (gssize)(row->key.size - shared));
        g_string_append_len(table, row->value.data, (gssize)row->value.size);
    }
    append_uint32(restarts, restarts->len / sizeof(uint32_t));
    g_string_append_len(table, restarts->str, (gssize)restarts->len);
    vh_append_varint(handle, start);
    vh_append_varint(handle, table->len - start);
    g_string_append_c(table, 0);
    append_uint32(table, vh_crc_mask(vh_crc32c(0, table->str + start, table->len - start)));
    return taken;
}

static int compare_rows(const void *a, const void *b)
{
    vh_string x = ((const vh_table_row *)a)->key, y = ((const vh_table_row *)b)->key;
    int order = memcmp(x.data, y.data, MIN(x.size, y.size));
    return order ? order : VH_ORDER(x.size, y.size);
}

GString *vh_sorted_table_build(GArray *rows)
{
    g_array_sort(rows, compare_rows);
    GString *table = g_string_new(NULL);
    g_autoptr(GArray) blocks = g_array_new(false, false, sizeof(vh_table_row));
    g_autoptr(GStringChunk) handles = g_string_chunk_new(256);
    const vh_table_row *first = (vh_table_row *)rows->data;
    for (size_t done = 0; done < rows->len;) {
        g_autoptr(GString) handle = g_string_new(NULL);
        done += append_block(table, first + done, rows->len - done, BLOCK_BYTES, handle);
        char *kept = g_string_chunk_insert_len(handles, handle->str, (gssize)handle->len);
        vh_table_row block = {first[done - 1].key, {kept, handle->len}};
        g_array_append_val(blocks, block);
    }
    g_autoptr(GString) footer = g_string_new(NULL);
    append_block(table, NULL, 0, SIZE_MAX, footer); /* No block of metadata is listed. */
    append_block(table, (vh_table_row *)blocks->data, blocks->len, SIZE_MAX, footer);
    uint64_t magic = MAGIC;
    while (footer->len < FOOTER_BYTES - sizeof magic)
        g_string_append_c(footer, 0);
    g_string_append_len(footer, (const char *)&magic, sizeof magic);
    return g_string_append_len(table, footer->str, (gssize)footer->len);
}
