/* Updates, for writes that carry more than them. */
#pragma once

#include "worker/client/variable/batch.h"

/** Checks the updates, for a write with `flags`, and adds their changes to the batch. */
VH_NODISCARD vh_status vh_batch_add_updates(vh_batch *batch, const vh_update *updates, size_t count,
                                            unsigned flags);
