/* A tensor as CSV: one row to a line. */
#include <csv.h>
#include <inttypes.h>
#include <stdckdint.h>
#include <string.h>

#include "common/formats/csv_rows.h"
#include "common/formats/element.h"

typedef struct table_reader {
    const vh_csv_table *table;
    vh_status (*take)(struct table_reader *reader, vh_string cell);
    bool keeps_empty_rows;
    size_t rows_seen;
    int64_t rows;
    int64_t last_line, spacing; /* Of the header and the rows of values so far. */
    vh_array_builder *builder;
    GString *number;
    bool has_comma, has_point;
    bool has_sure_point; /* One that cannot be a thousands mark. */
} table_reader;

/* Whether the text is like "1.234", which is also a thousand and more. */
static bool may_mark_thousands(const char *text)
{
    static const char digits[] = "0123456789";
    text += *text == '-';
    size_t whole = strspn(text, digits);
    return *text != '0' && whole >= 1 && whole <= 3 && text[whole] == '.' &&
           strlen(text + whole + 1) == 3 && strspn(text + whole + 1, digits) == 3;
}

/* Where semicolons part the cells, commas are decimal marks. */
static vh_status spell_plainly(table_reader *reader, vh_string cell)
{
    GString *number =
        g_string_append_len(g_string_truncate(reader->number, 0), cell.data, (gssize)cell.size);
    if (strlen(number->str) == number->len)
        g_string_truncate(number, strlen(g_strstrip(number->str)));
    if (reader->table->delimiter != ';')
        return VH_OK;
    reader->has_point |= strchr(number->str, '.') != NULL;
    reader->has_sure_point |= strchr(number->str, '.') && !may_mark_thousands(number->str);
    reader->has_comma |= strchr(number->str, ',') != NULL;
    g_strdelimit(number->str, ",", '.');
    if (!reader->has_comma || !reader->has_point || reader->builder->dtype == VH_NO_DTYPE ||
        reader->builder->dtype == VH_STRING)
        return VH_OK;
    return vh_fail(VH_INVALID_ARGUMENT,
                   "'%.60s': the numbers use both ',' and '.'; save them without thousands marks",
                   cell.data);
}

static vh_status guess_from(table_reader *reader, vh_string cell)
{
    VH_TRY(spell_plainly(reader, cell));
    if (cell.size == 0 ||
        vh_element_widen(&reader->builder->dtype, vh_element_guess(reader->number->str)))
        return VH_OK;
    return vh_fail(VH_INVALID_ARGUMENT,
                   "'%.60s' is not of type %s like the cells before it; pick columns as "
                   "FILE:COLUMN, or ask for the type string",
                   cell.data, vh_dtype_name(reader->builder->dtype));
}

static vh_status add_cell(table_reader *reader, vh_string cell)
{
    if (reader->builder->dtype == VH_STRING)
        return vh_array_builder_add(reader->builder, cell.data, cell.size);
    if (cell.size == 0)
        return vh_fail(VH_INVALID_ARGUMENT, "the cell is empty; write nan if it has no value");
    VH_TRY(spell_plainly(reader, cell));
    return vh_array_builder_add(reader->builder, reader->number->str, reader->number->len);
}

/* In one column, an empty row may be a missing value. Dropping it would shift those below. */
static vh_status check_spacing(table_reader *reader, int64_t line)
{
    int64_t spacing = reader->last_line ? line - reader->last_line : 0;
    bool is_even = !reader->spacing || spacing == reader->spacing;
    reader->last_line = line;
    reader->spacing = spacing;
    if (is_even || reader->builder->dtype == VH_STRING)
        return VH_OK;
    return vh_fail(VH_INVALID_ARGUMENT, "an empty row above may stand for a missing value; "
                                        "delete it, or write nan");
}

static vh_status take_row(void *context, const vh_csv_row *row)
{
    table_reader *reader = context;
    const vh_csv_table *table = reader->table;
    if (++reader->rows_seen == table->skipped_rows)
        reader->last_line = row->line;
    if (reader->rows_seen <= table->skipped_rows || (!row->filled && !reader->keeps_empty_rows))
        return VH_OK;
    if (table->width == 1 && reader->take == add_cell)
        VH_TRY(check_spacing(reader, row->line));
    if (row->count < table->width || row->filled > table->width)
        return vh_fail(VH_INVALID_ARGUMENT, "the row has %zu cells, and the first has %zu",
                       row->count, table->width);
    for (size_t i = 0; i < table->columns->len; i++) {
        size_t column = g_array_index(table->columns, size_t, i);
        VH_TRY(
            vh_context(reader->take(reader, vh_csv_cell(row, column)), "column %zu", column + 1));
    }
    reader->rows++;
    return VH_OK;
}

static vh_status read_rows(const vh_span *bytes, table_reader reader, int64_t *rows)
{
    g_autoptr(GString) number = g_string_new(NULL);
    reader.number = number;
    VH_TRY(vh_csv_each_row(bytes, reader.table->delimiter, SIZE_MAX, take_row, &reader));
    *rows = reader.rows;
    if (reader.has_point && !reader.has_sure_point && reader.builder->dtype != VH_STRING)
        return vh_fail(VH_INVALID_ARGUMENT,
                       "between semicolons, numbers like 1.234 may have a decimal or a thousands "
                       "mark; save it with commas between the cells");
    return VH_OK;
}

/* Gives the values the wanted shape, if each row fits one of its rows. */
static bool fit_shape(int64_t rows, int64_t columns, const vh_wish *wish, vh_shape *out)
{
    vh_shape fitted = *wish->shape;
    int64_t known = 1, *unknown = NULL;
    for (int i = 1; i < fitted.rank; i++) {
        if (fitted.dims[i] < 0 && unknown)
            return false;
        if (fitted.dims[i] < 0)
            unknown = &fitted.dims[i];
        else if (ckd_mul(&known, known, fitted.dims[i]))
            return false;
    }
    if (unknown && known > 0) {
        *unknown = columns / known;
        known *= *unknown;
    }
    bool is_one_row = fitted.rank == 1 && rows == 1 && !wish->is_feed;
    if (!is_one_row && (known != columns || (fitted.rank == 0 && rows != 1)))
        return false;
    fitted.dims[0] = is_one_row ? columns : rows;
    return vh_shape_set(out, fitted.rank, fitted.dims) == VH_OK;
}

static vh_status choose_shape(const vh_csv_table *table, int64_t rows, const vh_wish *wish,
                              vh_shape *out)
{
    int64_t columns = table->columns->len;
    if (wish->shape && fit_shape(rows, columns, wish, out))
        return VH_OK;
    if (wish->shape && wish->is_feed && !wish->part && table->header->len > 1) {
        g_autofree char *list = vh_csv_list_columns(table);
        return vh_fail(VH_INVALID_ARGUMENT,
                       "rows of %" PRId64 " cells do not fit the shape %s; pick from the columns "
                       "(%s) as FILE:A,B or FILE:FIRST..LAST",
                       columns, vh_shape_format(wish->shape).text, list);
    }
    *out = (vh_shape){columns > 1 ? 2 : 1, {rows, columns}};
    return VH_OK;
}

vh_status vh_csv_read(const vh_span *bytes, const vh_wish *wish, vh_array *out)
{
    g_auto(vh_csv_table) table = {0};
    g_auto(vh_array_builder) builder = {wish->dtype};
    VH_TRY(vh_csv_find_table(bytes, wish, &table));
    table_reader reader = {&table, guess_from, wish->dtype == VH_STRING && !table.header->len,
                           .builder = &builder};
    int64_t rows = 0;
    if (!builder.dtype)
        VH_TRY(read_rows(bytes, reader, &rows));
    builder.dtype = builder.dtype ? builder.dtype : VH_FLOAT64;
    reader.take = add_cell;
    VH_TRY(read_rows(bytes, reader, &rows));
    if (rows == 0)
        return vh_fail(VH_INVALID_ARGUMENT, "it has no rows of values");
    vh_shape shape = {0};
    VH_TRY(choose_shape(&table, rows, wish, &shape));
    return vh_array_builder_finish(&builder, &shape, out);
}

vh_status vh_csv_write(const vh_tensor *tensor, FILE *file)
{
    vh_dtype dtype = vh_tensor_dtype(tensor);
    const vh_shape *shape = vh_tensor_shape(tensor);
    if (shape->rank > 2 || vh_tensor_count(tensor) == 0)
        return vh_fail(VH_UNSUPPORTED, "CSV cannot hold the shape %s", vh_shape_format(shape).text);
    int64_t columns = shape->rank == 2 ? shape->dims[1] : 1;
    const char *element = vh_tensor_data(tensor);
    for (int64_t i = 1; i <= vh_tensor_count(tensor); i++, element += vh_dtype_size(dtype)) {
        const vh_string *string = (const vh_string *)element;
        if (dtype == VH_STRING)
            csv_fwrite(file, string->size ? string->data : "", string->size);
        else
            fputs(vh_element_format(dtype, element).text, file);
        fputc(i % columns ? ',' : '\n', file);
    }
    return VH_OK;
}
