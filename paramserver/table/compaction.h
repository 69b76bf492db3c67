/* Compaction: the live rows of the emptiest segments move to the tail, which frees those. */
#pragma once

#include "paramserver/table/row_set.h"

/** After a change: plans to compact the set if it needs that, and shrinks its index likewise. */
void vh_compaction_consider(vh_row_set *set);

/** Does a little of what is due: enough to keep up with the writes since the last call. */
void vh_compact_some(vh_depot *depot);

/** Whether there is more to do now. */
bool vh_compaction_is_due(const vh_depot *depot);
