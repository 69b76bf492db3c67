#include "cli/commands.h"

static vh_status stop(const cli_list *)
{
    if (cli.data)
        return vh_fail(VH_INVALID_ARGUMENT, "name the servers to stop with --cluster, not --data");
    g_autoptr(vh_client) client = NULL;
    VH_TRY(cli_connect(0, &client));
    json_auto_t *servers = json_array();
    for (int i = 0; i < vh_client_shard_count(client); i++)
        json_array_append_new(servers, cli_json_text(vh_client_shard_address(client, i)));
    VH_TRY(vh_client_stop_servers(client));
    if (cli.json)
        cli_print_json(json_pack("{sO}", "stopped", servers));
    return VH_OK;
}

const cli_command cli_stop = {
    .run = stop,
    .example = "varhold stop --cluster 127.0.0.1:7070",
    .shared = CLI_STORE,
};
