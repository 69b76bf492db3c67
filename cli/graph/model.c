/* The options that open a session, and those that feed it. */
#include "cli/graph/model.h"

#include "varhold/file.h"

static struct {
    const char *scope, *tags;
    bool keep, replace;
    cli_list set, plugins;
    uint64_t seed;
} model;

const cli_option cli_model_options[] = {
    {"scope", CLI_TEXT, &model.scope, "NAME", "Store the model's variables as NAME/..."},
    {"keep", CLI_FLAG, &model.keep, NULL, "Where the store differs, go on with what is stored"},
    {"replace", CLI_FLAG, &model.replace, NULL, "Start again from the model's own values"},
    {"set", CLI_LIST, &model.set, "VARIABLE=VALUE", "Give a variable this value"},
    {"plugin", CLI_LIST, &model.plugins, "LIB", "Load more ops from this library"},
    {"tags", CLI_TEXT, &model.tags, "TAG,...", "Pick one of a SavedModel's graphs"},
    {"seed", CLI_NUMBER, &model.seed, "S", "Fix batches and random ops (default 0)"},
    {0},
};

struct cli_step cli_step;

const cli_option cli_step_options[] = {
    {"feed", CLI_LIST, &cli_step.feeds, "NAME=FILE",
     "Feed a tensor from a .npy, .npz, IDX, CSV, JSON or TFRecord file"},
    {"value", CLI_LIST, &cli_step.values, "NAME=VALUE", "Feed a literal, such as 0.5 or [[1,2]]"},
    {"fetch", CLI_LIST, &cli_step.fetches, "NAME", "Get a tensor or a variable"},
    {"signature", CLI_TEXT, &cli_step.signature, "KEY",
     "Run this signature, whose keys then name feeds and fetches"},
    {0},
};

vh_status cli_session_options(vh_session_options *out)
{
    if (model.keep && model.replace)
        return vh_fail(VH_INVALID_ARGUMENT, "give --keep or --replace, not both");
    *out = (vh_session_options){
        .size = sizeof *out,
        .scope = model.scope,
        .conflict = model.keep ? VH_KEEP : (model.replace ? VH_REPLACE : VH_REFUSE),
        .set = model.set.items,
        .plugins = model.plugins.items,
        .workers = (const char *const *)cli_workers(),
        .tags = model.tags,
        .seed = model.seed,
        .interrupted = cli_interrupted,
    };
    return VH_OK;
}

vh_status cli_open_session(vh_client *client, const char *path, bool read_only, vh_session **out)
{
    vh_session_options options;
    VH_TRY(cli_session_options(&options));
    options.read_only = read_only;
    vh_status status = vh_session_open(client, path, &options, out);
    g_strfreev((char **)options.workers);
    return status;
}

static vh_status describe_input(vh_session *session, const char *name, vh_port *out)
{
    vh_signature_ports ports = {0};
    if (cli_step.signature)
        VH_TRY(vh_session_signature(session, cli_step.signature, &ports));
    for (size_t i = 0; i < ports.input_count; i++) {
        if (strcmp(ports.inputs[i].name, name) == 0) {
            *out = ports.inputs[i];
            return VH_OK;
        }
    }
    /* If there is no such tensor, running says so better. */
    if (vh_session_describe(session, name, &out->dtype, &out->shape) != VH_OK)
        *out = (vh_port){.shape = {-1}};
    return VH_OK;
}

static vh_status add_feed(vh_session *session, const char *text, bool is_literal, bool load,
                          GArray *feeds)
{
    const char *equals = strchr(text, '=');
    if (!equals || equals == text)
        return vh_fail(VH_INVALID_ARGUMENT, "expected %s, not '%s'",
                       is_literal ? "--value NAME=VALUE" : "--feed NAME=FILE", text);
    g_autofree char *name = g_strndup(text, equals - text);
    vh_port port;
    vh_tensor *value = NULL;
    VH_TRY(describe_input(session, name, &port));
    vh_status status = VH_OK;
    if (is_literal)
        status = vh_tensor_parse(equals + 1, port.dtype, &value);
    else if (load)
        status = vh_file_load_as(equals + 1, port.dtype, port.shape.rank < 0 ? NULL : &port.shape,
                                 &value);
    VH_TRY(vh_context(status, "the feed for '%s'", name));
    vh_data_feed feed = {g_steal_pointer(&name), value ? NULL : equals + 1, value};
    g_array_append_val(feeds, feed);
    return VH_OK;
}

static void clear_feed(void *item)
{
    vh_data_feed *feed = item;
    g_free((char *)feed->name);
    vh_tensor_free((vh_tensor *)feed->value);
}

vh_status cli_read_feeds(vh_session *session, bool load, GArray **out)
{
    *out = g_array_new(false, false, sizeof(vh_data_feed));
    g_array_set_clear_func(*out, clear_feed);
    for (size_t i = 0; i < cli_step.feeds.count; i++)
        VH_TRY(add_feed(session, cli_step.feeds.items[i], false, load, *out));
    for (size_t i = 0; i < cli_step.values.count; i++)
        VH_TRY(add_feed(session, cli_step.values.items[i], true, load, *out));
    return VH_OK;
}
