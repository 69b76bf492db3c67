#include "common/formats/checkpoint/rows.h"

#include <string.h>

#include "common/crc.h"
#include "common/tensor.h"

struct vh_row_reader {
    vh_checkpoint *checkpoint;
    const vh_stored_entry *entry;
    int64_t done;

    /* The rows come from one of these two, or else from the entry's only part. */
    vh_tensor *whole;
    zip_file_t *member;
    size_t swap_size;
    uint32_t crc;
};

void vh_row_reader_free(vh_row_reader *reader)
{
    if (!reader)
        return;
    vh_tensor_free(reader->whole);
    g_clear_pointer(&reader->member, zip_fclose);
    g_free(reader);
}

static vh_status name_failure(const vh_row_reader *reader, vh_status status)
{
    return vh_context(status, "'%s' in '%s'", reader->entry->about.name, reader->checkpoint->path);
}

static vh_status reader_init(vh_row_reader *reader, const char *name)
{
    vh_checkpoint *checkpoint = reader->checkpoint;
    VH_TRY(vh_checkpoint_find_readable(checkpoint, name, &reader->entry));
    if (checkpoint->zip)
        VH_TRY(name_failure(reader, vh_npz_open_items(checkpoint, reader->entry, &reader->member,
                                                      &reader->swap_size)));
    if (checkpoint->zip ? !reader->member : reader->entry->part_count != 1)
        return vh_checkpoint_read(checkpoint, name, NULL, &reader->whole);
    return VH_OK;
}

vh_status vh_row_reader_open(vh_checkpoint *checkpoint, const char *name, vh_row_reader **out)
{
    *out = g_new(vh_row_reader, 1);
    **out = (vh_row_reader){checkpoint};
    vh_status status = reader_init(*out, name);
    if (status != VH_OK)
        g_clear_pointer(out, vh_row_reader_free);
    return status;
}

static vh_status fill(vh_row_reader *reader, uint64_t at, bool last, void *data, size_t size)
{
    if (reader->member) {
        VH_TRY(vh_zip_read(reader->member, data, size, last));
        vh_swap_bytes(data, size, reader->swap_size);
        return VH_OK;
    }
    const vh_stored_part *part = reader->entry->parts;
    VH_TRY(vh_checkpoint_read_bytes(reader->checkpoint, part, at, data, size));
    reader->crc = part->has_crc ? vh_crc32c(reader->crc, data, size) : 0;
    return last ? vh_part_check_crc(part, reader->crc) : VH_OK;
}

vh_status vh_row_reader_next(vh_row_reader *reader, int64_t count, vh_tensor **out)
{
    const vh_checkpoint_entry *about = &reader->entry->about;
    VH_REQUIRE(count > 0 && count <= about->shape.dims[0] - reader->done);
    vh_shape shape = about->shape;
    shape.dims[0] = count;
    int64_t first = reader->done * (vh_shape_count(&shape) / count);
    reader->done += count;
    if (reader->whole)
        return vh_tensor_view(reader->whole, first, &shape, out);
    g_autoptr(vh_tensor) rows = NULL;
    VH_TRY(vh_tensor_new(about->dtype, &shape, &rows));
    VH_TRY(name_failure(reader, fill(reader, first * vh_dtype_size(about->dtype),
                                     reader->done == about->shape.dims[0], vh_tensor_data(rows),
                                     vh_tensor_bytes(rows))));
    *out = g_steal_pointer(&rows);
    return VH_OK;
}

char *vh_manifest_table_of(const json_t *manifest, const char *name)
{
    const char *slash = strrchr(name, '/');
    if (!slash)
        return NULL;
    g_autofree char *key = g_strndup(name, slash - name);
    const json_t *columns =
        json_object_get(json_object_get(json_object_get(manifest, "variables"), key), "columns");
    for (size_t i = 0; i < json_array_size(columns); i++) {
        if (g_strcmp0(json_string_value(json_array_get(columns, i)), slash + 1) == 0)
            return g_steal_pointer(&key);
    }
    return NULL;
}

/* The ids that go with the tensor `name`, if that is a table's column. */
static const vh_checkpoint_entry *find_ids(const vh_checkpoint *checkpoint, const char *name)
{
    const char *slash = strrchr(name, '/');
    if (!slash || !checkpoint->manifest)
        return NULL;
    g_autofree char *ids_name = g_strdup_printf(
        "%.*s/%s" VH_IDS_COLUMN, (int)(slash - name), name,
        g_str_has_prefix(slash + 1, VH_CANDIDATE_PREFIX) ? VH_CANDIDATE_PREFIX : "");
    const vh_checkpoint_entry *ids = vh_checkpoint_find(checkpoint, ids_name);
    /* Only then is the manifest worth parsing. */
    g_autoptr(json_t) manifest = ids ? json_loads(checkpoint->manifest, 0, NULL) : NULL;
    g_autofree char *table = vh_manifest_table_of(manifest, name);
    return table ? ids : NULL;
}

vh_status vh_checkpoint_read_ids(vh_checkpoint *checkpoint, const char *name, vh_tensor **out)
{
    *out = NULL;
    const vh_checkpoint_entry *column = vh_checkpoint_find(checkpoint, name),
                              *key = find_ids(checkpoint, name);
    if (!column || !key || key->dtype != VH_INT64 || key->shape.rank != 1 ||
        column->dtype == VH_STRING || column->shape.rank == 0 ||
        column->shape.dims[0] != key->shape.dims[0])
        return VH_OK;
    return vh_checkpoint_read(checkpoint, key->name, NULL, out);
}
