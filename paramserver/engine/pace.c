#include "paramserver/engine/pace.h"

/* Enough that the sync is a small part of the commit. */
#define EARLY_COMMIT_BYTES ((size_t)4 << 20)

void vh_pace_note(vh_engine *engine, const vh_ledger_changes *before,
                  const vh_ledger_changes *after, size_t row_bytes)
{
    vh_pace *pace = &engine->pace;
    pace->row_bytes += row_bytes;
    pace->new_row_bytes += after->patch_bytes - MIN(before->patch_bytes, after->patch_bytes);
    pace->rewritten_bytes += after->rewritten_bytes - before->rewritten_bytes;
    if (pace->new_row_bytes >= MAX(EARLY_COMMIT_BYTES, 2 * pace->rewritten_bytes) &&
        pace->new_row_bytes >= pace->row_bytes / 8 * 7)
        vh_engine_hurry(engine, engine->next->serial);
}
