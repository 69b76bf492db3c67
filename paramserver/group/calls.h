/* The requests by which workers join a job, step in it and ask about it. */
#pragma once

#include "paramserver/engine/state.h"

/** Takes the job's GROUP op off the front of its changes, if it has one, and gives whether so. */
bool vh_group_claims_write(vh_job *job);

/** Runs such a write, or makes it wait. */
void vh_group_handle_write(vh_job *job);

vh_status vh_handle_group(vh_job *job);
