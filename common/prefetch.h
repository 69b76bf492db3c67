/* Hints that memory will soon be needed. An address need not be valid. */
#pragma once

#include <stddef.h>

#define VH_CACHE_LINE ((size_t)64)

static inline void vh_prefetch(const void *address)
{
    __builtin_prefetch(address);
    __asm__ volatile(""); /* Else GCC drops the calls to a function that only prefetches. */
}

static inline void vh_prefetch_range(const char *start, size_t size)
{
    for (size_t done = 0; done < size; done += VH_CACHE_LINE)
        vh_prefetch(start + done);
}
