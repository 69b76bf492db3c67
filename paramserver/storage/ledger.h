/*
 * What the disk holds of one part's value, and what has changed since.
 *
 * A chunk that changed much is written anew. Scattered changes, such as rows, go packed into patch
 * segments, so that a commit costs what was written and not what surrounds it. When the segments
 * outgrow the value, the commits that follow rewrite the patched chunks, a few each, and then
 * delete the segments.
 */
#pragma once

#include "paramserver/storage/commit.h"
#include "paramserver/value.h"

/** The second field of a part's keys. The first is its record number. */
enum {
    VH_PART_HEAD,
    VH_PART_CHUNK,   /**< Then the chunk's index and the commit's serial. */
    VH_PART_SEGMENT, /**< Then the commit's serial and the segment's index in it. */
};

typedef struct vh_ledger vh_ledger;

vh_ledger *vh_ledger_new(uint64_t record_number, const vh_value *value);
void vh_ledger_free(vh_ledger *ledger);

/** Notes that `size` bytes from `offset`, all in one chunk, have changed. */
void vh_ledger_touch(vh_ledger *ledger, size_t offset, size_t size);

/** Adds the changes to `commit`. */
VH_NODISCARD vh_status vh_ledger_commit(vh_ledger *ledger, vh_value *value, vh_commit *commit);

/** The serial of the commit that wrote a chunk or segment. */
uint64_t vh_ledger_serial(const vh_record_key *key);

/** Applies a stored chunk or segment to `value`. They must come in key order. */
VH_NODISCARD vh_status vh_ledger_load(vh_ledger *ledger, vh_value *value, const vh_record_key *key,
                                      const char *data, size_t size);
