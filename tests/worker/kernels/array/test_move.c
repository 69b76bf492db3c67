#include "tests/support/ops.h"

static void a_strided_slice_means_what_it_does_in_python(void **)
{
    assert_op("StridedSlice", "'begin_mask':2, 'end_mask':2, 'shrink_axis_mask':1",
              TEXTS("int32 [[1,2,3],[4,5,6]]", "int32 [-1,0]", "int32 [0,0]", "int32 [1,-2]"),
              TEXTS("int32 [6,4]"));
    assert_op("StridedSlice", "'ellipsis_mask':2, 'new_axis_mask':1",
              TEXTS("int32 [[1,2,3],[4,5,6]]", "int32 [0,0,1]", "int32 [0,0,99]", "int32 [1,1,1]"),
              TEXTS("int32 [[[2,3],[5,6]]]"));
    assert_op("StridedSlice", "",
              TEXTS("int32 [[1,2,3],[4,5,6]]", "int32 [1]", "int32 [0]", "int32 [1]"),
              TEXTS("int32[0,3] []"));
    assert_op(
        "StridedSlice", "",
        TEXTS("int32 [[1,2,3],[4,5,6]]", "int64 [1]", "int64 [-9]", "int64 [-9223372036854775808]"),
        TEXTS("int32 [[4,5,6]]"));
    assert_op_fails("StridedSlice", "'shrink_axis_mask':1",
                    TEXTS("int32 [[1,2,3],[4,5,6]]", "int32 [2]", "int32 [3]", "int32 [1]"),
                    "out of bounds");
    assert_op_fails("StridedSlice", "",
                    TEXTS("int32 [[1,2,3],[4,5,6]]", "int32 [0]", "int32 [1]", "int32 [0]"),
                    "is zero");
    assert_op_fails("StridedSlice", "", TEXTS("int32 1", "int32 [0]", "int32 [1]", "int32 [1]"),
                    "too many indices");
    assert_op("Slice", "", TEXTS("int32 [[1,2,3],[4,5,6]]", "int32 [0,1]", "int32 [-1,1]"),
              TEXTS("int32 [[2],[5]]"));
    assert_op_fails("Slice", "", TEXTS("int32 [[1,2,3],[4,5,6]]", "int32 [0,2]", "int32 [1,2]"),
                    "do not fit axis 1");
}

static void a_gradient_or_an_update_goes_where_the_slice_came_from(void **)
{
    assert_op("StridedSliceGrad", "",
              TEXTS("int32 [4]", "int32 [3]", "int32 [0]", "int32 [-2]", "float32 [7,8]"),
              TEXTS("float32 [0,8,0,7]"));
    assert_op("TensorStridedSliceUpdate", "",
              TEXTS("int32 [[1,2,3],[4,5,6]]", "int32 [0,1]", "int32 [2,3]", "int32 [1,1]",
                    "int32 [[8],[9]]"),
              TEXTS("int32 [[1,8,8],[4,9,9]]"));
    assert_op_fails("StridedSliceGrad", "",
                    TEXTS("int32 [4]", "int32 [0]", "int32 [1]", "int32 [1]", "float32 [7,8]"),
                    "dy has the shape");
}

static void tensors_join_and_split_along_any_axis(void **)
{
    assert_op("ConcatV2", "",
              TEXTS("string [['a'],['b']]", "string[2,0] []", "string [['c'],['d']]", "int32 -1"),
              TEXTS("string [['a','c'],['b','d']]"));
    assert_op_fails("ConcatV2", "", TEXTS("int32 [[1,2,3],[4,5,6]]", "int32 [[1]]", "int32 0"),
                    "cannot join");
    assert_op("ConcatOffset", "", TEXTS("int32 1", "int32 [2,3]", "int32 [2,4]"),
              TEXTS("int32 [0,0]", "int32 [0,3]"));
    assert_op("Pack", "'axis':1", TEXTS("int8 [1,2]", "int8 [3,4]"), TEXTS("int8 [[1,3],[2,4]]"));
    assert_op("Unpack", "'num':3, 'axis':-1", TEXTS("int32 [[1,2,3],[4,5,6]]"),
              TEXTS("int32 [1,4]", "int32 [2,5]", "int32 [3,6]"));
    assert_op("Split", "'num_split':2", TEXTS("int32 0", "int32 [[1,2,3],[4,5,6]]"),
              TEXTS("int32 [[1,2,3]]", "int32 [[4,5,6]]"));
    assert_op_fails("Split", "'num_split':2", TEXTS("int32 1", "int32 [[1,2,3],[4,5,6]]"),
                    "does not split evenly");
    assert_op("SplitV", "'num_split':2",
              TEXTS("int32 [[1,2,3],[4,5,6]]", "int64 [-1,1]", "int32 1"),
              TEXTS("int32 [[1,2],[4,5]]", "int32 [[3],[6]]"));
    assert_op_fails("SplitV", "'num_split':1", TEXTS("int8 [1]", "int64 [-1]", "int32 0"),
                    "beside other sizes");
    assert_op_fails("SplitV", "'num_split':2",
                    TEXTS("int32 [[1,2,3],[4,5,6]]", "int64 [1,1]", "int32 1"), "do not add up");
}

static void axes_are_permuted_repeated_and_mirrored(void **)
{
    assert_op("Transpose", "", TEXTS("int32 [[1,2,3],[4,5,6]]", "int32 [1,0]"),
              TEXTS("int32 [[1,4],[2,5],[3,6]]"));
    assert_op_fails("Transpose", "", TEXTS("int32 [[1,2,3],[4,5,6]]", "int32 [1,1]"), "twice");
    assert_op("InvertPermutation", "", TEXTS("int32 [2,0,1]"), TEXTS("int32 [1,2,0]"));
    assert_op("Tile", "", TEXTS("int8 [[1],[2]]", "int32 [2,2]"),
              TEXTS("int8 [[1,1],[2,2],[1,1],[2,2]]"));
    assert_op_fails("Reverse", "", TEXTS("int8 []", "bool [true]"), "is empty");
    assert_op("ReverseV2", "", TEXTS("int32 [[1,2,3],[4,5,6]]", "int32 [-1]"),
              TEXTS("int32 [[3,2,1],[6,5,4]]"));
    assert_op("ReverseSequence", "'seq_dim':1", TEXTS("int32 [[1,2,3],[4,5,6]]", "int64 [2,0]"),
              TEXTS("int32 [[2,1,3],[4,5,6]]"));
    assert_op("Roll", "", TEXTS("int32 [[1,2,3],[4,5,6]]", "int32 [1,-4]", "int32 [0,1]"),
              TEXTS("int32 [[5,6,4],[2,3,1]]"));
}

static void a_transpose_larger_than_its_tiles_moves_every_element(void **)
{
    g_autoptr(op_bench) bench = op_bench_new();
    vh_tensor *flat =
        bench_run(bench, "Range", "",
                  TENSORS(bench_tensor(bench, "int32 0"), bench_tensor(bench, "int32 6930"),
                          bench_tensor(bench, "int32 1")))[0];
    vh_tensor *cube =
        bench_run(bench, "Reshape", "", TENSORS(flat, bench_tensor(bench, "int32 [33,3,70]")))[0];
    const int32_t *moved = vh_tensor_data(
        bench_run(bench, "Transpose", "", TENSORS(cube, bench_tensor(bench, "int32 [2,1,0]")))[0]);
    for (int i = 0; i < 6930; i++)
        assert_int_equal(moved[i], i % 33 * 210 + i / 33 % 3 * 70 + i / 99);
}

static void padding_is_constant_or_mirrored(void **)
{
    assert_op("PadV2", "", TEXTS("int8 [1]", "int32 [[1,2]]", "int8 7"), TEXTS("int8 [7,1,7,7]"));
    assert_op_fails("Pad", "", TEXTS("int8 [1]", "int32 [[-1,0]]"), "paddings[0] = -1");
    assert_op("MirrorPad", "'mode':'REFLECT'",
              TEXTS("int32 [[1,2,3],[4,5,6]]", "int32 [[1,0],[0,2]]"),
              TEXTS("int32 [[4,5,6,5,4],[1,2,3,2,1],[4,5,6,5,4]]"));
    assert_op_fails("MirrorPad", "'mode':'REFLECT'", TEXTS("int8 [1]", "int32 [[1,0]]"),
                    "too short");
    assert_op("MirrorPadGrad", "'mode':'SYMMETRIC'", TEXTS("float32 [1,2,4,8]", "int32 [[1,1]]"),
              TEXTS("float32 [3,12]"));
}

static void blocks_move_between_space_depth_and_batch(void **)
{
    assert_op("SpaceToDepth", "'block_size':2", TEXTS("int8[1,2,4,1] [1,2,3,4,5,6,7,8]"),
              TEXTS("int8[1,1,2,4] [1,2,5,6,3,4,7,8]"));
    assert_op("DepthToSpace", "'block_size':2", TEXTS("int8[1,1,2,4] [1,2,5,6,3,4,7,8]"),
              TEXTS("int8[1,2,4,1] [1,2,3,4,5,6,7,8]"));
    assert_op("SpaceToBatchND", "", TEXTS("int8 [[1,2,3]]", "int32 [2]", "int32 [[1,0]]"),
              TEXTS("int8 [[0,2],[1,3]]"));
    assert_op("BatchToSpaceND", "", TEXTS("int8 [[0,2],[1,3]]", "int32 [2]", "int32 [[1,0]]"),
              TEXTS("int8 [[1,2,3]]"));
}

static void diagonals_are_read_and_written(void **)
{
    assert_op("MatrixBandPart", "", TEXTS("int32 [[1,2,3],[4,5,6]]", "int64 0", "int64 1"),
              TEXTS("int32 [[1,2,0],[0,5,6]]"));
    assert_op("Diag", "", TEXTS("int32 [1,2]"), TEXTS("int32 [[1,0],[0,2]]"));
    assert_op("MatrixDiagPartV3", "", TEXTS("int32 [[1,2,3],[4,5,6]]", "int32 [-1,2]", "int32 9"),
              TEXTS("int32 [[9,3],[2,6],[1,5],[4,9]]"));
    assert_op("MatrixDiagV3", "", TEXTS("int32 [1]", "int32 1", "int32 -1", "int32 -1", "int32 9"),
              TEXTS("int32 [[9,1],[9,9]]"));
    assert_op_fails("MatrixDiagV2", "",
                    TEXTS("int8 [1]", "int32 0", "int32 -1", "int32 -1", "int8 [0]"),
                    "must be a scalar");
    assert_op("MatrixSetDiag", "", TEXTS("int32 [[1,2,3],[4,5,6]]", "int32 [8,9]"),
              TEXTS("int32 [[8,2,3],[4,9,6]]"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_strided_slice_means_what_it_does_in_python),
        cmocka_unit_test(a_gradient_or_an_update_goes_where_the_slice_came_from),
        cmocka_unit_test(tensors_join_and_split_along_any_axis),
        cmocka_unit_test(axes_are_permuted_repeated_and_mirrored),
        cmocka_unit_test(a_transpose_larger_than_its_tiles_moves_every_element),
        cmocka_unit_test(padding_is_constant_or_mirrored),
        cmocka_unit_test(blocks_move_between_space_depth_and_batch),
        cmocka_unit_test(diagonals_are_read_and_written),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
