#include <string.h>

#include "common/formats/checkpoint/bundle.h"
#include "common/formats/checkpoint/table.h"
#include "common/formats/checkpoint/writer.h"
#include "common/formats/masked_crc.h"
#include "common/proto.h"

#define MAX_SLICED_RANK 8

/* TensorFlow cannot put slices of other types, or of a higher rank, together again. */
static bool can_be_sliced(const vh_planned_part *part)
{
    vh_dtype dtype = part->dtype;
    return part->item->slice_count > 1 && part->shape->rank <= MAX_SLICED_RANK &&
           vh_shape_count(part->shape) > 0 && dtype != VH_STRING && dtype != VH_FLOAT16 &&
           (dtype == VH_UINT8 || !vh_dtype_is(dtype, VH_KIND_UNSIGNED));
}

static vh_status plan(vh_writer *writer)
{
    g_autoptr(GArray) tensors = writer->parts;
    writer->parts = g_array_new(false, false, sizeof(vh_planned_part));
    for (size_t i = 0; i < tensors->len; i++) {
        vh_planned_part part = g_array_index(tensors, vh_planned_part, i);
        bool sliced = can_be_sliced(&part);
        for (size_t k = 0; k < (sliced ? part.item->slice_count : 1); k++) {
            part.slice = sliced ? &part.item->slices[k] : NULL;
            g_array_append_val(writer->parts, part);
        }
    }
    return VH_OK;
}

static vh_status append(vh_writer *writer, vh_planned_part *part, const void *data, size_t size)
{
    part->crc = vh_crc32c(part->crc, data, size);
    part->size += size;
    return vh_staging_write(writer->staging, data, size);
}

static vh_status copy_strings(vh_writer *writer, vh_planned_part *part)
{
    int64_t count = vh_shape_count(part->shape);
    g_autoptr(vh_tensor) piece = NULL;
    if (count > 0)
        VH_TRY(writer->next_piece(writer->source, &piece));
    const vh_string *strings = piece ? vh_tensor_data(piece) : NULL;
    g_autoptr(GString) sizes = g_string_new(NULL);
    for (int64_t i = 0; strings && i < count; i++) {
        vh_append_varint(sizes, strings[i].size);
        part->crc = vh_bundle_crc_size(part->crc, strings[i].size);
    }
    part->size = sizes->len;
    VH_TRY(vh_staging_write(writer->staging, sizes->str, sizes->len));
    VH_TRY(append(writer, part, &(uint32_t){vh_crc_mask(part->crc)}, sizeof(uint32_t)));
    for (int64_t i = 0; strings && i < count; i++)
        VH_TRY(append(writer, part, strings[i].data, strings[i].size));
    return VH_OK;
}

static vh_status write_data(vh_writer *writer)
{
    uint64_t offset = 0;
    VH_TRY(vh_writer_start_shard(writer, NULL));
    for (size_t i = 0; i < writer->parts->len; i++) {
        vh_planned_part *part = vh_writer_part(writer, i);
        uint64_t size = vh_shape_count(vh_planned_shape(part)) * vh_dtype_size(part->dtype);
        if (writer->shard_bytes && offset > 0 && offset + size > writer->shard_bytes) {
            VH_TRY(vh_writer_start_shard(writer, NULL));
            offset = 0;
        }
        part->shard = writer->shard_count - 1;
        part->offset = offset;
        VH_TRY(part->dtype == VH_STRING ? copy_strings(writer, part)
                                        : vh_writer_copy_part(writer, part));
        offset += part->size;
    }
    return vh_staging_finish(writer->staging);
}

static Vh__Tf__BundleEntry *new_entry(vh_arena *arena, vh_dtype dtype, const vh_shape *shape)
{
    Vh__Tf__BundleEntry *entry = vh_proto_new(arena, &vh__tf__bundle_entry__descriptor);
    entry->dtype = dtype;
    entry->shape = vh_proto_new(arena, &vh__tf__shape__descriptor);
    entry->shape->n_dim = shape->rank;
    entry->shape->dim = vh_arena_alloc(arena, shape->rank * sizeof *entry->shape->dim);
    for (int i = 0; i < shape->rank; i++) {
        entry->shape->dim[i] = vh_proto_new(arena, &vh__tf__dim__descriptor);
        entry->shape->dim[i]->size = shape->dims[i];
    }
    return entry;
}

static Vh__Tf__Slice *new_slice(vh_arena *arena, const vh_box *box)
{
    Vh__Tf__Slice *slice = vh_proto_new(arena, &vh__tf__slice__descriptor);
    slice->n_extent = box->size.rank;
    slice->extent = vh_arena_alloc(arena, slice->n_extent * sizeof *slice->extent);
    for (size_t i = 0; i < slice->n_extent; i++) {
        slice->extent[i] = vh_proto_new(arena, &vh__tf__slice_extent__descriptor);
        slice->extent[i]->start = box->start[i];
        slice->extent[i]->has_length_case = VH__TF__SLICE_EXTENT__HAS_LENGTH_LENGTH;
        slice->extent[i]->length = box->size.dims[i];
    }
    return slice;
}

static void add_row(GArray *rows, vh_arena *arena, const char *key, size_t key_size,
                    const void *message)
{
    ProtobufCBinaryData value = vh_proto_pack(arena, message);
    vh_table_row row = {{vh_arena_copy(arena, key, key_size), key_size},
                        {(char *)value.data, value.len}};
    g_array_append_val(rows, row);
}

static void add_part_rows(GArray *rows, vh_arena *arena, const vh_planned_part *part)
{
    g_autoptr(vh_arena) scratch = vh_arena_new();
    const vh_checkpoint_item *item = part->item;
    Vh__Tf__BundleEntry *entry = new_entry(scratch, part->dtype, vh_planned_shape(part));
    entry->shard_id = (int32_t)part->shard;
    entry->offset = (int64_t)part->offset;
    entry->size = (int64_t)part->size;
    entry->crc32c = vh_crc_mask(part->crc);
    g_autoptr(GString) key = part->slice
                                 ? vh_bundle_slice_key(item->name, new_slice(scratch, part->slice))
                                 : g_string_new(item->name);
    add_row(rows, arena, key->str, key->len, entry);
    if (!part->slice || part->slice != item->slices)
        return;
    Vh__Tf__BundleEntry *whole = new_entry(scratch, part->dtype, part->shape);
    whole->n_slices = item->slice_count;
    whole->slices = vh_arena_alloc(scratch, whole->n_slices * sizeof *whole->slices);
    for (size_t i = 0; i < whole->n_slices; i++)
        whole->slices[i] = new_slice(scratch, &item->slices[i]);
    add_row(rows, arena, item->name, strlen(item->name), whole);
}

static GString *build_index(const vh_writer *writer, size_t count)
{
    g_autoptr(vh_arena) arena = vh_arena_new();
    g_autoptr(GArray) rows = g_array_new(false, false, sizeof(vh_table_row));
    Vh__Tf__BundleHeader *header = vh_proto_new(arena, &vh__tf__bundle_header__descriptor);
    header->num_shards = (int32_t)count;
    header->version = vh_proto_new(arena, &vh__tf__versions__descriptor);
    header->version->producer = VH_BUNDLE_VERSION;
    if (writer->manifest)
        header->varhold_manifest = (char *)writer->manifest;
    add_row(rows, arena, "", 0, header);
    for (size_t i = 0; i < writer->parts->len; i++)
        add_part_rows(rows, arena, vh_writer_part(writer, i));
    return vh_sorted_table_build(rows);
}

const vh_writer_format vh_bundle_writer = {plan, write_data, build_index};
