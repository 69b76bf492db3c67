#include "paramserver/table/cold.h"

#define BYTES_AT_ONCE ((size_t)2 << 20)

typedef struct {
    /* Not the place, which `take` may give to another row. */
    vh_segment *segment;
    uint32_t row;
    void *target;
} wanted_row;

vh_status vh_cold_rows_find(vh_cold_rows *cold, uint32_t place, void *target, const char **out)
{
    vh_row_set *set = cold->set;
    vh_segment *segment = vh_place_holding(set, place)->segment;
    if (!segment->memory.data)
        vh_depot_try_to_warm(set->depot, segment);
    if ((*out = vh_row_set_peek(set, place)))
        return VH_OK;
    if (!cold->wanted)
        cold->wanted = g_array_new(FALSE, FALSE, sizeof(wanted_row));
    segment->owners++;
    g_array_append_vals(cold->wanted, &(wanted_row){segment, vh_place_row(set, place), target}, 1);
    return cold->wanted->len * set->geometry.stride < BYTES_AT_ONCE ? VH_OK
                                                                    : vh_cold_rows_finish(cold);
}

vh_status vh_cold_rows_finish(vh_cold_rows *cold)
{
    if (!cold->wanted)
        return VH_OK;
    const vh_geometry *geometry = &cold->set->geometry;
    const wanted_row *wanted = &g_array_index(cold->wanted, wanted_row, 0);
    size_t count = cold->wanted->len;
    g_auto(vh_span) space = {0};
    VH_TRY(vh_span_new(count * geometry->stride, &space));
    g_autofree vh_disk_read *reads = g_new(vh_disk_read, count);
    for (size_t i = 0; i < count; i++)
        reads[i] = (vh_disk_read){wanted[i].segment->address +
                                      vh_segment_row_offset(geometry, wanted[i].row),
                                  geometry->stride, space.data + i * geometry->stride};
    VH_TRY(vh_depot_read(cold->set->depot, reads, count));
    for (size_t i = 0; i < count; i++) {
        VH_TRY(vh_segment_check_row(wanted[i].segment, wanted[i].row, reads[i].out));
        VH_TRY(cold->take(cold, wanted[i].target, reads[i].out));
    }
    vh_cold_rows_clear(cold);
    return VH_OK;
}

void vh_cold_rows_clear(vh_cold_rows *cold)
{
    for (guint i = 0; cold->wanted && i < cold->wanted->len; i++)
        vh_depot_release(cold->set->depot, g_array_index(cold->wanted, wanted_row, i).segment);
    g_clear_pointer(&cold->wanted, g_array_unref);
}

static vh_status move_to_tail(vh_cold_rows *cold, void *bucket, const char *row)
{
    return vh_row_set_put(cold->set, bucket, row, &(char *){NULL});
}

vh_status vh_row_set_fetch(vh_row_set *set, const int64_t *ids, size_t count, size_t *absent)
{
    g_auto(vh_cold_rows) cold = {set, move_to_tail};
    *absent = 0;
    for (size_t done = 0, taken; done < count; done += taken) {
        vh_bucket *buckets[VH_LOOK_UP_IDS];
        taken = vh_row_set_look_up(set, ids + done, count - done, 0, buckets);
        for (size_t i = 0; i < taken; i++) {
            if (!buckets[i])
                ++*absent;
            else if (!vh_row_set_peek(set, buckets[i]->place))
                VH_TRY(vh_cold_rows_find(&cold, buckets[i]->place, buckets[i], &(const char *){0}));
        }
    }
    return vh_cold_rows_finish(&cold);
}
