/* Ops that make a tensor from a few numbers. */
#include <math.h>

#include "worker/kernels/array/move.h"
#include "worker/kernels/array/shape.h"
#include "worker/kernels/container/variant.h"
#include "worker/kernels/math/convert.h"

static vh_status expect_one_value(const vh_tensor *tensor, const char *what)
{
    VH_CHECK(vh_rank(tensor) <= 1 && vh_tensor_count(tensor) == 1,
             "%s must be a scalar, but has the shape %s", what, VH_SHAPE_TEXT(tensor));
    return VH_OK;
}

static vh_status fill(vh_call *call, void *)
{
    const vh_tensor *value = vh_call_input(call, 1);
    vh_shape shape;
    vh_tensor *output;
    VH_TRY(vh_read_dims(vh_call_input(call, 0), "dims", &shape));
    VH_TRY(expect_one_value(value, "value"));
    return vh_filled_output(call, 0, &shape, vh_tensor_data(value), &output);
}

static vh_status empty(vh_call *call, void *)
{
    vh_shape shape;
    vh_tensor *output;
    VH_TRY(vh_read_shape(vh_call_input(call, 0), "shape", &shape));
    return vh_call_zero_output(call, 0, &shape, &output);
}

static vh_status zeros_like(vh_call *call, void *)
{
    const vh_tensor *input = vh_call_input(call, 0);
    vh_tensor *output;
    if (vh_tensor_dtype(input) != VH_VARIANT)
        return vh_call_zero_output(call, 0, vh_tensor_shape(input), &output);
    VH_TRY(vh_variant_zeros(input, &output));
    vh_call_set_output(call, 0, output);
    vh_tensor_free(output);
    return VH_OK;
}

static vh_status ones_like(vh_call *call, void *)
{
    const vh_tensor *input = vh_call_input(call, 0);
    vh_dtype dtype = vh_tensor_dtype(input);
    VH_CHECK(vh_dtype_is(dtype, VH_KINDS_NUMBER | VH_KIND_BOOL), "%s has no one",
             vh_dtype_name(dtype));
    double one[2];
    vh_convert(1, VH_BOOL, &(bool){true}, dtype, one);
    vh_tensor *output;
    return vh_filled_output(call, 0, vh_tensor_shape(input), one, &output);
}

/* A row of ranges: how many values lie from start to limit, or -1 if none can, and the values. */
typedef struct range_type {
    double (*count)(const void *start, const void *limit, const void *delta);
    void (*write)(void *out, const void *start, const void *delta, int64_t count);
} range_type;

#define FLOAT_STEPS(start, limit, delta) ceil(fabs((double)((limit - start) / delta)))
#define INTEGER_STEPS(start, limit, delta) \
    (((__int128)limit - start + delta + (delta > 0 ? -1 : 1)) / delta)

#define RANGE_TYPE(T, STEPS)                                                             \
    static double count_##T(const void *first, const void *last, const void *step)       \
    {                                                                                    \
        T start = *(const T *)first, limit = *(const T *)last, delta = *(const T *)step; \
        bool leads = delta > 0 ? start <= limit : delta < 0 && start >= limit;           \
        auto steps = leads ? STEPS(start, limit, delta) : -1;                            \
        return (double)steps;                                                            \
    }                                                                                    \
    static void write_##T(void *out, const void *first, const void *step, int64_t count) \
    {                                                                                    \
        T start = *(const T *)first, delta = *(const T *)step;                           \
        for (int64_t i = 0; i < count; i++)                                              \
            ((T *)out)[i] = start + (T)i * delta;                                        \
    }
RANGE_TYPE(float, FLOAT_STEPS)
RANGE_TYPE(double, FLOAT_STEPS)
RANGE_TYPE(int32_t, INTEGER_STEPS)
RANGE_TYPE(int64_t, INTEGER_STEPS)

static const range_type range_types[VH_DTYPE_COUNT] = {
    [VH_FLOAT32] = {count_float, write_float},
    [VH_FLOAT64] = {count_double, write_double},
    [VH_INT32] = {count_int32_t, write_int32_t},
    [VH_INT64] = {count_int64_t, write_int64_t},
};

/* Element `row` of an input, or its only one if it is a scalar. */
static const void *range_bound(const vh_call *call, int input, int64_t row)
{
    const vh_tensor *tensor = vh_call_input(call, input);
    return vh_element_at(tensor, vh_rank(tensor) ? row : 0);
}

/* Makes output `index` from `rows` ranges, end to end, and gives where each ends. */
static vh_status make_ranges(vh_call *call, int index, int64_t rows, int64_t *splits)
{
    vh_dtype dtype = vh_call_output_dtype(call, index);
    const range_type *type = &range_types[dtype];
    VH_CHECK(type->count, "there are no ranges of %s", vh_dtype_name(dtype));
    splits[0] = 0;
    for (int64_t i = 0; i < rows; i++) {
        const void *start = range_bound(call, 0, i), *delta = range_bound(call, 2, i);
        double count = type->count(start, range_bound(call, 1, i), delta);
        /* A ragged range that leads away from its limit is empty; a step of zero is always wrong.
         */
        VH_CHECK(count >= 0 || (index > 0 && type->count(start, start, delta) == 0),
                 "delta must lead from start to limit");
        VH_CHECK(count + (double)splits[i] < 0x1p53, "the range is too long");
        splits[i + 1] = splits[i] + (int64_t)MAX(count, 0);
    }
    vh_tensor *output;
    VH_TRY(vh_call_new_output(call, index, VH_SHAPE(splits[rows]), &output));
    for (int64_t i = 0; i < rows; i++)
        type->write(vh_element_at(output, splits[i]), range_bound(call, 0, i),
                    range_bound(call, 2, i), splits[i + 1] - splits[i]);
    return VH_OK;
}

static vh_status range(vh_call *call, void *)
{
    for (int i = 0; i < 3; i++)
        VH_TRY(expect_one_value(vh_call_input(call, i), "each of start, limit and delta"));
    return make_ranges(call, 0, 1, (int64_t[2]){0});
}

static vh_status ragged_range(vh_call *call, void *)
{
    int64_t rows = -1;
    for (int i = 0; i < 3; i++) {
        const vh_tensor *input = vh_call_input(call, i);
        if (vh_rank(input) == 0)
            continue;
        VH_CHECK(vh_rank(input) == 1 && (rows < 0 || rows == vh_dim(input, 0)),
                 "starts, limits and deltas must be scalars or vectors of one length");
        rows = vh_dim(input, 0);
    }
    rows = rows < 0 ? 1 : rows;
    g_autoptr(vh_tensor) splits = NULL;
    VH_TRY(vh_tensor_new(VH_INT64, VH_SHAPE(rows + 1), &splits));
    VH_TRY(make_ranges(call, 1, rows, vh_tensor_data(splits)));
    return vh_call_int_output(call, 0, vh_tensor_shape(splits), vh_tensor_data(splits));
}

#define SPACE_EVENLY(T)                                                             \
    do {                                                                            \
        T first = *(T *)vh_tensor_data(start), last = *(T *)vh_tensor_data(stop);   \
        T *values = vh_tensor_data(output), step = (last - first) / (T)(count - 1); \
        values[count - 1] = last;                                                   \
        for (int64_t i = 1; i < count - 1; i++)                                     \
            values[i] = first + step * (T)i;                                        \
        values[0] = first;                                                          \
    } while (0)

static vh_status lin_space(vh_call *call, void *)
{
    const vh_tensor *start = vh_call_input(call, 0), *stop = vh_call_input(call, 1);
    vh_dtype dtype = vh_tensor_dtype(start);
    int64_t count;
    VH_CHECK(dtype == VH_FLOAT32 || dtype == VH_FLOAT64, "cannot space %s evenly",
             vh_dtype_name(dtype));
    VH_TRY(vh_expect_rank(start, "start", 0));
    VH_TRY(vh_expect_rank(stop, "stop", 0));
    VH_TRY(vh_read_int(vh_call_input(call, 2), "num", &count));
    VH_CHECK(count > 0, "num is %" PRId64 ", but must be positive", count);
    vh_tensor *output;
    VH_TRY(vh_call_new_output(call, 0, VH_SHAPE(count), &output));
    if (dtype == VH_FLOAT32)
        SPACE_EVENLY(float);
    else
        SPACE_EVENLY(double);
    return VH_OK;
}

VH_KEEP_INTS(keep_axis, "axis")

static vh_status one_hot(vh_call *call, void *state)
{
    const vh_tensor *input = vh_call_input(call, 0);
    const vh_tensor *on = vh_call_input(call, 2), *off = vh_call_input(call, 3);
    vh_dtype dtype = vh_tensor_dtype(input);
    vh_indices indices = {vh_tensor_data(input), vh_tensor_count(input)};
    if (dtype != VH_UINT8 && dtype != VH_INT8)
        VH_TRY(vh_read_indices(input, "indices", &indices));
    int64_t depth, named = *(const int64_t *)state;
    int axis;
    VH_CHECK(named >= -1, "axis %" PRId64 " is less than -1", named);
    VH_TRY(vh_wrap_axis(named, vh_rank(input) + 1, &axis));
    VH_TRY(vh_read_int(vh_call_input(call, 1), "depth", &depth));
    VH_TRY(vh_expect_rank(on, "on_value", 0));
    VH_TRY(vh_expect_rank(off, "off_value", 0));
    vh_shape shape;
    vh_tensor *output;
    VH_TRY(vh_shape_splice(vh_tensor_shape(input), axis, axis, VH_SHAPE(depth), &shape));
    VH_TRY(vh_filled_output(call, 0, &shape, vh_tensor_data(off), &output));

    int64_t inner = vh_dims_product(&shape, axis + 1, shape.rank);
    size_t size = vh_element_size(on);
    char *data = vh_tensor_data(output);
    for (int64_t i = 0; i < indices.count; i++) {
        int64_t hot = dtype == VH_UINT8  ? ((const uint8_t *)indices.data)[i]
                      : dtype == VH_INT8 ? ((const int8_t *)indices.data)[i]
                                         : vh_index_at(indices, i);
        if (hot >= 0 && hot < depth)
            memcpy(data + ((i / inner * depth + hot) * inner + i % inner) * size,
                   vh_tensor_data(on), size);
    }
    return VH_OK;
}

static const vh_op ops[] = {
    {"Fill", "dims:index_type, value:T -> output:T", "T:type, index_type:type=\"int32\"", fill},
    {"Empty", "shape:int32 -> output:dtype", "dtype:type, init:bool=false", empty},
    {"ZerosLike", "x:T -> y:T", "T:type", zeros_like},
    {"OnesLike", "x:T -> y:T", "T:type", ones_like},
    {"Range", "start:Tidx, limit:Tidx, delta:Tidx -> output:Tidx", "Tidx:type=\"int32\"", range},
    {"RaggedRange", "starts:T, limits:T, deltas:T -> rt_nested_splits:Tsplits, rt_dense_values:T",
     "T:type=\"int32\", Tsplits:type=\"int64\"", ragged_range},
    {"LinSpace", "start:T, stop:T, num:Tidx -> output:T", "T:type, Tidx:type=\"int32\"", lin_space},
    {"OneHot", "indices:TI, depth:int32, on_value:T, off_value:T -> output:T",
     "axis:int=-1, T:type, TI:type=\"int64\"", one_hot, keep_axis, g_free},
};
VH_OPS("Filling", ops);
