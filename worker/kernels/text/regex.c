/* Regular expressions. TensorFlow's are RE2's; PCRE is set up to read them alike. */
#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "worker/kernels/text/strings.h"

enum {
    FIRST_STACK_BYTES = 32 << 10,
    MAX_STACK_BYTES = 64 << 20,
};

/* The row's `data`. */
typedef struct regex_op {
    bool replaces, is_static;
} regex_op;

typedef struct regex_state {
    const regex_op *op;
    GString *pattern, *rewrite; /* `pattern` is the one that `regex` was made from. */
    pcre2_code *regex;
    pcre2_match_data *match;
    pcre2_match_context *context;
    pcre2_jit_stack *stack;
    bool global;
    const vh_string *texts; /* During a run. */
} regex_state;

static void destroy_regex(void *state)
{
    regex_state *kept = state;
    g_string_free(kept->pattern, true);
    g_string_free(kept->rewrite, true);
    pcre2_code_free(kept->regex);
    pcre2_match_data_free(kept->match);
    pcre2_match_context_free(kept->context);
    pcre2_jit_stack_free(kept->stack);
    g_free(kept);
}

static vh_status refuse(vh_status status, const regex_state *kept, int error)
{
    PCRE2_UCHAR cause[200];
    pcre2_get_error_message(error, cause, sizeof cause);
    return vh_fail(status, "the regular expression '%.200s': %s", kept->pattern->str, cause);
}

static vh_status set_pattern(regex_state *kept, vh_string pattern)
{
    if (kept->regex &&
        vh_string_equal(pattern, (vh_string){kept->pattern->str, kept->pattern->len}))
        return VH_OK;
    vh_append(g_string_truncate(kept->pattern, 0), pattern);
    /* As in RE2, \w and its like are ASCII, and bytes that are not UTF-8 match nothing. */
    uint32_t options = PCRE2_MATCH_INVALID_UTF | PCRE2_NEVER_UCP | PCRE2_DOLLAR_ENDONLY |
                       (kept->op->replaces ? 0 : PCRE2_ANCHORED | PCRE2_ENDANCHORED);
    int error;
    size_t place;
    pcre2_code_free(kept->regex);
    kept->regex = pcre2_compile((PCRE2_SPTR)kept->pattern->str, kept->pattern->len, options, &error,
                                &place, NULL);
    if (!kept->regex)
        return refuse(VH_INVALID_ARGUMENT, kept, error);
    pcre2_jit_compile(kept->regex, PCRE2_JIT_COMPLETE);
    return VH_OK;
}

static vh_status create_regex(const vh_node *node, void **state)
{
    regex_state *kept = *state = g_new(regex_state, 1);
    *kept = (regex_state){vh_node_op(node)->data, g_string_new(NULL), g_string_new(NULL)};
    /* A rewrite can name only the groups 0 to 9. */
    kept->match = pcre2_match_data_create(10, NULL);
    kept->context = pcre2_match_context_create(NULL);
    if (!kept->match || !kept->context)
        return vh_fail(VH_NO_MEMORY, "there is no memory for a regular expression");
    kept->stack = pcre2_jit_stack_create(FIRST_STACK_BYTES, MAX_STACK_BYTES, NULL);
    pcre2_jit_stack_assign(kept->context, NULL, kept->stack);
    vh_string text;
    if (kept->op->replaces)
        VH_TRY(vh_attr_boolean(node, "replace_global", &kept->global));
    if (!kept->op->is_static)
        return VH_OK;
    if (kept->op->replaces) {
        VH_TRY(vh_attr_string(node, "rewrite", &text));
        vh_append(kept->rewrite, text);
    }
    VH_TRY(vh_attr_string(node, "pattern", &text));
    return set_pattern(kept, text);
}

static vh_status begin_run(const vh_call *call, regex_state *kept)
{
    kept->texts = vh_strings(vh_call_input(call, 0));
    if (kept->op->is_static)
        return VH_OK;
    vh_string text;
    if (kept->op->replaces) {
        VH_TRY(vh_read_string(vh_call_input(call, 2), "rewrite", &text));
        vh_append(g_string_truncate(kept->rewrite, 0), text);
    }
    VH_TRY(vh_read_string(vh_call_input(call, 1), "pattern", &text));
    return set_pattern(kept, text);
}

static vh_status search(const regex_state *kept, vh_string text, size_t from, bool *found)
{
    int result = pcre2_match(kept->regex, (PCRE2_SPTR)(text.size ? text.data : ""), text.size, from,
                             0, kept->match, kept->context);
    *found = result >= 0;
    return *found || result == PCRE2_ERROR_NOMATCH ? VH_OK : refuse(VH_LIMIT, kept, result);
}

static vh_status full_match(vh_call *call, void *state)
{
    regex_state *kept = state;
    vh_tensor *output;
    VH_TRY(begin_run(call, kept));
    VH_TRY(vh_call_new_output(call, 0, vh_tensor_shape(vh_call_input(call, 0)), &output));
    for (int64_t i = 0; i < vh_tensor_count(output); i++)
        VH_TRY(search(kept, kept->texts[i], 0, (bool *)vh_tensor_data(output) + i));
    return VH_OK;
}

static vh_status append_rewrite(const regex_state *kept, vh_string source, GString *text)
{
    const char *rewrite = kept->rewrite->str;
    const size_t *bounds = pcre2_get_ovector_pointer(kept->match);
    uint32_t groups = 0;
    pcre2_pattern_info(kept->regex, PCRE2_INFO_CAPTURECOUNT, &groups);
    for (size_t i = 0; i < kept->rewrite->len; i++) {
        if (rewrite[i] != '\\' || rewrite[++i] == '\\') {
            g_string_append_c(text, rewrite[i]);
            continue;
        }
        uint32_t group = g_ascii_digit_value(rewrite[i]);
        VH_CHECK(
            group <= groups,
            "a backslash in the rewrite '%s' is before neither a backslash nor a group's number",
            rewrite);
        if (bounds[2 * group] < bounds[2 * group + 1])
            vh_append(text, vh_substring(source, bounds[2 * group], bounds[2 * group + 1]));
    }
    return VH_OK;
}

static vh_status compose_replaced(const void *context, int64_t index, GString *text)
{
    const regex_state *kept = context;
    const size_t *bounds = pcre2_get_ovector_pointer(kept->match);
    vh_string source = kept->texts[index];
    size_t copied = 0, from = 0;
    for (bool replaced = false, found; from <= source.size && (kept->global || !replaced);) {
        VH_TRY(search(kept, source, from, &found));
        if (!found)
            break;
        VH_CHECK(bounds[0] >= from && bounds[0] <= bounds[1],
                 "the pattern moves its match's start");
        /* An empty match does not count where the last match ended. */
        if (replaced && bounds[1] == copied) {
            from = vh_string_advance(source, from, 1, true) + (from == source.size);
            continue;
        }
        vh_append(text, vh_substring(source, copied, bounds[0]));
        VH_TRY(append_rewrite(kept, source, text));
        copied = from = bounds[1];
        replaced = true;
    }
    vh_append(text, vh_substring(source, copied, source.size));
    return VH_OK;
}

static vh_status replace(vh_call *call, void *state)
{
    VH_TRY(begin_run(call, state));
    return vh_composed_output(call, 0, vh_tensor_shape(vh_call_input(call, 0)), compose_replaced,
                              state);
}

#define REGEX(...)                                 \
    create_regex, destroy_regex, &(const regex_op) \
    {                                              \
        __VA_ARGS__                                \
    }

static const vh_op ops[] = {
    {"RegexFullMatch", "input:string, pattern:string -> output:bool", "", full_match,
     REGEX(.replaces = false)},
    {"StaticRegexFullMatch", "input:string -> output:bool", "pattern:string", full_match,
     REGEX(.is_static = true)},
    {"RegexReplace", "input:string, pattern:string, rewrite:string -> output:string",
     "replace_global:bool=true", replace, REGEX(.replaces = true)},
    {"StaticRegexReplace", "input:string -> output:string",
     "pattern:string, rewrite:string, replace_global:bool=true", replace,
     REGEX(.replaces = true, .is_static = true)},
};
VH_OPS("Strings", ops);
