/* Text, JSON and tables. */
#include <stdio.h>
#include <string.h>

#include "cli/cli.h"

#define MAX_COLUMNS 16
#define MAX_PADDED_WIDTH 80 /* One very long name must not widen every row. */

struct cli_table {
    GPtrArray *cells;
    size_t columns;
    bool to_right[MAX_COLUMNS];
    int widths[MAX_COLUMNS];
};

void cli_print_json(json_t *value)
{
    cli_progress_end();
    json_dumpf(value, stdout, JSON_ENCODE_ANY);
    putchar('\n');
    json_decref(value);
}

json_t *cli_json_text(const char *text)
{
    g_autofree char *valid = g_utf8_make_valid(text, -1);
    return json_string_nocheck(valid);
}

json_t *cli_json_shape(const vh_shape *shape)
{
    json_t *dims = json_array();
    for (int i = 0; i < shape->rank; i++)
        json_array_append_new(dims, json_integer(shape->dims[i]));
    return dims;
}

char *cli_quote(const char *text)
{
    json_auto_t *value = cli_json_text(text);
    return json_dumps(value, JSON_ENCODE_ANY);
}

char *cli_printable(const char *text)
{
    GString *out = g_string_sized_new(strlen(text));
    while (*text) {
        gunichar code = g_utf8_get_char_validated(text, -1);
        if (g_unichar_validate(code) && !g_unichar_iscntrl(code)) {
            g_string_append_unichar(out, code);
            text = g_utf8_next_char(text);
        } else {
            g_string_append_printf(out, "\\x%02x", (unsigned char)*text++);
        }
    }
    return g_string_free(out, FALSE);
}

char *cli_size_text(uint64_t bytes)
{
    /* GLib's own looks up a translation for each small size, which is slow in a long list. */
    return bytes < 1024 ? g_strdup_printf("%u B", (unsigned)bytes)
                        : g_format_size_full(bytes, G_FORMAT_SIZE_IEC_UNITS);
}

void cli_print_listening(const char *address)
{
    if (cli.json)
        cli_print_json(json_pack("{so}", "listening", cli_json_text(address)));
    else
        printf("listening on %s\n", address);
    fflush(stdout);
}

/* In terminal cells. */
static int width_of(const char *text)
{
    int width = 0;
    for (; *text; text = g_utf8_next_char(text)) {
        gunichar code = g_utf8_get_char(text);
        width += code < 0x80 ? 1 : g_unichar_iswide(code) + !g_unichar_iszerowidth(code);
    }
    return width;
}

void cli_table_add(cli_table *table, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    g_autofree char *text = g_strdup_vprintf(format, values);
    va_end(values);
    char *cell = cli_printable(text);
    int *widest = &table->widths[table->cells->len % table->columns], width = width_of(cell);
    if (width <= MAX_PADDED_WIDTH)
        *widest = MAX(*widest, width);
    g_ptr_array_add(table->cells, cell);
}

cli_table *cli_table_new(const char *titles)
{
    g_auto(GStrv) parts = g_strsplit(titles, ",", MAX_COLUMNS);
    cli_table *table = g_new0(cli_table, 1);
    table->cells = g_ptr_array_new_with_free_func(g_free);
    table->columns = g_strv_length(parts);
    for (size_t i = 0; i < table->columns; i++) {
        table->to_right[i] = parts[i][0] == '>';
        cli_table_add(table, "%s", parts[i] + table->to_right[i]);
    }
    return table;
}

static void print_row(const cli_table *table, char *const *cells)
{
    int owed = 0; /* Spaces wait for the next text, so that no line ends in them. */
    for (size_t i = 0; i < table->columns; i++) {
        int padding = table->widths[i] - width_of(cells[i]);
        padding = MAX(padding, 0);
        owed += table->to_right[i] ? padding : 0;
        if (*cells[i]) {
            printf("%*s%s", owed, "", cells[i]);
            owed = 0;
        }
        owed += 2 + (table->to_right[i] ? 0 : padding);
    }
    putchar('\n');
}

void cli_table_print(cli_table *table)
{
    cli_progress_end();
    size_t rows = table->cells->len / table->columns;
    for (size_t i = 0; rows > 1 && i < rows; i++)
        print_row(table, (char **)table->cells->pdata + i * table->columns);
    g_ptr_array_unref(table->cells);
    g_free(table);
}
