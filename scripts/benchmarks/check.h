/* A benchmark ends at its first failure. */
#pragma once

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "varhold/status.h"

/** For one of varhold's calls. */
static inline void check(vh_status status)
{
    if (status != VH_OK) {
        fprintf(stderr, "%s: %s\n", program_invocation_short_name, vh_last_error());
        exit(1);
    }
}

/** For a call that sets errno. */
static inline void need(bool succeeded, const char *what)
{
    if (!succeeded) {
        fprintf(stderr, "%s: %s failed: %s\n", program_invocation_short_name, what,
                strerror(errno));
        exit(1);
    }
}
