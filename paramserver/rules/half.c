/* 16-bit floats: widened block by block, computed as float32, and rounded once. */
#include <glib.h>
#include <math.h>
#ifdef __x86_64__
#include <immintrin.h>
#endif

#include "common/bfloat16.h"
#include "paramserver/rules/internal.h"

enum {
    BLOCK = 1024
};

#ifdef __x86_64__
/* Every processor with AVX2 has these instructions. They convert the eights, and say how many. */
__attribute__((target("avx2,f16c"))) static size_t widen_eights(size_t count, const uint16_t *from,
                                                                float *to)
{
    size_t i = 0;
    for (; i + 8 <= count; i += 8)
        _mm256_storeu_ps(to + i, _mm256_cvtph_ps(_mm_loadu_si128((const void *)(from + i))));
    return i;
}

__attribute__((target("avx2,f16c"))) static size_t narrow_eights(size_t count, const float *from,
                                                                 uint16_t *to)
{
    size_t i = 0;
    for (; i + 8 <= count; i += 8) {
        /* One NaN for each sign, as vh_float16_from_float() gives in the tail. */
        __m256 x = _mm256_loadu_ps(from + i);
        __m256 nan = _mm256_or_ps(_mm256_and_ps(x, _mm256_set1_ps(-0.0F)), _mm256_set1_ps(NAN));
        x = _mm256_blendv_ps(x, nan, _mm256_cmp_ps(x, x, _CMP_UNORD_Q));
        _mm_storeu_si128((void *)(to + i), _mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT));
    }
    return i;
}
#else
#define widen_eights(count, from, to) 0
#define narrow_eights(count, from, to) 0
#endif

void vh_widen(vh_dtype dtype, size_t count, const uint16_t *from, float *to)
{
    if (dtype == VH_BFLOAT16) {
        vh_bfloat16_widen(count, from, to);
        return;
    }
    for (size_t i = vh_isa_best() == VH_ISA_AVX2 ? widen_eights(count, from, to) : 0; i < count;
         i++)
        to[i] = vh_float16_to_float(from[i]);
}

void vh_narrow(vh_dtype dtype, size_t count, const float *from, uint16_t *to)
{
    if (dtype == VH_BFLOAT16) {
        vh_bfloat16_narrow(count, from, to);
        return;
    }
    for (size_t i = vh_isa_best() == VH_ISA_AVX2 ? narrow_eights(count, from, to) : 0; i < count;
         i++)
        to[i] = vh_float16_from_float(from[i]);
}

void vh_apply_widened(const vh_formula *formula, size_t count, void *const *variables,
                      const void *operand)
{
    alignas(64) float blocks[VH_MAX_UPDATED][BLOCK], wide_operand[BLOCK];
    void *wide[VH_MAX_UPDATED] = {0};
    const int variable_count = formula->variable_count;
    for (size_t done = 0; done < count; done += BLOCK) {
        size_t size = MIN(count - done, BLOCK);
        for (int v = 0; v < variable_count; v++) {
            wide[v] = blocks[v];
            vh_widen(formula->dtype, size, (uint16_t *)variables[v] + done, blocks[v]);
        }
        if (operand)
            vh_widen(formula->dtype, size, (const uint16_t *)operand + done, wide_operand);
        formula->wide_apply(formula, size, wide, wide_operand);
        for (int v = 0; v < variable_count; v++)
            vh_narrow(formula->dtype, size, blocks[v], (uint16_t *)variables[v] + done);
    }
}
