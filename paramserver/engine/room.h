/* Lets a write in only if the disk has room for it. Deleting always passes. */
#pragma once

#include "paramserver/engine/state.h"

/**
 * Counts the write against the room, or makes the job wait until earlier writes are stored.
 *
 * @retval VH_IO It does not fit, and must be refused.
 */
VH_NODISCARD vh_status vh_room_admit(vh_job *job);
