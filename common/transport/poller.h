/* The wait loop of a listener or dialer: descriptors, one alarm, and the events that they make. */
#pragma once

#include <stdatomic.h>

#include "common/transport/transport.h"

/** Something to watch. It must stay at one address while it is watched. */
typedef struct vh_source {
    /** Does one piece of work, and says whether there may be more. */
    bool (*serve)(void *owner);
    void *owner;

    int descriptor;
    bool watched, queued;
    GList place;
} vh_source;

typedef struct vh_poller {
    void (*on_alarm)(void *owner);
    void *owner;
    double alarm;

    int epoll, wake;
    atomic_bool woken, asleep;
    unsigned generation;

    GQueue ready;        /**< Sources that may have work. Idle ones cost nothing. */
    unsigned served;     /**< Since epoll was last asked. */
    int credit;          /**< Above zero while recent waits were short enough for polling to pay. */
    double paused_until; /**< Polling, while the cores are crowded. */
    GArray *events;
    unsigned first_event;
} vh_poller;

/** Whether or not this succeeds, end with vh_poller_clear(). */
VH_NODISCARD vh_status vh_poller_init(vh_poller *poller, void (*on_alarm)(void *), void *owner);
void vh_poller_clear(vh_poller *poller);

/** Whether this is a forked child, where the sockets are the parent's and must be left alone. */
bool vh_poller_is_inherited(const vh_poller *poller);

/** Serves `source` whenever `descriptor` has any of the epoll `events`. */
bool vh_poller_watch(vh_poller *poller, vh_source *source, int descriptor, uint32_t events);

/** Accepts a source that is not watched. */
void vh_poller_forget(vh_poller *poller, vh_source *source);

/** Serves `source` before the next sleep, whatever its descriptor says. */
void vh_poller_revisit(vh_poller *poller, vh_source *source);

/** Calls `on_alarm` once, at `time` or at an earlier time that is already set. */
void vh_poller_set_alarm(vh_poller *poller, double time);

/** Queues an event for the waiter, and takes over its message. */
void vh_poller_emit(vh_poller *poller, vh_event event);

vh_event vh_poller_wait(vh_poller *poller, double seconds);
void vh_poller_wake(vh_poller *poller);
