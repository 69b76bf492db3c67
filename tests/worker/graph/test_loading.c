/* Models written here as text, and graphs that are built. */
#include <stdio.h>

#include "common/formats/text_proto.h"
#include "common/tensor.h"
#include "tests/support/testing.h"
#include "worker/graph/builder.h"
#include "worker/graph/node_def.h"

#define ATTR(key, value) " attr { key: '" key "' value { " value " } }"
#define NODE(name, op, rest) " node { name: '" name "' op: '" op "' " rest " }"
#define INNER(name, op, rest) " node_def { name: '" name "' op: '" op "' " rest " }"
#define CALLS(function) ATTR("f", "func { name: '" function "' }")
#define FUNCTION(name, rest)                                                          \
    " function { signature { name: '" name "' input_arg { name: 'x' type: DT_FLOAT }" \
    " output_arg { name: 'y' type: DT_FLOAT } } " rest " }"
#define RETURNS(tensor) " ret { key: 'y' value: '" tensor "' }"
#define INPUT NODE("in", "Placeholder", ATTR("dtype", "type: DT_FLOAT"))
#define HANDLE(name, shared)                                                        \
    NODE(name, "VarHandleOp",                                                       \
         ATTR("dtype", "type: DT_FLOAT") ATTR("shape", "shape { dim { size: 2 } }") \
             ATTR("shared_name", "s: '" shared "'"))

typedef struct {
    char *folder;
    vh_op_table *ops;
    vh_model *model;
} fixture;

static int setup(void **state)
{
    *state = g_memdup2(&(fixture){make_scratch(), vh_op_table_new()}, sizeof(fixture));
    return 0;
}

static int teardown(void **state)
{
    fixture *f = *state;
    vh_model_free(f->model);
    vh_op_table_free(f->ops);
    remove_scratch(f->folder);
    g_free(f);
    return 0;
}

static vh_status load_bytes(fixture *f, const char *name, const void *data, size_t size,
                            const char *tags)
{
    g_autofree char *path = g_build_filename(f->folder, name, NULL);
    remove(path); /* Without flags, GLib neither syncs nor truncates. */
    assert_true(g_file_set_contents_full(path, data, (gssize)size, 0, 0600, NULL));
    g_clear_pointer(&f->model, vh_model_free);
    return vh_model_load(path, tags, f->ops, &f->model);
}

static vh_status load(fixture *f, const char *name, const char *text)
{
    return load_bytes(f, name, text, strlen(text), NULL);
}

static const vh_ir_node *node_of(const fixture *f, const char *name)
{
    const vh_ir_node *node = vh_ir_find_node(f->model->graph, name);
    assert_non_null(node);
    return node;
}

static const char with_a_call[] =
    NODE("call", "PartitionedCall", "input: 'in' input: '^first' device: '/job:worker'" CALLS("f"))
        INPUT NODE("first", "NoOp", "") " library {" FUNCTION(
            "f", INNER("u", "Unique", "input: 'x'" ATTR("T", "placeholder: 'T'"))
                     INNER("effect", "NoOp", "")
                         RETURNS("u:idx:0") " control_ret { value: 'effect' }") "}";

static void a_call_is_inlined_with_its_outputs_effects_and_device(void **state)
{
    fixture *f = *state;
    assert_fails(load(f, "g.pbtxt", with_a_call), VH_INVALID_ARGUMENT,
                 "node 'call/u': nothing gives a value to '$T'");
    g_autoptr(GString) text = g_string_new(with_a_call);
    g_string_replace(text, "func { name: 'f' }", "func { name: 'f'" ATTR("T", "type: DT_FLOAT") "}",
                     1);
    assert_ok(load(f, "g.pbtxt", text->str));

    const vh_ir_node *call = node_of(f, "call"), *inner = node_of(f, "call/u");
    assert_string_equal(call->op, "IdentityN");
    assert_ptr_equal(call->inputs[0].node, inner);
    assert_int_equal(call->inputs[0].index, 1);
    assert_ptr_equal(call->controls[0], node_of(f, "call/effect"));
    assert_ptr_equal(vh_ir_source(inner->inputs[0]).node, node_of(f, "in"));
    assert_ptr_equal(inner->controls[0]->controls[0], node_of(f, "first"));
    assert_int_equal(vh_ir_attr(inner, "T", VH_ATTR(TYPE))->type, VH_FLOAT32);
    assert_string_equal(inner->device, "/job:worker");
    assert_true(node_of(f, "in")->id < inner->id && inner->id < call->id);
}

static void a_malformed_graph_is_refused_with_the_node_or_the_cause(void **state)
{
    static const struct {
        const char *text, *error;
        vh_status status;
    } cases[] = {
        {NODE("a", "Neg", "input: 'b'") NODE("b", "Neg", "input: '^a'"), "cycle: node 'a'",
         VH_INVALID_ARGUMENT},
        {NODE("a", "NextIteration", "input: 'b'") NODE("b", "Neg", "input: 'a'"), "cycle",
         VH_INVALID_ARGUMENT},
        {NODE("a", "Neg", "input: 'gone:1'"), "node 'a': its input 'gone:1'", VH_INVALID_ARGUMENT},
        {INPUT INPUT, "two nodes are named 'in'", VH_INVALID_ARGUMENT},
        {NODE("v", "VariableV2", ""), "variable 'v': it lacks", VH_INVALID_ARGUMENT},
        {NODE("c", "PartitionedCall", CALLS("f")), "node 'c': the graph has no function 'f'",
         VH_NOT_FOUND},
        {NODE("c", "f", "") " library {" FUNCTION("f", RETURNS("x")) "}",
         "node 'c' passes 0 inputs", VH_INVALID_ARGUMENT},
        {INPUT NODE("c", "f", "input: 'in'") " library {" FUNCTION("f", "") "}",
         "'f' does not return its 'y'", VH_INVALID_ARGUMENT},
        {NODE("c", "f", "") " library {" FUNCTION("f", INNER("again", "f", "")) "}",
         "'f' calls itself", VH_UNSUPPORTED},
        {"", "empty or truncated", VH_CORRUPT},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        assert_fails(load(*state, "g.pbtxt", cases[i].text), cases[i].status, cases[i].error);
}

static vh_status load_nested_calls(fixture *f, int depth, int calls)
{
    g_autoptr(GString) text = g_string_new(INPUT NODE("c", "f0", "input: 'in'") " library {");
    for (int level = 0; level < depth; level++) {
        g_autoptr(GString) body = g_string_new(NULL);
        for (int i = 0; i < calls && level + 1 < depth; i++)
            g_string_append_printf(body, INNER("c%d", "f%d", "input: 'x'"), i, level + 1);
        g_string_append_printf(text, FUNCTION("f%d", "%s" RETURNS("x")), level, body->str);
    }
    return load(f, "g.pbtxt", g_string_append(text, "}")->str);
}

static void calls_that_nest_or_multiply_absurdly_are_refused(void **state)
{
    assert_ok(load_nested_calls(*state, VH_MAX_CALL_DEPTH, 1));
    assert_fails(load_nested_calls(*state, 5000, 1), VH_LIMIT, "nest too deeply");
    assert_fails(load_nested_calls(*state, 60, 2), VH_LIMIT, "over 2000000 nodes");
}

static void a_very_long_chain_in_the_wrong_order_is_sorted(void **state)
{
    fixture *f = *state;
    g_autoptr(GString) text = g_string_new(NULL);
    for (int i = 30000; i > 0; i--)
        g_string_append_printf(text, NODE("n%d", "Step", "input: 'n%d'"), i, i - 1);
    assert_ok(load(f, "g.pbtxt", g_string_append(text, NODE("n0", "NoOp", ""))->str));
    assert_int_equal(node_of(f, "n30000")->id, 30000);
}

static void no_truncation_of_a_binary_graph_loads_as_that_graph(void **state)
{
    fixture *f = *state;
    static const char text[] = NODE("c", "PartitionedCall", "input: 'in'" CALLS("f")) INPUT
        " library {" FUNCTION("f", RETURNS("x")) "}";
    g_autoptr(vh_arena) arena = vh_arena_new();
    Vh__Tf__GraphDef *graph;
    assert_ok(
        vh_text_proto_parse(arena, &vh__tf__graph_def__descriptor, text, strlen(text), &graph));
    ProtobufCBinaryData packed = vh_proto_pack(arena, graph);
    assert_ok(load_bytes(f, "g.pb", packed.data, packed.len, NULL));
    for (size_t size = 0; size < packed.len; size++)
        assert_int_not_equal(load_bytes(f, "g.pb", packed.data, size, NULL), VH_OK);
}

static void one_shared_name_is_one_variable_only_in_tensorflow_1(void **state)
{
    fixture *f = *state;
    assert_ok(load(f, "m.meta", "graph_def {" HANDLE("other", "w") HANDLE("w", "w") "}"));
    assert_int_equal(f->model->variable_count, 1);
    assert_ptr_equal(vh_model_find_variable(f->model, "other:0"), node_of(f, "w")->variable);

    assert_ok(load(f, "saved_model.pbtxt",
                   "meta_graphs { object_graph_def {} graph_def {" HANDLE("other", "w")
                       HANDLE("w", "w") "} }"));
    assert_int_equal(f->model->variable_count, 2);
    assert_string_equal(node_of(f, "w")->variable->name, "w");
    assert_string_equal(node_of(f, "other")->variable->name, "other");
}

#define STRINGS(name, first, second)                                                             \
    NODE(name, "Const",                                                                          \
         ATTR("value", "tensor { dtype: DT_STRING tensor_shape { dim { size: 2 } } string_val: " \
                       "['" first "', '" second "'] }"))
#define RESTORED_HALVES(second_slice)                                                    \
    "saver_def { restore_op_name: 'all' } graph_def {" HANDLE("a", "") HANDLE("b", "")   \
        INPUT STRINGS("keys", "table", "table") STRINGS("slices", "4 0,2", second_slice) \
            NODE("read", "RestoreV2", "input: ['in', 'keys', 'slices']")                 \
                NODE("to_a", "AssignVariableOp", "input: ['a', 'read']")                 \
                    NODE("to_b", "AssignVariableOp", "input: ['b', 'read:1']")           \
                        NODE("all", "NoOp", "input: ['^to_a', '^to_b']") "}"

static void the_saver_tells_keys_and_slices(void **state)
{
    fixture *f = *state;
    assert_ok(load(f, "m.meta", RESTORED_HALVES("4 2,2")));
    const vh_model_variable *table = vh_model_find_variable(f->model, "table");
    assert_true(vh_shape_equal(&table->shape, VH_SHAPE(4)));
    assert_int_equal(table->parts[node_of(f, "b")->part].box.start[0], 2);

    assert_fails(load(f, "m.meta", RESTORED_HALVES("4 1,2")), VH_INVALID_ARGUMENT, "overlap");
    assert_fails(load(f, "m.meta", RESTORED_HALVES("4 3,2")), VH_INVALID_ARGUMENT, "node 'to_b'");
    assert_fails(load(f, "saved_model.pbtxt", "meta_graphs {" RESTORED_HALVES("4 2,2") "}"),
                 VH_NOT_FOUND, "variables.index");
}

#define TAGGED(tags, node) \
    " meta_graphs { meta_info_def { tags: " tags " } graph_def {" NODE(node, "NoOp", "") "} }"

static void tags_pick_a_graph(void **state)
{
    fixture *f = *state;
    static const char text[] = TAGGED("['serve', 'gpu']", "fast") TAGGED("'serve'", "plain");
    assert_ok(load(f, "saved_model.pbtxt", text));
    node_of(f, "plain");
    assert_ok(load_bytes(f, "saved_model.pbtxt", text, strlen(text), "gpu, serve"));
    node_of(f, "fast");
    assert_fails(load_bytes(f, "saved_model.pbtxt", text, strlen(text), "train"), VH_NOT_FOUND,
                 "there are 'gpu,serve', 'serve'");
}

#define WITH_ASSET(file)              \
    "meta_graphs { graph_def {" INPUT \
    "} asset_file_def { tensor_info { name: 'in:0' } filename: '" file "' } }"

static void an_asset_lies_inside_its_model(void **state)
{
    fixture *f = *state;
    assert_ok(load(f, "saved_model.pbtxt", WITH_ASSET("v.txt")));
    assert_true(g_str_has_suffix(f->model->assets[0].path, "/assets/v.txt"));
    assert_fails(load(f, "saved_model.pbtxt", WITH_ASSET("../../v.txt")), VH_INVALID_ARGUMENT,
                 "outside the model");
}

static void a_built_graph_is_saved_with_the_attributes_that_its_inputs_tell(void **state)
{
    fixture *f = *state;
    g_autoptr(vh_tensor) axis = tensor_of(VH_INT64, VH_SCALAR, &(int64_t){0});
    vh_graph *graph = vh_graph_new();
    assert_ok(vh_graph_add_node(graph, "y", "ConcatV2", (const char *[]){"^w", "x", "x", "w"}, 4));
    assert_ok(vh_graph_add_placeholder(graph, "x", VH_FLOAT64, VH_SHAPE(-1)));
    assert_ok(vh_graph_add_variable(graph, "w", axis));
    assert_fails(vh_graph_add_constant(graph, "x", axis), VH_INVALID_ARGUMENT, "already has");
    assert_fails(vh_graph_add_constant(graph, "a:0", axis), VH_INVALID_ARGUMENT, "cannot name");
    assert_fails(vh_graph_add_placeholder(graph, "bad", VH_INT8, VH_SHAPE(-2)), VH_INVALID_ARGUMENT,
                 "");
    assert_fails(vh_graph_set_int64(graph, "bad", "N", 1), VH_NOT_FOUND, "no node 'bad'");

    g_autofree char *path = g_build_filename(f->folder, "built.pb", NULL);
    assert_ok(vh_graph_save(graph, path));
    vh_graph_free(graph);
    assert_ok(vh_model_load(path, NULL, f->ops, &f->model));
    const Vh__Tf__NodeDef *saved = f->model->meta->graph_def->node[0];
    assert_string_equal(saved->input[3], "^w");
    assert_int_equal(vh_attrs_find(VH_ATTRS(saved), "N")->i, 2);
    assert_int_equal(vh_attrs_find(VH_ATTRS(saved), "T")->type, VH_FLOAT64);
    assert_int_equal(vh_attrs_find(VH_ATTRS(saved), "Tidx")->type, VH_INT64);
    assert_ptr_equal(f->model->variables[0].parts[0].initializer, node_of(f, "w/Assign"));
}

#define loading_test(test) cmocka_unit_test_setup_teardown(test, setup, teardown)

int main(void)
{
    const struct CMUnitTest tests[] = {
        loading_test(a_call_is_inlined_with_its_outputs_effects_and_device),
        loading_test(a_malformed_graph_is_refused_with_the_node_or_the_cause),
        loading_test(calls_that_nest_or_multiply_absurdly_are_refused),
        loading_test(a_very_long_chain_in_the_wrong_order_is_sorted),
        loading_test(no_truncation_of_a_binary_graph_loads_as_that_graph),
        loading_test(one_shared_name_is_one_variable_only_in_tensorflow_1),
        loading_test(the_saver_tells_keys_and_slices),
        loading_test(tags_pick_a_graph),
        loading_test(an_asset_lies_inside_its_model),
        loading_test(a_built_graph_is_saved_with_the_attributes_that_its_inputs_tell),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
