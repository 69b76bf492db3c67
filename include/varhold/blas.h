/* The OpenBLAS that libvarhold-graph multiplies matrices with. */
#pragma once

#include "varhold/status.h"

VH_BEGIN_DECLS

/** The name of the kernels that OpenBLAS chose for this processor, such as "Haswell". */
VH_API const char *vh_blas_kernel(void);

/**
 * Sets OpenBLAS to one thread, for the whole process, and checks its answers. Only the first call
 * does any work, and the first product makes that call if nothing else has.
 *
 * @retval VH_UNSUPPORTED The chosen kernels give wrong answers.
 */
VH_API VH_NODISCARD vh_status vh_blas_check(void);

VH_END_DECLS
