#pragma once

#include <glib.h>

/** Seconds on a clock that never goes back. */
static inline double vh_now(void)
{
    return (double)g_get_monotonic_time() * 1e-6;
}
