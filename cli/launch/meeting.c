#include "cli/launch/meeting.h"

#include <errno.h>
#include <glib/gstdio.h>

#define POLL_MICROSECONDS 50000

/* Each task writes a file of these kinds, in this order. Only servers have an address. */
#define ARRIVED "arrived"
#define ADDRESS "address"
#define LEFT "left"

static char *path_of(const meeting *m, const char *kind, int task)
{
    return g_strdup_printf("%s/%s-%d", m->folder, kind, task);
}

static bool has_posted(const meeting *m, const char *kind, int task)
{
    g_autofree char *path = path_of(m, kind, task);
    return g_file_test(path, G_FILE_TEST_EXISTS);
}

/* By renaming, so that no one reads half of it. */
static vh_status post(const meeting *m, const char *kind, const char *text)
{
    g_autofree char *path = path_of(m, kind, m->task);
    g_autoptr(GError) error = NULL;
    if (!g_file_set_contents(path, text, -1, &error))
        return vh_fail(VH_IO, "%s", error->message);
    return VH_OK;
}

/* NFS remembers for up to a minute that a file was missing, unless its folder is opened again. */
static void refresh(const meeting *m)
{
    g_autoptr(GDir) folder = g_dir_open(m->folder, 0, NULL);
}

static int first_without(const meeting *m, const char *kind, int task)
{
    refresh(m);
    while (task < m->tasks && has_posted(m, kind, task))
        task++;
    return task;
}

static vh_status pause_briefly(void)
{
    g_usleep(POLL_MICROSECONDS);
    return cli_signal() ? vh_fail(VH_CANCELLED, "interrupted") : VH_OK;
}

vh_status meeting_arrive(meeting *m, const char *parent, const scheduled *job, int servers,
                         double seconds)
{
    *m = (meeting){g_build_filename(parent, job->run, NULL), job->task, job->tasks, servers,
                   servers};
    if (g_mkdir_with_parents(m->folder, 0700) != 0)
        return vh_fail(VH_IO, "cannot create '%s': %s", m->folder, g_strerror(errno));
    if (has_posted(m, ARRIVED, m->task))
        return vh_fail(VH_BUSY, "'%s' is left from another job with this one's number; remove it",
                       m->folder);
    VH_TRY(post(m, ARRIVED, ""));
    int64_t started = g_get_monotonic_time();
    for (int missing = 0; (missing = first_without(m, ARRIVED, missing)) < m->tasks;) {
        if ((double)(g_get_monotonic_time() - started) > seconds * G_USEC_PER_SEC)
            return vh_fail(VH_UNAVAILABLE,
                           "task %d did not show up in '%s' in %g s; --meet must name a folder "
                           "that every machine shares",
                           missing, m->folder, seconds);
        VH_TRY(pause_briefly());
    }
    return VH_OK;
}

vh_status meeting_announce(const meeting *m, const char *address)
{
    return post(m, ADDRESS, address);
}

/* With no deadline: a server checks its whole store before it listens. */
static vh_status find_server(const meeting *m, int server, char **address)
{
    g_autofree char *path = path_of(m, ADDRESS, server);
    for (;;) {
        refresh(m);
        if (has_posted(m, LEFT, server))
            return vh_fail(VH_UNAVAILABLE, "server %d has ended; its own output says why", server);
        if (g_file_get_contents(path, address, NULL, NULL))
            return VH_OK;
        VH_TRY(pause_briefly());
    }
}

vh_status meeting_find_servers(const meeting *m, char **out)
{
    g_auto(GStrv) addresses = g_new0(char *, m->servers + 1);
    for (int i = 0; i < m->servers; i++)
        VH_TRY(find_server(m, i, &addresses[i]));
    *out = g_strjoinv(",", addresses);
    return VH_OK;
}

bool meeting_workers_have_left(void *context)
{
    meeting *m = context;
    m->working = first_without(m, LEFT, m->working);
    return m->working == m->tasks;
}

static void remove_folder(const meeting *m)
{
    static const char *const kinds[] = {ARRIVED, ADDRESS, LEFT};
    for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++) {
        for (int task = 0; task < m->tasks; task++) {
            g_autofree char *path = path_of(m, kinds[i], task);
            g_unlink(path);
        }
    }
    g_rmdir(m->folder);
}

void meeting_leave(meeting *m)
{
    /* Not through post(): a failure here must not replace the task's own error. */
    g_autofree char *path = path_of(m, LEFT, m->task);
    if (g_file_set_contents(path, "", 0, NULL) && first_without(m, LEFT, 0) == m->tasks)
        remove_folder(m);
    g_clear_pointer(&m->folder, g_free);
}
