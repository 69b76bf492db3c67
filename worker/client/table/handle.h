/* Handles of tables. A table has one slice on each shard, whose part holds the slots too. */
#pragma once

#include "varhold/table.h"
#include "worker/client/variable/batch.h"

/** Checks `spec`, and makes the handle that the table would have. */
VH_NODISCARD vh_status vh_table_plan(vh_client *client, const vh_variable_spec *spec,
                                     vh_variable **out);

/** Makes a handle from a descriptor a table with these settings. */
VH_NODISCARD vh_status vh_table_read_settings(vh_variable *variable, const char *json);

/** Completes the STAGE of one of the table's parts. */
void vh_table_describe_stage(vh_arena *arena, const vh_variable *table, int shard, vh_wire_op *op);

/** @retval VH_MISMATCH Only one of them is a table, or their settings differ. */
VH_NODISCARD vh_status vh_table_match(const vh_variable *stored, const vh_variable *wanted);

VH_NODISCARD vh_status vh_variable_check_is_table(const vh_variable *variable);

/** `doing` is what only a variable allows, such as "be moved". */
VH_NODISCARD vh_status vh_variable_check_not_table(const vh_variable *variable, const char *doing);

/** The bytes of one row's value. */
size_t vh_table_row_bytes(const vh_variable *table);

/** Adds a change of the rows of `ids` on one shard, and the ids. */
VH_NODISCARD vh_status vh_table_add_change(vh_batch *batch, Vh__Wire__Op__Kind kind,
                                           const vh_variable *table, int shard, const int64_t *ids,
                                           size_t count, vh_wire_op **out);
