#include "tests/support/ops.h"

#include "common/tensor.h"

/* Serialized by hand: {n: int64 [1, 300], f: float [1.5], s: bytes ["ab"]}, and {n: [7]} unpacked.
 */
static const char full[] = "\x0a\x2a"
                           "\x0a\x0c\x0a\x01n\x12\x07\x1a\x05\x0a\x03\x01\xac\x02"
                           "\x0a\x0d\x0a\x01"
                           "f\x12\x08\x12\x06\x0a\x04\x00\x00\xc0\x3f"
                           "\x0a\x0b\x0a\x01s\x12\x06\x0a\x04\x0a\x02"
                           "ab";
static const char sparse[] = "\x0a\x0b\x0a\x09\x0a\x01n\x12\x04\x1a\x02\x08\x07";

static vh_tensor *both_examples(void)
{
    return tensor_of(VH_STRING, VH_SHAPE(2),
                     (vh_string[]){{full, sizeof full - 1}, {sparse, sizeof sparse - 1}});
}

static vh_status parse_dense(op_bench *bench, vh_tensor *serialized, const char *key,
                             const char *shapes, const char *fallback, vh_tensor ***outputs)
{
    g_autofree char *attributes =
        g_strdup_printf("'Nsparse':0, 'sparse_types':[], 'dense_shapes':%s", shapes);
    return bench_try(bench, "ParseExample", attributes,
                     TENSORS(serialized, bench_tensor(bench, "string []"), bench_tensor(bench, key),
                             bench_tensor(bench, fallback)),
                     outputs);
}

static void features_become_sparse_dense_and_ragged(void **)
{
    g_autoptr(op_bench) bench = op_bench_new();
    g_autoptr(vh_tensor) serialized = both_examples();
    vh_tensor **outputs =
        bench_run(bench, "ParseExampleV2",
                  "'num_sparse':1, 'sparse_types':['int64'], 'dense_shapes':[[]], "
                  "'ragged_value_types':['string'], 'ragged_split_types':['int32']",
                  TENSORS(serialized, bench_tensor(bench, "string []"),
                          bench_tensor(bench, "string ['n']"), bench_tensor(bench, "string ['f']"),
                          bench_tensor(bench, "string ['s']"), bench_tensor(bench, "float32 -1")));
    assert_tensor_is(outputs[0], "int64 [[0,0],[0,1],[1,0]]");
    assert_tensor_is(outputs[1], "int64 [1,300,7]");
    assert_tensor_is(outputs[2], "int64 [2,2]");
    assert_tensor_is(outputs[3], "float32 [1.5,-1]");
    assert_tensor_is(outputs[4], "string ['ab']");
    assert_tensor_is(outputs[5], "int32 [0,1,1]");
    assert_ok(parse_dense(bench, serialized, "string 'n'", "[[-1]]", "int64 0", &outputs));
    assert_tensor_is(outputs[0], "int64 [[1,300],[7,0]]");
}

static void a_single_example_has_no_batch_axis_and_no_row_splits(void **)
{
    g_autoptr(op_bench) bench = op_bench_new();
    g_autoptr(vh_tensor) serialized =
        tensor_of(VH_STRING, VH_SCALAR, &(vh_string){full, sizeof full - 1});
    vh_tensor *none = bench_tensor(bench, "string []");
    vh_tensor **outputs =
        bench_run(bench, "ParseExampleV2",
                  "'num_sparse':1, 'sparse_types':['int64'], 'dense_shapes':[], "
                  "'ragged_value_types':['float32'], 'ragged_split_types':['int64']",
                  TENSORS(serialized, none, bench_tensor(bench, "string ['n']"), none,
                          bench_tensor(bench, "string ['f']")));
    assert_tensor_is(outputs[0], "int64 [[0],[1]]");
    assert_tensor_is(outputs[2], "int64 [2]");
    assert_tensor_is(outputs[3], "float32 [1.5]");
    assert_tensor_is(outputs[4], "int64 []");
}

static void a_feature_that_does_not_fit_is_named_with_its_example(void **)
{
    g_autoptr(op_bench) bench = op_bench_new();
    g_autoptr(vh_tensor) serialized = both_examples();
    vh_tensor **outputs;
    assert_fails(parse_dense(bench, serialized, "string 'f'", "[[]]", "float32 []", &outputs),
                 VH_INVALID_ARGUMENT, "feature 'f': example 1 lacks it");
    assert_fails(parse_dense(bench, serialized, "string 'n'", "[[2]]", "int64 []", &outputs),
                 VH_INVALID_ARGUMENT, "example 1 has 1 values");
    assert_fails(parse_dense(bench, serialized, "string 'n'", "[[2]]", "float32 []", &outputs),
                 VH_INVALID_ARGUMENT, "holds int64, not float32");
}

static void a_truncated_example_is_an_error(void **)
{
    g_autoptr(op_bench) bench = op_bench_new();
    for (size_t size = 1; size < sizeof full - 1; size++) {
        g_autoptr(vh_tensor) serialized =
            tensor_of(VH_STRING, VH_SHAPE(1), &(vh_string){full, size});
        vh_tensor **outputs;
        assert_fails(parse_dense(bench, serialized, "string 'n'", "[[-1]]", "int64 0", &outputs),
                     VH_INVALID_ARGUMENT, "not a serialized Example");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(features_become_sparse_dense_and_ragged),
        cmocka_unit_test(a_single_example_has_no_batch_axis_and_no_row_splits),
        cmocka_unit_test(a_feature_that_does_not_fit_is_named_with_its_example),
        cmocka_unit_test(a_truncated_example_is_an_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
