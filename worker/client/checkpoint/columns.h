/* The tensors that a table is stored as, each with one row or element for each id. */
#pragma once

#include "common/proto.h"
#include "varhold/checkpoint.h"
#include "varhold/table.h"

#define VH_MAX_SAVED_COLUMNS (6 + VH_MAX_SLOTS)

typedef struct vh_saved_column {
    const char *name;
    unsigned scanned; /**< What a scan must give for it: enum vh_page_fields. */
    vh_dtype dtype;
    int64_t width; /**< 0 for a vector. */
    size_t field;  /**< Its offset in a vh_table_page. */
} vh_saved_column;

/** The rows' ids and values come first, and the candidates' columns last. */
typedef struct vh_saved_columns {
    int count;
    vh_saved_column items[VH_MAX_SAVED_COLUMNS];
} vh_saved_columns;

/** Those of a table that is made from `spec`, or that exists. */
vh_saved_columns vh_columns_for(const vh_variable_spec *spec);
vh_saved_columns vh_columns_of(const vh_variable *table);

vh_shape vh_column_shape(const vh_saved_column *column, int64_t rows);
vh_tensor **vh_column_in(const vh_saved_column *column, vh_table_page *page);

/* Saving. `item` names a column of a table in a snapshot. */

VH_NODISCARD vh_status vh_column_describe(const vh_checkpoint_item *item, vh_dtype *dtype,
                                          vh_shape *shape);

/** Hands over its `rows` rows, in pieces that `take` takes over. */
VH_NODISCARD vh_status vh_column_fetch(const vh_checkpoint_item *item, int64_t rows,
                                       vh_status (*take)(void *context, vh_tensor *piece),
                                       void *context);

/* Restoring. */

/** Some of a table's columns, as the tensors "PREFIXCOLUMN" of a checkpoint. */
typedef struct vh_stored_columns {
    vh_checkpoint *checkpoint;
    const char *prefix;
    vh_saved_columns columns;
} vh_stored_columns;

/** Checks that they are there and fit each other, and adds their size to `*bytes`. */
VH_NODISCARD vh_status vh_stored_columns_check(const vh_stored_columns *stored, uint64_t *bytes);

/** Streams them into a table that `transaction` has created, adding to `*done` of `total` bytes. */
VH_NODISCARD vh_status vh_stored_columns_send(const vh_stored_columns *stored,
                                              vh_transaction *transaction, const vh_variable *table,
                                              const vh_meter *meter, uint64_t *done,
                                              uint64_t total);
