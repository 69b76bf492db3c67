#include "worker/kernels/math/vector.h"

#include <string.h>

#ifdef __x86_64__
typedef float floats __attribute__((vector_size(32)));
#define WIDTH 8

/*
 * sleef.h declares these only where the whole file is built for AVX. The last few elements go
 * through the same function, so that a result does not depend on its place.
 */
#define WIDE_LOOP(name, accuracy)                                                               \
    VH_TARGET_AVX2 floats Sleef_##name##f8_##accuracy##avx2(floats);                            \
    VH_TARGET_AVX2 static void name##_FLOAT32_AVX2(int64_t count, const void *x, const void *y, \
                                                   const void *z, void *out)                    \
    {                                                                                           \
        (void)y, (void)z;                                                                       \
        const float *in = x;                                                                    \
        float *next = out;                                                                      \
        for (; count >= WIDTH; count -= WIDTH, in += WIDTH, next += WIDTH) {                    \
            floats some;                                                                        \
            memcpy(&some, in, sizeof some);                                                     \
            some = Sleef_##name##f8_##accuracy##avx2(some);                                     \
            memcpy(next, &some, sizeof some);                                                   \
        }                                                                                       \
        if (count > 0) {                                                                        \
            floats last = {0};                                                                  \
            memcpy(&last, in, count * sizeof *in);                                              \
            last = Sleef_##name##f8_##accuracy##avx2(last);                                     \
            memcpy(next, &last, count * sizeof *in);                                            \
        }                                                                                       \
    }
#else
#define WIDE_LOOP(name, accuracy) VH_DEFINE_LOOP(FLOAT32_AVX2, float, AVX2, name, float, name##f(a))
#endif

#define FUNCTION(name, accuracy, TYPES)                           \
    WIDE_LOOP(name, accuracy)                                     \
    VH_DEFINE_LOOP(FLOAT32, float, BASE, name, float, name##f(a)) \
    VH_DEFINE_LOOP(FLOAT64, double, BASE, name, double, name(a))  \
    const vh_loops vh_##name##_loops = VH_LOOPS(name, TYPES)

VH_FORMULA(exp, VH_COMPLEXES, cexp(a));
VH_FORMULA(expm1, VH_COMPLEXES, 2 * cexp(a / 2) * csinh(a / 2));
VH_FORMULA(log, VH_COMPLEXES, clog(a));
VH_FORMULA(log1p, VH_COMPLEXES, clog(1 + a));
VH_FORMULA(tanh, VH_COMPLEXES, ctanh(a));
VH_FORMULA(sin, VH_COMPLEXES, csin(a));
VH_FORMULA(cos, VH_COMPLEXES, ccos(a));

/* u10 is an error of at most 1.0 in the last place. */
FUNCTION(exp, u10, VH_INEXACT);
FUNCTION(expm1, u10, VH_INEXACT);
FUNCTION(log, u10, VH_INEXACT);
FUNCTION(log1p, u10, VH_INEXACT);
FUNCTION(tanh, u35, VH_INEXACT);
FUNCTION(sin, u35, VH_INEXACT);
FUNCTION(cos, u35, VH_INEXACT);
FUNCTION(erf, u10, VH_FLOATS);
FUNCTION(erfc, u15, VH_FLOATS);

VH_FORMULA_AROUND(sigmoid, -a, vh_exp_in_place, 1 / (1 + f));
VH_FORMULA(sigmoid, VH_COMPLEXES, 1 / (1 + cexp(-a)));
const vh_loops vh_sigmoid_loops = VH_LOOPS(sigmoid, VH_INEXACT);
