/* Running sums and products along an axis. */
#include "worker/kernels/array/move.h"
#include "worker/kernels/math/convert.h"
#include "worker/kernels/math/reduce.h"

/* Continues from the row at `out` for `rows` more, which lie `step` elements apart. */
typedef void scanner(int64_t rows, int64_t width, int64_t step, const void *in, void *out);

#define DEFINE_SCANNER(slot, T, isa, name, expression)                                   \
    VH_TARGET_##isa static void name##_##slot(int64_t rows, int64_t width, int64_t step, \
                                              const void *in, void *out)                 \
    {                                                                                    \
        for (int64_t row = 0; row < rows; row++) {                                       \
            const T *x = (const T *)in + row * step;                                     \
            T *before = (T *)out + row * step, *after = before + step;                   \
            VH_INDEPENDENT for (int64_t i = 0; i < width; i++)                           \
            {                                                                            \
                T a = before[i], b = x[i];                                               \
                after[i] = (expression);                                                 \
            }                                                                            \
        }                                                                                \
    }

static double add_logarithms(double a, double b)
{
    double high = a > b ? a : b, low = a > b ? b : a;
    return isinf(high) && !isnan(low) ? high : high + log1p(exp(low - high));
}

VH_NUMBERS(DEFINE_SCANNER, sum, a + b)
VH_NUMBERS(DEFINE_SCANNER, product, (a) * (b))
VH_FLOATS(DEFINE_SCANNER, log_sum, add_logarithms(a, b))

typedef struct {
    double identity;
    scanner *scanners[VH_DTYPE_COUNT + 1];
} scan_kind;

typedef struct {
    const vh_math *m;
    vh_around shape;
    vh_element identity;
    void *out;
} scan_job;

enum {
    EXCLUSIVE,
    REVERSE
};
VH_KEEP_INTS(keep_direction, "exclusive", "reverse")

static void scan_slabs(void *context, int64_t first, int64_t end)
{
    const scan_job *job = context;
    const vh_math *m = job->m;
    const int64_t *flags = m->state;
    scanner *run = ((const scan_kind *)m->data)->scanners[vh_loop_slot(m->type)];
    int64_t rows = job->shape.middle, width = job->shape.inner;
    int64_t step = flags[REVERSE] ? -width : width;
    for (int64_t slab = first; slab < end; slab++) {
        int64_t start = (slab * rows + (flags[REVERSE] ? rows - 1 : 0)) * width;
        const char *in = (const char *)vh_math_values(m, 0) + start * m->size;
        char *out = (char *)job->out + start * m->size;
        if (flags[EXCLUSIVE])
            vh_fill(out, &job->identity, m->size, width);
        else
            memcpy(out, in, width * m->size);
        if (rows > 1)
            run(rows - 1, width, step, flags[EXCLUSIVE] ? in : in + step * (int64_t)m->size, out);
    }
}

static vh_status scan(vh_math *m)
{
    const vh_shape *shape = vh_math_shape(m, 0);
    int axis;
    VH_TRY(vh_expect_rank(vh_math_input(m, 1), "axis", 0));
    VH_TRY(vh_read_axis(vh_math_input(m, 1), shape->rank, &axis));
    scan_job job = {m, vh_around_axis(shape, axis),
                    vh_element_of(m->type, ((const scan_kind *)m->data)->identity)};
    VH_TRY(vh_math_output(m, 0, shape, &job.out));
    if (vh_shape_count(shape) > 0)
        vh_pool_run(job.shape.outer, (double)(job.shape.middle * job.shape.inner), scan_slabs,
                    &job);
    return VH_OK;
}

#define SCAN(kinds, identity, name, TYPES)                                           \
    "x:T, axis:Tidx -> out:T",                                                       \
        "exclusive:bool=false, reverse:bool=false, T:type, Tidx:type=\"int32\"",     \
        VH_MATH(scan, kinds, &(const scan_kind){identity, VH_BY_TYPE(name, TYPES)}), \
        VH_STATE(keep_direction)

static const vh_op ops[] = {
    {"Cumsum", SCAN(VH_KINDS_NUMBER, 0, sum, VH_NUMBERS)},
    {"Cumprod", SCAN(VH_KINDS_NUMBER, 1, product, VH_NUMBERS)},
    {"CumulativeLogsumexp", SCAN(VH_KIND_FLOAT, -INFINITY, log_sum, VH_FLOATS)},
};
VH_OPS("Reductions", ops);
