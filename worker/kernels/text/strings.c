#include "worker/kernels/text/strings.h"

#include "worker/kernels/hash.h"
#include "worker/kernels/math/convert.h"

vh_string vh_string_strip(vh_string text)
{
    size_t first = 0, end = text.size;
    while (first < end && vh_is_space(text.data[first]))
        first++;
    while (first < end && vh_is_space(text.data[end - 1]))
        end--;
    return vh_substring(text, first, end);
}

size_t vh_string_advance(vh_string text, size_t at, uint64_t count, bool characters)
{
    if (!characters)
        return at + MIN(count, text.size - at);
    for (; count > 0 && at < text.size; count--) {
        while (++at < text.size && vh_continues_character(text.data[at]))
            ;
    }
    return at;
}

guint vh_string_key_hash(const void *key)
{
    const vh_string *text = key;
    return (guint)vh_fingerprint(text->data, text->size);
}

gboolean vh_string_key_equal(const void *a, const void *b)
{
    return vh_string_equal(*(const vh_string *)a, *(const vh_string *)b);
}

static bool parse_word(const char *word, vh_dtype dtype, void *out)
{
    if (dtype == VH_FLOAT32 || dtype == VH_FLOAT64) {
        char *end;
        double value = g_ascii_strtod(word, &end);
        vh_convert(1, VH_FLOAT64, &value, dtype, out);
        return end != word && !*end;
    }
    int spare = 64 - 8 * (int)vh_dtype_size(dtype);
    guint64 bits = 0;
    bool parsed = vh_dtype_is(dtype, VH_KIND_SIGNED)
                      ? g_ascii_string_to_signed(word, 10, -(INT64_MAX >> spare) - 1,
                                                 INT64_MAX >> spare, (gint64 *)&bits, NULL)
                      : g_ascii_string_to_unsigned(word + (*word == '+'), 10, 0,
                                                   UINT64_MAX >> spare, &bits, NULL);
    memcpy(out, &bits, vh_dtype_size(dtype));
    return parsed;
}

vh_status vh_parse_number(vh_string text, vh_dtype dtype, void *out)
{
    VH_CHECK(vh_dtype_is(dtype, VH_KINDS_REAL) && vh_dtype_size(dtype) >= 4, "cannot parse %s",
             vh_dtype_name(dtype));
    vh_string stripped = vh_string_strip(text);
    g_autofree char *word = g_strndup(stripped.data, stripped.size);
    VH_CHECK(word && strlen(word) == stripped.size && parse_word(word, dtype, out),
             "'%.*s' is no %s", VH_QUOTED(text), vh_dtype_name(dtype));
    return VH_OK;
}

vh_status vh_read_string(const vh_tensor *tensor, const char *what, vh_string *out)
{
    VH_TRY(vh_expect_rank(tensor, what, 0));
    *out = vh_strings(tensor)[0];
    return VH_OK;
}

vh_status vh_text_output(vh_call *call, int index, const vh_shape *shape, vh_tensor **out)
{
    VH_TRY(vh_tensor_new(vh_call_output_dtype(call, index), shape, out));
    vh_call_set_output(call, index, *out);
    vh_tensor_free(*out);
    return VH_OK;
}

vh_status vh_composed_output(vh_call *call, int index, const vh_shape *shape,
                             vh_compose_fn *compose, const void *context)
{
    vh_tensor *output;
    VH_TRY(vh_text_output(call, index, shape, &output));
    g_autoptr(GString) text = g_string_new(NULL);
    for (int64_t i = 0; i < vh_tensor_count(output); i++) {
        VH_TRY(compose(context, i, g_string_truncate(text, 0)));
        VH_TRY(vh_tensor_set_string(output, i, text->str, text->len));
    }
    return VH_OK;
}

void *vh_arena_state_new(void **state, size_t size)
{
    vh_arena *arena = vh_arena_new();
    *state = vh_arena_alloc(arena, size);
    *(vh_arena **)*state = arena;
    return *state;
}

void vh_arena_state_free(void *state)
{
    vh_arena_free(*(vh_arena **)state);
}

vh_status vh_keep_string(const vh_node *node, const char *name, vh_arena *arena, vh_string *out)
{
    VH_TRY(vh_attr_string(node, name, out));
    out->data = memcpy(vh_arena_alloc(arena, out->size + 1), out->data, out->size);
    return VH_OK;
}

vh_status vh_keep_list_room(const vh_node *node, const char *name, vh_arena *arena,
                            size_t element_size, void *out, size_t *count)
{
    int64_t size, unused;
    VH_TRY(vh_attr_size(node, name, &size, &unused));
    *count = MAX(size, 0);
    *(void **)out = vh_arena_alloc(arena, *count * element_size);
    return VH_OK;
}
