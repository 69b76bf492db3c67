/* One process of a job that a scheduler starts: finds its role, and then runs one crew member. */
#include <stdlib.h>
#include <string.h>

#include "cli/commands.h"
#include "cli/launch/crew.h"
#include "cli/launch/meeting.h"
#include "cli/launch/members.h"
#include "varhold/cluster.h"
#include "varhold/server.h"

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(vh_cluster, vh_cluster_clear)

static const char *data, *cluster, *meeting_place, *host;
static int64_t server_count, worker_count;
static double timeout = 60;

/* A server on every interface is announced by its machine's name. */
static vh_status announce(const meeting *m, const char *listening, bool one_host)
{
    const char *port = strrchr(listening, ':');
    g_autofree char *address =
        one_host ? g_strdup(listening) : g_strconcat(host ? host : g_get_host_name(), port, NULL);
    return meeting_announce(m, address);
}

static vh_status keep_serving(crew *c, meeting *m, bool one_host)
{
    VH_TRY(crew_start(c, 0, 1));
    if (!m) {
        cli_print_listening(c->members->address);
        return crew_watch(c, true);
    }
    VH_TRY(announce(m, c->members->address, one_host));
    return crew_watch_until(c, meeting_workers_have_left, m);
}

/* With no meeting, it serves until it is stopped. */
static vh_status serve(int index, int count, const char *listen, meeting *m, bool one_host)
{
    if (!data)
        return vh_fail(VH_INVALID_ARGUMENT, "server %d needs --data DIR, on its own disk", index);
    g_autofree char *shard = NULL;
    VH_TRY(vh_store_shard(data, index, count, &shard));
    /* Schedulers move jobs between machines, and then the store seems to be gone. */
    g_autoptr(GDir) entries = g_dir_open(shard, 0, NULL);
    if (!entries || !g_dir_read_name(entries))
        cli_notice("server %d starts a new shard in '%s' on %s", index, shard, g_get_host_name());

    crew c = {.servers = 1, .count = 1, .restarts = member_restarts};
    VH_TRY(crew_begin(&c));
    c.members[0] = member_server(index, 1, shard, listen);
    vh_status status = keep_serving(&c, m, one_host);
    return crew_end(&c, status == VH_CANCELLED ? VH_OK : status);
}

static vh_status work(const cli_list *command, briefing job, int rank)
{
    if (command->count == 0)
        return vh_fail(VH_INVALID_ARGUMENT, "worker %d needs a command, after --", rank);
    g_auto(GStrv) words = NULL;
    VH_TRY(member_find_command(command, &words));
    job.command = words;
    if (g_getenv("VARHOLD_JOB"))
        job.job = NULL;
    crew c = {.count = 1, .restarts = member_restarts};
    VH_TRY(crew_begin(&c));
    c.members[0] = member_worker(&job, rank, NULL);
    vh_status status = crew_start(&c, 0, 1);
    return crew_end(&c, status == VH_OK ? crew_watch(&c, false) : status);
}

static vh_status join_by_tf_config(const vh_cluster_task *task, const cli_list *command)
{
    if (server_count || worker_count || cluster)
        return vh_fail(VH_INVALID_ARGUMENT,
                       "TF_CONFIG describes the job, so drop --ps, --workers and --cluster");
    g_auto(vh_cluster) listed = {0};
    VH_TRY(vh_context(vh_cluster_parse(g_getenv("TF_CONFIG"), &listed), "TF_CONFIG"));
    if (task->role == VH_CLUSTER_SERVER)
        return serve(task->index, (int)g_strv_length(listed.servers), task->listen, NULL, false);
    g_autofree char *servers = g_strjoinv(",", listed.servers);
    return work(command, (briefing){.cluster = servers, .workers = task->workers}, task->index);
}

static vh_status attend(meeting *m, const scheduled *s, const cli_list *command)
{
    g_autofree char *usual = g_build_filename(g_get_home_dir(), ".varhold", "jobs", NULL);
    VH_TRY(meeting_arrive(m, meeting_place ? meeting_place : usual, s, (int)server_count, timeout));
    if (s->task < m->servers) {
        bool hidden = s->one_host && !host;
        const char *everywhere = host && *host == '[' ? "[::]:0" : "0.0.0.0:0";
        return serve(s->task, m->servers, hidden ? "127.0.0.1:0" : everywhere, m, hidden);
    }
    g_autofree char *servers = NULL;
    VH_TRY(meeting_find_servers(m, &servers));
    briefing job = {.cluster = servers, .job = s->job, .workers = s->tasks - m->servers};
    return work(command, job, s->task - m->servers);
}

static vh_status join_by_meeting(const scheduled *s, const cli_list *command)
{
    if (cluster)
        return vh_fail(VH_INVALID_ARGUMENT, "give --ps or --cluster, not both");
    if (server_count >= s->tasks)
        return vh_fail(VH_INVALID_ARGUMENT, "--ps leaves none of the job's %d tasks to be a worker",
                       s->tasks);
    meeting m;
    cli_catch_signals();
    vh_status status = attend(&m, s, command);
    meeting_leave(&m);
    return status;
}

static bool is_this_host(const char *address)
{
    const char *name = g_get_host_name();
    size_t length = strcspn(name, ".");
    return length == strcspn(address, ".:") && g_ascii_strncasecmp(name, address, length) == 0;
}

static vh_status serve_by_name(char **servers)
{
    int count = (int)g_strv_length(servers), index = -1;
    for (int i = 0; i < count; i++) {
        if (is_this_host(servers[i]) && index >= 0)
            return vh_fail(VH_INVALID_ARGUMENT, "both %s and %s are on this machine",
                           servers[index], servers[i]);
        index = is_this_host(servers[i]) ? i : index;
    }
    if (index < 0)
        return vh_fail(VH_NOT_FOUND,
                       "nothing gives this process a role: it is no task of srun, mpirun, an "
                       "Indexed Job or TF_CONFIG, and no server is on a host called '%s'",
                       g_get_host_name());
    char listen[64];
    VH_TRY(vh_cluster_listen_address(servers[index], listen, sizeof listen));
    return serve(index, count, listen, NULL, false);
}

/* The servers are named in advance. */
static vh_status join_by_list(const scheduled *s, const cli_list *command)
{
    const char *text = cluster ? cluster : g_getenv("VARHOLD_CLUSTER");
    if (!text)
        return vh_fail(VH_INVALID_ARGUMENT,
                       "give --ps N under srun or mpirun, or name the servers with --cluster");
    g_auto(vh_cluster) listed = {0};
    VH_TRY(vh_cluster_parse(text, &listed));
    if (s->tasks > 0)
        return work(command, (briefing){NULL, text, s->job, s->tasks}, s->task);
    int index = -1;
    VH_TRY(scheduler_number("JOB_COMPLETION_INDEX", &index));
    if (index < 0)
        return serve_by_name(listed.servers);
    if (index >= worker_count)
        return vh_fail(VH_INVALID_ARGUMENT,
                       "this is pod %d of a Job; give the Job's `completions` as --workers", index);
    return work(command, (briefing){.cluster = text, .workers = worker_count}, index);
}

static vh_status join(const cli_list *command)
{
    vh_cluster_task task;
    VH_TRY(vh_cluster_task_from_environment(&task));
    if (task.role != VH_CLUSTER_NO_ROLE)
        return join_by_tf_config(&task, command);
    scheduled s;
    VH_TRY(scheduler_read(&s));
    if (s.tasks == 0 && server_count)
        return vh_fail(VH_INVALID_ARGUMENT, "--ps divides the tasks of srun or mpirun, and this "
                                            "is none; on one machine, use `varhold launch`");
    if (s.tasks > 0 && worker_count && worker_count != s.tasks - server_count)
        return vh_fail(VH_INVALID_ARGUMENT,
                       "--ps and --workers do not add up to the job's %d tasks", s.tasks);
    return server_count ? join_by_meeting(&s, command) : join_by_list(&s, command);
}

static const cli_option options[] = {
    {"data", CLI_TEXT, &data, "DIR", "Where servers keep their shards, each on its own machine"},
    {"ps", CLI_COUNT, &server_count, "N", "Under srun or mpirun: the first N tasks are servers"},
    {"cluster", CLI_TEXT, &cluster, "HOST:PORT,...",
     "Or the servers by name, or a cluster file (default: VARHOLD_CLUSTER)"},
    {"workers", CLI_COUNT, &worker_count, "M", "Under Kubernetes: the Job's completions"},
    {"meet", CLI_TEXT, &meeting_place, "DIR",
     "With --ps: a folder that all tasks share (default: ~/.varhold/jobs)"},
    {"host", CLI_TEXT, &host, "HOST",
     "With --ps: how others reach this machine (default: its host name)"},
    {"timeout", CLI_REAL, &timeout, "SECONDS",
     "With --ps: how long to wait for the other tasks to start (default: 60)"},
    {0},
};

const cli_command cli_join = {
    .run = join,
    .usage = "[-- COMMAND...]",
    .max_arguments = -1,
    .details = "Give every process of a job this same command line. Each reads its place from "
               "TF_CONFIG, Open MPI, Slurm or Kubernetes, and then serves a shard, or runs COMMAND "
               "with VARHOLD_CLUSTER, VARHOLD_RANK and VARHOLD_WORKERS set.",
    .example = "srun -n 6 varhold join --ps 2 --data /var/tmp/store -- python3 train.py",
    .shared = CLI_KEY,
    .options = {options, member_options},
};
