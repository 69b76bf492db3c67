/* Splitting strings into tokens, and joining neighbouring tokens into n-grams. */
#include "worker/kernels/sparse/ragged.h"
#include "worker/kernels/text/strings.h"

enum {
    MAX_NGRAM_WIDTH = 1 << 16
};

typedef struct splitter {
    vh_string separator;
    bool is_separator[256];
    int64_t option; /* skip_empty or maxsplit. */
} splitter;

/* Gives the number of tokens in `text`, and writes them unless `out` is NULL. */
typedef int64_t split_fn(const splitter *how, vh_string text, vh_string *out);

static int64_t emit(vh_string *out, int64_t count, vh_string text, size_t first, size_t end)
{
    if (out)
        out[count] = vh_substring(text, first, end);
    return count + 1;
}

static int64_t split_into_bytes(const splitter *, vh_string text, vh_string *out)
{
    for (size_t i = 0; out && i < text.size; i++)
        out[i] = vh_substring(text, i, i + 1);
    return (int64_t)text.size;
}

static int64_t split_at_any(const splitter *how, vh_string text, vh_string *out)
{
    int64_t count = 0;
    for (size_t first = 0, end = 0; text.size > 0 && end <= text.size; end++) {
        if (end < text.size && !how->is_separator[(uint8_t)text.data[end]])
            continue;
        if (end > first || !how->option)
            count = emit(out, count, text, first, end);
        first = end + 1;
    }
    return count;
}

static int64_t split_at_spaces(const splitter *how, vh_string text, vh_string *out)
{
    int64_t count = 0;
    for (size_t first = 0, end;; first = end) {
        while (how->option != 0 && first < text.size && vh_is_space(text.data[first]))
            first++;
        if (count == how->option)
            return emit(out, count, text, first, text.size);
        if (first == text.size)
            return count;
        for (end = first; end < text.size && !vh_is_space(text.data[end]);)
            end++;
        count = emit(out, count, text, first, end);
    }
}

static int64_t split_at_whole(const splitter *how, vh_string text, vh_string *out)
{
    int64_t count = 0;
    size_t first = 0;
    while (count != how->option && first < text.size) {
        const char *found =
            memmem(text.data + first, text.size - first, how->separator.data, how->separator.size);
        if (!found)
            break;
        count = emit(out, count, text, first, found - text.data);
        first = found - text.data + how->separator.size;
    }
    return emit(out, count, text, first, text.size);
}

static vh_status split_all(vh_call *call, split_fn *split, const splitter *how)
{
    const vh_tensor *input = vh_call_input(call, 0);
    VH_TRY(vh_expect_rank(input, "input", 1));
    int64_t rows = vh_tensor_count(input);
    g_autoptr(vh_tensor) ends = NULL;
    VH_TRY(vh_tensor_zeros(VH_INT64, VH_SHAPE(rows + 1), &ends));
    int64_t *splits = vh_tensor_data(ends);
    for (int64_t i = 0; i < rows; i++)
        splits[i + 1] = splits[i] + split(how, vh_strings(input)[i], NULL);
    vh_tensor *values;
    VH_TRY(vh_call_new_output(call, 1, VH_SHAPE(splits[rows]), &values));
    for (int64_t i = 0; i < rows; i++)
        split(how, vh_strings(input)[i], vh_strings(values) + splits[i]);
    return vh_sparse_rows_output(call, 0, 2, splits, rows);
}

VH_KEEP_INTS(keep_skip_empty, "skip_empty")
VH_KEEP_INTS(keep_maxsplit, "maxsplit")

static vh_status split(vh_call *call, void *state)
{
    splitter how = {.option = *(const int64_t *)state};
    VH_TRY(vh_read_string(vh_call_input(call, 1), "delimiter", &how.separator));
    for (size_t i = 0; i < how.separator.size; i++)
        how.is_separator[(uint8_t)how.separator.data[i]] = true;
    return split_all(call, how.separator.size ? split_at_any : split_into_bytes, &how);
}

static vh_status split_v2(vh_call *call, void *state)
{
    splitter how = {.option = *(const int64_t *)state};
    VH_TRY(vh_read_string(vh_call_input(call, 1), "sep", &how.separator));
    return split_all(call, how.separator.size ? split_at_whole : split_at_spaces, &how);
}

typedef struct ngram_state {
    vh_arena *arena;
    vh_string separator, left_pad, right_pad;
    int32_t pad_width, *widths;
    size_t width_count;
    bool preserve_short;
} ngram_state;

static vh_status create_ngrams(const vh_node *node, void **state)
{
    ngram_state *kept = vh_arena_state_new(state, sizeof *kept);
    VH_TRY(vh_keep_string(node, "separator", kept->arena, &kept->separator));
    VH_TRY(vh_keep_string(node, "left_pad", kept->arena, &kept->left_pad));
    VH_TRY(vh_keep_string(node, "right_pad", kept->arena, &kept->right_pad));
    VH_TRY(vh_attr_int32(node, "pad_width", &kept->pad_width));
    VH_TRY(vh_attr_boolean(node, "preserve_short_sequences", &kept->preserve_short));
    VH_TRY(vh_keep_list_room(node, "ngram_widths", kept->arena, sizeof(int32_t), &kept->widths,
                             &kept->width_count));
    VH_TRY(vh_attr_int32_list(node, "ngram_widths", kept->width_count, kept->widths,
                              &kept->width_count));
    int32_t widest = kept->pad_width;
    for (size_t i = 0; i < kept->width_count; i++) {
        VH_CHECK(kept->widths[i] > 0, "ngram_widths must be positive");
        widest = MAX(widest, kept->widths[i]);
    }
    if (widest > MAX_NGRAM_WIDTH)
        return vh_fail(VH_LIMIT, "a width of %d is past the limit of %d", widest, MAX_NGRAM_WIDTH);
    return VH_OK;
}

typedef struct ngram_writer {
    const ngram_state *how;
    vh_tensor *output; /* NULL while counting. */
    int64_t count;
    GString *text;
} ngram_writer;

/* Adds every window of `width` over the tokens with `pad` more on either side. */
static vh_status add_windows(ngram_writer *writer, const vh_string *tokens, int64_t length,
                             int64_t width, int64_t pad)
{
    const ngram_state *how = writer->how;
    int64_t windows = MAX(length + 2 * pad - width + 1, 0);
    for (int64_t i = 0; writer->output && i < windows; i++) {
        g_string_truncate(writer->text, 0);
        for (int64_t at = i - pad; at < i - pad + width; at++) {
            if (at > i - pad)
                vh_append(writer->text, how->separator);
            vh_append(writer->text, at < 0        ? how->left_pad
                                    : at < length ? tokens[at]
                                                  : how->right_pad);
        }
        VH_TRY(vh_tensor_set_string(writer->output, writer->count + i, writer->text->str,
                                    writer->text->len));
    }
    writer->count += windows;
    return VH_OK;
}

static vh_status add_sequence(ngram_writer *writer, const vh_string *tokens, int64_t length)
{
    const ngram_state *how = writer->how;
    int64_t before = writer->count;
    for (size_t i = 0; i < how->width_count; i++) {
        int32_t most = how->widths[i] - 1;
        VH_TRY(add_windows(writer, tokens, length, how->widths[i],
                           how->pad_width < 0 ? most : MIN(how->pad_width, most)));
    }
    if (!how->preserve_short || length == 0 || writer->count > before)
        return VH_OK;
    VH_CHECK(how->pad_width >= 0, "pad_width must not be negative when there are no ngram_widths");
    return add_windows(writer, tokens, length, length + 2 * (int64_t)how->pad_width,
                       how->pad_width);
}

static vh_status ngrams(vh_call *call, void *state)
{
    const vh_tensor *data = vh_call_input(call, 0);
    vh_indices splits;
    VH_TRY(vh_expect_rank(data, "data", 1));
    VH_TRY(vh_read_splits(vh_call_input(call, 1), vh_tensor_count(data), &splits));
    g_autoptr(vh_tensor) result = NULL;
    VH_TRY(vh_tensor_zeros(VH_INT64, VH_SHAPE(splits.count), &result));
    int64_t *ends = vh_tensor_data(result);
    g_autoptr(GString) text = g_string_new(NULL);
    ngram_writer writer = {state, .text = text};
    for (int pass = 0; pass < 2; pass++) {
        if (pass == 1)
            VH_TRY(vh_text_output(call, 0, VH_SHAPE(writer.count), &writer.output));
        writer.count = 0;
        /* With no tokens at all, TensorFlow makes no n-grams of padding either. */
        for (int64_t i = 1; vh_tensor_count(data) > 0 && i < splits.count; i++) {
            int64_t first = vh_index_at(splits, i - 1);
            VH_TRY(add_sequence(&writer, vh_strings(data) + first, vh_index_at(splits, i) - first));
            ends[i] = writer.count;
        }
    }
    return vh_call_int_output(call, 1, vh_tensor_shape(result), ends);
}

#define SPARSE_TOKENS "indices:int64, values:string, shape:int64"

static const vh_op ops[] = {
    {"StringSplit", "input:string, delimiter:string -> " SPARSE_TOKENS, "skip_empty:bool=true",
     split, keep_skip_empty, g_free},
    {"StringSplitV2", "input:string, sep:string -> " SPARSE_TOKENS, "maxsplit:int=-1", split_v2,
     keep_maxsplit, g_free},
    {"StringNGrams", "data:string, data_splits:Tsplits -> ngrams:string, ngrams_splits:Tsplits",
     "separator:string, ngram_widths:list(int), left_pad:string, right_pad:string, pad_width:int, "
     "preserve_short_sequences:bool, Tsplits:type=\"int64\"",
     ngrams, create_ngrams, vh_arena_state_free},
};
VH_OPS("Strings", ops);
