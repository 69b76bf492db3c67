/* Names and paths come from users, and must not break a line or drive a terminal. */
#pragma once

#include <stddef.h>

/** The room that any text of `length` bytes needs. */
#define VH_PRINTABLE_BYTES(length) (4 * (length) + 9)

/** Copies as much as fits in `size`, with \xNN for control characters and what is not UTF-8. */
void vh_printable_copy(const char *text, char *out, size_t size);
