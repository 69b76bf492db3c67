#include "cli/launch/keeper.h"

#include <errno.h>
#include <glib.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

static int line = -1;
static pid_t keeper;

/* Reads groups to add, and negated ones to remove, until the launcher's end of the line closes. */
static void keep(int from)
{
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    setsid();
    close(STDOUT_FILENO);
    close(STDERR_FILENO);
    GSList *groups = NULL;
    for (pid_t group; read(from, &group, sizeof group) == sizeof group;)
        groups = group > 0 ? g_slist_prepend(groups, GINT_TO_POINTER(group))
                           : g_slist_remove(groups, GINT_TO_POINTER(-group));
    for (GSList *each = groups; each; each = each->next)
        kill(-GPOINTER_TO_INT(each->data), SIGKILL);
    _exit(0);
}

vh_status keeper_start(void)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return vh_fail(VH_IO, "cannot make a socket: %s", g_strerror(errno));
    keeper = fork();
    if (keeper < 0)
        return vh_fail(VH_IO, "cannot start a process: %s", g_strerror(errno));
    close(ends[keeper == 0]);
    if (keeper == 0)
        keep(ends[0]);
    line = ends[1];
    return VH_OK;
}

void keeper_add(pid_t group)
{
    send(line, &group, sizeof group, MSG_NOSIGNAL);
}

void keeper_remove(pid_t group)
{
    keeper_add(-group);
}

void keeper_stop(void)
{
    close(line);
    waitpid(keeper, NULL, 0);
}
