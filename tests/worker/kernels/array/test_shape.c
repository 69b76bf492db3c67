#include "tests/support/ops.h"

static void shapes_and_sizes_are_reported_in_the_type_asked_for(void **)
{
    assert_op("ShapeN", "'out_type':'int64'", TEXTS("int8[2,0] []", "int8 1"),
              TEXTS("int64 [2,0]", "int64 []"));
    assert_op("Size", "", TEXTS("string [['a'],['b']]"), TEXTS("int32 2"));
    assert_op_fails("Shape", "", TEXTS("int8[0,3000000000] []"), "does not fit int32");
}

static void reshape_infers_one_size_even_beside_an_empty_one(void **)
{
    assert_op("Reshape", "", TEXTS("int32 [1,2,3,4]", "int32 [-1,2]"),
              TEXTS("int32 [[1,2],[3,4]]"));
    assert_op("Reshape", "", TEXTS("int32[0,6] []", "int32 [0,-1,2]"), TEXTS("int32[0,3,2] []"));
    assert_op_fails("Reshape", "", TEXTS("int32 [1,2,3]", "int32 [-1,2]"),
                    "cannot reshape [3] to [-1,2]");
    assert_op_fails("Reshape", "", TEXTS("int32 [1]", "int32 [-1,-1]"), "two unknown sizes");
}

static void axes_of_one_element_come_and_go(void **)
{
    assert_op("ExpandDims", "", TEXTS("int32 [1,2]", "int32 -1"), TEXTS("int32 [[1],[2]]"));
    assert_op("Squeeze", "", TEXTS("int32 [[[1],[2]]]"), TEXTS("int32 [1,2]"));
    assert_op("Squeeze", "'squeeze_dims':[-1]", TEXTS("int32 [[[1],[2]]]"), TEXTS("int32 [[1,2]]"));
    assert_op_fails("Squeeze", "'squeeze_dims':[1]", TEXTS("int32 [[1,2]]"),
                    "cannot squeeze axis 1");
    assert_op_fails("EnsureShape", "'shape':[-1,3]", TEXTS("int32 [[1,2]]"), "does not fit [-1,3]");
}

static void a_bitcast_adds_or_takes_the_last_axis(void **)
{
    assert_op("Bitcast", "'type':'uint8'", TEXTS("int16 [258]"), TEXTS("uint8 [[2,1]]"));
    assert_op("Bitcast", "'type':'int16'", TEXTS("uint8 [2,1]"), TEXTS("int16 258"));
    assert_op_fails("Bitcast", "'type':'int32'", TEXTS("uint8 [2,1]"), "must be 4");
}

static void filling_works_for_every_type(void **)
{
    assert_op("Fill", "", TEXTS("int32 [2]", "string 'a'"), TEXTS("string ['a','a']"));
    assert_op("OnesLike", "", TEXTS("bfloat16 [5,0]"), TEXTS("bfloat16 [1,1]"));
    assert_op("OnesLike", "", TEXTS("complex64[1] [5,5]"), TEXTS("complex64[1] [1,0]"));
    assert_op("ZerosLike", "", TEXTS("string ['a']"), TEXTS("string ['']"));
    assert_op("OneHot", "'axis':0", TEXTS("int64 [1,-1,2]", "int32 2", "int8 5", "int8 0"),
              TEXTS("int8 [[0,0,0],[5,0,0]]"));
    assert_op_fails("Fill", "", TEXTS("int32 [-1]", "int8 1"), "dimension 0 is -1");
}

static void ranges_stop_before_their_limit_without_overflow(void **)
{
    assert_op("Range", "", TEXTS("int32 5", "int32 0", "int32 -2"), TEXTS("int32 [5,3,1]"));
    assert_op("Range", "", TEXTS("int32 -2000000000", "int32 2000000000", "int32 2000000000"),
              TEXTS("int32 [-2000000000,0]"));
    assert_op("Range", "", TEXTS("float32 0", "float32 1", "float32 0.5"),
              TEXTS("float32 [0,0.5]"));
    assert_op_fails("Range", "", TEXTS("int32 0", "int32 1", "int32 0"), "delta must lead");
    assert_op_fails("Range", "", TEXTS("float32 0", "float32 'inf'", "float32 1"), "too long");
    assert_op("RaggedRange", "", TEXTS("int32 [0,5]", "int32 2", "int32 1"),
              TEXTS("int64 [0,2,2]", "int32 [0,1]"));
    assert_op("LinSpace", "", TEXTS("float64 0", "float64 1", "int32 3"),
              TEXTS("float64 [0,0.5,1]"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(shapes_and_sizes_are_reported_in_the_type_asked_for),
        cmocka_unit_test(reshape_infers_one_size_even_beside_an_empty_one),
        cmocka_unit_test(axes_of_one_element_come_and_go),
        cmocka_unit_test(a_bitcast_adds_or_takes_the_last_axis),
        cmocka_unit_test(filling_works_for_every_type),
        cmocka_unit_test(ranges_stop_before_their_limit_without_overflow),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
