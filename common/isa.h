/* The instruction sets that kernels are built for. One is chosen at run time. */
#pragma once

typedef enum vh_isa {
    VH_ISA_BASE,
    VH_ISA_AVX2,
    VH_ISA_COUNT
} vh_isa;

#define VH_TARGET_BASE
#ifdef __x86_64__
#define VH_TARGET_AVX2 __attribute__((target("avx2,fma")))
#else
#define VH_TARGET_AVX2
#endif

/** The best set that this processor has. */
static inline vh_isa vh_isa_best(void)
{
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        return VH_ISA_AVX2;
#endif
    return VH_ISA_BASE;
}
