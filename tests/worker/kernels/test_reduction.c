#include <math.h>

#include "tests/support/ops.h"
#include "worker/kernels/op.h"

static void sums_along_any_axes_follow_the_definition(void **)
{
    static const vh_shape shapes[] = {
        {3, {3, 2100, 2}}, {3, {70, 2, 67}}, {3, {2, 3, 2100}}, {3, {5, 1, 7}}};
    for (size_t s = 0; s < G_N_ELEMENTS(shapes) * 8; s++) {
        const vh_shape *shape = &shapes[s / 8];
        vh_shape kept = *shape;
        int32_t axes[3], count = 0;
        for (int axis = 0; axis < 3; axis++) {
            if (s >> axis & 1)
                kept.dims[axes[count++] = axis] = 1;
        }
        g_autoptr(vh_tensor) x = NULL, want = NULL,
                             list = tensor_of(VH_INT32, VH_SHAPE(count), axes);
        assert_ok(vh_tensor_new(VH_INT64, shape, &x));
        assert_ok(vh_tensor_zeros(VH_INT64, &kept, &want));
        int64_t *values = vh_tensor_data(x), *sums = vh_tensor_data(want);
        for (int64_t i = 0; i < vh_tensor_count(x); i++) {
            int64_t a = i / shape->dims[2] / shape->dims[1], b = i / shape->dims[2], *n = kept.dims;
            sums[(a % n[0] * n[1] + b % n[1]) * n[2] + i % n[2]] += values[i] = i * i;
        }
        g_autoptr(op_bench) bench = op_bench_new();
        assert_tensor_equal(bench_run(bench, "Sum", "'keep_dims':true", TENSORS(x, list))[0], want);
    }
}

static void a_long_sum_keeps_its_precision(void **)
{
    g_autoptr(op_bench) bench = op_bench_new();
    vh_tensor *tenths = bench_run(
        bench, "BroadcastTo", "",
        TENSORS(bench_tensor(bench, "float32 0.1"), bench_tensor(bench, "int32 [1000000]")))[0];
    vh_tensor *sum =
        bench_run(bench, "Sum", "", TENSORS(tenths, bench_tensor(bench, "int32 0")))[0];
    assert_true(fabsf(*(float *)vh_tensor_data(sum) - 1e5F) < 0.1);
}

static void reducing_nothing_gives_the_declared_types_identity(void **)
{
    assert_op("Max", "", TEXTS("int8[0] []", "int32 0"), TEXTS("int8 -128"));
    assert_op("Min", "", TEXTS("float16[0] []", "int32 0"), TEXTS("float16 'inf'"));
    assert_op("All", "", TEXTS("bool[0] []", "int32 0"), TEXTS("bool true"));
    assert_op("Prod", "", TEXTS("int32[2,0] []", "int32 1"), TEXTS("int32 [1,1]"));
    assert_op("Mean", "", TEXTS("int32[0] []", "int32 0"), TEXTS("int32 0"));
}

static void a_mean_of_integers_does_not_wrap(void **)
{
    assert_op("Mean", "", TEXTS("int32 [2147483647,2147483645]", "int32 0"),
              TEXTS("int32 2147483646"));
}

static void bad_axes_are_refused(void **)
{
    assert_op_fails("Sum", "", TEXTS("int32 [1]", "int32 [0,-1]"), "twice");
    assert_op_fails("Sum", "", TEXTS("int32 [1]", "int32 1"), "axis");
    assert_op_fails("ArgMax", "", TEXTS("float32[2,0] []", "int32 1"), "empty");
}

static void running_sums_go_either_way(void **)
{
    const char *const *in = TEXTS("int32 [[1,2,3]]", "int32 -1");
    assert_op("Cumsum", "", in, TEXTS("int32 [[1,3,6]]"));
    assert_op("Cumsum", "'reverse':true, 'exclusive':true", in, TEXTS("int32 [[5,3,0]]"));
    assert_op("Cumprod", "'exclusive':true", in, TEXTS("int32 [[1,1,2]]"));
}

static void ties_go_to_the_earlier_element(void **)
{
    assert_op("ArgMax", "", TEXTS("float32 [[1,3,3],['nan',0,-1]]", "int32 1"),
              TEXTS("int64 [1,1]"));
    assert_op("TopKV2", "", TEXTS("int32 [2,9,2,7,9,2]", "int32 4"),
              TEXTS("int32 [9,9,7,2]", "int32 [1,4,3,0]"));
    assert_op("InTopKV2", "", TEXTS("float32 [[1,1],[1,2],[1,2]]", "int32 [1,0,5]", "int32 1"),
              TEXTS("bool [true,false,false]"));
    assert_op("Bucketize", "'boundaries':[0,10]", TEXTS("int32 [-1,0,10]"), TEXTS("int32 [0,1,2]"));
}

static void empty_segments_have_tensorflows_values(void **)
{
    assert_op("SegmentMax", "", TEXTS("int8 [-3,-2,-9]", "int32 [1,1,3]"),
              TEXTS("int8 [0,-2,0,-9]"));
    assert_op("UnsortedSegmentMax", "", TEXTS("int8 [-3,5]", "int32 [1,-1]", "int32 2"),
              TEXTS("int8 [-128,-3]"));
    assert_op("SparseSegmentMean", "", TEXTS("float32 [[1],[3]]", "int32 [0,1,1]", "int32 [0,0,2]"),
              TEXTS("float32 [[2],[0],[3]]"));
}

static void sparse_gradients_reach_the_rows_that_were_read(void **)
{
    const char *const *in = TEXTS("float32 [4,1]", "int32 [2,0,2]", "int32 [0,0,1]", "int32 4");
    assert_op("SparseSegmentMeanGrad", "", in, TEXTS("float32 [2,0,3,0]"));
    assert_op("SparseSegmentSumGradV2", "", in, TEXTS("float32 [4,5]", "int32 [0,2]"));
}

static void stray_ids_are_refused(void **)
{
    assert_op_fails("SegmentSum", "", TEXTS("int32 [1,2]", "int32 [1,0]"), "out of order");
    assert_op_fails("UnsortedSegmentSum", "", TEXTS("int32 [1]", "int32 [2]", "int32 2"),
                    "not below");
    assert_op_fails("SparseSegmentSum", "", TEXTS("int32 [1]", "int32 [1]", "int32 [0]"),
                    "indices");
    assert_op_fails("Bincount", "", TEXTS("int32 [-1]", "int32 2", "int32[0] []"), "negative");
    assert_op("Bincount", "", TEXTS("int32 [1,1,7]", "int32 2", "int32[0] []"),
              TEXTS("int32 [0,2]"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sums_along_any_axes_follow_the_definition),
        cmocka_unit_test(a_long_sum_keeps_its_precision),
        cmocka_unit_test(reducing_nothing_gives_the_declared_types_identity),
        cmocka_unit_test(a_mean_of_integers_does_not_wrap),
        cmocka_unit_test(bad_axes_are_refused),
        cmocka_unit_test(running_sums_go_either_way),
        cmocka_unit_test(ties_go_to_the_earlier_element),
        cmocka_unit_test(empty_segments_have_tensorflows_values),
        cmocka_unit_test(sparse_gradients_reach_the_rows_that_were_read),
        cmocka_unit_test(stray_ids_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
