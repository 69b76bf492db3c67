/* Reads the values of an open checkpoint, piece by piece. */
#include <string.h>

#include "common/box.h"
#include "common/crc.h"
#include "common/formats/checkpoint/pieces.h"
#include "common/formats/checkpoint/reader.h"

vh_status vh_part_check_crc(const vh_stored_part *part, uint32_t crc)
{
    if (part->has_crc && part->crc != crc)
        return vh_fail(VH_CORRUPT, "its checksum differs, so the data is damaged");
    return VH_OK;
}

vh_status vh_meter_tell(const vh_meter *meter, uint64_t done, uint64_t total)
{
    if (meter && meter->report && !meter->report(meter->context, MIN(done, total), total))
        return vh_fail(VH_CANCELLED, "interrupted");
    return VH_OK;
}

static vh_status stream_part(vh_checkpoint *checkpoint, vh_dtype dtype, const vh_stored_part *part,
                             const vh_box *box, const vh_piece_sink *sink)
{
    vh_pieces pieces;
    vh_pieces_start(&pieces, box, dtype);
    uint32_t crc = 0;
    uint64_t at = 0;
    for (vh_box piece; vh_pieces_next(&pieces, &piece);) {
        g_autoptr(vh_tensor) values = NULL;
        VH_TRY(vh_tensor_new(dtype, &piece.size, &values));
        if (dtype == VH_STRING) {
            VH_TRY(vh_bundle_read_strings(checkpoint, part, values));
        } else {
            size_t size = vh_tensor_bytes(values);
            VH_TRY(vh_checkpoint_read_bytes(checkpoint, part, at, vh_tensor_data(values), size));
            crc = part->has_crc ? vh_crc32c(crc, vh_tensor_data(values), size) : 0;
            at += size;
            if (at == part->size)
                VH_TRY(vh_part_check_crc(part, crc));
        }
        VH_TRY(sink->visit(sink->context, piece.start, values));
    }
    return VH_OK;
}

/* Streams the parts that touch `wanted`. */
static vh_status stream_parts(vh_checkpoint *checkpoint, const vh_stored_entry *entry,
                              const vh_box *wanted, const vh_piece_sink *sink)
{
    if (checkpoint->zip)
        return vh_npz_stream(checkpoint, entry, sink);
    vh_box whole = vh_box_whole(&entry->about.shape), shared;
    for (size_t i = 0; i < entry->part_count; i++) {
        const vh_box *box = entry->boxes ? &entry->boxes[i] : &whole;
        if (vh_box_intersect(box, wanted ? wanted : &whole, &shared))
            VH_TRY(stream_part(checkpoint, entry->about.dtype, &entry->parts[i], box, sink));
    }
    return VH_OK;
}

static vh_status stream_entry(vh_checkpoint *checkpoint, const vh_stored_entry *entry,
                              const vh_box *wanted, vh_piece_visitor visit, void *context)
{
    return vh_context(stream_parts(checkpoint, entry, wanted, &(vh_piece_sink){visit, context}),
                      "'%s' in '%s'", entry->about.name, checkpoint->path);
}

vh_status vh_checkpoint_find_readable(const vh_checkpoint *checkpoint, const char *name,
                                      const vh_stored_entry **out)
{
    VH_REQUIRE(checkpoint && name);
    *out = (const vh_stored_entry *)vh_checkpoint_find(checkpoint, name);
    if (!*out)
        return vh_fail(VH_NOT_FOUND, "checkpoint '%s' has no tensor '%s'", checkpoint->path, name);
    if ((*out)->flaw)
        return vh_fail(VH_UNSUPPORTED, "'%s' in '%s' cannot be read: %s", name, checkpoint->path,
                       (*out)->flaw);
    return VH_OK;
}

typedef struct {
    vh_box box;
    vh_tensor *tensor;
} assembly;

static vh_status paste_piece(void *context, const int64_t *start, const vh_tensor *piece)
{
    assembly *into = context;
    vh_box box = vh_box_whole(vh_tensor_shape(piece)), shared;
    memcpy(box.start, start, box.size.rank * sizeof *start);
    if (!vh_box_intersect(&box, &into->box, &shared))
        return VH_OK;
    g_autoptr(vh_tensor) cut = NULL;
    vh_box in_piece = vh_box_within(&shared, &box), in_result = vh_box_within(&shared, &into->box);
    if (!vh_shape_equal(&shared.size, &box.size))
        VH_TRY(vh_tensor_slice(piece, &in_piece, &cut));
    return vh_tensor_paste(into->tensor, in_result.start, cut ? cut : piece);
}

vh_status vh_checkpoint_read(vh_checkpoint *checkpoint, const char *name, const vh_box *box,
                             vh_tensor **out)
{
    VH_REQUIRE(out);
    *out = NULL;
    const vh_stored_entry *entry = NULL;
    VH_TRY(vh_checkpoint_find_readable(checkpoint, name, &entry));
    assembly into = {box ? *box : vh_box_whole(&entry->about.shape)};
    VH_TRY(vh_box_check(&into.box, &entry->about.shape));
    VH_TRY(vh_tensor_new(entry->about.dtype, &into.box.size, &into.tensor));
    g_autoptr(vh_tensor) tensor = into.tensor;
    VH_TRY(stream_entry(checkpoint, entry, &into.box, paste_piece, &into));
    *out = g_steal_pointer(&tensor);
    return VH_OK;
}

vh_status vh_checkpoint_stream(vh_checkpoint *checkpoint, const char *name, vh_piece_visitor visit,
                               void *context)
{
    VH_REQUIRE(visit);
    const vh_stored_entry *entry = NULL;
    VH_TRY(vh_checkpoint_find_readable(checkpoint, name, &entry));
    if (entry->about.dtype != VH_STRING)
        return stream_entry(checkpoint, entry, NULL, visit, context);
    g_autoptr(vh_tensor) strings = NULL;
    VH_TRY(vh_checkpoint_read(checkpoint, name, NULL, &strings));
    return vh_tensor_count(strings) ? visit(context, (int64_t[VH_MAX_RANK]){0}, strings) : VH_OK;
}

typedef struct {
    const vh_meter *meter;
    uint64_t done, total;
} tally;

static vh_status count_piece(void *context, const int64_t *, const vh_tensor *piece)
{
    tally *progress = context;
    progress->done += vh_tensor_bytes(piece);
    return vh_meter_tell(progress->meter, progress->done, progress->total);
}

vh_status vh_checkpoint_verify(vh_checkpoint *checkpoint, const vh_meter *meter)
{
    VH_REQUIRE(checkpoint);
    tally progress = {meter};
    for (size_t i = 0; i < vh_checkpoint_count(checkpoint); i++)
        progress.total += vh_checkpoint_at(checkpoint, i)->bytes;
    for (size_t i = 0; i < vh_checkpoint_count(checkpoint); i++) {
        const vh_stored_entry *entry = checkpoint->entries->pdata[i];
        if (!entry->flaw)
            VH_TRY(stream_entry(checkpoint, entry, NULL, count_piece, &progress));
    }
    return vh_meter_tell(meter, progress.total, progress.total);
}
