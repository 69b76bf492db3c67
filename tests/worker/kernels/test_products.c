#include "tests/support/ops.h"
#include "varhold/blas.h"
#include "worker/kernels/op.h"

static void openblas_passes_its_check_and_has_a_name(void **)
{
    assert_ok(vh_blas_check());
    assert_true(strlen(vh_blas_kernel()) > 0);
}

static vh_tensor *matrix(GRand *rand, int64_t rows, int64_t columns, bool transposed)
{
    vh_tensor *tensor;
    assert_ok(vh_tensor_new(
        VH_FLOAT32, transposed ? VH_SHAPE(columns, rows) : VH_SHAPE(rows, columns), &tensor));
    for (int64_t i = 0; i < rows * columns; i++)
        ((float *)vh_tensor_data(tensor))[i] = (float)g_rand_int_range(rand, -3, 4);
    return tensor;
}

static void products_are_right_across_tiles_and_for_vectors(void **)
{
    static const int64_t sizes[][3] = {{70, 230, 67}, {530, 20, 210}, {1, 40, 9}, {9, 40, 1}};
    g_autoptr(GRand) rand = g_rand_new_with_seed(1);
    for (size_t trial = 0; trial < 4 * G_N_ELEMENTS(sizes); trial++) {
        int64_t rows = sizes[trial / 4][0], depth = sizes[trial / 4][1],
                columns = sizes[trial / 4][2];
        bool ta = trial & 1, tb = trial & 2;
        g_autoptr(vh_tensor) a = matrix(rand, rows, depth, ta),
                             b = matrix(rand, depth, columns, tb);
        g_autoptr(op_bench) bench = op_bench_new();
        g_autofree char *attributes = g_strdup_printf("'transpose_a':%s, 'transpose_b':%s",
                                                      ta ? "true" : "false", tb ? "true" : "false");
        const float *x = vh_tensor_data(a), *y = vh_tensor_data(b);
        const float *got = vh_tensor_data(bench_run(bench, "MatMul", attributes, TENSORS(a, b))[0]);
        for (int64_t at = 0; at < rows * columns; at++) {
            float want = 0;
            for (int64_t k = 0, i = at / columns, j = at % columns; k < depth; k++)
                want +=
                    x[ta ? k * rows + i : i * depth + k] * y[tb ? j * depth + k : k * columns + j];
            assert_true(got[at] == want);
        }
    }
}

static void a_product_over_nothing_is_zero(void **)
{
    assert_op("MatMul", "", TEXTS("float32[1,0] []", "float32[0,2] []"), TEXTS("float32 [[0,0]]"));
    assert_op_fails("MatMul", "", TEXTS("float32 [[1,2]]", "float32 [[1,2]]"), "cannot multiply");
}

static void batches_broadcast_and_adjoints_conjugate(void **)
{
    const char *const *in = TEXTS("int32 [[[1,2]]]", "int32 [[[1],[1]],[[0],[3]]]");
    assert_op("BatchMatMulV2", "", in, TEXTS("int32 [[[3]],[[6]]]"));
    assert_op_fails("BatchMatMul", "", in, "batches");
    assert_op("BatchMatMulV2", "'adj_x':true",
              TEXTS("complex64[1,1] [3,4]", "complex64[1,1] [3,4]"),
              TEXTS("complex64[1,1] [25,0]"));
}

static void sparse_matrices_multiply_dense_ones(void **)
{
    assert_op("SparseTensorDenseMatMul", "",
              TEXTS("int64 [[1,0]]", "float32 [2]", "int64 [2,1]", "float32 [[3,4]]"),
              TEXTS("float32 [[0,0],[6,8]]"));
    assert_op_fails("SparseTensorDenseMatMul", "",
                    TEXTS("int64 [[2,0]]", "float32 [2]", "int64 [2,1]", "float32 [[3,4]]"),
                    "outside");
}

static void einsum_takes_diagonals_sums_and_ellipses(void **)
{
    const char *square = "int32 [[1,2],[3,4]]";
    assert_op("Einsum", "'equation':'ii->'", TEXTS(square), TEXTS("int32 5"));
    assert_op("Einsum", "'equation':'ij->jj'", TEXTS(square), TEXTS("int32 [[4,0],[0,6]]"));
    assert_op("Einsum", "'equation':'ij,kj->ki'", TEXTS(square, "int32 [[1,10]]"),
              TEXTS("int32 [[21,43]]"));
    assert_op("Einsum", "'equation':'...i,...i->...'", TEXTS(square, "int32 [1,10]"),
              TEXTS("int32 [21,43]"));
    assert_op_fails("Einsum", "'equation':'ij,j->i'", TEXTS(square, "int32 [1]"), "does not match");
    assert_op_fails("Einsum", "'equation':'ij->k'", TEXTS(square), "label 'k'");
    assert_op_fails("Einsum", "'equation':'ij'", TEXTS(square), "'->'");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(openblas_passes_its_check_and_has_a_name),
        cmocka_unit_test(products_are_right_across_tiles_and_for_vectors),
        cmocka_unit_test(a_product_over_nothing_is_zero),
        cmocka_unit_test(batches_broadcast_and_adjoints_conjugate),
        cmocka_unit_test(sparse_matrices_multiply_dense_ones),
        cmocka_unit_test(einsum_takes_diagonals_sums_and_ellipses),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
