/* Each element is a hash of the seed, the id and its place. No libm, whose last bits vary. */
#include "paramserver/rules/first_value.h"

#include <glib.h>
#include <math.h>
#include <string.h>

#include "common/ids.h"
#include "paramserver/rules/internal.h"

#define INLINE static inline __attribute__((always_inline))

enum {
    LANES = 8,
    BLOCK = 4 * LANES
};

typedef union {
    float value;
    uint32_t bits;
} float_bits;

INLINE uint32_t mix32(uint32_t x)
{
    x = (x ^ x >> 16) * 0x85ebca6bU;
    x = (x ^ x >> 13) * 0xc2b2ae35U;
    return x ^ x >> 16;
}

/* Evenly spread inside (0, 1). */
INLINE float fraction(uint32_t bits)
{
    return ((float)(int32_t)(bits >> 9) + 0.5F) * 0x1p-23F;
}

/* With x = m 2^e and m near 1, log m is twice the series of atanh((m - 1) / (m + 1)). */
INLINE float logarithm(float x)
{
    const uint32_t root_of_half = 0x3f3504f3;
    uint32_t shifted = (float_bits){x}.bits - root_of_half;
    float m = (float_bits){.bits = (shifted & 0x7fffff) + root_of_half}.value;
    float t = (m - 1) / (m + 1), t2 = t * t;
    return (float)((int32_t)shifted >> 23) * (float)M_LN2 +
           t * (2 + t2 * (2.0F / 3 + t2 * (2.0F / 5 + t2 * (2.0F / 7))));
}

/* Taylor's series, for a quarter turn either way. */
INLINE float sine(float x)
{
    float x2 = x * x;
    return x * (1 + x2 * (-1.0F / 6 +
                          x2 * (1.0F / 120 + x2 * (-1.0F / 5040 + x2 * (1.0F / 362880 -
                                                                        x2 * (1.0F / 39916800))))));
}

/* Draws the elements from `first` on, around 0 at the scale 1. The normal is Box and Muller's. */
INLINE void draw(vh_initializer kind, uint64_t key, uint32_t first, uint32_t count,
                 float *restrict out)
{
    uint32_t low = (uint32_t)key + first * 0x9e3779b9U, high = (uint32_t)(key >> 32);
    for (uint32_t i = 0; kind == VH_UNIFORM && i < count; i++)
        out[i] = 2 * fraction(mix32(mix32(low + i * 0x9e3779b9U) ^ high)) - 1;
    for (uint32_t i = 0; kind != VH_UNIFORM && i < count; i++) {
        uint32_t place = mix32(low + i * 0x9e3779b9U);
        out[i] = sqrtf(-2 * logarithm(fraction(mix32(place ^ high)))) *
                 sine((float)M_PI * (fraction(mix32(place + ~high * 0x9e3779b9U)) - 0.5F));
    }
}

INLINE void fill(const vh_table_settings *settings, int64_t id, vh_dtype dtype, size_t count,
                 char *out)
{
    uint64_t key = vh_mix(vh_mix(settings->seed + 0x9e3779b97f4a7c15U) ^ id);
    double center = settings->center, scale = settings->scale;
    for (size_t done = 0; done < count; done += BLOCK) {
        float drawn[BLOCK] = {0};
        size_t size = MIN(count - done, BLOCK);
        draw(settings->initializer, key, done, (size + LANES - 1) / LANES * LANES, drawn);
        for (size_t i = 0; dtype == VH_FLOAT32 && i < size; i++)
            ((float *)(void *)out)[done + i] = (float)(center + scale * drawn[i]);
        for (size_t i = 0; dtype != VH_FLOAT32 && i < size; i++)
            vh_formula_set_element(dtype, center + scale * drawn[i],
                                   out + (done + i) * (dtype == VH_FLOAT64 ? 8 : 2));
    }
}

VH_TARGET_AVX2 static void fill_with_avx2(const vh_table_settings *settings, int64_t id,
                                          vh_dtype dtype, size_t count, char *out)
{
    fill(settings, id, dtype, count, out);
}

void vh_first_value(const vh_table_settings *settings, int64_t id, vh_dtype dtype, size_t count,
                    void *out)
{
    if (vh_isa_best() == VH_ISA_AVX2)
        fill_with_avx2(settings, id, dtype, count, out);
    else
        fill(settings, id, dtype, count, out);
}
