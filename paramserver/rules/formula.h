/* An update rule with its constants worked out, ready to run over runs of elements. */
#pragma once

#include "varhold/optimizer.h"
#include "varhold/rule.h"

/** What a request asks for. It comes from the network, so vh_formula_prepare() checks all of it. */
typedef struct vh_formula_request {
    vh_rule rule;
    vh_dtype dtype;
    int variable_count; /**< For VH_PUSH: the variable, then its slots in order. */
    bool has_operand, by_rows;
    const double *scalars;
    size_t scalar_count;
    const vh_instruction *program; /**< Borrowed for as long as the formula is used. */
    size_t program_length;
    const vh_optimizer *optimizer; /**< For VH_PUSH. */
    uint64_t step;                 /**< For VH_PUSH: 1 at the first. */
} vh_formula_request;

/** The numbers that optimizer loops read. Each reads a few; see loops.h. */
typedef struct vh_coefficients {
    double lr, eps;
    double grad_scale, weight_decay; /**< The gradient used is grad_scale * g + weight_decay * w. */
    double keep;                     /**< The part of the weight that AdamW's decay leaves. */
    double momentum, gain;           /**< Weights of the old and the new in a first moment, */
    double rho, rho_gain;            /**< and in a second. */
    double l1, l2, shrinkage, power, linear_scale;
    double agreeing, neutral, opposing; /**< Rates, by the signs of gradient and moment. */
    bool nesterov, frozen_slots;
} vh_coefficients;

typedef struct vh_formula vh_formula;
typedef void vh_apply_fn(const vh_formula *formula, size_t count, void *const *variables,
                         const void *operand);

/** Sets `out[i]` from `a[i]` and `b[i]`. `out` may be `a`. */
typedef void vh_elementwise_fn(size_t count, void *out, const void *a, const void *b);

struct vh_formula {
    /**
     * Updates `count` elements of each variable in place. It cannot fail, and an element's bits do
     * not depend on where runs are cut. Pointers are aligned to their element, up to 8 bytes.
     */
    vh_apply_fn *apply;

    /**
     * Set if the last variable has one element for each row. Called with that element and the
     * row's weights and operand, whole, before `apply` runs over that row of the other variables.
     */
    void (*start_row)(vh_formula *formula, void *row_state, size_t count, const void *weights,
                      const void *operand);

    /** Treat subnormal numbers as zero while it runs, as TensorFlow's kernels do. */
    bool flushes_subnormals;

    /**
     * Its last bits may differ between C libraries. Without this, they are part of the stored
     * format, since a store keeps some updates and runs them again.
     */
    bool uses_libm;

    /* The rest is private to this folder. */
    vh_rule rule;
    vh_dtype dtype;
    int variable_count;       /**< Those that `apply` takes. */
    vh_apply_fn *wide_apply;  /**< For 16-bit floats: what runs on their float32 copies. */
    vh_elementwise_fn *plain; /**< For the rules up to VH_MAX. */
    vh_coefficients k;
    double row_lr; /**< The rate that `start_row` scales. */
    double scalars[VH_MAX_SCALARS];
    const vh_instruction *program;
    size_t program_length;
    bool copies[VH_MAX_PROGRAM]; /**< The loads that cannot use their variable where it is. */
};

VH_NODISCARD vh_status vh_formula_prepare(const vh_formula_request *request, vh_formula *out);

/** Refuses an operand with no right result: zeros that would divide integers. `apply` gives 0. */
VH_NODISCARD vh_status vh_formula_check_operand(const vh_formula *formula, size_t count,
                                                const void *operand);

/** Writes `value` as one element of a floating type. */
void vh_formula_set_element(vh_dtype dtype, double value, void *out);
