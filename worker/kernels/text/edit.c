/* Ops that make strings from strings. */
#include "worker/kernels/array/move.h"
#include "worker/kernels/math/walk.h"
#include "worker/kernels/text/strings.h"

typedef struct joiner {
    vh_arena *arena;
    vh_string separator;
    bool keep_dims;
    /* The rest is set in a run's copy. */
    const vh_call *call;
    const vh_string *parts;
    int64_t part_count;
} joiner;

static vh_status create_joiner(const vh_node *node, void **state)
{
    joiner *kept = vh_arena_state_new(state, sizeof *kept);
    VH_TRY(vh_keep_string(node, "separator", kept->arena, &kept->separator));
    return vh_attr_is_declared(node, "keep_dims")
               ? vh_attr_boolean(node, "keep_dims", &kept->keep_dims)
               : VH_OK;
}

static vh_status compose_inputs(const void *context, int64_t index, GString *text)
{
    const joiner *how = context;
    for (int i = 0; i < vh_call_input_count(how->call); i++) {
        const vh_tensor *input = vh_call_input(how->call, i);
        if (i > 0)
            vh_append(text, how->separator);
        vh_append(text, vh_strings(input)[vh_rank(input) ? index : 0]);
    }
    return VH_OK;
}

static vh_status join(vh_call *call, void *state)
{
    const vh_shape *shape = VH_SCALAR;
    for (int i = 0; i < vh_call_input_count(call); i++) {
        const vh_shape *own = vh_tensor_shape(vh_call_input(call, i));
        shape = shape->rank ? shape : own;
        VH_CHECK(own->rank == 0 || vh_shape_equal(own, shape), "cannot join the shapes %s and %s",
                 vh_shape_format(shape).text, vh_shape_format(own).text);
    }
    joiner how = *(const joiner *)state;
    how.call = call;
    return vh_composed_output(call, 0, shape, compose_inputs, &how);
}

static vh_status compose_parts(const void *context, int64_t index, GString *text)
{
    const joiner *how = context;
    for (int64_t i = 0; i < how->part_count; i++) {
        if (i > 0)
            vh_append(text, how->separator);
        vh_append(text, how->parts[index * how->part_count + i]);
    }
    return VH_OK;
}

static vh_status reduce_join(vh_call *call, void *state)
{
    const vh_tensor *input = vh_call_input(call, 0), *axes = vh_call_input(call, 1);
    joiner how = *(const joiner *)state;
    int rank = vh_rank(input), last = rank;
    vh_strides packed = vh_strides_of(input, vh_tensor_shape(input)), from = {packed.data};
    vh_shape walk = {rank}, shape = {0};
    bool reduced[VH_MAX_RANK] = {false};
    /* The axes to join go last, and the first that is named varies fastest. */
    for (int64_t i = 0; i < vh_tensor_count(axes); i++) {
        int axis;
        VH_TRY(vh_wrap_axis(((const int32_t *)vh_tensor_data(axes))[i], rank, &axis));
        VH_CHECK(!reduced[axis], "axis %d is named twice", axis);
        reduced[axis] = true;
        walk.dims[--last] = vh_dim(input, axis);
        from.steps[last] = packed.steps[axis];
    }
    for (int axis = 0, next = 0; axis < rank; axis++) {
        if (!reduced[axis] || how.keep_dims)
            shape.dims[shape.rank++] = reduced[axis] ? 1 : vh_dim(input, axis);
        if (!reduced[axis]) {
            walk.dims[next] = vh_dim(input, axis);
            from.steps[next++] = packed.steps[axis];
        }
    }
    g_autoptr(vh_tensor) parts = NULL;
    VH_TRY(vh_strided_tensor(VH_STRING, &from, &walk, &parts));
    how.parts = vh_strings(parts);
    how.part_count = vh_dims_product(&walk, last, rank);
    return vh_composed_output(call, 0, &shape, compose_parts, &how);
}

static vh_status strip(vh_call *call, void *)
{
    const vh_tensor *input = vh_call_input(call, 0);
    vh_tensor *output;
    VH_TRY(vh_call_new_output(call, 0, vh_tensor_shape(input), &output));
    for (int64_t i = 0; i < vh_tensor_count(input); i++)
        vh_strings(output)[i] = vh_string_strip(vh_strings(input)[i]);
    return VH_OK;
}

typedef struct casing {
    char (*ascii)(char c);
    char *(*unicode)(const char *text, gssize size);
    const vh_string *texts;
} casing;

/* The state of these and of ops with a `unit` is whether strings are read as UTF-8. */
static vh_status create_casing(const vh_node *node, void **state)
{
    return vh_attr_choice(node, "encoding", (const char *const[]){"", "utf-8", NULL},
                          *state = g_new0(int, 1));
}

static vh_status create_unit(const vh_node *node, void **state)
{
    return vh_attr_choice(node, "unit", (const char *const[]){"BYTE", "UTF8_CHAR", NULL},
                          *state = g_new0(int, 1));
}

static vh_status compose_ascii(const void *context, int64_t index, GString *text)
{
    const casing *how = context;
    vh_append(text, how->texts[index]);
    for (size_t i = 0; i < text->len; i++)
        text->str[i] = how->ascii(text->str[i]);
    return VH_OK;
}

static vh_status compose_unicode(const void *context, int64_t index, GString *text)
{
    const casing *how = context;
    vh_string source = how->texts[index];
    g_autofree char *valid = g_utf8_make_valid(source.size ? source.data : "", (gssize)source.size);
    g_autofree char *changed = how->unicode(valid, -1);
    g_string_append(text, changed);
    return VH_OK;
}

static vh_status change_case(vh_call *call, void *state)
{
    const vh_tensor *input = vh_call_input(call, 0);
    casing how = *(const casing *)vh_call_op(call)->data;
    how.texts = vh_strings(input);
    return vh_composed_output(call, 0, vh_tensor_shape(input),
                              *(int *)state ? compose_unicode : compose_ascii, &how);
}

static int64_t length_of(vh_string text, bool characters)
{
    int64_t length = (int64_t)text.size;
    for (size_t i = 0; characters && i < text.size; i++)
        length -= vh_continues_character(text.data[i]);
    return length;
}

static vh_status length(vh_call *call, void *state)
{
    const vh_tensor *input = vh_call_input(call, 0);
    g_autoptr(vh_tensor) lengths = NULL;
    VH_TRY(vh_tensor_new(VH_INT64, vh_tensor_shape(input), &lengths));
    int64_t *values = vh_tensor_data(lengths);
    for (int64_t i = 0; i < vh_tensor_count(input); i++)
        values[i] = length_of(vh_strings(input)[i], *(int *)state);
    return vh_call_int_output(call, 0, vh_tensor_shape(input), values);
}

static vh_status substr(vh_call *call, void *state)
{
    const vh_tensor *input = vh_call_input(call, 0), *pos = vh_call_input(call, 1),
                    *len = vh_call_input(call, 2);
    vh_indices starts, sizes;
    vh_shape shape;
    vh_tensor *output;
    vh_walk walk;
    VH_TRY(vh_read_indices(pos, "pos", &starts));
    VH_TRY(vh_read_indices(len, "len", &sizes));
    VH_CHECK(vh_shape_equal(vh_tensor_shape(pos), vh_tensor_shape(len)),
             "pos and len differ in shape");
    VH_TRY(vh_broadcast_shapes(vh_tensor_shape(input), vh_tensor_shape(pos), &shape));
    VH_TRY(vh_call_new_output(call, 0, &shape, &output));
    vh_string *texts = vh_strings(output);
    vh_broadcast_copy(input, &shape, texts);
    vh_walk_broadcast(&walk, vh_tensor_shape(pos), &shape);
    bool characters = *(int *)state;
    for (int64_t i = 0; i < vh_tensor_count(output); i++) {
        int64_t at = vh_walk_offset(&walk, i), start = vh_index_at(starts, at),
                size = length_of(texts[i], characters);
        VH_CHECK(start >= -size && start <= size, "pos %" PRId64 " is outside '%.*s'", start,
                 VH_QUOTED(texts[i]));
        size_t first = vh_string_advance(texts[i], 0, start < 0 ? start + size : start, characters);
        texts[i] =
            vh_substring(texts[i], first,
                         vh_string_advance(texts[i], first, vh_index_at(sizes, at), characters));
    }
    return VH_OK;
}

#define TEXT_TO_TEXT "input:string -> output:string"
#define CASING(ascii, unicode)                                                                \
    TEXT_TO_TEXT, "encoding:string=\"\"", change_case, create_casing, g_free, &(const casing) \
    {                                                                                         \
        ascii, unicode                                                                        \
    }

static const vh_op ops[] = {
    {"StringJoin", "inputs:N*string -> output:string", "N:int, separator:string=\"\"", join,
     create_joiner, vh_arena_state_free},
    {"ReduceJoin", "inputs:string, reduction_indices:int32 -> output:string",
     "keep_dims:bool=false, separator:string=\"\"", reduce_join, create_joiner,
     vh_arena_state_free},
    {"StringStrip", TEXT_TO_TEXT, "", strip},
    {"StringLower", CASING(g_ascii_tolower, g_utf8_strdown)},
    {"StringUpper", CASING(g_ascii_toupper, g_utf8_strup)},
    {"StringLength", "input:string -> output:int32", "unit:string=\"BYTE\"", length, create_unit,
     g_free},
    {"Substr", "input:string, pos:T, len:T -> output:string", "T:type, unit:string=\"BYTE\"",
     substr, create_unit, g_free},
};
VH_OPS("Strings", ops);
