/* From ids to the places of their rows: open addressing, 16 bytes for each bucket. */
#pragma once

#include <stddef.h>

#include "common/ids.h"
#include "varhold/status.h"

typedef struct vh_bucket {
    int64_t id;
    uint32_t place; /**< 0 if the bucket is empty. */
    uint32_t stamp; /**< The table's clock when the row was last used. */
} vh_bucket;

/** All zeros is an empty one. */
typedef struct vh_row_index {
    vh_bucket *buckets;
    size_t capacity, count;
} vh_row_index;

static inline bool vh_row_index_is_too_full(const vh_row_index *index, size_t count)
{
    return count * 5 > index->capacity * 4;
}

/** The capacity that it needs for `count` ids: what it has, unless that is too little or much. */
size_t vh_row_index_fit(const vh_row_index *index, size_t count);

/** The least that holds `count` ids. */
size_t vh_row_index_least(size_t count);

/** Never holds much more memory than the larger of the two sizes. */
VH_NODISCARD vh_status vh_row_index_resize(vh_row_index *index, size_t capacity);
void vh_row_index_clear(vh_row_index *index);

/** Buckets are in the order of their hashes, so that resizing goes through memory in order. */
static inline vh_bucket *vh_row_index_home(const vh_row_index *index, int64_t id)
{
    return index->buckets + ((vh_mix(id) >> 32) * index->capacity >> 32);
}

/** The bucket of `id`, or the empty one that it would take. The capacity must not be 0. */
static inline vh_bucket *vh_row_index_probe(const vh_row_index *index, int64_t id)
{
    vh_bucket *bucket = vh_row_index_home(index, id);
    while (bucket->place && bucket->id != id) {
        if (++bucket == index->buckets + index->capacity)
            bucket = index->buckets;
    }
    return bucket;
}

/** Later buckets may move back, one of them into this one. */
void vh_row_index_remove(vh_row_index *index, vh_bucket *bucket);
