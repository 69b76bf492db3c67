/* TFRecord: each record is a 64-bit size and then the bytes, each followed by its checksum. */
#include "common/formats/tfrecord.h"

#include <inttypes.h>
#include <string.h>

#include "common/formats/array.h"
#include "common/formats/masked_crc.h"

#define LEAD_BYTES (sizeof(uint64_t) + sizeof(uint32_t))
#define FRAMING_BYTES (LEAD_BYTES + sizeof(uint32_t))

static bool checksum_follows(const char *data, size_t size)
{
    uint32_t stored = 0;
    memcpy(&stored, data + size, sizeof stored);
    return stored == vh_crc_mask(vh_crc32c(0, data, size));
}

bool vh_tfrecord_matches(const vh_span *bytes)
{
    return bytes->size >= LEAD_BYTES && checksum_follows(bytes->data, sizeof(uint64_t));
}

static vh_status check_record(const char *record, size_t left, uint64_t *size)
{
    if (left < FRAMING_BYTES)
        return vh_fail(VH_CORRUPT, "truncated");
    if (!checksum_follows(record, sizeof *size))
        return vh_fail(VH_CORRUPT, "the checksum of its size differs");
    memcpy(size, record, sizeof *size);
    if (*size > left - FRAMING_BYTES)
        return vh_fail(VH_CORRUPT, "truncated");
    if (!checksum_follows(record + LEAD_BYTES, *size))
        return vh_fail(VH_CORRUPT, "its checksum differs");
    return VH_OK;
}

vh_status vh_tfrecord_read(const vh_span *bytes, const vh_wish *, vh_array *out)
{
    g_auto(vh_spool) extents = {0};
    int64_t count = 0;
    for (size_t at = 0; at < bytes->size; count++) {
        vh_extent extent = {at + LEAD_BYTES};
        VH_TRY(vh_context(check_record(bytes->data + at, bytes->size - at, &extent.size),
                          "record %" PRId64, count + 1));
        VH_TRY(vh_spool_append(&extents, &extent, sizeof extent));
        at += FRAMING_BYTES + extent.size;
    }
    *out = (vh_array){VH_STRING, {1, {count}}, vh_span_share(bytes, 0, bytes->size)};
    return vh_spool_finish(&extents, &out->extents);
}

static bool write_checked(FILE *file, const void *data, size_t size)
{
    uint32_t checksum = vh_crc_mask(vh_crc32c(0, data, size));
    return fwrite(data, 1, size, file) == size && fwrite(&checksum, sizeof checksum, 1, file) == 1;
}

bool vh_tfrecord_write(FILE *file, const void *data, size_t size)
{
    return write_checked(file, &(uint64_t){size}, sizeof(uint64_t)) &&
           write_checked(file, data, size);
}
