#include "paramserver/storage/trail.h"

#include <string.h>

#include "common/payload.h"

#define RECORD_OVERHEAD 64
#define SMALLEST_BUFFER ((size_t)2048)

/* A commit rewrites this many times what it adds, so that compaction outruns the writers. */
#define COMPACTION_SPEEDUP 4

struct vh_trail {
    uint64_t owner;
    vh_segment_kind kind;
    size_t limit;

    GArray *closed; /* Of vh_span: the next commit's segments, but for `open`. */
    vh_span open;
    size_t open_capacity, pending_bytes;

    GArray *serials; /* Of the commits that have stored segments. */
    size_t stored_bytes;

    /* While compacting: segments before this serial go once the cursor has passed every chunk. */
    uint64_t doomed_before;
    size_t doomed_bytes, cursor;

    size_t chunk_count, covered_count;
    bool covered[];
};

vh_trail *vh_trail_new(uint64_t owner, vh_segment_kind kind, size_t chunk_count, size_t limit)
{
    vh_trail *trail = g_malloc0(sizeof *trail + chunk_count * sizeof(bool));
    trail->owner = owner;
    trail->kind = kind;
    trail->limit = limit;
    trail->chunk_count = chunk_count;
    trail->closed = g_array_new(FALSE, FALSE, sizeof(vh_span));
    g_array_set_clear_func(trail->closed, (GDestroyNotify)vh_span_clear);
    trail->serials = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    return trail;
}

void vh_trail_free(vh_trail *trail)
{
    if (!trail)
        return;
    vh_span_clear(&trail->open);
    g_array_unref(trail->closed);
    g_array_unref(trail->serials);
    g_free(trail);
}

static void close_segment(vh_trail *trail)
{
    if (trail->open.owner)
        g_array_append_val(trail->closed, trail->open);
    trail->open = (vh_span){0};
    trail->open_capacity = 0;
}

size_t vh_trail_room(vh_trail *trail, size_t least)
{
    if (VH_CHUNK_BYTES - trail->open.size < least)
        close_segment(trail);
    return VH_CHUNK_BYTES - trail->open.size;
}

/* A first segment grows by doubling, since a commit may hold thousands of small ones. */
static vh_status reserve(vh_trail *trail, size_t more)
{
    size_t needed = trail->open.size + more;
    if (trail->open.data && needed <= trail->open_capacity)
        return VH_OK;
    size_t capacity = CLAMP(2 * (trail->pending_bytes + more), SMALLEST_BUFFER, VH_CHUNK_BYTES);
    vh_span larger;
    VH_TRY(vh_span_new(capacity, &larger));
    larger.size = trail->open.size;
    if (trail->open.data)
        memcpy(larger.data, trail->open.data, larger.size);
    vh_span_clear(&trail->open);
    trail->open = larger;
    trail->open_capacity = capacity;
    return VH_OK;
}

vh_status vh_trail_append(vh_trail *trail, const void *data, size_t size)
{
    for (size_t done = 0, run; done < size; done += run) {
        size_t room = vh_trail_room(trail, 1);
        run = MIN(size - done, room);
        VH_TRY(reserve(trail, run));
        memcpy(trail->open.data + trail->open.size, (const char *)data + done, run);
        trail->open.size += run;
        trail->pending_bytes += run;
    }
    return VH_OK;
}

size_t vh_trail_pending(const vh_trail *trail)
{
    return trail->pending_bytes;
}

void vh_trail_discard_pending(vh_trail *trail)
{
    close_segment(trail);
    g_array_set_size(trail->closed, 0);
    trail->pending_bytes = 0;
}

bool vh_trail_covers(const vh_trail *trail, size_t chunk)
{
    return trail->covered[chunk];
}

void vh_trail_set_covered(vh_trail *trail, size_t chunk, bool covered)
{
    trail->covered_count += (size_t)covered - trail->covered[chunk];
    trail->covered[chunk] = covered;
}

static void doom_stored(vh_trail *trail, uint64_t serial)
{
    trail->doomed_before = serial;
    trail->doomed_bytes = trail->stored_bytes;
    trail->cursor = 0;
}

void vh_trail_compact(vh_trail *trail, uint64_t serial, size_t bytes,
                      void (*rewrite)(void *, size_t), void *context)
{
    if (!trail->doomed_before && trail->stored_bytes > trail->limit)
        doom_stored(trail, serial);
    if (!trail->doomed_before)
        return;
    size_t budget = 1 + COMPACTION_SPEEDUP * bytes / (trail->limit / trail->chunk_count);
    for (; budget > 0 && trail->cursor < trail->chunk_count; trail->cursor++) {
        if (trail->covered[trail->cursor]) {
            rewrite(context, trail->cursor);
            budget--;
        }
    }
}

static void delete_doomed(vh_trail *trail, vh_commit *commit)
{
    guint count = 0;
    for (; count < trail->serials->len; count++) {
        uint64_t serial = g_array_index(trail->serials, uint64_t, count);
        if (serial >= trail->doomed_before)
            break;
        vh_commit_delete(commit,
                         VH_RECORD_KEY(VH_TABLE_SEGMENT, serial, trail->owner, trail->kind));
    }
    g_array_remove_range(trail->serials, 0, count);
    trail->stored_bytes -= trail->doomed_bytes;
    trail->doomed_before = 0;
}

void vh_trail_erase(vh_trail *trail, vh_commit *commit)
{
    doom_stored(trail, UINT64_MAX);
    delete_doomed(trail, commit);
}

void vh_trail_commit(vh_trail *trail, vh_commit *commit)
{
    close_segment(trail);
    for (guint i = 0; trail->covered_count > 0 && i < trail->closed->len; i++) {
        const vh_span *segment = &g_array_index(trail->closed, vh_span, i);
        vh_commit_put_bulk(
            commit, VH_RECORD_KEY(VH_TABLE_SEGMENT, commit->serial, trail->owner, trail->kind, i),
            vh_span_share(segment, 0, segment->size));
        vh_trail_note_stored(trail, commit->serial, segment->size);
    }
    vh_trail_discard_pending(trail);
    if (trail->covered_count == 0)
        vh_trail_erase(trail, commit);
    else if (trail->doomed_before && trail->cursor == trail->chunk_count)
        delete_doomed(trail, commit);
}

bool vh_trail_is_empty(const vh_trail *trail)
{
    return trail->serials->len == 0;
}

void vh_trail_note_stored(vh_trail *trail, uint64_t serial, size_t size)
{
    GArray *serials = trail->serials;
    if (serials->len == 0 || g_array_index(serials, uint64_t, serials->len - 1) != serial)
        g_array_append_val(serials, serial);
    trail->stored_bytes += size + RECORD_OVERHEAD;
}
