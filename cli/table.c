#include "cli/table.h"

#include <inttypes.h>
#include <stdio.h>

#include "varhold/file.h"

#define ROWS_SHOWN 20

G_DEFINE_AUTOPTR_CLEANUP_FUNC(vh_table_scan, vh_table_scan_free)
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(vh_table_page, vh_table_page_clear)

static vh_status print_row(const vh_table_page *page, int64_t row, bool whole, bool first)
{
    int64_t id = ((const int64_t *)vh_tensor_data(page->ids))[row];
    int64_t dim = vh_tensor_shape(page->values)->dims[1];
    g_autoptr(vh_tensor) values = NULL;
    g_autofree char *text = NULL;
    VH_TRY(vh_tensor_view(page->values, row * dim, VH_SHAPE(dim), &values));
    VH_TRY(cli.json ? vh_tensor_values_to_json(values, &text)
                    : vh_tensor_format(values, whole, &text));
    if (cli.json)
        printf("%s{\"id\": %" PRId64 ", \"values\": %s}", first ? "" : ", ", id, text);
    else
        printf("%" PRId64 " %s\n", id, text);
    return VH_OK;
}

vh_status cli_print_rows(const vh_variable *table, bool whole)
{
    g_autoptr(vh_table_scan) scan = NULL;
    VH_TRY(vh_table_scan_open(table, VH_SCAN_VALUES, &scan));
    uint64_t rows = vh_table_scan_size(scan).rows, printed = 0;
    uint64_t wanted = whole || cli.json ? rows : MIN(rows, ROWS_SHOWN);
    if (cli.json)
        printf("{\"dtype\": \"%s\", \"rows\": [", vh_dtype_name(vh_variable_dtype(table)));
    while (printed < wanted) {
        g_auto(vh_table_page) page = {0};
        VH_TRY(cli_signal() ? vh_fail(VH_CANCELLED, "interrupted")
                            : vh_table_scan_next(scan, &page));
        VH_REQUIRE(page.ids);
        for (int64_t row = 0; row < vh_tensor_count(page.ids) && printed < wanted; row++)
            VH_TRY(print_row(&page, row, whole, printed++ == 0));
    }
    if (cli.json)
        puts("]}");
    else if (printed < rows)
        printf("... (%" PRIu64 " rows; --whole prints them all)\n", rows);
    return VH_OK;
}

vh_status cli_export_rows(const vh_variable *table, const char *path, uint64_t *rows)
{
    if (g_regex_match_simple("(\\.(npy|csv|idx|gz)|(?<!\\.safetensors\\.index)\\.json)$", path,
                             G_REGEX_RAW | G_REGEX_CASELESS, 0))
        return vh_fail(VH_UNSUPPORTED,
                       "'%s' would hold one tensor, and a table is ids and values: name a .npz or "
                       ".safetensors file, or pick rows with --ids",
                       path);
    vh_meter meter = cli_meter("exporting");
    VH_TRY(vh_table_export(table, path, &meter, rows));
    cli_progress_end();
    return VH_OK;
}

static vh_status find_values(const vh_checkpoint *file, const vh_checkpoint_entry **out)
{
    *out = vh_checkpoint_find(file, "values");
    if (!*out || (*out)->shape.rank != 2)
        return vh_fail(VH_INVALID_ARGUMENT,
                       "'%s' holds no table: that takes a vector 'ids' and a matrix 'values'",
                       vh_checkpoint_path(file));
    return VH_OK;
}

vh_status cli_import_rows(vh_client *client, const char *name, const vh_variable *existing,
                          bool keeps, const char *path, vh_dtype *dtype, vh_shape *shape)
{
    g_autoptr(vh_checkpoint) file = NULL;
    const vh_checkpoint_entry *values = NULL;
    VH_TRY(vh_context(vh_checkpoint_open(path, &file), "the ids and values of table '%s'", name));
    VH_TRY(find_values(file, &values));
    *dtype = values->dtype;
    *shape = values->shape;

    vh_table_settings defaults = vh_table_defaults();
    vh_variable_state state;
    vh_variable_spec spec = {name, *dtype, {2, {0, shape->dims[1]}}, .table = &defaults};
    if (keeps) {
        VH_TRY(vh_variable_stat(existing, &state));
        spec =
            (vh_variable_spec){name, vh_variable_dtype(existing), *vh_variable_shape(existing),
                               .optimizer = &state.optimizer, .table = vh_variable_table(existing)};
    }
    g_autoptr(vh_transaction) transaction = NULL;
    g_autoptr(vh_variable) table = NULL;
    vh_meter meter = cli_meter("importing");
    VH_TRY(vh_transaction_begin(client, VH_SHARE, &transaction));
    VH_TRY(vh_transaction_create(transaction, &spec, existing, &table));
    VH_TRY(vh_transaction_import_rows(transaction, table, file, &meter));
    cli_progress_end();
    return vh_transaction_commit(transaction, 0);
}
