#include "paramserver/table/row_set.h"

#include <string.h>

#include "common/prefetch.h"
#include "paramserver/table/roster.h"

#define PREFETCHED_ROW_BYTES 512

/* How many segments' lists are read at once, to keep the disk busy. */
#define LISTS_AT_ONCE 64

static size_t holding_bytes(const vh_row_set *set)
{
    /* With the roster's share, at its longest. */
    return sizeof(vh_holding) + sizeof(vh_segment) + 6 * set->bit_words * sizeof(uint64_t);
}

vh_row_set *vh_row_set_new(vh_depot *depot, const vh_geometry *geometry)
{
    vh_row_set *set = g_new(vh_row_set, 1);
    *set = (vh_row_set){depot,
                        *geometry,
                        g_bit_storage(geometry->capacity - 1),
                        (geometry->capacity + 63) / 64,
                        .holdings = g_new0(vh_holding, 1),
                        .holding_end = 1,
                        .free_holdings = g_array_new(FALSE, FALSE, sizeof(uint32_t)),
                        .indexed = true,
                        .roster = {.words = g_array_new(FALSE, FALSE, sizeof(uint64_t)),
                                   .grown = g_array_new(FALSE, FALSE, sizeof(uint32_t))}};
    return set;
}

uint32_t vh_row_set_hold(vh_row_set *set, vh_segment *segment, const uint64_t *bits)
{
    GArray *spare = set->free_holdings;
    uint32_t number =
        spare->len ? g_array_index(spare, uint32_t, spare->len - 1) : set->holding_end;
    if (spare->len)
        g_array_set_size(spare, spare->len - 1);
    else if ((set->holding_end++ & (number - 1)) == 0)
        set->holdings = g_renew(vh_holding, set->holdings, 2 * (size_t)number);

    vh_holding *holding = &set->holdings[number];
    *holding = (vh_holding){segment, g_new0(uint64_t, set->bit_words)};
    for (size_t i = 0; bits && i < set->bit_words; i++)
        holding->live += __builtin_popcountll(holding->bits[i] = bits[i]);
    set->count += holding->live;
    set->held++;
    set->depot->index_bytes += holding_bytes(set);
    return number;
}

static void let_go(vh_row_set *set, uint32_t number)
{
    vh_holding *holding = &set->holdings[number];
    vh_depot_release(set->depot, holding->segment);
    g_free(holding->bits);
    *holding = (vh_holding){0};
    g_array_append_val(set->free_holdings, number);
    set->held--;
    set->depot->index_bytes -= holding_bytes(set);
    if (set->tail == number)
        set->tail = 0;
}

static void drop_index(vh_row_set *set)
{
    set->depot->index_bytes -= set->index.capacity * sizeof(vh_bucket);
    vh_row_index_clear(&set->index);
}

void vh_row_set_free(vh_row_set *set)
{
    if (!set)
        return;
    for (uint32_t i = 1; i < set->holding_end; i++) {
        if (set->holdings[i].segment)
            let_go(set, i);
    }
    drop_index(set);
    g_hash_table_remove(set->depot->changed_sets, set);
    g_hash_table_remove(set->depot->untidy_sets, set);
    g_array_unref(set->free_holdings);
    g_array_unref(set->roster.words);
    g_array_unref(set->roster.grown);
    g_free(set->holdings);
    g_free(set);
}

bool vh_row_set_is_untidy(const vh_row_set *set)
{
    return set->held > 2 && set->count < (size_t)(set->held - 2) * vh_row_set_tidy_rows(set);
}

static void retire(vh_row_set *set, uint32_t place)
{
    vh_holding *holding = vh_place_holding(set, place);
    uint32_t row = vh_place_row(set, place), number = place >> set->row_bits;
    vh_roster_note_death(set, holding->segment, row);
    holding->bits[row / 64] &= ~((uint64_t)1 << row % 64);
    set->count--;
    if (--holding->live == 0 && number != set->tail)
        let_go(set, number);
}

vh_row_set *vh_row_set_copy(vh_row_set *set, uint32_t clock, int32_t lifetime)
{
    vh_row_set *copy = vh_row_set_new(set->depot, &set->geometry);
    g_autofree uint32_t *numbers = g_new0(uint32_t, set->holding_end);
    for (uint32_t i = 1; i < set->holding_end; i++) {
        const vh_holding *holding = &set->holdings[i];
        if (holding->live == 0)
            continue;
        holding->segment->owners++;
        holding->segment->frozen = holding->segment->count;
        numbers[i] = vh_row_set_hold(copy, holding->segment, holding->bits);
    }
    for (size_t i = 0; lifetime < INT32_MAX && i < set->index.capacity; i++) {
        const vh_bucket *bucket = &set->index.buckets[i];
        if (bucket->place && vh_bucket_has_expired(bucket, clock, lifetime))
            retire(copy, numbers[bucket->place >> set->row_bits] << set->row_bits |
                             vh_place_row(set, bucket->place));
    }
    copy->indexed = copy->count == 0;
    return copy;
}

static size_t index_growth(const vh_row_set *set, size_t count)
{
    size_t capacity = vh_row_index_fit(&set->index, count);
    return (capacity - MIN(capacity, set->index.capacity)) * sizeof(vh_bucket);
}

size_t vh_row_set_cost(const vh_row_set *set, size_t count)
{
    if (count == 0)
        return 0;
    /* Compaction keeps the dead rows below half, and a write can double them for a moment. */
    size_t most = ((size_t)1 << (32 - set->row_bits)) * set->geometry.capacity / 4;
    if (set->count + count > most)
        return SIZE_MAX;
    return index_growth(set, set->count + count) + (set->tail ? 0 : set->geometry.bytes) +
           count / set->geometry.capacity * holding_bytes(set);
}

static vh_status resize_index(vh_row_set *set, size_t capacity)
{
    size_t old = set->index.capacity;
    if (capacity == old)
        return VH_OK;
    VH_TRY(vh_row_index_resize(&set->index, capacity));
    set->depot->index_bytes += (capacity - old) * sizeof(vh_bucket);
    return VH_OK;
}

void vh_row_set_shrink(vh_row_set *set)
{
    if (set->indexed && set->index.capacity > 0 &&
        resize_index(set, vh_row_index_fit(&set->index, set->count)) != VH_OK)
        return; /* The index that it has will do. */
}

static void index_list(vh_row_set *set, uint32_t number, char *list)
{
    const vh_holding *holding = &set->holdings[number];
    const int64_t *ids = vh_segment_ids(list);
    const uint32_t *stamps = vh_segment_stamps(&set->geometry, list);
    for (uint32_t row = 0, count = holding->segment->count; row < count; row++) {
        uint32_t ahead = row + VH_LOOK_UP_IDS;
        if (ahead < count && vh_holding_has(holding, ahead))
            vh_prefetch(vh_row_index_home(&set->index, ids[ahead]));
        if (!vh_holding_has(holding, row))
            continue;
        vh_bucket *bucket = vh_row_index_probe(&set->index, ids[row]);
        set->index.count += !bucket->place;
        *bucket = (vh_bucket){ids[row], number << set->row_bits | row, stamps[row]};
    }
}

static vh_status index_some(vh_row_set *set, uint32_t first, uint32_t end, char *space)
{
    vh_disk_read reads[LISTS_AT_ONCE] = {0};
    size_t count = 0, size = set->geometry.list_bytes;
    for (uint32_t i = first; i < end; i++) {
        const vh_segment *segment = set->holdings[i].segment;
        if (segment && !segment->memory.data)
            reads[count++] = (vh_disk_read){segment->address, size, space + (i - first) * size};
    }
    VH_TRY(vh_depot_read(set->depot, reads, count));
    for (uint32_t i = first; i < end; i++) {
        const vh_segment *segment = set->holdings[i].segment;
        if (!segment)
            continue;
        char *list = segment->memory.data ? segment->memory.data : space + (i - first) * size;
        if (!segment->memory.data)
            VH_TRY(vh_segment_check_list(segment, list));
        index_list(set, i, list);
    }
    return VH_OK;
}

static vh_status build_index(vh_row_set *set, bool is_new)
{
    /* No larger than it ever was, so that a store that is full opens in the same memory. */
    size_t capacity = vh_row_index_least(set->count), bytes = capacity * sizeof(vh_bucket);
    VH_TRY(is_new ? vh_depot_check_room(set->depot, bytes)
                  : vh_depot_check_budget(set->depot, bytes));
    vh_depot_trim(set->depot, bytes);
    VH_TRY(resize_index(set, capacity));
    g_auto(vh_span) space = {0};
    VH_TRY(vh_span_new(MIN(set->holding_end, LISTS_AT_ONCE) * set->geometry.list_bytes, &space));
    for (uint32_t i = 1; i < set->holding_end; i += LISTS_AT_ONCE)
        VH_TRY(index_some(set, i, MIN(i + LISTS_AT_ONCE, set->holding_end), space.data));
    if (set->index.count != set->count)
        return vh_fail(VH_CORRUPT, "the data file is damaged: an id has two rows");
    return VH_OK;
}

vh_status vh_row_set_index(vh_row_set *set, bool is_new)
{
    if (set->indexed)
        return VH_OK;
    vh_status status = build_index(set, is_new);
    set->indexed = status == VH_OK;
    if (!set->indexed)
        drop_index(set);
    return status;
}

/* A row that is wanted whole is about to move, which clears its bit. */
static inline void prefetch_row(const vh_row_set *set, uint32_t place, size_t bytes)
{
    const char *row = vh_row_set_peek(set, place);
    if (bytes > set->geometry.row_bytes)
        vh_prefetch(vh_place_holding(set, place)->bits + vh_place_row(set, place) / 64);
    bytes = MIN(MIN(bytes, set->geometry.row_bytes), PREFETCHED_ROW_BYTES);
    if (row)
        vh_prefetch_range(row, bytes + (uintptr_t)row % VH_CACHE_LINE);
}

size_t vh_row_set_look_up(const vh_row_set *set, const int64_t *ids, size_t count, size_t row_bytes,
                          vh_bucket *out[VH_LOOK_UP_IDS])
{
    size_t taken = MIN(count, VH_LOOK_UP_IDS);
    if (set->index.capacity == 0) {
        memset(out, 0, taken * sizeof(void *));
        return taken;
    }
    for (size_t i = 0; i < taken; i++) {
        if (i + VH_LOOK_UP_IDS < count) {
            const char *home = (char *)vh_row_index_home(&set->index, ids[i + VH_LOOK_UP_IDS]);
            vh_prefetch(home);
            vh_prefetch(home + 48);
        }
        vh_bucket *bucket = vh_row_index_probe(&set->index, ids[i]);
        out[i] = bucket->place ? bucket : NULL;
    }
    /* Apart from the probes, whose branches are often mispredicted, these loads overlap. */
    for (size_t i = 0; row_bytes > 0 && i < taken; i++) {
        if (out[i])
            prefetch_row(set, out[i]->place, row_bytes);
    }
    return taken;
}

static vh_status begin_tail(vh_row_set *set)
{
    vh_segment *segment;
    if (set->held + 2 >= (size_t)1 << (32 - set->row_bits))
        return vh_fail(VH_NO_MEMORY, "a table has no place left for rows");
    VH_TRY(vh_depot_open(set->depot, &set->geometry, &segment));
    if (set->tail && set->holdings[set->tail].live == 0)
        let_go(set, set->tail);
    set->tail = vh_row_set_hold(set, segment, NULL);
    return VH_OK;
}

vh_status vh_row_set_put(vh_row_set *set, vh_bucket *bucket, const char *contents, char **out)
{
    const vh_geometry *geometry = &set->geometry;
    if (!set->tail || set->holdings[set->tail].segment->count == geometry->capacity)
        VH_TRY(begin_tail(set));
    vh_holding *tail = &set->holdings[set->tail];
    char *bytes = tail->segment->memory.data;
    uint32_t row = vh_depot_append(set->depot, tail->segment);
    tail->bits[row / 64] |= (uint64_t)1 << row % 64;
    tail->live++;
    set->count++;
    if (!tail->grown)
        vh_roster_note_growth(set, set->tail);

    vh_segment_ids(bytes)[row] = bucket->id;
    vh_segment_stamps(geometry, bytes)[row] = bucket->stamp;
    *out = bytes + vh_segment_row_offset(geometry, row);
    if (contents)
        memcpy(*out, contents, geometry->row_bytes);
    if (bucket->place)
        retire(set, bucket->place);
    else
        set->index.count++;
    bucket->place = set->tail << set->row_bits | row;
    return VH_OK;
}

vh_status vh_row_set_open(vh_row_set *set, vh_bucket *bucket, uint32_t stamp, char **out)
{
    const vh_segment *segment = vh_place_holding(set, bucket->place)->segment;
    uint32_t row = vh_place_row(set, bucket->place);
    bool restamps = bucket->stamp != stamp;
    *out = segment->memory.data + vh_segment_row_offset(&set->geometry, row);
    if (restamps)
        bucket->stamp = stamp;
    if (row < segment->frozen)
        return vh_row_set_put(set, bucket, *out, out);
    if (restamps)
        vh_segment_stamps(&set->geometry, segment->memory.data)[row] = stamp;
    return VH_OK;
}

vh_status vh_row_set_add(vh_row_set *set, int64_t id, uint32_t stamp, char **out)
{
    if (vh_row_index_is_too_full(&set->index, set->count + 1))
        VH_TRY(resize_index(set, vh_row_index_fit(&set->index, set->count + 1)));
    vh_bucket *bucket = vh_row_index_probe(&set->index, id);
    bucket->id = id;
    bucket->stamp = stamp;
    return vh_row_set_put(set, bucket, NULL, out);
}

void vh_row_set_remove(vh_row_set *set, vh_bucket *bucket)
{
    retire(set, bucket->place);
    vh_row_index_remove(&set->index, bucket);
}
