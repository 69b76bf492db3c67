#include "worker/kernels/nn/winograd.h"

#include "common/isa.h"

typedef float lanes
    __attribute__((vector_size(VH_WINOGRAD_LANES * sizeof(float)), aligned(sizeof(float))));

/* The formulas give a line of `to` elements from one of `from`; they go down and then across. */
#define TRANSFORM(name, from, to, adds, ...)                                                   \
    VH_TARGET_AVX2 void vh_winograd_##name(float *const *in, float *const *out, int64_t count) \
    {                                                                                          \
        for (int64_t c = 0; c < count; c += VH_WINOGRAD_LANES) {                               \
            lanes x[from], half[to][from];                                                     \
            for (int column = 0; column < (from); column++) {                                  \
                for (int row = 0; row < (from); row++)                                         \
                    x[row] = *(const lanes *)(in[row * (from) + column] + c);                  \
                lanes y[] = {__VA_ARGS__};                                                     \
                for (int row = 0; row < (to); row++)                                           \
                    half[row][column] = y[row];                                                \
            }                                                                                  \
            for (int row = 0; row < (to); row++) {                                             \
                for (int column = 0; column < (from); column++)                                \
                    x[column] = half[row][column];                                             \
                lanes y[] = {__VA_ARGS__};                                                     \
                for (int column = 0; column < (to); column++) {                                \
                    lanes *place = (lanes *)(out[row * (to) + column] + c);                    \
                    if (adds)                                                                  \
                        y[column] += *place;                                                   \
                    *place = y[column];                                                        \
                }                                                                              \
            }                                                                                  \
        }                                                                                      \
    }

TRANSFORM(from_image, 4, 4, false, x[0] - x[2], x[1] + x[2], x[2] - x[1], x[1] - x[3])
TRANSFORM(to_image, 4, 4, true, x[0], x[1] - x[2] + x[3], x[1] + x[2] - x[0], -x[3])
TRANSFORM(from_filter, 3, 4, false, x[0], (x[0] + x[2] + x[1]) / 2, (x[0] + x[2] - x[1]) / 2, x[2])
TRANSFORM(to_filter, 4, 3, false, x[0] + (x[1] + x[2]) / 2, (x[1] - x[2]) / 2,
          (x[1] + x[2]) / 2 + x[3])
TRANSFORM(from_result, 2, 4, false, x[0], x[0] + x[1], x[0] - x[1], -x[1])
TRANSFORM(to_result, 4, 2, false, x[0] + x[1] + x[2], x[1] - x[2] - x[3])
