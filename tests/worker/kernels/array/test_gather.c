#include "tests/support/ops.h"

static void a_gather_picks_along_any_axis_and_in_batches(void **)
{
    assert_op("Gather", "", TEXTS("string ['a','b']", "int64 [[1],[0]]"),
              TEXTS("string [['b'],['a']]"));
    assert_op("GatherV2", "", TEXTS("int32 [[1,2,3],[4,5,6]]", "int32 [2,0]", "int32 -1"),
              TEXTS("int32 [[3,1],[6,4]]"));
    assert_op("GatherV2", "'batch_dims':1",
              TEXTS("int32 [[1,2,3],[4,5,6]]", "int32 [2,0]", "int32 1"), TEXTS("int32 [3,4]"));
    assert_op_fails("GatherV2", "", TEXTS("int32 [[1,2,3],[4,5,6]]", "int32 [0,2]", "int32 0"),
                    "indices[1] = 2 is not in [0, 2)");
    assert_op_fails("Gather", "", TEXTS("int32 [[1,2,3],[4,5,6]]", "int64 -9223372036854775808"),
                    "is not in");
    assert_op("GatherNd", "", TEXTS("int32 [[1,2,3],[4,5,6]]", "int32 [[1,2],[0,0]]"),
              TEXTS("int32 [6,1]"));
    assert_op_fails("GatherNd", "", TEXTS("int32 [[1,2,3],[4,5,6]]", "int32 [[1,3]]"),
                    "[1,3] is outside");
    assert_op("GatherNd", "'bad_indices_policy':'IGNORE'",
              TEXTS("int32 [[1,2,3],[4,5,6]]", "int32 [[2],[0]]"),
              TEXTS("int32 [[0,0,0],[1,2,3]]"));
}

static void a_scatter_combines_repeated_indices_in_order(void **)
{
    assert_op("ScatterNd", "", TEXTS("int32 [[1],[1]]", "float16 [1,2]", "int32 [3]"),
              TEXTS("float16 [0,3,0]"));
    assert_op("TensorScatterUpdate", "",
              TEXTS("string ['a','b']", "int32 [[0],[0]]", "string ['c','d']"),
              TEXTS("string ['d','b']"));
    assert_op("TensorScatterMax", "",
              TEXTS("int32 [[1,2,3],[4,5,6]]", "int32 [[0]]", "int32 [[2,2,2]]"),
              TEXTS("int32 [[2,2,3],[4,5,6]]"));
    assert_op_fails("TensorScatterUpdate", "", TEXTS("int8 [1]", "int32 [0]", "int8 [2]"),
                    "rank 2 or more");
    assert_op_fails("TensorScatterSub", "",
                    TEXTS("int32 [[1,2,3],[4,5,6]]", "int32 [[0,3]]", "int32 [1]"), "is outside");
    assert_op_fails("TensorScatterAdd", "",
                    TEXTS("int32 [[1,2,3],[4,5,6]]", "int32 [[0]]", "int32 [1]"), "do not fit");
}

static void a_stitch_undoes_a_partition(void **)
{
    assert_op("DynamicPartition", "'num_partitions':3", TEXTS("int8 [5,6,7]", "int32 [2,0,2]"),
              TEXTS("int8 [6]", "int8 []", "int8 [5,7]"));
    assert_op_fails("DynamicPartition", "'num_partitions':2", TEXTS("int8 [5]", "int32 [2]"),
                    "is not in [0, 2)");
    assert_op("DynamicStitch", "", TEXTS("int32 1", "int32 [0,2]", "int8 6", "int8 [5,7]"),
              TEXTS("int8 [5,6,7]"));
    assert_op("DynamicStitch", "", TEXTS("int32 [2]", "int32 [2]", "int8 [1]", "int8 [2]"),
              TEXTS("int8 [0,0,2]"));
    assert_op_fails("DynamicStitch", "", TEXTS("int32 [-1]", "int8 [1]"), "negative");
}

static void distinct_values_keep_their_first_order(void **)
{
    assert_op("UniqueWithCounts", "", TEXTS("int64 [7,-1,7,0]"),
              TEXTS("int64 [7,-1,0]", "int32 [0,1,0,2]", "int32 [2,1,1]"));
    assert_op("Unique", "'out_idx':'int64'", TEXTS("string ['a','','a']"),
              TEXTS("string ['a','']", "int64 [0,1,0]"));
    assert_op("Unique", "", TEXTS("float32 [0,-0.0,'nan','nan']"),
              TEXTS("float32 [0,'nan','nan']", "int32 [0,0,1,2]"));
    assert_op("UniqueV2", "", TEXTS("int8 [[1,2,1],[3,3,3]]", "int64 [1]"),
              TEXTS("int8 [[1,2],[3,3]]", "int32 [0,1,0]"));
    assert_op("UniqueV2", "", TEXTS("int8[1000000000000,0] []", "int64 [1]"),
              TEXTS("int8[1000000000000,0] []", "int32 []"));
    assert_op("ListDiff", "", TEXTS("int32 [1,2,1,3]", "int32 [2]"),
              TEXTS("int32 [1,1,3]", "int32 [0,2,3]"));
}

static void searches_give_places(void **)
{
    assert_op("Where", "", TEXTS("bool [[false,true],[true,false]]"), TEXTS("int64 [[0,1],[1,0]]"));
    assert_op("Where", "", TEXTS("float16 [-0.0,'nan',2]"), TEXTS("int64 [[1],[2]]"));
    assert_op_fails("Where", "", TEXTS("bool true"), "rank 1 or more");
    assert_op("LowerBound", "", TEXTS("float32 [[1,2,2]]", "float32 [[2,9]]"),
              TEXTS("int32 [[1,3]]"));
    assert_op("UpperBound", "", TEXTS("float32 [[1,2,2]]", "float32 [[2,0]]"),
              TEXTS("int32 [[3,0]]"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_gather_picks_along_any_axis_and_in_batches),
        cmocka_unit_test(a_scatter_combines_repeated_indices_in_order),
        cmocka_unit_test(a_stitch_undoes_a_partition),
        cmocka_unit_test(distinct_values_keep_their_first_order),
        cmocka_unit_test(searches_give_places),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
