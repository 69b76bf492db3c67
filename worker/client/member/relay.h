/*
 * What a member does whenever its client handles replies. Servers never talk to each other, so it
 * carries the home's decisions to the others, and again to any that restarts. And since only a
 * client can tell a missing worker from one that waits for a missing server, it keeps the time.
 */
#pragma once

#include "varhold/round.h"
#include "worker/client/link/window.h"

void vh_relay_init(vh_member *member);
void vh_relay_clear(vh_member *member);

/** Takes over the receipt of a write that may wait for other workers, and starts the clock. */
void vh_relay_watch(vh_member *member, vh_receipt *receipt);

/** Asks how the round of the write just sent ends. `counts` if that write ends an assignment. */
void vh_relay_inquire(vh_member *member, uint64_t position, bool counts);

/** Whether any write of the member may still be waiting for other workers. */
bool vh_relay_is_busy(const vh_member *member);

/* For the client. */
void vh_members_advance(vh_client *client);
void vh_members_clear(vh_client *client);
