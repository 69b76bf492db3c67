/*
 * Levelled logs: one line for each record, on standard error, as text or JSON. Safe from any
 * thread, but not from a signal handler. docs/monitoring.md shows the lines.
 */
#pragma once

#include <stdbool.h>

#include "varhold/status.h"

VH_BEGIN_DECLS

typedef enum vh_log_level {
    VH_LOG_ERROR,   /**< The work cannot go on. */
    VH_LOG_WARNING, /**< Someone should look, though the work goes on. */
    VH_LOG_NOTICE,  /**< What a command tells its user. The last that is shown by default. */
    VH_LOG_INFO,    /**< Starts, stops and recoveries. */
    VH_LOG_DEBUG,   /**< Connections and commits. */
} vh_log_level;

/**
 * Sets the last level that is shown, by its name such as "info", and the format, "text" or "json".
 * NULL takes VARHOLD_LOG or VARHOLD_LOG_FORMAT, else the default, as if this were never called.
 */
VH_API VH_NODISCARD vh_status vh_log_configure(const char *level, const char *format);

/** Gives GLib's own messages the same form. For programs, not libraries: once in a process. */
VH_API void vh_log_adopt_glib(void);

VH_API bool vh_log_shows(vh_log_level level);
VH_API bool vh_log_is_json(void);

/** Names and texts in turn: VH_LOG_FIELDS("server", address). A NULL text is left out. */
#define VH_LOG_FIELDS(...) ((const char *const[]){__VA_ARGS__, NULL})

/**
 * Writes a record if its level is shown, and leaves vh_last_error() and errno alone. `fields` may
 * be NULL. The message and the fields' texts may hold any bytes; never pass a key.
 */
VH_API void vh_log(vh_log_level level, const char *const *fields, const char *format, ...)
    VH_PRINTF(3, 4);

VH_END_DECLS
