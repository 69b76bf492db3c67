#include "paramserver/table/index.h"

#include <glib.h>
#include <sys/mman.h>

#define PAGE_BUCKETS (4096 / sizeof(vh_bucket))
#define HUGE_PAGE_BUCKETS (512 * PAGE_BUCKETS)

/* Small indexes double. Large ones stay between 64% and 80% full while they grow. */
size_t vh_row_index_fit(const vh_row_index *index, size_t count)
{
    bool too_empty = index->capacity > 16 * PAGE_BUCKETS && count * 5 < index->capacity;
    if (!vh_row_index_is_too_full(index, count) && !too_empty)
        return index->capacity;
    size_t wanted = count < 4 * HUGE_PAGE_BUCKETS ? count * 5 / 2 : count * 25 / 16;
    size_t unit = wanted < 4 * HUGE_PAGE_BUCKETS ? PAGE_BUCKETS : HUGE_PAGE_BUCKETS;
    return (wanted / unit + 1) * unit;
}

size_t vh_row_index_least(size_t count)
{
    return ((count * 5 + 3) / 4 + PAGE_BUCKETS - 1) / PAGE_BUCKETS * PAGE_BUCKETS;
}

vh_status vh_row_index_resize(vh_row_index *index, size_t capacity)
{
    size_t bytes = capacity * sizeof(vh_bucket);
    vh_row_index resized = {
        mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), capacity,
        index->count};
    if (resized.buckets == MAP_FAILED)
        return vh_fail(VH_NO_MEMORY, "out of memory for an index of %zu bytes", bytes);
    madvise(resized.buckets, bytes, MADV_HUGEPAGE);
    for (size_t first = 0; first < index->capacity; first += 4 * HUGE_PAGE_BUCKETS) {
        vh_bucket *old = index->buckets + first;
        size_t count = MIN(index->capacity - first, 4 * HUGE_PAGE_BUCKETS);
        for (size_t i = 0; i < count; i++) {
            if (old[i].place)
                *vh_row_index_probe(&resized, old[i].id) = old[i];
        }
        munmap(old, count * sizeof *old);
    }
    *index = resized;
    return VH_OK;
}

void vh_row_index_clear(vh_row_index *index)
{
    if (index->buckets)
        munmap(index->buckets, index->capacity * sizeof(vh_bucket));
    *index = (vh_row_index){0};
}

void vh_row_index_remove(vh_row_index *index, vh_bucket *bucket)
{
    vh_bucket *hole = bucket;
    for (;;) {
        if (++bucket == index->buckets + index->capacity)
            bucket = index->buckets;
        if (!bucket->place)
            break;
        /* It moves back unless its home lies after the hole, going round the end if need be. */
        const vh_bucket *home = vh_row_index_home(index, bucket->id);
        if (hole < bucket ? home <= hole || home > bucket : home <= hole && home > bucket) {
            *hole = *bucket;
            hole = bucket;
        }
    }
    *hole = (vh_bucket){0};
    index->count--;
}
