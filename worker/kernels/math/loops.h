/*
 * Loops over elements, made from one formula for a list of working types.
 *
 *     VH_FORMULA(add, VH_NUMBERS, a + b);             defines the loops
 *     const vh_loops loops = VH_LOOPS(add, VH_NUMBERS);   lists them by type
 *
 * A formula sees its operands as `a`, `b` and `c`, of the type `element`.
 */
#pragma once

#include <complex.h>
#include <math.h>

#include "common/isa.h"
#include "varhold/dtype.h"

/** `out` may be an operand, but may not overlap one otherwise. Pass `x` for unused operands. */
typedef void vh_loop(int64_t count, const void *x, const void *y, const void *z, void *out);

/** Loops are listed by dtype, and then comes float32 once more, for wider registers. */
#define VH_FLOAT32_AVX2 VH_DTYPE_COUNT

typedef struct vh_loops {
    vh_loop *of[VH_DTYPE_COUNT + 1];
} vh_loops;

/** The place of the best loop for `type` in a list that has VH_FLOATS. */
static inline int vh_loop_slot(vh_dtype type)
{
    return type == VH_FLOAT32 && vh_isa_best() == VH_ISA_AVX2 ? VH_FLOAT32_AVX2 : (int)type;
}

static inline vh_loop *vh_loop_for(const vh_loops *loops, vh_dtype type)
{
    return loops->of[vh_loop_slot(type)];
}

/* Lists of types. Each calls X(slot, C type, instruction set, ...). */
#define VH_SINGLES(X, ...) \
    X(FLOAT32, float, BASE, __VA_ARGS__) X(FLOAT32_AVX2, float, AVX2, __VA_ARGS__)
#define VH_FLOATS(X, ...) VH_SINGLES(X, __VA_ARGS__) X(FLOAT64, double, BASE, __VA_ARGS__)
#define VH_SIGNED(X, ...) X(INT32, int32_t, BASE, __VA_ARGS__) X(INT64, int64_t, BASE, __VA_ARGS__)
#define VH_UNSIGNED(X, ...) X(UINT64, uint64_t, BASE, __VA_ARGS__)
#define VH_COMPLEXES(X, ...) X(COMPLEX128, double _Complex, BASE, __VA_ARGS__)
#define VH_BOOLS(X, ...) X(BOOL, uint8_t, BASE, __VA_ARGS__)
#define VH_INTEGERS(X, ...) VH_SIGNED(X, __VA_ARGS__) VH_UNSIGNED(X, __VA_ARGS__)
#define VH_REALS(X, ...) VH_FLOATS(X, __VA_ARGS__) VH_INTEGERS(X, __VA_ARGS__)
#define VH_ORDERED(X, ...) VH_REALS(X, __VA_ARGS__) VH_BOOLS(X, __VA_ARGS__)
#define VH_INEXACT(X, ...) VH_FLOATS(X, __VA_ARGS__) VH_COMPLEXES(X, __VA_ARGS__)
#define VH_NUMBERS(X, ...) VH_REALS(X, __VA_ARGS__) VH_COMPLEXES(X, __VA_ARGS__)

/** Before a loop whose rounds do not depend on each other, to spare it checks for overlap. */
#ifdef __clang__
#define VH_INDEPENDENT
#else
#define VH_INDEPENDENT _Pragma("GCC ivdep")
#endif

#define VH_DEFINE_LOOP(slot, T, isa, name, Result, ...)                                    \
    VH_TARGET_##isa static void name##_##slot(int64_t count, const void *x, const void *y, \
                                              const void *z, void *out)                    \
    {                                                                                      \
        typedef T element;                                                                 \
        VH_INDEPENDENT for (int64_t i = 0; i < count; i++)                                 \
        {                                                                                  \
            [[maybe_unused]] element a = ((const T *)x)[i], b = ((const T *)y)[i],         \
                                     c = ((const T *)z)[i];                                \
            ((Result *)out)[i] = (Result)(__VA_ARGS__);                                    \
        }                                                                                  \
    }

/** Loops whose results are of the type `Result`. */
#define VH_FORMULA_TO(Result, name, TYPES, ...) \
    TYPES(VH_DEFINE_LOOP, name, Result, __VA_ARGS__) static_assert(1, "takes a semicolon")
#define VH_FORMULA(name, TYPES, ...) VH_FORMULA_TO(element, name, TYPES, __VA_ARGS__)

#define VH_LIST_LOOP(slot, T, isa, name) [VH_##slot] = name##_##slot,

/** Initialises an array, indexed by vh_loop_slot(), of the functions NAME_SLOT. */
#define VH_BY_TYPE(name, TYPES) {TYPES(VH_LIST_LOOP, name)}
#define VH_LOOPS(name, TYPES) {VH_BY_TYPE(name, TYPES)}

/** The C library's function for the type of `x`: VH_LIBM(sqrt, x) is sqrtf(x) for a float. */
#define VH_LIBM(function, x, ...) \
    _Generic((x), float: function##f, default: function)(x __VA_OPT__(, ) __VA_ARGS__)

/* The loops that reductions, pooling and the like are built from. */
extern const vh_loops vh_add_loops, vh_subtract_loops, vh_multiply_loops, vh_divide_loops;
extern const vh_loops vh_maximum_loops, vh_minimum_loops; /**< For bool too. NaN wins. */
extern const vh_loops vh_conjugate_loops;

/** Holds one element of any working type. */
typedef union vh_element {
    uint64_t bits[2];
    double _Complex widest;
} vh_element;
