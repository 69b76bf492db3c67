/* A conversion has up to three steps: to the working type, to another one, and from that. */
#include "worker/kernels/math/convert.h"

#include <float.h>

#include "worker/kernels/math/frame.h"

#define BLOCK 512

typedef void converter(int64_t count, const void *in, void *out);

#define CONVERTER(name, From, To, expression)                  \
    static void name(int64_t count, const void *in, void *out) \
    {                                                          \
        VH_INDEPENDENT for (int64_t i = 0; i < count; i++)     \
        {                                                      \
            From a = ((const From *)in)[i];                    \
            ((To *)out)[i] = (To)(expression);                 \
        }                                                      \
    }

#define NARROW_TYPES(X)                                                                       \
    X(INT8, int8_t, INT32, int32_t, a, a)                                                     \
    X(INT16, int16_t, INT32, int32_t, a, a)                                                   \
    X(UINT8, uint8_t, INT32, int32_t, a, a)                                                   \
    X(UINT16, uint16_t, INT32, int32_t, a, a)                                                 \
    X(UINT32, uint32_t, INT64, int64_t, a, a)                                                 \
    X(FLOAT16, uint16_t, FLOAT32, float, vh_float16_to_float(a), vh_float16_from_float(a))    \
    X(BFLOAT16, uint16_t, FLOAT32, float, vh_bfloat16_to_float(a), vh_bfloat16_from_float(a)) \
    X(COMPLEX64, float _Complex, COMPLEX128, double _Complex, a, a)

#define DEFINE_NARROW(dtype, T, wide_dtype, Wide, widen, narrow) \
    CONVERTER(widen_##dtype, T, Wide, widen) CONVERTER(narrow_##dtype, Wide, T, narrow)
NARROW_TYPES(DEFINE_NARROW)

#define LIST_NARROW(dtype, T, wide_dtype, ...) \
    [VH_##dtype] = {VH_##wide_dtype, widen_##dtype, narrow_##dtype},
static const struct {
    vh_dtype wide;
    converter *widen, *narrow;
} narrow_types[VH_DTYPE_COUNT] = {NARROW_TYPES(LIST_NARROW)};

/* C leaves floats that are out of range undefined; these give what x86 gives. */
#define FITS(limit) (fabs((double)a) < (limit))
#define FLOAT_TO_INT32 (FITS(0x1p31) ? (int32_t)a : INT32_MIN)
#define FLOAT_TO_INT64 (FITS(0x1p63) ? (int64_t)a : INT64_MIN)
#define FLOAT_TO_UINT64 \
    ((double)a >= 0x1p63 && FITS(0x1p64) ? (uint64_t)a : (uint64_t)FLOAT_TO_INT64)

#define FROM_INTEGER(X, dtype, T) TO_EACH(X, dtype, T, a, a, a)
#define FROM_FLOAT(X, dtype, T) \
    TO_EACH(X, dtype, T, FLOAT_TO_INT32, FLOAT_TO_INT64, FLOAT_TO_UINT64)

#define TO_EACH(X, dtype, T, to_int32, to_int64, to_uint64) \
    X(dtype, T, BOOL, uint8_t, (double)a != 0)              \
    X(dtype, T, INT32, int32_t, to_int32)                   \
    X(dtype, T, INT64, int64_t, to_int64)                   \
    X(dtype, T, UINT64, uint64_t, to_uint64)                \
    X(dtype, T, FLOAT32, float, a)                          \
    X(dtype, T, FLOAT64, double, a)                         \
    X(dtype, T, COMPLEX128, double _Complex, a)

#define WORKING_PAIRS(X)              \
    FROM_INTEGER(X, BOOL, uint8_t)    \
    FROM_INTEGER(X, INT32, int32_t)   \
    FROM_INTEGER(X, INT64, int64_t)   \
    FROM_INTEGER(X, UINT64, uint64_t) \
    FROM_FLOAT(X, FLOAT32, float)     \
    FROM_FLOAT(X, FLOAT64, double)    \
    FROM_FLOAT(X, COMPLEX128, double _Complex)

#define DEFINE_PAIR(from, From, to, To, expression) \
    CONVERTER(convert_##from##_##to, From, To, expression)
WORKING_PAIRS(DEFINE_PAIR)

#define LIST_PAIR(from, From, to, ...) [VH_##from][VH_##to] = convert_##from##_##to,
static converter *const pairs[VH_DTYPE_COUNT][VH_DTYPE_COUNT] = {WORKING_PAIRS(LIST_PAIR)};

vh_dtype vh_working_type(vh_dtype dtype)
{
    return narrow_types[dtype].wide ? narrow_types[dtype].wide : dtype;
}

void vh_convert(int64_t count, vh_dtype from, const void *in, vh_dtype to, void *out)
{
    vh_dtype wide_from = vh_working_type(from), wide_to = vh_working_type(to);
    converter *steps[3];
    int step_count = 0;
    if (from != wide_from)
        steps[step_count++] = narrow_types[from].widen;
    if (wide_from != wide_to || from == to)
        steps[step_count++] = pairs[wide_from][wide_to];
    if (to != wide_to)
        steps[step_count++] = narrow_types[to].narrow;

    vh_element between[2][BLOCK];
    size_t in_size = vh_dtype_size(from), out_size = vh_dtype_size(to);
    for (int64_t first = 0; first < count; first += BLOCK) {
        const void *source = (const char *)in + first * in_size;
        for (int i = 0; i < step_count; i++) {
            void *target =
                i + 1 == step_count ? (char *)out + first * out_size : (void *)between[i];
            steps[i](MIN(BLOCK, count - first), source, target);
            source = target;
        }
    }
}

typedef struct {
    const vh_tensor *in, *out;
} cast_job;

static void cast_range(void *context, int64_t first, int64_t end)
{
    const cast_job *job = context;
    vh_dtype from = vh_tensor_dtype(job->in), to = vh_tensor_dtype(job->out);
    vh_convert(end - first, from, (char *)vh_tensor_data(job->in) + first * vh_dtype_size(from), to,
               (char *)vh_tensor_data(job->out) + first * vh_dtype_size(to));
}

vh_status vh_tensor_cast(const vh_tensor *tensor, vh_dtype to, vh_tensor **out)
{
    vh_dtype from = vh_tensor_dtype(tensor);
    *out = from == to ? vh_tensor_ref(tensor) : NULL;
    if (*out)
        return VH_OK;
    unsigned kinds = VH_KINDS_NUMBER | VH_KIND_BOOL;
    VH_CHECK(vh_dtype_is(from, kinds) && vh_dtype_is(to, kinds), "there is no cast from %s to %s",
             vh_dtype_name(from), vh_dtype_name(to));
    VH_TRY(vh_tensor_new(to, vh_tensor_shape(tensor), out));
    vh_pool_run(vh_tensor_count(tensor), 0.3, cast_range, &(cast_job){tensor, *out});
    return VH_OK;
}

vh_element vh_element_of(vh_dtype type, double value)
{
    vh_element element = {0};
    vh_convert(1, VH_FLOAT64, &value, type, &element);
    return element;
}

vh_element vh_element_extreme(vh_dtype dtype, bool highest, bool finite)
{
    static const double largest[VH_DTYPE_COUNT] = {[VH_FLOAT16] = 65504,
                                                   [VH_BFLOAT16] = 0x1.FEp127,
                                                   [VH_FLOAT32] = FLT_MAX,
                                                   [VH_FLOAT64] = DBL_MAX};
    vh_dtype type = vh_working_type(dtype);
    if (vh_dtype_is(dtype, VH_KIND_FLOAT))
        return vh_element_of(type, (highest ? 1 : -1) * (finite ? largest[dtype] : INFINITY));
    bool is_signed = vh_dtype_is(dtype, VH_KIND_SIGNED);
    uint64_t top = UINT64_MAX >> (64 - 8 * vh_dtype_size(dtype) + is_signed);
    uint64_t bits = highest ? top : is_signed ? ~top : 0;
    vh_element element = {0};
    vh_convert(1, VH_UINT64, &bits, type, &element);
    return element;
}

/* The bits of precision in a float or in each part of a complex number; else 0. */
static int precision(vh_dtype dtype)
{
    static const int bits[VH_DTYPE_COUNT] = {[VH_BFLOAT16] = 8, [VH_FLOAT16] = 11,
                                             [VH_FLOAT32] = 24, [VH_COMPLEX64] = 24,
                                             [VH_FLOAT64] = 53, [VH_COMPLEX128] = 53};
    return bits[dtype];
}

/* Clears the bits that `to` has no room for, so that the cast after it does not round. */
static vh_status truncate_for(const vh_tensor *tensor, vh_dtype to, vh_tensor **out)
{
    bool is_complex = vh_dtype_is(vh_tensor_dtype(tensor), VH_KIND_COMPLEX);
    g_autoptr(vh_tensor) wide = NULL;
    VH_TRY(vh_tensor_cast(tensor, is_complex ? VH_COMPLEX128 : VH_FLOAT64, &wide));
    VH_TRY(vh_tensor_new(vh_tensor_dtype(wide), vh_tensor_shape(wide), out));
    const double *values = vh_tensor_data(wide);
    uint64_t *bits = memcpy(vh_tensor_data(*out), values, vh_tensor_bytes(wide));
    uint64_t mask = UINT64_MAX << (precision(VH_FLOAT64) - precision(to));
    for (size_t i = 0; i < vh_tensor_bytes(wide) / sizeof *bits; i++)
        bits[i] &= isnan(values[i]) ? UINT64_MAX : mask;
    return VH_OK;
}

VH_KEEP_INTS(keep_truncate, "Truncate")

static vh_status cast(vh_call *call, void *state)
{
    const vh_tensor *x = vh_call_input(call, 0);
    vh_dtype to = vh_call_output_dtype(call, 0);
    g_autoptr(vh_tensor) truncated = NULL, y = NULL;
    if (*(int64_t *)state && precision(to) && precision(to) < precision(vh_tensor_dtype(x)))
        VH_TRY(truncate_for(x, to, &truncated));
    VH_TRY(vh_tensor_cast(truncated ? truncated : x, to, &y));
    vh_call_set_output(call, 0, y);
    return VH_OK;
}

static const vh_op ops[] = {
    {"Cast", "x:SrcT -> y:DstT", "SrcT:type, DstT:type, Truncate:bool=false", cast,
     VH_STATE(keep_truncate)},
};
VH_OPS("Types", ops);
