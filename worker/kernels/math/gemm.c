/*
 * OpenBLAS runs on one thread for each tile of the result. The tiles depend on the shape alone,
 * because its rounding depends on where the edges are.
 */
#include "worker/kernels/math/gemm.h"

#include <cblas.h>
#include <pthread.h>

#include "varhold/blas.h"
#include "worker/kernels/math/frame.h"
#include "worker/kernels/math/loops.h"
#include "worker/kernels/math/walk.h"

/*
 * Each tile packs its operands anew, so tiles stay large: a product is halved as soon as that is
 * worth a hand-off, and cut further only while the pieces keep both sides long.
 */
#define HALVE_FROM 5e5 /* Multiplications. */
#define MOST_TILES 64
#define LEAST_SIDE 16
#define ALIGN 16

#define LONG_SIDE 512

typedef struct {
    const vh_gemm *gemm;
    int64_t rows, columns; /* Of a tile. */
    int64_t down, across;
    vh_walk a_batch, b_batch;
} tiling;

/* One tile. The leading dimensions are those of the whole. */
typedef struct {
    int rows, columns, depth, lda, ldb, ldc;
    bool transpose_a, transpose_b;
    const void *a, *b;
    void *c;
} tile;

#define INTEGER_PRODUCT(name, T)                                                          \
    static void name(const tile *t)                                                       \
    {                                                                                     \
        const T *a = t->a, *b = t->b;                                                     \
        for (int64_t i = 0; i < t->rows; i++) {                                           \
            T *c = (T *)t->c + i * t->ldc;                                                \
            for (int64_t k = 0; k < t->depth; k++) {                                      \
                T factor = a[t->transpose_a ? k * t->lda + i : i * t->lda + k];           \
                for (int64_t j = 0; j < t->columns; j++)                                  \
                    c[j] += factor * b[t->transpose_b ? j * t->ldb + k : k * t->ldb + j]; \
            }                                                                             \
        }                                                                                 \
    }
INTEGER_PRODUCT(multiply_32_bits, uint32_t)
INTEGER_PRODUCT(multiply_64_bits, uint64_t)

static CBLAS_TRANSPOSE order(bool transpose)
{
    return transpose ? CblasTrans : CblasNoTrans;
}

#define GEMM(function, t, one)                                                               \
    function(CblasRowMajor, order((t)->transpose_a), order((t)->transpose_b), (t)->rows,     \
             (t)->columns, (t)->depth, one, (t)->a, (t)->lda, (t)->b, (t)->ldb, one, (t)->c, \
             (t)->ldc)

/* With one row or column, packing would cost more than the product. */
static bool multiply_vector(const tile *t)
{
    if (t->rows > 1 && t->columns > 1)
        return false;
    bool on_left = t->rows == 1, transpose = on_left ? !t->transpose_b : t->transpose_a;
    int count = on_left ? t->columns : t->rows, step = on_left ? 1 : t->ldc;
    int vector_step = on_left ? (t->transpose_a ? t->lda : 1) : (t->transpose_b ? 1 : t->ldb);
    cblas_sgemv(CblasRowMajor, order(transpose), transpose ? t->depth : count,
                transpose ? count : t->depth, 1, on_left ? t->b : t->a, on_left ? t->ldb : t->lda,
                on_left ? t->a : t->b, vector_step, 1, t->c, step);
    return true;
}

static void multiply_tile(vh_dtype type, const tile *t)
{
    static const double _Complex one = 1;
    /* Every product adds to `c`: memset() clears memory much faster than OpenBLAS does. */
    size_t size = vh_dtype_size(type);
    int64_t runs = t->columns == t->ldc ? 1 : t->rows;
    for (int64_t i = 0; i < runs; i++)
        memset((char *)t->c + i * t->ldc * size, 0, t->rows / runs * t->columns * size);
    if (type == VH_FLOAT32) {
        if (!multiply_vector(t))
            GEMM(cblas_sgemm, t, 1);
    } else if (type == VH_FLOAT64) {
        GEMM(cblas_dgemm, t, 1);
    } else if (type == VH_COMPLEX128) {
        GEMM(cblas_zgemm, t, &one);
    } else if (type == VH_INT32) {
        multiply_32_bits(t);
    } else {
        multiply_64_bits(t);
    }
}

static void multiply_tiles(void *context, int64_t first, int64_t end)
{
    const tiling *plan = context;
    const vh_gemm *g = plan->gemm;
    size_t size = vh_dtype_size(g->type);
    int64_t lda = g->transpose_a ? g->rows : g->depth, ldb = g->transpose_b ? g->depth : g->columns;
    for (int64_t i = first; i < end; i++) {
        int64_t column = i % plan->across * plan->columns;
        int64_t row = i / plan->across % plan->down * plan->rows;
        int64_t item = i / plan->across / plan->down;
        int64_t a = vh_walk_offset(&plan->a_batch, item) * g->rows * g->depth +
                    row * (g->transpose_a ? 1 : lda);
        int64_t b = vh_walk_offset(&plan->b_batch, item) * g->depth * g->columns +
                    column * (g->transpose_b ? ldb : 1);
        int64_t c = (item * g->rows + row) * g->columns + column;
        multiply_tile(g->type, &(tile){MIN(plan->rows, g->rows - row),
                                       MIN(plan->columns, g->columns - column), g->depth, lda, ldb,
                                       g->columns, g->transpose_a, g->transpose_b,
                                       (const char *)g->a + a * size, (const char *)g->b + b * size,
                                       (char *)g->c + c * size});
    }
}

static double multiplications(const tiling *plan)
{
    return (double)plan->rows * (double)plan->columns * (double)plan->gemm->depth;
}

static void cut(tiling *plan, int64_t items)
{
    const vh_gemm *g = plan->gemm;
    plan->rows = g->rows;
    plan->columns = g->columns;
    for (int64_t tiles = items; tiles < MOST_TILES; tiles *= 2) {
        int64_t *side = plan->rows >= plan->columns ? &plan->rows : &plan->columns;
        if (multiplications(plan) < HALVE_FROM || *side < 2 * (tiles > 1 ? LONG_SIDE : LEAST_SIDE))
            break;
        *side = vh_parts(*side, 2 * ALIGN) * ALIGN;
    }
    plan->down = vh_parts(g->rows, plan->rows);
    plan->across = vh_parts(g->columns, plan->columns);
}

/* OpenBLAS picks its kernels by the processor's model, and has picked broken ones before. */
static bool gives_right_answers(void)
{
    enum {
        SIDE = 37,
        DEPTH = 43
    };
    float a[SIDE * DEPTH], b[DEPTH * SIDE], got[SIDE * SIDE];
    int32_t whole_a[SIDE * DEPTH], whole_b[DEPTH * SIDE], wanted[SIDE * SIDE];
    for (int i = 0; i < SIDE * DEPTH; i++) {
        a[i] = (float)(whole_a[i] = i * 7 % 11 - 5);
        b[i] = (float)(whole_b[i] = i * 5 % 13 - 6);
    }
    for (int layout = 0; layout < 4; layout++) {
        bool transpose_a = layout & 1, transpose_b = layout & 2;
        tile t = {SIDE,
                  SIDE,
                  DEPTH,
                  transpose_a ? SIDE : DEPTH,
                  transpose_b ? DEPTH : SIDE,
                  SIDE,
                  transpose_a,
                  transpose_b,
                  a,
                  b,
                  got};
        multiply_tile(VH_FLOAT32, &t);
        t.a = whole_a, t.b = whole_b, t.c = wanted;
        multiply_tile(VH_INT32, &t);
        for (int i = 0; i < SIDE * SIDE; i++) {
            if (got[i] != (float)wanted[i])
                return false;
        }
    }
    return true;
}

static bool blas_works;

static void start_blas(void)
{
    openblas_set_num_threads(1);
    blas_works = gives_right_answers();
}

const char *vh_blas_kernel(void)
{
    return openblas_get_corename();
}

vh_status vh_blas_check(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_blas);
    if (!blas_works)
        return vh_fail(VH_UNSUPPORTED,
                       "OpenBLAS's %s kernels multiply wrongly on this machine; choose others with "
                       "OPENBLAS_CORETYPE",
                       vh_blas_kernel());
    return VH_OK;
}

vh_status vh_gemm_run(const vh_gemm *gemm)
{
    static const vh_shape single = {0};
    const vh_shape *batch = gemm->batch ? gemm->batch : &single;
    int64_t items = vh_shape_count(batch), count = items * gemm->rows * gemm->columns;
    if (count == 0 || gemm->depth == 0) {
        memset(gemm->c, 0, count * vh_dtype_size(gemm->type));
        return VH_OK;
    }
    if (MAX(gemm->depth, MAX(gemm->rows, gemm->columns)) > INT_MAX)
        return vh_fail(VH_LIMIT, "a matrix has more than 2^31 - 1 rows or columns");
    VH_TRY(vh_blas_check());
    tiling plan = {gemm};
    vh_walk_broadcast(&plan.a_batch, gemm->batch ? gemm->a_batch : batch, batch);
    vh_walk_broadcast(&plan.b_batch, gemm->batch ? gemm->b_batch : batch, batch);
    cut(&plan, items);
    vh_pool_run(items * plan.down * plan.across, 200 + multiplications(&plan) / 30, multiply_tiles,
                &plan);
    return VH_OK;
}
