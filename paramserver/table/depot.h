/*
 * A shard's segments, whichever tables hold them: which are in memory, which the next commit stores
 * or deletes, and the budget that they share with indexes and variables.
 *
 * A row that changes moves to its table's newest segment, unless it is there and not yet frozen. So
 * the newest segments hold the hot rows, and the oldest are the ones to leave memory.
 */
#pragma once

#include "paramserver/storage/disk.h"
#include "paramserver/table/segment.h"

typedef struct vh_depot {
    vh_disk disk;
    size_t budget;
    const size_t *variable_bytes; /**< What else counts toward the budget. */
    uint64_t *counter;            /**< The last record number. */

    size_t index_bytes;    /**< Indexes and the like, which must stay in memory. */
    size_t open_bytes;     /**< Segments that are not full, which must too. */
    size_t unstored_bytes; /**< Full ones that wait for the disk. */
    size_t cached_bytes;   /**< Those both on disk and in memory, */
    size_t cold_bytes;     /**< and only on disk. */
    uint64_t read_bytes;   /**< From the disk, since the start. */

    GQueue changed, writing, cached; /**< Of segments. */
    GArray *deleted;                 /**< The keys of stored segments that have gone. */
    size_t opened;                   /**< Segments begun since compaction last had its turn. */
    GHashTable *changed_sets, *untidy_sets;
    GHashTable *found; /**< While loading: what the disk has, by number. */
} vh_depot;

vh_depot *vh_depot_new(vh_disk disk, size_t budget, const size_t *variable_bytes,
                       uint64_t *counter);

/** Its segments must be freed first. */
void vh_depot_free(vh_depot *depot);

/** How much more the budget can give to what must stay in memory. */
size_t vh_depot_room(const vh_depot *depot);

/** @retval VH_LIMIT It cannot give `bytes`; the message says what to do. */
VH_NODISCARD vh_status vh_depot_check_room(const vh_depot *depot, size_t bytes);

/** Likewise, but with nothing kept back for writes. */
VH_NODISCARD vh_status vh_depot_check_budget(const vh_depot *depot, size_t bytes);

/** Likewise for rows that one write changes, which stay in memory until they are on disk. */
VH_NODISCARD vh_status vh_depot_check_burst(const vh_depot *depot, size_t bytes);

/** Drops cached segments until `bytes` more would fit. No one may hold a pointer to a row. */
void vh_depot_trim(vh_depot *depot, size_t bytes);

/** What waits for the disk, as a share of what may. From 1 on, writes should wait too. */
double vh_depot_backlog(const vh_depot *depot);

/** A new, empty segment with one owner. */
VH_NODISCARD vh_status vh_depot_open(vh_depot *depot, const vh_geometry *geometry,
                                     vh_segment **out);

/** Counts one more row of a segment that is not full, and gives its number there. */
uint32_t vh_depot_append(vh_depot *depot, vh_segment *segment);

/** Drops an owner. After the last, the next commit deletes the segment. */
void vh_depot_release(vh_depot *depot, vh_segment *segment);

VH_NODISCARD vh_status vh_depot_read(vh_depot *depot, const vh_disk_read *reads, size_t count);

/** A count on the segment's list and perhaps its rows. If they are read, only the list is checked.
 */
VH_NODISCARD vh_status vh_depot_borrow(vh_depot *depot, const vh_segment *segment, bool with_rows,
                                       vh_span *out);

/** Brings a cold segment back whole, if it is sound and there is memory for all of them. */
void vh_depot_try_to_warm(vh_depot *depot, vh_segment *segment);

/** Adds the new rows and the deletions to `commit`. */
VH_NODISCARD vh_status vh_depot_collect(vh_depot *depot, vh_commit *commit);

/** That commit is on disk. */
void vh_depot_committed(vh_depot *depot);

/** Takes a stored segment, of which only the key counts, or a piece of one. */
void vh_depot_load(vh_depot *depot, const vh_record_key *key, const char *data, size_t size);

/** After all are loaded: adds an owner to the segment `number`. */
VH_NODISCARD vh_status vh_depot_claim(vh_depot *depot, uint64_t number, const vh_geometry *geometry,
                                      vh_segment **out);

/** Has `commit` delete what no one has claimed. */
void vh_depot_end_loading(vh_depot *depot, vh_commit *commit);
