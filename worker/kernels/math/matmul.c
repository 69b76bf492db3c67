/* Products of matrices: single, batched and sparse. */
#include "worker/kernels/math/gemm.h"
#include "worker/kernels/math/map.h"
#include "worker/kernels/math/walk.h"

VH_KEEP_INTS(keep_transposes, "transpose_a", "transpose_b")
VH_KEEP_INTS(keep_adjoints, "adj_x", "adj_y")
VH_KEEP_INTS(keep_sparse_adjoints, "adjoint_a", "adjoint_b")

/* An input in the result's working type, and conjugated if it is complex and `conjugate`. */
static vh_status read_factor(vh_math *m, int index, bool conjugate, const void **out)
{
    const vh_tensor *x, *conjugated;
    VH_TRY(vh_math_cast(m, vh_math_input(m, index), m->type, &x));
    *out = vh_tensor_data(x);
    if (!conjugate || m->type != VH_COMPLEX128)
        return VH_OK;
    VH_TRY(vh_math_temporary(m, m->type, vh_tensor_shape(x), &conjugated));
    vh_map(vh_loop_for(&vh_conjugate_loops, m->type), 1, (vh_operand[3]){vh_operand_of(x)},
           vh_operand_of(conjugated));
    *out = vh_tensor_data(conjugated);
    return VH_OK;
}

/* Fills in the sizes from the last two dimensions of each operand. */
static vh_status measure(const vh_math *m, const vh_shape *a, const vh_shape *b, vh_gemm *gemm)
{
    const int64_t *flags = m->state, *x = a->dims + a->rank - 2, *y = b->dims + b->rank - 2;
    bool transpose_a = flags[0], transpose_b = flags[1];
    VH_CHECK(x[!transpose_a] == y[transpose_b], "cannot multiply %s%s by %s%s",
             vh_shape_format(a).text, transpose_a ? " transposed" : "", vh_shape_format(b).text,
             transpose_b ? " transposed" : "");
    *gemm = (vh_gemm){m->type,        x[transpose_a], y[!transpose_b],
                      y[transpose_b], transpose_a,    transpose_b};
    return VH_OK;
}

static vh_status matmul(vh_math *m)
{
    VH_TRY(vh_expect_rank(vh_math_input(m, 0), "a", 2));
    VH_TRY(vh_expect_rank(vh_math_input(m, 1), "b", 2));
    vh_gemm gemm;
    VH_TRY(measure(m, vh_math_shape(m, 0), vh_math_shape(m, 1), &gemm));
    gemm.a = vh_math_values(m, 0);
    gemm.b = vh_math_values(m, 1);
    VH_TRY(vh_math_output(m, 0, VH_SHAPE(gemm.rows, gemm.columns), &gemm.c));
    return vh_gemm_run(&gemm);
}

static vh_status batch_matmul(vh_math *m)
{
    VH_TRY(vh_expect_min_rank(vh_math_input(m, 0), "x", 2));
    VH_TRY(vh_expect_min_rank(vh_math_input(m, 1), "y", 2));
    vh_shape a = *vh_math_shape(m, 0), b = *vh_math_shape(m, 1), batch;
    vh_gemm gemm;
    VH_TRY(measure(m, &a, &b, &gemm));
    a.rank -= 2;
    b.rank -= 2;
    VH_CHECK(*(const bool *)m->data || vh_shape_equal(&a, &b), "the batches %s and %s differ",
             vh_shape_format(&a).text, vh_shape_format(&b).text);
    VH_TRY(vh_broadcast_shapes(&a, &b, &batch));
    vh_shape shape = batch;
    VH_TRY(vh_shape_append(&shape, VH_SHAPE(gemm.rows, gemm.columns), 0, 2));
    VH_TRY(read_factor(m, 0, gemm.transpose_a, &gemm.a));
    VH_TRY(read_factor(m, 1, gemm.transpose_b, &gemm.b));
    VH_TRY(vh_math_output(m, 0, &shape, &gemm.c));
    if (vh_shape_count(&b) == 1 && !gemm.transpose_a) {
        gemm.rows *= vh_shape_count(&a); /* One tall product packs the shared matrix once. */
        return vh_gemm_run(&gemm);
    }
    gemm.batch = &batch;
    gemm.a_batch = &a;
    gemm.b_batch = &b;
    return vh_gemm_run(&gemm);
}

typedef void row_adder(int64_t count, const void *factor, const void *row, int64_t step, void *out);

#define DEFINE_ROW_ADDER(slot, T, isa, name)                                                      \
    VH_TARGET_##isa static void name##_##slot(int64_t count, const void *factor, const void *row, \
                                              int64_t step, void *out)                            \
    {                                                                                             \
        T scale = *(const T *)factor;                                                             \
        VH_INDEPENDENT for (int64_t i = 0; i < count; i++)((T *)out)[i] +=                        \
            scale * ((const T *)row)[i * step];                                                   \
    }
VH_NUMBERS(DEFINE_ROW_ADDER, add_row)

static vh_status sparse_dense_matmul(vh_math *m)
{
    static row_adder *const adders[] = VH_BY_TYPE(add_row, VH_NUMBERS);
    vh_shape a;
    vh_indices indices;
    vh_gemm g;
    VH_TRY(vh_expect_rank(vh_math_input(m, 1), "a_values", 1));
    int64_t count = vh_tensor_count(vh_math_input(m, 1));
    VH_TRY(vh_math_expect_shape(m, 0, "a_indices", VH_SHAPE(count, 2)));
    VH_TRY(vh_math_expect_shape(m, 2, "a_shape", VH_SHAPE(2)));
    VH_TRY(vh_expect_rank(vh_math_input(m, 3), "b", 2));
    VH_TRY(vh_read_indices(vh_math_input(m, 0), "a_indices", &indices));
    VH_TRY(vh_read_ints(vh_math_input(m, 2), "a_shape", &a));
    VH_TRY(measure(m, &a, vh_math_shape(m, 3), &g));
    VH_TRY(read_factor(m, 1, g.transpose_a, &g.a));
    VH_TRY(read_factor(m, 3, g.transpose_b, &g.b));
    VH_TRY(vh_math_zero_output(m, 0, VH_SHAPE(g.rows, g.columns), &g.c));
    row_adder *add_row = adders[vh_loop_slot(m->type)];
    for (int64_t i = 0; i < count && g.columns > 0; i++) {
        int64_t row = vh_index_at(indices, 2 * i + g.transpose_a);
        int64_t k = vh_index_at(indices, 2 * i + !g.transpose_a);
        VH_CHECK(row >= 0 && row < g.rows && k >= 0 && k < g.depth,
                 "a_indices[%" PRId64 "] is outside %s", i, vh_shape_format(&a).text);
        add_row(g.columns, (const char *)g.a + i * m->size,
                (const char *)g.b + k * (g.transpose_b ? 1 : g.columns) * m->size,
                g.transpose_b ? g.depth : 1, (char *)g.c + row * g.columns * m->size);
    }
    return VH_OK;
}

#define ADJOINTS "adj_x:bool=false, adj_y:bool=false"
#define BATCHED(broadcasts)                                                            \
    VH_MATH(batch_matmul, VH_KINDS_NUMBER, &(const bool){broadcasts}, VH_FROM_OUTPUT), \
        VH_STATE(keep_adjoints)

static const vh_op ops[] = {
    {"MatMul", "a:T, b:T -> product:T", "transpose_a:bool=false, transpose_b:bool=false, T:type",
     VH_MATH(matmul, VH_KINDS_NUMBER), VH_STATE(keep_transposes)},
    {"BatchMatMul", "x:T, y:T -> output:T", "T:type, " ADJOINTS, BATCHED(false)},
    {"BatchMatMulV2", "x:T, y:T -> output:T", "T:type, " ADJOINTS, BATCHED(true)},
    {"BatchMatMulV3", "x:Ta, y:Tb -> output:Tout", "Ta:type, Tb:type, Tout:type, " ADJOINTS,
     BATCHED(true)},
    {"SparseTensorDenseMatMul", "a_indices:Tindices, a_values:T, a_shape:int64, b:T -> product:T",
     "T:type, Tindices:type=\"int64\", adjoint_a:bool=false, adjoint_b:bool=false",
     VH_MATH(sparse_dense_matmul, VH_KINDS_NUMBER, NULL, VH_FROM_OUTPUT),
     VH_STATE(keep_sparse_adjoints)},
};
VH_OPS("Matrix products", ops);
