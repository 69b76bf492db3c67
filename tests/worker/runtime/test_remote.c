/* Steps that are split across workers, which run on threads here and are reached over loopback. */
#include "tests/support/sessions.h"
#include "varhold/server.h"
#include "varhold/worker.h"
#include "worker/runtime/remote/part.h"

#define PLUGIN VH_TEST_BUILD_DIR "/lib/libexample-plugin.so"
#define WORKERS 2

typedef struct {
    rig *r;
    char *key_file;
    vh_server *server;
    GThread *server_thread, *threads[WORKERS];
    vh_worker *workers[WORKERS];
    char *addresses[WORKERS + 1];
} cluster;

static void *run_server(void *server)
{
    return GINT_TO_POINTER(vh_server_run(server));
}

static void *run_worker(void *worker)
{
    return GINT_TO_POINTER(vh_worker_run(worker));
}

/* On the port that it had before, if any. */
static void start_worker(cluster *c, int task, const char *plugin)
{
    vh_worker_options options = {sizeof options,
                                 c->addresses[task] ? c->addresses[task] : "127.0.0.1:0",
                                 c->key_file, TEXTS(plugin)};
    assert_ok(vh_worker_open(&options, &c->workers[task]));
    if (!c->addresses[task])
        c->addresses[task] = g_strdup(vh_worker_address(c->workers[task]));
    c->threads[task] = g_thread_new("worker", run_worker, c->workers[task]);
}

static void stop_worker(cluster *c, int task)
{
    vh_worker_stop(c->workers[task]);
    assert_null(g_thread_join(c->threads[task]));
    g_clear_pointer(&c->workers[task], vh_worker_free);
}

static int setup(void **state)
{
    cluster *c = *state = g_new0(cluster, 1);
    rig_setup((void **)&c->r);
    c->key_file = g_build_filename(c->r->folder, "key", NULL);
    g_autofree char *data = g_build_filename(c->r->folder, "served", NULL);
    assert_ok(vh_server_open(
        data, &(vh_server_options){sizeof(vh_server_options), "127.0.0.1:0", c->key_file},
        &c->server));
    c->server_thread = g_thread_new("server", run_server, c->server);
    assert_ok(vh_client_close(c->r->client));
    assert_ok(vh_client_connect(vh_server_address(c->server),
                                &(vh_client_options){sizeof(vh_client_options), 20, c->key_file},
                                &c->r->client));
    for (int task = 0; task < WORKERS; task++)
        start_worker(c, task, NULL);
    c->r->options.workers = (const char *const *)c->addresses;
    return 0;
}

static int teardown(void **state)
{
    cluster *c = *state;
    end_session(c->r);
    assert_ok(vh_client_close(g_steal_pointer(&c->r->client)));
    for (int task = 0; task < WORKERS; task++) {
        stop_worker(c, task);
        g_free(c->addresses[task]);
    }
    vh_server_stop(c->server);
    assert_null(g_thread_join(c->server_thread));
    vh_server_free(c->server);
    rig_teardown((void **)&c->r);
    g_free(c->key_file);
    g_free(c);
    return 0;
}

#define cluster_test(test) cmocka_unit_test_setup_teardown(test, setup, teardown)

static void add_on(rig *r, int task, const char *name, const char *op, const char *inputs)
{
    g_autofree char *device = g_strdup_printf("/job:worker/replica:0/task:%d/device:CPU:0", task);
    add_node(r, name, op, inputs);
    assert_ok(vh_graph_set_device(r->graph, name, device));
}

static vh_worker_counts counts(const cluster *c, int task)
{
    return vh_worker_count(c->workers[task]);
}

/* y = -(x * w), and `train` adds y to w. */
static void given_two_halves(rig *r)
{
    add_input(r, "x", VH_FLOAT32, NULL);
    add_variable(r, "w", "float32 [1,2]");
    add_on(r, 0, "product", "Mul", "x w");
    add_on(r, 1, "y", "Neg", "product");
    add_on(r, 1, "train", "AssignAdd", "w y");
}

static void each_part_is_registered_once_and_tensors_go_straight_across(void **state)
{
    cluster *c = *state;
    given_two_halves(c->r);
    for (int step = 0; step < 3; step++)
        assert_fetches(c->r, TEXTS("x", "float32 [3,4]"), "y", "float32 [-3,-8]");
    assert_int_equal(counts(c, 0).parts, 1);
    assert_int_equal(counts(c, 1).parts, 1);
    assert_int_equal(counts(c, 0).steps, 3);
    assert_int_equal(counts(c, 1).tensors_from_workers, 3);
}

static void workers_read_what_the_last_step_wrote(void **state)
{
    cluster *c = *state;
    given_two_halves(c->r);
    assert_fetches(c->r, TEXTS("x", "float32 -1"), "train", "float32 [2,4]");
    assert_fetches(c->r, TEXTS("x", "float32 -1"), "train", "float32 [4,8]");
    assert_int_equal(counts(c, 0).steps, 2);
}

static void with_an_embedded_store_the_session_sends_the_variables(void **state)
{
    cluster *c = *state;
    assert_ok(vh_client_close(c->r->client));
    assert_ok(vh_client_open(NULL, &(vh_client_options){sizeof(vh_client_options), 20, c->key_file},
                             &c->r->client));
    workers_read_what_the_last_step_wrote(state);
}

static void a_task_that_the_cluster_lacks_wraps_round(void **state)
{
    cluster *c = *state;
    add_input(c->r, "x", VH_STRING, NULL);
    add_on(c->r, 7, "y", "Add", "x x");
    assert_fetches(c->r, TEXTS("x", "string ['a','','bc']"), "y", "string ['aa','','bcbc']");
    assert_fetches(c->r, TEXTS("x", "string[0] []"), "y", "string[0] []");
    assert_int_equal(counts(c, 0).steps, 0);
    assert_int_equal(counts(c, 1).steps, 2);
}

static void a_conditional_stays_whole_and_its_result_crosses(void **state)
{
    cluster *c = *state;
    add_input(c->r, "x", VH_INT32, NULL);
    add_input(c->r, "p", VH_BOOL, NULL);
    add_on(c->r, 0, "switch", "Switch", "x p");
    add_on(c->r, 1, "no", "Neg", "switch:0");
    add_on(c->r, 0, "yes", "Square", "switch:1");
    add_on(c->r, 1, "merge", "Merge", "no yes");
    add_on(c->r, 1, "y", "Add", "merge x");
    assert_fetches(c->r, TEXTS("x", "int32 3", "p", "bool true"), "y", "int32 12");
    assert_fetches(c->r, TEXTS("x", "int32 3", "p", "bool false"), "y", "int32 0");
    assert_int_equal(counts(c, 1).tensors_from_workers, 2);
}

static void a_dead_tensor_that_would_cross_is_an_error_not_a_hang(void **state)
{
    cluster *c = *state;
    add_input(c->r, "p", VH_BOOL, NULL);
    add_on(c->r, 0, "switch", "Switch", "p p");
    add_on(c->r, 0, "half", "Merge", "switch:1");
    add_on(c->r, 1, "y", "LogicalNot", "half");
    assert_fails(try_run(c->r, TEXTS("p", "bool false"), "y", ""), VH_INVALID_ARGUMENT,
                 "'half' is on a branch that was not taken");
    assert_fetches(c->r, TEXTS("p", "bool true"), "y", "bool false");
}

static void the_users_of_a_stack_share_its_process(void **state)
{
    rig *r = ((cluster *)*state)->r;
    add_input(r, "x", VH_INT32, NULL);
    add_on(r, 0, "stack", "Stack", "");
    add_on(r, 1, "handle", "Identity", "stack");
    add_on(r, 1, "push", "StackPush", "handle x");
    add_node(r, "pop", "StackPop", "stack ^push");
    assert_ok(vh_graph_set_type(r->graph, "stack", "elem_type", VH_INT32));
    assert_ok(vh_graph_set_type(r->graph, "pop", "elem_type", VH_INT32));
    assert_fetches(r, TEXTS("x", "int32 3"), "pop", "int32 3");
}

/* One input of the loop goes through both workers first, and the other does not. */
static void a_loop_waits_for_inputs_from_afar_before_its_result_is_sent(void **state)
{
    cluster *c = *state;
    rig *r = c->r;
    add_input(r, "x", VH_INT32, NULL);
    add_on(r, 0, "square", "Square", "x");
    add_on(r, 1, "limit", "Square", "square");
    add_on(r, 0, "enter", "Enter", "x");
    add_on(r, 1, "bound", "Enter", "limit");
    assert_ok(vh_graph_set_string(r->graph, "enter", "frame_name", (vh_string){"f", 1}));
    assert_ok(vh_graph_set_string(r->graph, "bound", "frame_name", (vh_string){"f", 1}));
    assert_ok(vh_graph_set_boolean(r->graph, "bound", "is_constant", true));
    add_node(r, "merge", "Merge", "enter next");
    add_node(r, "less", "Less", "merge bound");
    add_node(r, "go", "LoopCond", "less");
    add_node(r, "switch", "Switch", "merge go");
    add_node(r, "twice", "Add", "switch:1 switch:1");
    add_node(r, "next", "NextIteration", "twice");
    add_node(r, "exit", "Exit", "switch:0");
    add_on(r, 1, "y", "Neg", "exit");
    assert_fetches(r, TEXTS("x", "int32 3"), "y", "int32 -96");
    assert_int_equal(counts(c, 0).steps, 1);
}

static void add_random_node(rig *r, GRand *random, int number)
{
    static const char *const ops[] = {"Add", "Sub", "Mul", "MatMul", "Maximum"};
    g_autofree char *name = g_strdup_printf("n%d", number);
    g_autofree char *raw = g_strdup_printf("raw%d", number);
    int picks[3];
    for (int i = 0; i < 3; i++)
        picks[i] = g_rand_int_range(random, MAX(number - 8, 0), number);
    g_autofree char *inputs = g_strdup_printf(g_rand_boolean(random) ? "n%d n%d" : "n%d n%d ^n%d",
                                              picks[0], picks[1], picks[2]);
    const char *op = ops[g_rand_int_range(random, 0, G_N_ELEMENTS(ops))];
    if (g_rand_int_range(random, 0, 4))
        add_on(r, g_rand_int_range(random, 0, 3), raw, op, inputs);
    else
        add_node(r, raw, op, inputs);
    add_on(r, g_rand_int_range(random, 0, 3), name, "Sin", raw);
}

static void any_placement_gives_the_bits_of_one_process(void **state)
{
    cluster *c = *state;
    rig *r = c->r;
    for (guint seed = 0; seed < 8; seed++) {
        g_autoptr(GRand) random = g_rand_new_with_seed(seed);
        vh_graph_free(r->graph);
        r->graph = vh_graph_new();
        add_input(r, "n0", VH_FLOAT32, NULL);
        add_variable(r, "n1", "float32 [[0.1,0.7],[-1.3,2.9]]");
        add_constant(r, "shape", "int32 [2,2]");
        add_on(r, 1, "n2", "RandomUniform", "shape");
        assert_ok(vh_graph_set_type(r->graph, "n2", "dtype", VH_FLOAT32));
        for (int number = 3; number < 60; number++)
            add_random_node(r, random, number);

        g_autoptr(vh_tensor) alone = NULL;
        for (int is_split = 0; is_split < 2; is_split++) {
            r->options.workers = is_split ? (const char *const *)c->addresses : NULL;
            assert_ok(try_run(r, TEXTS("n0", "float32 [[1,2],[3,4]]"), "n59 n30", "n58"));
            if (!is_split)
                alone = vh_tensor_ref(r->values[0]);
            assert_tensor_equal(r->values[0], alone);
            end_session(r);
        }
    }
    assert_int_equal(counts(c, 0).steps, 8);
}

static void a_failure_names_its_worker_and_node_and_writes_nothing(void **state)
{
    cluster *c = *state;
    given_two_halves(c->r);
    add_constant(c->r, "one", "float32 [1,1]");
    add_node(c->r, "bump", "AssignAdd", "w one");
    g_autofree char *who = g_strdup_printf("worker 0 (%s): node 'product'", c->addresses[0]);
    assert_fails(try_run(c->r, TEXTS("x", "float32 [1,2,3]"), "", "bump y"), VH_INVALID_ARGUMENT,
                 who);
    assert_tensor_is(stored_value(c->r, "w"), "float32 [1,2]");
    assert_fetches(c->r, TEXTS("x", "float32 1"), "y", "float32 [-1,-2]");
}

static void a_session_names_a_dead_worker_and_goes_on_when_it_is_back(void **state)
{
    cluster *c = *state;
    given_two_halves(c->r);
    assert_fetches(c->r, TEXTS("x", "float32 -1"), "train", "float32 [2,4]");
    stop_worker(c, 1);
    assert_fails(try_run(c->r, TEXTS("x", "float32 -1"), "", "train"), VH_UNAVAILABLE,
                 c->addresses[1]);
    assert_fetches(c->r, TEXTS("x", "float32 1"), "product", "float32 [2,4]");
    start_worker(c, 1, NULL);
    assert_fetches(c->r, TEXTS("x", "float32 -1"), "train", "float32 [4,8]");
}

static void a_variable_that_was_replaced_is_found_again(void **state)
{
    cluster *c = *state;
    given_two_halves(c->r);
    assert_fetches(c->r, TEXTS("x", "float32 1"), "y", "float32 [-1,-2]");
    vh_variable *old;
    assert_ok(vh_client_find(c->r->client, "w", &old));
    assert_ok(vh_variable_delete(old, 0));
    vh_variable_free(old);
    assert_ok(vh_client_create(c->r->client, &(vh_variable_spec){"w"},
                               bench_tensor(c->r->bench, "float32 [5,6]"), 0, NULL));
    assert_fetches(c->r, TEXTS("x", "float32 1"), "y", "float32 [-5,-6]");
}

static void set_every_kind_of_attribute(rig *r, const char *node)
{
    vh_graph *graph = r->graph;
    const vh_tensor *tensor = bench_tensor(r->bench, "int32 [1,2]");
    vh_string text = {"ab", 2};
    assert_ok(vh_graph_set_type(graph, node, "type_value", VH_INT8));
    assert_ok(vh_graph_set_type_list(graph, node, "type_list", (vh_dtype[]){VH_BOOL}, 1));
    assert_ok(vh_graph_set_int64(graph, node, "int32_value", -3));
    assert_ok(vh_graph_set_int64_list(graph, node, "int32_list", (int64_t[]){1, 2}, 2));
    assert_ok(vh_graph_set_int64(graph, node, "int64_value", 5000000000));
    assert_ok(vh_graph_set_int64_list(graph, node, "int64_list", NULL, 0));
    assert_ok(vh_graph_set_float32(graph, node, "float32_value", 1.5F));
    assert_ok(vh_graph_set_float32_list(graph, node, "float32_list", (float[]){2}, 1));
    assert_ok(vh_graph_set_boolean(graph, node, "boolean_value", true));
    assert_ok(vh_graph_set_boolean_list(graph, node, "boolean_list", (bool[]){false, true}, 2));
    assert_ok(vh_graph_set_string(graph, node, "string_value", text));
    assert_ok(vh_graph_set_string_list(graph, node, "string_list", &text, 1));
    assert_ok(vh_graph_set_shape(graph, node, "shape_value", VH_SHAPE(2, -1)));
    assert_ok(vh_graph_set_shape_list(graph, node, "shape_list", (const vh_shape *[]){NULL}, 1));
    assert_ok(vh_graph_set_tensor(graph, node, "tensor_value", tensor));
    assert_ok(vh_graph_set_tensor_list(graph, node, "tensor_list", &tensor, 1));
    assert_ok(vh_graph_set_function(graph, node, "function_value", "f"));
    assert_ok(vh_graph_set_function_list(graph, node, "function_list", TEXTS("g", "h"), 2));
}

static void a_plugin_reads_every_attribute_on_a_worker_that_loaded_it_itself(void **state)
{
    cluster *c = *state;
    c->r->options.plugins = TEXTS(PLUGIN);
    add_on(c->r, 0, "text", "DescribeAttributes", "");
    set_every_kind_of_attribute(c->r, "text");
    assert_fails(try_run(c->r, NULL, "text", ""), VH_UNSUPPORTED, "ops: DescribeAttributes");
    stop_worker(c, 0);
    start_worker(c, 0, PLUGIN);
    assert_fetches(
        c->r, NULL, "text",
        "string 'type_value: int8\\ntype_list: bool\\nint32_value: -3\\nint32_list: 1 2\\n"
        "int64_value: 5000000000\\nint64_list:\\nfloat32_value: 1.5\\nfloat32_list: 2\\n"
        "boolean_value: true\\nboolean_list: false true\\nstring_value: ab\\n"
        "string_list: ab\\nshape_value: [2,-1]\\nshape_list: ?\\n"
        "tensor_value: int32[2]\\ntensor_list: int32[2]\\nfunction_value: f\\n"
        "function_list: g h\\nstring_list has 2 bytes in 1 strings\\n'");
    assert_int_equal(counts(c, 0).steps, 1);
}

static void a_worker_refuses_a_part_that_opens_a_file_or_is_miswired(void **state)
{
    rig *r = ((cluster *)*state)->r;
    add_node(r, "load", "InitializeTableFromTextFileV2", "");
    add_node(r, "nothing", "NoOp", "");
    g_autofree char *path = g_build_filename(r->folder, "graph.pb", NULL);
    assert_ok(vh_graph_save(r->graph, path));
    g_autoptr(vh_model) model = NULL;
    assert_ok(vh_model_load(path, NULL, op_bench_table(r->bench), &model));
    g_autoptr(vh_runtime) runtime = vh_runtime_new(model, op_bench_table(r->bench), NULL, NULL, 0);

    Vh__Remote__Node node = VH__REMOTE__NODE__INIT, *nodes[] = {&node};
    Vh__Remote__Part wiring = VH__REMOTE__PART__INIT;
    wiring.n_nodes = 1;
    wiring.nodes = nodes;
    vh_exchange on_a_worker = {0};
    vh_part *part;
    assert_fails(vh_part_new(runtime, &wiring, &on_a_worker, &part), VH_INVALID_ARGUMENT,
                 "does not run node 'load'");
    node.original = 2;
    assert_fails(vh_part_new(runtime, &wiring, &on_a_worker, &part), VH_INVALID_ARGUMENT, "lacks");
    node.original = 1;
    node.n_controls = 1;
    node.controls = (uint32_t[]){1};
    assert_fails(vh_part_new(runtime, &wiring, &on_a_worker, &part), VH_INVALID_ARGUMENT,
                 "nowhere");
    node.controls[0] = 0;
    assert_fails(vh_part_new(runtime, &wiring, &on_a_worker, &part), VH_INVALID_ARGUMENT, "cycle");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cluster_test(each_part_is_registered_once_and_tensors_go_straight_across),
        cluster_test(workers_read_what_the_last_step_wrote),
        cluster_test(with_an_embedded_store_the_session_sends_the_variables),
        cluster_test(a_task_that_the_cluster_lacks_wraps_round),
        cluster_test(a_conditional_stays_whole_and_its_result_crosses),
        cluster_test(a_dead_tensor_that_would_cross_is_an_error_not_a_hang),
        cluster_test(the_users_of_a_stack_share_its_process),
        cluster_test(a_loop_waits_for_inputs_from_afar_before_its_result_is_sent),
        cluster_test(any_placement_gives_the_bits_of_one_process),
        cluster_test(a_failure_names_its_worker_and_node_and_writes_nothing),
        cluster_test(a_session_names_a_dead_worker_and_goes_on_when_it_is_back),
        cluster_test(a_variable_that_was_replaced_is_found_again),
        cluster_test(a_plugin_reads_every_attribute_on_a_worker_that_loaded_it_itself),
        cluster_test(a_worker_refuses_a_part_that_opens_a_file_or_is_miswired),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
