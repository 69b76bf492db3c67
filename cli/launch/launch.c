#include <inttypes.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>

#include "cli/commands.h"
#include "cli/launch/crew.h"
#include "cli/launch/members.h"
#include "varhold/server.h"

#define MAX_PROCESSES 256

static const char *data, *first_address = "127.0.0.1:0";
static int64_t server_count;
static uint64_t worker_count = 1;

/* Twice its share, to use the cores that others leave while they wait for the servers. */
static uint64_t threads_for_a_worker(void)
{
    cpu_set_t cores;
    uint64_t count = sched_getaffinity(0, sizeof cores, &cores) == 0 ? (guint)CPU_COUNT(&cores)
                                                                     : g_get_num_processors();
    return CLAMP(2 * count / MAX(worker_count, 1), 1, count);
}

/* Ports count up from the first, unless that is 0. The server judges a malformed address. */
static char *address_of(size_t index)
{
    const char *colon = strrchr(first_address, ':');
    guint64 port = 0;
    if (!colon || !g_ascii_string_to_unsigned(colon + 1, 10, 1, UINT16_MAX, &port, NULL))
        return g_strdup(first_address);
    return g_strdup_printf("%.*s:%" PRIu64, (int)(colon - first_address), first_address,
                           port + index);
}

static char *join_addresses(const crew *c, size_t first, size_t end)
{
    GString *list = g_string_new(NULL);
    for (size_t i = first; i < end; i++)
        g_string_append_printf(list, "%s%s", i > first ? "," : "", c->members[i].address);
    return g_string_free(list, FALSE);
}

static void announce(const crew *c)
{
    g_autofree char *servers = join_addresses(c, 0, c->servers);
    g_autofree char *workers = join_addresses(c, c->servers, c->count);
    if (cli.json) {
        json_t *jobs[] = {json_array(), json_array()};
        for (size_t i = 0; i < c->count; i++)
            json_array_append_new(jobs[i >= c->servers], cli_json_text(c->members[i].address));
        cli_print_json(json_pack("{s{soso}}", "cluster", "ps", jobs[0], "worker", jobs[1]));
    } else {
        cli_print_listening(servers);
        if (*workers)
            printf("workers on %s\n", workers);
    }
    fflush(stdout);
}

static vh_status start_servers(crew *c, char *const *shards)
{
    for (size_t i = 0; i < c->servers; i++) {
        g_autofree char *address = address_of(i);
        c->members[i] = member_server(i, c->servers, shards[i], address);
    }
    return crew_start(c, 0, c->servers);
}

static vh_status start_workers(crew *c, char **command, bool they_listen)
{
    g_autofree char *cluster = join_addresses(c, 0, c->servers);
    g_autofree char *name = g_uuid_string_random();
    briefing job = {command, cluster, name, worker_count, threads_for_a_worker()};
    for (size_t rank = 0; rank < worker_count; rank++) {
        g_autofree char *address = they_listen ? address_of(c->servers + rank) : NULL;
        c->members[c->servers + rank] = member_worker(&job, rank, address);
    }
    return crew_start(c, c->servers, c->count);
}

static vh_status run_crew(crew *c, char *const *shards, char **command, bool serving)
{
    VH_TRY(start_servers(c, shards));
    VH_TRY(start_workers(c, command, serving));
    if (serving)
        announce(c);
    vh_status status = crew_watch(c, serving);
    return serving && status == VH_CANCELLED ? VH_OK : status;
}

static vh_status launch(const cli_list *arguments)
{
    if (!data)
        return vh_fail(VH_INVALID_ARGUMENT, "it needs --data DIR, where the variables are kept");
    if (server_count > MAX_PROCESSES || worker_count > MAX_PROCESSES)
        return vh_fail(VH_LIMIT, "it starts at most %d servers and as many workers", MAX_PROCESSES);
    if (arguments->count > 0 && worker_count == 0)
        return vh_fail(VH_INVALID_ARGUMENT, "with --workers 0, nothing would run the command");
    g_auto(GStrv) command = NULL;
    VH_TRY(member_find_command(arguments, &command));
    char **shards = NULL;
    VH_TRY(vh_store_shards(data, (int)server_count, &shards));

    crew c = {.servers = g_strv_length(shards), .restarts = member_restarts};
    c.count = c.servers + worker_count;
    vh_status status = crew_begin(&c);
    if (status == VH_OK)
        status = crew_end(&c, run_crew(&c, shards, command, arguments->count == 0));
    vh_store_shards_free(shards);
    return status;
}

static const cli_option options[] = {
    {"data", CLI_TEXT, &data, "DIR", "The store; a missing or empty directory becomes one"},
    {"ps", CLI_COUNT, &server_count, "N", "Servers (default: as many as the store has, or 1)"},
    {"workers", CLI_NUMBER, &worker_count, "M", "Workers (default: 1)"},
    {"listen", CLI_TEXT, &first_address, "HOST:PORT",
     "The first server's address; the others take the next ports (default: 127.0.0.1, any ports)"},
    {0},
};

const cli_command cli_launch = {
    .run = launch,
    .usage = "[-- COMMAND...]",
    .max_arguments = -1,
    .details = "Runs COMMAND once for each worker, with VARHOLD_CLUSTER, VARHOLD_RANK, "
               "VARHOLD_WORKERS and VARHOLD_THREADS set, and ends when they have all ended or one "
               "fails. With no COMMAND, it runs `varhold worker`s until Ctrl-C or `varhold stop`.",
    .example = "varhold launch --data store --ps 2 --workers 2 -- python3 train.py",
    .shared = CLI_KEY,
    .options = {options, member_options},
};
