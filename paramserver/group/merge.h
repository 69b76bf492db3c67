/* Making one write of a round's writes. docs/consistency.md says what each kind of update gives. */
#pragma once

#include "paramserver/engine/state.h"

/** Like vh_write_run(), for all of the writes at once. */
bool vh_merge_writes(vh_job *const *writes, size_t count);
