#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "common/formats/json.h"
#include "varhold/table.h"

/* Servers keep ages and sights in 32 bits. */
#define MAX_COUNTED ((int64_t)1 << 30)
#define SHORTEST_SECONDS 0.001

static const char *const initializers[] = {[VH_NORMAL] = "normal", [VH_UNIFORM] = "uniform"};

vh_table_settings vh_table_defaults(void)
{
    return (vh_table_settings){.initializer = VH_NORMAL, .scale = 0.01, .admit_after = 1};
}

static vh_status check_count(const char *name, int64_t value, int64_t least, int64_t most)
{
    if (value >= least && value <= most)
        return VH_OK;
    return vh_fail(VH_INVALID_ARGUMENT, "%s must be from %" PRId64 " to %" PRId64 ", not %" PRId64,
                   name, least, most, value);
}

vh_status vh_table_settings_check(const vh_table_settings *settings)
{
    VH_REQUIRE(settings && (size_t)settings->initializer < G_N_ELEMENTS(initializers));
    if (!isfinite(settings->center) || !isfinite(settings->scale) || settings->scale < 0)
        return vh_fail(VH_INVALID_ARGUMENT,
                       "first values need a finite center and a scale of 0 or more, not %g and %g",
                       settings->center, settings->scale);
    VH_TRY(check_count("admit_after", settings->admit_after, 1, MAX_COUNTED));
    VH_TRY(check_count("expire_after_steps", settings->expire_after_steps, 0, MAX_COUNTED));
    VH_TRY(check_count("max_rows", settings->max_rows, 0, INT64_MAX));
    double seconds = settings->expire_after_seconds;
    if (seconds != 0 && !(isfinite(seconds) && seconds >= SHORTEST_SECONDS))
        return vh_fail(VH_INVALID_ARGUMENT,
                       "expire_after_seconds must be finite and at least %g, not %g",
                       SHORTEST_SECONDS, seconds);
    if (seconds != 0 && settings->expire_after_steps != 0)
        return vh_fail(VH_INVALID_ARGUMENT, "rows expire by steps or by seconds, not by both");
    return VH_OK;
}

/* NULL if a setting has no spelling in JSON, which vh_table_settings_check() rules out. */
static json_t *to_object(const vh_table_settings *s)
{
    return json_pack(
        "{sI ss sf sf sI sI sf sI}", "seed", (json_int_t)s->seed, "initializer",
        (size_t)s->initializer < G_N_ELEMENTS(initializers) ? initializers[s->initializer] : NULL,
        "center", s->center, "scale", s->scale, "admit_after", (json_int_t)s->admit_after,
        "expire_after_steps", (json_int_t)s->expire_after_steps, "expire_after_seconds",
        s->expire_after_seconds, "max_rows", (json_int_t)s->max_rows);
}

char *vh_table_settings_to_json(const vh_table_settings *settings)
{
    g_autoptr(json_t) object = to_object(settings);
    return object ? json_dumps(object, JSON_COMPACT) : strdup("null");
}

static vh_status name_difference(const char *name, const json_t *stored, const json_t *wanted)
{
    char *have = json_dumps(stored, JSON_ENCODE_ANY | JSON_REAL_PRECISION(15));
    char *want = json_dumps(wanted, JSON_ENCODE_ANY | JSON_REAL_PRECISION(15));
    vh_set_error("the stored table has %s=%s, not %s", name, have, want);
    free(have);
    free(want);
    return VH_MISMATCH;
}

vh_status vh_table_settings_compare(const vh_table_settings *stored,
                                    const vh_table_settings *wanted)
{
    VH_TRY(vh_table_settings_check(stored));
    VH_TRY(vh_table_settings_check(wanted));
    g_autoptr(json_t) have = to_object(stored);
    g_autoptr(json_t) want = to_object(wanted);
    for (void *at = json_object_iter(have); at; at = json_object_iter_next(have, at)) {
        const char *name = json_object_iter_key(at);
        if (!json_equal(json_object_iter_value(at), json_object_get(want, name)))
            return name_difference(name, json_object_iter_value(at), json_object_get(want, name));
    }
    return VH_OK;
}

vh_status vh_table_settings_from_json(const char *json, vh_table_settings *out)
{
    VH_REQUIRE(json && out);
    vh_table_settings s = vh_table_defaults();
    json_int_t seed = s.seed, admit_after = s.admit_after, steps = 0, max_rows = 0;
    const char *initializer = initializers[s.initializer];
    json_error_t error;
    g_autoptr(json_t) object = json_loads(json, JSON_REJECT_DUPLICATES, &error);
    if (!object ||
        json_unpack_ex(object, &error, JSON_STRICT, "{s?I s?s s?F s?F s?I s?I s?F s?I}", "seed",
                       &seed, "initializer", &initializer, "center", &s.center, "scale", &s.scale,
                       "admit_after", &admit_after, "expire_after_steps", &steps,
                       "expire_after_seconds", &s.expire_after_seconds, "max_rows", &max_rows) != 0)
        return vh_fail(VH_INVALID_ARGUMENT, "these are no table's settings: %s", error.text);
    s.seed = seed;
    s.admit_after = admit_after;
    s.expire_after_steps = steps;
    s.max_rows = max_rows;
    s.initializer = strcmp(initializer, initializers[VH_UNIFORM]) == 0 ? VH_UNIFORM : VH_NORMAL;
    if (strcmp(initializer, initializers[s.initializer]) != 0)
        return vh_fail(VH_INVALID_ARGUMENT, "the initializer is normal or uniform, not '%s'",
                       initializer);
    VH_TRY(vh_table_settings_check(&s));
    *out = s;
    return VH_OK;
}
