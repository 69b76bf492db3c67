#include <signal.h>
#include <sys/resource.h>

#include "cli/commands.h"
#include "varhold/server.h"

G_DEFINE_AUTOPTR_CLEANUP_FUNC(vh_server, vh_server_free)

static const char *data, *address, *metrics;
static size_t memory;

static void stop_server(void *server)
{
    vh_server_stop(server);
}

/* Each client takes a descriptor, and the usual soft limit is 1,024. */
static void allow_many_clients(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
}

static vh_status serve(const cli_list *)
{
    if (!data)
        return vh_fail(VH_INVALID_ARGUMENT, "it needs --data DIR, where the variables are kept");
    allow_many_clients();
    signal(SIGPIPE, SIG_IGN); /* Whoever reads the log may go away. */
    vh_server_options options = {sizeof options, .listen = address, .key_file = cli.key_file,
                                 .metrics = metrics, .memory = memory};
    g_autoptr(vh_server) server = NULL;
    VH_TRY(vh_server_open(data, &options, &server));
    cli_on_signal(stop_server, server);
    cli_print_listening(vh_server_address(server));
    vh_status status = vh_server_run(server);
    cli_on_signal(NULL, NULL);
    return status;
}

static const cli_option options[] = {
    {"data", CLI_TEXT, &data, "DIR", "The shard's directory; a missing or empty one becomes new"},
    {"listen", CLI_TEXT, &address, "HOST:PORT",
     "Where to listen; port 0 picks one (default: 127.0.0.1:7070)"},
    {"metrics", CLI_TEXT, &metrics, "[HOST:]PORT",
     "Serve /metrics, /healthz and /readyz over HTTP, with no key (default host: 127.0.0.1)"},
    {"memory", CLI_MEMORY, &memory, "SIZE",
     "The memory that it may take, such as 3G (default: 3/4 of its cgroup's or machine's)"},
    {0},
};

const cli_command cli_ps = {
    .run = serve,
    .details = "Prints \"listening on HOST:PORT\", then serves until Ctrl-C or `varhold stop`. "
               "On any address but loopback, traffic is encrypted.",
    .example = "varhold ps --data store --listen 0.0.0.0:7070",
    .shared = CLI_KEY,
    .options = {options},
};
