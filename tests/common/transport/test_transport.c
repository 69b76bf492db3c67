#include <math.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>
#include <zmq.h>

#include "common/clock.h"
#include "common/transport/context.h"
#include "common/transport/handshake.h"
#include "tests/support/testing.h"

#define PATIENCE 30.0

/* One thread drives both ends. Events that the test has not asked for yet wait in the queues. */
typedef struct pair {
    char *folder, *key, *address;
    vh_listener *listener;
    vh_dialer *dialer;
    GQueue heard, dialed;
    void *mock;
} pair;

static int set_up(void **state)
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

static int tear_down(void **state)
{
    pair *p = *state;
    vh_dialer_free(p->dialer);
    vh_listener_free(p->listener);
    g_clear_pointer(&p->mock, zmq_close);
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

static void turn(pair *p)
{
    if (p->listener)
        keep(&p->heard, vh_listener_wait(p->listener, p->dialed.length ? 0 : 1e-3));
    if (p->dialer)
        keep(&p->dialed, vh_dialer_wait(p->dialer, p->heard.length ? 0 : 1e-3));
}

static vh_event expect(pair *p, GQueue *queue, vh_event_kind kind)
{
    for (double end = vh_now() + PATIENCE; queue->length == 0; turn(p))
        assert_true(vh_now() < end);
    g_autofree vh_event *event = g_queue_pop_head(queue);
    assert_int_equal(event->kind, kind);
    return *event;
}

static void dial(pair *p, const char *address, const char *key)
{
    assert_ok(vh_dialer_open(&address, 1, key, &p->dialer));
}

/* Listens on `address`. `p->address` is then `host` with the port that was picked. */
static void listen_as(pair *p, const char *address, const char *host)
{
    assert_ok(vh_listener_open(address, p->key, &p->listener));
    const char *bound = vh_listener_address(p->listener);
    p->address = host ? g_strconcat(host, strrchr(bound, ':'), NULL) : g_strdup(bound);
}

static void given_a_connection(pair *p, const char *address, const char *host)
{
    listen_as(p, address, host);
    dial(p, p->address, p->key);
    expect(p, &p->dialed, VH_EVENT_UP);
}

static vh_message text_message(const char *text)
{
    return (vh_message){{NULL, (char *)text, strlen(text)}};
}

static uint64_t expect_text(pair *p, GQueue *queue, const char *text)
{
    vh_event event = expect(p, queue, VH_EVENT_MESSAGE);
    assert_int_equal(event.message.header.size, strlen(text));
    assert_memory_equal(event.message.header.data, text, strlen(text));
    vh_message_clear(&event.message);
    return event.peer;
}

static uint64_t say(pair *p, const char *text)
{
    vh_message message = text_message(text);
    vh_dialer_send(p->dialer, 0, &message);
    return expect_text(p, &p->heard, text);
}

static void assert_same_frames(const vh_message *got, const vh_message *want)
{
    assert_int_equal(got->header.size, want->header.size);
    assert_int_equal(vh_message_frame_count(got), vh_message_frame_count(want));
    for (size_t i = 0; i < vh_message_frame_count(got); i++) {
        const vh_span *a = vh_message_frame(got, i), *b = vh_message_frame(want, i);
        assert_int_equal((uintptr_t)a->data % 8, 0);
        assert_int_equal(a->size, b->size);
        assert_int_equal(memcmp(a->data, b->data, a->size), 0);
    }
}

static void check_round_trip(pair *p)
{
    static const size_t sizes[] = {1, 33, 34, 4097, 8191, 8192, 100001, 1 << 20};
    g_auto(vh_message) sent = {0};
    for (size_t i = 0; i < G_N_ELEMENTS(sizes); i++) {
        vh_span whole;
        assert_ok(vh_span_new(sizes[i] + 1, &whole));
        for (size_t j = 0; j < whole.size; j++)
            whole.data[j] = (char)(j * 7 + i);
        vh_message_add_frame(&sent, vh_span_share(&whole, i % 2, sizes[i]));
        vh_span_clear(&whole);
    }
    vh_dialer_send(p->dialer, 0, &sent);
    vh_event there = expect(p, &p->heard, VH_EVENT_MESSAGE);
    vh_listener_send(p->listener, there.peer, &there.message);
    vh_event back = expect(p, &p->dialed, VH_EVENT_MESSAGE);
    assert_same_frames(&there.message, &sent);
    assert_same_frames(&back.message, &sent);
    vh_message_clear(&there.message);
    vh_message_clear(&back.message);
}

/* Runs `check` inside the process, over PLAIN, by host name and over CURVE. */
static void on_each_kind(void (*check)(pair *))
{
    static const char *const kinds[][2] = {
        {"inproc://test"}, {"127.0.0.1:0"}, {"localhost:0"}, {"0.0.0.0:0", "127.0.0.1"}};
    for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++) {
        void *state = NULL;
        set_up(&state);
        given_a_connection(state, kinds[i][0], kinds[i][1]);
        check(state);
        tear_down(&state);
    }
}

static void frames_of_any_size_arrive_whole_and_aligned(void **state)
{
    (void)state;
    on_each_kind(check_round_trip);
}

static void ipv6_works(void **state)
{
    pair *p = *state;
    if (vh_listener_open("[::1]:0", p->key, &p->listener) != VH_OK)
        skip();
    assert_true(g_str_has_prefix(vh_listener_address(p->listener), "[::1]:"));
    dial(p, vh_listener_address(p->listener), p->key);
    expect(p, &p->dialed, VH_EVENT_UP);
    check_round_trip(p);
}

static void check_burst(pair *p)
{
    char text[16];
    for (int i = 0; i < 3000; i++) {
        g_snprintf(text, sizeof text, "%d", i);
        vh_message message = text_message(text);
        vh_dialer_send(p->dialer, 0, &message);
    }
    for (int i = 0; i < 3000; i++) {
        g_snprintf(text, sizeof text, "%d", i);
        expect_text(p, &p->heard, text);
    }
}

static void a_burst_that_no_one_reads_is_kept_in_order(void **state)
{
    (void)state;
    on_each_kind(check_burst);
}

static void check_restart(pair *p)
{
    vh_message last = text_message("last"), lost = text_message("lost");
    g_autofree char *bound = g_strdup(vh_listener_address(p->listener));
    vh_listener_send(p->listener, say(p, "first"), &last);
    g_clear_pointer(&p->listener, vh_listener_free);
    vh_dialer_send(p->dialer, 0, &lost);
    expect_text(p, &p->dialed, "last");
    expect(p, &p->dialed, VH_EVENT_DOWN);
    vh_dialer_send(p->dialer, 0, &lost);

    assert_ok(vh_listener_open(bound, p->key, &p->listener));
    expect(p, &p->dialed, VH_EVENT_UP);
    say(p, "again");
}

static void no_message_crosses_into_the_next_connection(void **state)
{
    (void)state;
    on_each_kind(check_restart);
}

static void check_departure(pair *p)
{
    uint64_t first = say(p, "hello");
    g_clear_pointer(&p->dialer, vh_dialer_free);
    assert_int_equal(expect(p, &p->heard, VH_EVENT_DOWN).peer, first);

    dial(p, p->address, p->key);
    expect(p, &p->dialed, VH_EVENT_UP);
    vh_message stale = text_message("stale"), fresh = text_message("fresh");
    uint64_t second = say(p, "hello");
    assert_int_not_equal(second, first);
    vh_listener_send(p->listener, first, &stale);
    vh_listener_send(p->listener, second, &fresh);
    expect_text(p, &p->dialed, "fresh");
}

static void a_listener_hears_when_a_dialer_leaves(void **state)
{
    (void)state;
    on_each_kind(check_departure);
}

/* This program again, as a peer to kill. */
static int run_peer(const char *role, const char *address, const char *key)
{
    vh_listener *listener = NULL;
    vh_dialer *dialer = NULL;
    alarm(PATIENCE);
    if (strcmp(role, "listen") == 0 && vh_listener_open(address, key, &listener) == VH_OK)
        for (;;)
            vh_listener_wait(listener, INFINITY);
    vh_message message = text_message("here");
    if (strcmp(role, "dial") == 0 && vh_dialer_open(&address, 1, key, &dialer) == VH_OK)
        for (;;)
            if (vh_dialer_wait(dialer, INFINITY).kind == VH_EVENT_UP)
                vh_dialer_send(dialer, 0, &message);
    return 1;
}

static GPid start_peer(pair *p, const char *role, const char *address)
{
    const char *words[] = {"/proc/self/exe", role, address, p->key, NULL};
    GPid pid = 0;
    assert_true(g_spawn_async(NULL, (char **)words, NULL, G_SPAWN_DO_NOT_REAP_CHILD, NULL, NULL,
                              &pid, NULL));
    return pid;
}

static void kill_peer(GPid pid)
{
    kill(pid, SIGKILL);
    waitpid(pid, NULL, 0);
}

static void a_listener_hears_when_a_dialer_is_killed(void **state)
{
    pair *p = *state;
    listen_as(p, "127.0.0.1:0", NULL);
    for (int i = 0; i < 3; i++) {
        GPid pid = start_peer(p, "dial", p->address);
        uint64_t peer = expect_text(p, &p->heard, "here");
        kill_peer(pid);
        assert_int_equal(expect(p, &p->heard, VH_EVENT_DOWN).peer, peer);
    }
}

static void a_listener_that_keeps_dying_is_never_taken_for_a_refusal(void **state)
{
    pair *p = *state;
    listen_as(p, "0.0.0.0:0", "127.0.0.1");
    g_autofree char *bound = g_strdup(vh_listener_address(p->listener));
    g_clear_pointer(&p->listener, vh_listener_free);
    dial(p, p->address, p->key);
    for (int life = 0; life < 20; life++) {
        GPid pid = start_peer(p, "listen", bound);
        for (double end = vh_now() + life * 0.004; vh_now() < end;)
            turn(p);
        kill_peer(pid);
    }
    assert_ok(vh_listener_open(bound, p->key, &p->listener));
    for (double end = vh_now() + PATIENCE; p->heard.length == 0; turn(p)) {
        vh_message message = text_message("alive");
        vh_dialer_send(p->dialer, 0, &message);
        assert_true(vh_now() < end);
    }
    for (GList *each = p->dialed.head; each; each = each->next)
        assert_int_not_equal(((vh_event *)each->data)->kind, VH_EVENT_REFUSED);
}

static void check_wrong_key(pair *p, const char *address)
{
    g_autofree char *other = g_build_filename(p->folder, "other", NULL);
    vh_key unused;
    listen_as(p, address, "127.0.0.1");
    assert_ok(vh_key_load(other, true, &unused));
    dial(p, p->address, other);
    expect(p, &p->dialed, VH_EVENT_REFUSED);
    assert_non_null(strstr(vh_dialer_trouble(p->dialer, 0), other));
    assert_int_equal(p->heard.length, 0);
}

static void a_wrong_key_is_refused_on_loopback(void **state)
{
    check_wrong_key(*state, "127.0.0.1:0");
}

static void a_wrong_key_is_refused_under_encryption(void **state)
{
    check_wrong_key(*state, "0.0.0.0:0");
}

static void a_dialer_never_skips_encryption_off_loopback(void **state)
{
    pair *p = *state;
    listen_as(p, "127.0.0.1:0", "0.0.0.0"); /* Reaches this host, but is no loopback address. */
    dial(p, p->address, p->key);
    expect(p, &p->dialed, VH_EVENT_REFUSED);
    assert_non_null(strstr(vh_dialer_trouble(p->dialer, 0), "does not encrypt"));
}

static void a_dialer_says_that_nothing_listens(void **state)
{
    pair *p = *state;
    listen_as(p, "127.0.0.1:0", NULL);
    g_clear_pointer(&p->listener, vh_listener_free);
    dial(p, p->address, p->key);
    for (double end = vh_now() + PATIENCE;
         strcmp(vh_dialer_trouble(p->dialer, 0), "nothing is listening there") != 0; turn(p))
        assert_true(vh_now() < end);
    assert_int_equal(p->dialed.length, 0);
}

/* A bare ZeroMQ socket, to play a peer that does not follow the rules. */
static vh_key open_mock(pair *p, int type)
{
    void *context = NULL;
    vh_key key;
    assert_ok(vh_context_get(&context));
    assert_ok(vh_key_load(p->key, true, &key));
    p->mock = zmq_socket(context, type);
    zmq_setsockopt(p->mock, ZMQ_LINGER, &(int){0}, sizeof(int));
    return key;
}

static void mock_send(pair *p, vh_control control)
{
    zmq_send(p->mock, &control, sizeof control, ZMQ_SNDMORE);
    zmq_send(p->mock, "", 0, 0);
}

static int mock_receive(pair *p, void *data, size_t size)
{
    int got = 0;
    for (double end = vh_now() + PATIENCE; (got = zmq_recv(p->mock, data, size, ZMQ_DONTWAIT)) < 0;
         turn(p))
        assert_true(vh_now() < end);
    return got;
}

static vh_control mock_receive_control(pair *p)
{
    vh_control control;
    do {
        assert_int_equal(mock_receive(p, &control, sizeof control), sizeof control);
        assert_int_equal(mock_receive(p, NULL, 0), 0);
    } while (control.kind == VH_CONTROL_PROBE);
    return control;
}

static void the_password_and_a_recorded_answer_get_no_message_in(void **state)
{
    pair *p = *state;
    listen_as(p, "127.0.0.1:0", NULL);
    vh_key key = open_mock(p, ZMQ_DEALER);
    zmq_setsockopt(p->mock, ZMQ_PLAIN_PASSWORD, key.password, sizeof key.password);
    g_autofree char *name = g_strconcat("tcp://", p->address, NULL);
    assert_int_equal(zmq_connect(p->mock, name), 0);

    vh_control hello = vh_handshake_hello();
    vh_control recorded = vh_handshake_challenge(&key, &hello, p->address);
    zmq_send(p->mock, "early", 5, 0);
    mock_send(p, hello);
    mock_receive_control(p);
    mock_send(p, vh_handshake_answer(&key, &recorded));
    zmq_send(p->mock, "replayed", 8, 0);

    mock_send(p, hello);
    vh_control challenge = mock_receive_control(p);
    mock_send(p, vh_handshake_answer(&key, &challenge));
    zmq_send(p->mock, "proven", 6, 0);
    expect_text(p, &p->heard, "proven");
}

/* Lets the dialer reach a mock listener, and leaves the mock about to reply to its hello. */
static vh_control given_a_mock_listener(pair *p, vh_key *key)
{
    *key = open_mock(p, ZMQ_ROUTER);
    zmq_setsockopt(p->mock, ZMQ_PLAIN_SERVER, &(int){1}, sizeof(int));
    vh_context_guard(p->mock, key->password);
    assert_int_equal(zmq_bind(p->mock, "tcp://127.0.0.1:*"), 0);
    char bound[64], id[8];
    zmq_getsockopt(p->mock, ZMQ_LAST_ENDPOINT, bound, &(size_t){sizeof bound});
    p->address = g_strdup(bound + strlen("tcp://"));
    dial(p, p->address, p->key);
    int size = mock_receive(p, id, sizeof id);
    vh_control hello = mock_receive_control(p);
    zmq_send(p->mock, id, size, ZMQ_SNDMORE);
    return hello;
}

static void a_listener_without_the_key_is_refused(void **state)
{
    pair *p = *state;
    vh_key key;
    vh_control hello = given_a_mock_listener(p, &key);
    mock_send(p, vh_handshake_challenge(&(vh_key){0}, &hello, p->address));
    expect(p, &p->dialed, VH_EVENT_REFUSED);
}

static void a_recorded_challenge_is_refused(void **state)
{
    pair *p = *state;
    vh_key key;
    given_a_mock_listener(p, &key);
    vh_control earlier = vh_handshake_hello();
    mock_send(p, vh_handshake_challenge(&key, &earlier, p->address));
    expect(p, &p->dialed, VH_EVENT_REFUSED);
}

static void a_challenge_relayed_from_another_port_is_refused(void **state)
{
    pair *p = *state;
    vh_key key;
    vh_control hello = given_a_mock_listener(p, &key);
    mock_send(p, vh_handshake_challenge(&key, &hello, "127.0.0.1:1"));
    expect(p, &p->dialed, VH_EVENT_REFUSED);
    assert_non_null(strstr(vh_dialer_trouble(p->dialer, 0), "forwarded port"));
}

static void *wake_listener(void *listener)
{
    g_usleep(20000);
    vh_listener_wake(listener);
    return NULL;
}

static void waking_ends_this_wait_or_the_next(void **state)
{
    pair *p = *state;
    listen_as(p, "inproc://wake", NULL);
    for (int i = 0; i < 3; i++) {
        vh_listener_wake(p->listener);
        assert_int_equal(vh_listener_wait(p->listener, INFINITY).kind, VH_EVENT_NONE);
        GThread *waker = g_thread_new(NULL, wake_listener, p->listener);
        assert_int_equal(vh_listener_wait(p->listener, INFINITY).kind, VH_EVENT_NONE);
        g_thread_join(waker);
    }
}

static void a_forked_child_leaves_its_parents_connection_alone(void **state)
{
    pair *p = *state;
    given_a_connection(p, "127.0.0.1:0", NULL);
    uint64_t peer = say(p, "before");
    pid_t child = fork();
    if (child == 0) {
        vh_message message = text_message("from the child");
        vh_dialer_send(p->dialer, 0, &message);
        vh_dialer_free(p->dialer);
        vh_listener_free(p->listener);
        _exit(0);
    }
    int status = -1;
    waitpid(child, &status, 0);
    assert_int_equal(status, 0);
    assert_int_equal(say(p, "after"), peer);
}

static void bad_addresses_and_busy_ports_are_named(void **state)
{
    pair *p = *state;
    vh_listener *second = NULL;
    listen_as(p, "127.0.0.1:0", NULL);
    assert_fails(vh_listener_open(p->address, p->key, &second), VH_BUSY, "port is in use");
    static const char *const bad[] = {"", "host", ":1", "h:", "h:65536", "::1:80", "a b:1", "h:-1"};
    for (size_t i = 0; i < G_N_ELEMENTS(bad); i++) {
        assert_fails(vh_listener_open(bad[i], p->key, &second), VH_INVALID_ARGUMENT, bad[i]);
        assert_fails(vh_dialer_open(&bad[i], 1, p->key, &p->dialer), VH_INVALID_ARGUMENT, bad[i]);
    }
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(int count, char **words)
{
    if (count == 4)
        return run_peer(words[1], words[2], words[3]);
    const struct CMUnitTest tests[] = {
        TEST(frames_of_any_size_arrive_whole_and_aligned),
        TEST(ipv6_works),
        TEST(a_burst_that_no_one_reads_is_kept_in_order),
        TEST(no_message_crosses_into_the_next_connection),
        TEST(a_listener_hears_when_a_dialer_leaves),
        TEST(a_listener_hears_when_a_dialer_is_killed),
        TEST(a_listener_that_keeps_dying_is_never_taken_for_a_refusal),
        TEST(a_wrong_key_is_refused_on_loopback),
        TEST(a_wrong_key_is_refused_under_encryption),
        TEST(a_dialer_never_skips_encryption_off_loopback),
        TEST(a_dialer_says_that_nothing_listens),
        TEST(the_password_and_a_recorded_answer_get_no_message_in),
        TEST(a_listener_without_the_key_is_refused),
        TEST(a_recorded_challenge_is_refused),
        TEST(a_challenge_relayed_from_another_port_is_refused),
        TEST(waking_ends_this_wait_or_the_next),
        TEST(a_forked_child_leaves_its_parents_connection_alone),
        TEST(bad_addresses_and_busy_ports_are_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
