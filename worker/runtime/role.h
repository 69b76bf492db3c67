/* The ops that the executor runs itself. Their rows have no `compute`, and one of these as data. */
#pragma once

#include "varhold/kernel.h"
#include "varhold/rule.h"

typedef enum vh_role {
    VH_ROLE_KERNEL,
    VH_ROLE_CONSTANT, /**< Gives fixed outputs, or none, once its inputs have come. */
    VH_ROLE_FORWARD,
    VH_ROLE_FEED,
    VH_ROLE_SINK, /**< Takes the fetches. */

    VH_ROLE_SWITCH, /**< Passes input 0 to output 1 if input 1 is true, else to output 0. */
    VH_ROLE_PICK,   /**< Passes input 0 to the output that input 1 numbers, else to the last. */
    VH_ROLE_MERGE,
    VH_ROLE_TRIGGER, /**< Runs even if what it waits for is dead. */
    VH_ROLE_ENTER,
    VH_ROLE_NEXT,
    VH_ROLE_EXIT,

    /* These take a variable as input 0. */
    VH_ROLE_READ,
    VH_ROLE_GATHER,
    VH_ROLE_SHAPE,
    VH_ROLE_EXISTS,
    VH_ROLE_WRITE,

    /* These become other tasks when a graph is lowered. */
    VH_ROLE_VARIABLE,
    VH_ROLE_IF,
    VH_ROLE_CASE,
    VH_ROLE_WHILE,
    VH_ROLE_VIA_KERNEL,
} vh_role;

typedef struct vh_behaviour {
    vh_role role;
    bool passes_refs; /**< A reference variable that comes in goes out as one, unread. */

    /* For writes. The variables are the first inputs, and what is not named here is a scalar. */
    vh_rule rule;
    int variable_count;
    int operand, ids; /**< Places among the inputs; 0 if there is none. */
    bool broadcasts;  /**< A scalar may stand for the whole operand. */
    const char *flag; /**< A bool attribute that is the rule's last scalar. */
    bool flag_default;

    /** For VH_ROLE_VIA_KERNEL: computes the output, or the operand, from the variable's value. */
    const char *kernel;
} vh_behaviour;

static inline const vh_behaviour *vh_behaviour_of(const vh_op *op)
{
    return op && !op->compute ? op->data : NULL;
}

#define VH_BEHAVES(...) .data = &(const vh_behaviour){__VA_ARGS__}, .flags = VH_OP_STATEFUL
