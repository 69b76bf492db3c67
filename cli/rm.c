#include "cli/commands.h"
#include "cli/select.h"

static bool force, all;

static vh_status delete_together(vh_client *client, const GPtrArray *variables)
{
    g_autoptr(vh_transaction) transaction = NULL;
    VH_TRY(vh_transaction_begin(client, 0, &transaction));
    for (size_t i = 0; i < variables->len; i++)
        VH_TRY(vh_transaction_delete(transaction, variables->pdata[i]));
    return vh_transaction_commit(transaction, 0);
}

static vh_status delete_matches(const cli_list *patterns)
{
    g_autoptr(vh_client) client = NULL;
    VH_TRY(cli_connect(0, &client));
    g_autoptr(GPtrArray) variables = NULL;
    VH_TRY(cli_select(client, patterns, all ? VH_WITH_HIDDEN : 0, !force, &variables));
    if (variables->len > 0)
        VH_TRY(delete_together(client, variables));
    VH_TRY(vh_client_close(g_steal_pointer(&client)));
    if (cli.json) {
        json_t *names = json_array();
        for (size_t i = 0; i < variables->len; i++)
            json_array_append_new(names, cli_json_text(vh_variable_name(variables->pdata[i])));
        cli_print_json(json_pack("{so}", "deleted", names));
    }
    return VH_OK;
}

static const cli_option options[] = {
    {"force", CLI_FLAG, &force, NULL, "Accept a pattern that matches nothing", 'f'},
    {"all", CLI_FLAG, &all, NULL, "Match varhold's own records too", 'a'},
    {0},
};

const cli_command cli_rm = {
    .run = delete_matches,
    .usage = "PATTERN...",
    .min_arguments = 1,
    .max_arguments = -1,
    .details =
        "Deletes all that match, with their slots, or none. Patterns take *, ? and [...] as in a "
        "shell, unless a variable has that very name.",
    .example = "varhold rm 'old/*' --data store",
    .shared = CLI_STORE,
    .options = {options},
};
