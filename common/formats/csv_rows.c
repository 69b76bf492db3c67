#include "common/formats/csv_rows.h"

#include <csv.h>
#include <inttypes.h>
#include <string.h>

#define MAX_ROW_BYTES ((size_t)64 << 20)
#define CELL_GROWTH_BYTES ((size_t)64 << 10)

typedef struct {
    vh_csv_row row;
    size_t rows_left, row_bytes;
    vh_csv_visitor visit;
    void *context;
    vh_status status;
} row_reader;

vh_string vh_csv_cell(const vh_csv_row *row, size_t column)
{
    if (column >= row->count)
        return (vh_string){"", 0};
    size_t start = column ? g_array_index(row->ends, size_t, column - 1) : 0;
    return (vh_string){row->text->str + start,
                       g_array_index(row->ends, size_t, column) - start - 1};
}

static void take_cell(void *data, size_t size, void *context)
{
    vh_csv_row *row = &((row_reader *)context)->row;
    g_string_append_len(row->text, data, (gssize)size);
    g_string_append_c(row->text, '\0');
    g_array_append_val(row->ends, row->text->len);
    row->count++;
    if (size > 0)
        row->filled = row->count;
}

static void end_row(int, void *context)
{
    row_reader *reader = context;
    if (reader->status == VH_OK && reader->rows_left > 0) {
        reader->status = reader->visit(reader->context, &reader->row);
        reader->rows_left--;
    }
    reader->row.count = reader->row.filled = reader->row_bytes = 0;
    g_string_truncate(reader->row.text, 0);
    g_array_set_size(reader->row.ends, 0);
}

/* Where the line that starts at `text` ends, after its LF, CRLF or CR. */
static const char *end_of_line(const char *text, const char *end)
{
    while (text < end && *text != '\n' && *text != '\r')
        text++;
    if (text + 1 < end && text[0] == '\r' && text[1] == '\n')
        text++;
    return MIN(text + 1, end);
}

/* Feeds libcsv a line at a time, as it does not count them. */
static vh_status parse_lines(struct csv_parser *parser, const vh_span *bytes, row_reader *reader)
{
    const char *end = bytes->data + bytes->size;
    for (const char *line = bytes->data, *next; line < end && reader->rows_left; line = next) {
        next = end_of_line(line, end);
        size_t size = next - line;
        reader->row.line++;
        reader->row_bytes += size;
        if (reader->row_bytes > MAX_ROW_BYTES)
            return vh_fail(VH_LIMIT, "the row is past the limit of 64 MiB; is a quote left open?");
        if (csv_parse(parser, line, size, take_cell, end_row, reader) != size)
            return vh_fail(VH_CORRUPT, "a quote is misplaced; double it, inside a quoted cell");
        VH_TRY(reader->status);
    }
    if (reader->rows_left && csv_fini(parser, take_cell, end_row, reader) != 0)
        return vh_fail(VH_CORRUPT, "truncated, or a quote is left open");
    return reader->status;
}

vh_status vh_csv_each_row(const vh_span *bytes, char delimiter, size_t limit, vh_csv_visitor visit,
                          void *context)
{
    g_autoptr(GString) text = g_string_new(NULL);
    g_autoptr(GArray) ends = g_array_new(false, false, sizeof(size_t));
    row_reader reader = {{.text = text, .ends = ends}, limit, 0, visit, context};
    struct csv_parser parser;
    csv_init(&parser, CSV_STRICT | CSV_STRICT_FINI);
    csv_set_delim(&parser, delimiter);
    csv_set_blk_size(&parser, CELL_GROWTH_BYTES);
    vh_status status = parse_lines(&parser, bytes, &reader);
    csv_free(&parser);
    return vh_context(status, "line %" PRId64, reader.row.line);
}
