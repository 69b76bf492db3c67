/* The operands of updates, which travel with their write or, if large, are staged ahead of it. */
#pragma once

#include "worker/client/variable/batch.h"

/** Past this much in one call, operands are staged, so that no message outgrows the window. */
#define VH_INLINE_BYTES ((size_t)32 << 20)

/** Makes a selection of `operand` that of `op`, the shard's last change. */
VH_NODISCARD vh_status vh_batch_add_operand(vh_batch *batch, const vh_variable *variable, int shard,
                                            vh_wire_op *op, const vh_tensor *operand,
                                            const vh_selection *selection);
