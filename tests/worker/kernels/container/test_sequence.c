#include "tests/support/ops.h"

#include "common/tensor.h"

#define T(text) bench_tensor(bench, text)
#define RUN(op, attributes, ...) bench_run(bench, op, attributes, TENSORS(__VA_ARGS__))
#define assert_refused(text, op, attributes, ...)                                               \
    assert_fails(bench_try(bench, op, attributes, TENSORS(__VA_ARGS__), &(vh_tensor **){NULL}), \
                 VH_INVALID_ARGUMENT, text)

#define INTS "'element_dtype':'int32'"

static void a_stack_gives_back_its_last_value_first(void **)
{
    g_autoptr(op_bench) bench = op_bench_new();
    vh_tensor *stack = bench_run(bench, "Stack", "'elem_type':'int32'", NULL)[0];
    RUN("StackPush", "", stack, T("int32 1"));
    RUN("StackPush", "", stack, T("int32 [2]"));
    assert_tensor_is(RUN("StackPop", "'elem_type':'int32'", stack)[0], "int32 [2]");
    assert_tensor_is(RUN("StackPop", "'elem_type':'int32'", stack)[0], "int32 1");
    assert_refused("is empty", "StackPop", "'elem_type':'int32'", stack);
    vh_tensor *bounded = RUN("StackV2", "'elem_type':'int32'", T("int32 0"))[0];
    assert_refused("is full", "StackPushV2", "", bounded, T("int32 1"));
    assert_refused("no tensor array", "TensorArrayCloseV3", "", bounded);
}

static void a_tensor_array_is_written_once_and_cleared_by_a_read(void **)
{
    g_autoptr(op_bench) bench = op_bench_new();
    vh_tensor **made = RUN("TensorArrayV3", "'dtype':'int32', 'dynamic_size':true", T("int32 0"));
    vh_tensor *array = made[0], *flow = made[1];
    RUN("TensorArrayScatterV3", "", array, T("int32 [2,0]"), T("int32 [[1],[2]]"), flow);
    assert_tensor_is(RUN("TensorArraySizeV3", "", array, flow)[0], "int32 3");
    assert_refused("already written", "TensorArrayWriteV3", "", array, T("int32 0"), T("int32 [3]"),
                   flow);
    assert_refused("was not written", "TensorArrayReadV3", "'dtype':'int32'", array, T("int32 1"),
                   flow);
    assert_tensor_is(RUN("TensorArrayGatherV3", "'dtype':'int32', 'element_shape':[1]", array,
                         T("int32 [0,1,2]"), flow)[0],
                     "int32 [[2],[0],[1]]");
    assert_refused("was cleared", "TensorArrayReadV3", "'dtype':'int32'", array, T("int32 0"),
                   flow);
}

static void the_gradient_of_a_tensor_array_adds_up_and_knows_its_shapes(void **)
{
    g_autoptr(op_bench) bench = op_bench_new();
    vh_tensor **made = RUN("TensorArrayV3", "'dtype':'float32'", T("int32 2")), *flow = made[1];
    RUN("TensorArraySplitV3", "", made[0], T("float32 [1,2,3]"), T("int64 [1,2]"), flow);
    RUN("TensorArrayReadV3", "'dtype':'float32'", made[0], T("int32 1"), flow);
    vh_tensor *gradient = NULL;
    for (int i = 0; i < 2; i++) {
        gradient = RUN("TensorArrayGradV3", "'source':'g'", made[0], flow)[0];
        RUN("TensorArrayWriteV3", "", gradient, T("int32 0"), T("float32 [4]"), flow);
    }
    vh_tensor **joined = RUN("TensorArrayConcatV3", "'dtype':'float32'", gradient, flow);
    assert_tensor_is(joined[0], "float32 [8,0,0]");
    assert_tensor_is(joined[1], "int64 [1,2]");
}

static void a_list_that_others_hold_is_left_as_it_was(void **)
{
    g_autoptr(op_bench) bench = op_bench_new();
    vh_tensor *any = T("int32 -1"),
              *before = RUN("TensorListFromTensor", "", T("int32 [1,2]"), any)[0];
    vh_tensor *after = RUN("TensorListSetItem", "", before, T("int32 0"), T("int32 9"))[0];
    assert_tensor_is(RUN("TensorListPopBack", INTS, after, any)[1], "int32 2");
    assert_tensor_is(RUN("TensorListStack", INTS, before, any)[0], "int32 [1,2]");
    assert_tensor_is(RUN("TensorListStack", INTS, after, any)[0], "int32 [9,2]");
    assert_refused("outside a list", "TensorListGetItem", INTS, after, T("int32 2"), any);
    assert_refused("holds int32, not int8", "TensorListPushBack", "", after, T("int8 2"));
}

static void a_list_that_no_one_else_holds_is_changed_in_place(void **)
{
    g_autoptr(op_bench) bench = op_bench_new();
    vh_tensor *item = T("int32 1"),
              *shared = RUN("EmptyTensorList", INTS, T("int32 []"), T("int32 -1"))[0];
    vh_kernel *push = NULL;
    assert_ok(bench_kernel(bench, "TensorListPushBack", "", TENSORS(shared, item), &push));
    g_autoptr(vh_tensor) held = vh_tensor_ref(shared);
    g_autoptr(vh_tensor) first = NULL;
    g_autoptr(vh_tensor) second = NULL;
    assert_ok(vh_kernel_run(push, 0, TENSORS(held, item), &first));
    assert_ok(vh_kernel_run(push, 0, TENSORS(first, item), &second));
    assert_true(first != shared && second == first);
    assert_tensor_is(RUN("TensorListLength", "", second)[0], "int32 2");
}

static void unset_elements_are_zeros_in_reads_and_sums(void **)
{
    g_autoptr(op_bench) bench = op_bench_new();
    vh_tensor *any = T("int32 -1"), *unset = RUN("TensorListReserve", INTS, any, T("int32 2"))[0];
    assert_refused("not fully known", "TensorListStack", INTS, unset, any);
    vh_tensor *list = RUN("TensorListSetItem", "", unset, T("int32 1"), T("int32 [3]"))[0];
    assert_tensor_is(RUN("TensorListGetItem", INTS, list, T("int32 0"), any)[0], "int32 [0]");
    assert_tensor_is(RUN("TensorListConcat", INTS, list)[0], "int32 [0,3]");
    assert_refused("not fully known", "TensorListPopBack", INTS,
                   RUN("TensorListResize", "", list, T("int32 3"))[0], any);
    vh_tensor *shaped = RUN("TensorListReserve", INTS, T("int32 [1]"), T("int32 2"))[0];
    assert_refused("length of element 0", "TensorListConcat", INTS, shaped);
    assert_tensor_is(RUN("TensorListConcatV2", INTS, shaped, any, T("int64 [1,2]"))[0],
                     "int32 [0,0,0]");
    assert_refused("differ", "TensorListConcatV2", INTS, shaped, T("int32 [3]"), T("int64 []"));
    assert_refused("length of element 0", "TensorListConcat", INTS,
                   RUN("TensorListSetItem", "", shaped, T("int32 1"), T("int32 [3]"))[0]);
    assert_refused("length is not 2", "TensorListConcatV2", INTS, list, T("int32 [2]"),
                   T("int64 []"));
    vh_tensor *sum = RUN("AddN", "", unset, list, RUN("ZerosLike", "", list)[0], list)[0];
    assert_tensor_is(RUN("TensorListStack", INTS, sum, any)[0], "int32 [[0],[6]]");
    assert_op_fails("TensorListReserve", INTS, TEXTS("int32 -1", "int32 2000000000"),
                    "past the limit");
}

static void optionals_nest_only_so_deep(void **)
{
    g_autoptr(op_bench) bench = op_bench_new();
    vh_tensor **outputs = RUN("OptionalFromValue", "", T("int32 4"));
    assert_tensor_is(RUN("OptionalGetValue", "'output_types':['int32']", outputs[0])[0], "int32 4");
    for (int i = 0; i < 100; i++)
        outputs = RUN("OptionalFromValue", "", outputs[0]);
    assert_fails(bench_try(bench, "OptionalFromValue", "", TENSORS(outputs[0]), &outputs), VH_LIMIT,
                 "nest more than");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_stack_gives_back_its_last_value_first),
        cmocka_unit_test(a_tensor_array_is_written_once_and_cleared_by_a_read),
        cmocka_unit_test(the_gradient_of_a_tensor_array_adds_up_and_knows_its_shapes),
        cmocka_unit_test(a_list_that_others_hold_is_left_as_it_was),
        cmocka_unit_test(a_list_that_no_one_else_holds_is_changed_in_place),
        cmocka_unit_test(unset_elements_are_zeros_in_reads_and_sums),
        cmocka_unit_test(optionals_nest_only_so_deep),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
