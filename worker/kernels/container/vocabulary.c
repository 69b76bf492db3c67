#include "worker/kernels/container/vocabulary.h"

#include "worker/kernels/array/move.h"
#include "worker/kernels/text/strings.h"

/* Takes what comes before the next `end` off `text`, and that byte too. */
static vh_string take_until(vh_string *text, char end)
{
    const char *found = text->data ? memchr(text->data, end, text->size) : NULL;
    size_t size = found ? (size_t)(found - text->data) : text->size;
    vh_string taken = vh_substring(*text, 0, size);
    *text = vh_substring(*text, size + (found != NULL), text->size);
    return taken;
}

static vh_string without_line_ends(vh_string text)
{
    while (text.size > 0 && (text.data[text.size - 1] == '\n' || text.data[text.size - 1] == '\r'))
        text.size--;
    return text;
}

static vh_status read_field(vh_string line, int64_t number, int64_t column,
                            const vh_vocabulary_format *format, vh_tensor *out)
{
    vh_dtype dtype = vh_tensor_dtype(out);
    void *element = vh_element_at(out, number);
    if (column == VH_LINE_NUMBER) {
        VH_CHECK(dtype == VH_INT64, "line numbers are int64, not %s", vh_dtype_name(dtype));
        *(int64_t *)element = number + format->offset;
        return VH_OK;
    }
    for (int64_t i = 0; i < column; i++) {
        VH_CHECK(line.size > 0 && memchr(line.data, format->delimiter, line.size),
                 "it has fewer than %" PRId64 " columns", column + 1);
        take_until(&line, format->delimiter);
    }
    vh_string field = column == VH_WHOLE_LINE ? line : take_until(&line, format->delimiter);
    if (dtype != VH_STRING)
        return vh_parse_number(field, dtype, element);
    *(vh_string *)element = field;
    return VH_OK;
}

static vh_status read_line(vh_string line, int64_t number, const vh_vocabulary_format *format,
                           vh_tensor *keys, vh_tensor *values)
{
    VH_CHECK(line.size > 0, "it is empty");
    VH_TRY(read_field(line, number, format->key_column, format, keys));
    return read_field(line, number, format->value_column, format, values);
}

static vh_status fill_from_text(vh_lookup *table, vh_string text,
                                const vh_vocabulary_format *format)
{
    if (text.size >= 3 && memcmp(text.data, "\xef\xbb\xbf", 3) == 0)
        text = vh_substring(text, 3, text.size);
    text = without_line_ends(text);
    int64_t count = 0;
    for (vh_string rest = text; rest.size > 0 && count != format->size; count++)
        take_until(&rest, '\n');
    VH_CHECK(count >= format->size, "it has %" PRId64 " lines, but vocab_size is %" PRId64, count,
             format->size);
    g_autoptr(vh_tensor) keys = NULL;
    g_autoptr(vh_tensor) values = NULL;
    VH_TRY(vh_tensor_new(vh_lookup_type_of(table)->key, VH_SHAPE(count), &keys));
    VH_TRY(vh_tensor_new(vh_lookup_type_of(table)->value, VH_SHAPE(count), &values));
    for (int64_t i = 0; i < count; i++)
        VH_TRY(vh_context(
            read_line(without_line_ends(take_until(&text, '\n')), i, format, keys, values),
            "line %" PRId64, i + 1));
    return vh_lookup_fill(table, keys, values);
}

vh_status vh_lookup_fill_from_file(vh_lookup *table, const char *path,
                                   const vh_vocabulary_format *format)
{
    if (!g_file_test(path, G_FILE_TEST_IS_REGULAR))
        return vh_fail(VH_NOT_FOUND, "there is no vocabulary file '%s'", path);
    g_autofree char *text = NULL;
    g_autoptr(GError) error = NULL;
    gsize size;
    if (!g_file_get_contents(path, &text, &size, &error))
        return vh_fail(VH_IO, "%s", error->message);
    return vh_context(fill_from_text(table, (vh_string){text, size}, format), "vocabulary '%s'",
                      path);
}
