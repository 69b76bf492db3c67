#include "tests/support/ops.h"

static void a_sparse_tensor_becomes_dense_if_its_indices_are_sound(void **)
{
    assert_op("SparseToDense", "",
              TEXTS("int32 [[0,1],[1,0]]", "int32 [2,2]", "string ['a','b']", "string '-'"),
              TEXTS("string [['-','a'],['b','-']]"));
    assert_op_fails("SparseToDense", "", TEXTS("int32 [1,0]", "int32 [2]", "int8 1", "int8 0"),
                    "out of order");
    assert_op("SparseToDense", "'validate_indices':false",
              TEXTS("int32 [1,0]", "int32 [3]", "int8 1", "int8 0"), TEXTS("int8 [1,1,0]"));
    assert_op_fails("SparseToDense", "'validate_indices':false",
                    TEXTS("int32 [3]", "int32 [3]", "int8 1", "int8 0"), "is outside");
}

static void empty_rows_get_the_default_and_give_it_their_gradient(void **)
{
    assert_op("SparseFillEmptyRows", "",
              TEXTS("int64 [[2,1],[0,3]]", "int8 [5,6]", "int64 [3,4]", "int8 9"),
              TEXTS("int64 [[0,3],[1,0],[2,1]]", "int8 [6,9,5]", "bool [false,true,false]",
                    "int64 [2,0]"));
    assert_op_fails("SparseFillEmptyRows", "",
                    TEXTS("int64 [[3,0]]", "int8 [5]", "int64 [3,4]", "int8 9"), "row 3");
    assert_op("SparseFillEmptyRowsGrad", "", TEXTS("int64 [2,0]", "float32 [1,2,4,8]"),
              TEXTS("float32 [4,1]", "float32 10"));
}

static void entries_are_reshaped_sorted_sliced_and_joined(void **)
{
    assert_op("SparseReshape", "", TEXTS("int64 [[1,2]]", "int64 [2,3]", "int64 [-1,2]"),
              TEXTS("int64 [[2,1]]", "int64 [3,2]"));
    assert_op("SparseReorder", "", TEXTS("int64 [[1,0],[0,1]]", "int8 [1,2]", "int64 [2,2]"),
              TEXTS("int64 [[0,1],[1,0]]", "int8 [2,1]"));
    assert_op("SparseSlice", "",
              TEXTS("int64 [[0],[2]]", "int8 [1,2]", "int64 [3]", "int64 [1]", "int64 [9]"),
              TEXTS("int64 [[1]]", "int8 [2]", "int64 [2]"));
    assert_op("SparseConcat", "'concat_dim':1",
              TEXTS("int64 [[1,0]]", "int64 [[0,0]]", "int8 [1]", "int8 [2]", "int64 [2,1]",
                    "int64 [2,1]"),
              TEXTS("int64 [[0,1],[1,0]]", "int8 [2,1]", "int64 [2,2]"));
}

static void a_cross_pairs_every_value_of_one_example(void **)
{
    assert_op_fails("SparseCross",
                    "'N':1, 'sparse_types':['int64'], 'hashed_output':false, 'num_buckets':0, "
                    "'hash_key':0, 'out_type':'string', 'internal_type':'string'",
                    TEXTS("int64 [[0,0]]", "int64 [1]", "int64 [1,1]"), "internal_type");
    assert_op_fails("SparseCross",
                    "'N':0, 'sparse_types':[], 'hashed_output':false, 'num_buckets':0, "
                    "'hash_key':0, 'out_type':'string', 'internal_type':'string'",
                    TEXTS("int64 [[1]]"), "internal_type");
    assert_op("SparseCrossV2", "'N':1, 'sparse_types':['string']",
              TEXTS("int64 [[1,0],[1,1]]", "string ['a','b']", "int64 [2,2]", "int64 [[1],[2]]",
                    "string '+'"),
              TEXTS("int64 [[1,0],[1,1]]", "string ['a+2','b+2']", "int64 [2,2]"));
}

static void ragged_rows_are_padded_listed_and_gathered(void **)
{
    assert_op("RaggedTensorToTensor", "'row_partition_types':['ROW_SPLITS']",
              TEXTS("int64 -1", "int8 [1,2,3]", "int8 9", "int64 [0,1,3]"),
              TEXTS("int8 [[1,9],[2,3]]"));
    assert_op("RaggedTensorToTensor", "'row_partition_types':['FIRST_DIM_SIZE','VALUE_ROWIDS']",
              TEXTS("int64 [-1,1]", "int8 [1,2]", "int8 9", "int64 2", "int64 [1,1]"),
              TEXTS("int8 [[9],[1]]"));
    assert_op("RaggedTensorToSparse", "", TEXTS("int64 [0,0,2]", "int8 [1,2]"),
              TEXTS("int64 [[1,0],[1,1]]", "int8 [1,2]", "int64 [2,2]"));
    assert_op("RaggedGather", "'OUTPUT_RAGGED_RANK':1",
              TEXTS("int64 [0,1,3]", "int8 [1,2,3]", "int32 [1,0]"),
              TEXTS("int64 [0,2,3]", "int8 [2,3,1]"));
    assert_op_fails("RaggedTensorToSparse", "", TEXTS("int64 [0,3,2]", "int8 [1,2]"), "fall");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_sparse_tensor_becomes_dense_if_its_indices_are_sound),
        cmocka_unit_test(empty_rows_get_the_default_and_give_it_their_gradient),
        cmocka_unit_test(entries_are_reshaped_sorted_sliced_and_joined),
        cmocka_unit_test(a_cross_pairs_every_value_of_one_example),
        cmocka_unit_test(ragged_rows_are_padded_listed_and_gathered),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
