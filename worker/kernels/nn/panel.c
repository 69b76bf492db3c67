/* Six rows of two vectors fill twelve registers, which leaves enough of sixteen for the operands.
 */
#include "worker/kernels/nn/panel.h"

#include <glib.h>
#include <string.h>

#include "common/isa.h"

#define EACH_ROW(X) X(0) X(1) X(2) X(3) X(4) X(5)

/* Rows past the end repeat the last one, and are not stored. */
#define START(r)                                                             \
    const element *a##r = (const element *)p.a + p.rows[MIN(row + r, last)]; \
    vector left##r = {0}, right##r = {0};
#define STEP(r)                   \
    left##r += a##r[step] * left; \
    right##r += a##r[step] * right;
#define STORE(r)                                         \
    if (row + r <= last) {                               \
        element *c = (element *)p.c + p.c_rows[row + r]; \
        vector *to = whole ? (vector *)c : part;         \
        if (!whole && p.accumulate)                      \
            memcpy(part, c, p.columns * sizeof *c);      \
        if (p.accumulate)                                \
            left##r += to[0], right##r += to[1];         \
        to[0] = left##r, to[1] = right##r;               \
        if (!whole)                                      \
            memcpy(c, part, p.columns * sizeof *c);      \
    }

/* The kernel is made twice, so that the one for whole panels has no calls to spill registers for.
 */
#define KERNEL(name, T, bytes, target)                                                       \
    target static inline __attribute__((always_inline)) void name##_rows(vh_panel_product p, \
                                                                         bool whole)         \
    {                                                                                        \
        typedef T element;                                                                   \
        typedef T vector __attribute__((vector_size(bytes), aligned(sizeof(T)), may_alias)); \
        vector part[2] = {0};                                                                \
        for (int64_t row = 0, last = p.row_count - 1; row <= last; row += VH_PANEL_ROWS) {   \
            EACH_ROW(START)                                                                  \
            const T *b = p.b;                                                                \
            _Pragma("GCC unroll 2") for (int64_t k = 0; k < p.depth; k++, b += p.b_step)     \
            {                                                                                \
                int64_t step = p.steps[k];                                                   \
                vector left = ((const vector *)b)[0], right = ((const vector *)b)[1];        \
                EACH_ROW(STEP)                                                               \
            }                                                                                \
            EACH_ROW(STORE)                                                                  \
        }                                                                                    \
    }                                                                                        \
    target static void name##_multiply(const vh_panel_product *p)                            \
    {                                                                                        \
        if (p->columns * sizeof(T) == 2 * (size_t)(bytes))                                   \
            name##_rows(*p, true);                                                           \
        else                                                                                 \
            name##_rows(*p, false);                                                          \
    }                                                                                        \
    static const vh_panel_kernel name = {2 * (size_t)(bytes) / sizeof(T), name##_multiply}

KERNEL(int32_base, int32_t, 16, VH_TARGET_BASE);
KERNEL(float64_base, double, 16, VH_TARGET_BASE);
KERNEL(float32_base, float, 16, VH_TARGET_BASE);
KERNEL(float32_avx2, float, 32, VH_TARGET_AVX2);
#ifdef __x86_64__
KERNEL(float32_avx512, float, 64, __attribute__((target("avx512f"))));
#endif

vh_panel_kernel vh_panel_kernel_for(vh_dtype type)
{
    if (type != VH_FLOAT32)
        return type == VH_INT32 ? int32_base : float64_base;
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx512f"))
        return float32_avx512;
#endif
    return vh_isa_best() == VH_ISA_AVX2 ? float32_avx2 : float32_base;
}
