#include <stdio.h>
#include <unistd.h>

#include "cli/commands.h"
#include "cli/status/view.h"
#include "varhold/monitor.h"

G_DEFINE_AUTOPTR_CLEANUP_FUNC(vh_monitor, vh_monitor_free)

#define CLEAR_SCREEN "\033[H\033[2J"

static vh_monitor_options options = {sizeof options, .interrupted = cli_interrupted};
static const char *cluster;
static bool live;

static vh_status look(vh_monitor *monitor, json_t **status)
{
    g_autofree char *text = NULL;
    VH_TRY(vh_monitor_look(monitor, &text));
    *status = json_loads(text, 0, NULL);
    if (cli.json) {
        puts(text);
    } else {
        if (live && isatty(STDOUT_FILENO) && g_strcmp0(g_getenv("TERM"), "dumb") != 0)
            fputs(CLEAR_SCREEN, stdout);
        cli_print_status(*status);
        if (live)
            putchar('\n');
    }
    return fflush(stdout) == 0 ? VH_OK : vh_fail(VH_IO, "cannot write the output");
}

static vh_status check_all_are_up(const json_t *status)
{
    size_t i;
    const json_t *server;
    json_array_foreach (json_object_get(status, "servers"), i, server) {
        const char *error = json_string_value(json_object_get(server, "error"));
        if (error)
            return vh_fail(VH_UNAVAILABLE, "no report from %s: %s",
                           json_string_value(json_object_get(server, "address")), error);
    }
    return VH_OK;
}

static vh_status run(const cli_list *)
{
    g_autoptr(vh_monitor) monitor = NULL;
    options.key_file = cli.key_file;
    cli_catch_signals();
    VH_TRY(vh_monitor_open(cluster, &options, &monitor));
    for (;;) {
        json_auto_t *status = NULL;
        VH_TRY(look(monitor, &status));
        if (!live)
            return check_all_are_up(status);
    }
}

static vh_status run_until_stopped(const cli_list *arguments)
{
    vh_status status = run(arguments);
    return live && status == VH_CANCELLED ? VH_OK : status;
}

static const cli_option own_options[] = {
    {"cluster", CLI_TEXT, &cluster, "HOST:PORT,...",
     "The servers, or a JSON file in TF_CONFIG's shape (default: VARHOLD_CLUSTER, else TF_CONFIG)"},
    {"live", CLI_FLAG, &live, NULL, "Show it again after every interval, until Ctrl-C"},
    {"interval", CLI_REAL, &options.interval, "SECONDS", "Take rates over this long (default: 1)"},
    {"timeout", CLI_REAL, &options.timeout, "SECONDS",
     "Show a server as down if it is silent for this long (default: 2)"},
    {0},
};

const cli_command cli_status = {
    .run = run_until_stopped,
    .details = "Shows the servers, the workers, the largest and hottest variables, and who waits "
               "for whom. Without --live, the exit status is 1 if a server is down.",
    .example = "varhold status --cluster 127.0.0.1:7070 --live",
    .shared = CLI_KEY,
    .options = {own_options},
};
