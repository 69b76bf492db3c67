/* NumPy's .npz: a zip archive of .npy files. */
#include <string.h>

#include "common/formats/npy.h"

#define STEP_BYTES ((size_t)256 << 10)
#define LISTED_BYTES 200

bool vh_npz_matches(const vh_span *bytes)
{
    return bytes->size >= 4 &&
           (memcmp(bytes->data, "PK\3\4", 4) == 0 || memcmp(bytes->data, "PK\5\6", 4) == 0);
}

vh_status vh_zip_fail(zip_error_t *error)
{
    if (zip_error_system_type(error) == ZIP_ET_SYS && zip_error_code_system(error) != 0)
        return vh_fail(VH_IO, "%s", zip_error_strerror(error));
    return vh_fail(VH_CORRUPT, "the archive is truncated or damaged (%s)",
                   zip_error_strerror(error));
}

vh_status vh_zip_read(zip_file_t *file, void *data, size_t size, bool last)
{
    char beyond = 0;
    zip_int64_t got = zip_fread(file, data, size);
    zip_int64_t more = got >= 0 && last ? zip_fread(file, &beyond, 1) : 0;
    if (got < 0 || more < 0)
        return vh_zip_fail(zip_file_get_error(file));
    if ((size_t)got != size || more != 0)
        return vh_fail(VH_CORRUPT, "a member of the archive has the wrong size");
    return VH_OK;
}

vh_status vh_zip_load(zip_t *zip, zip_uint64_t index, vh_span *out)
{
    g_autoptr(zip_file_t) file = zip_fopen_index(zip, index, 0);
    if (!file)
        return vh_zip_fail(zip_get_error(zip));
    g_auto(vh_spool) spool = {0};
    g_autofree char *step = g_malloc(STEP_BYTES);
    for (zip_int64_t got; (got = zip_fread(file, step, STEP_BYTES)) != 0;) {
        if (got < 0)
            return vh_zip_fail(zip_file_get_error(file));
        VH_TRY(vh_spool_append(&spool, step, got));
    }
    return vh_spool_finish(&spool, out);
}

char *vh_npz_array_name(zip_t *zip, zip_uint64_t index)
{
    const char *name = zip_get_name(zip, index, 0);
    return name && g_str_has_suffix(name, ".npy") ? g_strndup(name, strlen(name) - 4) : NULL;
}

/* The member that is asked for, or else the only one. */
static vh_status choose_member(zip_t *zip, const vh_wish *wish, zip_int64_t *out)
{
    g_autoptr(GString) listed = g_string_new(NULL);
    size_t arrays = 0;
    for (zip_int64_t i = 0; i < zip_get_num_entries(zip, 0); i++) {
        g_autofree char *name = vh_npz_array_name(zip, i);
        if (!name)
            continue;
        *out = i;
        if (g_strcmp0(name, wish->part ? wish->part : wish->name) == 0)
            return VH_OK;
        if (listed->len < LISTED_BYTES)
            g_string_append_printf(listed, "%s%s", arrays ? ", " : "", name);
        arrays++;
    }
    if (wish->part)
        return vh_fail(VH_NOT_FOUND, "it has no array '%s', only: %s", wish->part, listed->str);
    if (arrays != 1)
        return vh_fail(VH_NOT_FOUND, "it has %zu arrays (%s); name one as FILE:ARRAY", arrays,
                       listed->str);
    return VH_OK;
}

vh_status vh_npz_read(const vh_span *bytes, const vh_wish *wish, vh_array *out)
{
    zip_error_t error;
    zip_error_init(&error);
    zip_source_t *source = zip_source_buffer_create(bytes->data, bytes->size, 0, &error);
    g_autoptr(zip_t) zip = source ? zip_open_from_source(source, ZIP_RDONLY, &error) : NULL;
    vh_status status = zip ? VH_OK : vh_zip_fail(&error);
    zip_error_fini(&error);
    if (!zip) {
        zip_source_free(source);
        return status;
    }
    zip_int64_t index = 0;
    g_auto(vh_span) member = {0};
    VH_TRY(choose_member(zip, wish, &index));
    VH_TRY(vh_zip_load(zip, index, &member));
    return vh_npy_read(&member, wish, out);
}
