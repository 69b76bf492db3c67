/*
 * Carrying a transaction's fate from its home to its participants. That goes on in the background,
 * so it is finished even if the call that began it has given up.
 */
#pragma once

#include "worker/client/link/window.h"

/** For this client's own transaction, whose DECIDE has the receipt `decision`. */
void vh_verdict_follow(vh_channel *home, uint64_t transaction, vh_receipt *decision,
                       const GPtrArray *participants);

/** For a transaction that has left `participant` in doubt. */
void vh_verdict_fetch(vh_channel *participant, const vh_txn_id *id, uint32_t home);

void vh_verdicts_advance(vh_client *client);
void vh_verdicts_clear(vh_client *client);
