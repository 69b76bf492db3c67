/* Elementary functions of whole arrays, vectorised for float32. */
#pragma once

#include "worker/kernels/math/loops.h"

/** Loops of one operand, for VH_INEXACT types; erf and erfc for VH_FLOATS only. */
extern const vh_loops vh_exp_loops, vh_expm1_loops, vh_log_loops, vh_log1p_loops, vh_tanh_loops,
    vh_sin_loops, vh_cos_loops, vh_erf_loops, vh_erfc_loops, vh_sigmoid_loops;

/** `out` = FUNCTION(`x`), where FUNCTION is one of the above. They may be the same array. */
static inline void vh_apply(const vh_loops *function, vh_dtype type, int64_t count, const void *x,
                            void *out)
{
    vh_loop_for(function, type)(count, x, x, x, out);
}

#define VH_FLOAT_TYPE(T) (sizeof(T) == sizeof(float) ? VH_FLOAT32 : VH_FLOAT64)
#define VH_VECTOR_BLOCK 256

#define VH_DEFINE_LOOP_AROUND(slot, T, isa, name, before, function, after)                 \
    VH_TARGET_##isa static void name##_##slot(int64_t count, const void *x, const void *y, \
                                              const void *z, void *out)                    \
    {                                                                                      \
        (void)z;                                                                           \
        typedef T element;                                                                 \
        element inner[VH_VECTOR_BLOCK];                                                    \
        for (int64_t first = 0; first < count; first += VH_VECTOR_BLOCK) {                 \
            int64_t n = count - first < VH_VECTOR_BLOCK ? count - first : VH_VECTOR_BLOCK; \
            const T *xs = (const T *)x + first, *ys = (const T *)y + first;                \
            for (int64_t i = 0; i < n; i++) {                                              \
                [[maybe_unused]] T a = xs[i], b = ys[i];                                   \
                inner[i] = (before);                                                       \
            }                                                                              \
            function(VH_FLOAT_TYPE(T), n, inner);                                          \
            VH_INDEPENDENT for (int64_t i = 0; i < n; i++)                                 \
            {                                                                              \
                [[maybe_unused]] T a = xs[i], b = ys[i], f = inner[i];                     \
                ((T *)out)[first + i] = (after);                                           \
            }                                                                              \
        }                                                                                  \
    }

/**
 * A formula for VH_FLOATS with a vectorised function inside: `after` sees `f`, which is what
 * `function(type, count, values)` makes of `before`.
 */
#define VH_FORMULA_AROUND(name, before, function, after) \
    VH_FLOATS(VH_DEFINE_LOOP_AROUND, name, before, function, after) static_assert(1, "semicolon")

static inline void vh_exp_in_place(vh_dtype type, int64_t count, void *values)
{
    vh_apply(&vh_exp_loops, type, count, values, values);
}
