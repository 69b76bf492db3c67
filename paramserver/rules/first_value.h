/* The value that a table's row starts with: the same bits on every machine. */
#pragma once

#include "varhold/table.h"

/** Writes `count` elements of a floating type. */
void vh_first_value(const vh_table_settings *settings, int64_t id, vh_dtype dtype, size_t count,
                    void *out);
