/*
 * The transport's own messages. Each connection starts with four:
 *
 *     dialer    HELLO      its nonce
 *     listener  CHALLENGE  both nonces, the endpoint that it is bound to, and its signature of them
 *     dialer    ANSWER     its proof of the same, by the full or the read-only key
 *     listener  WELCOME    or NO_ROOM, or NO_READERS
 *
 * The nonces make a recording useless. The endpoint keeps an impostor on one port from passing the
 * challenge of a true listener on another.
 */
#pragma once

#include "common/transport/channel.h"
#include "common/transport/key.h"

typedef enum vh_control_kind {
    VH_CONTROL_INVALID,
    VH_CONTROL_HELLO,
    VH_CONTROL_CHALLENGE,
    VH_CONTROL_ANSWER,
    VH_CONTROL_WELCOME,
    VH_CONTROL_NO_ROOM,
    VH_CONTROL_NO_READERS,
    VH_CONTROL_PROBE,   /**< Means nothing. Sending it tells a listener if the peer is there. */
    VH_CONTROL_GOODBYE, /**< From a dialer that is being freed. */
} vh_control_kind;

/** What both sides prove. */
typedef struct vh_transcript {
    uint8_t dialer_nonce[32], listener_nonce[32];
    char endpoint[80];
} vh_transcript;

/** Only bytes, so it is sent as it is. */
typedef struct vh_control {
    uint8_t kind;
    vh_transcript transcript;
    uint8_t proof[64];
} vh_control;

/** The control message in `arrival`, or one of kind VH_CONTROL_INVALID. */
vh_control vh_control_read(const vh_arrival *arrival);
bool vh_control_send(vh_channel *channel, vh_route route, vh_control control);

vh_control vh_handshake_hello(void);
vh_control vh_handshake_challenge(const vh_key *key, const vh_control *hello, const char *endpoint);
vh_control vh_handshake_answer(const vh_key *key, const vh_control *challenge);

/* Whether the second message is a key holder's reply to the first. */
bool vh_handshake_check_challenge(const vh_key *key, const vh_control *hello,
                                  const vh_control *challenge);
bool vh_handshake_check_answer(const vh_key *key, const vh_control *challenge,
                               const vh_control *answer, bool *read_only);
