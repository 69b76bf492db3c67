#include "worker/client/table/page.h"

#include "worker/client/table/route.h"

#define LOAD_BYTES ((size_t)2 << 20)

void vh_table_page_clear(vh_table_page *page)
{
    if (!page)
        return;
    vh_tensor *tensors[] = {page->ids, page->values, page->sights, page->ages};
    for (size_t i = 0; i < G_N_ELEMENTS(tensors); i++)
        vh_tensor_free(tensors[i]);
    for (int i = 0; i < VH_MAX_SLOTS; i++)
        vh_tensor_free(page->slots[i]);
    *page = (vh_table_page){0};
}

bool vh_table_has_ages(const vh_table_settings *settings)
{
    return settings->max_rows || settings->expire_after_steps || settings->expire_after_seconds > 0;
}

int vh_page_columns(const vh_variable *table, const Vh__Stored__PageForm *form, int64_t count,
                    vh_table_page *page, vh_column out[VH_MAX_COLUMNS])
{
    const vh_shape *vector = VH_SHAPE(count), *matrix = VH_SHAPE(count, table->shape.dims[1]);
    vh_slot slots[VH_MAX_SLOTS];
    int columns = 0;
    out[columns++] = (vh_column){&page->ids, "ids", VH_INT64, *vector};
    if (form->planes & 1)
        out[columns++] = form->candidates
                             ? (vh_column){&page->sights, "sights", VH_UINT32, *vector}
                             : (vh_column){&page->values, "values", table->dtype, *matrix};
    for (int i = 0, slot_count = vh_optimizer_slots(&table->optimizer, slots); i < slot_count;
         i++) {
        if (form->planes >> (1 + i) & 1)
            out[columns++] = (vh_column){&page->slots[i], slots[i].name, table->dtype,
                                         slots[i].per_row ? *vector : *matrix};
    }
    if (form->ages)
        out[columns++] = (vh_column){&page->ages, "ages", VH_UINT32, *vector};
    return columns;
}

/* A checked page on its way out. */
typedef struct {
    vh_batch *batch;
    Vh__Stored__PageForm form;
    vh_column columns[VH_MAX_COLUMNS];
    int column_count;
    vh_route route;
    uint32_t *sources; /* For each id in the route, its place in the page. */
} loading;

static vh_status check_page(loading *l, const vh_variable *table, vh_table_page *page)
{
    VH_REQUIRE(page->ids && !page->values != !page->sights);
    Vh__Stored__PageForm form = VH__STORED__PAGE_FORM__INIT;
    form.candidates = page->sights != NULL;
    form.ages = page->ages && vh_table_has_ages(table->table);
    form.planes = VH_PAGE_VALUES;
    for (int i = 0; i < VH_MAX_SLOTS; i++) {
        VH_REQUIRE(!page->slots[i] || (page->values && i < vh_variable_slot_count(table)));
        form.planes |= page->slots[i] ? VH_PAGE_SLOT(i) : 0;
    }
    l->form = form;
    l->column_count = vh_page_columns(table, &form, vh_tensor_count(page->ids), page, l->columns);
    for (int column = 0; column < l->column_count; column++) {
        const vh_column *c = &l->columns[column];
        const vh_tensor *given = *c->tensor;
        if (vh_tensor_dtype(given) != c->dtype ||
            !vh_shape_equal(vh_tensor_shape(given), &c->shape))
            return vh_fail(VH_INVALID_ARGUMENT, "table '%s' needs %s of %s %s, not of %s %s",
                           table->name, c->name, vh_dtype_name(c->dtype),
                           vh_shape_format(&c->shape).text, vh_dtype_name(vh_tensor_dtype(given)),
                           vh_shape_format(vh_tensor_shape(given)).text);
    }
    return VH_OK;
}

static vh_status load_some(loading *l, int shard, size_t first, size_t count)
{
    const vh_variable *table = l->route.table;
    vh_draft *draft = &l->batch->shards[shard].staging;
    vh_wire_op *op = vh_draft_add(draft, VH_WIRE_OP(LOAD), table);
    op->part = table->slices[shard].part;
    op->id_count = count;
    op->form = vh_arena_copy(draft->arena, &l->form, sizeof l->form);
    for (int column = 0; column < l->column_count; column++) {
        const vh_column *c = &l->columns[column];
        size_t size = vh_dtype_size(c->dtype) * (c->shape.rank > 1 ? c->shape.dims[1] : 1);
        const char *given = vh_tensor_data(*c->tensor);
        char *packed;
        VH_TRY(vh_payload_reserve(&draft->payload, count * size, &packed));
        for (size_t i = 0; i < count; i++)
            memcpy(packed + i * size, given + l->sources[first + i] * size, size);
    }
    return vh_batch_pass_on_staging(l->batch, shard);
}

static vh_status load(loading *l, const vh_variable *table, vh_table_page *page)
{
    vh_route *route = &l->route;
    VH_TRY(check_page(l, table, page));
    VH_TRY(vh_route_init(route, table, page->ids, NULL, true));
    VH_TRY(vh_route_allocate(route, route->count, sizeof *l->sources, &l->sources));
    for (size_t i = 0; i < route->count; i++)
        l->sources[route->places[i]] = i;
    size_t most = MAX(LOAD_BYTES / (VH_PLANES * vh_table_row_bytes(table) + sizeof(int64_t)), 1);
    for (int shard = 0; shard < table->slice_count; shard++) {
        for (size_t first = route->starts[shard]; first < route->starts[shard + 1]; first += most)
            VH_TRY(load_some(l, shard, first, MIN(route->starts[shard + 1] - first, most)));
    }
    return VH_OK;
}

vh_status vh_batch_load_page(vh_batch *batch, const vh_variable *table, const vh_table_page *page)
{
    VH_REQUIRE(page);
    loading l = {batch};
    vh_table_page given = *page;
    vh_status status = load(&l, table, &given);
    vh_route_clear(&l.route);
    return status;
}
