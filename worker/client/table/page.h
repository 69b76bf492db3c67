/* The columns of a table's pages, in the order in which they travel. */
#pragma once

#include "worker/client/table/handle.h"

#define VH_MAX_COLUMNS (3 + VH_MAX_SLOTS)

typedef struct vh_column {
    vh_tensor **tensor; /**< In the page. */
    const char *name;
    vh_dtype dtype;
    vh_shape shape;
} vh_column;

/** Lists the columns of a page of `count` ids in this form, the ids first, and gives how many. */
int vh_page_columns(const vh_variable *table, const Vh__Stored__PageForm *form, int64_t count,
                    vh_table_page *page, vh_column out[VH_MAX_COLUMNS]);

/** Whether the pages of such a table can have ages. */
bool vh_table_has_ages(const vh_table_settings *settings);

/** Streams a page into the table's staged parts. */
VH_NODISCARD vh_status vh_batch_load_page(vh_batch *batch, const vh_variable *table,
                                          const vh_table_page *page);
