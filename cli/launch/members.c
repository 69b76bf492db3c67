#include "cli/launch/members.h"

#include <inttypes.h>
#include <string.h>

#include "cli/frame/frame.h"
#include "varhold/server.h"

uint64_t member_restarts = 100;
static cli_list server_options;
static size_t server_memory;

const cli_option member_options[] = {
    {"restarts", CLI_NUMBER, &member_restarts, "N",
     "Restarts of each killed process (default: 100)"},
    {"memory", CLI_MEMORY, &server_memory, "SIZE",
     "What each server may take, such as 3G (default: an equal part of 3/4 of the memory)"},
    {"ps-option", CLI_LIST, &server_options, "WORD",
     "Add this word to each server's `varhold ps`; may be repeated"},
    {0},
};

static char *own_program(void)
{
    g_autofree char *folder = cli_program_folder();
    return g_build_filename(folder, "varhold", NULL);
}

vh_status member_find_command(const cli_list *words, char ***out)
{
    const char *name = words->count > 0 ? words->items[0] : "varhold";
    char *program = strcmp(name, "varhold") == 0 ? own_program() : g_find_program_in_path(name);
    if (!program)
        return vh_fail(VH_NOT_FOUND, "there is no program '%s' that can be run", name);
    *out = g_strdupv(
        (char **)(words->count > 0 ? words->items : (const char *[]){name, "worker", NULL}));
    g_free(**out);
    **out = program;
    return VH_OK;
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

static char **worker_environment(const briefing *job, size_t rank)
{
    char **environment = shared_environment();
    g_autofree char *folder = cli_program_folder();
    g_autofree char *path = g_getenv("PATH") ? g_strjoin(":", g_getenv("PATH"), folder, NULL)
                                             : g_strjoin(":", "/usr/bin:/bin", folder, NULL);
    environment = g_environ_setenv(environment, "PATH", path, TRUE);
    environment = g_environ_setenv(environment, "VARHOLD_CLUSTER", job->cluster, TRUE);
    if (job->job)
        environment = g_environ_setenv(environment, "VARHOLD_JOB", job->job, TRUE);
    /* Python holds back what it prints to a pipe. */
    environment = g_environ_setenv(environment, "PYTHONUNBUFFERED", "1", FALSE);
    set_number(&environment, "VARHOLD_RANK", rank, TRUE);
    set_number(&environment, "VARHOLD_WORKERS", job->workers, TRUE);
    if (job->threads)
        set_number(&environment, "VARHOLD_THREADS", job->threads, FALSE);
    return environment;
}

child member_server(size_t index, size_t servers_here, const char *shard, const char *address)
{
    g_autofree char *program = own_program();
    g_autoptr(GStrvBuilder) words = g_strv_builder_new();
    g_autofree char *memory =
        g_strdup_printf("%zu", server_memory ? server_memory : vh_default_memory(servers_here));
    g_strv_builder_add_many(words, program, "ps", "--data", shard, "--memory", memory, NULL);
    if (server_options.items)
        g_strv_builder_addv(words, server_options.items);
    return (child){
        .title = g_strdup_printf("server %zu", index),
        .words = g_strv_builder_end(words),
        .environment = shared_environment(),
        .address = g_strdup(address),
    };
}

child member_worker(const briefing *job, size_t rank, const char *address)
{
    return (child){
        .title = g_strdup_printf("worker %zu", rank),
        .words = g_strdupv(job->command),
        .environment = worker_environment(job, rank),
        .address = g_strdup(address),
    };
}
