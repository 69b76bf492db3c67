#include "paramserver/table/expiry.h"

#include <math.h>

#define TICKS_IN_LIFETIME 1024

/* A sweep reads the whole index. This many in a lifetime keep its cost for each row constant. */
#define SWEEPS_IN_LIFETIME 8

/* For the same reason, a set that passes its cap is cut to this part of it below. */
#define CAP_SLACK 16

#define BIN_BITS 10

int32_t vh_expiry_lifetime(const vh_table_settings *settings)
{
    if (settings->expire_after_steps)
        return (int32_t)settings->expire_after_steps;
    return settings->expire_after_seconds > 0 ? TICKS_IN_LIFETIME : INT32_MAX;
}

bool vh_expiry_applies(const vh_table_settings *settings)
{
    return settings->max_rows || vh_expiry_lifetime(settings) < INT32_MAX;
}

/* A longer pause has the same effect, and must not wrap the clock around. */
static uint32_t ticks_until(const vh_shard_table *table, double time)
{
    double tick = table->settings.expire_after_seconds / TICKS_IN_LIFETIME;
    if (tick == 0 || table->time == 0 || table->is_copy || !(time > table->time))
        return 0;
    return (uint32_t)fmin(floor(time / tick) - floor(table->time / tick), 2 * TICKS_IN_LIFETIME);
}

uint32_t vh_expiry_clock(const vh_shard_table *table, double now)
{
    return table->clock + ticks_until(table, table->time + (now - table->time_heard));
}

/* Orders rows by age, and those of one age by chance. */
static uint64_t seniority(const vh_bucket *bucket, uint32_t clock)
{
    return (uint64_t)(clock - bucket->stamp) << 32 | (uint32_t)(vh_mix(~bucket->id) >> 32);
}

static void remove_from(vh_row_set *set, uint32_t clock, uint64_t least_seniority)
{
    for (size_t i = 0; i < set->index.capacity; i++) {
        vh_bucket *bucket = &set->index.buckets[i];
        while (bucket->place && seniority(bucket, clock) >= least_seniority)
            vh_row_set_remove(set, bucket);
    }
}

static uint64_t highest_seniority(const vh_row_index *index, uint32_t clock)
{
    uint32_t oldest = 0;
    for (size_t i = 0; i < index->capacity; i++)
        oldest = MAX(oldest, index->buckets[i].place ? clock - index->buckets[i].stamp : 0);
    return (uint64_t)oldest << 32 | UINT32_MAX;
}

/* The seniority that `count` rows reach. Each pass narrows it down to one bin of a histogram. */
static uint64_t seniority_of_oldest(const vh_row_index *index, uint32_t clock, size_t count)
{
    uint64_t low = 0;
    for (unsigned bits = g_bit_storage(highest_seniority(index, clock)); bits > 0;) {
        unsigned shift = bits - MIN(bits, BIN_BITS);
        uint32_t bins[1 << BIN_BITS] = {0};
        size_t bin = ((size_t)1 << (bits - shift)) - 1;
        for (size_t i = 0; i < index->capacity; i++) {
            uint64_t value = seniority(&index->buckets[i], clock);
            if (index->buckets[i].place && value >= low && (value - low) >> shift <= bin)
                bins[(value - low) >> shift]++;
        }
        for (; bin > 0 && bins[bin] < count; bin--)
            count -= bins[bin];
        low += (uint64_t)bin << shift;
        bits = bins[bin] == count ? 0 : shift;
    }
    return low;
}

static void set_clock(vh_shard_table *table, uint32_t clock)
{
    uint32_t period = MAX(table->lifetime / SWEEPS_IN_LIFETIME, 1);
    bool sweeps = table->lifetime < INT32_MAX && clock / period != table->clock / period;
    table->clock = clock;
    for (int i = 0; sweeps && i < VH_SET_COUNT; i++)
        remove_from(table->sets[i], clock, ((uint64_t)table->lifetime + 1) << 32);
}

uint32_t vh_expiry_begin(vh_shard_table *table, double time, double now, bool is_push)
{
    const vh_table_settings *settings = &table->settings;
    if (settings->expire_after_seconds == 0)
        return table->clock + (settings->expire_after_steps ? is_push : settings->max_rows > 0);
    set_clock(table, table->clock + ticks_until(table, time));
    if (time >= table->time) {
        table->time = time;
        table->time_heard = now;
    }
    return table->clock;
}

void vh_expiry_end(vh_shard_table *table, uint32_t stamp)
{
    set_clock(table, stamp);
    for (int i = 0; table->settings.max_rows && i < VH_SET_COUNT; i++) {
        vh_row_set *set = table->sets[i];
        size_t kept = table->row_cap - table->row_cap / CAP_SLACK;
        if (set->count > table->row_cap)
            remove_from(set, stamp, seniority_of_oldest(&set->index, stamp, set->count - kept));
    }
}

size_t vh_expiry_count(const vh_shard_table *table, int set, double now)
{
    const vh_row_index *index = &table->sets[set]->index;
    uint32_t clock = vh_expiry_clock(table, now);
    size_t count = table->sets[set]->count;
    for (size_t i = 0; table->lifetime < INT32_MAX && i < index->capacity; i++)
        count -= index->buckets[i].place &&
                 vh_bucket_has_expired(&index->buckets[i], clock, table->lifetime);
    return count;
}
