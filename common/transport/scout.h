/*
 * A plain TCP connection that goes ahead of ZeroMQ's and reads the listener's greeting.
 *
 * It learns what ZeroMQ does not tell: why a connection failed, and which mechanism the listener
 * wants. It is also a witness. CURVE refuses a wrong key by hanging up, just as a dying server
 * does, but only a dying server hangs up on the scout too.
 */
#pragma once

#include "common/transport/address.h"
#include "common/transport/poller.h"

typedef enum vh_scout_report {
    VH_SCOUT_WAITING,
    VH_SCOUT_PLAIN,
    VH_SCOUT_CURVE,
    VH_SCOUT_LOST, /**< See `trouble`. */
} vh_scout_report;

typedef struct vh_scout {
    vh_poller *poller;
    vh_source source; /**< The owner sets `serve` and `owner`. */
    bool connected;
    char greeting[64];
    size_t received;
    const char *trouble; /**< A constant string. */
} vh_scout;

/** False, with `trouble` set, if it failed at once. */
bool vh_scout_start(vh_scout *scout, const vh_endpoint *endpoint);

/** Never blocks. Gives the same mechanism again for as long as the listener keeps the line. */
vh_scout_report vh_scout_advance(vh_scout *scout);

/** Accepts a scout that is not out. */
void vh_scout_stop(vh_scout *scout);
