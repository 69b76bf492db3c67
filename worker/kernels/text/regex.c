/* Regular expressions. TensorFlow's are RE2's; GLib's PCRE is set up to read them alike. */
#include "worker/kernels/text/strings.h"

/* The row's `data`. */
typedef struct regex_op {
    bool replaces, is_static;
} regex_op;

typedef struct regex_state {
    const regex_op *op;
    GString *pattern, *rewrite; /* `pattern` is the one that `regex` was made from. */
    GRegex *regex;
    bool global;
    const vh_string *texts; /* During a run. */
} regex_state;

static void destroy_regex(void *state)
{
    regex_state *kept = state;
    g_string_free(kept->pattern, true);
    g_string_free(kept->rewrite, true);
    g_clear_pointer(&kept->regex, g_regex_unref);
    g_free(kept);
}

/* Raw mode with (*UTF) reads UTF-8 but keeps \w, \d and \s to ASCII. */
static vh_status compile(const char *pattern, GRegex **out)
{
    g_autofree char *prefixed = g_strconcat("(*UTF)", pattern, NULL);
    g_autoptr(GError) error = NULL;
    *out =
        g_regex_new(prefixed, G_REGEX_RAW | G_REGEX_DOLLAR_ENDONLY | G_REGEX_NEWLINE_LF, 0, &error);
    VH_CHECK(*out, "%s", error->message);
    return VH_OK;
}

static vh_status set_pattern(regex_state *kept, vh_string pattern)
{
    if (kept->regex &&
        vh_string_equal(pattern, (vh_string){kept->pattern->str, kept->pattern->len}))
        return VH_OK;
    g_clear_pointer(&kept->regex, g_regex_unref);
    vh_append(g_string_truncate(kept->pattern, 0), pattern);
    VH_CHECK(g_utf8_validate_len(kept->pattern->str, kept->pattern->len, NULL),
             "the pattern is not UTF-8 text");
    VH_TRY(compile(kept->pattern->str, &kept->regex));
    if (kept->op->replaces)
        return VH_OK;
    g_clear_pointer(&kept->regex, g_regex_unref);
    g_autofree char *whole = g_strdup_printf("\\A(?:%s\\E)\\z", kept->pattern->str);
    return compile(whole, &kept->regex);
}

static vh_status create_regex(const vh_node *node, void **state)
{
    regex_state *kept = *state = g_new(regex_state, 1);
    *kept = (regex_state){vh_node_op(node)->data, g_string_new(NULL), g_string_new(NULL)};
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

/* PCRE does not check its subject. GLib's check stops at a NUL, which is valid here. */
static bool is_utf8(vh_string text)
{
    const char *next = text.data, *stop;
    for (size_t left = text.size; left > 0 && !g_utf8_validate_len(next, left, &stop);) {
        if (*stop)
            return false;
        left -= stop + 1 - next;
        next = stop + 1;
    }
    return true;
}

static vh_status begin_run(const vh_call *call, regex_state *kept)
{
    const vh_tensor *input = vh_call_input(call, 0);
    kept->texts = vh_strings(input);
    for (int64_t i = 0; i < vh_tensor_count(input); i++)
        VH_CHECK(kept->texts[i].size < INT_MAX && is_utf8(kept->texts[i]),
                 "string %" PRId64 " is not UTF-8 text under 2 GiB", i);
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

static vh_status search(const regex_state *kept, vh_string text, int from, GMatchInfo **out)
{
    g_autoptr(GError) error = NULL;
    g_regex_match_full(kept->regex, text.size ? text.data : "", (gssize)text.size, from, 0, out,
                       &error);
    if (error)
        return vh_fail(VH_LIMIT, "%s", error->message);
    return VH_OK;
}

static vh_status full_match(vh_call *call, void *state)
{
    regex_state *kept = state;
    vh_tensor *output;
    VH_TRY(begin_run(call, kept));
    VH_TRY(vh_call_new_output(call, 0, vh_tensor_shape(vh_call_input(call, 0)), &output));
    for (int64_t i = 0; i < vh_tensor_count(output); i++) {
        g_autoptr(GMatchInfo) match = NULL;
        VH_TRY(search(kept, kept->texts[i], 0, &match));
        ((bool *)vh_tensor_data(output))[i] = g_match_info_matches(match);
    }
    return VH_OK;
}

static vh_status append_rewrite(const regex_state *kept, vh_string source, const GMatchInfo *match,
                                GString *text)
{
    const char *rewrite = kept->rewrite->str;
    for (size_t i = 0; i < kept->rewrite->len; i++) {
        if (rewrite[i] != '\\' || rewrite[++i] == '\\') {
            g_string_append_c(text, rewrite[i]);
            continue;
        }
        int group = g_ascii_digit_value(rewrite[i]), first = -1, end = -1;
        VH_CHECK(
            group >= 0 && group <= g_regex_get_capture_count(kept->regex),
            "a backslash in the rewrite '%s' is before neither a backslash nor a group's number",
            rewrite);
        if (g_match_info_fetch_pos(match, group, &first, &end) && first >= 0 && first <= end)
            vh_append(text, vh_substring(source, first, end));
    }
    return VH_OK;
}

static vh_status compose_replaced(const void *context, int64_t index, GString *text)
{
    const regex_state *kept = context;
    vh_string source = kept->texts[index];
    int copied = 0, from = 0, last_end = -1, first, end;
    while (kept->global || last_end < 0) {
        g_autoptr(GMatchInfo) match = NULL;
        VH_TRY(search(kept, source, from, &match));
        if (!g_match_info_matches(match) || !g_match_info_fetch_pos(match, 0, &first, &end))
            break;
        /* An empty match does not count where the last match ended. */
        if (end == last_end) {
            if ((size_t)from == source.size)
                break;
            from += g_utf8_skip[(uint8_t)source.data[from]];
            continue;
        }
        VH_CHECK(first >= copied && first <= end, "the pattern moves the start of its match");
        vh_append(text, vh_substring(source, copied, first));
        VH_TRY(append_rewrite(kept, source, match, text));
        copied = from = last_end = end;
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
