#include "tests/support/sessions.h"

static void a_step_runs_only_what_its_fetches_need(void **state)
{
    rig *r = *state;
    add_input(r, "x", VH_INT32, NULL);
    add_input(r, "unused", VH_INT32, NULL);
    add_node(r, "other", "Neg", "unused");
    add_node(r, "y", "Square", "x");
    add_node(r, "z", "AddV2", "y x");
    assert_fetches(r, TEXTS("x", "int32 [2,3]"), "z", "int32 [6,12]");
    assert_fetches(r, TEXTS("x", "int32 [2,3]", "y:0", "int32 1"), "z:0", "int32 [3,4]");
    assert_fetches(r, TEXTS("x", "int32 5"), "x", "int32 5");
}

static void a_result_that_is_only_waited_for_is_not_computed(void **state)
{
    rig *r = *state;
    add_input(r, "x", VH_INT32, NULL);
    add_variable(r, "count", "int32 0");
    add_constant(r, "one", "int32 1");
    add_node(r, "counted", "AssignAdd", "count one");
    add_node(r, "would_fail", "FloorDiv", "one x ^counted");
    add_node(r, "unused", "Neg", "would_fail");
    add_node(r, "y", "Square", "x ^unused");
    assert_fetches(r, TEXTS("x", "int32 0"), "y", "int32 0");
    assert_fetches(r, NULL, "count", "int32 1");
    assert_fails(try_run(r, TEXTS("x", "int32 0"), "", "unused"), VH_INVALID_ARGUMENT,
                 "would_fail");
}

static void kernels_never_overwrite_feeds_or_folded_constants(void **state)
{
    rig *r = *state;
    add_input(r, "x", VH_FLOAT32, NULL);
    add_constant(r, "c", "float32 [1,2]");
    add_node(r, "folded", "Neg", "c");
    add_node(r, "sum", "AddV2", "folded x");
    vh_named_tensor feed = {"x", bench_tensor(r->bench, "float32 [10,20]")};
    for (int i = 0; i < 3; i++) {
        vh_tensor *value;
        assert_ok(vh_session_run(session_of(r), &(vh_run){&feed, 1, TEXTS("sum"), 1}, &value));
        assert_tensor_is(value, "float32 [9,18]");
        vh_tensor_free(value);
    }
}

static void a_bad_request_names_its_cause_and_changes_nothing(void **state)
{
    rig *r = *state;
    add_variable(r, "w", "float32 [1,2]");
    add_input(r, "x", VH_FLOAT32, VH_SHAPE(-1));
    add_input(r, "y", VH_FLOAT32, NULL);
    add_node(r, "sum", "AddN", "x y w");
    add_resource(r, "empty", VH_FLOAT32, VH_SCALAR, NULL);
    add_read(r, "read", "empty", VH_FLOAT32);
    assert_fails(try_run(r, NULL, "sum", ""), VH_INVALID_ARGUMENT, "placeholders x, y");
    assert_fails(try_run(r, TEXTS("x", "int32 [1,2]", "y", "float32 1"), "sum", ""),
                 VH_INVALID_ARGUMENT, "'x' has dtype int32");
    assert_fails(try_run(r, TEXTS("x", "float32 1", "y", "float32 1"), "sum", ""),
                 VH_INVALID_ARGUMENT, "'x' has shape []");
    assert_fails(try_run(r, TEXTS("x", "float32 [1]", "x:0", "float32 [1]"), "x", ""),
                 VH_INVALID_ARGUMENT, "fed twice");
    assert_fails(try_run(r, NULL, "nothing", ""), VH_NOT_FOUND, "'nothing'");
    assert_fails(try_run(r, NULL, "w:1", ""), VH_INVALID_ARGUMENT, "no output 1");
    assert_fails(try_run(r, NULL, "read", ""), VH_NOT_FOUND, "variable 'empty' has no value");
    assert_int_equal(stored_count(r), 0);
}

static void all_unsupported_ops_are_listed_and_can_be_fed_past(void **state)
{
    rig *r = *state;
    open_text_graph(r, "node { name: 'a' op: 'Zeta' } node { name: 'b' op: 'Alpha' input: 'a' }"
                       "node { name: 'c' op: 'Neg' input: 'b:1' "
                       "       attr { key: 'T' value { type: DT_INT32 } } }");
    assert_fails(try_run(r, NULL, "c", ""), VH_UNSUPPORTED, "Alpha, Zeta");
    assert_fetches(r, TEXTS("b:1", "int32 4"), "c", "int32 -4");
    assert_fails(try_run(r, TEXTS("b:1", "int64 4"), "c", ""), VH_INVALID_ARGUMENT, "wants int32");
}

static void an_ill_typed_node_is_named(void **state)
{
    rig *r = *state;
    add_constant(r, "i", "int32 1");
    add_constant(r, "f", "float32 1");
    add_node(r, "mixed", "Mul", "i f");
    add_node(r, "short", "Mul", "i");
    assert_fails(try_run(r, NULL, "mixed", ""), VH_INVALID_ARGUMENT, "node 'mixed' (Mul): input");
    assert_fails(try_run(r, NULL, "short", ""), VH_INVALID_ARGUMENT,
                 "node 'short' (Mul): it has 1");
}

static void a_failed_step_writes_nothing_and_the_next_one_works(void **state)
{
    rig *r = *state;
    add_variable(r, "count", "int32 0");
    add_constant(r, "one", "int32 1");
    add_node(r, "bump", "AssignAdd", "count one");
    add_input(r, "x", VH_FLOAT32, NULL);
    add_node(r, "product", "MatMul", "x x ^bump");
    assert_fails(try_run(r, TEXTS("x", "float32 [[1,2]]"), "product", ""), VH_INVALID_ARGUMENT,
                 "node 'product' (MatMul)");
    assert_fetches(r, TEXTS("x", "float32 [[3]]"), "product", "float32 [[9]]");
    assert_tensor_is(stored_value(r, "count"), "int32 1");
}

static void random_ops_follow_the_seed_and_the_step(void **state)
{
    rig *r = *state;
    add_constant(r, "shape", "int32 [8]");
    add_node(r, "noise", "RandomUniform", "shape");
    assert_ok(vh_graph_set_type(r->graph, "noise", "dtype", VH_FLOAT32));
    assert_ok(try_run(r, NULL, "noise", ""));
    vh_tensor *first = g_steal_pointer(&r->values[0]);
    assert_ok(try_run(r, NULL, "noise", ""));
    assert_false(vh_tensor_equal(first, r->values[0]));
    for (uint64_t seed = 0; seed < 2; seed++) {
        end_session(r);
        r->options.seed = seed;
        assert_ok(try_run(r, NULL, "noise", ""));
        assert_int_equal(vh_tensor_equal(first, r->values[0]), seed == 0);
    }
    vh_tensor_free(first);
}

static void add_pool(rig *r, const char *name, const char *op, const char *inputs, int64_t size)
{
    add_node(r, name, op, inputs);
    assert_ok(vh_graph_set_int64_list(r->graph, name, "ksize", (int64_t[]){1, 1, size, 1}, 4));
    assert_ok(vh_graph_set_int64_list(r->graph, name, "strides", (int64_t[]){1, 1, 2, 1}, 4));
    assert_ok(vh_graph_set_string(r->graph, name, "padding", (vh_string){"VALID", 5}));
}

/* Fetching what lies between the ops keeps their order. */
static void check_relu_and_pool(rig *r, int64_t size, const char *image, const char *pooled,
                                const char *gradient)
{
    add_input(r, "x", VH_FLOAT32, NULL);
    add_input(r, "g", VH_FLOAT32, NULL);
    add_node(r, "negated", "Neg", "x");
    add_node(r, "relu", "Relu", "negated");
    add_pool(r, "pool", "MaxPool", "relu", size);
    add_pool(r, "spread", "MaxPoolGrad", "relu pool g", size);
    add_node(r, "dx", "ReluGrad", "spread relu");
    const char *const *feeds = TEXTS("x", image, "g", "float32[1,1,3,1] [10,20,40]");
    assert_fetches(r, feeds, "pool", pooled);
    assert_fetches(r, feeds, "dx", gradient);
    for (const char *const *fetches = TEXTS("pool dx", "pool dx relu", "pool dx spread"); *fetches;
         fetches++) {
        assert_ok(try_run(r, feeds, *fetches, ""));
        assert_tensor_is(r->values[0], pooled);
        assert_tensor_is(r->values[1], gradient);
    }
}

static void pooling_before_relu_gives_the_same_values(void **state)
{
    check_relu_and_pool(*state, 2, "float32[1,1,6,1] [2,1,-3,-3,4,-5]", "float32[1,1,3,1] [0,3,5]",
                        "float32[1,1,6,1] [0,0,20,0,0,40]");
    assert_tensor_is(((rig *)*state)->values[2], "float32[1,1,6,1] [10,0,20,0,0,40]");
}

static void so_it_does_where_windows_overlap(void **state)
{
    check_relu_and_pool(*state, 3, "float32[1,1,7,1] [2,1,3,-1,-6,0,-6]",
                        "float32[1,1,3,1] [0,6,6]", "float32[1,1,7,1] [0,0,0,0,60,0,0]");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        rig_test(a_step_runs_only_what_its_fetches_need),
        rig_test(a_result_that_is_only_waited_for_is_not_computed),
        rig_test(kernels_never_overwrite_feeds_or_folded_constants),
        rig_test(a_bad_request_names_its_cause_and_changes_nothing),
        rig_test(all_unsupported_ops_are_listed_and_can_be_fed_past),
        rig_test(an_ill_typed_node_is_named),
        rig_test(a_failed_step_writes_nothing_and_the_next_one_works),
        rig_test(random_ops_follow_the_seed_and_the_step),
        rig_test(pooling_before_relu_gives_the_same_values),
        rig_test(so_it_does_where_windows_overlap),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
