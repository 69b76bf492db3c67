#include "common/cluster.h"
#include "tests/support/testing.h"

static void assert_cluster(const char *text, const char *servers, const char *workers)
{
    g_auto(vh_cluster) cluster = {0};
    assert_ok(vh_cluster_parse(text, &cluster));
    g_autofree char *got_servers = g_strjoinv(" ", cluster.servers);
    g_autofree char *got_workers = g_strjoinv(" ", cluster.workers);
    assert_string_equal(got_servers, servers);
    assert_string_equal(got_workers, workers);
}

static void a_list_may_have_spaces_and_a_last_comma(void **)
{
    assert_cluster("a:1", "a:1", "");
    assert_cluster(" b:2, [::1]:3 ,a:1,\n", "b:2 [::1]:3 a:1", "");
}

static void a_file_saved_on_windows_reads_like_a_clean_one(void **)
{
    char *folder = make_scratch();
    g_autofree char *path = g_build_filename(folder, "at 12:00.json", NULL);
    assert_true(g_file_set_contents(path,
                                    "\xef\xbb\xbf{\"Cluster\": {\r\n\"PS\": [\"a:1\", \"b:2\"],\r\n"
                                    "\"worker\": {\"1\": \"d:4\", \"0\": \"c:3\"}}}\r\n",
                                    -1, NULL));
    assert_cluster(path, "a:1 b:2", "c:3 d:4");

    gsize size;
    g_autofree char *wide =
        g_convert("{\"ps\": [\"a:1\"]}", -1, "UTF-16", "UTF-8", NULL, &size, NULL);
    assert_true(g_file_set_contents(path, wide, (gssize)size, NULL));
    assert_cluster(path, "a:1", "");
    remove_scratch(folder);
}

static void varhold_cluster_comes_before_tf_config(void **)
{
    vh_cluster cluster;
    g_setenv("TF_CONFIG", "{\"cluster\": {\"ps\": [\"t:1\"]}, \"task\": {\"index\": 0}}", TRUE);
    g_setenv("VARHOLD_CLUSTER", "v:1", TRUE);
    assert_cluster(NULL, "v:1", "");
    g_setenv("VARHOLD_CLUSTER", "", TRUE);
    assert_cluster(NULL, "t:1", "");
    g_unsetenv("TF_CONFIG");
    assert_fails(vh_cluster_parse(NULL, &cluster), VH_NOT_FOUND, "VARHOLD_CLUSTER");
}

static void mistakes_are_named(void **)
{
    static const char *const cases[][2] = {
        {"", "no server"},
        {"a:1,A:01", "twice"},
        {"a:1,b", "'b' is not an address"},
        {"a:0", "from 1 to 65535"},
        {"{\"cluster\": ", "bad JSON"},
        {"{\"cluster\": {\"worker\": [\"a:1\"]}}", "no server"},
        {"{\"ps\": \"a:1\"}", "not a list"},
        {"{\"ps\": {\"1\": \"a:1\"}}", "task 0"},
    };
    vh_cluster cluster;
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        assert_fails(vh_cluster_parse(cases[i][0], &cluster), VH_INVALID_ARGUMENT, cases[i][1]);
    assert_fails(vh_cluster_parse("no-such.json", &cluster), VH_NOT_FOUND, "no such file");
    assert_fails(vh_cluster_parse("/dev/zero", &cluster), VH_LIMIT, "larger than");
}

static void given_task(const char *task)
{
    g_autofree char *text =
        g_strdup_printf("{\"cluster\": {\"worker\": [\"w:1\", \"w:2\"], \"chief\": [\"c:1\"],"
                        "\"ps\": [\"localhost:7\", \"p:8\", \"[fd00::1]:9\"]}, \"task\": %s}",
                        task);
    g_setenv("TF_CONFIG", text, TRUE);
    g_unsetenv("VARHOLD_RANK");
    g_unsetenv("VARHOLD_WORKERS");
}

static void assert_rank(int expected_rank, int expected_workers)
{
    int rank = -1, workers = -1;
    assert_ok(vh_cluster_rank(&rank, &workers));
    assert_int_equal(rank, expected_rank);
    assert_int_equal(workers, expected_workers);
}

static void the_chief_is_rank_0_and_workers_follow_it(void **)
{
    given_task("{\"type\": \"chief\"}");
    assert_rank(0, 3);
    given_task("{\"type\": \"worker\", \"index\": \"1\"}");
    assert_rank(2, 3);
    given_task("{}");
    assert_rank(0, 1);
    given_task("{\"type\": \"evaluator\", \"index\": 0}");
    g_setenv("VARHOLD_RANK", "4", TRUE);
    g_setenv("VARHOLD_WORKERS", "5", TRUE);
    assert_rank(4, 5);
    g_setenv("RANK", "6", TRUE);
    g_setenv("WORLD_SIZE", "7", TRUE);
    assert_rank(4, 5);
    g_setenv("TORCHELASTIC_RUN_ID", "none", TRUE);
    assert_rank(6, 7);
    g_unsetenv("TORCHELASTIC_RUN_ID");
}

static void a_server_listens_everywhere_unless_its_host_is_loopback(void **)
{
    static const char *const expected[] = {"localhost:7", "0.0.0.0:8", "[::]:9"};
    for (int i = 0; i < 3; i++) {
        g_autofree char *text = g_strdup_printf("{\"type\": \"ps\", \"index\": %d}", i);
        given_task(text);
        vh_cluster_task task;
        assert_ok(vh_cluster_task_from_environment(&task));
        assert_int_equal(task.role, VH_CLUSTER_SERVER);
        assert_int_equal(task.index, i);
        assert_string_equal(task.listen, expected[i]);
    }
}

static void a_task_that_is_no_worker_has_no_rank(void **)
{
    static const char *const cases[][2] = {
        {"{\"type\": \"ps\", \"index\": 0}", "a server"},
        {"{\"type\": \"evaluator\", \"index\": 0}", "\"evaluator\""},
        {"{\"type\": \"worker\", \"index\": 2}", "task 2 of"},
        {"{\"type\": \"worker\", \"index\": -1}", "task -1 of"},
        {"{\"type\": \"worker\", \"index\": 0.5}", "whole"},
        {"\"worker\"", "\"type\""},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        given_task(cases[i][0]);
        assert_fails(vh_cluster_rank(&(int){0}, &(int){0}), VH_INVALID_ARGUMENT, cases[i][1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_list_may_have_spaces_and_a_last_comma),
        cmocka_unit_test(a_file_saved_on_windows_reads_like_a_clean_one),
        cmocka_unit_test(varhold_cluster_comes_before_tf_config),
        cmocka_unit_test(mistakes_are_named),
        cmocka_unit_test(the_chief_is_rank_0_and_workers_follow_it),
        cmocka_unit_test(a_server_listens_everywhere_unless_its_host_is_loopback),
        cmocka_unit_test(a_task_that_is_no_worker_has_no_rank),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
