#include "common/formats/text_tokens.h"

#include <stdio.h>
#include <string.h>

vh_tokens vh_tokens_over(const char *text, size_t size)
{
    bool marked = size >= 3 && memcmp(text, "\xef\xbb\xbf", 3) == 0;
    return (vh_tokens){text, marked ? text + 3 : text, text + size};
}

size_t vh_tokens_line(const vh_tokens *tokens)
{
    size_t line = 1;
    for (const char *at = tokens->start; at < tokens->at; at++)
        line += *at == '\n';
    return line;
}

int vh_tokens_peek(vh_tokens *tokens)
{
    for (bool in_comment = false; tokens->at < tokens->end; tokens->at++) {
        char next = *tokens->at;
        in_comment = next == '#' || (in_comment && next != '\n');
        if (!in_comment && !g_ascii_isspace(next))
            return (unsigned char)next;
    }
    return EOF;
}

bool vh_tokens_accept(vh_tokens *tokens, char mark)
{
    bool found = vh_tokens_peek(tokens) == mark;
    tokens->at += found;
    return found;
}

vh_status vh_tokens_expected(vh_tokens *tokens, const char *what)
{
    int next = vh_tokens_peek(tokens);
    if (next == EOF)
        return vh_fail(VH_CORRUPT, "truncated: expected %s", what);
    if (g_ascii_isgraph(next))
        return vh_fail(VH_CORRUPT, "expected %s, not '%c'", what, next);
    return vh_fail(VH_CORRUPT, "expected %s, not the byte 0x%02x", what, next);
}

static bool is_in_word(char c)
{
    return g_ascii_isalnum(c) || (c && strchr("_.+-/", c));
}

vh_status vh_tokens_word(vh_tokens *tokens, const char *what, vh_word *out)
{
    size_t length = 0;
    out->text[0] = '\0';
    vh_tokens_peek(tokens);
    while (tokens->at < tokens->end && is_in_word(*tokens->at)) {
        if (length + 1 == sizeof out->text)
            return vh_fail(VH_CORRUPT, "expected %s, not a word of over %zu bytes", what, length);
        out->text[length++] = *tokens->at++;
    }
    out->text[length] = '\0';
    return length ? VH_OK : vh_tokens_expected(tokens, what);
}

/* Reads up to `most` digits into `*value`, and gives how many there were. */
static int read_digits(vh_tokens *tokens, int base, int most, guint32 *value)
{
    int count = 0;
    for (*value = 0; count < most && tokens->at < tokens->end; count++, tokens->at++) {
        int digit = g_ascii_xdigit_value(*tokens->at);
        if (digit < 0 || digit >= base)
            break;
        *value = *value * base + digit;
    }
    return count;
}

/* Reads what follows a backslash. */
static bool read_escape(vh_tokens *tokens, GString *out)
{
    static const char letters[] = "abfnrtv\\'\"?", meanings[] = "\a\b\f\n\r\t\v\\'\"?";
    guint32 value;
    if (read_digits(tokens, 8, 3, &value)) {
        g_string_append_c(out, (char)value);
        return value < 256;
    }
    if (tokens->at == tokens->end)
        return false;

    char letter = *tokens->at++;
    if (letter == 'x' && read_digits(tokens, 16, 2, &value)) {
        g_string_append_c(out, (char)value);
        return true;
    }
    if (letter == 'u' || letter == 'U') {
        int digits = letter == 'u' ? 4 : 8;
        bool valid = read_digits(tokens, 16, digits, &value) == digits && g_unichar_validate(value);
        if (valid)
            g_string_append_unichar(out, value);
        return valid;
    }
    const char *known = memchr(letters, letter, sizeof letters - 1);
    if (known)
        g_string_append_c(out, meanings[known - letters]);
    return known;
}

static vh_status read_quoted(vh_tokens *tokens, GString *out)
{
    char quote = *tokens->at++;
    while (tokens->at < tokens->end && *tokens->at != '\n') {
        char next = *tokens->at++;
        if (next == quote)
            return VH_OK;
        if (next != '\\')
            g_string_append_c(out, next);
        else if (!read_escape(tokens, out) && tokens->at < tokens->end)
            return vh_fail(VH_CORRUPT, "a string has a bad escape");
    }
    return vh_fail(VH_CORRUPT, "truncated: a string has no closing quote");
}

static bool at_quote(vh_tokens *tokens)
{
    int next = vh_tokens_peek(tokens);
    return next == '"' || next == '\'';
}

vh_status vh_tokens_string(vh_tokens *tokens, GString *out)
{
    if (!at_quote(tokens))
        return vh_tokens_expected(tokens, "a quoted string");
    g_string_truncate(out, 0);
    while (at_quote(tokens))
        VH_TRY(read_quoted(tokens, out));
    return VH_OK;
}
