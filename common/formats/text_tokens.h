/* The tokens of protobuf's text format. Each call first skips blanks and comments. */
#pragma once

#include <glib.h>

#include "varhold/status.h"

typedef struct vh_tokens {
    const char *start, *at, *end;
} vh_tokens;

/** A name or a number. */
typedef struct vh_word {
    char text[512];
} vh_word;

/** Starts after any byte order mark. */
vh_tokens vh_tokens_over(const char *text, size_t size);

/** The line that has been reached, from 1. */
size_t vh_tokens_line(const vh_tokens *tokens);

/** The next byte, or EOF. */
int vh_tokens_peek(vh_tokens *tokens);

/** Moves past `mark` if it comes next. */
bool vh_tokens_accept(vh_tokens *tokens, char mark);

/** Fails as VH_CORRUPT, saying that `what` should have come next. */
vh_status vh_tokens_expected(vh_tokens *tokens, const char *what);

VH_NODISCARD vh_status vh_tokens_word(vh_tokens *tokens, const char *what, vh_word *out);

/** Replaces `out` with a run of adjacent quoted strings, unescaped. */
VH_NODISCARD vh_status vh_tokens_string(vh_tokens *tokens, GString *out);
