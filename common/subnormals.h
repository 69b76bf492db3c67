/* Whether this thread's arithmetic treats subnormal numbers as zero, as TensorFlow's does. */
#pragma once

#ifdef __x86_64__
#include <pmmintrin.h>

static inline unsigned vh_subnormals_mode(void)
{
    return _mm_getcsr();
}

/** Gives the mode to restore. */
static inline unsigned vh_subnormals_set_flushing(bool flush)
{
    unsigned mode = _mm_getcsr(), bits = _MM_FLUSH_ZERO_ON | _MM_DENORMALS_ZERO_ON;
    _mm_setcsr(flush ? mode | bits : mode & ~bits);
    return mode;
}

static inline void vh_subnormals_restore(unsigned mode)
{
    _mm_setcsr(mode);
}
#else
/* Elsewhere they stay as they are, which differs from TensorFlow by less than rounding. */
static inline unsigned vh_subnormals_mode(void)
{
    return 0;
}

static inline unsigned vh_subnormals_set_flushing(bool flush)
{
    return flush;
}

static inline void vh_subnormals_restore(unsigned)
{
}
#endif
