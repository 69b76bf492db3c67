/* Leases: each client's write numbers, and the outcomes that it has not acknowledged. */
#pragma once

#include "paramserver/engine/state.h"

vh_lease *vh_lease_find(const vh_engine *engine, uint64_t id);

/** Finds the lease, or adds an absent one. */
vh_lease *vh_lease_get(vh_engine *engine, uint64_t id);
void vh_lease_free(vh_lease *lease);

void vh_lease_changed(vh_engine *engine, vh_lease *lease);

/** Keeps a copy of `outcome`. */
void vh_lease_keep_outcome(vh_lease *lease, const vh_outcome *outcome);
void vh_lease_acknowledge(vh_lease *lease, uint64_t number);
void vh_lease_set_frontier(vh_lease *lease, const uint64_t *numbers, size_t count);

/** Whether its client, if it lived, would have come back and replayed by now. NULL is allowed. */
bool vh_lease_is_gone(const vh_engine *engine, const vh_lease *lease);

/** Whether it has been absent for so long that nothing is kept ready for it. */
bool vh_lease_is_long_gone(const vh_engine *engine, const vh_lease *lease);

/** Its connection has ended. With `for_good`, the client said that it will not be back. */
void vh_lease_leave(vh_engine *engine, vh_lease *lease, bool for_good);

/** Frees what absent clients have left behind for too long, and plans the next sweep. */
void vh_lease_sweep(vh_engine *engine);
