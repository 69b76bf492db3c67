#include "paramserver/rules/mean.h"

#include <glib.h>
#include <string.h>

#include "paramserver/rules/internal.h"

enum {
    BLOCK = 1024
};

static bool is_half(vh_dtype dtype)
{
    return vh_working_dtype(dtype) != dtype;
}

/* A complex number is two real ones here. */
static vh_dtype real_type(vh_dtype dtype)
{
    return dtype == VH_FLOAT64 || dtype == VH_COMPLEX128 ? VH_FLOAT64 : VH_FLOAT32;
}

vh_status vh_mean_init(vh_mean *mean, vh_dtype dtype, size_t bytes)
{
    *mean = (vh_mean){dtype};
    if (is_half(dtype))
        VH_TRY(vh_span_new(2 * bytes, &mean->wide));
    return vh_span_new(bytes, &mean->result);
}

void vh_mean_clear(vh_mean *mean)
{
    vh_span_clear(&mean->result);
    vh_span_clear(&mean->wide);
}

static void accumulate(vh_dtype dtype, void *sums, size_t size, const void *terms, bool is_first)
{
    if (is_first)
        memcpy(sums, terms, size);
    else
        vh_elementwise_find(VH_DO_ADD, dtype)(size / vh_dtype_size(dtype), sums, sums, terms);
}

void vh_mean_add(vh_mean *mean, size_t offset, size_t size, const char *terms, bool is_first)
{
    if (!is_half(mean->dtype)) {
        accumulate(real_type(mean->dtype), mean->result.data + offset, size, terms, is_first);
        return;
    }
    float wide[BLOCK];
    for (size_t done = 0, run; done < size; done += run) {
        run = MIN(size - done, BLOCK * sizeof(uint16_t));
        vh_widen(mean->dtype, run / 2, (const uint16_t *)(const void *)(terms + done), wide);
        accumulate(VH_FLOAT32, mean->wide.data + 2 * (offset + done), 2 * run, wide, is_first);
    }
}

static void divide_floats(float *sums, size_t count, float divisor)
{
    for (size_t i = 0; i < count; i++)
        sums[i] /= divisor;
}

static void divide_doubles(double *sums, size_t count, double divisor)
{
    for (size_t i = 0; i < count; i++)
        sums[i] /= divisor;
}

void vh_mean_divide(vh_mean *mean, size_t offset, size_t size, size_t count)
{
    void *result = mean->result.data + offset;
    if (is_half(mean->dtype)) {
        void *sums = mean->wide.data + 2 * offset;
        divide_floats(sums, size / 2, (float)count);
        vh_narrow(mean->dtype, size / 2, sums, result);
    } else if (real_type(mean->dtype) == VH_FLOAT64) {
        divide_doubles(result, size / sizeof(double), (double)count);
    } else {
        divide_floats(result, size / sizeof(float), (float)count);
    }
}
