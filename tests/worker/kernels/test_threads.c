#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/support/ops.h"
#include "worker/kernels/op.h"

#define DIGEST_SIZE 32

static vh_tensor *normal(op_bench *bench, const char *shape)
{
    return bench_run(bench, "RandomStandardNormal", "'dtype':'float32'",
                     TENSORS(bench_tensor(bench, shape)))[0];
}

/* Runs one op of each kind that cuts its work, on enough data to be cut. */
static void digest_results(uint8_t *digest)
{
    g_autoptr(op_bench) bench = op_bench_new();
    vh_tensor *a = normal(bench, "int32 [601,130]"), *x = normal(bench, "int32 [5,21,21,16]");
    vh_tensor *w = normal(bench, "int32 [3,3,16,16]"), *scale = normal(bench, "int32 [16]");
    const char *same = "'strides':[1,1,1,1], 'padding':'SAME'";
    vh_tensor **results[] = {
        bench_run(bench, "MatMul", "'transpose_b':true", TENSORS(a, a)),
        bench_run(bench, "Sum", "", TENSORS(a, bench_tensor(bench, "int32 [0,1]"))),
        bench_run(bench, "BiasAddGrad", "", TENSORS(a)),
        bench_run(bench, "TanhGrad", "", TENSORS(a, a)),
        bench_run(bench, "Softmax", "", TENSORS(a)),
        bench_run(bench, "FusedBatchNorm", "", TENSORS(x, scale, scale, scale, scale)),
        bench_run(bench, "Conv2D", "'strides':[1,2,2,1], 'padding':'SAME'", TENSORS(x, w)),
        bench_run(bench, "Conv2D", same, TENSORS(x, w)),
        bench_run(bench, "Conv2DBackpropInput", same,
                  TENSORS(bench_tensor(bench, "int32 [5,21,21,16]"), w, x)),
        bench_run(bench, "Conv2DBackpropFilter", same,
                  TENSORS(x, bench_tensor(bench, "int32 [3,3,16,16]"), x)),
    };
    g_autoptr(GChecksum) sum = g_checksum_new(G_CHECKSUM_SHA256);
    for (size_t i = 0; i < G_N_ELEMENTS(results); i++)
        g_checksum_update(sum, vh_tensor_data(results[i][0]),
                          (gssize)vh_tensor_bytes(results[i][0]));
    g_checksum_get_digest(sum, digest, &(gsize){DIGEST_SIZE});
}

static void results_have_the_same_bits_on_any_number_of_threads(void **)
{
    static const char *const counts[] = {"1", "2", "7"};
    size_t size = G_N_ELEMENTS(counts) * DIGEST_SIZE;
    uint8_t *digests = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    assert_true(digests != MAP_FAILED);
    for (size_t i = 0; i < G_N_ELEMENTS(counts); i++) {
        pid_t child = fork(); /* A process reads its number of threads once. */
        if (child == 0) {
            g_setenv("VARHOLD_THREADS", counts[i], true);
            g_setenv("CMOCKA_TEST_ABORT", "1", true);
            digest_results(digests + i * DIGEST_SIZE);
            _exit(0);
        }
        int status = -1;
        assert_int_equal(waitpid(child, &status, 0), child);
        assert_int_equal(status, 0);
        assert_memory_equal(digests + i * DIGEST_SIZE, digests, DIGEST_SIZE);
    }
    munmap(digests, size);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(results_have_the_same_bits_on_any_number_of_threads),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
