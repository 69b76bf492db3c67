/*
 * When to commit changes that no one waits for. Waiting lets later writes replace earlier ones, so
 * that a hot variable is stored once. Rows that seldom repeat gain nothing by it, so the disk takes
 * them while more arrive.
 */
#pragma once

#include "paramserver/engine/state.h"

/** After an update, with its part's changes before and after it. `row_bytes` is 0 if it is dense.
 */
void vh_pace_note(vh_engine *engine, const vh_ledger_changes *before,
                  const vh_ledger_changes *after, size_t row_bytes);
