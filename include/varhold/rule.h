/* The arithmetic that a server can do on its variables, element by element. */
#pragma once

#include "varhold/dtype.h"

VH_BEGIN_DECLS

/** The most variables, scalars and program steps in one update. */
#define VH_MAX_UPDATED 6
#define VH_MAX_SCALARS 32
#define VH_MAX_PROGRAM 96

/**
 * The numbers are sent, so they never change. By rows, a repeated id is applied once for each time
 * that it appears, in order, except by VH_PUSH, which first sums its rows.
 */
typedef enum vh_rule {
    /* One variable and an operand. Integers wrap, and divide toward zero. NaN wins min and max. */
    VH_ASSIGN = 1,
    VH_ADD,
    VH_SUBTRACT,
    VH_MULTIPLY,
    VH_DIVIDE,
    VH_MIN,
    VH_MAX,

    /**
     * The operand is a gradient for the variable's own optimizer. Up to three scalars stand in for
     * its settings, in this push only: lr, weight_decay, and momentum or Adam's beta1.
     */
    VH_PUSH,

    /** Runs the update's `program` on its variables, its scalars and its operand, if any. */
    VH_PROGRAM,

    /*
     * TensorFlow's apply ops, dense or by rows. The variables are the op's variable inputs, in
     * order. The operand is its gradient. The scalars are its other inputs, in order, and then its
     * attributes that bear on the result (use_nesterov, update_slots, multiply_linear_by_lr).
     */
    VH_TF_GRADIENT_DESCENT,
    VH_TF_PROXIMAL_GRADIENT_DESCENT,
    VH_TF_MOMENTUM,
    VH_TF_KERAS_MOMENTUM,
    VH_TF_ADAGRAD,
    VH_TF_ADAGRAD_V2,
    VH_TF_PROXIMAL_ADAGRAD,
    VH_TF_ADAGRAD_DA,
    VH_TF_ADADELTA,
    VH_TF_ADAM,
    VH_TF_ADAM_AMSGRAD,
    VH_TF_ADAMAX,
    VH_TF_RMSPROP,
    VH_TF_CENTERED_RMSPROP,
    VH_TF_FTRL,
    VH_TF_FTRL_V2,
    VH_TF_ADD_SIGN,
    VH_TF_POWER_SIGN,
    VH_RULE_COUNT
} vh_rule;

typedef enum vh_opcode {
    VH_DO_LOAD,    /**< The current value of variable number `a`. */
    VH_DO_OPERAND, /**< The operand. */
    VH_DO_SCALAR,  /**< Scalar number `a`. */
    VH_DO_STORE,   /**< Sets variable number `a` to the result of step `b`, and gives that. */
    /* These take the results of the earlier steps `a` and, if they take two, `b`. */
    VH_DO_ADD,
    VH_DO_SUBTRACT,
    VH_DO_MULTIPLY,
    VH_DO_DIVIDE,
    VH_DO_MIN,
    VH_DO_MAX,
    VH_DO_POWER,
    VH_DO_NEGATE,
    VH_DO_SQUARE,
    VH_DO_SQRT,
    VH_DO_RSQRT,
    VH_DO_ABS,
    VH_DO_SIGN,
    VH_OPCODE_COUNT
} vh_opcode;

/**
 * One step of a program, which is how optimizers that a graph spells as arithmetic run where the
 * variable is. Floating types allow every step; integers allow those up to VH_DO_MULTIPLY.
 */
typedef struct vh_instruction {
    uint8_t opcode, a, b;
} vh_instruction;

VH_END_DECLS
