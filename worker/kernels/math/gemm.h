/* Matrix products, on OpenBLAS for floats and complex numbers. */
#pragma once

#include "varhold/tensor.h"

/** Row-major `c` [rows, columns] = `a` [rows, depth] times `b` [depth, columns]. */
typedef struct vh_gemm {
    vh_dtype type; /**< A working type. */
    int64_t rows, columns, depth;
    bool transpose_a, transpose_b; /**< The operand lies the other way round. */
    const void *a, *b;
    void *c;

    /** For many products at once: the shapes of the operands' batches, which broadcast to `batch`.
     */
    const vh_shape *batch, *a_batch, *b_batch;
} vh_gemm;

/**
 * Multiplies in parallel, with the same bits on any number of threads.
 *
 * @retval VH_LIMIT       A dimension is past 2^31 - 1.
 * @retval VH_UNSUPPORTED OpenBLAS gives wrong answers on this machine.
 */
VH_NODISCARD vh_status vh_gemm_run(const vh_gemm *gemm);
