/* What a runtime did and when, kept in memory and written in Chrome's JSON trace format. */
#pragma once

#include <stdint.h>
#include <time.h>

#include "varhold/status.h"

typedef struct vh_timeline vh_timeline;

/** Claims `path` at once, so that a run does not end with nowhere to write. */
VH_NODISCARD vh_status vh_timeline_open(const char *path, vh_timeline **out);
VH_NODISCARD vh_status vh_timeline_write(vh_timeline *timeline);
void vh_timeline_free(vh_timeline *timeline);

/** Something that took time. Its texts must outlive the timeline. */
typedef struct vh_activity {
    const char *category, *name;
    const char *node;      /**< May be NULL. */
    uint64_t step;         /**< May be 0. */
    uint64_t count, bytes; /**< For transfers: the tensors, and their size. */
} vh_activity;

/** Nanoseconds, on a clock that a host's processes share. 0, at no cost, if `timeline` is NULL. */
static inline int64_t vh_timeline_now(const vh_timeline *timeline)
{
    struct timespec now = {0};
    if (timeline)
        clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

/** Notes that this thread did `activity` from `start` until now. Safe from any thread. */
void vh_timeline_add(vh_timeline *timeline, int64_t start, const vh_activity *activity);
