/* Ops that show tensors to people: assertions, printing and formatting. */
#include <stdio.h>

#include "worker/kernels/array/move.h"
#include "worker/kernels/math/convert.h"
#include "worker/kernels/text/strings.h"

typedef struct printer {
    vh_arena *arena;
    vh_string text, placeholder;
    int64_t summarize; /* How many elements to show, or negative for all. */
    int64_t first_n;
} printer;

/* Few digits if they read back as the same number, else all that the type can need. */
static void append_float(GString *text, double value, bool single)
{
    char digits[G_ASCII_DTOSTR_BUF_SIZE];
    double back = g_ascii_strtod(
        g_ascii_formatd(digits, sizeof digits, single ? "%.6g" : "%.15g", value), NULL);
    if ((single ? (float)back : back) != value)
        g_ascii_formatd(digits, sizeof digits, single ? "%.9g" : "%.17g", value);
    g_string_append(text, digits);
}

static void append_escaped(GString *text, vh_string value)
{
    for (size_t i = 0; i < value.size; i++) {
        uint8_t c = value.data[i];
        const char *special = "\n\r\t\"'\\", *found = c ? strchr(special, c) : NULL;
        if (found)
            g_string_append_printf(text, "\\%c", "nrt\"'\\"[found - special]);
        else if (c < ' ' || c == 0x7f)
            g_string_append_printf(text, "\\%03o", c);
        else
            g_string_append_c(text, (char)c);
    }
}

static void append_element(GString *text, const vh_tensor *tensor, int64_t index)
{
    vh_dtype dtype = vh_tensor_dtype(tensor);
    const void *element = vh_element_at(tensor, index);
    double parts[2];
    int64_t integer;
    if (dtype == VH_STRING) {
        append_escaped(text, *(const vh_string *)element);
    } else if (vh_dtype_is(dtype, VH_KIND_OBJECT)) {
        g_string_append_printf(text, "<%s>", vh_dtype_name(dtype));
    } else if (vh_dtype_is(dtype, VH_KIND_FLOAT | VH_KIND_COMPLEX)) {
        vh_convert(1, dtype, element, VH_COMPLEX128, parts);
        bool single = dtype != VH_FLOAT64 && dtype != VH_COMPLEX128;
        append_float(text, parts[0], single);
        if (vh_dtype_is(dtype, VH_KIND_COMPLEX)) {
            append_float(g_string_append(text, signbit(parts[1]) ? "" : "+"), parts[1], single);
            g_string_append_c(text, 'j');
        }
    } else {
        vh_convert(1, dtype, element, VH_INT64, &integer);
        g_string_append_printf(text, dtype == VH_UINT64 ? "%" PRIu64 : "%" PRId64, integer);
    }
}

/* "[1 2 3...]" for each input from `first` on. */
static void append_flat(GString *text, const vh_call *call, int first, int64_t most)
{
    for (int i = first; i < vh_call_input_count(call); i++) {
        const vh_tensor *tensor = vh_call_input(call, i);
        int64_t count = vh_tensor_count(tensor), shown = most < 0 ? count : MIN(most, count);
        g_string_append(text, text->len ? " [" : "[");
        for (int64_t j = 0; j < shown; j++)
            append_element(g_string_append(text, j ? " " : ""), tensor, j);
        g_string_append(text, shown < count ? "...]" : "]");
    }
}

static void append_gap(GString *text, int rank, int axis)
{
    for (int i = axis + 1; i < rank; i++)
        g_string_append_c(text, '\n');
    g_string_append_printf(text, "%*s", axis + 1 < rank ? axis + 1 : 1, "");
}

/* As NumPy prints: nested brackets, with `ends` entries at either end of each axis. */
static void append_nested(GString *text, const vh_tensor *tensor, int axis, int64_t row,
                          int64_t ends)
{
    if (axis == vh_rank(tensor)) {
        const char *quote = vh_tensor_dtype(tensor) == VH_STRING ? "\"" : "";
        append_element(g_string_append(text, quote), tensor, row);
        g_string_append(text, quote);
        return;
    }
    int64_t size = vh_tensor_count(tensor) ? vh_dim(tensor, axis) : 0;
    g_string_append_c(text, '[');
    for (int64_t i = 0; i < size; i++) {
        if (i > 0)
            append_gap(text, vh_rank(tensor), axis);
        if (i == ends && size - ends > ends) {
            g_string_append(text, "...");
            i = size - ends - 1;
        } else {
            append_nested(text, tensor, axis + 1, row * size + i, ends);
        }
    }
    g_string_append_c(text, ']');
}

VH_KEEP_INTS(keep_summarize, "summarize")

static vh_status assert_true(vh_call *call, void *state)
{
    const vh_tensor *condition = vh_call_input(call, 0);
    VH_TRY(vh_expect_rank(condition, "the condition", 0));
    if (*(const uint8_t *)vh_tensor_data(condition))
        return VH_OK;
    g_autoptr(GString) text = g_string_new("assertion failed:");
    append_flat(text, call, 1, *(const int64_t *)state);
    return vh_fail(VH_INVALID_ARGUMENT, "%s", text->str);
}

static vh_status create_print(const vh_node *node, void **state)
{
    printer *kept = vh_arena_state_new(state, sizeof *kept);
    VH_TRY(vh_keep_string(node, "message", kept->arena, &kept->text));
    VH_TRY(vh_attr_int64(node, "first_n", &kept->first_n));
    return vh_attr_int64(node, "summarize", &kept->summarize);
}

static vh_status print(vh_call *call, void *state)
{
    printer *kept = state;
    vh_call_set_output(call, 0, vh_call_input(call, 0));
    if (kept->first_n == 0)
        return VH_OK;
    kept->first_n -= kept->first_n > 0;
    g_autoptr(GString) text = g_string_new(NULL);
    append_escaped(text, kept->text);
    append_flat(text, call, 1, kept->summarize);
    fprintf(stderr, "%s\n", text->str);
    return VH_OK;
}

static vh_status create_print_v2(const vh_node *node, void **state)
{
    static const char *const streams[] = {"stdout",       "stderr",     "log(info)",
                                          "log(warning)", "log(error)", NULL};
    printer *kept = vh_arena_state_new(state, sizeof *kept);
    int stream;
    /* A graph may name a file to append to. A model does not get to write files. */
    VH_TRY(vh_attr_choice(node, "output_stream", streams, &stream));
    return vh_keep_string(node, "end", kept->arena, &kept->text);
}

/* Always to standard error, since a command's standard output is its result. */
static vh_status print_v2(vh_call *call, void *state)
{
    vh_string message;
    VH_TRY(vh_read_string(vh_call_input(call, 0), "input", &message));
    g_autoptr(GString) text = g_string_new(NULL);
    vh_append(text, message);
    vh_append(text, ((const printer *)state)->text);
    for (size_t i = 0; i < text->len; i++) {
        if (g_ascii_iscntrl(text->str[i]) && text->str[i] != '\n' && text->str[i] != '\t')
            text->str[i] = '?';
    }
    fputs(text->str, stderr);
    return VH_OK;
}

static vh_status create_format(const vh_node *node, void **state)
{
    printer *kept = vh_arena_state_new(state, sizeof *kept);
    VH_TRY(vh_keep_string(node, "template", kept->arena, &kept->text));
    VH_TRY(vh_keep_string(node, "placeholder", kept->arena, &kept->placeholder));
    VH_CHECK(kept->placeholder.size > 0, "the placeholder is empty");
    return vh_attr_int64(node, "summarize", &kept->summarize);
}

static vh_status format(vh_call *call, void *state)
{
    const printer *kept = state;
    const char *next = kept->text.data, *end = next + kept->text.size;
    g_autoptr(GString) text = g_string_new(NULL);
    for (int i = 0; i <= vh_call_input_count(call); i++) {
        const vh_tensor *input = vh_call_input(call, i);
        const char *found =
            memmem(next, end - next, kept->placeholder.data, kept->placeholder.size);
        VH_CHECK(!found == !input, "the template must have %d placeholders",
                 vh_call_input_count(call));
        g_string_append_len(text, next, (found ? found : end) - next);
        if (found) {
            append_nested(text, input, 0, 0, kept->summarize);
            next = found + kept->placeholder.size;
        }
    }
    vh_tensor *output;
    VH_TRY(vh_text_output(call, 0, VH_SCALAR, &output));
    return vh_tensor_set_string(output, 0, text->str, text->len);
}

static const vh_op ops[] = {
    {"Assert", "condition:bool, data:T ->", "T:list(type), summarize:int=3", assert_true,
     keep_summarize, g_free, .flags = VH_OP_STATEFUL},
    {"Print", "input:T, data:U -> output:T",
     "T:type, U:list(type), message:string=\"\", first_n:int=-1, summarize:int=3", print,
     create_print, vh_arena_state_free, .flags = VH_OP_STATEFUL},
    {"PrintV2", "input:string ->", "output_stream:string=\"stderr\", end:string=\"\\n\"", print_v2,
     create_print_v2, vh_arena_state_free, .flags = VH_OP_STATEFUL},
    {"StringFormat", "inputs:T -> output:string",
     "T:list(type), template:string=\"%s\", placeholder:string=\"%s\", summarize:int=3", format,
     create_format, vh_arena_state_free},
};
VH_OPS("Assertions and printing", ops);
