#include "cli/graph/model.h"

static cli_list targets;
static const char *output;

static const cli_option own_options[] = {
    {"target", CLI_LIST, &targets, "NODE", "Run this node for its effects"},
    {"output", CLI_TEXT, &output, "FILE", "Write the fetches here; several need .npz", 'o'},
    {0},
};

/* Those that were asked for, else the signature's outputs. */
static vh_status list_fetches(vh_session *session, GPtrArray *names)
{
    vh_signature_ports ports = {0};
    if (cli_step.signature && cli_step.fetches.count == 0)
        VH_TRY(vh_session_signature(session, cli_step.signature, &ports));
    for (size_t i = 0; i < ports.output_count; i++)
        g_ptr_array_add(names, (char *)ports.outputs[i].name);
    for (size_t i = 0; i < cli_step.fetches.count; i++)
        g_ptr_array_add(names, (char *)cli_step.fetches.items[i]);
    return cli_check_output(output, names->len);
}

static vh_status run_once(vh_session *session)
{
    g_autoptr(GArray) files = NULL;
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    g_autoptr(GPtrArray) values = g_ptr_array_new_with_free_func((GDestroyNotify)vh_tensor_free);
    VH_TRY(list_fetches(session, names));
    VH_TRY(cli_read_feeds(session, true, &files));
    g_autofree vh_named_tensor *feeds = g_new(vh_named_tensor, files->len);
    for (guint i = 0; i < files->len; i++) {
        const vh_data_feed *file = &g_array_index(files, vh_data_feed, i);
        feeds[i] = (vh_named_tensor){file->name, file->value};
    }
    g_ptr_array_set_size(values, (int)names->len);
    vh_run step = {feeds,
                   files->len,
                   (const char *const *)names->pdata,
                   names->len,
                   targets.items,
                   targets.count,
                   cli_step.signature};
    VH_TRY(vh_session_run(session, &step, (vh_tensor **)values->pdata));
    return cli_put_fetches(output, names->len, (char **)names->pdata, (vh_tensor **)values->pdata);
}

static vh_status run(const cli_list *arguments)
{
    g_autoptr(vh_client) client = NULL;
    g_autoptr(vh_session) session = NULL;
    if (cli_step.fetches.count + targets.count == 0 && !cli_step.signature)
        return vh_fail(VH_INVALID_ARGUMENT, "give --fetch, --target or --signature");
    VH_TRY(cli_connect(CLI_TEMPORARY | CLI_CREATE, &client));
    VH_TRY(cli_open_session(client, arguments->items[0], false, &session));
    VH_TRY(run_once(session));
    g_clear_pointer(&session, vh_session_free);
    return vh_client_close(g_steal_pointer(&client));
}

const cli_command cli_run = {
    .run = run,
    .usage = "MODEL",
    .min_arguments = 1,
    .max_arguments = 1,
    .details = "If no store is named, it uses a temporary one.",
    .example = "varhold run saved_model --signature serving_default --feed x=x.npy -o y.npy\n"
               "varhold run model.meta --data store --fetch hidden/kernel",
    .shared = CLI_STORE,
    .options = {own_options, cli_step_options, cli_model_options},
};
