#include "worker/client/checkpoint/columns.h"

#include "common/formats/checkpoint/rows.h"
#include "worker/client/table/page.h"

#define FIELD(name) offsetof(vh_table_page, name)

static void add(vh_saved_columns *columns, vh_saved_column column)
{
    columns->items[columns->count++] = column;
}

vh_saved_columns vh_columns_for(const vh_variable_spec *spec)
{
    const vh_table_settings *settings = spec->table;
    int64_t dim = spec->shape.dims[1];
    vh_saved_columns columns = {0};
    add(&columns, (vh_saved_column){VH_IDS_COLUMN, 0, VH_INT64, 0, FIELD(ids)});
    add(&columns,
        (vh_saved_column){VH_VALUES_COLUMN, VH_PAGE_VALUES, spec->dtype, dim, FIELD(values)});
    vh_slot slots[VH_MAX_SLOTS];
    int count =
        spec->optimizer && spec->optimizer->kind ? vh_optimizer_slots(spec->optimizer, slots) : 0;
    for (int i = 0; i < count; i++)
        add(&columns,
            (vh_saved_column){slots[i].name, VH_PAGE_SLOT(i), spec->dtype,
                              slots[i].per_row ? 0 : dim, FIELD(slots) + i * sizeof(vh_tensor *)});
    bool ages = vh_table_has_ages(settings);
    if (ages)
        add(&columns, (vh_saved_column){"ages", VH_PAGE_AGES, VH_UINT32, 0, FIELD(ages)});
    if (settings->admit_after <= 1)
        return columns;
    add(&columns, (vh_saved_column){VH_CANDIDATE_PREFIX VH_IDS_COLUMN, VH_PAGE_CANDIDATES, VH_INT64,
                                    0, FIELD(ids)});
    add(&columns,
        (vh_saved_column){VH_CANDIDATE_PREFIX "sights", VH_PAGE_CANDIDATES | VH_PAGE_VALUES,
                          VH_UINT32, 0, FIELD(sights)});
    if (ages)
        add(&columns,
            (vh_saved_column){VH_CANDIDATE_PREFIX "ages", VH_PAGE_CANDIDATES | VH_PAGE_AGES,
                              VH_UINT32, 0, FIELD(ages)});
    return columns;
}

vh_saved_columns vh_columns_of(const vh_variable *table)
{
    return vh_columns_for(&(vh_variable_spec){.dtype = table->dtype,
                                              .shape = table->shape,
                                              .optimizer = &table->optimizer,
                                              .table = vh_variable_table(table)});
}

vh_shape vh_column_shape(const vh_saved_column *column, int64_t rows)
{
    return column->width ? (vh_shape){2, {rows, column->width}} : (vh_shape){1, {rows}};
}

vh_tensor **vh_column_in(const vh_saved_column *column, vh_table_page *page)
{
    return (vh_tensor **)(void *)((char *)page + column->field);
}
