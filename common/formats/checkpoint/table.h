/* LevelDB's sorted tables, which TensorFlow uses for a bundle's index. */
#pragma once

#include "common/formats/input.h"
#include "varhold/dtype.h"

typedef vh_status (*vh_table_visitor)(void *context, vh_string key, vh_string value);

/** Visits every row, in order. Key and value last only for the visit. */
VH_NODISCARD vh_status vh_sorted_table_read(const vh_span *bytes, vh_table_visitor visit,
                                            void *context);

typedef struct vh_table_row {
    vh_string key, value;
} vh_table_row;

/** Sorts an array of vh_table_row, whose keys must differ, and gives their table. */
GString *vh_sorted_table_build(GArray *rows);

void vh_append_varint(GString *bytes, uint64_t value);
