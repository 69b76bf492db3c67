/* Vocabulary files: text with an entry of a lookup table on each line. */
#pragma once

#include "worker/kernels/container/table.h"

/** The numbers that stand in for a column. */
enum {
    VH_WHOLE_LINE = -2,
    VH_LINE_NUMBER = -1,
};

typedef struct vh_vocabulary_format {
    int64_t key_column, value_column;
    int64_t size;   /**< How many lines to read, or -1 for all. */
    int64_t offset; /**< The number of the first line. */
    char delimiter;
} vh_vocabulary_format;

/** A byte order mark, carriage returns and empty lines at the end are ignored. */
VH_NODISCARD vh_status vh_lookup_fill_from_file(vh_lookup *table, const char *path,
                                                const vh_vocabulary_format *format);
