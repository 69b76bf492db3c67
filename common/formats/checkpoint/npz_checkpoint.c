/*
 * A checkpoint as .npz. The manifest is the archive's comment, after a mark and its checksum, where
 * NumPy does not see it; one that is too long for that is a member.
 */
#include <stdlib.h>
#include <string.h>

#include "common/box.h"
#include "common/crc.h"
#include "common/formats/checkpoint/pieces.h"
#include "common/formats/checkpoint/reader.h"
#include "common/formats/checkpoint/writer.h"

#define COMMENT_MARK "varhold "
#define COMMENT_LEAD_BYTES (sizeof COMMENT_MARK + 8)
#define MANIFEST_MEMBER VH_HIDDEN_PREFIX "manifest.json"
#define MAX_DEFLATE_GAIN 1032

static vh_status open_archive(const char *path, int flags, zip_t **out)
{
    int code = 0;
    *out = zip_open(path, flags, &code);
    if (*out)
        return VH_OK;
    zip_error_t error;
    zip_error_init_with_code(&error, code);
    vh_status status = vh_zip_fail(&error);
    zip_error_fini(&error);
    return status;
}

static char *comment_for(const char *manifest)
{
    return g_strdup_printf(COMMENT_MARK "%08x %s", vh_crc32c(0, manifest, strlen(manifest)),
                           manifest);
}

static vh_status find_manifest(vh_checkpoint *checkpoint)
{
    const char *comment = zip_get_archive_comment(checkpoint->zip, NULL, ZIP_FL_ENC_RAW);
    zip_int64_t member = zip_name_locate(checkpoint->zip, MANIFEST_MEMBER, 0);
    if (comment && g_str_has_prefix(comment, COMMENT_MARK)) {
        const char *manifest = comment + MIN(strlen(comment), COMMENT_LEAD_BYTES);
        g_autofree char *expected = comment_for(manifest);
        if (strcmp(expected, comment) != 0)
            return vh_fail(VH_CORRUPT, "the checksum of its manifest differs, so it is damaged");
        checkpoint->manifest = vh_arena_strdup(checkpoint->arena, manifest);
    } else if (member >= 0) {
        g_auto(vh_span) text = {0};
        VH_TRY(vh_zip_load(checkpoint->zip, member, &text));
        checkpoint->manifest =
            memcpy(vh_arena_alloc(checkpoint->arena, text.size + 1), text.data, text.size);
    }
    return VH_OK;
}

/* Opens a member, and reads up to its items. */
static vh_status open_member(zip_t *zip, size_t index, zip_file_t **file, vh_npy_header *header)
{
    *file = zip_fopen_index(zip, index, 0);
    if (!*file)
        return vh_zip_fail(zip_get_error(zip));
    g_autofree char *text = g_malloc(VH_NPY_MAX_HEADER_BYTES);
    size_t size = 0;
    VH_TRY(vh_zip_read(*file, text, VH_NPY_LEAD_BYTES, false));
    VH_TRY(vh_npy_header_size(text, VH_NPY_LEAD_BYTES, &size));
    VH_TRY(vh_zip_read(*file, text + VH_NPY_LEAD_BYTES, size - VH_NPY_LEAD_BYTES, false));
    return vh_npy_parse_header(text, size, VH_NO_DTYPE, header);
}

static vh_status describe_member(vh_checkpoint *checkpoint, size_t index, vh_stored_entry *entry)
{
    g_autoptr(zip_file_t) file = NULL;
    vh_npy_header header = {0};
    zip_stat_t about;
    if (zip_stat_index(checkpoint->zip, index, 0, &about) != 0)
        return vh_zip_fail(zip_get_error(checkpoint->zip));
    vh_status status = open_member(checkpoint->zip, index, &file, &header);
    if (status == VH_UNSUPPORTED) {
        entry->flaw = vh_arena_strdup(checkpoint->arena, vh_last_error());
        return VH_OK;
    }
    VH_TRY(status);
    if (about.size / MAX_DEFLATE_GAIN > about.comp_size)
        return vh_fail(VH_CORRUPT, "it claims more bytes than the archive can hold");
    entry->about.dtype = header.dtype;
    entry->about.shape = header.items.shape;
    *entry->parts = (vh_stored_part){index, 0, about.size - header.size, about.crc};
    return vh_items_check(&header.items, entry->parts->size);
}

vh_status vh_npz_open(vh_checkpoint *checkpoint)
{
    VH_TRY(open_archive(checkpoint->path, ZIP_RDONLY, &checkpoint->zip));
    for (zip_int64_t i = 0; i < zip_get_num_entries(checkpoint->zip, 0); i++) {
        g_autofree char *name = vh_npz_array_name(checkpoint->zip, i);
        if (name)
            VH_TRY(vh_context(
                describe_member(checkpoint, i, vh_checkpoint_add_entry(checkpoint, name)), "'%s'",
                name));
    }
    return find_manifest(checkpoint);
}

vh_status vh_npz_open_items(vh_checkpoint *checkpoint, const vh_stored_entry *entry,
                            zip_file_t **out, size_t *swap_size)
{
    g_autoptr(zip_file_t) file = NULL;
    vh_npy_header header = {0};
    VH_TRY(open_member(checkpoint->zip, entry->parts->file, &file, &header));
    *out = header.dtype == VH_STRING || header.items.column_major ? NULL : g_steal_pointer(&file);
    *swap_size = header.items.swap_size;
    return VH_OK;
}

vh_status vh_npz_stream(vh_checkpoint *checkpoint, const vh_stored_entry *entry,
                        const vh_piece_sink *sink)
{
    g_autoptr(zip_file_t) file = NULL;
    size_t swap_size = 0;
    VH_TRY(vh_npz_open_items(checkpoint, entry, &file, &swap_size));
    g_auto(vh_array) decoded = {0};
    if (!file) {
        g_auto(vh_span) member = {0};
        VH_TRY(vh_zip_load(checkpoint->zip, entry->parts->file, &member));
        VH_TRY(vh_npy_read(&member, &(vh_wish){0}, &decoded));
    }
    vh_box whole = vh_box_whole(&entry->about.shape);
    vh_pieces pieces;
    vh_pieces_start(&pieces, &whole, entry->about.dtype);
    int64_t done = 0;
    for (vh_box box; vh_pieces_next(&pieces, &box); done += vh_shape_count(&box.size)) {
        g_autoptr(vh_tensor) piece = NULL;
        VH_TRY(vh_tensor_new(entry->about.dtype, &box.size, &piece));
        if (decoded.dtype) {
            VH_TRY(vh_array_copy(&decoded, done, vh_tensor_count(piece), piece, 0));
        } else {
            VH_TRY(vh_zip_read(file, vh_tensor_data(piece), vh_tensor_bytes(piece), pieces.ended));
            vh_swap_bytes(vh_tensor_data(piece), vh_tensor_bytes(piece), swap_size);
        }
        VH_TRY(sink->visit(sink->context, box.start, piece));
    }
    return VH_OK;
}

static vh_status plan(vh_writer *writer)
{
    for (size_t i = 0; i < writer->parts->len; i++) {
        const vh_planned_part *part = vh_writer_part(writer, i);
        if (vh_npy_check_dtype(part->dtype) != VH_OK)
            return vh_fail(VH_UNSUPPORTED,
                           ".npz cannot hold '%s', which is %s; a TensorFlow bundle can",
                           part->item->name, vh_dtype_name(part->dtype));
    }
    return VH_OK;
}

/* What libzip is reading. It takes the members one after the other. */
typedef struct {
    vh_writer *writer;
    vh_status status;
    GBytes *bytes; /* A header, or a piece, */
    size_t taken;  /* and how much of that it has had. */
    int64_t elements_left;
} member_feed;

typedef struct {
    member_feed *feed;
    const vh_planned_part *part;
} member;

static void offer(member_feed *feed, GBytes *bytes)
{
    g_bytes_unref(feed->bytes);
    feed->bytes = bytes;
    feed->taken = 0;
}

static vh_status start_member(member_feed *feed, const vh_planned_part *part)
{
    feed->elements_left = vh_shape_count(part->shape);
    if (part->dtype != VH_STRING || feed->elements_left == 0) {
        offer(feed, g_string_free_to_bytes(vh_npy_format_header(part->dtype, part->shape, 1)));
        return VH_OK;
    }
    g_autoptr(vh_tensor) strings = NULL;
    char *file = NULL;
    size_t size = 0;
    VH_TRY(feed->writer->next_piece(feed->writer->source, &strings));
    VH_TRY(vh_context(vh_write_to_memory(vh_npy_write, strings, &file, &size), "'%s'",
                      part->item->name));
    offer(feed, g_bytes_new_with_free_func(file, size, free, file));
    feed->elements_left = 0;
    return VH_OK;
}

static zip_int64_t read_member(member_feed *feed, void *data, size_t room)
{
    if (feed->taken == g_bytes_get_size(feed->bytes) && feed->elements_left > 0) {
        vh_tensor *piece = NULL;
        feed->status = feed->writer->next_piece(feed->writer->source, &piece);
        if (feed->status != VH_OK)
            return -1;
        feed->elements_left -= vh_tensor_count(piece);
        offer(feed, g_bytes_new_with_free_func(vh_tensor_data(piece), vh_tensor_bytes(piece),
                                               (GDestroyNotify)vh_tensor_free, piece));
    }
    size_t size = MIN(room, g_bytes_get_size(feed->bytes) - feed->taken);
    memcpy(data, (const char *)g_bytes_get_data(feed->bytes, NULL) + feed->taken, size);
    feed->taken += size;
    return (zip_int64_t)size;
}

static zip_int64_t serve_member(void *context, void *data, zip_uint64_t size,
                                zip_source_cmd_t command)
{
    member *self = context;
    switch (command) {
    case ZIP_SOURCE_SUPPORTS:
        return ZIP_SOURCE_SUPPORTS_READABLE;
    case ZIP_SOURCE_OPEN:
        self->feed->status = start_member(self->feed, self->part);
        return self->feed->status == VH_OK ? 0 : -1;
    case ZIP_SOURCE_READ:
        return read_member(self->feed, data, size);
    case ZIP_SOURCE_STAT:
        zip_stat_init(data);
        return sizeof(zip_stat_t);
    case ZIP_SOURCE_ERROR:
        return zip_error_to_data(&(zip_error_t){ZIP_ER_INTERNAL}, data, size);
    default:
        return 0;
    }
}

static vh_status add_member(zip_t *zip, const char *name, zip_source_t *source)
{
    zip_int64_t index = source ? zip_file_add(zip, name, source, ZIP_FL_ENC_UTF_8) : -1;
    if (index < 0)
        zip_source_free(source);
    if (index < 0 || zip_set_file_compression(zip, index, ZIP_CM_STORE, 0) != 0)
        return vh_zip_fail(zip_get_error(zip));
    return VH_OK;
}

static vh_status add_manifest(zip_t *zip, const char *manifest, bool as_member)
{
    g_autofree char *comment = comment_for(manifest);
    if (as_member || strlen(comment) > UINT16_MAX)
        return add_member(zip, MANIFEST_MEMBER,
                          zip_source_buffer(zip, manifest, strlen(manifest), 0));
    return zip_set_archive_comment(zip, comment, strlen(comment)) == 0
               ? VH_OK
               : vh_zip_fail(zip_get_error(zip));
}

static vh_status write_archive(vh_writer *writer)
{
    g_autofree char *path = vh_staging_path(writer->staging, VH_STAGED_MAIN);
    g_autofree member *members = g_new(member, writer->parts->len);
    member_feed feed = {writer};
    g_autoptr(zip_t) zip = NULL;
    VH_TRY(open_archive(path, ZIP_CREATE | ZIP_TRUNCATE, &zip));
    for (size_t i = 0; i < writer->parts->len; i++) {
        members[i] = (member){&feed, vh_writer_part(writer, i)};
        g_autofree char *name = g_strconcat(members[i].part->item->name, ".npy", NULL);
        VH_TRY(add_member(zip, name, zip_source_function(zip, serve_member, &members[i])));
    }
    bool is_empty = writer->parts->len == 0; /* libzip writes no archive without members. */
    if (writer->manifest || is_empty)
        VH_TRY(add_manifest(zip, writer->manifest ? writer->manifest : "{}", is_empty));
    bool closed = zip_close(zip) == 0;
    offer(&feed, NULL);
    if (closed)
        zip = NULL;
    VH_TRY(feed.status);
    return closed ? VH_OK
                  : vh_context(vh_zip_fail(zip_get_error(zip)), "cannot write '%s'", writer->path);
}

const vh_writer_format vh_npz_writer = {plan, write_archive};
