/* What the ops on strings share. */
#pragma once

#include "common/proto.h"
#include "worker/kernels/op.h"

/** The two arguments of a "%.*s" that quotes the start of a string in a message. */
#define VH_QUOTED(text) (int)MIN((text).size, 200), ((text).size ? (text).data : "")

static inline vh_string *vh_strings(const vh_tensor *tensor)
{
    return vh_tensor_data(tensor);
}

static inline bool vh_string_equal(vh_string a, vh_string b)
{
    return a.size == b.size && (a.size == 0 || memcmp(a.data, b.data, a.size) == 0);
}

static inline vh_string vh_substring(vh_string text, size_t first, size_t end)
{
    return (vh_string){first < end ? text.data + first : NULL, end - first};
}

static inline void vh_append(GString *out, vh_string text)
{
    if (text.size > 0)
        g_string_append_len(out, text.data, (gssize)text.size);
}

/** Without the ASCII white space at either end. */
vh_string vh_string_strip(vh_string text);

/** C's isspace(), whatever the locale. */
static inline bool vh_is_space(char c)
{
    return c == ' ' || (c >= '\t' && c <= '\r');
}

static inline bool vh_continues_character(char byte)
{
    return (byte & 0xc0) == 0x80;
}

/** The byte that lies `count` bytes or UTF-8 characters after byte `at`, or the end. */
size_t vh_string_advance(vh_string text, size_t at, uint64_t count, bool characters);

/** For GHashTables whose keys point to a vh_string. */
guint vh_string_key_hash(const void *key);
gboolean vh_string_key_equal(const void *a, const void *b);

/** Parses one float32, float64, int32, int64, uint32 or uint64, with any space around it. */
VH_NODISCARD vh_status vh_parse_number(vh_string text, vh_dtype dtype, void *out);

/** A scalar string input. */
VH_NODISCARD vh_status vh_read_string(const vh_tensor *tensor, const char *what, vh_string *out);

/** Like vh_call_new_output(), for strings that are set by vh_tensor_set_string(). */
VH_NODISCARD vh_status vh_text_output(vh_call *call, int index, const vh_shape *shape,
                                      vh_tensor **out);

/** Appends element `index` of an output to `text`, which starts empty. */
typedef vh_status vh_compose_fn(const void *context, int64_t index, GString *text);

/** Makes a string output, one element at a time. */
VH_NODISCARD vh_status vh_composed_output(vh_call *call, int index, const vh_shape *shape,
                                          vh_compose_fn *compose, const void *context);

/** Sets `*state` to a zeroed struct of `size` bytes in an arena, which is its first member. */
void *vh_arena_state_new(void **state, size_t size);
void vh_arena_state_free(void *state);

/** A string attribute, copied into `arena` with a NUL after it. */
VH_NODISCARD vh_status vh_keep_string(const vh_node *node, const char *name, vh_arena *arena,
                                      vh_string *out);

/** A list attribute's length, and an array for it in `arena`. `out` points to a pointer. */
VH_NODISCARD vh_status vh_keep_list_room(const vh_node *node, const char *name, vh_arena *arena,
                                         size_t element_size, void *out, size_t *count);
