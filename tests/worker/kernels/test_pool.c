#include <sys/wait.h>
#include <unistd.h>

#include "common/subnormals.h"
#include "tests/support/testing.h"
#include "worker/kernels/pool.h"

#define SIDE 40
#define COSTLY 1e6

static void mark_items(void *context, int64_t first, int64_t end)
{
    for (int64_t i = first; i < end; i++)
        ((int *)context)[i]++;
}

static void mark_rows(void *context, int64_t first, int64_t end)
{
    for (int64_t row = first; row < end; row++)
        vh_pool_run(SIDE, COSTLY, mark_items, (int *)context + row * SIDE);
}

static void *marks_each_item_once(void *)
{
    enum {
        ROUNDS = 20
    };
    int marks[SIDE * SIDE] = {0};
    for (int round = 0; round < ROUNDS; round++)
        vh_pool_run(SIDE, COSTLY, mark_rows, marks);
    bool right = true;
    for (int i = 0; i < SIDE * SIDE; i++)
        right &= marks[i] == ROUNDS;
    return GINT_TO_POINTER(right);
}

static void nested_jobs_from_many_threads_run_each_item_once(void **)
{
    GThread *threads[3];
    for (size_t i = 0; i < G_N_ELEMENTS(threads); i++)
        threads[i] = g_thread_new(NULL, marks_each_item_once, NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(threads); i++)
        assert_non_null(g_thread_join(threads[i]));
}

static void note_mode(void *context, int64_t, int64_t)
{
    *(unsigned *)context = vh_subnormals_mode();
}

static void a_sleeping_helper_wakes_and_takes_the_callers_float_mode(void **)
{
    g_usleep(20000);
    unsigned before = vh_subnormals_set_flushing(true), wanted = vh_subnormals_mode(), seen = 1;
    vh_pool_job job;
    vh_pool_start(&job, 1, 1, note_mode, &seen);
    vh_subnormals_restore(before);
    while (!vh_pool_is_done(&job))
        g_usleep(100);
    vh_pool_finish(&job);
    assert_int_equal(seen, wanted);
}

static void the_pool_works_in_a_forked_child(void **)
{
    assert_non_null(marks_each_item_once(NULL));
    pid_t child = fork();
    if (child == 0)
        _exit(marks_each_item_once(NULL) ? 0 : 1);
    int status = -1;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
}

static void a_bad_thread_count_is_refused(void **)
{
    assert_int_equal(vh_pool_size(), 4);
    g_setenv("VARHOLD_THREADS", "0", true);
    assert_fails(vh_pool_check(), VH_INVALID_ARGUMENT, "VARHOLD_THREADS");
}

int main(void)
{
    g_setenv("VARHOLD_THREADS", "4", true);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(nested_jobs_from_many_threads_run_each_item_once),
        cmocka_unit_test(a_sleeping_helper_wakes_and_takes_the_callers_float_mode),
        cmocka_unit_test(the_pool_works_in_a_forked_child),
        cmocka_unit_test(a_bad_thread_count_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
