/*
 * What a listener has sent to one peer and ZeroMQ still holds. While that is much, the peer's
 * messages are kept back, so a peer that does not read its answers gets no more of them.
 */
#pragma once

#include "common/transport/channel.h"

typedef struct vh_backlog {
    uint64_t sent, marked;  /**< Bytes so far, and as of the last message that reports leaving. */
    _Atomic uint64_t *left; /**< Counted, since ZeroMQ's thread sets it. */
    GQueue kept;            /**< Of vh_message. */
    size_t kept_bytes;
} vh_backlog;

void vh_backlog_init(vh_backlog *backlog);
void vh_backlog_clear(vh_backlog *backlog);

/** Like vh_channel_send(). */
bool vh_backlog_send(vh_backlog *backlog, vh_channel *channel, vh_route route,
                     const vh_message *message);

/** Takes over a message from the peer, and gives true, if it must wait. */
bool vh_backlog_keeps(vh_backlog *backlog, vh_message message);

/** Gives the oldest message that waits, if it need wait no longer. */
bool vh_backlog_release(vh_backlog *backlog, vh_message *out);
