#include "worker/client/link/follower.h"

#include "common/clock.h"
#include "common/cluster.h"
#include "varhold/log.h"

#define SILENCE_SECONDS 1.0

struct vh_follower {
    char *file;
    char **addresses;
    double *last_heard;
    double last_look;
};

vh_follower *vh_follower_new(const char *file, const char *const *addresses)
{
    vh_follower *follower = g_new(vh_follower, 1);
    *follower = (vh_follower){g_strdup(file), g_strdupv((char **)addresses),
                              g_new0(double, g_strv_length((char **)addresses)), vh_now()};
    return follower;
}

void vh_follower_free(vh_follower *follower)
{
    if (!follower)
        return;
    g_free(follower->file);
    g_strfreev(follower->addresses);
    g_free(follower->last_heard);
    g_free(follower);
}

static bool lists(char **addresses, const char *address)
{
    return g_strv_contains((const char *const *)addresses, address);
}

/* New addresses replace those that are gone, in order, so that reordering the file is harmless. */
static void move_to(vh_follower *follower, vh_dialer *dialer, char **listed)
{
    char **fresh = listed;
    for (size_t peer = 0; follower->addresses[peer]; peer++) {
        char **address = &follower->addresses[peer];
        if (lists(listed, *address))
            continue;
        while (*fresh && lists(follower->addresses, *fresh))
            fresh++;
        if (!*fresh || vh_dialer_redirect(dialer, peer, *fresh) != VH_OK)
            return;
        vh_log(VH_LOG_NOTICE, VH_LOG_FIELDS("server", *address, "address", *fresh),
               "a server has moved");
        g_free(*address);
        *address = g_strdup(*fresh);
    }
}

static bool any_is_silent(const vh_follower *follower, double now)
{
    for (size_t peer = 0; follower->addresses[peer]; peer++)
        if (now - follower->last_heard[peer] > SILENCE_SECONDS)
            return true;
    return false;
}

/* A file that is unreadable, or lists another number of servers, is taken to be half edited. */
static void look(vh_follower *follower, vh_dialer *dialer)
{
    g_auto(vh_cluster) cluster = {0};
    if (vh_cluster_parse(follower->file, &cluster) == VH_OK &&
        g_strv_length(cluster.servers) == g_strv_length(follower->addresses))
        move_to(follower, dialer, cluster.servers);
}

vh_event vh_follower_wait(vh_follower *follower, vh_dialer *dialer, double seconds)
{
    vh_event event = vh_dialer_wait(dialer, seconds);
    double now = vh_now();
    if (event.kind == VH_EVENT_MESSAGE)
        follower->last_heard[event.peer] = now;
    if (now - follower->last_look > SILENCE_SECONDS) {
        follower->last_look = now;
        if (any_is_silent(follower, now))
            look(follower, dialer);
    }
    return event;
}
