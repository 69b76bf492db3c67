/* Optimizers that run on the server. They follow PyTorch, and take its names and defaults. */
#pragma once

#include "varhold/dtype.h"

VH_BEGIN_DECLS

typedef enum vh_optimizer_kind {
    VH_NO_OPTIMIZER,
    VH_SGD,
    VH_ADAGRAD,
    VH_RMSPROP,
    VH_ADAM, /**< By rows it follows SparseAdam. */
    VH_ADAMW,
    VH_FTRL,            /**< PyTorch has none, so this follows TensorFlow. */
    VH_ROWWISE_ADAGRAD, /**< One accumulator for each row. */
    VH_OPTIMIZER_KIND_COUNT
} vh_optimizer_kind;

/** Start from vh_optimizer_defaults(). Each kind reads only its own settings. */
typedef struct vh_optimizer {
    vh_optimizer_kind kind;
    double lr, weight_decay, eps;
    double momentum, dampening;
    double lr_decay, initial_accumulator_value;
    double alpha;
    double beta1, beta2;
    double lr_power, l1, l2, beta;
    bool nesterov, centered, amsgrad, maximize;
} vh_optimizer;

#define VH_MAX_SLOTS 3

/** State that an optimizer keeps beside a variable, in the variable's element type. */
typedef struct vh_slot {
    const char *name; /**< PyTorch's, such as "exp_avg". A constant string. */
    double initial_value;
    bool per_row; /**< Its shape is [rows], not the variable's. */
} vh_slot;

/** The kind as JSON spells it, such as "adam"; "none" for VH_NO_OPTIMIZER. */
VH_API const char *vh_optimizer_name(vh_optimizer_kind kind);

VH_API vh_optimizer vh_optimizer_defaults(vh_optimizer_kind kind);

/** @retval VH_INVALID_ARGUMENT A setting is out of range, or `dtype` is not a floating type. */
VH_API VH_NODISCARD vh_status vh_optimizer_check(const vh_optimizer *optimizer, vh_dtype dtype);

/** Fills `out` with the slots that these settings need, and gives their number. */
VH_API int vh_optimizer_slots(const vh_optimizer *optimizer, vh_slot out[VH_MAX_SLOTS]);

/** @retval VH_MISMATCH They differ; the message names the first setting and both values. */
VH_API VH_NODISCARD vh_status vh_optimizer_compare(const vh_optimizer *stored,
                                                   const vh_optimizer *wanted);

/**
 * The settings as one JSON object, such as {"kind":"adam","lr":0.001,...}: the form in which they
 * are sent, stored and saved. Numbers round-trip exactly. The caller free()s the text.
 */
VH_API char *vh_optimizer_to_json(const vh_optimizer *optimizer);

/** Settings that the text leaves out take their defaults; unknown ones are an error. */
VH_API VH_NODISCARD vh_status vh_optimizer_from_json(const char *json, vh_optimizer *out);

VH_END_DECLS
