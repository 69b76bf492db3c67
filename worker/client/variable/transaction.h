/* What the rest of the client needs of transactions, beyond varhold/transaction.h. */
#pragma once

#include "varhold/transaction.h"
#include "worker/client/variable/batch.h"

G_DEFINE_AUTOPTR_CLEANUP_FUNC(vh_transaction, vh_transaction_free)

/** Lets a create succeed, changing nothing, if a matching variable exists. For one server only. */
void vh_transaction_allow_existing(vh_transaction *transaction);

/** Whether vh_transaction_expect() would succeed with no round trip. */
bool vh_transaction_can_expect_at_once(const vh_variable *variable, uint64_t version);

/** Commits as vh_batch_start() does. For one server and whole values only. */
VH_NODISCARD vh_status vh_transaction_start(vh_transaction *transaction, vh_conclusion *conclude,
                                            const vh_variable *variable, vh_pending **out);

/** Adds the DROP of every part of `variable`, slots included. */
void vh_batch_drop_parts(vh_batch *batch, const vh_variable *variable);
