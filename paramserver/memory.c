#include "paramserver/memory.h"

#include <glib.h>
#include <math.h>
#include <string.h>
#include <unistd.h>

#define LEAST_KEPT_BACK ((size_t)48 << 20)
#define MOST_KEPT_BACK ((size_t)512 << 20)

/* A container may see only the end of its path, so a folder that is missing is passed over. */
static size_t lowest_limit(const char *mount, const char *group, const char *file)
{
    size_t lowest = SIZE_MAX;
    g_autofree char *path = g_strdup(group);
    for (char *slash = path + strlen(path); slash; slash = strrchr(path, '/')) {
        *slash = '\0';
        g_autofree char *name = g_build_filename(mount, path, file, NULL);
        g_autofree char *text = NULL;
        guint64 limit;
        if (g_file_get_contents(name, &text, NULL, NULL) &&
            g_ascii_string_to_unsigned(g_strstrip(text), 10, 1, G_MAXUINT64, &limit, NULL))
            lowest = MIN(lowest, limit);
    }
    return lowest;
}

size_t vh_cgroup_memory(const char *root)
{
    g_autofree char *listing = g_build_filename(root, "proc/self/cgroup", NULL);
    g_autofree char *unified = g_build_filename(root, "sys/fs/cgroup", NULL);
    g_autofree char *separate = g_build_filename(unified, "memory", NULL);
    g_autofree char *text = NULL;
    if (!g_file_get_contents(listing, &text, NULL, NULL))
        return SIZE_MAX;
    size_t lowest = SIZE_MAX;
    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
    for (char **line = lines; *line; line++) {
        g_auto(GStrv) fields = g_strsplit(*line, ":", 3);
        if (g_strv_length(fields) < 3 || (*fields[1] && !strstr(fields[1], "memory")))
            continue;
        size_t limit = *fields[1] ? lowest_limit(separate, fields[2], "memory.limit_in_bytes")
                                  : lowest_limit(unified, fields[2], "memory.max");
        lowest = MIN(lowest, limit);
    }
    return lowest;
}

size_t vh_default_memory(size_t servers)
{
    size_t machine = (size_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
    size_t cgroup = vh_cgroup_memory("/");
    return MAX(MIN(machine, cgroup) / 4 * 3 / MAX(servers, 1), VH_LEAST_MEMORY);
}

static vh_status check_enough(size_t memory)
{
    if (memory < VH_LEAST_MEMORY)
        return vh_fail(VH_INVALID_ARGUMENT, "a server needs at least %zuM of memory, not %zu bytes",
                       VH_LEAST_MEMORY >> 20, memory);
    return VH_OK;
}

vh_status vh_memory_parse(const char *text, size_t *out)
{
    static const char units[] = "KMGT";
    VH_REQUIRE(text && out);
    g_autoptr(GRegex) form = g_regex_new("^\\s*(\\d+\\.?\\d*|\\.\\d+) *(?:([KMGT])i?)?B?\\s*$",
                                         G_REGEX_CASELESS | G_REGEX_RAW, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    if (!g_regex_match(form, text, 0, &match))
        return vh_fail(VH_INVALID_ARGUMENT, "'%s' is no size of memory, such as 512M or 3G", text);
    g_autofree char *number = g_match_info_fetch(match, 1), *unit = g_match_info_fetch(match, 2);
    int power = unit && *unit ? (int)(strchr(units, g_ascii_toupper(*unit)) - units) + 1 : 0;
    *out = (size_t)fmin(ldexp(g_ascii_strtod(number, NULL), 10 * power), 0x1p60);
    return check_enough(*out);
}

vh_status vh_memory_for_engine(size_t memory, size_t *out)
{
    if (memory == 0)
        memory = vh_default_memory(1);
    VH_TRY(check_enough(memory));
    *out = memory - CLAMP(memory / 2, LEAST_KEPT_BACK, MOST_KEPT_BACK);
    return VH_OK;
}
