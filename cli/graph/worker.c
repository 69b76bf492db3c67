#include "varhold/worker.h"

#include "cli/commands.h"

G_DEFINE_AUTOPTR_CLEANUP_FUNC(vh_worker, vh_worker_free)

static const char *address;
static cli_list plugins;

static void stop_worker(void *worker)
{
    vh_worker_stop(worker);
}

static vh_status run_worker(const cli_list *)
{
    g_autoptr(vh_worker) worker = NULL;
    VH_TRY(vh_worker_open(
        &(vh_worker_options){sizeof(vh_worker_options), address, cli.key_file, plugins.items},
        &worker));
    cli_on_signal(stop_worker, worker);
    cli_print_listening(vh_worker_address(worker));
    vh_status status = vh_worker_run(worker);
    cli_on_signal(NULL, NULL);
    return status;
}

static const cli_option options[] = {
    {"listen", CLI_TEXT, &address, "HOST:PORT",
     "Where to listen; port 0 picks one (default: 127.0.0.1:7170)"},
    {"plugin", CLI_LIST, &plugins, "LIB", "Load a library of kernels; may be repeated"},
    {0},
};

const cli_command cli_worker = {
    .run = run_worker,
    .details = "Prints \"listening on HOST:PORT\", then runs the nodes that sessions place on it "
               "until Ctrl-C. A session's first --worker is /job:worker/task:0, and so on.",
    .example = "varhold worker --listen 0.0.0.0:7170",
    .shared = CLI_KEY,
    .options = {options},
};
