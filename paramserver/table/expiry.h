/*
 * A table's clock, and the removal of rows by their age or their number.
 *
 * The clock ticks with each push, or 1,024 times in `expire_after_seconds`, or, if there is only a
 * cap, with each change. A row that is too old counts as absent at once, and is swept away later.
 */
#pragma once

#include "paramserver/table/table.h"

int32_t vh_expiry_lifetime(const vh_table_settings *settings);

/** Whether rows need stamps. */
bool vh_expiry_applies(const vh_table_settings *settings);

/** The clock for a read at the server's time `now`. */
uint32_t vh_expiry_clock(const vh_shard_table *table, double now);

/** Before a change that its client made at `time`. Gives the stamp for the rows that it uses. */
uint32_t vh_expiry_begin(vh_shard_table *table, double time, double now, bool is_push);

/** After it, with that stamp. */
void vh_expiry_end(vh_shard_table *table, uint32_t stamp);

/** The rows or candidates that have not expired. */
size_t vh_expiry_count(const vh_shard_table *table, int set, double now);
