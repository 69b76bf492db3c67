#include "tests/support/pair.h"

#include <zmq.h>

#include "common/clock.h"
#include "common/transport/context.h"

int pair_set_up(void **state)
{
    pair *p = *state = g_new0(pair, 1);
    p->folder = make_scratch();
    p->key = g_build_filename(p->folder, "key", NULL);
    return 0;
}

static void free_event(void *event)
{
    vh_message_clear(&((vh_event *)event)->message);
    g_free(event);
}

int pair_tear_down(void **state)
{
    pair *p = *state;
    vh_dialer_free(p->dialer);
    vh_listener_free(p->listener);
    if (p->mock)
        zmq_socket_monitor(p->mock, NULL, 0);
    g_clear_pointer(&p->mock, zmq_close);
    g_clear_pointer(&p->monitor, zmq_close);
    g_queue_clear_full(&p->heard, free_event);
    g_queue_clear_full(&p->dialed, free_event);
    remove_scratch(p->folder);
    g_free(p->key);
    g_free(p->address);
    g_free(p);
    return 0;
}

static void keep(GQueue *queue, vh_event event)
{
    if (event.kind != VH_EVENT_NONE)
        g_queue_push_tail(queue, g_memdup2(&event, sizeof event));
}

void take_turns(pair *p)
{
    if (p->listener)
        keep(&p->heard, vh_listener_wait(p->listener, p->dialed.length ? 0 : 1e-3));
    if (p->dialer)
        keep(&p->dialed, vh_dialer_wait(p->dialer, p->heard.length ? 0 : 1e-3));
}

vh_event expect(pair *p, GQueue *queue, vh_event_kind kind)
{
    for (double end = vh_now() + PATIENCE; queue->length == 0; take_turns(p))
        assert_true(vh_now() < end);
    g_autofree vh_event *event = g_queue_pop_head(queue);
    assert_int_equal(event->kind, kind);
    return *event;
}

void dial(pair *p, const char *address, const char *key)
{
    assert_ok(vh_dialer_open(&address, 1, key, &p->dialer));
}

void listen_as(pair *p, const char *address, const char *host)
{
    assert_ok(vh_listener_open(address, p->key, &p->listener));
    const char *bound = vh_listener_address(p->listener);
    p->address = host ? g_strconcat(host, strrchr(bound, ':'), NULL) : g_strdup(bound);
}

void given_a_connection(pair *p, const char *address, const char *host)
{
    listen_as(p, address, host);
    dial(p, p->address, p->key);
    expect(p, &p->dialed, VH_EVENT_UP);
}

vh_message text_message(const char *text)
{
    return (vh_message){{NULL, (char *)text, strlen(text)}};
}

uint64_t expect_text(pair *p, GQueue *queue, const char *text)
{
    vh_event event = expect(p, queue, VH_EVENT_MESSAGE);
    assert_int_equal(event.message.header.size, strlen(text));
    assert_memory_equal(event.message.header.data, text, strlen(text));
    vh_message_clear(&event.message);
    return event.peer;
}

uint64_t say(pair *p, const char *text)
{
    vh_message message = text_message(text);
    vh_dialer_send(p->dialer, 0, &message);
    return expect_text(p, &p->heard, text);
}

vh_key open_mock(pair *p, int type)
{
    void *context = NULL;
    vh_key key;
    assert_ok(vh_context_get(&context));
    assert_ok(vh_key_load(p->key, true, &key));
    p->mock = zmq_socket(context, type);
    zmq_setsockopt(p->mock, ZMQ_LINGER, &(int){0}, sizeof(int));
    return key;
}

void mock_send(pair *p, vh_control control)
{
    zmq_send(p->mock, &control, sizeof control, ZMQ_SNDMORE);
    zmq_send(p->mock, "", 0, 0);
}

int mock_receive(pair *p, void *data, size_t size)
{
    int got = 0;
    for (double end = vh_now() + PATIENCE; (got = zmq_recv(p->mock, data, size, ZMQ_DONTWAIT)) < 0;
         take_turns(p))
        assert_true(vh_now() < end);
    return got;
}

vh_control mock_receive_control(pair *p)
{
    vh_control control;
    do {
        assert_int_equal(mock_receive(p, &control, sizeof control), sizeof control);
        assert_int_equal(mock_receive(p, NULL, 0), 0);
    } while (control.kind == VH_CONTROL_PROBE);
    return control;
}

void mock_connect(pair *p, const vh_key *key)
{
    zmq_setsockopt(p->mock, ZMQ_PLAIN_PASSWORD, key->password, sizeof key->password);
    g_autofree char *name = g_strconcat("tcp://", p->address, NULL);
    assert_int_equal(zmq_connect(p->mock, name), 0);
}
