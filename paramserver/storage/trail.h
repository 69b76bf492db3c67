/*
 * Segments: changes that are stored apart from the chunks that they bring up to date.
 *
 * A trail packs one owner's bytes into records of one size, so that the file does not fray. When
 * they outgrow a limit, the commits that follow rewrite the chunks that they cover, a few each, and
 * then delete the segments.
 */
#pragma once

#include "paramserver/storage/commit.h"

/** A segment's key. Commits come first, since a change may build on any part's earlier ones. */
enum {
    VH_SEGMENT_SERIAL,
    VH_SEGMENT_OWNER, /**< A part's record number. */
    VH_SEGMENT_KIND,
    VH_SEGMENT_INDEX,
};

typedef enum vh_segment_kind {
    VH_SEGMENT_PATCHES,
    VH_SEGMENT_UPDATES,
} vh_segment_kind;

typedef struct vh_trail vh_trail;

vh_trail *vh_trail_new(uint64_t owner, vh_segment_kind kind, size_t chunk_count, size_t limit);
void vh_trail_free(vh_trail *trail);

/** What the segment at hand can still take. If that is under `least`, it begins another. */
size_t vh_trail_room(vh_trail *trail, size_t least);

/** Adds bytes for the next commit. They run on from one segment into the next. */
VH_NODISCARD vh_status vh_trail_append(vh_trail *trail, const void *data, size_t size);
size_t vh_trail_pending(const vh_trail *trail);
void vh_trail_discard_pending(vh_trail *trail);

/** Whether a segment holds newer changes than the chunk's own record. */
bool vh_trail_covers(const vh_trail *trail, size_t chunk);
void vh_trail_set_covered(vh_trail *trail, size_t chunk, bool covered);

/** Calls `rewrite` for each chunk that compaction needs in a commit that adds `bytes`. */
void vh_trail_compact(vh_trail *trail, uint64_t serial, size_t bytes,
                      void (*rewrite)(void *context, size_t chunk), void *context);

/** Adds the pending segments to `commit`, and deletes those that no chunk needs. */
void vh_trail_commit(vh_trail *trail, vh_commit *commit);

/** Deletes every stored segment. */
void vh_trail_erase(vh_trail *trail, vh_commit *commit);

bool vh_trail_is_empty(const vh_trail *trail);

/** Notes a segment that the disk holds. They must come in key order. */
void vh_trail_note_stored(vh_trail *trail, uint64_t serial, size_t size);
