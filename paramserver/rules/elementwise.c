/* One loop for each arithmetic step and type. Plain rules and programs share them. */
#include <complex.h>
#include <tgmath.h>

#include "paramserver/rules/internal.h"

/* Each X(step, name of the type, type, result from `a` and `b`). */
#define SUMS(X, name, T) X(ADD, name, T, a + b) X(SUBTRACT, name, T, a - b)

#define INTEGER_STEPS(X, name, T, quotient) \
    SUMS(X, name, T)                        \
    X(MULTIPLY, name, T, (a) * (b))         \
    X(DIVIDE, name, T, quotient)            \
    X(MIN, name, T, b < a ? b : a)          \
    X(MAX, name, T, b > a ? b : a)

/* The processor traps on a division by zero, and on that of the least number by -1. */
#define SIGNED_STEPS(X, name, T) INTEGER_STEPS(X, name, T, b == 0 ? 0 : b == -1 ? -a : a / b)
#define UNSIGNED_STEPS(X, name, T) INTEGER_STEPS(X, name, T, b == 0 ? 0 : a / b)

#define FIELD_STEPS(X, name, T) \
    SUMS(X, name, T) X(MULTIPLY, name, T, (a) * (b)) X(DIVIDE, name, T, a / b)

#define FLOAT_STEPS(X, name, T)                \
    FIELD_STEPS(X, name, T)                    \
    X(MIN, name, T, b < a || isnan(b) ? b : a) \
    X(MAX, name, T, b > a || isnan(b) ? b : a) \
    X(POWER, name, T, pow(a, b))               \
    X(NEGATE, name, T, -a)                     \
    X(SQUARE, name, T, (a) * (a))              \
    X(SQRT, name, T, sqrt(a))                  \
    X(RSQRT, name, T, 1 / sqrt(a))             \
    X(ABS, name, T, fabs(a))                   \
    X(SIGN, name, T, a > 0 ? 1 : a < 0 ? -1 : a)

#define ALL_STEPS(X)                         \
    SIGNED_STEPS(X, INT8, int8_t)            \
    SIGNED_STEPS(X, INT16, int16_t)          \
    SIGNED_STEPS(X, INT32, int32_t)          \
    SIGNED_STEPS(X, INT64, int64_t)          \
    UNSIGNED_STEPS(X, UINT8, uint8_t)        \
    UNSIGNED_STEPS(X, UINT16, uint16_t)      \
    UNSIGNED_STEPS(X, UINT32, uint32_t)      \
    UNSIGNED_STEPS(X, UINT64, uint64_t)      \
    FLOAT_STEPS(X, FLOAT32, float)           \
    FLOAT_STEPS(X, FLOAT64, double)          \
    FIELD_STEPS(X, COMPLEX64, float complex) \
    FIELD_STEPS(X, COMPLEX128, double complex)

#define DEFINE_FOR(isa, step, name, T, result)                                                \
    VH_TARGET_##isa static void step##_##name##_##isa(size_t count, void *out, const void *x, \
                                                      const void *y)                          \
    {                                                                                         \
        for (size_t i = 0; i < count; i++) {                                                  \
            T a = ((const T *)x)[i], b = ((const T *)y)[i];                                   \
            (void)b;                                                                          \
            ((T *)out)[i] = (T)(result);                                                      \
        }                                                                                     \
    }
#define DEFINE(...) DEFINE_FOR(BASE, __VA_ARGS__) DEFINE_FOR(AVX2, __VA_ARGS__)
ALL_STEPS(DEFINE)

#define ROW(step, name, T, result)                                     \
    [VH_DO_##step][VH_##name] = {[VH_ISA_BASE] = step##_##name##_BASE, \
                                 [VH_ISA_AVX2] = step##_##name##_AVX2},
static vh_elementwise_fn *const loops[VH_OPCODE_COUNT][VH_DTYPE_COUNT][VH_ISA_COUNT] = {
    ALL_STEPS(ROW)};

vh_elementwise_fn *vh_elementwise_find(vh_opcode opcode, vh_dtype dtype)
{
    return loops[opcode][dtype][vh_isa_best()];
}
