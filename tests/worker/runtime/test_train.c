#include "tests/support/sessions.h"
#include "worker/runtime/train/batches.h"

/* Each step adds its batch to `sum`, then mixes `sum` into `trace`, which so tells the order. */
static vh_train_options given_a_job(rig *r, vh_data_feed *feed, uint64_t steps)
{
    static const char *const targets[] = {"train"};
    add_variable(r, "sum", "int64 0");
    add_variable(r, "trace", "int64 1");
    add_input(r, "x", VH_INT64, VH_SHAPE(-1));
    add_constant(r, "axis", "int32 0");
    add_constant(r, "three", "int64 3");
    add_node(r, "total", "Sum", "x axis");
    add_node(r, "add", "AssignAdd", "sum total");
    add_node(r, "tripled", "Mul", "trace three");
    add_node(r, "mixed", "AddV2", "tripled add");
    add_node(r, "train", "Assign", "trace mixed");
    *feed = (vh_data_feed){"x", NULL, bench_tensor(r->bench, "int64 [1,10,100,1000,10000,100000]")};
    return (vh_train_options){sizeof(vh_train_options), {feed, 1, .batch = 2}, targets, 1, steps};
}

static vh_verdict stop_at(void *step, const vh_loop_state *state)
{
    return state->step == *(uint64_t *)step ? VH_STOP : VH_GO_ON;
}

static uint64_t resumed_from(rig *r, const vh_train_options *options)
{
    g_auto(vh_loop_state) state = {0};
    end_session(r);
    assert_ok(vh_session_train(session_of(r), options, &state));
    return state.first_step;
}

static void every_pass_is_a_new_permutation(void **)
{
    for (int64_t rows = 1; rows < 300; rows += 1 + rows / 8) {
        g_autofree int *seen = g_new0(int, rows);
        int64_t unmoved = 0;
        for (int64_t i = 0; i < rows; i++) {
            int64_t first = vh_shuffled_row(7, rows, i),
                    second = vh_shuffled_row(7, rows, rows + i);
            seen[first] += 1;
            seen[second] += 10;
            unmoved += first == second;
        }
        for (int64_t i = 0; i < rows; i++)
            assert_int_equal(seen[i], 11);
        assert_in_range(unmoved, 0, 6);
    }
}

static void a_lone_rank_trains_on_every_share_of_each_epoch(void **state)
{
    rig *r = *state;
    vh_data_feed feed;
    vh_train_options options = given_a_job(r, &feed, 0);
    options.epochs = 2;
    options.workers = 3;
    options.consistency.wait = 0.01;
    for (options.rank = 0; options.rank < 3; options.rank++)
        assert_int_equal(resumed_from(r, &options), options.rank == 0 ? 0 : 2);
    assert_tensor_is(stored_value(r, "sum"), "int64 222222");
}

static void a_stopped_job_resumes_to_the_same_result(void **state)
{
    rig *r = *state;
    vh_data_feed feed;
    vh_train_options options = given_a_job(r, &feed, 10), stopping = options;
    stopping.loop.progress = stop_at;
    stopping.loop.context = &(uint64_t){4};
    assert_fails(vh_session_train(session_of(r), &stopping, NULL), VH_CANCELLED, "after step 4");
    assert_int_equal(resumed_from(r, &options), 4);
    assert_int_equal(resumed_from(r, &options), 10);
    g_autoptr(vh_tensor) resumed = vh_tensor_ref(stored_value(r, "trace"));
    r->options.conflict = VH_REPLACE;
    assert_int_equal(resumed_from(r, &options), 0);
    assert_tensor_equal(stored_value(r, "trace"), resumed);
}

static void another_batch_or_other_data_is_refused_unless_kept(void **state)
{
    rig *r = *state;
    vh_data_feed feed;
    vh_train_options options = given_a_job(r, &feed, 3);
    assert_int_equal(resumed_from(r, &options), 0);
    options.steps = 4;
    options.loop.batch = 3;
    assert_fails(vh_session_train(r->session, &options, NULL), VH_MISMATCH,
                 "batch size (2, not 3)");
    options.loop.batch = 2;
    feed.value = bench_tensor(r->bench, "int64 [2,2]");
    assert_fails(vh_session_train(r->session, &options, NULL), VH_MISMATCH, "other data for 'x:0'");
    r->options.conflict = VH_KEEP;
    assert_int_equal(resumed_from(r, &options), 3);
    assert_tensor_is(stored_value(r, "sum"), "int64 111115");
}

static void an_empty_store_resumes_from_the_newest_checkpoint(void **state)
{
    rig *r = *state;
    vh_data_feed feed;
    vh_train_options options = given_a_job(r, &feed, 7);
    g_autofree char *series = g_build_filename(r->folder, "run", NULL);
    options.checkpoint = series;
    options.checkpoint_steps = 2;
    options.checkpoint_keep = 2;
    assert_int_equal(resumed_from(r, &options), 0);
    for (int step = 1; step <= 7; step++) {
        g_autofree char *index = g_strdup_printf("%s-%d.index", series, step);
        assert_int_equal(g_file_test(index, G_FILE_TEST_EXISTS), step >= 6);
    }
    options.steps = 12;
    r->options.scope = "elsewhere";
    assert_int_equal(resumed_from(r, &options), 7);
    g_autoptr(vh_tensor) moved = vh_tensor_ref(stored_value(r, "elsewhere/trace"));
    options.checkpoint = r->options.scope = NULL;
    assert_int_equal(resumed_from(r, &options), 7);
    assert_tensor_equal(stored_value(r, "trace"), moved);
}

static void evaluation_weighs_batches_by_their_size_and_writes_nothing(void **state)
{
    rig *r = *state;
    add_variable(r, "scale", "float32 2");
    add_input(r, "x", VH_FLOAT32, VH_SHAPE(-1));
    add_input(r, "shift", VH_FLOAT32, VH_SCALAR);
    add_constant(r, "axis", "int32 0");
    add_node(r, "scaled", "Mul", "x scale");
    add_node(r, "y", "AddV2", "scaled shift");
    add_node(r, "mean", "Mean", "y axis");
    add_node(r, "change", "AssignAdd", "scale mean");
    vh_data_feed feeds[] = {{"x", NULL, bench_tensor(r->bench, "float32 [1,2,3,4,10]")},
                            {"shift", NULL, bench_tensor(r->bench, "float32 1")}};
    vh_eval_options options = {sizeof options, {feeds, 2, NULL, TEXTS("mean", "y"), 2, .batch = 2}};
    g_auto(vh_loop_state) result = {0};
    assert_ok(vh_session_eval(session_of(r), &options, &result));
    assert_tensor_is(result.values[0], "float64 9");
    assert_tensor_is(result.values[1], "float32 [3,5,7,9,21]");
    options.loop.fetches = TEXTS("mean", "change");
    assert_fails(vh_session_eval(r->session, &options, NULL), VH_INVALID_ARGUMENT, "would change");
    assert_int_equal(stored_count(r), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_pass_is_a_new_permutation),
        rig_test(a_lone_rank_trains_on_every_share_of_each_epoch),
        rig_test(a_stopped_job_resumes_to_the_same_result),
        rig_test(another_batch_or_other_data_is_refused_unless_kept),
        rig_test(an_empty_store_resumes_from_the_newest_checkpoint),
        rig_test(evaluation_weighs_batches_by_their_size_and_writes_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
