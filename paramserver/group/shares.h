/* Shares of the data: their steps outside rounds, and who trains on which. */
#pragma once

#include "paramserver/group/group.h"

/** Makes the job's lease the one that trains on `share`, unless another has had it since. */
void vh_share_claim(vh_group *group, const vh_job *job, uint32_t share);

/* The writes STEP and WAIT. */
void vh_share_take_step(vh_group *group, vh_job *job);
void vh_shares_await(vh_group *group, vh_job *job);

/** Whether a WAIT for `step` waits for this share. */
bool vh_share_is_behind(const vh_group *group, uint32_t share, uint64_t step);

size_t vh_shares_unfinished(const vh_group *group);

/** The share that `rank` trains on in the open round. Gives false if there is none for it. */
bool vh_share_for(const vh_group *group, uint32_t rank, uint32_t *share);
