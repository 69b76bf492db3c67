/* Waiting on the servers, with the deadline and the caller's interruptions. */
#pragma once

#include "worker/client/link/state.h"

/** Handles replies until `ready(context)`, or until a busy channel fails or falls silent. */
VH_NODISCARD vh_status vh_client_wait(vh_client *client, bool (*ready)(const void *),
                                      const void *context);

/** Likewise, but gives up at the time `until` with VH_TIMED_OUT, and lets other threads in. */
VH_NODISCARD vh_status vh_client_wait_idly(vh_client *client, bool (*ready)(const void *),
                                           const void *context, double until);

/** Handles what has arrived, without waiting. */
void vh_client_catch_up(vh_client *client);

/** Paces the attempts at something that restarts and other clients can abort. */
typedef struct vh_retry {
    vh_client *client;
    int attempts;
    double first_failure;
} vh_retry;

/** After VH_ABORTED, pauses and gives true, until the timeout. It may change `*status`. */
bool vh_retry_again(vh_retry *retry, vh_status *status);
