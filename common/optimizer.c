#include "varhold/optimizer.h"

#include <glib.h>
#include <jansson.h>
#include <math.h>
#include <string.h>

typedef enum {
    FLAG,
    NOT_NEGATIVE,
    POSITIVE,
    NOT_POSITIVE,
    FRACTION,
    BELOW_ONE,
} range;

typedef struct {
    const char *name;
    size_t offset;
    range range;
    double initial;
} setting;

#define SETTING(field, ...) {#field, offsetof(vh_optimizer, field), __VA_ARGS__}
#define SHARED_SETTINGS(rate, decay)                                             \
    SETTING(lr, NOT_NEGATIVE, rate), SETTING(weight_decay, NOT_NEGATIVE, decay), \
        SETTING(maximize, FLAG)
#define ADAGRAD_SETTINGS                                          \
    SHARED_SETTINGS(1e-2, 0), SETTING(lr_decay, NOT_NEGATIVE, 0), \
        SETTING(initial_accumulator_value, NOT_NEGATIVE, 0), SETTING(eps, NOT_NEGATIVE, 1e-10)
#define ADAM_SETTINGS(decay)                                      \
    SHARED_SETTINGS(1e-3, decay), SETTING(beta1, BELOW_ONE, 0.9), \
        SETTING(beta2, BELOW_ONE, 0.999), SETTING(eps, NOT_NEGATIVE, 1e-8), SETTING(amsgrad, FLAG)

static const struct {
    const char *name;
    setting settings[9]; /* Up to the first without a name. */
} kinds[VH_OPTIMIZER_KIND_COUNT] = {
    [VH_NO_OPTIMIZER] = {"none"},
    [VH_SGD] = {"sgd",
                {SHARED_SETTINGS(1e-3, 0), SETTING(momentum, NOT_NEGATIVE, 0),
                 SETTING(dampening, FRACTION, 0), SETTING(nesterov, FLAG)}},
    [VH_ADAGRAD] = {"adagrad", {ADAGRAD_SETTINGS}},
    [VH_RMSPROP] = {"rmsprop",
                    {SHARED_SETTINGS(1e-2, 0), SETTING(alpha, FRACTION, 0.99),
                     SETTING(eps, NOT_NEGATIVE, 1e-8), SETTING(momentum, NOT_NEGATIVE, 0),
                     SETTING(centered, FLAG)}},
    [VH_ADAM] = {"adam", {ADAM_SETTINGS(0)}},
    [VH_ADAMW] = {"adamw", {ADAM_SETTINGS(1e-2)}},
    [VH_FTRL] = {"ftrl",
                 {SETTING(lr, POSITIVE, 1e-3), SETTING(lr_power, NOT_POSITIVE, -0.5),
                  SETTING(initial_accumulator_value, NOT_NEGATIVE, 0.1),
                  SETTING(l1, NOT_NEGATIVE, 0), SETTING(l2, NOT_NEGATIVE, 0),
                  SETTING(beta, NOT_NEGATIVE, 0)}},
    [VH_ROWWISE_ADAGRAD] = {"rowwise_adagrad", {ADAGRAD_SETTINGS}},
};

/* An unknown kind reads as none, so that only vh_optimizer_check() has to refuse it. */
static vh_optimizer_kind known(vh_optimizer_kind kind)
{
    return (unsigned)kind < VH_OPTIMIZER_KIND_COUNT ? kind : VH_NO_OPTIMIZER;
}

static const setting *settings_of(vh_optimizer_kind kind)
{
    return kinds[known(kind)].settings;
}

static double get(const vh_optimizer *optimizer, const setting *s)
{
    const void *field = (const char *)optimizer + s->offset;
    return s->range == FLAG ? *(const bool *)field : *(const double *)field;
}

static void set(vh_optimizer *optimizer, const setting *s, double value)
{
    void *field = (char *)optimizer + s->offset;
    if (s->range == FLAG)
        *(bool *)field = value != 0;
    else
        *(double *)field = value;
}

const char *vh_optimizer_name(vh_optimizer_kind kind)
{
    return kinds[known(kind)].name;
}

vh_optimizer vh_optimizer_defaults(vh_optimizer_kind kind)
{
    vh_optimizer optimizer = {.kind = kind};
    for (const setting *s = settings_of(kind); s->name; s++)
        set(&optimizer, s, s->initial);
    return optimizer;
}

/* What `value` should have been, or NULL if it is in range. */
static const char *violation(range allowed, double value)
{
    if (!isfinite(value))
        return "a finite number";
    switch (allowed) {
    case NOT_NEGATIVE:
        return value >= 0 ? NULL : "0 or more";
    case POSITIVE:
        return value > 0 ? NULL : "above 0";
    case NOT_POSITIVE:
        return value <= 0 ? NULL : "0 or less";
    case FRACTION:
        return value >= 0 && value <= 1 ? NULL : "from 0 to 1";
    case BELOW_ONE:
        return value >= 0 && value < 1 ? NULL : "at least 0 and below 1";
    default:
        return NULL;
    }
}

vh_status vh_optimizer_check(const vh_optimizer *optimizer, vh_dtype dtype)
{
    VH_REQUIRE(optimizer && known(optimizer->kind) == optimizer->kind);
    if (optimizer->kind == VH_NO_OPTIMIZER)
        return VH_OK;
    const char *name = vh_optimizer_name(optimizer->kind);
    if (!vh_dtype_is(dtype, VH_KIND_FLOAT))
        return vh_fail(VH_INVALID_ARGUMENT, "the optimizer %s needs a floating type, not %s", name,
                       vh_dtype_name(dtype));
    for (const setting *s = settings_of(optimizer->kind); s->name; s++) {
        const char *wanted = violation(s->range, get(optimizer, s));
        if (wanted)
            return vh_fail(VH_INVALID_ARGUMENT, "%s of %s must be %s, not %g", s->name, name,
                           wanted, get(optimizer, s));
    }
    if (optimizer->kind == VH_SGD && optimizer->nesterov &&
        (optimizer->momentum == 0 || optimizer->dampening != 0))
        return vh_fail(VH_INVALID_ARGUMENT, "nesterov needs a momentum, and no dampening");
    return VH_OK;
}

int vh_optimizer_slots(const vh_optimizer *optimizer, vh_slot out[VH_MAX_SLOTS])
{
    vh_optimizer_kind kind = optimizer->kind;
    int count = 0;
    if (kind == VH_ADAGRAD || kind == VH_ROWWISE_ADAGRAD)
        out[count++] =
            (vh_slot){"sum", optimizer->initial_accumulator_value, kind == VH_ROWWISE_ADAGRAD};
    if (kind == VH_RMSPROP)
        out[count++] = (vh_slot){"square_avg"};
    if ((kind == VH_SGD || kind == VH_RMSPROP) && optimizer->momentum != 0)
        out[count++] = (vh_slot){"momentum_buffer"};
    if (kind == VH_RMSPROP && optimizer->centered)
        out[count++] = (vh_slot){"grad_avg"};
    if (kind == VH_ADAM || kind == VH_ADAMW) {
        out[count++] = (vh_slot){"exp_avg"};
        out[count++] = (vh_slot){"exp_avg_sq"};
        if (optimizer->amsgrad)
            out[count++] = (vh_slot){"max_exp_avg_sq"};
    }
    if (kind == VH_FTRL) {
        out[count++] = (vh_slot){"accumulator", optimizer->initial_accumulator_value};
        out[count++] = (vh_slot){"linear"};
    }
    return count;
}

static const char *format_value(const setting *s, double value, char text[G_ASCII_DTOSTR_BUF_SIZE])
{
    if (s->range == FLAG)
        return value != 0 ? "true" : "false";
    /* 15 digits show a number as it was typed. Others need all 17 to be told apart. */
    g_ascii_formatd(text, G_ASCII_DTOSTR_BUF_SIZE, "%.15g", value);
    return g_ascii_strtod(text, NULL) == value
               ? text
               : g_ascii_dtostr(text, G_ASCII_DTOSTR_BUF_SIZE, value);
}

vh_status vh_optimizer_compare(const vh_optimizer *stored, const vh_optimizer *wanted)
{
    VH_REQUIRE(stored && wanted);
    if (stored->kind != wanted->kind)
        return vh_fail(VH_MISMATCH, "the stored optimizer is %s, not %s",
                       vh_optimizer_name(stored->kind), vh_optimizer_name(wanted->kind));
    for (const setting *s = settings_of(stored->kind); s->name; s++) {
        char have[G_ASCII_DTOSTR_BUF_SIZE], want[G_ASCII_DTOSTR_BUF_SIZE];
        if (get(stored, s) != get(wanted, s))
            return vh_fail(VH_MISMATCH, "the stored optimizer has %s=%s, not %s", s->name,
                           format_value(s, get(stored, s), have),
                           format_value(s, get(wanted, s), want));
    }
    return VH_OK;
}

char *vh_optimizer_to_json(const vh_optimizer *optimizer)
{
    json_auto_t *object = json_pack("{ss}", "kind", vh_optimizer_name(optimizer->kind));
    for (const setting *s = settings_of(optimizer->kind); s->name; s++) {
        double value = get(optimizer, s);
        /* JSON has no infinity or NaN. null is refused when read; a gap would mean the default. */
        json_t *number = s->range == FLAG ? json_boolean(value != 0) : json_real(value);
        json_object_set_new(object, s->name, number ? number : json_null());
    }
    return json_dumps(object, JSON_COMPACT);
}

static vh_status read_setting(vh_optimizer *optimizer, const char *name, const json_t *value)
{
    const char *kind = vh_optimizer_name(optimizer->kind);
    for (const setting *s = settings_of(optimizer->kind); s->name; s++) {
        if (strcmp(s->name, name) != 0)
            continue;
        if (s->range == FLAG ? !json_is_boolean(value) : !json_is_number(value))
            return vh_fail(VH_INVALID_ARGUMENT, "%s of %s must be %s", name, kind,
                           s->range == FLAG ? "true or false" : "a finite number");
        set(optimizer, s, s->range == FLAG ? json_is_true(value) : json_number_value(value));
        return VH_OK;
    }
    return vh_fail(VH_INVALID_ARGUMENT, "the optimizer %s has no setting '%s'", kind, name);
}

static vh_status read_kind(const char *name, vh_optimizer *out)
{
    if (!name)
        return vh_fail(VH_INVALID_ARGUMENT, "optimizer settings must be an object with a \"kind\"");
    for (vh_optimizer_kind kind = 0; kind < VH_OPTIMIZER_KIND_COUNT; kind++) {
        if (g_ascii_strcasecmp(kinds[kind].name, name) == 0) {
            *out = vh_optimizer_defaults(kind);
            return VH_OK;
        }
    }
    return vh_fail(VH_INVALID_ARGUMENT, "there is no optimizer '%s'", name);
}

vh_status vh_optimizer_from_json(const char *json, vh_optimizer *out)
{
    VH_REQUIRE(json && out);
    json_error_t error;
    json_auto_t *object = json_loads(json, JSON_REJECT_DUPLICATES, &error);
    if (!object)
        return vh_fail(VH_INVALID_ARGUMENT, "optimizer settings are not JSON: %s", error.text);
    vh_optimizer optimizer;
    VH_TRY(read_kind(json_string_value(json_object_get(object, "kind")), &optimizer));
    json_object_del(object, "kind");
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at))
        VH_TRY(read_setting(&optimizer, json_object_iter_key(at), json_object_iter_value(at)));
    *out = optimizer;
    return VH_OK;
}
