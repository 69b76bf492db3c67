/* What the C benchmarks share. */
#pragma once

#include <glib.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static inline double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static inline int by_size(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/**
 * Runs `burst` for `budget` seconds. Prints, as JSON, the median and 99th percentile of the seconds
 * for each of its `calls`, and how many bursts it timed.
 */
static inline void print_timing(void (*burst)(void *), void *context, long calls, double budget)
{
    g_autoptr(GArray) times = g_array_new(FALSE, FALSE, sizeof(double));
    double end = now() + budget;
    burst(context); /* It warms things up. */
    while (times->len < 3 || now() < end) {
        double start = now();
        burst(context);
        g_array_append_vals(times, &(double){(now() - start) / (double)calls}, 1);
    }
    g_array_sort(times, by_size);
    printf("{\"median\": %.9f, \"p99\": %.9f, \"count\": %u}\n",
           g_array_index(times, double, times->len / 2),
           g_array_index(times, double, (size_t)times->len * 99 / 100), times->len);
}
