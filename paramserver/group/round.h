/*
 * Synchronous rounds on one shard.
 *
 * After a round that had every rank, each server ends the next by itself once it has every rank's
 * write, since all must then agree. Any other round is decided by the job's home, and its workers
 * tell the other servers.
 */
#pragma once

#include "paramserver/group/group.h"

/** The write ROUND. */
void vh_round_take_write(vh_group *group, vh_job *job);

bool vh_round_is_automatic(const vh_group *group);

/** Whether the open round has begun, and cannot yet end for lack of this rank's write. */
bool vh_round_awaits(const vh_group *group, uint32_t rank);

/* The requests BAR, TELL and GIVE_UP. */
void vh_round_bar(vh_group *group, vh_job *job);
VH_NODISCARD vh_status vh_round_hear(vh_group *group, const vh_decision *decision);
void vh_round_give_up(vh_group *group, const vh_group_call *call);
