#include "tests/support/sessions.h"

static void add_enter(rig *r, const char *name, const char *op, const char *input,
                      const char *frame, bool is_constant)
{
    add_node(r, name, op, input);
    assert_ok(vh_graph_set_string(r->graph, name, "frame_name", (vh_string){frame, strlen(frame)}));
    assert_ok(vh_graph_set_boolean(r->graph, name, "is_constant", is_constant));
}

/* `text` with every # replaced by `frame`. It lasts until the eighth call from now. */
static const char *in(const char *frame, const char *text)
{
    static char names[8][128];
    static int next;
    g_autoptr(GString) name = g_string_new(text);
    g_string_replace(name, "#", frame, 0);
    char *out = names[next++ % 8];
    g_strlcpy(out, name->str, sizeof *names);
    return out;
}

/* Counts from `first` to `end`. Its body has the counter as "FRAME/i", and must add "FRAME/body".
 */
static void add_counting_loop(rig *r, const char *f, const char *first, const char *end,
                              const char *one)
{
    add_enter(r, in(f, "#/first"), "Enter", first, f, false);
    add_enter(r, in(f, "#/end"), "Enter", end, f, true);
    add_enter(r, in(f, "#/one"), "Enter", one, f, true);
    add_node(r, in(f, "#/merge"), "Merge", in(f, "#/first #/next"));
    add_node(r, in(f, "#/less"), "Less", in(f, "#/merge #/end"));
    add_node(r, in(f, "#/cond"), "LoopCond", in(f, "#/less"));
    add_node(r, in(f, "#/switch"), "Switch", in(f, "#/merge #/cond"));
    add_node(r, in(f, "#/i"), "Identity", in(f, "#/switch:1"));
    add_node(r, in(f, "#/plus"), "AddV2", in(f, "#/i #/one ^#/body"));
    add_node(r, in(f, "#/next"), "NextIteration", in(f, "#/plus"));
    add_node(r, in(f, "#/exit"), "Exit", in(f, "#/switch"));
}

static void only_the_branch_that_is_taken_runs(void **state)
{
    rig *r = *state;
    add_variable(r, "taken", "int32 0");
    add_input(r, "x", VH_INT32, NULL);
    add_input(r, "p", VH_BOOL, NULL);
    add_node(r, "switch", "Switch", "x p");
    add_node(r, "note", "AssignAdd", "taken switch:1");
    add_node(r, "yes", "Square", "switch:1 ^note");
    add_node(r, "no", "Neg", "switch:0");
    add_node(r, "merge", "Merge", "no yes");
    assert_fetches(r, TEXTS("x", "int32 3", "p", "bool true"), "merge", "int32 9");
    assert_fetches(r, TEXTS("x", "int32 4", "p", "bool false"), "merge", "int32 -4");
    assert_fetches(r, TEXTS("x", "int32 5", "p", "bool true"), "merge:1", "int32 1");
    assert_fails(try_run(r, TEXTS("x", "int32 4", "p", "bool false"), "yes", ""),
                 VH_INVALID_ARGUMENT, "not taken");
    assert_tensor_is(stored_value(r, "taken"), "int32 8");
}

static void nested_loops_see_their_own_writes(void **state)
{
    rig *r = *state;
    add_variable(r, "sum", "int32 0");
    add_constant(r, "zero", "int32 0");
    add_constant(r, "one", "int32 1");
    add_input(r, "n", VH_INT32, NULL);
    add_counting_loop(r, "outer", "zero", "n", "one");
    add_enter(r, "outer/sum", "RefEnter", "sum", "outer", true);
    add_node(r, "outer/zero", "Sub", "outer/i outer/i");
    add_counting_loop(r, "inner", "outer/zero", "outer/i", "outer/one");
    add_enter(r, "inner/sum", "RefEnter", "outer/sum", "inner", true);
    add_node(r, "inner/more", "AddV2", "inner/sum inner/i");
    add_node(r, "inner/body", "Assign", "inner/sum inner/more");
    add_node(r, "outer/body", "NoOp", "^inner/exit");
    add_node(r, "after", "Identity", "sum ^outer/exit");
    assert_fetches(r, TEXTS("n", "int32 5"), "after", "int32 10");
    assert_fetches(r, TEXTS("n", "int32 0"), "after", "int32 10");
    assert_fetches(r, TEXTS("n", "int32 3"), "outer/exit", "int32 3");
    assert_tensor_is(stored_value(r, "sum"), "int32 11");
    assert_fails(try_run(r, TEXTS("n", "int32 3"), "outer/i", ""), VH_INVALID_ARGUMENT,
                 "inside a loop");
}

static void an_input_from_outside_its_loop_is_refused(void **state)
{
    rig *r = *state;
    add_constant(r, "one", "int32 1");
    add_counting_loop(r, "loop", "one", "one", "one");
    add_node(r, "loop/body", "AddV2", "loop/i one");
    assert_fails(try_run(r, NULL, "loop/exit", ""), VH_INVALID_ARGUMENT, "node 'loop/body'");
}

static bool always(void *context)
{
    return ++*(int *)context;
}

static void an_endless_loop_can_be_interrupted(void **state)
{
    rig *r = *state;
    int questions = 0;
    r->options.interrupted = always;
    r->options.context = &questions;
    add_constant(r, "zero", "int32 0");
    add_input(r, "step", VH_INT32, NULL);
    add_constant(r, "end", "int32 4");
    add_counting_loop(r, "loop", "zero", "end", "step");
    add_node(r, "loop/body", "NoOp", "^loop/i");
    assert_fails(try_run(r, TEXTS("step", "int32 0"), "loop/exit", ""), VH_CANCELLED, "loop");
    assert_int_equal(questions, 1);
    assert_fetches(r, TEXTS("step", "int32 3"), "loop/exit", "int32 6");
}

#define INT "attr { key: 'T' value { type: DT_INT32 } } "
#define DTYPE "attr { key: 'dtype' value { type: DT_INT32 } } "
#define TYPES(key, list) "attr { key: '" key "' value { list { type: [" list "] } } } "
#define CALLS(key, name) "attr { key: '" key "' value { func { name: '" name "' } } } "
#define INPUT(name) "node { name: '" name "' op: 'Placeholder' " DTYPE "} "
#define VARIABLE \
    "node { name: 'v' op: 'VarHandleOp' " DTYPE "attr { key: 'shape' value { shape {} } } } "
#define ARGS "input_arg { name: 'x' type: DT_INT32 } input_arg { name: 'v' type: DT_RESOURCE } "
#define FUNCTION(name, outputs, body) \
    "function { signature { name: '" name "' " ARGS outputs "} " body "} "
#define OUT(name, type) "output_arg { name: '" name "' type: " type " } "
#define RET(key, value) "ret { key: '" key "' value: '" value "' } "
#define UNARY(op) "node_def { name: 'r' op: '" op "' input: 'x' " INT "} " RET("y", "r:y:0")
#define ADD_X_TO_V                                                                   \
    "node_def { name: 'add' op: 'AssignAddVariableOp' input: ['v', 'x'] " DTYPE "} " \
    "control_ret { key: 'add' value: 'add' } "
#define BRANCHES                                                                      \
    "library { " FUNCTION("square", OUT("y", "DT_INT32"), UNARY("Square") ADD_X_TO_V) \
        FUNCTION("negate", OUT("y", "DT_INT32"), UNARY("Neg")) "} "
#define BRANCH_TYPES TYPES("Tin", "DT_INT32, DT_RESOURCE") TYPES("Tout", "DT_INT32")

static void given_v_at_zero(rig *r)
{
    assert_ok(vh_client_create(r->client, &(vh_variable_spec){"v", VH_INT32}, NULL, 0, NULL));
}

static void if_runs_one_function_with_its_effects(void **state)
{
    rig *r = *state;
    given_v_at_zero(r);
    open_text_graph(r, INPUT("p") INPUT("x") VARIABLE
                    "node { name: 'if' op: 'If' input: ['p', 'x', 'v'] " BRANCH_TYPES
                    "attr { key: 'Tcond' value { type: DT_INT32 } } " CALLS("then_branch", "square")
                        CALLS("else_branch", "negate") "} " BRANCHES);
    assert_fetches(r, TEXTS("p", "int32 7", "x", "int32 3"), "if", "int32 9");
    assert_fetches(r, TEXTS("p", "int32 0", "x", "int32 4"), "if", "int32 -4");
    assert_ok(try_run(r, TEXTS("p", "int32 1", "x", "int32 5"), "", "if"));
    assert_tensor_is(stored_value(r, "v"), "int32 8");
}

static void case_takes_its_last_branch_for_any_other_index(void **state)
{
    rig *r = *state;
    given_v_at_zero(r);
    open_text_graph(r, INPUT("p") INPUT("x") VARIABLE
                    "node { name: 'case' op: 'Case' input: ['p', 'x', 'v'] " BRANCH_TYPES
                    "attr { key: 'branches' value { list { func { name: 'square' } "
                    "func { name: 'negate' } } } } } " BRANCHES);
    assert_fetches(r, TEXTS("p", "int32 0", "x", "int32 3"), "case", "int32 9");
    assert_fetches(r, TEXTS("p", "int32 1", "x", "int32 3"), "case", "int32 -3");
    assert_fetches(r, TEXTS("p", "int32 -1", "x", "int32 3"), "case", "int32 -3");
    assert_tensor_is(stored_value(r, "v"), "int32 3");
}

#define COUNT_DOWN                                                                            \
    "node_def { name: 'one' op: 'Const' " DTYPE                                               \
    "attr { key: 'value' value { tensor { dtype: DT_INT32 int_val: 1 } } } } "                \
    "node_def { name: 'r' op: 'Sub' input: ['x', 'one:output:0'] " INT "} " RET("y", "r:z:0") \
        RET("w", "v") ADD_X_TO_V
#define LOOP_FUNCTIONS                                                    \
    "library { " FUNCTION("nonzero", OUT("y", "DT_INT32"), RET("y", "x")) \
        FUNCTION("count_down", OUT("y", "DT_INT32") OUT("w", "DT_RESOURCE"), COUNT_DOWN) "} "

static void while_repeats_its_body_and_what_follows_sees_its_writes(void **state)
{
    rig *r = *state;
    given_v_at_zero(r);
    open_text_graph(
        r, INPUT("x") VARIABLE
        "node { name: 'read' op: 'ReadVariableOp' input: ['v', '^while'] " DTYPE "} "
        "node { name: 'while' op: 'While' input: ['x', 'v'] " TYPES("T", "DT_INT32, DT_RESOURCE")
            CALLS("cond", "nonzero") CALLS("body", "count_down") "} " LOOP_FUNCTIONS);
    assert_fetches(r, TEXTS("x", "int32 0"), "read", "int32 0");
    assert_fetches(r, TEXTS("x", "int32 100"), "read", "int32 5050");
    assert_fetches(r, TEXTS("x", "int32 2"), "while:0", "int32 0");
    assert_fetches(r, TEXTS("x", "int32 1"), "while:1", "int32 5054");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        rig_test(only_the_branch_that_is_taken_runs),
        rig_test(nested_loops_see_their_own_writes),
        rig_test(an_input_from_outside_its_loop_is_refused),
        rig_test(an_endless_loop_can_be_interrupted),
        rig_test(if_runs_one_function_with_its_effects),
        rig_test(case_takes_its_last_branch_for_any_other_index),
        rig_test(while_repeats_its_body_and_what_follows_sees_its_writes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
