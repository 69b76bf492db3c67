#include "tests/support/sessions.h"
#include "worker/runtime/session/session.h"
#include "worker/runtime/task.h"

/* The number of tasks with `role` in the plan for one target. */
static int count_tasks(rig *r, const char *feed, const char *target, vh_role role)
{
    g_auto(vh_step_query) query = {0};
    assert_ok(vh_step_query_init(&query, session_of(r), NULL));
    if (feed)
        assert_ok(vh_step_query_feed(&query, feed, NULL));
    assert_ok(vh_step_query_target(&query, target));
    assert_ok(vh_step_query_plan(&query));
    int count = 0;
    VH_EACH_TASK (task, query.plan->tasks)
        count += task->role == role;
    return count;
}

static void a_read_sees_the_writes_before_it_and_none_after(void **state)
{
    rig *r = *state;
    add_resource(r, "v", VH_INT32, VH_SCALAR, "int32 1");
    add_constant(r, "ten", "int32 10");
    add_read(r, "before", "v", VH_INT32);
    add_node(r, "first", "AssignAddVariableOp", "v ten ^before");
    add_read(r, "between", "v ^first", VH_INT32);
    add_node(r, "second", "AssignAddVariableOp", "v ten ^between");
    assert_ok(try_run(r, NULL, "before v between", "second"));
    assert_tensor_is(r->values[0], "int32 1");
    assert_tensor_is(r->values[1], "int32 21");
    assert_tensor_is(r->values[2], "int32 11");
}

static void a_reference_is_read_when_its_user_is_ready(void **state)
{
    rig *r = *state;
    add_variable(r, "v", "int32 1");
    add_node(r, "v/read", "Identity", "v");
    add_constant(r, "ten", "int32 10");
    add_node(r, "old", "Identity", "v/read");
    add_node(r, "add", "AssignAdd", "v ten ^old");
    add_node(r, "new", "Neg", "v/read ^add");
    assert_ok(try_run(r, NULL, "old new add", ""));
    assert_tensor_is(r->values[0], "int32 1");
    assert_tensor_is(r->values[1], "int32 -11");
    assert_tensor_is(r->values[2], "int32 11");
}

static void an_assignment_creates_a_variable_or_changes_an_open_shape(void **state)
{
    rig *r = *state;
    add_resource(r, "v", VH_STRING, VH_SHAPE(-1), NULL);
    add_input(r, "x", VH_STRING, NULL);
    add_node(r, "assign", "AssignVariableOp", "v x");
    add_node(r, "exists", "VarIsInitializedOp", "v");
    assert_fetches(r, NULL, "exists", "bool false");
    assert_ok(try_run(r, TEXTS("x", "string ['a']"), "", "assign"));
    assert_fetches(r, NULL, "exists", "bool true");
    assert_ok(try_run(r, TEXTS("x", "string ['b','c']"), "", "assign"));
    assert_ok(try_run(r, TEXTS("x", "string ['d','e']"), "", "assign"));
    assert_fails(try_run(r, TEXTS("x", "string 'f'"), "", "assign"), VH_INVALID_ARGUMENT, "shape");
    assert_fetches(r, NULL, "v", "string ['d','e']");
}

static void scatters_change_rows_and_refuse_strays(void **state)
{
    rig *r = *state;
    add_variable(r, "v", "float32 [[1,2],[3,4],[5,6]]");
    add_input(r, "ids", VH_INT32, NULL);
    add_input(r, "rows", VH_FLOAT32, NULL);
    add_node(r, "add", "ScatterAdd", "v ids rows");
    add_node(r, "add_nd", "ScatterNdAdd", "v ids rows");
    add_node(r, "set_nd", "ScatterNdUpdate", "v ids rows");
    assert_fetches(r, TEXTS("ids", "int32 [2,2]", "rows", "float32 [[1,1],[2,2]]"), "add",
                   "float32 [[1,2],[3,4],[8,9]]");
    assert_fetches(r, TEXTS("ids", "int32 [0]", "rows", "float32 10"), "add",
                   "float32 [[11,12],[3,4],[8,9]]");
    assert_fetches(r, TEXTS("ids", "int32 [[1,0],[1,0]]", "rows", "float32 [1,2]"), "add_nd",
                   "float32 [[11,12],[6,4],[8,9]]");
    assert_fetches(r, TEXTS("ids", "int32 [[0,1]]", "rows", "float32 [0]"), "set_nd",
                   "float32 [[11,0],[6,4],[8,9]]");
    assert_fails(try_run(r, TEXTS("ids", "int32 [0,3]", "rows", "float32 1"), "", "add"),
                 VH_INVALID_ARGUMENT, "node 'add'");
    assert_ok(try_run(r, TEXTS("ids", "int32[0] []", "rows", "float32[0,2] []"), "", "add"));
    assert_fails(try_run(r, TEXTS("ids", "int32[0] []", "rows", "float32 [[1,1]]"), "", "add"),
                 VH_INVALID_ARGUMENT, "shape");
    assert_tensor_is(stored_value(r, "v"), "float32 [[11,0],[6,4],[8,9]]");
}

static void rows_of_strings_can_be_replaced(void **state)
{
    rig *r = *state;
    add_variable(r, "v", "string ['a','b','c']");
    add_constant(r, "ids", "int32 [2,0]");
    add_input(r, "rows", VH_STRING, NULL);
    add_node(r, "set", "ScatterUpdate", "v ids rows");
    assert_fetches(r, TEXTS("rows", "string ['x','']"), "set", "string ['','b','x']");
    assert_fetches(r, TEXTS("rows", "string 'y'"), "set", "string ['y','b','y']");
}

static void a_variable_that_is_only_gathered_is_not_read_whole(void **state)
{
    rig *r = *state;
    add_variable(r, "v", "int32 [10,20,30,40]");
    add_input(r, "ids", VH_INT64, NULL);
    add_constant(r, "axis", "int32 0");
    add_node(r, "rows", "GatherV2", "v ids axis");
    add_node(r, "shape", "Shape", "v");
    add_node(r, "sum", "AddV2", "rows shape");
    assert_int_equal(count_tasks(r, "ids", "sum", VH_ROLE_READ), 0);
    assert_fetches(r, TEXTS("ids", "int64 [[3],[0]]"), "sum", "int32 [[44],[14]]");
    assert_fetches(r, TEXTS("ids", "int64 [1,1,1,1,2]"), "rows", "int32 [20,20,20,20,30]");
    assert_fetches(r, TEXTS("ids", "int64[0] []"), "rows", "int32[0] []");
    assert_fails(try_run(r, TEXTS("ids", "int64 [-1]"), "rows", ""), VH_INVALID_ARGUMENT, "'rows'");
}

static void an_apply_op_reads_nothing_and_draws_its_slot_beside_its_variable(void **state)
{
    rig *r = *state;
    assert_ok(vh_client_create(r->client, &(vh_variable_spec){"slot", .layout.partitions = 2},
                               bench_tensor(r->bench, "float32 [2,4]"), 0, NULL));
    add_variable(r, "w", "float32 [1,2]");
    add_variable(r, "slot", "float32 [0,0]");
    add_constant(r, "half", "float32 0.5");
    add_input(r, "g", VH_FLOAT32, NULL);
    add_node(r, "apply", "ApplyMomentum", "w slot half g half");
    assert_int_equal(count_tasks(r, "g", "apply", VH_ROLE_READ), 0);
    assert_ok(try_run(r, TEXTS("g", "float32 [1,2]"), "w slot", "apply"));
    assert_tensor_is(r->values[0], "float32 [0,0]");
    assert_tensor_is(r->values[1], "float32 [2,4]");
    assert_fails(try_run(r, TEXTS("g", "float32 [1]"), "", "apply"), VH_INVALID_ARGUMENT, "shape");
}

/* m += (g - m) * 0.5, then w -= m * 0.5, as Keras spells its optimizers. */
static void add_arithmetic_optimizer(rig *r)
{
    add_resource(r, "w", VH_FLOAT32, VH_SHAPE(2), "float32 [8,8]");
    add_resource(r, "m", VH_FLOAT32, VH_SHAPE(2), "float32 [0,4]");
    add_input(r, "g", VH_FLOAT32, NULL);
    add_constant(r, "half", "float32 0.5");
    add_read(r, "old_m", "m", VH_FLOAT32);
    add_node(r, "gap", "Sub", "g old_m");
    add_node(r, "move", "Mul", "gap half");
    add_node(r, "set_m", "AssignAddVariableOp", "m move");
    add_read(r, "new_m", "m ^set_m", VH_FLOAT32);
    add_node(r, "step", "Mul", "new_m half");
    add_node(r, "set_w", "AssignSubVariableOp", "w step");
}

static void arithmetic_that_ends_in_a_write_runs_on_the_server(void **state)
{
    rig *r = *state;
    add_arithmetic_optimizer(r);
    assert_int_equal(count_tasks(r, "g", "set_w", VH_ROLE_READ), 0);
    assert_int_equal(count_tasks(r, "g", "set_w", VH_ROLE_KERNEL), 0);
    assert_ok(try_run(r, TEXTS("g", "float32 [4,8]"), "w m", "set_w"));
    assert_tensor_is(r->values[0], "float32 [7,5]");
    assert_tensor_is(r->values[1], "float32 [2,6]");
    assert_ok(try_run(r, TEXTS("g", "float32 [2]"), "w old_m new_m", "set_w"));
    assert_tensor_is(r->values[0], "float32 [6,3]");
    assert_tensor_is(r->values[1], "float32 [2,6]");
    assert_tensor_is(r->values[2], "float32 [2,4]");
}

static void a_swap_uses_both_old_values(void **state)
{
    rig *r = *state;
    add_resource(r, "a", VH_INT32, VH_SHAPE(1), "int32 [1]");
    add_resource(r, "b", VH_INT32, VH_SHAPE(1), "int32 [2]");
    add_read(r, "old_a", "a", VH_INT32);
    add_read(r, "old_b", "b", VH_INT32);
    add_node(r, "set_a", "AssignVariableOp", "a old_b ^old_a");
    add_node(r, "set_b", "AssignVariableOp", "b old_a ^old_b");
    assert_ok(try_run(r, NULL, "a b", "set_a set_b"));
    assert_tensor_is(r->values[0], "int32 [2]");
    assert_tensor_is(r->values[1], "int32 [1]");
}

static void *increment_often(void *session)
{
    vh_status status = VH_OK;
    for (int i = 0; i < 25 && status == VH_OK; i++)
        status = vh_session_run(session, &(vh_run){.targets = TEXTS("set"), 1}, NULL);
    return GINT_TO_POINTER(status);
}

static void sessions_that_start_together_initialize_once_and_overwrite_no_update(void **state)
{
    rig *r = *state;
    add_variable(r, "v", "int64 1000");
    add_constant(r, "one", "int64 1");
    add_node(r, "more", "AddV2", "v one");
    add_node(r, "set", "Assign", "v more");
    vh_session *sessions[4];
    GThread *threads[4];
    for (int i = 0; i < 4; i++)
        assert_ok(vh_session_open_graph(r->client, r->graph, NULL, &sessions[i]));
    for (int i = 0; i < 4; i++)
        threads[i] = g_thread_new(NULL, increment_often, sessions[i]);
    for (int i = 0; i < 4; i++) {
        assert_null(g_thread_join(threads[i]));
        vh_session_free(sessions[i]);
    }
    assert_tensor_is(stored_value(r, "v"), "int64 1100");
}

static void another_shape_in_the_store_needs_a_scope_or_a_replacement(void **state)
{
    rig *r = *state;
    assert_ok(vh_client_create(r->client, &(vh_variable_spec){"v", VH_INT32}, NULL, 0, NULL));
    add_variable(r, "v", "int32 [1,2]");
    assert_fails(try_run(r, NULL, "v", ""), VH_MISMATCH, "int32[] in the store but int32[2]");
    end_session(r);
    r->options.scope = "mine";
    r->options.set = TEXTS("v=7");
    assert_fetches(r, NULL, "v", "int32 [7,7]");
    assert_tensor_is(stored_value(r, "mine/v"), "int32 [7,7]");
    end_session(r);
    r->options = (vh_session_options){sizeof r->options, .conflict = VH_REPLACE};
    assert_fetches(r, NULL, "v", "int32 [1,2]");
}

static void the_workers_of_one_launch_replace_only_once(void **state)
{
    rig *r = *state;
    add_variable(r, "v", "int32 1");
    add_node(r, "double", "AssignAdd", "v v");
    r->options.conflict = VH_REPLACE;
    const char *const launches[] = {"a", "a", "b"};
    const char *const values[] = {"int32 2", "int32 4", "int32 2"};
    for (int i = 0; i < 3; i++) {
        end_session(r);
        g_setenv("VARHOLD_JOB", launches[i], true);
        assert_fetches(r, NULL, "double", values[i]);
    }
    g_unsetenv("VARHOLD_JOB");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        rig_test(a_read_sees_the_writes_before_it_and_none_after),
        rig_test(a_reference_is_read_when_its_user_is_ready),
        rig_test(an_assignment_creates_a_variable_or_changes_an_open_shape),
        rig_test(scatters_change_rows_and_refuse_strays),
        rig_test(rows_of_strings_can_be_replaced),
        rig_test(a_variable_that_is_only_gathered_is_not_read_whole),
        rig_test(an_apply_op_reads_nothing_and_draws_its_slot_beside_its_variable),
        rig_test(arithmetic_that_ends_in_a_write_runs_on_the_server),
        rig_test(a_swap_uses_both_old_values),
        rig_test(sessions_that_start_together_initialize_once_and_overwrite_no_update),
        rig_test(another_shape_in_the_store_needs_a_scope_or_a_replacement),
        rig_test(the_workers_of_one_launch_replace_only_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
