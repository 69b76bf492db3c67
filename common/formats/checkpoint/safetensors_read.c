#include <string.h>

#include "common/crc.h"
#include "common/formats/checkpoint/reader.h"
#include "common/formats/checkpoint/safetensors.h"
#include "common/formats/json.h"
#include "common/order.h"

static uint32_t crc_at(const char *digits, size_t index)
{
    char text[VH_SAFETENSORS_CRC_DIGITS + 1] = {0};
    memcpy(text, digits + index * VH_SAFETENSORS_CRC_DIGITS, VH_SAFETENSORS_CRC_DIGITS);
    return g_ascii_strtoull(text, NULL, 16);
}

static vh_status take_tensor(vh_stored_entry *entry, json_t *described, uint64_t data_start)
{
    const char *type = NULL;
    json_t *shape = NULL;
    json_int_t begin = 0, end = 0;
    if (json_unpack(described, "{s:s,s:o,s:[II!]}", "dtype", &type, "shape", &shape, "data_offsets",
                    &begin, &end) != 0 ||
        begin < 0 || end < begin)
        return vh_fail(VH_CORRUPT, "its description is damaged");
    VH_TRY(vh_json_to_shape(shape, &entry->about.shape));
    entry->parts->offset = data_start + begin;
    entry->parts->size = end - begin;
    for (vh_dtype dtype = 0; dtype < VH_DTYPE_COUNT; dtype++) {
        if (vh_dtype_get(dtype) && g_strcmp0(vh_dtype_get(dtype)->safetensors, type) == 0) {
            entry->about.dtype = dtype;
            return vh_items_check(&(vh_item_layout){entry->about.shape, vh_dtype_size(dtype)},
                                  entry->parts->size);
        }
    }
    entry->flaw = "its element type (such as an 8-bit float) is not supported";
    return VH_OK;
}

static int compare_places(const void *a, const void *b)
{
    const vh_stored_part *x = *(vh_stored_part *const *)a, *y = *(vh_stored_part *const *)b;
    if (x->offset != y->offset)
        return x->offset < y->offset ? -1 : 1;
    return VH_ORDER(x->size, y->size);
}

static vh_status check_no_gaps(GPtrArray *parts, uint64_t start, uint64_t end)
{
    g_ptr_array_sort(parts, compare_places);
    for (size_t i = 0; i < parts->len; i++) {
        const vh_stored_part *part = parts->pdata[i];
        if (part->offset != start)
            return vh_fail(VH_CORRUPT, "its tensors overlap or leave a gap");
        start += part->size;
    }
    return start == end ? VH_OK
                        : vh_fail(VH_CORRUPT, "it is %s", start > end ? "truncated" : "too long");
}

static vh_status read_header(const vh_data_file *file, vh_checkpoint *checkpoint, vh_span *out)
{
    vh_stored_part start = {.file = checkpoint->files->len - 1};
    uint64_t size = 0;
    VH_TRY(vh_checkpoint_read_bytes(checkpoint, &start, 0, &size, sizeof size));
    if (size > file->size - sizeof size || size > VH_SAFETENSORS_MAX_HEADER)
        return vh_fail(VH_CORRUPT, "it is truncated, or no safetensors file at all");
    VH_TRY(vh_span_new(size + 1, out));
    out->data[--out->size] = '\0';
    return vh_checkpoint_read_bytes(checkpoint, &start, sizeof size, out->data, size);
}

/* Our checksums of the tensors, after checking that of the header; NULL if it has none. */
static vh_status find_checksums(const vh_span *text, const json_t *header, const char **out)
{
    *out = NULL;
    if (!g_str_has_prefix(text->data, VH_SAFETENSORS_LEAD))
        return VH_OK;
    const char *digits = text->data + strlen(VH_SAFETENSORS_LEAD);
    *out = digits + VH_SAFETENSORS_CRC_DIGITS;
    if (strcspn(digits, "\"") != json_object_size(header) * VH_SAFETENSORS_CRC_DIGITS ||
        crc_at(digits, 0) != vh_crc32c(0, *out, text->data + text->size - *out))
        return vh_fail(VH_CORRUPT, "the checksum of its header differs, so it is damaged");
    return VH_OK;
}

static vh_status add_shard(vh_checkpoint *checkpoint, const char *path)
{
    VH_TRY(vh_checkpoint_add_file(checkpoint, path));
    size_t number = checkpoint->files->len - 1;
    const vh_data_file *file = &g_array_index(checkpoint->files, vh_data_file, number);
    g_auto(vh_span) text = {0};
    g_autoptr(json_t) header = NULL;
    const char *checksums = NULL, *name = NULL;
    VH_TRY(read_header(file, checkpoint, &text));
    VH_TRY(vh_json_parse(text.data, text.size, 0, &header));
    if (!json_is_object(header))
        return vh_fail(VH_CORRUPT, "its header is no JSON object");
    VH_TRY(find_checksums(&text, header, &checksums));

    g_autoptr(GPtrArray) parts = g_ptr_array_new();
    json_t *value = NULL;
    json_object_foreach (header, name, value) {
        if (strcmp(name, VH_SAFETENSORS_METADATA) == 0)
            continue;
        vh_stored_entry *entry = vh_checkpoint_add_entry(checkpoint, name);
        *entry->parts =
            (vh_stored_part){number, .crc = checksums ? crc_at(checksums, parts->len) : 0,
                             .has_crc = checksums != NULL};
        VH_TRY(vh_context(take_tensor(entry, value, sizeof(uint64_t) + text.size), "'%s'", name));
        g_ptr_array_add(parts, entry->parts);
    }
    const char *manifest = json_string_value(
        json_object_get(json_object_get(header, VH_SAFETENSORS_METADATA), VH_SAFETENSORS_MANIFEST));
    if (manifest)
        checkpoint->manifest = vh_arena_strdup(checkpoint->arena, manifest);
    else if (!checksums && checkpoint->format == VH_SAFETENSORS)
        checkpoint->foreign_header = vh_arena_strdup(checkpoint->arena, text.data);
    return check_no_gaps(parts, sizeof(uint64_t) + text.size, file->size);
}

vh_status vh_safetensors_open(vh_checkpoint *checkpoint)
{
    return add_shard(checkpoint, checkpoint->path);
}

vh_status vh_safetensors_open_sharded(vh_checkpoint *checkpoint)
{
    g_auto(vh_span) text = {0};
    g_autoptr(json_t) index = NULL, opened = json_object();
    VH_TRY(vh_input_load(checkpoint->path, &text));
    VH_TRY(vh_input_decode_text(&text));
    VH_TRY(vh_json_parse(text.data, text.size, 0, &index));
    json_t *places = json_object_get(index, "weight_map"), *place = NULL;
    if (!json_is_object(places))
        return vh_fail(VH_CORRUPT, "it has no \"weight_map\"");
    g_autofree char *folder = g_path_get_dirname(checkpoint->path);
    const char *name = NULL;
    json_object_foreach (places, name, place) {
        const char *file = json_string_value(place);
        if (!file || strchr(file, '/'))
            return vh_fail(VH_CORRUPT, "the file of '%s' must be a name in the same folder", name);
        if (json_object_get(opened, file))
            continue;
        json_object_set(opened, file, place);
        g_autofree char *path = g_build_filename(folder, file, NULL);
        VH_TRY(vh_context(add_shard(checkpoint, path), "'%s'", file));
    }
    for (size_t i = 0; i < checkpoint->entries->len; i++)
        json_object_del(places, vh_checkpoint_at(checkpoint, i)->name);
    if (json_object_size(places) > 0)
        return vh_fail(VH_CORRUPT, "it lists '%s', which none of its files holds",
                       json_object_iter_key(json_object_iter(places)));
    return VH_OK;
}
