#include "paramserver/table/compaction.h"

#include "varhold/log.h"

/* How many segments compete to be the next. */
#define CHOICE 64

/* Compaction goes on a little past the backlog at which writes wait, so that they cannot starve it.
 */
#define MOST_BACKLOG 1.25

/* 0 if none is empty enough. */
static uint32_t choose_victim(vh_row_set *set)
{
    uint32_t best = 0, fewest = vh_row_set_tidy_rows(set);
    for (uint32_t seen = 0; seen < set->holding_end && (!best || seen < CHOICE); seen++) {
        set->hand = (set->hand + 1) % set->holding_end;
        const vh_holding *holding = &set->holdings[set->hand];
        if (holding->segment && set->hand != set->tail && holding->live < fewest &&
            !holding->segment->damaged) {
            best = set->hand;
            fewest = holding->live;
        }
    }
    return best;
}

static vh_status move_rows(vh_row_set *set, uint32_t victim, const vh_segment *segment)
{
    g_auto(vh_span) bytes = {0};
    VH_TRY(vh_depot_borrow(set->depot, segment, true, &bytes));
    g_autofree int64_t *ids = g_new(int64_t, set->holdings[victim].live);
    size_t count = 0;
    for (uint32_t row = 0; row < segment->count; row++) {
        if (vh_holding_has(&set->holdings[victim], row))
            ids[count++] = vh_segment_ids(bytes.data)[row];
    }
    for (size_t done = 0, taken; done < count; done += taken) {
        vh_bucket *buckets[VH_LOOK_UP_IDS];
        taken = vh_row_set_look_up(set, ids + done, count - done, 0, buckets);
        for (size_t i = 0; i < taken; i++) {
            uint32_t row = vh_place_row(set, buckets[i]->place);
            const char *contents = bytes.data + vh_segment_row_offset(&set->geometry, row);
            if (!segment->memory.data)
                VH_TRY(vh_segment_check_row(segment, row, contents));
            VH_TRY(vh_row_set_put(set, buckets[i], contents, &(char *){NULL}));
        }
    }
    return VH_OK;
}

/* Gives false if there was nothing that it could do. */
static bool compact_one(vh_row_set *set)
{
    uint32_t victim = set->indexed && vh_row_set_is_untidy(set) ? choose_victim(set) : 0;
    if (!victim)
        return false;
    vh_segment *segment = set->holdings[victim].segment;
    segment->owners++;
    vh_status status = move_rows(set, victim, segment);
    segment->damaged = status == VH_CORRUPT;
    if (status != VH_OK)
        vh_log(VH_LOG_ERROR, NULL, "cannot compact a table: %s", vh_last_error());
    vh_depot_release(set->depot, segment);
    return status == VH_OK;
}

void vh_compaction_consider(vh_row_set *set)
{
    vh_row_set_shrink(set);
    if (vh_row_set_is_untidy(set))
        g_hash_table_add(set->depot->untidy_sets, set);
}

bool vh_compaction_is_due(const vh_depot *depot)
{
    return g_hash_table_size(depot->untidy_sets) > 0 && vh_depot_backlog(depot) < MOST_BACKLOG;
}

void vh_compact_some(vh_depot *depot)
{
    size_t quota = 2 + 2 * depot->opened;
    g_autoptr(GList) sets = g_hash_table_get_keys(depot->untidy_sets);
    for (const GList *item = sets; item; item = item->next) {
        bool more = true;
        while (quota > 0 && vh_compaction_is_due(depot) && (more = compact_one(item->data)))
            quota--;
        if (!more)
            g_hash_table_remove(depot->untidy_sets, item->data);
    }
}
