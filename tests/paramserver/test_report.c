/* The counts behind status, and the endpoint of a server that is not serving. */
#include "tests/support/testing.h"

#include <stdio.h>
#include <unistd.h>

#include "common/transport/address.h"
#include "paramserver/engine/tally.h"
#include "varhold/server.h"

static void staleness_counts_only_the_writes_of_others(void **)
{
    vh_tally tally = {0};
    vh_client_tally slow = {0}, fast = {0};
    vh_tally_read(&tally, &slow);
    for (int i = 0; i < 3; i++) {
        vh_tally_read(&tally, &fast);
        vh_tally_write(&tally, &fast, 10);
    }
    vh_tally_write(&tally, &slow, 10);
    vh_tally_write(&tally, &slow, 10);
    assert_int_equal(slow.staleness, 3);
    assert_int_equal(fast.staleness, 0);
}

static void a_commit_confirms_only_what_came_before_it_began(void **)
{
    vh_tally tally = {0};
    vh_client_tally client = {0};
    vh_tally_write(&tally, &client, 100);
    vh_tally_commit_began(&tally, 1);
    vh_tally_write(&tally, &client, 7);
    vh_tally_commit_ended(&tally, false, 2);
    assert_int_equal(tally.stored_bytes, 0);
    vh_tally_commit_ended(&tally, true, 101);
    assert_int_equal(tally.applied_bytes - tally.stored_bytes, 7);
    assert_int_equal(tally.commit_buckets[VH_COMMIT_BUCKETS - 1], 1);
}

static void assert_answer(const char *site, const char *path, const char *code, const char *ending)
{
    vh_address address;
    vh_endpoints found;
    assert_ok(vh_address_parse(site, false, &address));
    vh_address_resolve(&address, &found);
    int line = socket(AF_INET, SOCK_STREAM, 0);
    assert_int_equal(connect(line, (void *)&found.items[0].socket, found.items[0].size), 0);
    dprintf(line, "GET %s HTTP/1.0\r\n\r\n", path);
    char answer[4096] = "";
    assert_true(recv(line, answer, sizeof answer - 1, MSG_WAITALL) > 0);
    close(line);
    assert_memory_equal(answer + strlen("HTTP/1.1 "), code, strlen(code));
    assert_true(g_str_has_suffix(answer, ending));
}

static void until_it_serves_a_server_is_alive_and_not_ready(void **)
{
    char *dir = make_scratch();
    vh_server *server;
    vh_server_options options = {sizeof options, "inproc://not-ready", .metrics = "0"};
    assert_ok(vh_server_open(dir, &options, &server));
    const char *site = vh_server_metrics_address(server);
    assert_answer(site, "/healthz", "200", "alive\n");
    assert_answer(site, "/readyz", "503", "not serving\n");
    assert_answer(site, "/metrics", "200", "varhold_ready 0\n");
    vh_server_free(server);
    remove_scratch(dir);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(staleness_counts_only_the_writes_of_others),
        cmocka_unit_test(a_commit_confirms_only_what_came_before_it_began),
        cmocka_unit_test(until_it_serves_a_server_is_alive_and_not_ready),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
