#include "worker/client/checkpoint/selection.h"

#include <fnmatch.h>
#include <string.h>

vh_selection vh_selection_of(const char *scope, const char *const *patterns,
                             const vh_rename *renames, size_t rename_count)
{
    size_t count = patterns ? g_strv_length((char **)patterns) : 0;
    char *prefix = scope && *scope ? g_strconcat(scope, "/", NULL) : g_strdup("");
    return (vh_selection){prefix, patterns,     renames,
                          count,  rename_count, g_new0(bool, count + rename_count + 1)};
}

void vh_selection_clear(vh_selection *selection)
{
    g_free(selection->scope);
    g_free(selection->used);
}

bool vh_name_is_hidden(const char *name)
{
    return g_str_has_prefix(name, VH_HIDDEN_PREFIX);
}

bool vh_selection_takes(vh_selection *selection, const char *key)
{
    bool is_taken = selection->pattern_count == 0;
    for (size_t i = 0; i < selection->pattern_count && !vh_name_is_hidden(key); i++) {
        const char *pattern = selection->patterns[i];
        if (strcmp(pattern, key) == 0 || fnmatch(pattern, key, 0) == 0)
            is_taken = selection->used[i] = true;
    }
    return is_taken;
}

static const char *hidden_prefix(const char *name)
{
    return vh_name_is_hidden(name) ? VH_HIDDEN_PREFIX : "";
}

char *vh_selection_name(vh_selection *selection, const char *key)
{
    const char *hidden = hidden_prefix(key), *rest = key + strlen(hidden);
    for (size_t i = 0; i < selection->rename_count; i++) {
        const vh_rename *rename = &selection->renames[i];
        if (g_str_has_prefix(rest, rename->from)) {
            selection->used[selection->pattern_count + i] = true;
            return g_strconcat(hidden, selection->scope, rename->to, rest + strlen(rename->from),
                               NULL);
        }
    }
    return g_strconcat(hidden, selection->scope, rest, NULL);
}

char *vh_selection_key(const vh_selection *selection, const char *name)
{
    const char *hidden = hidden_prefix(name), *rest = name + strlen(hidden);
    if (!g_str_has_prefix(rest, selection->scope))
        return NULL;
    rest += strlen(selection->scope);
    for (size_t i = 0; i < selection->rename_count; i++) {
        const vh_rename *rename = &selection->renames[i];
        if (g_str_has_prefix(rest, rename->to))
            return g_strconcat(hidden, rename->from, rest + strlen(rename->to), NULL);
    }
    return g_strconcat(hidden, rest, NULL);
}

vh_status vh_selection_check_used(const vh_selection *selection)
{
    for (size_t i = 0; i < selection->pattern_count; i++) {
        if (!selection->used[i])
            return vh_fail(VH_NOT_FOUND, "no name matches '%s'", selection->patterns[i]);
    }
    for (size_t i = 0; i < selection->rename_count; i++) {
        if (!selection->used[selection->pattern_count + i])
            return vh_fail(VH_NOT_FOUND, "no name to rename starts with '%s'",
                           selection->renames[i].from);
    }
    return VH_OK;
}
