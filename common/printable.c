#include "common/printable.h"

#include <glib.h>
#include <stdio.h>

void vh_printable_copy(const char *text, char *out, size_t size)
{
    size_t used = 0;
    while (*text && used + 8 < size) {
        gunichar code = g_utf8_get_char_validated(text, -1);
        if (g_unichar_validate(code) && !g_unichar_iscntrl(code)) {
            used += g_unichar_to_utf8(code, out + used);
            text = g_utf8_next_char(text);
        } else {
            used += snprintf(out + used, 5, "\\x%02x", (unsigned char)*text++);
        }
    }
    out[used] = '\0';
}
