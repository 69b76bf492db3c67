/* Peers that bring too much, read too little, or hold the lesser key. */
#include <zmq.h>

#include "common/clock.h"
#include "common/transport/context.h"
#include "common/transport/gate.h"
#include "tests/support/pair.h"
#include "varhold/key.h"

#define MIB ((size_t)1 << 20)

static char filler[8 * MIB];

static vh_key given_a_mock_dialer(pair *p, bool read_only)
{
    listen_as(p, "127.0.0.1:0", NULL);
    vh_listener_admit_readers(p->listener);
    vh_key key = open_mock(p, ZMQ_DEALER);
    key.read_only = read_only;
    zmq_setsockopt(p->mock, ZMQ_SNDHWM, &(int){0}, sizeof(int));
    zmq_setsockopt(p->mock, ZMQ_RCVHWM, &(int){1}, sizeof(int));
    g_autofree char *ends = g_strconcat("inproc://", p->folder, NULL);
    assert_int_equal(zmq_socket_monitor(p->mock, ends, ZMQ_EVENT_DISCONNECTED), 0);
    void *context = NULL;
    assert_ok(vh_context_get(&context));
    p->monitor = zmq_socket(context, ZMQ_PAIR);
    assert_int_equal(zmq_connect(p->monitor, ends), 0);
    mock_connect(p, &key);
    return key;
}

static uint64_t given_an_admitted_mock(pair *p, bool read_only)
{
    vh_key key = given_a_mock_dialer(p, read_only);
    mock_send(p, vh_handshake_hello());
    vh_control challenge = mock_receive_control(p);
    mock_send(p, vh_handshake_answer(&key, &challenge));
    assert_int_equal(mock_receive_control(p).kind, VH_CONTROL_WELCOME);
    zmq_send(p->mock, "here", 4, 0);
    return expect_text(p, &p->heard, "here");
}

static void mock_send_frames(pair *p, size_t count, size_t size)
{
    for (size_t i = 0; i < count; i++)
        assert_true(zmq_send_const(p->mock, filler, size, i + 1 < count ? ZMQ_SNDMORE : 0) >= 0);
}

/* The mock is cut off, and nothing of it gets in. */
static void assert_cut_off(pair *p)
{
    for (double end = vh_now() + PATIENCE; zmq_recv(p->monitor, NULL, 0, ZMQ_DONTWAIT) < 0;
         take_turns(p))
        assert_true(vh_now() < end);

    if (p->heard.length > 0)
        expect(p, &p->heard, VH_EVENT_DOWN);
}

static void a_frame_past_the_limit_ends_its_connection(void **state)
{
    pair *p = *state;
    given_an_admitted_mock(p, false);
    mock_send_frames(p, 1, sizeof filler);
    assert_cut_off(p);
}

static void the_password_alone_buys_only_a_few_bytes(void **state)
{
    pair *p = *state;
    given_a_mock_dialer(p, false);
    double start = vh_now();
    mock_send_frames(p, 2, MIB);
    assert_cut_off(p);
    assert_true(vh_now() - start < 9); /* It was the bytes, and not the time. */
}

static void a_reader_may_not_send_a_huge_message(void **state)
{
    pair *p = *state;
    assert_true(given_an_admitted_mock(p, true) & VH_READ_ONLY_PEER);
    mock_send_frames(p, VH_READER_MESSAGE_BYTES / MIB + 1, MIB);
    assert_cut_off(p);
}

static void a_writer_may(void **state)
{
    pair *p = *state;
    assert_false(given_an_admitted_mock(p, false) & VH_READ_ONLY_PEER);
    mock_send_frames(p, VH_READER_MESSAGE_BYTES / MIB + 1, MIB);
    vh_event event = expect(p, &p->heard, VH_EVENT_MESSAGE);
    assert_int_equal(vh_message_bytes(&event.message), VH_READER_MESSAGE_BYTES + MIB);
    vh_message_clear(&event.message);
}

/* Answers what has come with 2 MiB each, and gives how many those were. */
static int answer_all(pair *p)
{
    g_auto(vh_message) answer = {0};
    assert_ok(vh_span_new(2 * MIB, &answer.header));
    int count = 0;
    for (vh_event event; (event = vh_listener_wait(p->listener, 0.02)).kind; count++) {
        assert_int_equal(event.kind, VH_EVENT_MESSAGE);
        vh_message_clear(&event.message);
        vh_listener_send(p->listener, event.peer, &answer);
    }
    return count;
}

static void a_peer_that_does_not_read_gets_no_more_answers_until_it_does(void **state)
{
    pair *p = *state;
    const int asked = 150;
    given_an_admitted_mock(p, false);
    for (int i = 0; i < asked; i++)
        zmq_send(p->mock, "ask", 3, 0);
    int answered = 0, received = 0;
    for (int round = 0; round < 10 || answered < 32; round++)
        answered += answer_all(p);
    assert_in_range(answered, 32, 60);

    dial(p, p->address, p->key);
    expect(p, &p->dialed, VH_EVENT_UP);
    say(p, "others are served meanwhile");

    for (double end = vh_now() + PATIENCE; received < asked; answered += answer_all(p)) {
        for (int size; (size = zmq_recv(p->mock, NULL, 0, ZMQ_DONTWAIT)) >= 0 ||
                       zmq_poll(&(zmq_pollitem_t){p->mock, .events = ZMQ_POLLIN}, 1, 5) > 0;)
            received += size == 2 * MIB;
        assert_true(vh_now() < end);
    }
    assert_int_equal(answered, asked);
}

static char *given_a_read_only_key(const pair *p)
{
    char *path = g_build_filename(p->folder, "reader", NULL);
    vh_key_text text;
    assert_ok(vh_key_share(p->key, true, &text));
    assert_ok(vh_key_take(path, text.text));
    return path;
}

static void a_reader_gets_in_only_where_it_is_wanted(void **state)
{
    pair *p = *state;
    listen_as(p, "0.0.0.0:0", "127.0.0.1");
    g_autofree char *reader = given_a_read_only_key(p);
    dial(p, p->address, reader);
    expect(p, &p->dialed, VH_EVENT_REFUSED);
    assert_non_null(strstr(vh_dialer_trouble(p->dialer, 0), "needs the full key"));

    vh_listener_admit_readers(p->listener);
    g_clear_pointer(&p->dialer, vh_dialer_free);
    dial(p, p->address, reader);
    expect(p, &p->dialed, VH_EVENT_UP);
    assert_true(say(p, "hello") & VH_READ_ONLY_PEER);
}

static void a_reader_can_pass_for_neither_a_writer_nor_a_listener(void **state)
{
    pair *p = *state;
    vh_key full, lesser;
    assert_ok(vh_key_load(p->key, true, &full));
    g_autofree char *reader = given_a_read_only_key(p);
    assert_fails(vh_key_load(reader, true, &lesser), VH_DENIED, "serving needs the full key");
    assert_ok(vh_key_load(reader, false, &lesser));

    vh_control hello = vh_handshake_hello();
    vh_control forged = vh_handshake_challenge(&lesser, &hello, "");
    vh_control challenge = vh_handshake_challenge(&full, &hello, "");
    assert_false(vh_handshake_check_challenge(&lesser, &hello, &forged));
    assert_true(vh_handshake_check_challenge(&lesser, &hello, &challenge));

    lesser.read_only = false;
    vh_control boast = vh_handshake_answer(&lesser, &challenge);
    assert_false(vh_handshake_check_answer(&full, &challenge, &boast, &(bool){0}));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        pair_test(a_frame_past_the_limit_ends_its_connection),
        pair_test(the_password_alone_buys_only_a_few_bytes),
        pair_test(a_reader_may_not_send_a_huge_message),
        pair_test(a_writer_may),
        pair_test(a_peer_that_does_not_read_gets_no_more_answers_until_it_does),
        pair_test(a_reader_gets_in_only_where_it_is_wanted),
        pair_test(a_reader_can_pass_for_neither_a_writer_nor_a_listener),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
