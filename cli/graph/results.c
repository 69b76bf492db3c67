/* Showing fetches, and the progress of loops. */
#include <inttypes.h>
#include <stdio.h>

#include "cli/graph/model.h"
#include "varhold/checkpoint.h"
#include "varhold/file.h"

vh_status cli_append_fetches(GString *object, size_t count, char *const *names,
                             vh_tensor *const *values)
{
    for (size_t i = 0; i < count; i++) {
        g_autofree char *key = cli_quote(names[i]), *text = NULL;
        if (values[i])
            VH_TRY(vh_tensor_values_to_json(values[i], &text));
        g_string_append_printf(object, "%s%s:%s", object->len ? "," : "", key,
                               text ? text : "null");
    }
    return VH_OK;
}

static vh_status write_fetches(const char *path, size_t count, char *const *names,
                               vh_tensor *const *values)
{
    if (!g_str_has_suffix(path, ".npz") && !g_str_has_suffix(path, ".safetensors"))
        return vh_file_save(path, values[0]);
    g_autofree vh_checkpoint_item *items = g_new0(vh_checkpoint_item, count);
    for (size_t i = 0; i < count; i++)
        items[i] = (vh_checkpoint_item){names[i], values[i]};
    return vh_checkpoint_write(path, NULL, items, count, NULL);
}

vh_status cli_check_output(const char *output, size_t count)
{
    if (!output || count == 1)
        return VH_OK;
    if (count == 0)
        return vh_fail(VH_INVALID_ARGUMENT, "there is no fetch to write to '%s'", output);
    if (g_str_has_suffix(output, ".npz") || g_str_has_suffix(output, ".safetensors"))
        return VH_OK;
    return vh_fail(VH_INVALID_ARGUMENT, "'%s' can hold one fetch, not %zu: use a .npz file", output,
                   count);
}

vh_status cli_put_fetches(const char *output, size_t count, char *const *names,
                          vh_tensor *const *values)
{
    cli_progress_end();
    if (output) {
        VH_TRY(write_fetches(output, count, names, values));
        if (cli.json)
            cli_print_json(json_pack("{so}", "path", cli_json_text(output)));
        return VH_OK;
    }
    if (cli.json) {
        g_autoptr(GString) members = g_string_new("");
        VH_TRY(cli_append_fetches(members, count, names, values));
        printf("{%s}\n", members->str);
        return VH_OK;
    }
    for (size_t i = 0; i < count; i++) {
        g_autofree char *name = cli_printable(names[i]), *text = NULL;
        VH_TRY(vh_tensor_format(values[i], false, &text));
        printf("%s:%c%s\n", name, strchr(text, '\n') ? '\n' : ' ', text);
    }
    return VH_OK;
}

double cli_loop_rate(const vh_loop_state *state)
{
    return state->seconds > 0 ? (double)state->examples / state->seconds : 0;
}

static void append_scalar(GString *line, const char *name, const vh_tensor *value)
{
    g_autofree char *text = NULL;
    if (!value || vh_tensor_shape(value)->rank > 0)
        return;
    if (vh_tensor_dtype(value) == VH_FLOAT32)
        g_string_append_printf(line, ", %s %.4g", name, *(const float *)vh_tensor_data(value));
    else if (vh_tensor_format(value, false, &text) == VH_OK)
        g_string_append_printf(line, ", %s %s", name, text);
}

/* The lines of a launch's workers are mixed together. */
static char *rank_prefix(void)
{
    const char *rank = g_getenv("VARHOLD_RANK"), *workers = g_getenv("VARHOLD_WORKERS");
    return rank && workers && strcmp(workers, "1") != 0 ? g_strdup_printf("rank %s: ", rank)
                                                        : g_strdup("");
}

char *cli_describe_loop(const vh_loop_state *state)
{
    g_autofree char *prefix = rank_prefix();
    GString *line = g_string_new(prefix);
    g_string_append_printf(line, "step %" PRIu64 "/%" PRIu64, state->step, state->last_step);
    for (size_t i = 0; i < state->fetch_count; i++)
        append_scalar(line, state->names[i], state->values[i]);
    g_string_append_printf(line, ", %.0f examples/s", cli_loop_rate(state));
    return g_string_free(line, false);
}

static vh_verdict show_progress(void *, const vh_loop_state *state)
{
    if (state->examples > 0 && cli_progress_due()) {
        g_autofree char *line = cli_describe_loop(state);
        cli_progress_show((double)state->step, (double)state->last_step, "%s", line);
    }
    return cli_signal() ? VH_STOP : VH_GO_ON;
}

static void show_notice(void *, const char *text)
{
    g_autofree char *prefix = rank_prefix();
    cli_notice("%s%s", prefix, text);
}

vh_loop_options cli_loop_options(const GArray *feeds, int64_t batch)
{
    return (vh_loop_options){
        .feeds = (const vh_data_feed *)feeds->data,
        .feed_count = feeds->len,
        .signature = cli_step.signature,
        .fetches = cli_step.fetches.items,
        .fetch_count = cli_step.fetches.count,
        .batch = batch,
        .progress = show_progress,
        .notice = show_notice,
    };
}
