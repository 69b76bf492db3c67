/* What the files of this folder share. */
#pragma once

#include "common/isa.h"
#include "paramserver/rules/formula.h"

/* Given FMA, the vectoriser fuses complex products whatever -ffp-contract says. */
#ifdef __x86_64__
#undef VH_TARGET_AVX2
#define VH_TARGET_AVX2 __attribute__((target("avx2")))
#endif

/** Each optimizer loop, and how many variables it updates. */
#define VH_LOOPS(X)                 \
    X(descent, 1)                   \
    X(proximal_descent, 1)          \
    X(momentum, 2)                  \
    X(signed_momentum, 2)           \
    X(adagrad, 2)                   \
    X(proximal_adagrad, 2)          \
    X(dual_averaging, 3)            \
    X(adadelta, 3)                  \
    X(adam, 3)                      \
    X(amsgrad, 4)                   \
    X(adamax, 3)                    \
    X(rmsprop, 2)                   \
    X(rmsprop_momentum, 3)          \
    X(rmsprop_centered, 3)          \
    X(rmsprop_momentum_centered, 4) \
    X(tf_rmsprop, 3)                \
    X(tf_rmsprop_centered, 4)       \
    X(ftrl_sqrt, 3)                 \
    X(ftrl_power, 3)

#define VH_LOOP_ID(name, variables) VH_LOOP_##name,
typedef enum vh_loop {
    VH_LOOPS(VH_LOOP_ID) VH_LOOP_COUNT
} vh_loop;

extern vh_apply_fn *const vh_float32_loops[VH_LOOP_COUNT][VH_ISA_COUNT];
extern vh_apply_fn *const vh_float64_loops[VH_LOOP_COUNT][VH_ISA_COUNT];

/** The type in which the arithmetic on `dtype` is done. */
static inline vh_dtype vh_working_dtype(vh_dtype dtype)
{
    return dtype == VH_FLOAT16 || dtype == VH_BFLOAT16 ? VH_FLOAT32 : dtype;
}

/** The loop for an arithmetic step on a working type, or NULL if there is none. */
vh_elementwise_fn *vh_elementwise_find(vh_opcode opcode, vh_dtype dtype);

/* These set `variable_count`, and an `apply` for the working type. */
VH_NODISCARD vh_status vh_prepare_push(const vh_formula_request *request, vh_formula *out);
VH_NODISCARD vh_status vh_prepare_tf_apply(const vh_formula_request *request, vh_formula *out);
VH_NODISCARD vh_status vh_prepare_program(const vh_formula_request *request, vh_formula *out);
void vh_formula_use_loop(vh_formula *formula, vh_loop loop);

/** FTRL's loop, from `formula->k.power`. */
void vh_formula_use_ftrl(vh_formula *formula);

/** Runs `formula->wide_apply` over 16-bit floats. */
vh_apply_fn vh_apply_widened;

/** Converts 16-bit floats. */
void vh_widen(vh_dtype dtype, size_t count, const uint16_t *from, float *to);
void vh_narrow(vh_dtype dtype, size_t count, const float *from, uint16_t *to);
