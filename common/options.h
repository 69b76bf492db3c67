/* Option structs start with their size, so that they can grow without breaking callers. */
#pragma once

#include <string.h>

#include "varhold/status.h"

/** Copies what the caller's struct has, and zeroes the rest. NULL `given` means defaults. */
static inline vh_status vh_options_read(const void *given, void *out, size_t size)
{
    memset(out, 0, size);
    if (!given)
        return VH_OK;
    size_t given_size = *(const size_t *)given;
    if (given_size < sizeof given_size || given_size > size)
        return vh_fail(VH_INVALID_ARGUMENT, "set the options' `size` to the size of their struct");
    memcpy(out, given, given_size);
    return VH_OK;
}
