#include "cli/select.h"

#include <fnmatch.h>
#include <string.h>

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(vh_variable_list, vh_variable_list_clear)

static int by_name(const void *a, const void *b)
{
    return strcmp(vh_variable_name(*(vh_variable *const *)a),
                  vh_variable_name(*(vh_variable *const *)b));
}

static vh_status add_matches(vh_client *client, const char *pattern, unsigned flags,
                             GPtrArray *found)
{
    if (!g_utf8_validate(pattern, -1, NULL))
        return vh_fail(VH_INVALID_ARGUMENT, "the name '%s' is not UTF-8", pattern);
    g_autofree char *prefix = g_strndup(pattern, strcspn(pattern, "*?[\\"));
    g_auto(vh_variable_list) list = {0};
    VH_TRY(vh_client_list(client, prefix, flags, &list));
    for (size_t i = 0; i < list.count; i++) {
        if (strcmp(vh_variable_name(list.items[i]), pattern) == 0) {
            g_ptr_array_add(found, vh_variable_ref(list.items[i]));
            return VH_OK;
        }
    }
    for (size_t i = 0; i < list.count; i++)
        if (fnmatch(pattern, vh_variable_name(list.items[i]), 0) == 0)
            g_ptr_array_add(found, vh_variable_ref(list.items[i]));
    return VH_OK;
}

static GPtrArray *new_list(void)
{
    return g_ptr_array_new_with_free_func((GDestroyNotify)vh_variable_free);
}

static GPtrArray *sorted_without_repeats(GPtrArray *found)
{
    GPtrArray *unique = new_list();
    g_ptr_array_sort(found, by_name);
    for (size_t i = 0; i < found->len; i++)
        if (i == 0 || by_name(&found->pdata[i - 1], &found->pdata[i]) != 0)
            g_ptr_array_add(unique, vh_variable_ref(found->pdata[i]));
    return unique;
}

vh_status cli_select(vh_client *client, const cli_list *patterns, unsigned flags,
                     bool each_must_match, GPtrArray **out)
{
    flags |= VH_WITH_TABLES;
    g_autoptr(GPtrArray) found = new_list();
    if (patterns->count == 0) {
        g_auto(vh_variable_list) all = {0};
        VH_TRY(vh_client_list(client, "", flags, &all));
        for (size_t i = 0; i < all.count; i++)
            g_ptr_array_add(found, vh_variable_ref(all.items[i]));
    }
    for (size_t i = 0; i < patterns->count; i++) {
        size_t before = found->len;
        VH_TRY(add_matches(client, patterns->items[i], flags, found));
        if (each_must_match && found->len == before)
            return vh_fail(VH_NOT_FOUND, "no variable matches '%s'", patterns->items[i]);
    }
    *out = patterns->count > 1 ? sorted_without_repeats(found) : g_steal_pointer(&found);
    return VH_OK;
}
