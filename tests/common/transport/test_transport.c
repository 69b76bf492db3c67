#include <math.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>
#include <zmq.h>

#include "common/clock.h"
#include "common/transport/context.h"
#include "tests/support/pair.h"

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
    static const size_t sizes[] = {1,
                                   33,
                                   34,
                                   4097,
                                   8191,
                                   8192,
                                   100001,
                                   1 << 20,
                                   VH_MAX_FRAME_BYTES,
                                   VH_MAX_FRAME_BYTES + 1,
                                   2 * VH_MAX_FRAME_BYTES};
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
        pair_set_up(&state);
        given_a_connection(state, kinds[i][0], kinds[i][1]);
        check(state);
        pair_tear_down(&state);
    }
}

static void frames_of_any_size_arrive_whole_and_aligned(void **)
{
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

static void a_burst_that_no_one_reads_is_kept_in_order(void **)
{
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

static void no_message_crosses_into_the_next_connection(void **)
{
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

static void a_listener_hears_when_a_dialer_leaves(void **)
{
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
            take_turns(p);
        kill_peer(pid);
    }
    assert_ok(vh_listener_open(bound, p->key, &p->listener));
    for (double end = vh_now() + PATIENCE; p->heard.length == 0; take_turns(p)) {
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
         strcmp(vh_dialer_trouble(p->dialer, 0), "nothing is listening there") != 0; take_turns(p))
        assert_true(vh_now() < end);
    assert_int_equal(p->dialed.length, 0);
}

static void the_password_and_a_recorded_answer_get_no_message_in(void **state)
{
    pair *p = *state;
    listen_as(p, "127.0.0.1:0", NULL);
    vh_key key = open_mock(p, ZMQ_DEALER);
    mock_connect(p, &key);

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
    mock_send(p, vh_handshake_challenge((vh_key[]){vh_key_within_process()}, &hello, p->address));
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

int main(int count, char **words)
{
    if (count == 4)
        return run_peer(words[1], words[2], words[3]);
    const struct CMUnitTest tests[] = {
        pair_test(frames_of_any_size_arrive_whole_and_aligned),
        pair_test(ipv6_works),
        pair_test(a_burst_that_no_one_reads_is_kept_in_order),
        pair_test(no_message_crosses_into_the_next_connection),
        pair_test(a_listener_hears_when_a_dialer_leaves),
        pair_test(a_listener_hears_when_a_dialer_is_killed),
        pair_test(a_listener_that_keeps_dying_is_never_taken_for_a_refusal),
        pair_test(a_wrong_key_is_refused_on_loopback),
        pair_test(a_wrong_key_is_refused_under_encryption),
        pair_test(a_dialer_never_skips_encryption_off_loopback),
        pair_test(a_dialer_says_that_nothing_listens),
        pair_test(the_password_and_a_recorded_answer_get_no_message_in),
        pair_test(a_listener_without_the_key_is_refused),
        pair_test(a_recorded_challenge_is_refused),
        pair_test(a_challenge_relayed_from_another_port_is_refused),
        pair_test(waking_ends_this_wait_or_the_next),
        pair_test(a_forked_child_leaves_its_parents_connection_alone),
        pair_test(bad_addresses_and_busy_ports_are_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
