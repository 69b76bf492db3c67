#include "cli/launch/crew.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/launch/keeper.h"

#define GRACE_SECONDS 60 /* To flush and save, before SIGKILL. */
#define BRIEF_GRACE_SECONDS \
    3                  /* Likewise, after a failure, when there may be no server to save to. */
#define STOP_SECONDS 1 /* For `varhold stop` to reach the other servers. */
#define TICK_MILLISECONDS 100
#define LOOK_MILLISECONDS 500
#define SHELL_SIGNAL_BASE 128

static int bell = -1; /* Rung by signal handlers. */

static void ring(void *)
{
    int saved = errno;
    eventfd_write(bell, 1);
    errno = saved;
}

static void on_child(int)
{
    ring(NULL);
}

vh_status crew_begin(crew *c)
{
    struct sigaction action = {.sa_handler = on_child, .sa_flags = SA_RESTART | SA_NOCLDSTOP};
    bell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (bell < 0)
        return vh_fail(VH_IO, "cannot wait for processes: %s", g_strerror(errno));
    sigaction(SIGCHLD, &action, NULL);
    VH_TRY(keeper_start());
    cli_on_signal(ring, NULL);
    c->members = g_new0(child, c->count);
    return VH_OK;
}

static void await_news(crew *c, int milliseconds)
{
    g_autofree struct pollfd *watched = g_new(struct pollfd, 2 * c->count + 1);
    size_t count = 0;
    watched[count++] = (struct pollfd){bell, POLLIN};
    for (size_t i = 0; i < c->count; i++)
        for (size_t j = 0; c->members[i].pid && j < 2; j++)
            watched[count++] = (struct pollfd){c->members[i].streams[j].descriptor, POLLIN};
    poll(watched, count, milliseconds);
    eventfd_read(bell, &(eventfd_t){0});
    for (size_t i = 0; i < c->count; i++)
        child_relay(&c->members[i]);
}

/* As a shell reports it. */
static int exit_status_of(int status)
{
    return WIFSIGNALED(status) ? SHELL_SIGNAL_BASE + WTERMSIG(status) : WEXITSTATUS(status);
}

/* A crash would only happen again. */
static bool was_killed(int status)
{
    int number = exit_status_of(status) - SHELL_SIGNAL_BASE;
    return number == SIGKILL || number == SIGTERM || number == SIGINT || number == SIGHUP;
}

static vh_status describe_failure(const child *member, int status)
{
    cli_set_exit_status(exit_status_of(status));
    if (WIFSIGNALED(status))
        return vh_fail(VH_ABORTED, "%s died: %s", member->title, g_strsignal(WTERMSIG(status)));
    if (child_cause(member))
        return vh_fail(VH_ABORTED, "%s: %s", member->title, child_cause(member));
    return vh_fail(VH_ABORTED, "%s exited with status %d", member->title, WEXITSTATUS(status));
}

static vh_status handle_exit(crew *c, child *member, int status)
{
    if (status != 0 && !was_killed(status))
        return describe_failure(member, status);
    child_release_last_words(member);
    if (status == 0 && member->address) {
        c->stopped = member;
        return vh_fail(VH_CANCELLED, "%s was told to stop", member->title);
    }
    if (status == 0)
        return VH_OK;
    if (member->restarts++ == c->restarts)
        return vh_fail(VH_ABORTED,
                       "%s was killed, and has had its %" PRIu64 " restarts; "
                       "--restarts allows more",
                       member->title, c->restarts);
    cli_notice("%s was killed; restarting it", member->title);
    return child_start(member);
}

static vh_status supervise(crew *c, int milliseconds)
{
    if (!cli_signal())
        await_news(c, milliseconds);
    if (cli_signal())
        return vh_fail(VH_CANCELLED, "interrupted");
    for (size_t i = 0; i < c->count; i++) {
        int status = 0;
        if (child_reap(&c->members[i], &status))
            VH_TRY(handle_exit(c, &c->members[i], status));
    }
    return VH_OK;
}

vh_status crew_start(crew *c, size_t first, size_t end)
{
    for (size_t i = first; i < end; i++)
        VH_TRY(child_start(&c->members[i]));
    for (size_t i = first; i < end; i++)
        while (c->members[i].address && !c->members[i].listening)
            VH_TRY(supervise(c, -1));
    return VH_OK;
}

static bool any_runs(const crew *c, size_t first, size_t end)
{
    for (size_t i = first; i < end; i++)
        if (c->members[i].pid)
            return true;
    return false;
}

vh_status crew_watch(crew *c, bool forever)
{
    while (forever || any_runs(c, c->servers, c->count))
        VH_TRY(supervise(c, -1));
    return VH_OK;
}

vh_status crew_watch_until(crew *c, bool (*is_over)(void *context), void *context)
{
    while (!is_over(context))
        VH_TRY(supervise(c, LOOK_MILLISECONDS));
    return VH_OK;
}

/* Sends the signal, which may be 0, and waits up to `seconds` for those members to end. */
static void dismiss(crew *c, size_t first, size_t end, int number, int seconds, vh_status *status)
{
    for (size_t i = first; i < end; i++)
        child_signal(&c->members[i], number);
    int64_t deadline = g_get_monotonic_time() + (int64_t)seconds * G_USEC_PER_SEC;
    while (any_runs(c, first, end) && g_get_monotonic_time() < deadline) {
        await_news(c, TICK_MILLISECONDS);
        for (size_t i = first; i < end; i++) {
            int ended = 0;
            if (child_reap(&c->members[i], &ended) && *status == VH_OK && ended != 0 &&
                !was_killed(ended))
                *status = describe_failure(&c->members[i], ended);
        }
    }
}

vh_status crew_end(crew *c, vh_status status)
{
    dismiss(c, c->servers, c->count, cli_signal() ? cli_signal() : SIGTERM,
            cli_signal() ? GRACE_SECONDS : BRIEF_GRACE_SECONDS, &status);
    dismiss(c, c->servers, c->count, SIGKILL, GRACE_SECONDS, &status);
    if (c->stopped)
        dismiss(c, 0, c->servers, 0, STOP_SECONDS, &status);
    dismiss(c, 0, c->servers, SIGTERM, GRACE_SECONDS, &status);
    dismiss(c, 0, c->servers, SIGKILL, GRACE_SECONDS, &status);
    keeper_stop();
    for (size_t i = 0; i < c->count; i++)
        child_clear(&c->members[i]);
    g_free(c->members);
    return status;
}
