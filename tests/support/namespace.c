#include "tests/support/namespace.h"

#include <fcntl.h>
#include <glib.h>
#include <sched.h>
#include <string.h>
#include <sys/mount.h>
#include <unistd.h>

static bool tell_kernel(const char *path, const char *text)
{
    int fd = open(path, O_WRONLY | O_CLOEXEC);
    bool told = fd >= 0 && write(fd, text, strlen(text)) > 0;
    if (fd >= 0)
        close(fd);
    return told;
}

/* An ordinary user may make namespaces inside a user namespace of their own. */
static bool enter_as_user(int flags)
{
    g_autofree char *user = g_strdup_printf("0 %u 1", getuid());
    g_autofree char *group = g_strdup_printf("0 %u 1", getgid());
    return unshare(CLONE_NEWUSER | flags) == 0 && tell_kernel("/proc/self/setgroups", "deny") &&
           tell_kernel("/proc/self/uid_map", user) && tell_kernel("/proc/self/gid_map", group);
}

bool enter_namespaces(int flags)
{
    if (!(geteuid() == 0 ? unshare(flags) == 0 : enter_as_user(flags)))
        return false;
    return !(flags & CLONE_NEWNS) || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0;
}
