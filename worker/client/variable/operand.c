#include "worker/client/variable/operand.h"

#include "worker/client/variable/rounding.h"

#define LEAST_STAGED_BYTES ((size_t)8 << 10)

static vh_status add_operand(vh_batch *batch, const vh_variable *variable, int shard,
                             vh_wire_op *op, const vh_tensor *operand,
                             const vh_selection *selection)
{
    op->has_operand = true;
    if (batch->inline_bytes + selection->bytes <= VH_INLINE_BYTES ||
        selection->bytes < LEAST_STAGED_BYTES) {
        batch->inline_bytes += op->bytes = selection->bytes;
        return vh_batch_pack(batch, operand, selection, 0, selection->bytes,
                             &batch->shards[shard].changes);
    }
    op->source = ++batch->operands_staged;
    vh_batch_stage(batch, variable, shard, op->source, VH_UINT8,
                   VH_SHAPE((int64_t)selection->bytes));
    return vh_batch_fill(batch, variable, shard, op->source, NULL, operand, selection);
}

vh_status vh_batch_add_operand(vh_batch *batch, const vh_variable *variable, int shard,
                               vh_wire_op *op, const vh_tensor *operand,
                               const vh_selection *selection)
{
    bool is_gradient = op->rule >= VH_PUSH && vh_tensor_shape(operand)->rank > 0;
    batch->rounds = is_gradient && vh_variable_travels_rounded(variable);
    vh_status status = add_operand(batch, variable, shard, op, operand, selection);
    batch->rounds = false;
    return status;
}
