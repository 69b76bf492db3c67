/* What an engine does for its tables between requests: loading, storing and compacting them. */
#pragma once

#include "paramserver/engine/state.h"
#include "paramserver/table/table.h"

/** The table's part of its stored head, in `arena`. NULL gives NULL. */
Vh__Stored__Table *vh_table_head(vh_arena *arena, const vh_shard_table *table);

/** Makes a part that was just loaded the table that `head` describes, unless that is NULL. */
VH_NODISCARD vh_status vh_table_load_head(vh_engine *engine, vh_part *part,
                                          const Vh__Stored__Table *head);

bool vh_is_table_record(const vh_record_key *key);

/** Takes one of those. `data` is not read if it is a whole segment. */
VH_NODISCARD vh_status vh_table_load_record(vh_engine *engine, const vh_record_key *key,
                                            const char *data, size_t size);

/** Adds the tables' changes to the next commit. */
VH_NODISCARD vh_status vh_tables_collect(vh_engine *engine);

/** Compacts a little, keeps to the budget, and plans a commit if the tables need one. */
void vh_tables_tend(vh_engine *engine);

/** Whether vh_tables_tend() has more to do now. */
bool vh_tables_need_tending(const vh_engine *engine);
