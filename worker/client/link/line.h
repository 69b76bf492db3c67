/* The line in which a client's pending operations take their turns; see pending.h for the rules. */
#pragma once

#include "worker/client/link/state.h"

/** Waits until an operation that takes `cost` bytes may join. */
VH_NODISCARD vh_status vh_line_make_room(vh_client *client, size_t cost);

/** Takes a count on the operation until it ends, and starts it if its order allows. */
void vh_line_join(vh_pending *pending);

/** Ends an operation, which need not have joined, and clears its state. */
void vh_line_end(vh_pending *pending, vh_status status);

/** Has the operation advanced again, if it has started. Accepts NULL. */
void vh_line_stir(vh_pending *pending);
void vh_line_stir_reads(vh_client *client);

/** Advances what was stirred, and starts what may start. */
void vh_line_advance(vh_client *client);

/** Whether a write that is sent now would overtake nothing. */
bool vh_line_is_clear(const vh_client *client);
VH_NODISCARD vh_status vh_line_await_clear(vh_client *client);

/** Waits until no write is kept back, so that a query that is sent next sees them all. */
VH_NODISCARD vh_status vh_line_await_writes(vh_client *client);

/** Whether the line stands still unless someone handles each answer as it comes. */
bool vh_line_needs_attention(const vh_client *client);

/** Whether an errand has its turn and no thread to run it; if so, the other runs it here. */
bool vh_line_has_errand_due(const vh_client *client);
void vh_line_run_errand(vh_client *client);

/** Whether this thread runs the errand, whose own calls go ahead of the line. */
bool vh_line_is_on_errand(const vh_client *client);

/** For a client that is closed: ends every operation. */
void vh_line_clear(vh_client *client);
