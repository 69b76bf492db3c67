#include "common/transport/scout.h"

#include <errno.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

/* From ZeroMQ RFC 23. A peer that gets the signature and version 3 sends its whole greeting. */
static const char opening[] = {'\xff', 0, 0, 0, 0, 0, 0, 0, 1, '\x7f', 3};
#define MECHANISM_OFFSET 12

static vh_scout_report lose(vh_scout *scout, int error)
{
    switch (error) {
    case ECONNREFUSED:
        scout->trouble = "nothing is listening there";
        break;
    case ECONNRESET:
    case EPIPE:
        scout->trouble = "it closed the connection";
        break;
    case EPROTO:
        scout->trouble = "something other than varhold is listening there";
        break;
    default:
        scout->trouble = g_strerror(error);
    }
    return VH_SCOUT_LOST;
}

bool vh_scout_start(vh_scout *scout, const vh_endpoint *endpoint)
{
    scout->connected = false;
    scout->received = 0;
    int line = socket(endpoint->socket.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    /* Leave nothing in TIME_WAIT, where it could hold the port that a server is about to take. */
    struct linger abrupt = {.l_onoff = 1};
    if (line >= 0 && setsockopt(line, SOL_SOCKET, SO_LINGER, &abrupt, sizeof abrupt) == 0 &&
        (connect(line, (const struct sockaddr *)&endpoint->socket, endpoint->size) == 0 ||
         errno == EINPROGRESS) &&
        vh_poller_watch(scout->poller, &scout->source, line, EPOLLIN | EPOLLOUT | EPOLLET))
        return true;
    lose(scout, errno);
    if (line >= 0)
        close(line);
    return false;
}

/* Dialing a free local port again and again ends with the kernel picking it as the source. */
static bool reached_itself(int line)
{
    struct sockaddr_storage here = {0}, there = {0};
    getsockname(line, (struct sockaddr *)&here, &(socklen_t){sizeof here});
    getpeername(line, (struct sockaddr *)&there, &(socklen_t){sizeof there});
    return memcmp(&here, &there, sizeof here) == 0;
}

static vh_scout_report read_greeting(vh_scout *scout)
{
    if (scout->received > 0 && scout->greeting[0] != opening[0])
        return lose(scout, EPROTO);
    if (scout->received < sizeof scout->greeting)
        return VH_SCOUT_WAITING;
    const char *mechanism = scout->greeting + MECHANISM_OFFSET;
    if (memcmp(mechanism, "PLAIN", sizeof "PLAIN") == 0)
        return VH_SCOUT_PLAIN;
    if (memcmp(mechanism, "CURVE", sizeof "CURVE") == 0)
        return VH_SCOUT_CURVE;
    return lose(scout, EPROTO);
}

vh_scout_report vh_scout_advance(vh_scout *scout)
{
    int line = scout->source.descriptor;
    if (!scout->connected) {
        if (send(line, opening, sizeof opening, MSG_NOSIGNAL) < 0)
            return errno == EAGAIN ? VH_SCOUT_WAITING : lose(scout, errno);
        if (reached_itself(line))
            return lose(scout, ECONNREFUSED);
        scout->connected = true;
    }
    for (;;) {
        char bytes[sizeof scout->greeting];
        ssize_t size = recv(line, bytes, sizeof bytes, 0);
        if (size < 0 && errno == EAGAIN)
            return read_greeting(scout);
        if (size <= 0)
            return lose(scout, size == 0 ? ECONNRESET : errno);
        if (scout->received + size > sizeof scout->greeting)
            return lose(scout, EPROTO);
        memcpy(scout->greeting + scout->received, bytes, size);
        scout->received += size;
    }
}

void vh_scout_stop(vh_scout *scout)
{
    if (!scout->source.watched)
        return;
    vh_poller_forget(scout->poller, &scout->source);
    close(scout->source.descriptor);
}
