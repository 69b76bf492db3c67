#include "common/formats/checkpoint/paths.h"

#include <inttypes.h>
#include <string.h>

#include "common/formats/checkpoint/state_file.h"
#include "common/formats/input.h"
#include "common/order.h"

#define NAME_IN_FOLDER "ckpt"
#define SHARD_PATTERN "-????\?-of-?????"
#define SHARD_DIGITS 5

static const char *const endings[] = {
    [VH_BUNDLE] = "",
    [VH_SAFETENSORS] = ".safetensors",
    [VH_SHARDED_SAFETENSORS] = ".safetensors.index.json",
    [VH_NPZ] = ".npz",
};

vh_format vh_format_of(const char *path)
{
    vh_format format = VH_NPZ;
    while (!vh_path_ends_in(path, endings[format]))
        format--;
    return format;
}

size_t vh_checkpoint_stem_size(const char *path)
{
    return strlen(path) - strlen(endings[vh_format_of(path)]);
}

char *vh_checkpoint_main_file(const char *path)
{
    return g_strconcat(path, vh_format_of(path) == VH_BUNDLE ? ".index" : "", NULL);
}

bool vh_checkpoint_exists(const char *path)
{
    g_autofree char *file = vh_checkpoint_main_file(path);
    return g_file_test(file, G_FILE_TEST_IS_REGULAR);
}

char *vh_checkpoint_shard_path(const char *path, size_t index, size_t count)
{
    if (vh_format_of(path) == VH_BUNDLE)
        return g_strdup_printf("%s.data-%05zu-of-%05zu", path, index, count);
    return g_strdup_printf("%.*s-%05zu-of-%05zu.safetensors", (int)vh_checkpoint_stem_size(path),
                           path, index + 1, count);
}

/* The text before "BEFORE-00000-of-00000AFTER", if `file` ends so. */
static char *shard_stem(const char *file, const char *before, const char *after, size_t *count)
{
    g_autofree char *pattern = g_strconcat("*", before, SHARD_PATTERN, after, NULL);
    if (!g_pattern_match_simple(pattern, file))
        return NULL;
    const char *digits = file + strlen(file) - strlen(after) - SHARD_DIGITS;
    if (strspn(digits, "0123456789") != SHARD_DIGITS)
        return NULL;
    *count = g_ascii_strtoull(digits, NULL, 10);
    return g_strndup(file, strlen(file) - strlen(pattern + 1));
}

char *vh_checkpoint_owning(const char *file, size_t *count)
{
    *count = 0;
    g_autofree char *stem = shard_stem(file, "", endings[VH_SAFETENSORS], count);
    if (stem)
        return g_strconcat(stem, endings[VH_SHARDED_SAFETENSORS], NULL);
    if (vh_format_of(file) != VH_BUNDLE)
        return g_strdup(file);
    if (g_str_has_suffix(file, ".index"))
        return g_strndup(file, strlen(file) - strlen(".index"));
    return shard_stem(file, ".data", "", count);
}

static bool names_a_folder(const char *path)
{
    const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
    return !*name || strcmp(name, ".") == 0 || strcmp(name, "..") == 0;
}

char *vh_checkpoint_target(const char *path)
{
    if (names_a_folder(path))
        return g_build_filename(path, NAME_IN_FOLDER, NULL);
    size_t count = 0;
    char *prefix = vh_format_of(path) == VH_BUNDLE ? vh_checkpoint_owning(path, &count) : NULL;
    return prefix ? prefix : g_strdup(path);
}

GPtrArray *vh_path_siblings(const char *path)
{
    const char *slash = strrchr(path, '/');
    g_autofree char *folder = g_strndup(path, slash ? slash + 1 - path : 0);
    g_autoptr(GDir) listing = g_dir_open(*folder ? folder : ".", 0, NULL);
    GPtrArray *paths = g_ptr_array_new_with_free_func(g_free);
    for (const char *name; listing && (name = g_dir_read_name(listing));)
        g_ptr_array_add(paths, g_strconcat(folder, name, NULL));
    return paths;
}

static char *series_base(const char *series)
{
    return g_file_test(series, G_FILE_TEST_IS_DIR) ? g_build_filename(series, NAME_IN_FOLDER, NULL)
                                                   : vh_checkpoint_target(series);
}

char *vh_series_member(const char *series, uint64_t number)
{
    g_autofree char *base = series_base(series);
    size_t stem = vh_checkpoint_stem_size(base);
    return g_strdup_printf("%.*s-%" PRIu64 "%s", (int)stem, base, number, base + stem);
}

bool vh_series_number(const char *series, const char *member, uint64_t *number)
{
    const char *dash = strrchr(member, '-');
    if (!dash)
        return false;
    *number = g_ascii_strtoull(dash + 1, NULL, 10);
    g_autofree char *expected = vh_series_member(series, *number);
    return strcmp(expected, member) == 0;
}

static int compare_numbers(const void *a, const void *b)
{
    return VH_ORDER(*(uint64_t *)a, *(uint64_t *)b);
}

/* The checkpoints in the folder of `path`. */
static GPtrArray *checkpoints_beside(const char *path)
{
    g_autoptr(GPtrArray) files = vh_path_siblings(path);
    GPtrArray *found = g_ptr_array_new_with_free_func(g_free);
    for (size_t i = 0; i < files->len; i++) {
        size_t count = 0;
        g_autofree char *owner = vh_checkpoint_owning(files->pdata[i], &count);
        if (owner && count == 0 && vh_checkpoint_exists(owner))
            g_ptr_array_add(found, g_steal_pointer(&owner));
    }
    return found;
}

GArray *vh_series_numbers(const char *series)
{
    g_autofree char *base = series_base(series);
    g_autoptr(GPtrArray) found = checkpoints_beside(base);
    GArray *numbers = g_array_new(false, false, sizeof(uint64_t));
    for (size_t i = 0; i < found->len; i++) {
        uint64_t number = 0;
        if (vh_series_number(series, found->pdata[i], &number))
            g_array_append_val(numbers, number);
    }
    g_array_sort(numbers, compare_numbers);
    return numbers;
}

/* Takes over `candidate`, which may be NULL, and keeps it in `*out` if it exists. */
static bool try_path(char *candidate, char **out)
{
    if (candidate && vh_checkpoint_exists(candidate))
        *out = candidate;
    else
        g_free(candidate);
    return *out != NULL;
}

static vh_status locate_in_folder(const char *folder, char **out)
{
    g_autofree char *state = g_build_filename(folder, VH_STATE_FILE, NULL);
    if (try_path(g_build_filename(folder, "variables", "variables", NULL), out))
        return VH_OK;
    if (g_file_test(state, G_FILE_TEST_IS_REGULAR))
        return vh_state_file_newest(state, out);
    g_autoptr(GPtrArray) found = checkpoints_beside(state);
    if (found->len == 0)
        return vh_fail(VH_NOT_FOUND, "the folder '%s' holds no checkpoint", folder);
    if (found->len > 1)
        return vh_fail(VH_INVALID_ARGUMENT,
                       "the folder '%s' holds %u checkpoints; name one, such as '%s'", folder,
                       found->len, (char *)found->pdata[0]);
    *out = g_strdup(found->pdata[0]);
    return VH_OK;
}

static char *without_ending(const char *path, const char *ending)
{
    return g_str_has_suffix(path, ending) ? g_strndup(path, strlen(path) - strlen(ending)) : NULL;
}

vh_status vh_checkpoint_locate(const char *path, char **out)
{
    *out = NULL;
    size_t count = 0;
    g_autofree char *name = g_path_get_basename(path), *folder = g_path_get_dirname(path);
    if (try_path(vh_checkpoint_owning(path, &count), out) || try_path(g_strdup(path), out) ||
        try_path(without_ending(path, ".meta"), out) ||
        try_path(g_strconcat(path, ".index.json", NULL), out))
        return VH_OK;
    if (g_file_test(path, G_FILE_TEST_IS_DIR))
        return locate_in_folder(path, out);
    if (g_file_test(path, G_FILE_TEST_EXISTS)) {
        if (strcmp(name, VH_STATE_FILE) == 0)
            return vh_state_file_newest(path, out);
        if (g_str_has_prefix(name, "saved_model.pb"))
            return locate_in_folder(folder, out);
        return vh_fail(VH_NOT_FOUND,
                       "'%s' is no .safetensors or .npz file, and there is no bundle's .index "
                       "file for it (TensorFlow's one-file checkpoints of before 1.0 are not read)",
                       path);
    }
    g_autoptr(GArray) numbers = vh_series_numbers(path);
    if (numbers->len == 0)
        return vh_fail(VH_NOT_FOUND, "there is no checkpoint at '%s'", path);
    *out = vh_series_member(path, g_array_index(numbers, uint64_t, numbers->len - 1));
    return VH_OK;
}
