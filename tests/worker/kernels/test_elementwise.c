#include "tests/support/ops.h"

static void operands_broadcast_against_each_other(void **)
{
    assert_op("Sub", "", TEXTS("float32 [[10],[20]]", "float32 [1,2,3]"),
              TEXTS("float32 [[9,8,7],[19,18,17]]"));
    assert_op("Mul", "", TEXTS("int64 3", "int64 [1,2]"), TEXTS("int64 [3,6]"));
    assert_op("AddV2", "", TEXTS("float32[0,1] []", "float32 [1,2]"), TEXTS("float32[0,2] []"));
    assert_op_fails("AddV2", "", TEXTS("int32 [1,2]", "int32 [1,2,3]"), "do not broadcast");
    assert_op_fails("ReluGrad", "", TEXTS("float32 [1,2]", "float32 [1]"), "shape");
}

static vh_tensor *counting(const vh_shape *shape, int32_t step)
{
    vh_tensor *tensor;
    assert_ok(vh_tensor_new(VH_INT32, shape, &tensor));
    for (int32_t i = 0; i < vh_tensor_count(tensor); i++)
        ((int32_t *)vh_tensor_data(tensor))[i] = i * step;
    return tensor;
}

static void broadcasting_holds_across_blocks(void **)
{
    static const int64_t widths[] = {1, 3, 32, 1000, 1024, 1500};
    for (size_t w = 0; w < G_N_ELEMENTS(widths); w++) {
        int64_t width = widths[w], rows = 5000 / width;
        g_autoptr(op_bench) bench = op_bench_new();
        vh_tensor *column = counting(VH_SHAPE(rows, 1), (int32_t)width);
        vh_tensor *row = counting(VH_SHAPE(width), 1), *want = counting(VH_SHAPE(rows, width), 1);
        assert_tensor_equal(bench_run(bench, "AddV2", "", TENSORS(column, row))[0], want);
        vh_tensor_free(column);
        vh_tensor_free(row);
        vh_tensor_free(want);
    }
}

static void integers_wrap_and_divide_as_tensorflow_does(void **)
{
    assert_op("AddV2", "", TEXTS("int8 [127]", "int8 [1]"), TEXTS("int8 [-128]"));
    assert_op("FloorDiv", "", TEXTS("int32 [7,-7,7,-2147483648]", "int32 [2,2,-2,-1]"),
              TEXTS("int32 [3,-4,-4,-2147483648]"));
    assert_op("FloorMod", "", TEXTS("int64 [7,-7,7]", "int64 [3,3,-3]"), TEXTS("int64 [1,2,-2]"));
    assert_op("TruncateMod", "", TEXTS("int32 [-7]", "int32 [3]"), TEXTS("int32 [-1]"));
    assert_op("Pow", "", TEXTS("int32 [-2,0]", "int32 [3,0]"), TEXTS("int32 [-8,1]"));
    assert_op_fails("Div", "", TEXTS("uint8 [1]", "uint8 [0]"), "division by zero");
    assert_op_fails("Pow", "", TEXTS("int32 [2]", "int32 [-1]"), "negative power");
}

static void a_short_quotient_is_rounded_before_it_is_cut(void **)
{
    const char *const *in = TEXTS("bfloat16 [3.015625]", "bfloat16 [1.0078125]"); /* 2.9922 */
    assert_op("FloorDiv", "", in, TEXTS("bfloat16 [3]"));
    assert_op("TruncateDiv", "", in, TEXTS("bfloat16 [3]"));
}

static void bits_are_counted_and_shifted_within_the_declared_width(void **)
{
    assert_op("PopulationCount", "", TEXTS("int8 [-1,5]"), TEXTS("uint8 [8,2]"));
    assert_op("LeftShift", "", TEXTS("uint8 [1,1,1]", "uint8 [1,7,100]"),
              TEXTS("uint8 [2,128,128]"));
    assert_op("RightShift", "", TEXTS("int16 [-8,8]", "int16 [1,-1]"), TEXTS("int16 [-4,8]"));
}

static void nan_and_infinity_pass_through_where_they_should(void **)
{
    assert_op_near("Maximum", "", TEXTS("float32 ['nan',1,1]", "float32 [1,'nan',2]"),
                   TEXTS("float32 ['nan','nan',2]"), 1e-6);
    assert_op_near("Relu", "", TEXTS("float32 ['nan',-1,2]"), TEXTS("float32 ['nan',0,2]"), 1e-6);
    assert_op("DivNoNan", "", TEXTS("float32 [1,1]", "float32 [0,2]"), TEXTS("float32 [0,0.5]"));
    assert_op("Sigmoid", "", TEXTS("float32 [-1000,0,1000]"), TEXTS("float32 [0,0.5,1]"));
    assert_op("Softplus", "", TEXTS("float32 [-1000,1000]"), TEXTS("float32 [0,1000]"));
    assert_op_fails("CheckNumerics", "'message':'loss'", TEXTS("float32 [1,'inf']"),
                    "loss: element 1 is infinite");
}

static void functions_cover_whole_vectors_and_the_rest(void **)
{
    assert_op_near("Exp", "", TEXTS("float32 [0,0,0,0,0,0,0,1,2]"),
                   TEXTS("float32 [1,1,1,1,1,1,1,2.7182818,7.389056]"), 1e-6);
    assert_op_near("Tanh", "", TEXTS("float16 [0.5]"), TEXTS("float16 [0.4621]"), 1e-3);
    assert_op("Digamma", "", TEXTS("float32 [0,-1]"), TEXTS("float32 ['-inf','nan']"));
    assert_op_near("Digamma", "", TEXTS("float64 [1,-0.5]"),
                   TEXTS("float64 [-0.5772156649015329,0.03648997397857652]"), 1e-13);
    assert_op("Round", "", TEXTS("float32 [0.5,1.5,2.5]"), TEXTS("float32 [0,2,2]"));
    assert_op_fails("Sqrt", "", TEXTS("int32 [4]"), "does not take int32");
}

static void only_some_complex_gradients_conjugate(void **)
{
    const char *const *in = TEXTS("complex64[1] [1,1]", "complex64[1] [1,0]");
    assert_op("TanhGrad", "", in, TEXTS("complex64[1] [1,-2]"));
    assert_op("SigmoidGrad", "", in, TEXTS("complex64[1] [1,-1]"));
    assert_op("SqrtGrad", "", in, TEXTS("complex64[1] [0.25,0.25]"));
}

static void casts_cut_wrap_and_round(void **)
{
    assert_op("Cast", "'DstT':'int32'", TEXTS("float32 [1.9,-1.9]"), TEXTS("int32 [1,-1]"));
    assert_op("Cast", "'DstT':'uint8'", TEXTS("int64 [257,-1]"), TEXTS("uint8 [1,255]"));
    assert_op("Cast", "'DstT':'bool'", TEXTS("float64 [0,0.1]"), TEXTS("bool [false,true]"));
    assert_op("Cast", "'DstT':'bfloat16'", TEXTS("float32 [1.007]"), TEXTS("bfloat16 [1.0078125]"));
    assert_op("Cast", "'DstT':'bfloat16', 'Truncate':true", TEXTS("float32 [1.007]"),
              TEXTS("bfloat16 [1]"));
    assert_op_fails("Cast", "'DstT':'int32'", TEXTS("string ['1']"), "no cast");
}

static void strings_join_compare_and_are_chosen(void **)
{
    assert_op("Add", "", TEXTS("string ['a','']", "string 'b'"), TEXTS("string ['ab','b']"));
    assert_op("Equal", "", TEXTS("string ['a','']", "string ''"), TEXTS("bool [false,true]"));
    assert_op("SelectV2", "", TEXTS("bool [true,false]", "string 'y'", "string ['a','b']"),
              TEXTS("string ['y','b']"));
}

static void select_chooses_rows_where_its_successor_chooses_columns(void **)
{
    const char *const *in =
        TEXTS("bool [true,false]", "int32 [[1,2],[3,4]]", "int32 [[5,6],[7,8]]");
    assert_op("Select", "", in, TEXTS("int32 [[1,2],[7,8]]"));
    assert_op("SelectV2", "", in, TEXTS("int32 [[1,6],[3,8]]"));
}

static void gradients_of_broadcasts_know_their_axes(void **)
{
    assert_op("BroadcastGradientArgs", "", TEXTS("int32 [2,1,3]", "int32 [4,1]"),
              TEXTS("int32 [1]", "int32 [0,2]"));
    assert_op("BroadcastTo", "", TEXTS("int8 [[1],[2]]", "int32 [2,2]"),
              TEXTS("int8 [[1,1],[2,2]]"));
    assert_op("AddN", "", TEXTS("float32 [1]", "float32 [2]", "float32 [4]"), TEXTS("float32 [7]"));
    assert_op("NotEqual", "'incompatible_shape_error':false", TEXTS("int32 [1,2]", "int32 [1,2,3]"),
              TEXTS("bool true"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(operands_broadcast_against_each_other),
        cmocka_unit_test(broadcasting_holds_across_blocks),
        cmocka_unit_test(integers_wrap_and_divide_as_tensorflow_does),
        cmocka_unit_test(a_short_quotient_is_rounded_before_it_is_cut),
        cmocka_unit_test(bits_are_counted_and_shifted_within_the_declared_width),
        cmocka_unit_test(nan_and_infinity_pass_through_where_they_should),
        cmocka_unit_test(functions_cover_whole_vectors_and_the_rest),
        cmocka_unit_test(only_some_complex_gradients_conjugate),
        cmocka_unit_test(casts_cut_wrap_and_round),
        cmocka_unit_test(strings_join_compare_and_are_chosen),
        cmocka_unit_test(select_chooses_rows_where_its_successor_chooses_columns),
        cmocka_unit_test(gradients_of_broadcasts_know_their_axes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
