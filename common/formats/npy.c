/* NumPy's .npy: a Python dictionary that gives type, order and shape, then the items. */
#include "common/formats/npy.h"

#include <inttypes.h>
#include <string.h>

#include "common/formats/element.h"

#define MAGIC "\x93NUMPY"
#define MAGIC_BYTES 6
#define HEADER_ALIGNMENT 64

bool vh_npy_matches(const vh_span *bytes)
{
    return bytes->size >= MAGIC_BYTES && memcmp(bytes->data, MAGIC, MAGIC_BYTES) == 0;
}

/* The magic, two bytes of version, and the size of the rest in two bytes or, later, four. */
static size_t lead_bytes(const char *bytes)
{
    return bytes[MAGIC_BYTES] == 1 ? VH_NPY_LEAD_BYTES - 2 : VH_NPY_LEAD_BYTES;
}

vh_status vh_npy_header_size(const char *bytes, size_t size, size_t *out)
{
    if (size < VH_NPY_LEAD_BYTES || memcmp(bytes, MAGIC, MAGIC_BYTES) != 0)
        return vh_fail(VH_CORRUPT, "truncated, or no .npy file at all");
    if (bytes[MAGIC_BYTES] < 1 || bytes[MAGIC_BYTES] > 3)
        return vh_fail(VH_UNSUPPORTED, "version %d of .npy is unknown", bytes[MAGIC_BYTES]);
    *out = 0;
    memcpy(out, bytes + MAGIC_BYTES + 2, lead_bytes(bytes) - MAGIC_BYTES - 2);
    *out += lead_bytes(bytes);
    if (*out < VH_NPY_LEAD_BYTES || *out > VH_NPY_MAX_HEADER_BYTES)
        return vh_fail(VH_CORRUPT, "the .npy header claims %zu bytes", *out);
    return VH_OK;
}

/* The text after "'KEY':" in a dictionary without spaces, or an empty one. */
static const char *value_of(const char *dictionary, const char *key)
{
    const char *found = strstr(dictionary, key);
    return found ? found + strlen(key) : "";
}

static vh_status parse_shape(const char *text, vh_shape *out)
{
    int64_t dims[VH_MAX_RANK + 1];
    size_t rank = 0;
    if (*text != '(')
        return vh_fail(VH_CORRUPT, "the .npy header has no shape");
    for (text++; g_ascii_isdigit(*text) && rank <= VH_MAX_RANK; text += *text == ',') {
        char *end = NULL;
        dims[rank++] = g_ascii_strtoll(text, &end, 10);
        text = end + (*end == 'L'); /* Python 2 marked long integers. */
    }
    if (*text != ')' && rank <= VH_MAX_RANK)
        return vh_fail(VH_CORRUPT, "the .npy header has a damaged shape");
    return vh_shape_set(out, rank, dims);
}

static vh_status parse_type(const char *text, vh_dtype wanted, vh_npy_header *out)
{
    if (*text == '[')
        return vh_fail(VH_UNSUPPORTED, "it holds records; save each field as its own array");
    if (*text != '\'' || !strchr(text + 1, '\''))
        return vh_fail(VH_CORRUPT, "the .npy header has no element type");
    g_autofree char *type = g_strndup(text + 1, strcspn(text + 1, "'"));
    const char *code = type + (*type && strchr("<>|=", *type));
    guint64 width = 0;
    for (vh_dtype dtype = 0; dtype < VH_DTYPE_COUNT; dtype++) {
        if (vh_dtype_get(dtype) && g_strcmp0(vh_dtype_get(dtype)->numpy, code) == 0)
            out->dtype = dtype;
    }
    if (strcmp(code, "V2") == 0 && wanted == VH_BFLOAT16)
        out->dtype = VH_BFLOAT16;
    if (out->dtype) {
        out->items.size = vh_dtype_size(out->dtype);
        out->items.swap_size = vh_dtype_size(vh_element_part_dtype(out->dtype));
    } else if ((*code == 'S' || *code == 'U') &&
               g_ascii_string_to_unsigned(code + 1, 10, 1, INT32_MAX, &width, NULL)) {
        out->dtype = VH_STRING;
        out->is_unicode = *code == 'U';
        out->items.swap_size = out->is_unicode ? sizeof(gunichar) : 1;
        out->items.size = width * out->items.swap_size;
    } else {
        return vh_fail(VH_UNSUPPORTED, "NumPy's type '%.40s' is not supported%s", type,
                       *code == 'O'              ? ": it holds pickled objects; use astype() first"
                       : strcmp(code, "V2") == 0 ? " unless it is asked for as bfloat16"
                                                 : "");
    }
    if (*type != '>')
        out->items.swap_size = 0;
    return VH_OK;
}

vh_status vh_npy_parse_header(const char *bytes, size_t size, vh_dtype wanted, vh_npy_header *out)
{
    *out = (vh_npy_header){0};
    VH_TRY(vh_npy_header_size(bytes, size, &out->size));
    if (out->size > size)
        return vh_fail(VH_CORRUPT, "the .npy header is truncated");
    g_autoptr(GString) dictionary = g_string_new(NULL);
    for (size_t i = lead_bytes(bytes); i < out->size; i++) {
        if (!g_ascii_isspace(bytes[i]))
            g_string_append_c(dictionary, bytes[i] == '"' ? '\'' : bytes[i]);
    }
    VH_TRY(parse_type(value_of(dictionary->str, "'descr':"), wanted, out));
    VH_TRY(parse_shape(value_of(dictionary->str, "'shape':"), &out->items.shape));
    const char *order = value_of(dictionary->str, "'fortran_order':");
    if (!g_str_has_prefix(order, "True") && !g_str_has_prefix(order, "False"))
        return vh_fail(VH_CORRUPT, "the .npy header has no order");
    out->items.column_major = *order == 'T' && out->items.shape.rank > 1;
    return VH_OK;
}

static vh_status decode_string(const vh_npy_header *header, const char *item, GString *out)
{
    size_t size = header->items.size;
    while (size > 0 && item[size - 1] == '\0')
        size--;
    g_string_truncate(out, 0);
    if (!header->is_unicode)
        g_string_append_len(out, item, (gssize)size);
    for (size_t i = 0; header->is_unicode && i < size; i += sizeof(gunichar)) {
        gunichar code = 0;
        memcpy(&code, item + i, sizeof code);
        if (!g_unichar_validate(code))
            return vh_fail(VH_CORRUPT, "U+%04X is no character", code);
        g_string_append_unichar(out, code);
    }
    return VH_OK;
}

vh_status vh_npy_read(const vh_span *bytes, const vh_wish *wish, vh_array *out)
{
    vh_npy_header header;
    VH_TRY(vh_npy_parse_header(bytes->data, bytes->size, wish->dtype, &header));
    out->dtype = header.dtype;
    out->shape = header.items.shape;
    if (header.dtype != VH_STRING)
        return vh_items_arrange(&header.items, bytes, header.size, &out->data);

    g_auto(vh_span) items = {0};
    g_auto(vh_array_builder) builder = {VH_STRING};
    g_autoptr(GString) string = g_string_new(NULL);
    VH_TRY(vh_items_arrange(&header.items, bytes, header.size, &items));
    for (size_t at = 0; at < items.size; at += header.items.size) {
        VH_TRY(decode_string(&header, items.data + at, string));
        VH_TRY(vh_array_builder_add(&builder, string->str, string->len));
    }
    return vh_array_builder_finish(&builder, &header.items.shape, out);
}

vh_status vh_npy_check_dtype(vh_dtype dtype)
{
    if (dtype != VH_STRING && !vh_dtype_get(dtype)->numpy)
        return vh_fail(VH_UNSUPPORTED, "NumPy's files cannot hold %s", vh_dtype_name(dtype));
    return VH_OK;
}

GString *vh_npy_format_header(vh_dtype dtype, const vh_shape *shape, size_t width)
{
    GString *header = g_string_new(MAGIC "\1...{'descr': '");
    if (dtype == VH_STRING)
        g_string_append_printf(header, "|S%zu", width);
    else
        g_string_append_printf(header, "%c%s", vh_dtype_size(dtype) > 1 ? '<' : '|',
                               vh_dtype_get(dtype)->numpy);
    g_string_append(header, "', 'fortran_order': False, 'shape': (");
    for (int i = 0; i < shape->rank; i++)
        g_string_append_printf(header, "%s%" PRId64, i ? ", " : "", shape->dims[i]);
    g_string_append(header, shape->rank == 1 ? ",), }" : "), }");
    while ((header->len + 1) % HEADER_ALIGNMENT != 0)
        g_string_append_c(header, ' ');
    g_string_append_c(header, '\n');
    uint16_t rest = header->len - lead_bytes(header->str);
    header->str[MAGIC_BYTES + 1] = 0;
    memcpy(header->str + MAGIC_BYTES + 2, &rest, sizeof rest);
    return header;
}

vh_status vh_npy_write(const vh_tensor *tensor, FILE *file)
{
    vh_dtype dtype = vh_tensor_dtype(tensor);
    VH_TRY(vh_npy_check_dtype(dtype));
    const vh_string *strings = vh_tensor_data(tensor);
    int64_t string_count = dtype == VH_STRING ? vh_tensor_count(tensor) : 0;
    size_t width = 1;
    for (int64_t i = 0; i < string_count; i++) {
        if (strings[i].size > 0 && strings[i].data[strings[i].size - 1] == '\0')
            return vh_fail(VH_UNSUPPORTED, "NumPy's files cannot hold a string that ends in NUL");
        width = MAX(width, strings[i].size);
    }
    g_autoptr(GString) header = vh_npy_format_header(dtype, vh_tensor_shape(tensor), width);
    fwrite(header->str, 1, header->len, file);
    if (dtype != VH_STRING)
        fwrite(vh_tensor_data(tensor), 1, vh_tensor_bytes(tensor), file);
    g_autofree char *zeros = g_malloc0(width);
    for (int64_t i = 0; i < string_count && !ferror(file); i++) {
        if (strings[i].size > 0)
            fwrite(strings[i].data, 1, strings[i].size, file);
        fwrite(zeros, 1, width - strings[i].size, file);
    }
    return VH_OK;
}
