/* A dialer's line to one address: finds it, proves the key, and starts over when it breaks. */
#pragma once

#include "common/transport/handshake.h"
#include "common/transport/scout.h"

typedef enum vh_link_state {
    VH_LINK_RESTING,   /**< Until the next attempt. */
    VH_LINK_RESOLVING, /**< The host's name. */
    VH_LINK_SCOUTING,  /**< One endpoint after another. */
    VH_LINK_PROVING,   /**< ZeroMQ's handshake, then ours. */
    VH_LINK_DOUBTING,  /**< The listener hung up. If the scout stays connected, it meant to. */
    VH_LINK_PROVEN,    /**< Until the listener says that it has room. */
    VH_LINK_UP,
} vh_link_state;

typedef struct vh_link {
    vh_poller *poller;
    uint64_t peer;
    vh_key key;           /**< The one that it shows. */
    const char *key_path; /**< Read again when that is refused, since keys are rotated. */
    vh_reader_key first_refused;
    size_t keys_tried; /**< Since the last that worked. */
    bool may_skip_encryption;

    char *inproc; /**< The address, if it is of that kind. Otherwise: */
    vh_address address;
    vh_lookup *lookup;
    double looked_up;
    size_t endpoint;

    vh_link_state state;
    double deadline; /**< Of this state. */
    double down_since;
    unsigned hang_ups; /**< In a row, by a listener that stayed alive. */
    char *trouble;

    vh_scout scout;
    vh_channel channel;
    bool encrypted;
    vh_control hello;
} vh_link;

/** The caller has set `poller` and `peer`. Even after a failure, end with vh_link_clear(). */
VH_NODISCARD vh_status vh_link_init(vh_link *link, const char *address);

/** Goes on if the deadline has passed, and sets the poller's alarm. */
void vh_link_tick(vh_link *link, double now);

VH_NODISCARD vh_status vh_link_redirect(vh_link *link, const char *address);

/** Starts to close, so that many links can wait for their last messages at once. */
void vh_link_say_goodbye(vh_link *link);
void vh_link_clear(vh_link *link);
