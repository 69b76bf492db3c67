/*
 * The optimizers' arithmetic, one element at a time, and the fused loops made from it. The file
 * that includes this names the type `real` and the table LOOP_TABLE.
 *
 * This folder is built without fused multiply-adds. So an element gets the same bits in the body of
 * a vector loop as in its tail, and on every processor.
 */
#pragma once

#include <tgmath.h>

#include "paramserver/rules/internal.h"

#define STEP static inline __attribute__((always_inline))
#define K(name) ((real)k->name)

typedef const vh_coefficients *restrict coefficients;

STEP real larger(real a, real b)
{
    return a < b ? b : a;
}

/* Moves `x` toward zero by `amount`, and no further. */
STEP real shrink(real x, real amount)
{
    return copysign(larger(fabs(x) - amount, 0), x);
}

/* Without decay an infinite weight, such as a mask's, must not turn the gradient into NaN. */
STEP real adjusted(coefficients k, real g, real w)
{
    real decayed = K(weight_decay) * w;
    return K(grad_scale) * g + (K(weight_decay) != 0 ? decayed : 0);
}

STEP real first_moment(coefficients k, real old, real g)
{
    return old * K(momentum) + g * K(gain);
}

STEP real second_moment(coefficients k, real old, real g)
{
    return old * K(rho) + g * K(rho_gain) * g;
}

STEP real proximal(coefficients k, real w, real g, real rate)
{
    return shrink(w - g * rate, rate * K(l1)) / (1 + K(l2) * rate);
}

STEP void descent(coefficients k, real g, real *w)
{
    *w -= K(lr) * adjusted(k, g, *w);
}

STEP void proximal_descent(coefficients k, real g, real *w)
{
    *w = proximal(k, *w, g, K(lr));
}

STEP void momentum(coefficients k, real g, real *w, real *velocity)
{
    g = adjusted(k, g, *w);
    *velocity = first_moment(k, *velocity, g);
    *w -= K(lr) * (k->nesterov ? g + *velocity * K(momentum) : *velocity);
}

STEP void signed_momentum(coefficients k, real g, real *w, real *mean)
{
    *mean = first_moment(k, *mean, g);
    real agreeing = K(agreeing), opposing = K(opposing), neutral = K(neutral);
    real rate = copysign((real)1, g) * *mean > 0 ? agreeing : opposing;
    *w -= g * (*mean == 0 ? neutral : rate);
}

STEP void adagrad(coefficients k, real g, real *w, real *sum)
{
    g = adjusted(k, g, *w);
    *sum += k->frozen_slots ? 0 : g * g;
    *w -= K(lr) * g / (sqrt(*sum) + K(eps));
}

STEP void proximal_adagrad(coefficients k, real g, real *w, real *sum)
{
    *sum += g * g;
    *w = proximal(k, *w, g, K(lr) / sqrt(*sum));
}

STEP void dual_averaging(coefficients k, real g, real *w, real *sum, real *squares)
{
    *sum += g;
    *squares += g * g;
    *w = -K(lr) * shrink(*sum, K(l1)) / (K(l2) + sqrt(*squares));
}

STEP void adadelta(coefficients k, real g, real *w, real *square, real *moved)
{
    *square = second_moment(k, *square, g);
    real move = sqrt(*moved + K(eps)) / sqrt(*square + K(eps)) * g;
    *w -= move * K(lr);
    *moved = second_moment(k, *moved, move);
}

/* `lr` and `eps` already hold the corrections for bias. */
STEP void adam(coefficients k, real g, real *w, real *mean, real *square)
{
    g = adjusted(k, g, *w);
    *mean = first_moment(k, *mean, g);
    *square = second_moment(k, *square, g);
    real direction = k->nesterov ? first_moment(k, *mean, g) : *mean;
    *w = *w * K(keep) - direction * K(lr) / (sqrt(*square) + K(eps));
}

STEP void amsgrad(coefficients k, real g, real *w, real *mean, real *square, real *peak)
{
    g = adjusted(k, g, *w);
    *mean = first_moment(k, *mean, g);
    *square = second_moment(k, *square, g);
    *peak = larger(*square, *peak);
    *w = *w * K(keep) - *mean * K(lr) / (sqrt(*peak) + K(eps));
}

STEP void adamax(coefficients k, real g, real *w, real *mean, real *peak)
{
    *mean = first_moment(k, *mean, g);
    *peak = larger(*peak * K(rho), fabs(g));
    *w -= K(lr) * (*mean / (*peak + K(eps)));
}

/* Updates RMSProp's averages, of which `mean` may be NULL, and gives the variance. */
STEP real variance(coefficients k, real g, real *square, real *mean)
{
    *square = second_moment(k, *square, g);
    if (!mean)
        return *square;
    *mean += (g - *mean) * K(rho_gain);
    return *square - *mean * *mean;
}

/* PyTorch adds `eps` after the root, and keeps the rate out of the velocity. */
STEP void rmsprop_momentum_centered(coefficients k, real g, real *w, real *square, real *velocity,
                                    real *mean)
{
    g = adjusted(k, g, *w);
    /* Rounding can take the variance of a steady gradient below zero. */
    real move = g / (sqrt(larger(variance(k, g, square, mean), 0)) + K(eps));
    if (velocity)
        move = *velocity = *velocity * K(momentum) + move;
    *w -= K(lr) * move;
}

STEP void rmsprop(coefficients k, real g, real *w, real *square)
{
    rmsprop_momentum_centered(k, g, w, square, NULL, NULL);
}

STEP void rmsprop_momentum(coefficients k, real g, real *w, real *square, real *velocity)
{
    rmsprop_momentum_centered(k, g, w, square, velocity, NULL);
}

STEP void rmsprop_centered(coefficients k, real g, real *w, real *square, real *mean)
{
    rmsprop_momentum_centered(k, g, w, square, NULL, mean);
}

STEP void tf_rmsprop_centered(coefficients k, real g, real *w, real *mean, real *square,
                              real *velocity)
{
    *velocity = *velocity * K(momentum) + g * K(lr) / sqrt(variance(k, g, square, mean) + K(eps));
    *w -= *velocity;
}

STEP void tf_rmsprop(coefficients k, real g, real *w, real *square, real *velocity)
{
    tf_rmsprop_centered(k, g, w, NULL, square, velocity);
}

/* `before` and `after` are the accumulator, raised to `power`, around this step. */
STEP void ftrl(coefficients k, real g, real *w, real *linear, real before, real after)
{
    *linear += (g + K(shrinkage) * *w) * K(linear_scale) - (after - before) / K(lr) * *w;
    real solved = -shrink(*linear, K(l1)) / (after / K(lr) + K(l2));
    *w = fabs(*linear) > K(l1) ? solved : 0;
}

STEP void ftrl_sqrt(coefficients k, real g, real *w, real *sum, real *linear)
{
    real before = sqrt(*sum);
    *sum += g * g;
    ftrl(k, g, w, linear, before, sqrt(*sum));
}

STEP void ftrl_power(coefficients k, real g, real *w, real *sum, real *linear)
{
    real before = pow(*sum, K(power));
    *sum += g * g;
    ftrl(k, g, w, linear, before, pow(*sum, K(power)));
}

#define PARAMETERS_1 real *restrict w
#define PARAMETERS_2 PARAMETERS_1, real *restrict a
#define PARAMETERS_3 PARAMETERS_2, real *restrict b
#define PARAMETERS_4 PARAMETERS_3, real *restrict c
#define ELEMENTS_1 w + i
#define ELEMENTS_2 ELEMENTS_1, a + i
#define ELEMENTS_3 ELEMENTS_2, b + i
#define ELEMENTS_4 ELEMENTS_3, c + i
#define RUNS_1 variables[0]
#define RUNS_2 RUNS_1, variables[1]
#define RUNS_3 RUNS_2, variables[2]
#define RUNS_4 RUNS_3, variables[3]

#define DEFINE_APPLY(name, n, isa)                                                        \
    VH_TARGET_##isa static void name##_##isa(const vh_formula *formula, size_t count,     \
                                             void *const *variables, const void *operand) \
    {                                                                                     \
        const vh_coefficients k = formula->k;                                             \
        name##_loop(&k, count, operand, RUNS_##n);                                        \
    }

/* The loop is a function of its own because compilers heed `restrict` only on parameters. */
#define DEFINE_LOOP(name, n)                                                                    \
    STEP void name##_loop(coefficients k, size_t count, const real *restrict g, PARAMETERS_##n) \
    {                                                                                           \
        for (size_t i = 0; i < count; i++)                                                      \
            name(k, g[i], ELEMENTS_##n);                                                        \
    }                                                                                           \
    DEFINE_APPLY(name, n, BASE)                                                                 \
    DEFINE_APPLY(name, n, AVX2)
VH_LOOPS(DEFINE_LOOP)

#define LOOP_ROW(name, n) {[VH_ISA_BASE] = name##_BASE, [VH_ISA_AVX2] = name##_AVX2},
vh_apply_fn *const LOOP_TABLE[VH_LOOP_COUNT][VH_ISA_COUNT] = {VH_LOOPS(LOOP_ROW)};
