#include <inttypes.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>

#include "cli/commands.h"
#include "cli/frame/frame.h"
#include "cli/launch/crew.h"
#include "varhold/server.h"

#define MAX_PROCESSES 256

static const char *data, *first_address = "127.0.0.1:0";
static int64_t server_count;
static uint64_t worker_count = 1, restarts = 100;

static char *own_program(void)
{
    g_autofree char *folder = cli_program_folder();
    return g_build_filename(folder, "varhold", NULL);
}

static char **words_of(const char *const *words)
{
    return g_strdupv((char **)words);
}

static void set_number(char ***environment, const char *name, uint64_t value, bool replace)
{
    g_autofree char *text = g_strdup_printf("%" PRIu64, value);
    *environment = g_environ_setenv(*environment, name, text, replace);
}

static char **shared_environment(void)
{
    char **environment = g_get_environ();
    if (cli.key_file) {
        g_autofree char *path = g_canonicalize_filename(cli.key_file, NULL);
        environment = g_environ_setenv(environment, "VARHOLD_KEY_FILE", path, TRUE);
    }
    return environment;
}

static char **worker_environment(const char *cluster)
{
    char **environment = shared_environment();
    g_autofree char *job = g_uuid_string_random();
    g_autofree char *folder = cli_program_folder();
    g_autofree char *path = g_getenv("PATH") ? g_strjoin(":", g_getenv("PATH"), folder, NULL)
                                             : g_strjoin(":", "/usr/bin:/bin", folder, NULL);
    environment = g_environ_setenv(environment, "PATH", path, TRUE);
    environment = g_environ_setenv(environment, "VARHOLD_CLUSTER", cluster, TRUE);
    environment = g_environ_setenv(environment, "VARHOLD_JOB", job, TRUE);
    /* Python holds back what it prints to a pipe. */
    environment = g_environ_setenv(environment, "PYTHONUNBUFFERED", "1", FALSE);
    set_number(&environment, "VARHOLD_WORKERS", worker_count, TRUE);
    cpu_set_t cores;
    uint64_t count = sched_getaffinity(0, sizeof cores, &cores) == 0 ? (guint)CPU_COUNT(&cores)
                                                                     : g_get_num_processors();
    /* Twice its share, to use the cores that others leave while they wait for the servers. */
    set_number(&environment, "VARHOLD_THREADS", CLAMP(2 * count / MAX(worker_count, 1), 1, count),
               FALSE);
    return environment;
}

static vh_status find_command(const cli_list *command, char ***out)
{
    const char *name = command->count > 0 ? command->items[0] : "varhold";
    char *program = strcmp(name, "varhold") == 0 ? own_program() : g_find_program_in_path(name);
    if (!program)
        return vh_fail(VH_NOT_FOUND, "there is no program '%s' that can be run", name);
    *out = words_of(command->count > 0 ? command->items : (const char *[]){name, "worker", NULL});
    g_free(**out);
    **out = program;
    return VH_OK;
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
    g_autofree char *program = own_program();
    for (size_t i = 0; i < c->servers; i++)
        c->members[i] = (child){
            .title = g_strdup_printf("server %zu", i),
            .words = words_of((const char *[]){program, "ps", "--data", shards[i], NULL}),
            .environment = shared_environment(),
            .address = address_of(i),
        };
    return crew_start(c, 0, c->servers);
}

static vh_status start_workers(crew *c, char **command, bool they_listen)
{
    g_autofree char *cluster = join_addresses(c, 0, c->servers);
    g_auto(GStrv) environment = worker_environment(cluster);
    for (size_t rank = 0; rank < worker_count; rank++) {
        set_number(&environment, "VARHOLD_RANK", rank, TRUE);
        c->members[c->servers + rank] = (child){
            .title = g_strdup_printf("worker %zu", rank),
            .words = g_strdupv(command),
            .environment = g_strdupv(environment),
            .address = they_listen ? address_of(c->servers + rank) : NULL,
        };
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
    VH_TRY(find_command(arguments, &command));
    char **shards = NULL;
    VH_TRY(vh_store_shards(data, (int)server_count, &shards));

    crew c = {.servers = g_strv_length(shards), .restarts = restarts};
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
    {"restarts", CLI_NUMBER, &restarts, "N", "Restarts of each killed process (default: 100)"},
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
    .options = {options},
};
