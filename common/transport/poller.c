#include "common/transport/poller.h"

#include <errno.h>
#include <limits.h>
#include <math.h>
#include <sched.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/transport/context.h"

/* Waking a sleeping core costs several small round trips, so poll first when that tends to pay. */
#define POLL_SECONDS 500e-6
#define SHORT_WAIT_SECONDS (2 * POLL_SECONDS) /* A wait that slept includes the waking. */
#define MAX_CREDIT 4

/*
 * A sleeper takes the core back when its message comes, but one that yields to a busy process
 * waits out that process's whole turn. After such a loss, do not poll for many times as long.
 */
#define LOST_TURN_SECONDS 1e-3
#define PAUSE_FOR_EACH_LOST_SECOND 32
#define MAX_PAUSE_SECONDS 0.25

/* A busy source must not hide the others, or the alarm. */
#define SERVES_BETWEEN_CHECKS 32

vh_status vh_poller_init(vh_poller *poller, void (*on_alarm)(void *), void *owner)
{
    *poller = (vh_poller){
        .on_alarm = on_alarm,
        .owner = owner,
        .alarm = INFINITY,
        .epoll = epoll_create1(EPOLL_CLOEXEC),
        .wake = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
        .generation = vh_context_generation(),
        .credit = MAX_CREDIT,
        .events = g_array_new(FALSE, FALSE, sizeof(vh_event)),
    };
    /* Edge-triggered, so that no one has to read it. */
    struct epoll_event wake = {.events = EPOLLIN | EPOLLET};
    if (poller->epoll < 0 || poller->wake < 0 ||
        epoll_ctl(poller->epoll, EPOLL_CTL_ADD, poller->wake, &wake) != 0)
        return vh_fail(VH_IO, "cannot wait for connections: %s", g_strerror(errno));
    return VH_OK;
}

static bool take_event(vh_poller *poller, vh_event *out)
{
    if (poller->first_event == poller->events->len)
        return false;
    *out = g_array_index(poller->events, vh_event, poller->first_event++);
    if (poller->first_event == poller->events->len) {
        g_array_set_size(poller->events, 0);
        poller->first_event = 0;
    }
    return true;
}

void vh_poller_clear(vh_poller *poller)
{
    for (vh_event event; take_event(poller, &event);)
        vh_message_clear(&event.message);
    g_array_unref(poller->events);
    if (poller->epoll >= 0)
        close(poller->epoll);
    if (poller->wake >= 0)
        close(poller->wake);
}

bool vh_poller_is_inherited(const vh_poller *poller)
{
    return poller->generation != vh_context_generation();
}

bool vh_poller_watch(vh_poller *poller, vh_source *source, int descriptor, uint32_t events)
{
    struct epoll_event wanted = {.events = events, .data.ptr = source};
    source->descriptor = descriptor;
    source->watched = epoll_ctl(poller->epoll, EPOLL_CTL_ADD, descriptor, &wanted) == 0;
    return source->watched;
}

void vh_poller_forget(vh_poller *poller, vh_source *source)
{
    if (source->queued)
        g_queue_unlink(&poller->ready, &source->place);
    if (source->watched)
        epoll_ctl(poller->epoll, EPOLL_CTL_DEL, source->descriptor, NULL);
    source->watched = source->queued = false;
}

void vh_poller_revisit(vh_poller *poller, vh_source *source)
{
    if (!source->watched || source->queued)
        return;
    source->queued = true;
    source->place = (GList){.data = source};
    g_queue_push_tail_link(&poller->ready, &source->place);
}

void vh_poller_set_alarm(vh_poller *poller, double time)
{
    poller->alarm = MIN(poller->alarm, time);
}

void vh_poller_emit(vh_poller *poller, vh_event event)
{
    g_array_append_val(poller->events, event);
}

static void serve_next(vh_poller *poller)
{
    vh_source *source = g_queue_pop_head_link(&poller->ready)->data;
    source->queued = false;
    poller->served++;
    if (source->serve(source->owner))
        vh_poller_revisit(poller, source);
}

/* Queues the sources that have news, sleeping up to `seconds` for one. False if a signal came. */
static bool collect(vh_poller *poller, double seconds)
{
    int milliseconds = 0;
    if (seconds > 0) {
        poller->asleep = true;
        milliseconds = poller->woken ? 0 : (int)MIN(ceil(seconds * 1e3), INT_MAX);
    }
    struct epoll_event news[64];
    int count = epoll_wait(poller->epoll, news, G_N_ELEMENTS(news), milliseconds);
    atomic_store_explicit(&poller->asleep, false, memory_order_relaxed);
    for (int i = 0; i < count; i++)
        if (news[i].data.ptr)
            vh_poller_revisit(poller, news[i].data.ptr);
    poller->served = 0;
    return count >= 0;
}

/* Serves what is ready until that makes an event, or it is time to look around. */
static bool next_event(vh_poller *poller, vh_event *out)
{
    while (!take_event(poller, out)) {
        if (poller->ready.length == 0 || poller->served >= SERVES_BETWEEN_CHECKS)
            return false;
        serve_next(poller);
    }
    return true;
}

static bool take_wake(vh_poller *poller)
{
    return poller->woken && atomic_exchange(&poller->woken, false);
}

static void ring_if_due(vh_poller *poller, double now)
{
    if (now >= poller->alarm) {
        poller->alarm = INFINITY;
        poller->on_alarm(poller->owner);
    }
}

/* The sender may need this core. */
static void yield_core(vh_poller *poller, double now)
{
    sched_yield();
    double lost = vh_now() - now;
    if (lost > LOST_TURN_SECONDS)
        poller->paused_until = now + MIN(lost * PAUSE_FOR_EACH_LOST_SECOND, MAX_PAUSE_SECONDS);
}

static vh_event wait_until(vh_poller *poller, double deadline, double poll_until)
{
    vh_event event = {0};
    for (double rest = 0; collect(poller, rest) && !take_wake(poller);) {
        if (next_event(poller, &event)) {
            ring_if_due(poller, vh_now());
            break;
        }
        double now = vh_now();
        ring_if_due(poller, now);
        if (take_event(poller, &event) || now >= deadline)
            break;
        bool busy = poller->ready.length > 0;
        rest = busy || now < poll_until ? 0 : MIN(deadline, poller->alarm) - now;
        if (!busy && rest == 0)
            yield_core(poller, now);
    }
    return event;
}

vh_event vh_poller_wait(vh_poller *poller, double seconds)
{
    vh_event event = {0};
    if (vh_poller_is_inherited(poller) || take_wake(poller) || next_event(poller, &event))
        return event;
    double start = vh_now();
    bool polls = poller->credit > 0 && start >= poller->paused_until;
    event = wait_until(poller, start + seconds, polls ? start + POLL_SECONDS : 0);
    if (vh_now() - start > SHORT_WAIT_SECONDS)
        poller->credit = MAX(poller->credit - 2, -1);
    else if (seconds > 0 && event.kind != VH_EVENT_NONE)
        poller->credit = MIN(poller->credit + 1, MAX_CREDIT);
    return event;
}

void vh_poller_wake(vh_poller *poller)
{
    /* The waiter sets `asleep` and then reads `woken`, so one of the two sees the other. */
    poller->woken = true;
    if (poller->asleep && !vh_poller_is_inherited(poller)) {
        int saved = errno;
        eventfd_write(poller->wake, 1);
        errno = saved;
    }
}
