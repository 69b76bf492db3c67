#include "common/pooling.h"

#define DEFINE_LOOPS(T)                                                                        \
    static inline void add_scaled_##T(size_t count, T sum[restrict], const T addend[restrict], \
                                      T factor)                                                \
    {                                                                                          \
        for (size_t i = 0; i < count; i++)                                                     \
            sum[i] += factor * addend[i];                                                      \
    }                                                                                          \
                                                                                               \
    static void divide_##T(size_t count, T values[], T divisor)                                \
    {                                                                                          \
        for (size_t i = 0; i < count; i++)                                                     \
            values[i] /= divisor;                                                              \
    }                                                                                          \
                                                                                               \
    static void add_linked_##T(size_t count, const uint32_t *to, const uint32_t *from,         \
                               const T weights[], size_t dim, T target[], const T source[])    \
    {                                                                                          \
        for (size_t i = 0; i < count; i++)                                                     \
            add_scaled_##T(dim, target + to[i] * dim, source + from[i] * dim,                  \
                           weights ? weights[i] : 1);                                          \
    }
DEFINE_LOOPS(float)
DEFINE_LOOPS(double)

vh_dtype vh_summing_dtype(vh_dtype dtype)
{
    return dtype == VH_FLOAT64 ? VH_FLOAT64 : VH_FLOAT32;
}

static float widen(vh_dtype dtype, uint16_t bits)
{
    return dtype == VH_FLOAT16 ? vh_float16_to_float(bits) : vh_bfloat16_to_float(bits);
}

static uint16_t narrow(vh_dtype dtype, float value)
{
    return dtype == VH_FLOAT16 ? vh_float16_from_float(value) : vh_bfloat16_from_float(value);
}

vh_status vh_floats_convert(const vh_tensor *tensor, vh_dtype dtype, vh_tensor **out)
{
    vh_dtype given = vh_tensor_dtype(tensor);
    if (given == dtype) {
        *out = vh_tensor_ref(tensor);
        return VH_OK;
    }
    VH_TRY(vh_tensor_new(dtype, vh_tensor_shape(tensor), out));
    float *wide = vh_tensor_data(dtype == VH_FLOAT32 ? *out : tensor);
    uint16_t *bits = vh_tensor_data(dtype == VH_FLOAT32 ? tensor : *out);
    size_t count = vh_tensor_count(tensor);
    for (size_t i = 0; dtype == VH_FLOAT32 && i < count; i++)
        wide[i] = widen(given, bits[i]);
    for (size_t i = 0; dtype != VH_FLOAT32 && i < count; i++)
        bits[i] = narrow(dtype, wide[i]);
    return VH_OK;
}

void vh_floats_add(vh_dtype dtype, size_t count, void *sum, const void *addend)
{
    if (dtype == VH_FLOAT32) {
        add_scaled_float(count, sum, addend, 1);
    } else if (dtype == VH_FLOAT64) {
        add_scaled_double(count, sum, addend, 1);
    } else {
        uint16_t *bits = sum;
        const uint16_t *more = addend;
        for (size_t i = 0; i < count; i++)
            bits[i] = narrow(dtype, widen(dtype, bits[i]) + widen(dtype, more[i]));
    }
}

void vh_floats_divide(vh_tensor *tensor, size_t first, size_t count, uint32_t divisor)
{
    if (vh_tensor_dtype(tensor) == VH_FLOAT64)
        divide_double(count, (double *)vh_tensor_data(tensor) + first, divisor);
    else
        divide_float(count, (float *)vh_tensor_data(tensor) + first, (float)divisor);
}

static vh_status add_linked(const vh_links *links, const uint32_t *to, const uint32_t *from,
                            vh_tensor *target, const vh_tensor *source)
{
    g_autoptr(vh_tensor) wide = NULL;
    VH_TRY(vh_floats_convert(source, vh_tensor_dtype(target), &wide));
    size_t dim = vh_tensor_shape(target)->dims[1];
    if (vh_tensor_dtype(target) == VH_FLOAT64)
        add_linked_double(links->count, to, from, links->weights, dim, vh_tensor_data(target),
                          vh_tensor_data(wide));
    else
        add_linked_float(links->count, to, from, links->weights, dim, vh_tensor_data(target),
                         vh_tensor_data(wide));
    return VH_OK;
}

vh_status vh_links_pool(const vh_links *links, const vh_tensor *rows, vh_tensor *bags)
{
    return add_linked(links, links->bags, links->rows, bags, rows);
}

vh_status vh_links_spread(const vh_links *links, const vh_tensor *bags, vh_dtype dtype,
                          size_t row_count, vh_tensor **out)
{
    g_autoptr(vh_tensor) rows = NULL;
    VH_TRY(vh_tensor_zeros(vh_summing_dtype(dtype),
                           VH_SHAPE((int64_t)row_count, vh_tensor_shape(bags)->dims[1]), &rows));
    VH_TRY(add_linked(links, links->rows, links->bags, rows, bags));
    return vh_floats_convert(rows, dtype, out);
}
