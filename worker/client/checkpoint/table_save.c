/* From a table to its columns. Files are written in order, so each takes a scan of its own. */
#include <string.h>

#include "common/formats/checkpoint/rows.h"
#include "varhold/snapshot.h"
#include "worker/client/checkpoint/columns.h"
#include "worker/client/variable/handle.h"

G_DEFINE_AUTOPTR_CLEANUP_FUNC(vh_table_scan, vh_table_scan_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(vh_snapshot, vh_snapshot_free)

static vh_status find_column(const vh_checkpoint_item *item, vh_saved_column *out)
{
    VH_REQUIRE(item->column && vh_variable_table(item->variable) && item->variable->snapshot);
    vh_saved_columns columns = vh_columns_of(item->variable);
    for (int i = 0; i < columns.count; i++) {
        *out = columns.items[i];
        if (strcmp(out->name, item->column) == 0)
            return VH_OK;
    }
    return vh_fail(VH_NOT_FOUND, "table '%s' has no column '%s'", item->variable->name,
                   item->column);
}

vh_status vh_column_describe(const vh_checkpoint_item *item, vh_dtype *dtype, vh_shape *shape)
{
    vh_saved_column column;
    vh_table_size size;
    VH_TRY(find_column(item, &column));
    VH_TRY(vh_table_count(item->variable, &size));
    *dtype = column.dtype;
    *shape = vh_column_shape(
        &column, (int64_t)(column.scanned & VH_PAGE_CANDIDATES ? size.candidates : size.rows));
    return VH_OK;
}

vh_status vh_column_fetch(const vh_checkpoint_item *item, int64_t rows,
                          vh_status (*take)(void *context, vh_tensor *piece), void *context)
{
    vh_saved_column column;
    g_autoptr(vh_table_scan) scan = NULL;
    VH_TRY(find_column(item, &column));
    VH_TRY(vh_table_scan_open(item->variable, column.scanned, &scan));
    for (;;) {
        vh_table_page page;
        VH_TRY(vh_table_scan_next(scan, &page));
        bool ended = !page.ids;
        rows -= ended ? 0 : vh_tensor_count(page.ids);
        vh_tensor *piece = g_steal_pointer(vh_column_in(&column, &page));
        vh_table_page_clear(&page);
        if (ended && rows == 0)
            return VH_OK;
        if (!piece || rows < 0) {
            vh_tensor_free(piece);
            return vh_fail(VH_CORRUPT, "the column '%s' of table '%s' does not match its count",
                           column.name, item->variable->name);
        }
        VH_TRY(take(context, piece));
    }
}

static vh_status export_held(const vh_variable *table, const char *path, const vh_meter *meter,
                             uint64_t *rows)
{
    const vh_checkpoint_item items[] = {
        {VH_IDS_COLUMN, .variable = table, .column = VH_IDS_COLUMN},
        {VH_VALUES_COLUMN, .variable = table, .column = VH_VALUES_COLUMN}};
    vh_write_options options = {sizeof options, .no_state_file = true,
                                .meter = meter ? *meter : (vh_meter){0}};
    vh_table_size size;
    VH_TRY(vh_table_count(table, &size));
    if (rows)
        *rows = size.rows;
    return vh_checkpoint_write(path, table->client, items, G_N_ELEMENTS(items), &options);
}

vh_status vh_table_export(const vh_variable *table, const char *path, const vh_meter *meter,
                          uint64_t *rows)
{
    VH_REQUIRE(table && vh_variable_table(table));
    if (table->snapshot)
        return export_held(table, path, meter, rows);
    g_autoptr(vh_snapshot) snapshot = NULL;
    VH_TRY(
        vh_client_snapshot(table->client, table->name, VH_WITH_TABLES | VH_WITH_HIDDEN, &snapshot));
    /* Of the names that start with its own, its own sorts first. */
    const vh_variable_list *held = vh_snapshot_variables(snapshot);
    if (held->count == 0 || held->items[0]->id != table->id)
        return vh_fail(VH_NOT_FOUND, "table '%s': it was deleted or replaced", table->name);
    return export_held(held->items[0], path, meter, rows);
}
