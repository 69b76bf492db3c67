/* The gate alone, on a plain TCP connection, with the test in place of ZeroMQ and the clock. */
#include <unistd.h>

#include "common/clock.h"
#include "common/transport/gate.h"
#include "tests/support/testing.h"

#define ROUTE 7

typedef struct {
    vh_gate gate;
    int near, far;
    double now;
} rig;

static int set_up(void **state)
{
    rig *r = *state = g_new0(rig, 1);
    struct sockaddr_in where = {AF_INET, .sin_addr = {g_htonl(INADDR_LOOPBACK)}};
    int door = socket(AF_INET, SOCK_STREAM, 0);
    assert_int_equal(bind(door, (struct sockaddr *)&where, sizeof where), 0);
    assert_int_equal(listen(door, 1), 0);
    getsockname(door, (struct sockaddr *)&where, &(socklen_t){sizeof where});
    r->far = socket(AF_INET, SOCK_STREAM, 0);
    assert_int_equal(connect(r->far, (struct sockaddr *)&where, sizeof where), 0);
    r->near = accept(door, NULL, NULL);
    close(door);
    vh_gate_init(&r->gate);
    r->gate.port = g_ntohs(where.sin_port);
    vh_gate_opened(&r->gate, r->near);
    r->now = vh_now();
    return 0;
}

static int tear_down(void **state)
{
    rig *r = *state;
    vh_gate_clear(&r->gate);
    close(r->near);
    close(r->far);
    g_free(r);
    return 0;
}

static void bring(rig *r, size_t bytes)
{
    static char piece[1 << 15];
    for (size_t done = 0; done < bytes; done += sizeof piece) {
        assert_int_equal(send(r->far, piece, sizeof piece, MSG_NOSIGNAL), sizeof piece);
        assert_int_equal(recv(r->near, piece, sizeof piece, MSG_WAITALL), sizeof piece);
    }
}

static bool is_shut_after(rig *r, double seconds)
{
    vh_gate_sweep(&r->gate, r->now += seconds);
    return recv(r->near, &(char){0}, 1, MSG_DONTWAIT) == 0;
}

static void a_silent_stranger_has_ten_seconds(void **state)
{
    assert_false(is_shut_after(*state, 1));
    assert_true(is_shut_after(*state, 10));
}

static void a_readers_message_must_end(void **state)
{
    rig *r = *state;
    vh_gate_admit(&r->gate, r->near, ROUTE, true);
    bring(r, 2 * VH_READER_MESSAGE_BYTES + 1);
    vh_gate_note_message(&r->gate, r->near, ROUTE);
    assert_false(is_shut_after(r, 100));
    bring(r, 2 * VH_READER_MESSAGE_BYTES + 1);
    assert_true(is_shut_after(r, 1));
}

static void a_descriptor_that_was_reused_is_left_alone(void **state)
{
    rig *r = *state;
    vh_gate_admit(&r->gate, r->near, ROUTE, false);
    vh_gate_cut_off(&r->gate, r->near, ROUTE - 1);
    assert_false(is_shut_after(r, 100));
    r->gate.port++;
    vh_gate_cut_off(&r->gate, r->near, ROUTE);
    assert_false(is_shut_after(r, 100));
}

static void readers_leave_room_for_writers(void **state)
{
    rig *r = *state;
    r->gate.capacity = 4;
    assert_true(vh_gate_has_room(&r->gate, true));
    vh_gate_admit(&r->gate, r->near, ROUTE, true);
    assert_false(vh_gate_has_room(&r->gate, true));
    assert_true(vh_gate_has_room(&r->gate, false));
    r->gate.capacity = 1;
    assert_false(vh_gate_has_room(&r->gate, false));
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_silent_stranger_has_ten_seconds),
        TEST(a_readers_message_must_end),
        TEST(a_descriptor_that_was_reused_is_left_alone),
        TEST(readers_leave_room_for_writers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
