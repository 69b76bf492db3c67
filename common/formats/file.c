/* Chooses the format of a file. */
#include "varhold/file.h"

#include <string.h>
#include <unistd.h>
#include <zlib.h>

#include "common/formats/array.h"
#include "common/formats/output.h"

#define SNIFFED_BYTES 512

static bool is_text(const vh_span *bytes)
{
    bool is_utf16 = bytes->size >= 2 && (uint8_t)bytes->data[0] >= 0xfe;
    return is_utf16 || !memchr(bytes->data, '\0', MIN(bytes->size, SNIFFED_BYTES));
}

typedef struct {
    const char *endings[2];
    bool (*matches)(const vh_span *bytes);
    vh_status (*read)(const vh_span *bytes, const vh_wish *wish, vh_array *out);
    vh_status (*write)(const vh_tensor *tensor, FILE *file);
    bool is_text, has_parts;
} file_format;

/* Surer marks come first. */
static const file_format formats[] = {
    {{".tfrecord", ".tfrecords"}, vh_tfrecord_matches, vh_tfrecord_read},
    {{".npy"}, vh_npy_matches, vh_npy_read, vh_npy_write},
    {{".npz"}, vh_npz_matches, vh_npz_read, .has_parts = true},
    {{".idx", "-ubyte"}, vh_idx_matches, vh_idx_read, vh_idx_write},
    {{".json"}, vh_json_matches, vh_json_read, vh_json_write, .is_text = true},
    {{".csv"}, is_text, vh_csv_read, vh_csv_write, .is_text = true, .has_parts = true},
};

static const file_format *format_of_name(const char *path)
{
    g_autofree char *plain = g_strndup(path, strlen(path) - (vh_path_ends_in(path, ".gz") ? 3 : 0));
    for (size_t i = 0; i < G_N_ELEMENTS(formats); i++) {
        for (size_t k = 0; k < G_N_ELEMENTS(formats[i].endings) && formats[i].endings[k]; k++) {
            if (vh_path_ends_in(plain, formats[i].endings[k]))
                return &formats[i];
        }
    }
    return NULL;
}

static vh_status decode(const char *path, vh_span *bytes, const vh_wish *wish, vh_array *out)
{
    if (!vh_tfrecord_matches(bytes)) /* The size of a first record can look like gzip's mark. */
        VH_TRY(vh_input_gunzip(bytes));
    const file_format *format = format_of_name(path);
    for (size_t i = 0; !format && i < G_N_ELEMENTS(formats); i++)
        format = formats[i].matches(bytes) ? &formats[i] : NULL;
    if (!format)
        return vh_fail(VH_INVALID_ARGUMENT, "it is no .npy, .npz, IDX, CSV, JSON or TFRecord file");
    if (wish->part && !format->has_parts)
        return vh_fail(VH_NOT_FOUND, "it has no part '%s'; only .npz and CSV files have parts",
                       wish->part);
    if (format->is_text)
        VH_TRY(vh_input_decode_text(bytes));
    return format->read(bytes, wish, out);
}

/* Splits "FILE:PART" where FILE exists, as both may have colons of their own. */
static char *split_path(const char *path, const char **part)
{
    *part = NULL;
    if (access(path, F_OK) == 0)
        return g_strdup(path);
    for (const char *colon = path; (colon = strchr(colon, ':')); colon++) {
        g_autofree char *file = g_strndup(path, colon - path);
        if (access(file, F_OK) == 0) {
            *part = colon + 1;
            return g_steal_pointer(&file);
        }
    }
    return g_strdup(path);
}

vh_status vh_array_open(const char *path, const vh_wish *wish, vh_array *out)
{
    VH_REQUIRE(path && (!wish->dtype || vh_dtype_is(wish->dtype, VH_KINDS_STORABLE)));
    vh_wish whole_wish = *wish;
    g_autofree char *file = split_path(path, &whole_wish.part);
    g_auto(vh_span) bytes = {0};
    VH_TRY(vh_input_load(file, &bytes));
    return vh_context(decode(file, &bytes, &whole_wish, out), "'%s'", file);
}

vh_status vh_file_load_as(const char *path, vh_dtype dtype, const vh_shape *shape, vh_tensor **out)
{
    VH_REQUIRE(out);
    *out = NULL;
    g_auto(vh_array) array = {0};
    VH_TRY(vh_array_open(path, &(vh_wish){.dtype = dtype, .shape = shape}, &array));
    return vh_array_to_tensor(&array, out);
}

vh_status vh_file_load(const char *path, vh_dtype dtype, vh_tensor **out)
{
    return vh_file_load_as(path, dtype, NULL, out);
}

static vh_status gzip_staged(vh_staging *staging, const char *from, const char *to)
{
    g_autofree char *source = vh_staging_path(staging, from);
    g_autofree char *target = vh_staging_path(staging, to);
    g_auto(vh_span) bytes = {0};
    VH_TRY(vh_staging_finish(staging));
    VH_TRY(vh_input_load(source, &bytes));
    gzFile file = gzopen(target, "wbe");
    if (!file)
        return vh_fail_errno("write", target);
    bool written = gzfwrite(bytes.data, 1, bytes.size, file) == bytes.size;
    return gzclose(file) == Z_OK && written ? VH_OK : vh_fail_errno("write", target);
}

vh_status vh_file_save(const char *path, const vh_tensor *tensor)
{
    VH_REQUIRE(path && tensor && vh_dtype_is(vh_tensor_dtype(tensor), VH_KINDS_STORABLE));
    const file_format *format = format_of_name(path);
    if (!format || !format->write)
        return vh_fail(VH_INVALID_ARGUMENT, "'%s' must end in .npy, .csv, .json or .idx", path);
    g_autoptr(vh_staging) staging = NULL;
    FILE *file = NULL;
    VH_TRY(vh_staging_open(path, &staging));
    VH_TRY(vh_staging_start(staging, "plain", &file));
    vh_status status = format->write(tensor, file);
    if (status != VH_OK)
        return vh_fail(status, "'%s': %s; a .json file can", path, vh_last_error());
    if (!vh_path_ends_in(path, ".gz"))
        return vh_staging_publish(staging, "plain", path);
    VH_TRY(gzip_staged(staging, "plain", "gzipped"));
    return vh_staging_publish(staging, "gzipped", path);
}
