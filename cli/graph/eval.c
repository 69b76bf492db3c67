#include "cli/graph/model.h"

static int64_t batch;
static const char *output;

static const cli_option own_options[] = {
    {"batch", CLI_COUNT, &batch, "B", "Examples in one step (default 1024)"},
    {"output", CLI_TEXT, &output, "FILE", "Write the results here; several need .npz", 'o'},
    {0},
};

static vh_status run(const cli_list *arguments)
{
    g_autoptr(vh_client) client = NULL;
    g_autoptr(vh_session) session = NULL;
    g_autoptr(GArray) feeds = NULL;
    g_auto(vh_loop_state) state = {0};
    VH_TRY(cli_connect(CLI_TEMPORARY, &client));
    VH_TRY(cli_open_session(client, arguments->items[0], true, &session));
    VH_TRY(cli_read_feeds(session, false, &feeds));
    vh_eval_options options = {sizeof options, cli_loop_options(feeds, batch)};
    VH_TRY(vh_session_eval(session, &options, &state));
    VH_TRY(cli_check_output(output, state.fetch_count));
    return cli_put_fetches(output, state.fetch_count, state.names, state.values);
}

const cli_command cli_eval = {
    .run = run,
    .usage = "MODEL",
    .min_arguments = 1,
    .max_arguments = 1,
    .details = "A scalar fetch gives its mean, weighted by example. A fetch with a row for each "
               "example gives all the rows. The store never changes.",
    .example = "varhold eval model.meta --data store --feed images=x.npy --feed labels=y.npy \\\n"
               "    --fetch accuracy",
    .shared = CLI_STORE,
    .options = {own_options, cli_step_options, cli_model_options},
};
