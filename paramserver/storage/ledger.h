/*
 * What the disk holds of one part's value, and what has changed since.
 *
 * A chunk that changed much is written anew. Scattered changes, such as rows, go packed into a
 * trail of patches, so that a commit costs what was written and not what surrounds it.
 */
#pragma once

#include "paramserver/storage/trail.h"
#include "paramserver/value.h"

/** The second field of a part's keys. The first is its record number. */
enum {
    VH_PART_HEAD,
    VH_PART_CHUNK, /**< Then the chunk's index and the commit's serial. */
};

typedef struct vh_ledger vh_ledger;

/** What has changed since the last commit. */
typedef struct vh_ledger_changes {
    size_t touches;
    size_t patch_bytes, rewritten_bytes; /**< What storing it would take. */
    size_t chunk_count;
    uint32_t *chunks; /**< The indices of those that changed. */
} vh_ledger_changes;

vh_ledger *vh_ledger_new(uint64_t record_number, const vh_value *value);
void vh_ledger_free(vh_ledger *ledger);

/** Notes that `size` bytes from `offset`, all in one chunk, have changed. */
void vh_ledger_touch(vh_ledger *ledger, size_t offset, size_t size);

/** Starts to load what touching `offset` will need. */
void vh_ledger_prefetch(const vh_ledger *ledger, size_t offset);

const vh_ledger_changes *vh_ledger_pending(const vh_ledger *ledger);

/** Makes the next commit write a chunk whole, and says whether it will. */
void vh_ledger_rewrite(vh_ledger *ledger, size_t chunk);
bool vh_ledger_will_rewrite(const vh_ledger *ledger, size_t chunk);

/** Picks the chunks that compaction rewrites. Call it once before each vh_ledger_commit(). */
void vh_ledger_plan(vh_ledger *ledger, uint64_t serial);

/** Adds the changes to `commit`; without `patches`, only the chunks that it rewrites. */
VH_NODISCARD vh_status vh_ledger_commit(vh_ledger *ledger, vh_value *value, bool patches,
                                        vh_commit *commit);

bool vh_ledger_has_patches(const vh_ledger *ledger);

/** Deletes its patches. The chunks go with the part's key. */
void vh_ledger_erase(vh_ledger *ledger, vh_commit *commit);

/** The commit that last wrote a chunk whole; 0 if none has. */
uint64_t vh_ledger_chunk_serial(const vh_ledger *ledger, size_t chunk);

/** Apply stored records to `value`. They must come in key order. */
VH_NODISCARD vh_status vh_ledger_load_chunk(vh_ledger *ledger, vh_value *value, size_t index,
                                            uint64_t serial, const char *data, size_t size);
VH_NODISCARD vh_status vh_ledger_load_patches(vh_ledger *ledger, vh_value *value, uint64_t serial,
                                              const char *data, size_t size);
