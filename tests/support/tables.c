#include "tests/support/tables.h"

vh_variable *given_table(vh_client *client, const char *name, int64_t dim,
                         const vh_optimizer *optimizer, vh_table_settings settings)
{
    vh_variable *table;
    vh_variable_spec spec = {name, VH_FLOAT32, *VH_SHAPE(0, dim), .optimizer = optimizer,
                             .table = &settings};
    assert_ok(vh_client_create(client, &spec, NULL, 0, &table));
    return table;
}

vh_tensor *id_range(int64_t first, int64_t count)
{
    vh_tensor *ids;
    assert_ok(vh_tensor_new(VH_INT64, VH_SHAPE(count), &ids));
    for (int64_t i = 0; i < count; i++)
        ((int64_t *)vh_tensor_data(ids))[i] = first + i;
    return ids;
}

vh_tensor *peeked(const vh_variable *table, const vh_tensor *ids)
{
    vh_read read = {table, .ids = ids, .read_only = true};
    assert_ok(vh_client_read(table->client, &read, 1, 0));
    return read.value;
}

void see(const vh_variable *table, vh_tensor *ids)
{
    g_autoptr(vh_tensor) rows = NULL;
    assert_ok(vh_variable_gather(table, ids, &rows));
    vh_tensor_free(ids);
}

vh_status scatter_all(const vh_variable *table, vh_rule rule, vh_tensor *ids, float value,
                      unsigned flags)
{
    g_autoptr(vh_tensor) owned = ids;
    g_autoptr(vh_tensor) scalar = filled_with(value, VH_SCALAR);
    return vh_variable_scatter(table, rule, owned, scalar, flags);
}

vh_table_size size_of(const vh_variable *table)
{
    vh_table_size size;
    assert_ok(vh_table_count(table, &size));
    return size;
}
