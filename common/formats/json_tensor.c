/*
 * A tensor as JSON: nested lists, alone or as {"dtype": ..., "shape": ..., "values": ...}.
 *
 * Numbers that JSON lacks (NaN, infinities, complex ones) are strings, and strings that are not
 * UTF-8 are {"base64": ...}.
 */
#include <inttypes.h>
#include <string.h>

#include "common/formats/array.h"
#include "common/formats/element.h"
#include "common/formats/json.h"
#include "varhold/file.h"

#define NUMBER_KEY "number"

bool vh_json_matches(const vh_span *bytes)
{
    size_t i = 0;
    while (i < bytes->size && g_ascii_isspace(bytes->data[i]))
        i++;
    return i < bytes->size && (bytes->data[i] == '[' || bytes->data[i] == '{');
}

static const char *end_of_token(const char *text, const char *end)
{
    const char *next = text + 1;
    if (*text == '"') {
        while (next < end && *next != '"')
            next += *next == '\\' ? 2 : 1;
        return MIN(next + 1, end);
    }
    while ((g_ascii_isalnum(*text) || *text == '-') && next < end &&
           (g_ascii_isalnum(*next) || *next == '.' || *next == '-' || *next == '+'))
        next++;
    return next;
}

static bool is_beyond_jansson(const char *token, size_t size)
{
    const char *body = token + (*token == '-' && size > 1);
    size_t digits = 0;
    while (body + digits < token + size && g_ascii_isdigit(body[digits]))
        digits++;
    return *body == 'N' || *body == 'I' || (digits >= 19 && body + digits == token + size);
}

/* Python writes NaN, Infinity and all of uint64, which jansson refuses: wrap them as text. */
static vh_status wrap_wide_numbers(const vh_span *bytes, vh_span *out)
{
    static const char before[] = "{\"" NUMBER_KEY "\":\"", after[] = "\"}";
    g_auto(vh_spool) spool = {0};
    const char *copied = bytes->data, *end = copied + bytes->size;
    for (const char *token = copied, *next; token < end; token = next) {
        next = end_of_token(token, end);
        if (!is_beyond_jansson(token, next - token))
            continue;
        VH_TRY(vh_spool_append(&spool, copied, token - copied));
        VH_TRY(vh_spool_append(&spool, before, strlen(before)));
        VH_TRY(vh_spool_append(&spool, token, next - token));
        VH_TRY(vh_spool_append(&spool, after, strlen(after)));
        copied = next;
    }
    VH_TRY(vh_spool_append(&spool, copied, end - copied));
    return vh_spool_finish(&spool, out);
}

/* The text of a number or a boolean, or NULL if `value` is none. */
static const char *number_text(const json_t *value, vh_element_text *buffer)
{
    if (json_is_boolean(value))
        return json_is_true(value) ? "true" : "false";
    if (json_is_integer(value))
        *buffer = vh_element_format(VH_INT64, &(int64_t){json_integer_value(value)});
    else if (json_is_real(value))
        *buffer = vh_element_format(VH_FLOAT64, &(double){json_real_value(value)});
    else
        return json_string_value(json_object_get(value, NUMBER_KEY));
    return buffer->text;
}

static vh_status guess_from(const json_t *value, vh_array_builder *builder)
{
    vh_element_text buffer;
    const char *text = json_is_real(value) ? "0.0" : number_text(value, &buffer);
    if (!vh_element_widen(&builder->dtype, text ? vh_element_guess(text) : VH_STRING))
        return vh_fail(VH_INVALID_ARGUMENT, "the values are of mixed kinds; give an element type");
    return VH_OK;
}

static vh_status add_value(const json_t *value, vh_array_builder *builder)
{
    if (json_is_string(value))
        return vh_array_builder_add(builder, json_string_value(value), json_string_length(value));
    if (builder->dtype == VH_STRING && json_object_get(value, "base64")) {
        g_autoptr(GBytes) bytes = vh_json_to_bytes(json_object_get(value, "base64"));
        if (!bytes)
            return vh_fail(VH_INVALID_ARGUMENT, "a string is not valid base64");
        return vh_array_builder_add(builder, g_bytes_get_data(bytes, NULL),
                                    g_bytes_get_size(bytes));
    }
    if (builder->dtype == VH_FLOAT64 && json_is_real(value))
        return vh_spool_append(&builder->data, &(double){json_real_value(value)}, sizeof(double));
    vh_element_text buffer;
    const char *text = number_text(value, &buffer);
    if (!text || builder->dtype == VH_STRING)
        return vh_fail(VH_INVALID_ARGUMENT, "%s is not a value of type %s",
                       text                  ? text
                       : json_is_null(value) ? "null"
                                             : "an object",
                       vh_dtype_name(builder->dtype));
    return vh_array_builder_add(builder, text, strlen(text));
}

static vh_status each_value(const json_t *values, const vh_shape *shape, int axis,
                            vh_status (*visit)(const json_t *, vh_array_builder *),
                            vh_array_builder *builder)
{
    if (axis == shape->rank && !json_is_array(values))
        return visit(values, builder);
    if (axis == shape->rank || !json_is_array(values) ||
        (int64_t)json_array_size(values) != shape->dims[axis])
        return vh_fail(VH_INVALID_ARGUMENT, "the lists differ in length or depth on axis %d", axis);
    for (size_t i = 0; i < json_array_size(values); i++)
        VH_TRY(each_value(json_array_get(values, i), shape, axis + 1, visit, builder));
    return VH_OK;
}

static vh_status shape_of_lists(const json_t *values, vh_shape *out)
{
    int64_t dims[VH_MAX_RANK + 1];
    size_t rank = 0;
    for (; json_is_array(values) && rank <= VH_MAX_RANK; values = json_array_get(values, 0))
        dims[rank++] = (int64_t)json_array_size(values);
    return vh_shape_set(out, rank, dims);
}

/* Applies the "dtype" and "shape" of `root`. The values may be nested or flat. */
static vh_status take_description(const json_t *root, vh_dtype *dtype, vh_shape *shape)
{
    const json_t *name = json_object_get(root, "dtype"), *dims = json_object_get(root, "shape");
    if (name) {
        VH_TRY(vh_dtype_parse(json_is_string(name) ? json_string_value(name) : "", dtype));
        if (!vh_dtype_is(*dtype, VH_KINDS_STORABLE))
            return vh_fail(VH_INVALID_ARGUMENT, "no file holds a %s", vh_dtype_name(*dtype));
    }
    vh_shape listed = *shape;
    if (dims)
        VH_TRY(vh_json_to_shape(dims, shape));
    bool is_flat = listed.rank <= 1 && vh_shape_count(&listed) == vh_shape_count(shape);
    bool is_empty = vh_shape_count(&listed) == 0 && vh_shape_count(shape) == 0;
    if (!is_flat && !is_empty && !vh_shape_equal(&listed, shape))
        return vh_fail(VH_INVALID_ARGUMENT, "the values have the shape %s, not %s",
                       vh_shape_format(&listed).text, vh_shape_format(shape).text);
    return VH_OK;
}

vh_status vh_json_read(const vh_span *bytes, const vh_wish *wish, vh_array *out)
{
    g_auto(vh_span) text = {0};
    g_autoptr(json_t) root = NULL;
    VH_TRY(wrap_wide_numbers(bytes, &text));
    VH_TRY(vh_json_parse(text.data, text.size, JSON_DECODE_ANY | JSON_ALLOW_NUL, &root));
    const json_t *values = json_object_get(root, "values");
    if (!values && json_is_object(root) && !json_object_get(root, NUMBER_KEY) &&
        !json_object_get(root, "base64"))
        return vh_fail(VH_INVALID_ARGUMENT, "the JSON object has no \"values\"");
    values = values ? values : root;

    g_auto(vh_array_builder) builder = {wish->dtype};
    vh_shape listed = {0};
    VH_TRY(shape_of_lists(values, &listed));
    vh_shape shape = listed;
    VH_TRY(take_description(root, &builder.dtype, &shape));
    if (!builder.dtype)
        VH_TRY(each_value(values, &listed, 0, guess_from, &builder));
    builder.dtype = builder.dtype ? builder.dtype : VH_FLOAT64;
    VH_TRY(each_value(values, &listed, 0, add_value, &builder));
    return vh_array_builder_finish(&builder, &shape, out);
}

vh_status vh_tensor_parse(const char *text, vh_dtype dtype, vh_tensor **out)
{
    VH_REQUIRE(out);
    *out = NULL;
    VH_REQUIRE(text && (!dtype || vh_dtype_is(dtype, VH_KINDS_STORABLE)));
    g_autofree char *stripped = g_strstrip(g_strdup(text));
    vh_span bytes = {NULL, stripped, strlen(stripped)};
    g_auto(vh_array) array = {0};
    if (vh_json_matches(&bytes) || *stripped == '"') {
        VH_TRY(vh_json_read(&bytes, &(vh_wish){.dtype = dtype}, &array));
    } else {
        g_auto(vh_array_builder) builder = {dtype ? dtype : vh_element_guess(stripped)};
        const char *bare = builder.dtype == VH_STRING ? text : stripped;
        VH_TRY(vh_array_builder_add(&builder, bare, strlen(bare)));
        VH_TRY(vh_array_builder_finish(&builder, VH_SCALAR, &array));
    }
    return vh_array_to_tensor(&array, out);
}

static void write_element(vh_dtype dtype, const void *element, FILE *file)
{
    if (dtype == VH_STRING) {
        const vh_string *string = element;
        g_autoptr(json_t) value = json_stringn(string->size ? string->data : "", string->size);
        if (!value)
            value = json_pack("{so}", "base64", vh_json_from_bytes(string->data, string->size));
        json_dumpf(value, file, JSON_ENCODE_ANY | JSON_COMPACT);
        return;
    }
    vh_element_text number = vh_element_format(dtype, element);
    if (strpbrk(number.text, "nj")) /* nan, inf or complex. */
        fprintf(file, "\"%s\"", number.text);
    else
        fputs(number.text, file);
}

static const char *write_lists(const vh_tensor *tensor, int axis, const char *next, FILE *file)
{
    const vh_shape *shape = vh_tensor_shape(tensor);
    if (axis == shape->rank) {
        write_element(vh_tensor_dtype(tensor), next, file);
        return next + vh_dtype_size(vh_tensor_dtype(tensor));
    }
    fputc('[', file);
    for (int64_t i = 0; i < shape->dims[axis] && vh_tensor_count(tensor) > 0; i++) {
        if (i > 0)
            fputc(',', file);
        next = write_lists(tensor, axis + 1, next, file);
    }
    fputc(']', file);
    return next;
}

static vh_status write_values(const vh_tensor *tensor, FILE *file)
{
    write_lists(tensor, 0, vh_tensor_data(tensor), file);
    return VH_OK;
}

static vh_status write_object(const vh_tensor *tensor, FILE *file)
{
    const vh_shape *shape = vh_tensor_shape(tensor);
    fprintf(file, "{\"dtype\":\"%s\",\"shape\":[", vh_dtype_name(vh_tensor_dtype(tensor)));
    for (int i = 0; i < shape->rank; i++)
        fprintf(file, "%s%" PRId64, i ? "," : "", shape->dims[i]);
    fputs("],\"values\":", file);
    VH_TRY(write_values(tensor, file));
    fputc('}', file);
    return VH_OK;
}

vh_status vh_json_write(const vh_tensor *tensor, FILE *file)
{
    VH_TRY(write_object(tensor, file));
    fputc('\n', file);
    return VH_OK;
}

vh_status vh_tensor_to_json(const vh_tensor *tensor, char **out)
{
    return vh_write_to_memory(write_object, tensor, out, NULL);
}

vh_status vh_tensor_values_to_json(const vh_tensor *tensor, char **out)
{
    return vh_write_to_memory(write_values, tensor, out, NULL);
}
