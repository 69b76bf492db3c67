/* Turns the engine's state into stored records. vh_engine_load() turns them back. */
#pragma once

#include "paramserver/engine/state.h"

/** A write number that a commit makes durable. */
typedef struct vh_confirmation {
    uint64_t lease, number;
} vh_confirmation;

/** Adds everything that changed to `engine->next`, and fills `engine->confirms`. */
VH_NODISCARD vh_status vh_records_collect(vh_engine *engine);
