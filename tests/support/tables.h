/* Short ways to make and use tables of float32. */
#pragma once

#include "tests/support/store.h"
#include "varhold/table.h"

G_DEFINE_AUTOPTR_CLEANUP_FUNC(vh_table_scan, vh_table_scan_free)
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(vh_table_page, vh_table_page_clear)

#define IDS(...) \
    tensor_of(VH_INT64, VH_SHAPE(sizeof((int64_t[]){__VA_ARGS__}) / 8), (int64_t[]){__VA_ARGS__})

/** `optimizer` may be NULL. */
vh_variable *given_table(vh_client *client, const char *name, int64_t dim,
                         const vh_optimizer *optimizer, vh_table_settings settings);

/** The ids from `first` on. */
vh_tensor *id_range(int64_t first, int64_t count);

/** A read-only gather. */
vh_tensor *peeked(const vh_variable *table, const vh_tensor *ids);

/** These take over `ids`. */
void see(const vh_variable *table, vh_tensor *ids);
vh_status scatter_all(const vh_variable *table, vh_rule rule, vh_tensor *ids, float value,
                      unsigned flags);

vh_table_size size_of(const vh_variable *table);
