/* Reductions of rows into segments: sorted, unsorted, sparse, and counting. */
#include "common/order.h"
#include "worker/kernels/array/move.h"
#include "worker/kernels/math/convert.h"
#include "worker/kernels/math/map.h"
#include "worker/kernels/math/reduce.h"

typedef enum {
    PLAIN,
    BY_COUNT,
    BY_ROOT
} scaling;

typedef struct {
    vh_reduction reduction;
    scaling scaling;
} variant;

/* Row `from[i]` of `in`, or row i if there is no `from`, goes into row `to[i]` of `out`. */
typedef struct {
    vh_indices from, to;
    const void *in;
    void *out;
    int64_t width, out_rows;
} routing;

/* The output has `rows` rows like those of input 0 past its first `axes` dimensions. */
static vh_status start_output(vh_math *m, int axes, int64_t rows, routing *r)
{
    const vh_shape *data = vh_math_shape(m, 0);
    VH_CHECK(rows >= 0, "there cannot be %" PRId64 " segments", rows);
    vh_shape shape = {1, {rows}};
    VH_TRY(vh_shape_append(&shape, data, axes, data->rank));
    r->in = vh_math_values(m, 0);
    r->width = vh_dims_product(data, axes, data->rank);
    r->out_rows = rows;
    return vh_math_output(m, 0, &shape, &r->out);
}

/* Rows with a negative destination are dropped. `finite` is as in vh_reduction_identity(). */
static void route(const vh_math *m, vh_reduction reduction, bool finite, const routing *r)
{
    vh_element identity = vh_reduction_identity(reduction, m->declared, finite);
    vh_fill(r->out, &identity, m->size, r->out_rows * r->width);
    vh_loop *combine = vh_reduction_loop(reduction, m->type);
    size_t row_size = r->width * m->size;
    for (int64_t i = 0; i < r->to.count; i++) {
        int64_t to = vh_index_at(r->to, i), from = r->from.data ? vh_index_at(r->from, i) : i;
        if (to < 0)
            continue;
        char *out = (char *)r->out + to * row_size;
        combine(r->width, out, (const char *)r->in + from * row_size, out, out);
    }
}

static vh_status count_members(vh_math *m, vh_indices ids, int64_t segments, double **out)
{
    void *counts;
    VH_TRY(vh_math_scratch(m, VH_FLOAT64, VH_SHAPE(segments), &counts));
    *out = memset(counts, 0, segments * sizeof **out);
    for (int64_t i = 0; i < ids.count; i++)
        (*out)[vh_index_at(ids, i)]++;
    return VH_OK;
}

/* Divides each row of `in` by the number of `ids` that name it, or by the root of that. */
static vh_status scale_rows(vh_math *m, vh_indices ids, const vh_shape *rows, const void *in,
                            void *out)
{
    scaling how = ((const variant *)m->data)->scaling;
    int64_t segments = rows->dims[0];
    double *counts;
    void *divisors;
    VH_TRY(count_members(m, ids, segments, &counts));
    VH_TRY(vh_math_scratch(m, m->type, VH_SHAPE(segments), &divisors));
    for (int64_t i = 0; i < segments; i++)
        counts[i] = how == BY_ROOT ? sqrt(MAX(counts[i], 1)) : MAX(counts[i], 1);
    vh_convert(segments, VH_FLOAT64, counts, m->type, divisors);
    vh_map(vh_loop_for(&vh_divide_loops, m->type), 0,
           (vh_operand[3]){{in, rows, m->size}, {divisors, VH_SHAPE(segments, 1), m->size}},
           (vh_operand){out, rows, m->size});
    return VH_OK;
}

static vh_status read_vector(const vh_math *m, int input, const char *what, int64_t count,
                             vh_indices *out)
{
    VH_TRY(vh_math_expect_shape(m, input, what, VH_SHAPE(count)));
    return vh_read_indices(vh_math_input(m, input), what, out);
}

/* An empty segment is 0, even for the extremes, and 1 for a product. */
static vh_status reduce_sorted(vh_math *m, routing *r, const vh_tensor *segment_count)
{
    const variant *kind = m->data;
    int64_t last = -1;
    for (int64_t i = 0; i < r->to.count; i++) {
        int64_t id = vh_index_at(r->to, i);
        VH_CHECK(id >= MAX(last, 0) && id < INT64_MAX,
                 "segment_ids[%" PRId64 "] = %" PRId64 " is negative or out of order", i, id);
        last = id;
    }
    int64_t segments = last + 1;
    if (segment_count)
        VH_TRY(vh_read_int(segment_count, "num_segments", &segments));
    VH_CHECK(last < segments, "segment %" PRId64 " is not among %" PRId64, last, segments);
    VH_TRY(start_output(m, 1, segments, r));
    if (segments * r->width == 0)
        return VH_OK;
    route(m, kind->reduction, false, r);
    if (kind->scaling != PLAIN)
        return scale_rows(m, r->to, VH_SHAPE(segments, r->width), r->out, r->out);
    if (kind->reduction != VH_MAXIMUM && kind->reduction != VH_MINIMUM)
        return VH_OK;
    size_t row_size = r->width * m->size;
    for (int64_t i = 0, next = 0; i < r->to.count; next = vh_index_at(r->to, i++) + 1)
        memset((char *)r->out + next * row_size, 0,
               MAX(vh_index_at(r->to, i) - next, 0) * row_size);
    return VH_OK;
}

static vh_status sorted(vh_math *m)
{
    routing r = {0};
    VH_TRY(vh_expect_min_rank(vh_math_input(m, 0), "data", 1));
    VH_TRY(read_vector(m, 1, "segment_ids", vh_math_shape(m, 0)->dims[0], &r.to));
    return reduce_sorted(m, &r, NULL);
}

static vh_status unsorted(vh_math *m)
{
    const vh_shape *data = vh_math_shape(m, 0), *ids = vh_math_shape(m, 1);
    VH_CHECK(ids->rank <= data->rank && !memcmp(ids->dims, data->dims, ids->rank * sizeof(int64_t)),
             "the shape of data, %s, must start with that of segment_ids, %s",
             vh_shape_format(data).text, vh_shape_format(ids).text);
    routing r = {0};
    int64_t segments;
    VH_TRY(vh_read_indices(vh_math_input(m, 1), "segment_ids", &r.to));
    VH_TRY(vh_read_int(vh_math_input(m, 2), "num_segments", &segments));
    VH_TRY(start_output(m, ids->rank, segments, &r));
    for (int64_t i = 0; i < r.to.count; i++)
        VH_CHECK(vh_index_at(r.to, i) < segments,
                 "segment_ids[%" PRId64 "] = %" PRId64 " is not below %" PRId64, i,
                 vh_index_at(r.to, i), segments);
    route(m, ((const variant *)m->data)->reduction, true, &r);
    return VH_OK;
}

static vh_status read_sparse(const vh_math *m, vh_indices *indices, vh_indices *ids)
{
    VH_TRY(vh_expect_min_rank(vh_math_input(m, 0), "the first input", 1));
    VH_TRY(read_vector(m, 1, "indices", vh_tensor_count(vh_math_input(m, 1)), indices));
    return read_vector(m, 2, "segment_ids", indices->count, ids);
}

static vh_status sparse(vh_math *m)
{
    routing r;
    VH_TRY(read_sparse(m, &r.from, &r.to));
    VH_TRY(vh_check_indices(r.from, "indices", vh_math_shape(m, 0)->dims[0]));
    return reduce_sorted(m, &r, vh_call_input_count(m->call) > 3 ? vh_math_input(m, 3) : NULL);
}

static int compare_indices(const void *a, const void *b)
{
    int64_t x = *(const int64_t *)a, y = *(const int64_t *)b;
    return VH_ORDER(x, y);
}

/* Makes output 1 of the distinct indices, sorted, and turns each index into its place there. */
static vh_status compact(vh_math *m, vh_indices *indices, int64_t *distinct)
{
    void *scratch;
    VH_TRY(vh_math_scratch(m, VH_INT64, VH_SHAPE(2, indices->count), &scratch));
    int64_t *ordered = scratch, *places = ordered + indices->count, count = 0;
    for (int64_t i = 0; i < indices->count; i++)
        ordered[i] = places[i] = vh_index_at(*indices, i);
    qsort(ordered, indices->count, sizeof *ordered, compare_indices);
    for (int64_t i = 0; i < indices->count; i++) {
        if (count == 0 || ordered[i] != ordered[count - 1])
            ordered[count++] = ordered[i];
    }
    for (int64_t i = 0; i < indices->count; i++)
        places[i] =
            (int64_t *)bsearch(&places[i], ordered, count, sizeof *ordered, compare_indices) -
            ordered;
    *indices = (vh_indices){places, indices->count, true};
    *distinct = count;
    return vh_call_int_output(m->call, 1, VH_SHAPE(count), ordered);
}

static vh_status sparse_gradient(vh_math *m)
{
    routing r;
    int64_t rows;
    VH_TRY(read_sparse(m, &r.to, &r.from));
    int64_t segments = vh_math_shape(m, 0)->dims[0];
    VH_TRY(vh_read_int(vh_math_input(m, 3), "output_dim0", &rows));
    VH_TRY(vh_check_indices(r.to, "indices", rows));
    VH_TRY(vh_check_indices(r.from, "segment_ids", segments));
    if (vh_call_output_count(m->call) > 1)
        VH_TRY(compact(m, &r.to, &rows));
    VH_TRY(start_output(m, 1, rows, &r));
    if (((const variant *)m->data)->scaling != PLAIN && r.width > 0) {
        void *scaled;
        VH_TRY(vh_math_scratch(m, m->type, VH_SHAPE(segments, r.width), &scaled));
        VH_TRY(scale_rows(m, r.from, VH_SHAPE(segments, r.width), r.in, scaled));
        r.in = scaled;
    }
    route(m, VH_SUM, false, &r);
    return VH_OK;
}

VH_KEEP_INTS(keep_binary, "binary_output")

/* DenseBincount, which has a state, counts each row of a matrix apart. */
static vh_status count_bins(vh_math *m)
{
    const vh_shape *shape = vh_math_shape(m, 0);
    bool binary = m->state && *(const int64_t *)m->state, by_rows = m->state && shape->rank == 2;
    bool weighted = vh_tensor_count(vh_math_input(m, 2)) > 0;
    vh_indices values;
    int64_t bins;
    void *out;
    VH_CHECK(!m->state || shape->rank <= 2, "the input has rank %d, not 2 at most", shape->rank);
    VH_TRY(vh_read_indices(vh_math_input(m, 0), "the input", &values));
    VH_TRY(vh_read_int(vh_math_input(m, 1), "size", &bins));
    if (weighted)
        VH_TRY(vh_math_expect_shape(m, 2, "weights that are not empty", shape));
    VH_TRY(
        vh_math_zero_output(m, 0, by_rows ? VH_SHAPE(shape->dims[0], bins) : VH_SHAPE(bins), &out));
    vh_loop *add = vh_reduction_loop(VH_SUM, m->type);
    vh_element one = vh_element_of(m->type, 1);
    const char *weights = vh_math_values(m, 2);
    for (int64_t i = 0; i < values.count; i++) {
        int64_t value = vh_index_at(values, i);
        VH_CHECK(value >= 0, "element %" PRId64 " of the input is negative", i);
        if (value >= bins)
            continue;
        char *bin = (char *)out + ((by_rows ? i / shape->dims[1] * bins : 0) + value) * m->size;
        if (binary)
            memcpy(bin, &one, m->size);
        else
            add(1, bin, weighted ? weights + i * m->size : (void *)&one, bin, bin);
    }
    return VH_OK;
}

#define RUN(function, kinds, ...) VH_MATH(function, kinds, &(const variant){__VA_ARGS__})
#define COUNT_TYPE ", Tnumsegments:type=\"int32\""
#define SORTED(...) \
    "data:T, segment_ids:Tindices -> output:T", "T:type, Tindices:type", RUN(sorted, __VA_ARGS__)
#define UNSORTED(...)                                                      \
    "data:T, segment_ids:Tindices, num_segments:Tnumsegments -> output:T", \
        "T:type, Tindices:type" COUNT_TYPE, RUN(unsorted, __VA_ARGS__)

#define PAIRS ":T, indices:Tidx, segment_ids:Tsegmentids"
#define PAIR_TYPES "T:type, Tidx:type=\"int32\", Tsegmentids:type=\"int32\""
#define SPARSE(kinds, how) "data" PAIRS " -> output:T", PAIR_TYPES, RUN(sparse, kinds, VH_SUM, how)
#define COUNTED(kinds, how)                                                        \
    "data" PAIRS ", num_segments:Tnumsegments -> output:T", PAIR_TYPES COUNT_TYPE, \
        RUN(sparse, kinds, VH_SUM, how)
#define GRADIENT(how)                                           \
    "grad" PAIRS ", output_dim0:int32 -> output:T", PAIR_TYPES, \
        RUN(sparse_gradient, VH_KIND_FLOAT, VH_SUM, how)
#define COMPACT_GRADIENT(how)                                                                     \
    "grad" PAIRS ", dense_output_dim0:int32 -> output:T, sorted_unique_indices:Tidx", PAIR_TYPES, \
        RUN(sparse_gradient, VH_KIND_FLOAT, VH_SUM, how)

static const vh_op ops[] = {
    {"SegmentSum", SORTED(VH_KINDS_NUMBER, VH_SUM)},
    {"SegmentMean", SORTED(VH_KINDS_NUMBER, VH_SUM, BY_COUNT)},
    {"SegmentProd", SORTED(VH_KINDS_NUMBER, VH_PRODUCT)},
    {"SegmentMax", SORTED(VH_KINDS_REAL, VH_MAXIMUM)},
    {"SegmentMin", SORTED(VH_KINDS_REAL, VH_MINIMUM)},
    {"UnsortedSegmentSum", UNSORTED(VH_KINDS_NUMBER, VH_SUM)},
    {"UnsortedSegmentProd", UNSORTED(VH_KINDS_NUMBER, VH_PRODUCT)},
    {"UnsortedSegmentMax", UNSORTED(VH_KINDS_REAL, VH_MAXIMUM)},
    {"UnsortedSegmentMin", UNSORTED(VH_KINDS_REAL, VH_MINIMUM)},
    {"SparseSegmentSum", SPARSE(VH_KINDS_REAL, PLAIN)},
    {"SparseSegmentMean", SPARSE(VH_KIND_FLOAT, BY_COUNT)},
    {"SparseSegmentSqrtN", SPARSE(VH_KIND_FLOAT, BY_ROOT)},
    {"SparseSegmentSumWithNumSegments", COUNTED(VH_KINDS_REAL, PLAIN)},
    {"SparseSegmentMeanWithNumSegments", COUNTED(VH_KIND_FLOAT, BY_COUNT)},
    {"SparseSegmentSqrtNWithNumSegments", COUNTED(VH_KIND_FLOAT, BY_ROOT)},
    {"SparseSegmentSumGrad", GRADIENT(PLAIN)},
    {"SparseSegmentMeanGrad", GRADIENT(BY_COUNT)},
    {"SparseSegmentSqrtNGrad", GRADIENT(BY_ROOT)},
    {"SparseSegmentSumGradV2", COMPACT_GRADIENT(PLAIN)},
    {"SparseSegmentMeanGradV2", COMPACT_GRADIENT(BY_COUNT)},
    {"SparseSegmentSqrtNGradV2", COMPACT_GRADIENT(BY_ROOT)},
    {"Bincount", "arr:int32, size:int32, weights:T -> bins:T", "T:type",
     VH_MATH(count_bins, VH_KINDS_NUMBER, NULL, VH_FROM_OUTPUT)},
    {"DenseBincount", "input:Tidx, size:Tidx, weights:T -> output:T",
     "Tidx:type, T:type, binary_output:bool=false",
     VH_MATH(count_bins, VH_KINDS_NUMBER, NULL, VH_FROM_OUTPUT), VH_STATE(keep_binary)},
};
VH_OPS("Segments", ops);
