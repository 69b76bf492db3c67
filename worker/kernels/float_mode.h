/*
 * A thread's rounding mode and its treatment of subnormal numbers. Arithmetic kernels flush those
 * to zero, as TensorFlow's do: some processors take a hundred times longer over them.
 */
#pragma once

#ifdef __x86_64__
#include <xmmintrin.h>

#define VH_FLOAT_MODE_FLUSH (_MM_MASK_MASK | _MM_FLUSH_ZERO_ON | 0x40 /* Inputs too. */)

static inline unsigned vh_float_mode(void)
{
    return _mm_getcsr() & ~(unsigned)_MM_EXCEPT_MASK;
}

/** Sets the mode and gives the one before. */
static inline unsigned vh_float_mode_swap(unsigned mode)
{
    unsigned before = vh_float_mode();
    if (mode != before)
        _mm_setcsr(mode);
    return before;
}
#else
#define VH_FLOAT_MODE_FLUSH 0

static inline unsigned vh_float_mode(void)
{
    return 0;
}

static inline unsigned vh_float_mode_swap(unsigned mode)
{
    return mode;
}
#endif
