#include "varhold/status.h"

#include <stdarg.h>
#include <stdio.h>

#include "common/printable.h"

enum {
    MESSAGE_BYTES = 4096
};

static thread_local char message[MESSAGE_BYTES];

const char *vh_last_error(void)
{
    return message;
}

const char *vh_version(void)
{
    return VH_VERSION;
}

const char *vh_status_name(vh_status status)
{
    static const char *const names[VH_STATUS_COUNT] = {
        [VH_OK] = "ok",
        [VH_INVALID_ARGUMENT] = "invalid argument",
        [VH_NOT_FOUND] = "not found",
        [VH_MISMATCH] = "mismatch",
        [VH_UNSUPPORTED] = "unsupported",
        [VH_LIMIT] = "past a limit",
        [VH_NO_MEMORY] = "out of memory",
        [VH_IO] = "input/output error",
        [VH_CORRUPT] = "corrupt",
        [VH_BUSY] = "busy",
        [VH_DENIED] = "denied",
        [VH_UNAVAILABLE] = "unavailable",
        [VH_ABORTED] = "aborted",
        [VH_CANCELLED] = "cancelled",
        [VH_FENCED] = "fenced",
        [VH_TIMED_OUT] = "timed out",
    };
    return (unsigned)status < VH_STATUS_COUNT ? names[status] : "unknown status";
}

void vh_set_error(const char *format, ...)
{
    char text[MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    vh_printable_copy(text, message, sizeof message);
}

void vh_prefix_error(const char *format, ...)
{
    char text[MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    vh_set_error("%s: %s", text, message);
}
