#include "cli/commands.h"
#include "cli/graph/model.h"
#include "varhold/model.h"

static vh_status export_model(const cli_list *arguments)
{
    g_autoptr(vh_client) client = NULL;
    g_autoptr(vh_session) session = NULL;
    VH_TRY(cli_connect(0, &client));
    VH_TRY(cli_open_session(client, arguments->items[0], true, &session));
    vh_meter meter = cli_meter("exporting");
    VH_TRY(vh_session_export(session, arguments->items[1], &meter));
    cli_progress_end();
    if (cli.json)
        cli_print_json(json_pack("{so}", "path", cli_json_text(arguments->items[1])));
    return VH_OK;
}

const cli_command cli_export = {
    .run = export_model,
    .usage = "MODEL OUT",
    .min_arguments = 2,
    .max_arguments = 2,
    .details =
        "TensorFlow loads OUT as it loads MODEL. For a .meta file, OUT is a checkpoint's prefix; "
        "for a SavedModel, a folder.",
    .example = "varhold export model.meta trained/model --data store",
    .shared = CLI_STORE,
    .options = {cli_model_options},
};
