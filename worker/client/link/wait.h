/* Waiting on the servers, with the deadline and the caller's interruptions. */
#pragma once

#include "worker/client/link/state.h"

/** Handles replies until `ready(context)`, or until a busy channel fails or falls silent. */
VH_NODISCARD vh_status vh_client_wait(vh_client *client, bool (*ready)(const void *),
                                      const void *context);

/** Likewise, but gives up at the time `until` with VH_TIMED_OUT, and lets other threads in. */
VH_NODISCARD vh_status vh_client_wait_idly(vh_client *client, bool (*ready)(const void *),
                                           const void *context, double until);

/** One of a series of waits that began at the time `since`. It gives up at `until`, likewise. */
VH_NODISCARD vh_status vh_client_wait_more(vh_client *client, bool (*ready)(const void *),
                                           const void *context, double since, double until);

/** Handles answers for as long as the line needs that, and no other thread wants the turn. */
void vh_client_attend(vh_client *client);

/** Handles what has arrived, without waiting. */
void vh_client_catch_up(vh_client *client);

/** Paces the attempts at something that restarts and other clients can abort. */
typedef struct vh_retry {
    vh_client *client;
    int attempts;
    double first_failure;
} vh_retry;

/** Counts a failed attempt. Gives true, and the seconds to pause first, until the timeout. */
bool vh_retry_allows(vh_retry *retry, double *pause);

/** After VH_ABORTED, pauses and gives true, until the timeout. It may change `*status`. */
bool vh_retry_again(vh_retry *retry, vh_status *status);
