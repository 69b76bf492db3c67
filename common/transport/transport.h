/*
 * Authenticated connections over ZeroMQ, for servers and workers alike.
 *
 * Within one connection, messages arrive whole, once and in order. When it ends, some of the last
 * may be lost, both sides are told, and none crosses into the next connection. No message comes
 * from a peer that has not proved that it holds the key. Sends never block, but a listener
 * keeps back the messages of a peer that is slow to read its answers. Received frames are aligned
 * to 8 bytes.
 *
 * An address is "HOST:PORT", or "inproc://NAME", which needs no key. Use a listener or dialer from
 * one thread at a time, except to wake it.
 */
#pragma once

#include <stdint.h>

#include "common/message.h"

typedef enum vh_event_kind {
    VH_EVENT_NONE,    /**< The time ran out, or someone woke the waiter, or a signal came. */
    VH_EVENT_MESSAGE, /**< The caller owns `message`. */
    VH_EVENT_UP,      /**< Dialers only: there is a new connection to `peer`. */
    VH_EVENT_DOWN,    /**< The connection ended. A dialer keeps trying. */
    VH_EVENT_REFUSED, /**< Dialers only: see vh_dialer_trouble(). It keeps trying, slowly. */
} vh_event_kind;

typedef struct vh_event {
    vh_event_kind kind;
    uint64_t peer; /**< A dialer's address by index, or a listener's connection, never reused. */
    vh_message message;
} vh_event;

typedef struct vh_listener vh_listener;

/** Set in a listener's `peer` if that has proved only the read-only key. */
#define VH_READ_ONLY_PEER ((uint64_t)1 << 63)

/** A NULL `key_file` is the default key. @retval VH_BUSY The port is in use. */
VH_NODISCARD vh_status vh_listener_open(const char *address, const char *key_file,
                                        vh_listener **out);

/** Gives messages already sent a moment to leave. */
void vh_listener_free(vh_listener *listener);

/**
 * Lets in holders of the read-only key too. Gives 32 bytes that every holder of the full key has
 * and they lack, valid as long as the listener.
 */
const uint8_t *vh_listener_admit_readers(vh_listener *listener);

/** The address as given, with the port that was picked. */
const char *vh_listener_address(const vh_listener *listener);

/** Waits up to `seconds`, which may be 0 or INFINITY. It polls briefly before it sleeps. */
vh_event vh_listener_wait(vh_listener *listener, double seconds);

/** Ends the current wait, or else the next. Safe from any thread, and from a signal handler. */
void vh_listener_wake(vh_listener *listener);

/** Borrows `message`, and takes counts on its buffers. Dropped if the connection has ended. */
void vh_listener_send(vh_listener *listener, uint64_t peer, const vh_message *message);

typedef struct vh_dialer vh_dialer;

/** Starts to connect to each address. Fails at once on a malformed address or an unusable key. */
VH_NODISCARD vh_status vh_dialer_open(const char *const *addresses, size_t count,
                                      const char *key_file, vh_dialer **out);
void vh_dialer_free(vh_dialer *dialer);

/* As for a listener. */
vh_event vh_dialer_wait(vh_dialer *dialer, double seconds);
void vh_dialer_wake(vh_dialer *dialer);
void vh_dialer_send(vh_dialer *dialer, size_t peer, const vh_message *message);

/** Ends any connection to `peer`, and dials `address` for it from now on. Not for inproc. */
VH_NODISCARD vh_status vh_dialer_redirect(vh_dialer *dialer, size_t peer, const char *address);

/** Why there is no connection to `peer`, such as "nothing is listening there", for errors. */
const char *vh_dialer_trouble(const vh_dialer *dialer, size_t peer);
