#include <string.h>

#include "common/crc.h"
#include "common/formats/checkpoint/safetensors.h"
#include "common/formats/checkpoint/writer.h"
#include "common/formats/input.h"
#include "common/formats/json.h"
#include "common/order.h"

#define DEFAULT_SHARD_BYTES 5000000000U
#define HEADER_ALIGNMENT 8

static json_t *describe(const vh_planned_part *part)
{
    return json_pack("{s:s,s:o,s:[II]}", "dtype", vh_dtype_get(part->dtype)->safetensors, "shape",
                     vh_json_from_dims(part->shape->rank, part->shape->dims), "data_offsets",
                     (json_int_t)part->offset, (json_int_t)(part->offset + part->size));
}

/* Wider elements come first, so that each is aligned. */
static int compare_widths(const void *a, const void *b)
{
    const vh_planned_part *x = a, *y = b;
    int wider = (int)vh_dtype_size(y->dtype) - (int)vh_dtype_size(x->dtype);
    return wider ? wider : strcmp(x->item->name, y->item->name);
}

static int compare_offsets(const void *a, const void *b)
{
    const vh_planned_part *x = a, *y = b;
    return VH_ORDER(x->offset, y->offset);
}

static json_t *parse_foreign_header(const vh_writer *writer)
{
    return writer->foreign_header ? json_loads(writer->foreign_header, 0, NULL) : NULL;
}

/* Whether the header that the tensors came with still describes them, in the order now set. */
static bool follow_foreign_header(vh_writer *writer)
{
    g_autoptr(json_t) header = parse_foreign_header(writer);
    json_object_del(header, VH_SAFETENSORS_METADATA);
    if (!header || json_object_size(header) != writer->parts->len)
        return false;
    for (size_t i = 0; i < writer->parts->len; i++) {
        vh_planned_part *part = vh_writer_part(writer, i);
        json_t *was = json_object_get(header, part->item->name);
        part->offset = json_integer_value(json_array_get(json_object_get(was, "data_offsets"), 0));
        g_autoptr(json_t) is = describe(part);
        if (!json_equal(was, is))
            return false;
    }
    g_array_sort(writer->parts, compare_offsets);
    return true;
}

static vh_status plan(vh_writer *writer)
{
    for (size_t i = 0; i < writer->parts->len; i++) {
        vh_planned_part *part = vh_writer_part(writer, i);
        if (!vh_dtype_get(part->dtype)->safetensors)
            return vh_fail(VH_UNSUPPORTED,
                           "safetensors cannot hold '%s', which is %s; a TensorFlow bundle can",
                           part->item->name, vh_dtype_name(part->dtype));
        if (strcmp(part->item->name, VH_SAFETENSORS_METADATA) == 0)
            return vh_fail(VH_UNSUPPORTED, "safetensors cannot hold the name '%s'",
                           part->item->name);
        part->size = vh_shape_count(part->shape) * vh_dtype_size(part->dtype);
    }
    bool is_sharded = writer->format->index != NULL;
    writer->prefers_foreign_header =
        writer->prefers_foreign_header && !is_sharded && follow_foreign_header(writer);
    if (writer->prefers_foreign_header)
        return VH_OK;
    g_array_sort(writer->parts, compare_widths);
    uint64_t room = writer->shard_bytes ? writer->shard_bytes : DEFAULT_SHARD_BYTES, offset = 0;
    for (size_t i = 0, shard = 0; i < writer->parts->len; i++) {
        vh_planned_part *part = vh_writer_part(writer, i);
        if (is_sharded && offset > 0 && offset + part->size > room) {
            shard++;
            offset = 0;
        }
        part->shard = shard;
        part->offset = offset;
        offset += part->size;
    }
    return VH_OK;
}

static int append_json(const char *text, size_t size, void *string)
{
    g_string_append_len(string, text, (gssize)size);
    return 0;
}

static void append_member(GString *header, const char *key, json_t *value)
{
    g_autoptr(json_t) member = json_pack("{so}", key, value);
    g_string_append_c(header, ',');
    json_dump_callback(member, append_json, header, JSON_COMPACT | JSON_EMBED);
}

static void append_metadata(const vh_writer *writer, GString *header, bool with_manifest)
{
    g_autoptr(json_t) foreign = parse_foreign_header(writer);
    /* Hugging Face's loaders refuse metadata that names no format. */
    g_autoptr(json_t) metadata = json_pack("{ss}", "format", "pt");
    json_object_update(metadata, json_object_get(foreign, VH_SAFETENSORS_METADATA));
    json_object_del(metadata, VH_SAFETENSORS_CHECKSUMS);
    if (with_manifest && writer->manifest)
        json_object_set_new(metadata, VH_SAFETENSORS_MANIFEST, json_string(writer->manifest));
    g_string_append_c(header, ',');
    json_dump_callback(metadata, append_json, header, JSON_COMPACT | JSON_EMBED);
}

/* The header of a file of the parts from `first` to `end`, with room for their checksums. */
static GString *build_header(const vh_writer *writer, size_t first, size_t end)
{
    if (writer->prefers_foreign_header)
        return g_string_new(writer->foreign_header);
    GString *header = g_string_new(VH_SAFETENSORS_LEAD);
    g_string_append_printf(header, "%*s\"", (int)(end - first + 1) * VH_SAFETENSORS_CRC_DIGITS, "");
    append_metadata(writer, header, first == 0);
    g_string_append_c(header, '}');
    for (size_t i = first; i < end; i++)
        append_member(header, vh_writer_part(writer, i)->item->name,
                      describe(vh_writer_part(writer, i)));
    g_string_append_c(header, '}');
    while (header->len % HEADER_ALIGNMENT != 0)
        g_string_append_c(header, ' ');
    return header;
}

static void put_crc(char *digits, uint32_t crc)
{
    char text[VH_SAFETENSORS_CRC_DIGITS + 1];
    snprintf(text, sizeof text, "%08x", crc);
    memcpy(digits, text, VH_SAFETENSORS_CRC_DIGITS);
}

static vh_status write_file(vh_writer *writer, FILE *file, size_t first, size_t end)
{
    g_autoptr(GString) header = build_header(writer, first, end);
    uint64_t size = header->len;
    if (size > VH_SAFETENSORS_MAX_HEADER)
        return vh_fail(VH_UNSUPPORTED, "safetensors cannot hold a header of over 100 MB");
    VH_TRY(vh_staging_write(writer->staging, &size, sizeof size));
    VH_TRY(vh_staging_write(writer->staging, header->str, size));
    for (size_t i = first; i < end; i++)
        VH_TRY(vh_writer_copy_part(writer, vh_writer_part(writer, i)));
    if (writer->prefers_foreign_header)
        return VH_OK;
    char *own = header->str + strlen(VH_SAFETENSORS_LEAD), *rest = own + VH_SAFETENSORS_CRC_DIGITS;
    for (size_t i = first; i < end; i++)
        put_crc(rest + (i - first) * VH_SAFETENSORS_CRC_DIGITS, vh_writer_part(writer, i)->crc);
    put_crc(own, vh_crc32c(0, rest, header->str + size - rest));
    if (fseek(file, sizeof size, SEEK_SET) != 0)
        return vh_fail_errno("write", writer->path);
    return vh_staging_write(writer->staging, header->str, size);
}

static vh_status write_single(vh_writer *writer)
{
    FILE *file = NULL;
    VH_TRY(vh_staging_start(writer->staging, VH_STAGED_MAIN, &file));
    VH_TRY(write_file(writer, file, 0, writer->parts->len));
    return vh_staging_finish(writer->staging);
}

static vh_status write_sharded(vh_writer *writer)
{
    size_t end = 0;
    do {
        size_t first = end;
        while (end < writer->parts->len &&
               vh_writer_part(writer, end)->shard == writer->shard_count)
            end++;
        FILE *file = NULL;
        VH_TRY(vh_writer_start_shard(writer, &file));
        VH_TRY(write_file(writer, file, first, end));
    } while (end < writer->parts->len);
    return vh_staging_finish(writer->staging);
}

static GString *build_index(const vh_writer *writer, size_t count)
{
    g_autofree char *own_name = g_path_get_basename(writer->path);
    json_t *places = json_object();
    json_int_t total = 0;
    for (size_t i = 0; i < writer->parts->len; i++) {
        const vh_planned_part *part = vh_writer_part(writer, i);
        g_autofree char *file = vh_checkpoint_shard_path(own_name, part->shard, count);
        json_object_set_new(places, part->item->name, json_string(file));
        total += (json_int_t)part->size;
    }
    g_autoptr(json_t) index =
        json_pack("{s:{sI},s:o}", "metadata", "total_size", total, "weight_map", places);
    GString *text = g_string_new(NULL);
    json_dump_callback(index, append_json, text, JSON_INDENT(2) | JSON_SORT_KEYS);
    return g_string_append_c(text, '\n');
}

static vh_status plan_sharded(vh_writer *writer)
{
    g_autofree char *own_name = g_path_get_basename(writer->path);
    if (!g_utf8_validate(own_name, -1, NULL))
        return vh_fail(VH_UNSUPPORTED, "a safetensors index cannot hold a name that is not UTF-8");
    return plan(writer);
}

const vh_writer_format vh_safetensors_writer = {plan, write_single};
const vh_writer_format vh_sharded_safetensors_writer = {plan_sharded, write_sharded, build_index};
