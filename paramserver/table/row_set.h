/*
 * Rows of one size, keyed by id: some segments, a bit for each of their rows that says whether it
 * is live here, and an index of those. A copy shares the segments, and has only bits of its own
 * until someone looks up an id in it.
 */
#pragma once

#include "paramserver/table/depot.h"
#include "paramserver/table/index.h"

/** A set's hold on one segment. A row's place is its hold's number, then its own in the segment. */
typedef struct vh_holding {
    vh_segment *segment; /**< NULL if this one is free. */
    uint64_t *bits;
    uint32_t live;
    bool grown; /**< Since the roster last described it. */
} vh_holding;

/** What the disk knows of which rows are live. See roster.h. */
typedef struct vh_roster {
    uint64_t key[2]; /**< The record number, or 0 if the set is not stored; and which set it is. */
    uint64_t records;
    size_t bytes;
    GArray *words; /**< Deaths since the last commit or, while loading, all that is stored. */
    GArray *grown; /**< The numbers of holdings. */
    bool outdated; /**< It is to be written anew. */
} vh_roster;

typedef struct vh_row_set {
    vh_depot *depot;
    vh_geometry geometry;
    unsigned row_bits; /**< Of a place. */
    size_t bit_words;  /**< Of a holding. */

    vh_holding *holdings; /**< Number 0 is never used. */
    uint32_t holding_end, held;
    GArray *free_holdings;
    uint32_t tail; /**< Where rows are added; 0 if nowhere yet. */
    uint32_t hand; /**< Where compaction looks next. */

    size_t count;
    vh_row_index index;
    bool indexed, changed;
    vh_roster roster;
} vh_row_set;

vh_row_set *vh_row_set_new(vh_depot *depot, const vh_geometry *geometry);

/** Frees the memory, and lets go of the segments. Accepts NULL. */
void vh_row_set_free(vh_row_set *set);

/** The rows as they are now, but for those unused for more than `lifetime` at the time `clock`. */
vh_row_set *vh_row_set_copy(vh_row_set *set, uint32_t clock, int32_t lifetime);

/**
 * Builds the index from the segments' lists, unless there is one. Look-ups need it. If it is not
 * `is_new`, but was there before a restart, it may take the last of the budget.
 */
VH_NODISCARD vh_status vh_row_set_index(vh_row_set *set, bool is_new);

/** The memory that `count` more rows would take for good. SIZE_MAX if there is no place for them.
 */
size_t vh_row_set_cost(const vh_row_set *set, size_t count);

/** NULL if the id has no row. */
static inline vh_bucket *vh_row_set_find(const vh_row_set *set, int64_t id)
{
    vh_bucket *bucket = set->index.count ? vh_row_index_probe(&set->index, id) : NULL;
    return bucket && bucket->place ? bucket : NULL;
}

/** Shrinks an index that is mostly empty. Buckets move. */
void vh_row_set_shrink(vh_row_set *set);

/** The most ids in one vh_row_set_look_up(). */
#define VH_LOOK_UP_IDS 32

/**
 * Finds the buckets, or NULL, of the first ids of `count`, and gives how many that is. It starts to
 * load the buckets of the next ones and up to `row_bytes` of the rows of these.
 */
size_t vh_row_set_look_up(const vh_row_set *set, const int64_t *ids, size_t count, size_t row_bytes,
                          vh_bucket *out[VH_LOOK_UP_IDS]);

static inline bool vh_bucket_has_expired(const vh_bucket *bucket, uint32_t clock, int32_t lifetime)
{
    return (int32_t)(clock - bucket->stamp) > lifetime;
}

static inline vh_holding *vh_place_holding(const vh_row_set *set, uint32_t place)
{
    return &set->holdings[place >> set->row_bits];
}

static inline uint32_t vh_place_row(const vh_row_set *set, uint32_t place)
{
    return place & ((1U << set->row_bits) - 1);
}

/** NULL if the row is only on disk. */
static inline char *vh_row_set_peek(const vh_row_set *set, uint32_t place)
{
    char *bytes = vh_place_holding(set, place)->segment->memory.data;
    return bytes ? bytes + vh_segment_row_offset(&set->geometry, vh_place_row(set, place)) : NULL;
}

static inline bool vh_holding_has(const vh_holding *holding, uint32_t row)
{
    return holding->bits[row / 64] >> row % 64 & 1;
}

/**
 * Moves the bucket's row to the tail, where it can be written, with `contents` unless that is NULL.
 * The bucket may be an empty one, with its id set, from vh_row_index_probe().
 */
VH_NODISCARD vh_status vh_row_set_put(vh_row_set *set, vh_bucket *bucket, const char *contents,
                                      char **out);

/** Makes a row that is in memory writable, and gives it the stamp. */
VH_NODISCARD vh_status vh_row_set_open(vh_row_set *set, vh_bucket *bucket, uint32_t stamp,
                                       char **out);

/** Gives `id` a new row to fill, in place of any that it has. Buckets may move. */
VH_NODISCARD vh_status vh_row_set_add(vh_row_set *set, int64_t id, uint32_t stamp, char **out);

/** Other buckets may move, as in vh_row_index_remove(). */
void vh_row_set_remove(vh_row_set *set, vh_bucket *bucket);

/** The live rows that a segment has on average, at the least, once compaction has caught up. */
static inline uint32_t vh_row_set_tidy_rows(const vh_row_set *set)
{
    return (set->geometry.capacity * 4 + 6) / 7;
}

bool vh_row_set_is_untidy(const vh_row_set *set);

/** For loading and copying: holds `segment`, whose owner it becomes, with `bits` or none. */
uint32_t vh_row_set_hold(vh_row_set *set, vh_segment *segment, const uint64_t *bits);
