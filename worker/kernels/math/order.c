/* Finding elements by their order: the extremes, the top k, and buckets. */
#include "worker/kernels/math/convert.h"
#include "worker/kernels/math/reduce.h"
#include "worker/kernels/math/search.h"

/* These loops do not vectorise, so float32 is listed once. */
#define REALS(X, ...)                    \
    X(FLOAT32, float, BASE, __VA_ARGS__) \
    X(FLOAT64, double, BASE, __VA_ARGS__) VH_INTEGERS(X, __VA_ARGS__)
#define ORDERED(X, ...) REALS(X, __VA_ARGS__) VH_BOOLS(X, __VA_ARGS__)

/* Finds the first extreme among `count` elements that lie `step` apart. NaN never wins. */
typedef int64_t finder(const void *in, int64_t count, int64_t step, const void *worst);

#define DEFINE_FINDER(slot, T, isa, name, beats)                                                 \
    static int64_t name##_##slot(const void *in, int64_t count, int64_t step, const void *worst) \
    {                                                                                            \
        T best = *(const T *)worst;                                                              \
        int64_t found = 0;                                                                       \
        for (int64_t i = 0; i < count; i++) {                                                    \
            T value = ((const T *)in)[i * step];                                                 \
            found = value beats best ? i : found;                                                \
            best = value beats best ? value : best;                                              \
        }                                                                                        \
        return found;                                                                            \
    }
ORDERED(DEFINE_FINDER, find_highest, >)
ORDERED(DEFINE_FINDER, find_lowest, <)

typedef struct {
    bool lowest;
    finder *finders[VH_DTYPE_COUNT];
} extreme;

typedef struct {
    const vh_math *m;
    vh_around shape;
    int64_t *found;
} find_job;

static void find_extremes(void *context, int64_t first, int64_t end)
{
    const find_job *job = context;
    const vh_math *m = job->m;
    const extreme *kind = m->data;
    vh_element worst = vh_element_extreme(m->declared, kind->lowest, false);
    const char *in = vh_math_values(m, 0);
    int64_t inner = job->shape.inner, middle = job->shape.middle;
    for (int64_t i = first; i < end; i++) {
        int64_t start = i / inner * middle * inner + i % inner;
        job->found[i] = kind->finders[m->type](in + start * m->size, middle, inner, &worst);
    }
}

static vh_status check_index_type(const vh_math *m, int output, int64_t count)
{
    vh_dtype dtype = vh_call_output_dtype(m->call, output);
    VH_CHECK(vh_dtype_is(dtype, VH_KINDS_INTEGER), "indices cannot be %s", vh_dtype_name(dtype));
    VH_CHECK((uint64_t)MAX(count - 1, 0) <= vh_element_extreme(dtype, true, true).bits[0],
             "%s cannot index %" PRId64 " elements", vh_dtype_name(dtype), count);
    return VH_OK;
}

static vh_status arg_extreme(vh_math *m)
{
    const vh_shape *shape = vh_math_shape(m, 0);
    int axis;
    VH_TRY(vh_expect_rank(vh_math_input(m, 1), "dimension", 0));
    VH_TRY(vh_read_axis(vh_math_input(m, 1), shape->rank, &axis));
    VH_CHECK(shape->dims[axis] > 0, "axis %d of %s is empty", axis, vh_shape_format(shape).text);
    VH_TRY(check_index_type(m, 0, shape->dims[axis]));
    vh_shape result = {0};
    VH_TRY(vh_shape_append(&result, shape, 0, axis));
    VH_TRY(vh_shape_append(&result, shape, axis + 1, shape->rank));
    const vh_tensor *found;
    VH_TRY(vh_math_temporary(m, VH_INT64, &result, &found));
    vh_pool_run(vh_tensor_count(found), 5 + (double)shape->dims[axis], find_extremes,
                &(find_job){m, vh_around_axis(shape, axis), vh_tensor_data(found)});
    return vh_math_set_output(m, 0, found);
}

/*
 * Sorts the places of the `k` highest of `count` elements into `heap`, highest first. Ties go to
 * the earlier one, and NaN is highest.
 */
typedef void ranker(const void *in, int64_t count, int64_t k, int64_t *heap);

#define DEFINE_RANKER(slot, T, isa, name)                                                      \
    static bool is_behind_##slot(const T *x, int64_t i, int64_t j)                             \
    {                                                                                          \
        bool i_nan = isnan((double)x[i]), j_nan = isnan((double)x[j]);                         \
        return x[i] < x[j] || (!(x[i] > x[j]) && (i_nan == j_nan ? i > j : j_nan));            \
    }                                                                                          \
    static void sink_##slot(const T *x, int64_t *heap, int64_t size, int64_t at, int64_t item) \
    {                                                                                          \
        for (int64_t child; (child = 2 * at + 1) < size; at = child) {                         \
            child += child + 1 < size && is_behind_##slot(x, heap[child + 1], heap[child]);    \
            if (!is_behind_##slot(x, heap[child], item))                                       \
                break;                                                                         \
            heap[at] = heap[child];                                                            \
        }                                                                                      \
        heap[at] = item;                                                                       \
    }                                                                                          \
    static void name##_##slot(const void *in, int64_t count, int64_t k, int64_t *heap)         \
    {                                                                                          \
        for (int64_t i = k - 1; i >= 0; i--)                                                   \
            sink_##slot(in, heap, k, i, i);                                                    \
        for (int64_t i = k; i < count; i++) {                                                  \
            if (is_behind_##slot(in, heap[0], i))                                              \
                sink_##slot(in, heap, k, 0, i);                                                \
        }                                                                                      \
        for (int64_t size = k - 1; size > 0; size--) {                                         \
            int64_t last = heap[0];                                                            \
            sink_##slot(in, heap, size, 0, heap[size]);                                        \
            heap[size] = last;                                                                 \
        }                                                                                      \
    }
REALS(DEFINE_RANKER, rank)

typedef struct {
    const vh_math *m;
    int64_t width, k;
    int64_t *places;
    void *values;
} rank_job;

static void rank_rows(void *context, int64_t first, int64_t end)
{
    static ranker *const rankers[] = VH_BY_TYPE(rank, REALS);
    const rank_job *job = context;
    size_t size = job->m->size;
    for (int64_t row = first; row < end; row++) {
        const char *in = (const char *)vh_math_values(job->m, 0) + row * job->width * size;
        int64_t *places = job->places + row * job->k;
        rankers[job->m->type](in, job->width, job->k, places);
        for (int64_t i = 0; i < job->k; i++)
            memcpy((char *)job->values + (row * job->k + i) * size, in + places[i] * size, size);
    }
}

VH_KEEP_INTS(keep_k, "k")

static vh_status top_k(vh_math *m)
{
    VH_TRY(vh_expect_min_rank(vh_math_input(m, 0), "input", 1));
    vh_shape shape = *vh_math_shape(m, 0);
    rank_job job = {m, shape.dims[shape.rank - 1]};
    VH_TRY(vh_read_int(vh_math_input(m, 1), "k", &job.k));
    VH_CHECK(job.k >= 0 && job.k <= job.width,
             "k is %" PRId64 ", but rows have %" PRId64 " elements", job.k, job.width);
    VH_TRY(check_index_type(m, 1, job.width));
    shape.dims[shape.rank - 1] = job.k;
    const vh_tensor *places;
    VH_TRY(vh_math_temporary(m, VH_INT64, &shape, &places));
    VH_TRY(vh_math_output(m, 0, &shape, &job.values));
    job.places = vh_tensor_data(places);
    if (job.k > 0)
        vh_pool_run(vh_tensor_count(places) / job.k, (double)(2 * job.width + 50 * job.k),
                    rank_rows, &job);
    return vh_math_set_output(m, 1, places);
}

static bool is_in_top(const float *row, int64_t count, int64_t target, int64_t k)
{
    if (target < 0 || target >= count)
        return false;
    int64_t ahead = 0, broken = 0;
    for (int64_t i = 0; i < count; i++) {
        ahead += row[i] > row[target];
        broken += !isfinite(row[i]);
    }
    return ahead < k && !broken;
}

static vh_status in_top_k(vh_math *m)
{
    VH_TRY(vh_expect_rank(vh_math_input(m, 0), "predictions", 2));
    int64_t rows = vh_math_shape(m, 0)->dims[0], width = vh_math_shape(m, 0)->dims[1], k;
    vh_indices targets;
    VH_TRY(vh_math_expect_shape(m, 1, "targets", VH_SHAPE(rows)));
    VH_TRY(vh_read_indices(vh_math_input(m, 1), "targets", &targets));
    if (m->state) /* The older op has k as an attribute. */
        k = *(const int64_t *)m->state;
    else
        VH_TRY(vh_read_int(vh_math_input(m, 2), "k", &k));
    void *out;
    VH_TRY(vh_math_output(m, 0, VH_SHAPE(rows), &out));
    const float *predictions = vh_math_values(m, 0);
    for (int64_t i = 0; i < rows; i++)
        ((bool *)out)[i] = is_in_top(predictions + i * width, width, vh_index_at(targets, i), k);
    return VH_OK;
}

typedef struct {
    size_t count;
    double at[];
} boundaries;

static vh_status keep_boundaries(const vh_node *node, void **state)
{
    int64_t count, unused;
    VH_TRY(vh_attr_size(node, "boundaries", &count, &unused));
    count = MAX(count, 0);
    boundaries *kept = *state = g_malloc(sizeof *kept + count * sizeof *kept->at);
    g_autofree float *given = g_new(float, count + 1);
    VH_TRY(vh_attr_float32_list(node, "boundaries", count, given, &kept->count));
    for (size_t i = 0; i < kept->count; i++) {
        VH_CHECK(i == 0 || given[i - 1] <= given[i], "the boundaries are not sorted");
        kept->at[i] = given[i];
    }
    return VH_OK;
}

static vh_status bucketize(vh_math *m)
{
    const boundaries *bounds = m->state;
    const vh_tensor *x = vh_math_input(m, 0);
    if (m->type != VH_FLOAT64) /* Integers are compared with the boundaries as float32. */
        VH_TRY(vh_math_cast(m, x, VH_FLOAT32, &x));
    VH_TRY(vh_math_cast(m, x, VH_FLOAT64, &x));
    void *out;
    VH_TRY(vh_math_output(m, 0, vh_tensor_shape(x), &out));
    const double *values = vh_tensor_data(x);
    for (int64_t i = 0, count = vh_tensor_count(x); i < count; i++)
        ((int32_t *)out)[i] = (int32_t)vh_count_up_to(bounds->at, bounds->count, values[i]);
    return VH_OK;
}

#define ARG(lowest, name)                                          \
    "input:T, dimension:Tidx -> output:output_type",               \
        "T:type, Tidx:type=\"int32\", output_type:type=\"int64\"", \
        VH_MATH(arg_extreme, VH_KINDS_REAL | VH_KIND_BOOL,         \
                &(const extreme){lowest, VH_BY_TYPE(name, ORDERED)})

static const vh_op ops[] = {
    {"ArgMax", ARG(false, find_highest)},
    {"ArgMin", ARG(true, find_lowest)},
    {"TopKV2", "input:T, k:Tk -> values:T, indices:index_type",
     "sorted:bool=true, T:type, Tk:type=\"int32\", index_type:type=\"int32\"",
     VH_MATH(top_k, VH_KINDS_REAL)},
    {"InTopK", "predictions:float32, targets:T -> precision:bool", "k:int, T:type=\"int32\"",
     VH_MATH(in_top_k, VH_KIND_FLOAT), VH_STATE(keep_k)},
    {"InTopKV2", "predictions:float32, targets:T, k:T -> precision:bool", "T:type=\"int32\"",
     VH_MATH(in_top_k, VH_KIND_FLOAT)},
    {"Bucketize", "input:T -> output:int32", "T:type, boundaries:list(float)",
     VH_MATH(bucketize, VH_KIND_FLOAT | VH_KIND_SIGNED), VH_STATE(keep_boundaries)},
};
VH_OPS("Order", ops);
