/* One ZeroMQ socket and its monitor, watched by a poller, that carries vh_messages. */
#pragma once

#include "common/transport/address.h"
#include "common/transport/poller.h"

/** Over TCP, ZeroMQ hangs up on a larger frame. A frame of this size goes on in the next. */
#define VH_MAX_FRAME_BYTES (((size_t)4 << 20) + 8)

/** ZeroMQ's number for one of a ROUTER's connections. */
typedef uint32_t vh_route;

typedef struct vh_channel {
    vh_poller *poller;
    vh_source messages, news; /**< The owner sets `serve` and `owner` in both. */
    void *socket, *monitor;
    bool is_router, is_tcp;
} vh_channel;

typedef struct vh_arrival {
    vh_message message;
    bool is_control; /**< The header is for the transport itself. See handshake.h. */
    bool is_stray;   /**< The sender chose its own route, as no dialer does. */
    vh_route route;
    int descriptor; /**< For control messages: that of the TCP connection, or -1. */
} vh_arrival;

/** `events` are ZeroMQ's. Whether or not this succeeds, end with vh_channel_close(). */
VH_NODISCARD vh_status vh_channel_open(vh_channel *channel, int type, int events);

/** Lets sent messages leave for up to `seconds`. vh_channel_close() then waits for that. */
void vh_channel_linger(vh_channel *channel, double seconds);

/** Accepts a closed channel. */
void vh_channel_close(vh_channel *channel);

void vh_channel_set(vh_channel *channel, int option, int value);
void vh_channel_set_secret(vh_channel *channel, int option, const uint8_t *secret);

/** Prepares the socket for TCP, and gives ZeroMQ's name for `endpoint`, to g_free(). */
char *vh_channel_use_tcp(vh_channel *channel, const vh_endpoint *endpoint);

/* A DEALER ignores `route`. False if the connection has ended. */
bool vh_channel_send(vh_channel *channel, vh_route route, const vh_message *message);
bool vh_channel_send_control(vh_channel *channel, vh_route route, const void *data, size_t size);

/** Sends a control message that means nothing. Any thread calls `left` once it is out, or lost. */
bool vh_channel_send_mark(vh_channel *channel, vh_route route, void (*left)(void *), void *context);

/* These two never block, and are false if nothing is there. */
bool vh_channel_receive(vh_channel *channel, vh_arrival *out);
bool vh_channel_receive_news(vh_channel *channel, int *event, int *value);

/** Loopback has no congestion, and pacing, as by BBR, only slows it. */
void vh_stop_pacing_on_loopback(int descriptor);
