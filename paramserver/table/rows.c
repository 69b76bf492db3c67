#include "paramserver/table/rows.h"

#include <stdckdint.h>
#include <string.h>

#include "common/prefetch.h"
#include "common/subnormals.h"
#include "paramserver/rules/first_value.h"
#include "paramserver/table/cold.h"
#include "paramserver/table/expiry.h"

static bool is_alive(const vh_shard_table *table, const vh_bucket *bucket, uint32_t clock)
{
    return bucket && !vh_bucket_has_expired(bucket, clock, table->lifetime);
}

static vh_status copy_value(vh_cold_rows *cold, void *target, const char *row)
{
    memcpy(target, row, cold->taken_bytes);
    return VH_OK;
}

vh_status vh_table_gather_rows(vh_shard_table *table, const int64_t *ids, size_t count, double now,
                               char *out)
{
    vh_row_set *set = table->sets[VH_ROWS];
    VH_TRY(vh_row_set_index(set, true));
    size_t size = table->layout.offsets[1];
    uint32_t clock = vh_expiry_clock(table, now);
    g_auto(vh_cold_rows) cold = {set, copy_value, size};
    for (size_t done = 0, taken; done < count; done += taken) {
        vh_bucket *buckets[VH_LOOK_UP_IDS];
        taken = vh_row_set_look_up(set, ids + done, count - done, size, buckets);
        for (size_t i = 0; i < taken; i++, out += size) {
            const char *row = NULL;
            if (!is_alive(table, buckets[i], clock) && table->settings.admit_after > 1)
                memset(out, 0, size);
            else if (!is_alive(table, buckets[i], clock))
                vh_first_value(&table->settings, ids[done + i], table->layout.dtype,
                               table->layout.dim, out);
            else if (!(row = vh_row_set_peek(set, buckets[i]->place)))
                VH_TRY(vh_cold_rows_find(&cold, buckets[i]->place, out, &row));
            if (row)
                memcpy(out, row, size);
        }
    }
    return vh_cold_rows_finish(&cold);
}

static size_t sum_of_costs(const vh_shard_table *table, size_t rows, size_t candidates)
{
    size_t sum;
    return ckd_add(&sum, vh_row_set_cost(table->sets[VH_ROWS], rows),
                   vh_row_set_cost(table->sets[VH_CANDIDATES], candidates))
               ? SIZE_MAX
               : sum;
}

size_t vh_table_growth(const vh_shard_table *table, size_t count)
{
    return sum_of_costs(table, count, table->settings.admit_after > 1 ? count : 0);
}

vh_status vh_table_prepare_rows(vh_shard_table *table, const int64_t *ids, size_t count,
                                bool adds_rows, bool adds_candidates)
{
    vh_row_set *rows = table->sets[VH_ROWS];
    vh_depot *depot = rows->depot;
    size_t written = count * rows->geometry.stride, absent = count, unseen = count;
    VH_TRY(vh_depot_check_burst(depot, written));
    if (depot->cold_bytes == 0 && vh_table_growth(table, count) <= vh_depot_room(depot))
        return VH_OK;
    VH_TRY(vh_row_set_fetch(rows, ids, count, &absent));
    if (adds_candidates)
        VH_TRY(vh_row_set_fetch(table->sets[VH_CANDIDATES], ids, count, &unseen));
    size_t cost =
        sum_of_costs(table, adds_rows ? absent : 0, adds_candidates ? MIN(absent, unseen) : 0);
    if (cost == SIZE_MAX)
        return vh_fail(VH_LIMIT, "it has as many rows as one server can hold; add servers");
    return vh_depot_check_room(depot, cost);
}

void vh_table_forget(vh_shard_table *table, int set, int64_t id)
{
    vh_bucket *bucket = vh_row_set_find(table->sets[set], id);
    if (bucket)
        vh_row_set_remove(table->sets[set], bucket);
}

/*
 * Gives the id a row, to write. Its bucket is looked up anew, since an earlier id of the change may
 * be the same, or may have made the index grow.
 */
static vh_status find_or_start(const vh_row_change *change, int64_t id, char **row)
{
    vh_shard_table *table = change->table;
    vh_row_set *set = table->sets[VH_ROWS];
    vh_bucket *bucket = vh_row_set_find(set, id);
    if (is_alive(table, bucket, table->clock))
        return vh_row_set_open(set, bucket, change->stamp, row);
    VH_TRY(vh_row_set_add(set, id, change->stamp, row));
    vh_shard_table_start_row(table, id, *row);
    vh_table_forget(table, VH_CANDIDATES, id);
    return VH_OK;
}

/* Calls `visit` with the number of each id, and its bucket if it has a row that has not expired. */
static inline __attribute__((always_inline)) vh_status
visit_rows(const vh_row_change *change, size_t prefetched_bytes,
           vh_status (*visit)(const vh_row_change *, size_t, vh_bucket *, void *), void *context)
{
    const vh_shard_table *table = change->table;
    const vh_row_set *set = table->sets[VH_ROWS];
    for (size_t done = 0; done < change->count;) {
        vh_bucket *buckets[VH_LOOK_UP_IDS];
        size_t capacity = set->index.capacity;
        size_t taken = vh_row_set_look_up(set, change->ids + done, change->count - done,
                                          prefetched_bytes, buckets);
        for (size_t i = 0; i < taken && set->index.capacity == capacity; i++, done++)
            VH_TRY(visit(change, done,
                         is_alive(table, buckets[i], table->clock) ? buckets[i] : NULL, context));
    }
    return VH_OK;
}

static vh_status see_candidate(const vh_row_change *change, int64_t id, uint64_t sights)
{
    vh_shard_table *table = change->table;
    vh_row_set *set = table->sets[VH_CANDIDATES];
    vh_bucket *bucket = vh_row_set_find(set, id);
    char *row;
    if (is_alive(table, bucket, table->clock))
        sights += *(const uint32_t *)(void *)vh_row_set_peek(set, bucket->place);
    if (sights >= (uint64_t)table->settings.admit_after)
        return find_or_start(change, id, &row);
    VH_TRY(is_alive(table, bucket, table->clock) ? vh_row_set_open(set, bucket, change->stamp, &row)
                                                 : vh_row_set_add(set, id, change->stamp, &row));
    *(uint32_t *)(void *)row = (uint32_t)sights;
    return VH_OK;
}

static vh_status see_row(const vh_row_change *change, size_t i, vh_bucket *bucket, void *sights)
{
    if (!bucket)
        return see_candidate(change, change->ids[i], sights ? ((const uint32_t *)sights)[i] : 1);
    if (bucket->stamp == change->stamp)
        return VH_OK;
    return vh_row_set_open(change->table->sets[VH_ROWS], bucket, change->stamp, &(char *){NULL});
}

vh_status vh_table_see_rows(const vh_row_change *change, const uint32_t *sights)
{
    const vh_shard_table *table = change->table;
    size_t prefetched = vh_expiry_applies(&table->settings) ? SIZE_MAX : 0;
    return visit_rows(change, prefetched, see_row, (void *)sights);
}

typedef struct {
    vh_formula *formula;
    const vh_value *operand;
    bool starts_rows;
    vh_span scratch; /* For a row of the operand that crosses into the next chunk. */
} updating;

static vh_status update_row(const vh_row_change *change, size_t i, vh_bucket *bucket, void *context)
{
    const updating *u = context;
    const vh_row_layout *layout = &change->table->layout;
    char *row;
    if (!bucket && !u->starts_rows)
        return VH_OK;
    VH_TRY(bucket ? vh_row_set_open(change->table->sets[VH_ROWS], bucket, change->stamp, &row)
                  : find_or_start(change, change->ids[i], &row));

    const char *operand = vh_value_row(u->operand, i, layout->offsets[1], u->scratch.data);
    void *planes[1 + VH_MAX_SLOTS];
    for (int plane = 0; plane <= VH_MAX_SLOTS; plane++)
        planes[plane] = row + layout->offsets[plane];
    if (u->formula->start_row)
        u->formula->start_row(u->formula, planes[layout->plane_count - 1], layout->dim, row,
                              operand);
    u->formula->apply(u->formula, layout->dim, planes, operand);
    return VH_OK;
}

vh_status vh_table_update_rows(const vh_row_change *change, vh_formula *formula, bool is_push,
                               const vh_value *operand)
{
    const vh_shard_table *table = change->table;
    updating u = {formula, operand, !is_push || table->settings.admit_after <= 1};
    VH_TRY(vh_span_new(table->layout.offsets[1], &u.scratch));
    unsigned mode = vh_subnormals_set_flushing(formula->flushes_subnormals);
    vh_status status = visit_rows(change, SIZE_MAX, update_row, &u);
    vh_subnormals_restore(mode);
    vh_span_clear(&u.scratch);
    return status;
}

void vh_table_remove_rows(const vh_row_change *change)
{
    for (int set = 0; set < VH_SET_COUNT; set++) {
        const vh_row_index *index = &change->table->sets[set]->index;
        for (size_t i = 0; index->count > 0 && i < change->count; i++) {
            if (i + VH_LOOK_UP_IDS < change->count)
                vh_prefetch(vh_row_index_home(index, change->ids[i + VH_LOOK_UP_IDS]));
            vh_table_forget(change->table, set, change->ids[i]);
        }
    }
}
