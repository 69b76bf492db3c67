#pragma once

#include <stdint.h>

/** How many of the ascending `values` are at most `limit`: all of them if that is NaN. */
static inline int64_t vh_count_up_to(const double *values, int64_t count, double limit)
{
    int64_t low = 0;
    while (low < count) {
        int64_t middle = low + (count - low) / 2;
        if (limit < values[middle])
            count = middle;
        else
            low = middle + 1;
    }
    return low;
}
