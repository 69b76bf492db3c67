#include "cli/commands.h"

static const char *scope;
static cli_list patterns;
static int64_t shard_megabytes;

static vh_status save(const cli_list *arguments)
{
    g_autoptr(vh_client) client = NULL;
    VH_TRY(cli_connect(0, &client));
    uint64_t shard_bytes = (uint64_t)MIN(shard_megabytes, INT32_MAX) * 1000 * 1000;
    vh_save_options options = {sizeof options, scope, patterns.items, shard_bytes,
                               cli_meter("saving")};
    g_auto(vh_checkpoint_report) report = {0};
    VH_TRY(vh_client_save(client, arguments->items[0], &options, &report));
    VH_TRY(vh_client_close(g_steal_pointer(&client)));
    g_autofree char *size = cli_size_text(report.bytes), *path = cli_printable(report.path);
    cli_progress_end();
    if (cli.json)
        cli_print_json(json_pack("{so sI sI}", "path", cli_json_text(report.path), "variables",
                                 (json_int_t)report.variables, "bytes", (json_int_t)report.bytes));
    else
        printf("saved %zu variable%s (%s) to %s\n", report.variables,
               report.variables == 1 ? "" : "s", size, path);
    return VH_OK;
}

static const cli_option options[] = {
    {"scope", CLI_TEXT, &scope, "SCOPE", "Only the variables SCOPE/KEY, each under its KEY"},
    {"only", CLI_LIST, &patterns, "PATTERN", "Only keys that match, such as 'encoder/*'"},
    {"shard-size", CLI_COUNT, &shard_megabytes, "MB", "Spread the tensors over files of this size"},
    {0},
};

const cli_command cli_save = {
    .run = save,
    .usage = "PATH",
    .min_arguments = 1,
    .max_arguments = 1,
    .details = "PATH is the prefix of a TensorFlow bundle, unless it ends in .safetensors, "
               ".safetensors.index.json (sharded) or .npz. Training goes on meanwhile.",
    .example = "varhold save out/model --cluster 127.0.0.1:7070\n"
               "varhold save encoder.safetensors --only 'encoder/*' --data store",
    .shared = CLI_STORE,
    .options = {options},
};
