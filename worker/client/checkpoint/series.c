/* A numbered series of checkpoints, of which the last few are kept. */
#include <string.h>
#include <unistd.h>

#include "common/formats/checkpoint/reader.h"
#include "common/formats/checkpoint/state_file.h"
#include "common/formats/checkpoint/writer.h"

/* Taking the staging folder keeps out a writer, and clears what a killed one left. */
static void remove_member(const char *path)
{
    g_autoptr(vh_staging) staging = NULL;
    if (vh_staging_open(path, &staging) != VH_OK)
        return;
    g_autofree char *main_file = vh_checkpoint_main_file(path);
    unlink(main_file);
    vh_checkpoint_remove_shards(path, 0);
}

/* Clears what saves that were killed left of members that never came to exist. */
static void remove_remains(const char *series, const char *newest)
{
    g_autoptr(GPtrArray) files = vh_path_siblings(newest);
    for (size_t i = 0; i < files->len; i++) {
        const char *file = files->pdata[i], *slash = strrchr(file, '/');
        const char *name = slash ? slash + 1 : file;
        g_autofree char *target = vh_staging_target(name);
        size_t count = 0;
        g_autofree char *member = target
                                      ? g_strdup_printf("%.*s%s", (int)(name - file), file, target)
                                      : vh_checkpoint_owning(file, &count);
        uint64_t number = 0;
        g_autoptr(vh_staging) staging = NULL;
        if (member && vh_series_number(series, member, &number) &&
            (target || !vh_checkpoint_exists(member)) &&
            vh_staging_open(member, &staging) == VH_OK && !vh_checkpoint_exists(member))
            vh_checkpoint_remove_shards(member, 0);
    }
}

vh_status vh_client_save_numbered(vh_client *client, const char *path, uint64_t number, size_t keep,
                                  const vh_save_options *options, vh_checkpoint_report *report)
{
    VH_REQUIRE(path && *path);
    g_autofree char *newest = vh_series_member(path, number);
    remove_remains(path, newest);
    VH_TRY(vh_client_save(client, newest, options, report));
    g_autoptr(GArray) numbers = vh_series_numbers(path);
    size_t seen = 0;
    for (size_t i = numbers->len; keep > 0 && i-- > 0;) {
        uint64_t older = g_array_index(numbers, uint64_t, i);
        if (older <= number && ++seen > keep) {
            g_autofree char *member = vh_series_member(path, older);
            remove_member(member);
        }
    }
    return seen > keep && vh_format_of(newest) == VH_BUNDLE ? vh_state_file_update(newest) : VH_OK;
}

static vh_status verify(const char *path)
{
    g_autoptr(vh_checkpoint) checkpoint = NULL;
    VH_TRY(vh_checkpoint_open(path, &checkpoint));
    return vh_checkpoint_verify(checkpoint, NULL);
}

vh_status vh_checkpoint_newest(const char *path, char **out, uint64_t *number)
{
    VH_REQUIRE(out);
    *out = NULL;
    VH_REQUIRE(path && *path);
    g_autoptr(GArray) numbers = vh_series_numbers(path);
    if (numbers->len == 0)
        return vh_fail(VH_NOT_FOUND, "there is no numbered checkpoint for '%s'", path);
    for (size_t i = numbers->len; i-- > 0;) {
        g_autofree char *member = vh_series_member(path, g_array_index(numbers, uint64_t, i));
        vh_status status = verify(member);
        if (status == VH_OK) {
            *out = strdup(member);
            if (number)
                *number = g_array_index(numbers, uint64_t, i);
        }
        if (status != VH_CORRUPT && status != VH_NOT_FOUND)
            return status;
    }
    return vh_context(VH_CORRUPT, "no checkpoint of '%s' is whole", path);
}
