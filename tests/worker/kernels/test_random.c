#include <math.h>

#include "tests/support/ops.h"
#include "worker/kernels/math/philox.h"

static void philox_gives_the_published_block_for_zeros(void **)
{
    uint32_t got[4], want[] = {0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8};
    vh_philox_blocks((vh_philox){0}, 0, 1, got);
    assert_memory_equal(got, want, sizeof want);
}

static void draws_depend_on_the_calls_seed_alone(void **)
{
    g_autoptr(op_bench) bench = op_bench_new();
    vh_tensor *const *in = TENSORS(bench_tensor(bench, "int32 [8]"));
    vh_kernel *kernel;
    assert_ok(bench_kernel(bench, "RandomUniform", "'dtype':'float32'", in, &kernel));
    g_autoptr(vh_tensor) first = NULL, other = NULL, again = NULL;
    assert_ok(vh_kernel_run(kernel, 1, in, &first));
    assert_ok(vh_kernel_run(kernel, 2, in, &other));
    assert_ok(vh_kernel_run(kernel, 1, in, &again));
    assert_tensor_equal(first, again);
    assert_false(vh_tensor_equal(first, other));
}

static void distributions_have_their_moments_and_bounds(void **)
{
    static const struct {
        const char *op;
        double mean, deviation, low, high;
    } cases[] = {{"RandomUniform", 0.5, 0.2887, 0, 1},
                 {"RandomStandardNormal", 0, 1, -6, 6},
                 {"TruncatedNormal", 0, 0.8796, -2, 2}};
    for (size_t c = 0; c < G_N_ELEMENTS(cases); c++) {
        g_autoptr(op_bench) bench = op_bench_new();
        vh_tensor *out = bench_run(bench, cases[c].op, "'dtype':'float32'",
                                   TENSORS(bench_tensor(bench, "int32 [20001]")))[0];
        const float *x = vh_tensor_data(out);
        double count = (double)vh_tensor_count(out), mean = 0, variance = 0;
        for (int64_t i = 0; i < vh_tensor_count(out); i++) {
            assert_true(x[i] >= cases[c].low && x[i] < cases[c].high);
            mean += x[i] / count;
            variance += pow(x[i] - cases[c].mean, 2) / count;
        }
        assert_true(fabs(mean - cases[c].mean) < 0.03);
        assert_true(fabs(sqrt(variance) - cases[c].deviation) < 0.03);
    }
}

static void choices_stay_among_what_is_offered(void **)
{
    assert_op("RandomUniformInt", "", TEXTS("int32 [2]", "int64 -4", "int64 -3"),
              TEXTS("int64 [-4,-4]"));
    assert_op_fails("RandomUniformInt", "", TEXTS("int32 [2]", "int64 1", "int64 1"), "minval");
    assert_op("Multinomial", "", TEXTS("float32 [['-inf',0,-1000]]", "int32 3"),
              TEXTS("int64 [[1,1,1]]"));
    assert_op_fails("UniformCandidateSampler",
                    "'num_true':1, 'num_sampled':3, 'unique':true, 'range_max':2",
                    TEXTS("int64 [[0]]"), "cannot draw");
}

static void a_shuffle_moves_rows_and_loses_none(void **)
{
    g_autoptr(op_bench) bench = op_bench_new();
    vh_tensor *x = bench_tensor(bench, "int32 [9,8,7,6,5,4,3,2,1,0]");
    vh_tensor *all = bench_tensor(bench, "int32 10");
    vh_tensor *shuffled = bench_run(bench, "RandomShuffle", "", TENSORS(x))[0];
    assert_false(vh_tensor_equal(shuffled, x));
    assert_tensor_equal(bench_run(bench, "TopKV2", "", TENSORS(shuffled, all))[0], x);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(philox_gives_the_published_block_for_zeros),
        cmocka_unit_test(draws_depend_on_the_calls_seed_alone),
        cmocka_unit_test(distributions_have_their_moments_and_bounds),
        cmocka_unit_test(choices_stay_among_what_is_offered),
        cmocka_unit_test(a_shuffle_moves_rows_and_loses_none),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
