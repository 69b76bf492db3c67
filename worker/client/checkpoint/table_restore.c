/* From a table's columns, read side by side, to pages of it in a transaction. */
#include <string.h>

#include "common/formats/checkpoint/pieces.h"
#include "common/formats/checkpoint/rows.h"
#include "common/tensor.h"
#include "worker/client/checkpoint/columns.h"

static const vh_checkpoint_entry *find_entry(const vh_stored_columns *stored,
                                             const vh_saved_column *column)
{
    g_autofree char *name = g_strconcat(stored->prefix, column->name, NULL);
    return vh_checkpoint_find(stored->checkpoint, name);
}

static bool holds_ids(const vh_saved_column *column)
{
    return column->field == offsetof(vh_table_page, ids);
}

vh_status vh_stored_columns_check(const vh_stored_columns *stored, uint64_t *bytes)
{
    int64_t rows = 0;
    for (int i = 0; i < stored->columns.count; i++) {
        const vh_saved_column *column = &stored->columns.items[i];
        const vh_checkpoint_entry *entry = find_entry(stored, column);
        if (!entry)
            return vh_fail(VH_NOT_FOUND, "it has no tensor '%s%s'", stored->prefix, column->name);
        if (holds_ids(column))
            rows = vh_shape_count(&entry->shape);
        vh_shape shape = vh_column_shape(column, rows);
        bool fits =
            entry->dtype == column->dtype || (holds_ids(column) && entry->dtype == VH_INT32);
        if (!fits || !vh_shape_equal(&entry->shape, &shape))
            return vh_fail(VH_MISMATCH, "'%s' is %s %s, where the table needs %s %s", entry->name,
                           vh_dtype_name(entry->dtype), vh_shape_format(&entry->shape).text,
                           vh_dtype_name(column->dtype), vh_shape_format(&shape).text);
        *bytes += entry->bytes;
    }
    return VH_OK;
}

/* The columns of the rows, or those of the candidates. */
typedef struct {
    int count;
    const vh_saved_column *columns[VH_MAX_SAVED_COLUMNS];
    vh_row_reader *readers[VH_MAX_SAVED_COLUMNS];
    int64_t rows_left;
    size_t row_bytes;
    vh_table_page page;
} paging;

static void paging_clear(paging *self)
{
    for (int i = 0; i < self->count; i++)
        vh_row_reader_free(self->readers[i]);
    vh_table_page_clear(&self->page);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(paging, paging_clear)

static vh_status paging_init(paging *self, const vh_stored_columns *stored, bool of_candidates)
{
    for (int i = 0; i < stored->columns.count; i++) {
        const vh_saved_column *column = &stored->columns.items[i];
        if (!(column->scanned & VH_PAGE_CANDIDATES) == of_candidates)
            continue;
        const vh_checkpoint_entry *entry = find_entry(stored, column);
        VH_TRY(vh_row_reader_open(stored->checkpoint, entry->name, &self->readers[self->count]));
        self->columns[self->count++] = column;
        self->rows_left = entry->shape.dims[0];
        self->row_bytes += MAX(column->width, 1) * vh_dtype_size(entry->dtype);
    }
    return VH_OK;
}

static vh_status widen(vh_tensor **ids)
{
    g_autoptr(vh_tensor) narrow = *ids;
    VH_TRY(vh_tensor_new(VH_INT64, vh_tensor_shape(narrow), ids));
    const int32_t *from = vh_tensor_data(narrow);
    int64_t *to = vh_tensor_data(*ids);
    for (int64_t i = 0, count = vh_tensor_count(narrow); i < count; i++)
        to[i] = from[i];
    return VH_OK;
}

static vh_status read_page(paging *self)
{
    int64_t count = CLAMP((int64_t)(VH_PIECE_BYTES / self->row_bytes), 1, self->rows_left);
    self->rows_left -= count;
    vh_table_page_clear(&self->page);
    for (int i = 0; i < self->count; i++)
        VH_TRY(vh_row_reader_next(self->readers[i], count,
                                  vh_column_in(self->columns[i], &self->page)));
    return vh_tensor_dtype(self->page.ids) == VH_INT32 ? widen(&self->page.ids) : VH_OK;
}

vh_status vh_stored_columns_send(const vh_stored_columns *stored, vh_transaction *transaction,
                                 const vh_variable *table, const vh_meter *meter, uint64_t *done,
                                 uint64_t total)
{
    for (int of_candidates = 0; of_candidates < 2; of_candidates++) {
        g_auto(paging) pages = {0};
        VH_TRY(paging_init(&pages, stored, of_candidates));
        while (pages.rows_left > 0) {
            VH_TRY(read_page(&pages));
            VH_TRY(vh_transaction_write_page(transaction, table, &pages.page));
            *done += vh_tensor_count(pages.page.ids) * pages.row_bytes;
            VH_TRY(vh_meter_tell(meter, *done, total));
        }
    }
    return VH_OK;
}

vh_status vh_transaction_import_rows(vh_transaction *transaction, const vh_variable *table,
                                     vh_checkpoint *checkpoint, const vh_meter *meter)
{
    VH_REQUIRE(table && vh_variable_table(table) && checkpoint);
    vh_stored_columns stored = {checkpoint, "", vh_columns_of(table)};
    stored.columns.count = 2; /* Ids and values. */
    uint64_t done = 0, total = 0;
    VH_TRY(vh_context(vh_stored_columns_check(&stored, &total), "'%s'", checkpoint->path));
    return vh_stored_columns_send(&stored, transaction, table, meter, &done, total);
}
