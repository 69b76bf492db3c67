/* A listener and a dialer, or a mock of either, for tests of the transport. */
#pragma once

#include "common/transport/handshake.h"
#include "tests/support/testing.h"

#define PATIENCE 30.0

/* One thread drives both ends. Events that the test has not asked for yet wait in the queues. */
typedef struct pair {
    char *folder, *key, *address;
    vh_listener *listener;
    vh_dialer *dialer;
    GQueue heard, dialed;
    void *mock, *monitor;
} pair;

#define pair_test(name) cmocka_unit_test_setup_teardown(name, pair_set_up, pair_tear_down)
int pair_set_up(void **state);
int pair_tear_down(void **state);
void take_turns(pair *p);
vh_event expect(pair *p, GQueue *queue, vh_event_kind kind);
void dial(pair *p, const char *address, const char *key);

/** Listens on `address`. `p->address` is then `host` with the port that was picked. */
void listen_as(pair *p, const char *address, const char *host);
void given_a_connection(pair *p, const char *address, const char *host);
vh_message text_message(const char *text);
uint64_t expect_text(pair *p, GQueue *queue, const char *text);
uint64_t say(pair *p, const char *text);

/** A bare ZeroMQ socket, to play a peer that does not follow the rules. */
vh_key open_mock(pair *p, int type);
void mock_send(pair *p, vh_control control);
int mock_receive(pair *p, void *data, size_t size);
vh_control mock_receive_control(pair *p);

/** Passes ZeroMQ's handshake with a listener on loopback, but not yet ours. */
void mock_connect(pair *p, const vh_key *key);
