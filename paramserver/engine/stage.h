/* Staging: building the parts that a transaction will install. */
#pragma once

#include "paramserver/engine/state.h"

VH_NODISCARD vh_status vh_stage_run(vh_job *job, vh_txn *txn, const vh_wire_op *op);

VH_NODISCARD vh_status vh_stage_find(const vh_txn *txn, uint64_t id, vh_part **out);

/** An UPDATE's operand, from the payload or from its staged source. The caller owns `*out`. */
VH_NODISCARD vh_status vh_stage_take_operand(vh_job *job, const vh_txn *txn, const vh_wire_op *op,
                                             vh_value **out);
