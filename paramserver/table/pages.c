#include "paramserver/table/pages.h"

#include <string.h>

#include "common/prefetch.h"
#include "paramserver/table/expiry.h"
#include "paramserver/table/rows.h"

#define PAGE_BYTES ((size_t)4 << 20)

/* Where one plane lies in a row, and in the page. */
typedef struct {
    size_t offset, size;
    char *next;
} column;

typedef struct {
    vh_row_set *set;
    int64_t *ids;
    uint32_t *ages;
    column columns[1 + VH_MAX_SLOTS];
    int column_count;
} page;

static vh_status plan_page(const vh_shard_table *table, const Vh__Stored__PageForm *form, page *out)
{
    static const size_t sight_offsets[] = {0, sizeof(uint32_t)};
    VH_REQUIRE(form);
    const size_t *offsets = form->candidates ? sight_offsets : table->layout.offsets;
    int planes = form->candidates ? 1 : table->layout.plane_count;
    VH_REQUIRE(form->planes >> planes == 0);
    *out = (page){table->sets[form->candidates ? VH_CANDIDATES : VH_ROWS]};
    for (int i = 0; i < planes; i++) {
        if (form->planes >> i & 1)
            out->columns[out->column_count++] = (column){offsets[i], offsets[i + 1] - offsets[i]};
    }
    return VH_OK;
}

static vh_status scan_holding(page *p, const vh_holding *holding, uint32_t clock)
{
    const vh_segment *segment = holding->segment;
    g_auto(vh_span) bytes = {0};
    VH_TRY(vh_depot_borrow(p->set->depot, segment, p->column_count > 0, &bytes));
    for (uint32_t i = 0; i < segment->count; i++) {
        if (!vh_holding_has(holding, i))
            continue;
        size_t offset = vh_segment_row_offset(&segment->geometry, i);
        if (!segment->memory.data && p->column_count > 0)
            VH_TRY(vh_segment_check_row(segment, i, bytes.data + offset));
        *p->ids++ = vh_segment_ids(bytes.data)[i];
        if (p->ages)
            *p->ages++ = clock - vh_segment_stamps(&segment->geometry, bytes.data)[i];
        for (column *c = p->columns; c < p->columns + p->column_count; c++)
            c->next = mempcpy(c->next, bytes.data + offset + c->offset, c->size);
    }
    return VH_OK;
}

vh_status vh_page_scan(const vh_shard_table *table, const Vh__Stored__PageForm *form,
                       uint64_t *cursor, size_t *count, vh_payload *out)
{
    page p;
    VH_REQUIRE(table->is_copy);
    VH_TRY(plan_page(table, form, &p));
    const vh_row_set *set = p.set;
    uint64_t first = *cursor, end = first;
    for (*count = 0; end < set->holding_end && *count * (set->geometry.stride + 16) < PAGE_BYTES;
         end++)
        *count += set->holdings[end].live;
    *cursor = end < set->holding_end ? end : 0;

    VH_TRY(vh_payload_reserve(out, *count * sizeof *p.ids, (char **)&p.ids));
    for (int i = 0; i < p.column_count; i++)
        VH_TRY(vh_payload_reserve(out, *count * p.columns[i].size, &p.columns[i].next));
    if (form->ages)
        VH_TRY(vh_payload_reserve(out, *count * sizeof *p.ages, (char **)&p.ages));
    for (uint64_t i = first; i < end; i++) {
        if (set->holdings[i].live > 0)
            VH_TRY(scan_holding(&p, &set->holdings[i], table->clock));
    }
    return VH_OK;
}

static vh_status load_row(vh_shard_table *table, const page *p, size_t i)
{
    bool is_row = p->set == table->sets[VH_ROWS];
    uint32_t age = p->ages && vh_expiry_applies(&table->settings) ? p->ages[i] : 0;
    if (age > (uint32_t)table->lifetime ||
        (!is_row && vh_row_set_find(table->sets[VH_ROWS], p->ids[i])))
        return VH_OK;
    char *row;
    VH_TRY(vh_row_set_add(p->set, p->ids[i], table->clock - age, &row));
    if (is_row && p->column_count < table->layout.plane_count)
        memcpy(row + table->layout.offsets[1], table->fresh_slots.data, table->fresh_slots.size);
    for (const column *c = p->columns; c < p->columns + p->column_count; c++)
        memcpy(row + c->offset, c->next + i * c->size, c->size);
    if (is_row)
        vh_table_forget(table, VH_CANDIDATES, p->ids[i]);
    return VH_OK;
}

vh_status vh_page_load(vh_shard_table *table, const Vh__Stored__PageForm *form, size_t count,
                       vh_payload_reader *input)
{
    page p;
    VH_REQUIRE(!table->is_copy && form && form->planes & 1);
    VH_TRY(plan_page(table, form, &p));
    VH_TRY(vh_payload_take_array(input, count, sizeof *p.ids, &p.ids));
    for (int i = 0; i < p.column_count; i++)
        VH_TRY(vh_payload_take_array(input, count, p.columns[i].size, &p.columns[i].next));
    if (form->ages)
        VH_TRY(vh_payload_take_array(input, count, sizeof *p.ages, &p.ages));
    VH_TRY(vh_depot_check_burst(p.set->depot, count * p.set->geometry.stride));
    VH_TRY(vh_depot_check_room(p.set->depot, vh_row_set_cost(p.set, count)));
    for (size_t i = 0; i < count; i++) {
        if (i + VH_LOOK_UP_IDS < count && p.set->index.buckets)
            vh_prefetch(vh_row_index_home(&p.set->index, p.ids[i + VH_LOOK_UP_IDS]));
        VH_TRY(load_row(table, &p, i));
    }
    vh_expiry_end(table, table->clock);
    return VH_OK;
}
