/*
 * Records are GLib's structured ones. They go straight to our writer, since GLib's own is set once
 * for a whole process, and a library may not take it.
 */
#include "varhold/log.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "common/formats/json.h"
#include "common/printable.h"

#define MESSAGE_FIELD "MESSAGE"

static const char *const level_names[] = {"error", "warning", "notice", "info", "debug", NULL};
static const char *const format_names[] = {"text", "json", NULL};

static atomic_int last_shown = VH_LOG_NOTICE, as_json;
static atomic_bool configured;

static vh_status choose(const char *given, const char *variable, const char *const *names,
                        int otherwise, atomic_int *out)
{
    const char *text = given ? given : g_getenv(variable);
    int index = 0;
    while (text && names[index] && g_ascii_strcasecmp(text, names[index]) != 0)
        index++;
    if (!given && (!text || !*text))
        index = otherwise;
    if (!names[index]) {
        g_autofree char *choices = g_strjoinv(", ", (char **)names);
        return vh_fail(VH_INVALID_ARGUMENT, "the log setting '%s'%s%s is none of %s", text,
                       given ? "" : " in ", given ? "" : variable, choices);
    }
    *out = index;
    return VH_OK;
}

vh_status vh_log_configure(const char *level, const char *format)
{
    vh_status status = choose(format, "VARHOLD_LOG_FORMAT", format_names, false, &as_json);
    if (status == VH_OK)
        status = choose(level, "VARHOLD_LOG", level_names, VH_LOG_NOTICE, &last_shown);
    configured = true;
    return status;
}

static void configure_if_unset(void)
{
    if (configured)
        return;
    g_autofree char *earlier_error = g_strdup(vh_last_error());
    if (vh_log_configure(NULL, NULL) != VH_OK) {
        fprintf(stderr, "varhold: %s\n", vh_last_error());
        vh_set_error("%s", earlier_error);
    }
}

bool vh_log_shows(vh_log_level level)
{
    configure_if_unset();
    return (int)level <= last_shown;
}

bool vh_log_is_json(void)
{
    configure_if_unset();
    return as_json;
}

static bool is_message(const GLogField *field)
{
    return strcmp(field->key, MESSAGE_FIELD) == 0;
}

static char *json_line(const char *time, vh_log_level level, const GLogField *fields, size_t count)
{
    g_autoptr(json_t) record =
        json_pack("{sssssi}", "time", time, "level", level_names[level], "pid", getpid());
    for (size_t i = 0; i < count; i++)
        json_object_set_new(record, is_message(&fields[i]) ? "message" : fields[i].key,
                            vh_json_from_text(fields[i].value));
    /* Some readers take other characters than \n for the end of a line. */
    return json_dumps(record, JSON_ENSURE_ASCII);
}

static char *text_line(const char *time, vh_log_level level, const GLogField *fields, size_t count)
{
    g_autoptr(GString) line = g_string_new(NULL);
    g_string_printf(line, "%s varhold[%d] %s:", time, getpid(), level_names[level]);
    for (size_t i = 0; i < count; i++) {
        if (is_message(&fields[i])) {
            g_string_append_printf(line, " %s", (const char *)fields[i].value);
        } else {
            g_autoptr(json_t) value = vh_json_from_text(fields[i].value);
            g_autofree char *quoted = json_dumps(value, JSON_ENCODE_ANY);
            g_string_append_printf(line, " %s=%s", fields[i].key, quoted);
        }
    }
    char *printable = g_malloc(VH_PRINTABLE_BYTES(line->len));
    vh_printable_copy(line->str, printable, VH_PRINTABLE_BYTES(line->len));
    return printable;
}

static void write_record(vh_log_level level, const GLogField *fields, size_t count)
{
    g_autoptr(GDateTime) now = g_date_time_new_now_utc();
    g_autofree char *time = g_date_time_format(now, "%FT%T.%fZ");
    g_autofree char *line = (as_json ? json_line : text_line)(time, level, fields, count);
    /* In one write, so that the lines of several processes do not mix. */
    g_autofree char *whole = g_strconcat(line, "\n", NULL);
    fputs(whole, stderr);
}

static GLogWriterOutput write_for_glib(GLogLevelFlags flags, const GLogField *fields, gsize count,
                                       void *)
{
    vh_log_level level = flags & (G_LOG_LEVEL_ERROR | G_LOG_LEVEL_CRITICAL) ? VH_LOG_ERROR
                         : flags & G_LOG_LEVEL_WARNING                      ? VH_LOG_WARNING
                                                                            : VH_LOG_DEBUG;
    for (size_t i = 0; i < count && vh_log_shows(level); i++) {
        if (is_message(&fields[i]) && fields[i].length < 0)
            write_record(level, &fields[i], 1);
    }
    return G_LOG_WRITER_HANDLED;
}

void vh_log_adopt_glib(void)
{
    g_log_set_writer_func(write_for_glib, NULL, NULL);
}

void vh_log(vh_log_level level, const char *const *fields, const char *format, ...)
{
    if ((unsigned)level > VH_LOG_DEBUG || !vh_log_shows(level))
        return;
    int earlier_errno = errno;
    va_list values;
    va_start(values, format);
    g_autofree char *message = g_strdup_vprintf(format, values);
    va_end(values);
    g_autoptr(GArray) record = g_array_new(FALSE, FALSE, sizeof(GLogField));
    g_array_append_vals(record, &(GLogField){MESSAGE_FIELD, message, -1}, 1);
    for (; fields && fields[0]; fields += 2) {
        if (fields[1])
            g_array_append_vals(record, &(GLogField){fields[0], fields[1], -1}, 1);
    }
    write_record(level, (GLogField *)(void *)record->data, record->len);
    errno = earlier_errno;
}
