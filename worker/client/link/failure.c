#include "worker/client/link/state.h"

void vh_failure_keep(vh_failure *failure, vh_status status)
{
    if (failure->status == VH_OK && status != VH_OK)
        *failure = (vh_failure){status, g_strdup(vh_last_error())};
}

vh_status vh_failure_report(const vh_failure *failure)
{
    return failure->status == VH_OK ? VH_OK : vh_fail(failure->status, "%s", failure->message);
}

void vh_failure_clear(vh_failure *failure)
{
    g_free(failure->message);
    *failure = (vh_failure){0};
}
