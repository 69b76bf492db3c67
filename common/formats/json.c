#include "common/formats/json.h"

#include <sodium.h>

vh_status vh_json_parse(const char *text, size_t size, size_t flags, json_t **out)
{
    json_error_t error;
    *out = json_loadb(text, size, flags | JSON_REJECT_DUPLICATES, &error);
    if (!*out)
        return vh_fail(VH_CORRUPT, "invalid JSON on line %d: %s", error.line, error.text);
    return VH_OK;
}

json_t *vh_json_from_text(const char *text)
{
    g_autofree char *valid = g_utf8_make_valid(text, -1);
    return json_string_nocheck(valid);
}

json_t *vh_json_from_dims(int rank, const int64_t *dims)
{
    json_t *list = json_array();
    for (int i = 0; i < rank; i++)
        json_array_append_new(list, json_integer(dims[i]));
    return list;
}

vh_status vh_json_to_shape(const json_t *list, vh_shape *out)
{
    int64_t dims[VH_MAX_RANK];
    bool valid = json_is_array(list);
    for (size_t i = 0; valid && i < MIN(json_array_size(list), VH_MAX_RANK); i++) {
        valid = json_is_integer(json_array_get(list, i));
        dims[i] = json_integer_value(json_array_get(list, i));
    }
    if (!valid)
        return vh_fail(VH_CORRUPT, "a shape must be a list of integers");
    return vh_shape_set(out, json_array_size(list), dims);
}

json_t *vh_json_from_bytes(const void *data, size_t size)
{
    g_autofree char *text = g_base64_encode(data, size);
    return json_string_nocheck(text);
}

GBytes *vh_json_to_bytes(const json_t *string)
{
    size_t length = json_string_length(string), size = 0;
    g_autofree unsigned char *data = g_malloc(length + 1);
    /* GLib's decoder skips what it does not know. */
    if (!json_is_string(string) ||
        sodium_base642bin(data, length + 1, json_string_value(string), length, NULL, &size, NULL,
                          sodium_base64_VARIANT_ORIGINAL) != 0)
        return NULL;
    return g_bytes_new_take(g_steal_pointer(&data), size);
}
