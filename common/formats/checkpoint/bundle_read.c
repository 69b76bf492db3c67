#include <inttypes.h>
#include <string.h>

#include "common/box.h"
#include "common/formats/checkpoint/bundle.h"
#include "common/formats/checkpoint/reader.h"
#include "common/formats/checkpoint/table.h"
#include "common/formats/masked_crc.h"
#include "common/varint.h"

#define MAX_SLICES 10000
#define MAX_SHARDS 99999

typedef struct {
    vh_checkpoint *checkpoint;
    vh_arena *arena;
    Vh__Tf__BundleHeader *header;
    GHashTable *slices; /* From their keys to their entries. They sort before all names. */
    GHashTable *files;  /* From shards to the numbers of their files, plus one. */
} index_reader;

static vh_status take_header(index_reader *reader, vh_string value)
{
    VH_TRY(vh_proto_parse(reader->arena, &vh__tf__bundle_header__descriptor, value.data, value.size,
                          &reader->header));
    const Vh__Tf__BundleHeader *header = reader->header;
    if (header->endianness != 0)
        return vh_fail(VH_UNSUPPORTED, "it was written by a big-endian machine");
    if (header->version && header->version->min_consumer > VH_BUNDLE_VERSION)
        return vh_fail(VH_UNSUPPORTED, "it needs a reader of bundle version %d",
                       header->version->min_consumer);
    if (*header->varhold_manifest)
        reader->checkpoint->manifest =
            vh_arena_strdup(reader->checkpoint->arena, header->varhold_manifest);
    return VH_OK;
}

static vh_status take_shape(const Vh__Tf__Shape *shape, vh_shape *out)
{
    int64_t dims[VH_MAX_RANK];
    size_t rank = shape ? shape->n_dim : 0;
    for (size_t i = 0; i < MIN(rank, VH_MAX_RANK); i++)
        dims[i] = shape->dim[i]->size;
    return vh_shape_set(out, rank, dims);
}

static vh_status take_part(index_reader *reader, const Vh__Tf__BundleEntry *stored,
                           const vh_stored_entry *entry, const vh_shape *shape, vh_stored_part *out)
{
    int32_t shard = stored->shard_id, shards = reader->header->num_shards;
    if (shard < 0 || shard >= shards || shards > MAX_SHARDS || stored->offset < 0 ||
        stored->size < 0)
        return vh_fail(VH_CORRUPT, "it lies outside the data files");
    size_t number = GPOINTER_TO_SIZE(g_hash_table_lookup(reader->files, GINT_TO_POINTER(shard)));
    if (!number) {
        g_autofree char *path = vh_checkpoint_shard_path(reader->checkpoint->path, shard, shards);
        VH_TRY(vh_checkpoint_add_file(reader->checkpoint, path));
        number = reader->checkpoint->files->len;
        g_hash_table_insert(reader->files, GINT_TO_POINTER(shard), GSIZE_TO_POINTER(number));
    }
    *out = (vh_stored_part){number - 1, stored->offset, stored->size, vh_crc_unmask(stored->crc32c),
                            true};
    if (entry->about.dtype == VH_STRING)
        return vh_shape_count(shape) <= stored->size ? VH_OK
                                                     : vh_fail(VH_CORRUPT, "it is too short");
    vh_item_layout layout = {*shape, vh_dtype_size(entry->about.dtype)};
    return entry->flaw ? VH_OK : vh_items_check(&layout, out->size);
}

static vh_status take_box(const Vh__Tf__Slice *slice, const vh_shape *shape, vh_box *out)
{
    if (slice->n_extent != (size_t)shape->rank)
        return vh_fail(VH_CORRUPT, "a slice has another rank");
    *out = vh_box_whole(shape);
    for (int i = 0; i < shape->rank; i++) {
        out->start[i] = slice->extent[i]->start;
        if (slice->extent[i]->has_length_case)
            out->size.dims[i] = slice->extent[i]->length;
    }
    return vh_box_check(out, shape) == VH_OK ? VH_OK : VH_CORRUPT;
}

static vh_status take_slices(index_reader *reader, const Vh__Tf__BundleEntry *stored,
                             vh_stored_entry *entry)
{
    size_t count = stored->n_slices;
    if (count > MAX_SLICES)
        return vh_fail(VH_LIMIT, "%zu slices are past the limit of %d", count, MAX_SLICES);
    vh_box *boxes = vh_arena_alloc(reader->checkpoint->arena, count * sizeof *boxes);
    entry->parts = vh_arena_alloc(reader->checkpoint->arena, count * sizeof *entry->parts);
    entry->part_count = entry->about.slice_count = count;
    entry->boxes = entry->about.slices = boxes;
    for (size_t i = 0; i < count; i++) {
        VH_TRY(take_box(stored->slices[i], &entry->about.shape, &boxes[i]));
        g_autoptr(GString) key = vh_bundle_slice_key(entry->about.name, stored->slices[i]);
        const Vh__Tf__BundleEntry *slice = g_hash_table_lookup(reader->slices, key);
        if (!slice || slice->dtype != stored->dtype)
            return vh_fail(VH_CORRUPT, "slice %zu is missing", i);
        VH_TRY(take_part(reader, slice, entry, &boxes[i].size, &entry->parts[i]));
    }
    if (vh_boxes_check_cover(boxes, count, &entry->about.shape) != VH_OK)
        entry->flaw = "its saved slices do not cover it exactly once";
    return VH_OK;
}

static vh_status take_tensor(index_reader *reader, const char *name, vh_string value)
{
    g_autoptr(vh_arena) arena = vh_arena_new();
    Vh__Tf__BundleEntry *stored = NULL;
    VH_TRY(
        vh_proto_parse(arena, &vh__tf__bundle_entry__descriptor, value.data, value.size, &stored));
    vh_stored_entry *entry = vh_checkpoint_add_entry(reader->checkpoint, name);
    entry->about.dtype = vh_dtype_get(stored->dtype) ? stored->dtype : VH_NO_DTYPE;
    if (!vh_dtype_is(entry->about.dtype, VH_KINDS_STORABLE))
        entry->flaw = "its element type (a variant, or a quantised one) is not supported";
    VH_TRY(take_shape(stored->shape, &entry->about.shape));
    if (stored->n_slices > 0)
        return take_slices(reader, stored, entry);
    return take_part(reader, stored, entry, &entry->about.shape, entry->parts);
}

static vh_status take_row(void *context, vh_string key, vh_string value)
{
    index_reader *reader = context;
    if (key.size == 0)
        return take_header(reader, value);
    if (!reader->header || (key.data[0] && strlen(key.data) != key.size))
        return vh_fail(VH_CORRUPT, "its index is no bundle's");
    if (key.data[0])
        return vh_context(take_tensor(reader, key.data, value), "'%s'", key.data);
    Vh__Tf__BundleEntry *slice = NULL;
    VH_TRY(vh_proto_parse(reader->arena, &vh__tf__bundle_entry__descriptor, value.data, value.size,
                          &slice));
    g_hash_table_insert(reader->slices, g_string_new_len(key.data, (gssize)key.size), slice);
    return VH_OK;
}

static void free_key(void *key)
{
    g_string_free(key, true);
}

vh_status vh_bundle_open(vh_checkpoint *checkpoint)
{
    g_autofree char *path = vh_checkpoint_main_file(checkpoint->path);
    g_auto(vh_span) index = {0};
    g_autoptr(vh_arena) arena = vh_arena_new();
    g_autoptr(GHashTable) files = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) slices =
        g_hash_table_new_full((GHashFunc)g_string_hash, (GEqualFunc)g_string_equal, free_key, NULL);
    index_reader reader = {checkpoint, arena, NULL, slices, files};
    VH_TRY(vh_input_load(path, &index));
    VH_TRY(vh_sorted_table_read(&index, take_row, &reader));
    return reader.header ? VH_OK : vh_fail(VH_CORRUPT, "its index has no header");
}

/* The sizes as varints, a checksum of the sizes, and then the bytes. */
vh_status vh_bundle_read_strings(vh_checkpoint *checkpoint, const vh_stored_part *part,
                                 vh_tensor *out)
{
    g_auto(vh_span) bytes = {0};
    VH_TRY(vh_span_new(part->size, &bytes));
    VH_TRY(vh_checkpoint_read_bytes(checkpoint, part, 0, bytes.data, bytes.size));
    const uint8_t *next = (uint8_t *)bytes.data, *end = next + bytes.size;
    uint64_t total = sizeof(uint32_t), size = 0;
    uint32_t crc = 0;
    for (int64_t i = 0; i < vh_tensor_count(out); i++) {
        if (!vh_read_varint(&next, end, &size) || size > bytes.size || total > bytes.size)
            return vh_fail(VH_CORRUPT, "the sizes of its strings are damaged");
        crc = vh_bundle_crc_size(crc, size);
        total += size;
    }
    if (total != (uint64_t)(end - next))
        return vh_fail(VH_CORRUPT, "the sizes of its strings are damaged");
    VH_TRY(vh_part_check_crc(part, vh_crc32c(crc, next, total)));
    const uint8_t *sizes = (uint8_t *)bytes.data;
    next += sizeof(uint32_t);
    for (int64_t i = 0; i < vh_tensor_count(out) && vh_read_varint(&sizes, end, &size); i++) {
        VH_TRY(vh_tensor_set_string(out, i, next, size));
        next += size;
    }
    return VH_OK;
}
