/* The rows of a CSV file, and where its table lies among them. */
#pragma once

#include "common/formats/array.h"

typedef struct vh_csv_row {
    int64_t line;  /**< Of its end, from 1. */
    size_t count;  /**< Cells, */
    size_t filled; /**< and how many there are up to the last that is not empty. */
    GString *text; /**< The cells, each with a NUL after it, */
    GArray *ends;  /**< and the size_t offsets just past those NULs. */
} vh_csv_row;

/** A cell, with a NUL after it. Those past the last are empty. */
vh_string vh_csv_cell(const vh_csv_row *row, size_t column);

typedef vh_status (*vh_csv_visitor)(void *context, const vh_csv_row *row);

/** Visits the first `limit` rows, leaving out blank lines. Failures get the line's number. */
VH_NODISCARD vh_status vh_csv_each_row(const vh_span *bytes, char delimiter, size_t limit,
                                       vh_csv_visitor visit, void *context);

typedef struct vh_csv_table {
    char delimiter;
    size_t skipped_rows; /**< Titles and the header. */
    size_t width;
    GPtrArray *header; /**< The columns' names; empty if there is no header. */
    GArray *columns;   /**< The size_t numbers of the columns to take. */
} vh_csv_table;

/** Works out the table from the first rows. On failure, `out` still needs clearing. */
VH_NODISCARD vh_status vh_csv_find_table(const vh_span *bytes, const vh_wish *wish,
                                         vh_csv_table *out);

/** The first names of the header, for messages. g_free() it. */
char *vh_csv_list_columns(const vh_csv_table *table);

void vh_csv_table_clear(vh_csv_table *table);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(vh_csv_table, vh_csv_table_clear)
