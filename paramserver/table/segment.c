#include "paramserver/table/segment.h"

#include <inttypes.h>
#include <string.h>

#include "common/crc.h"
#include "common/payload.h"

#define LISTED_BYTES (sizeof(int64_t) + sizeof(uint32_t))
#define CACHE_LINE 64

typedef uint32_t checksum;

static size_t round_up(size_t size, size_t unit)
{
    return (size + unit - 1) / unit * unit;
}

vh_geometry vh_geometry_for(uint64_t family, size_t row_bytes, size_t element_size)
{
    vh_geometry geometry = {
        row_bytes, round_up(row_bytes + sizeof(checksum), MAX(element_size, sizeof(checksum)))};
    geometry.family = family;
    size_t room = VH_CHUNK_BYTES - sizeof(uint64_t) - CACHE_LINE;
    geometry.capacity = MAX(room / (geometry.stride + LISTED_BYTES), 1);
    geometry.list_bytes = round_up(sizeof(uint64_t) + geometry.capacity * LISTED_BYTES, CACHE_LINE);
    geometry.bytes = MAX(vh_segment_row_offset(&geometry, geometry.capacity), VH_CHUNK_BYTES);
    return geometry;
}

vh_status vh_segment_allocate(vh_segment *segment)
{
    const vh_geometry *geometry = &segment->geometry;
    VH_TRY(vh_span_new(geometry->bytes, &segment->memory));
    size_t end = vh_segment_row_offset(geometry, geometry->capacity);
    memset(segment->memory.data + geometry->list_bytes - CACHE_LINE, 0, CACHE_LINE);
    memset(segment->memory.data + end, 0, geometry->bytes - end);
    return VH_OK;
}

/* A checksum starts from where its bytes belong, so that those of another place fail it. */
static checksum checksum_at(const vh_segment *segment, uint32_t row, const char *data, size_t size)
{
    return vh_crc32c((checksum)(segment->number * 0x9e3779b9U) + row, data, size);
}

static uint64_t list_checksum(const vh_segment *segment, const char *bytes)
{
    uint32_t capacity = segment->geometry.capacity;
    return checksum_at(segment, capacity, bytes + sizeof(uint64_t), capacity * LISTED_BYTES);
}

void vh_segment_seal(vh_segment *segment)
{
    const vh_geometry *geometry = &segment->geometry;
    for (uint32_t i = segment->stored; i < segment->count; i++) {
        char *row = segment->memory.data + vh_segment_row_offset(geometry, i);
        uint64_t sum = checksum_at(segment, i, row, geometry->row_bytes);
        memcpy(row + geometry->row_bytes, &sum, geometry->stride - geometry->row_bytes);
    }
    if (segment->count == geometry->capacity)
        memcpy(segment->memory.data, &(uint64_t){list_checksum(segment, segment->memory.data)},
               sizeof(uint64_t));
    segment->frozen = segment->count;
}

static vh_status damaged(const vh_segment *segment, const char *how)
{
    return vh_fail(VH_CORRUPT, "the data file is damaged: %s in segment %" PRIu64, how,
                   segment->number);
}

vh_status vh_segment_check_list(const vh_segment *segment, const char *bytes)
{
    if (memcmp(bytes, &(uint64_t){list_checksum(segment, bytes)}, sizeof(uint64_t)) != 0)
        return damaged(segment, "the checksum of the ids differs");
    return VH_OK;
}

vh_status vh_segment_check_row(const vh_segment *segment, uint32_t row, const char *row_bytes)
{
    size_t size = segment->geometry.row_bytes;
    if (memcmp(row_bytes + size, &(checksum){checksum_at(segment, row, row_bytes, size)},
               sizeof(checksum)) != 0)
        return damaged(segment, "the checksum of a row differs");
    return VH_OK;
}

/* A piece holds its ids, then their stamps, then their rows. */
static void copy_piece(const vh_segment *segment, uint32_t first, size_t count, char *piece,
                       bool to_piece)
{
    const vh_geometry *geometry = &segment->geometry;
    char *bytes = segment->memory.data;
    void *runs[] = {vh_segment_ids(bytes) + first, vh_segment_stamps(geometry, bytes) + first,
                    bytes + vh_segment_row_offset(geometry, first)};
    size_t sizes[] = {sizeof(int64_t), sizeof(uint32_t), geometry->stride};
    for (size_t i = 0; i < G_N_ELEMENTS(runs); piece += count * sizes[i++])
        memcpy(to_piece ? piece : runs[i], to_piece ? runs[i] : piece, count * sizes[i]);
}

vh_status vh_segment_cut_piece(const vh_segment *segment, vh_span *out)
{
    size_t count = segment->count - segment->stored;
    VH_TRY(vh_span_new(count * (LISTED_BYTES + segment->geometry.stride), out));
    copy_piece(segment, segment->stored, count, out->data, true);
    return VH_OK;
}

vh_status vh_segment_add_piece(vh_segment *segment, uint64_t first, const char *piece, size_t size)
{
    size_t each = LISTED_BYTES + segment->geometry.stride, count = size / each;
    if (first != segment->count || size % each || count == 0 ||
        count >= segment->geometry.capacity - first)
        return damaged(segment, "a piece does not fit");
    copy_piece(segment, segment->count, count, (char *)piece, false);
    segment->stored = segment->frozen = segment->count += count;
    return VH_OK;
}
