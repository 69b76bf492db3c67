#include "paramserver/storage/ledger.h"

#include <string.h>

#define LINE_BYTES ((size_t)64)
#define LINE_WORDS ((VH_CHUNK_BYTES / LINE_BYTES + 63) / 64)
#define SMALLEST_PATCHED_VALUE ((size_t)16 << 10)
#define RECORD_OVERHEAD 64
#define COMPACTION_SPEEDUP 4

/* A patch is this, then its bytes. The low bits hold its size, and the rest its first line. */
typedef uint64_t patch_header;
#define PATCH_SIZE_BITS 20

typedef struct {
    uint64_t serial; /* Of its record; 0 if there is none, which stands for zeros. */
    uint64_t *lines; /* A bit for each changed line. */
    uint32_t changed_lines;
    bool changed, rewrite;
    bool patched; /* A segment holds newer bytes than its record. */
} chunk_state;

struct vh_ledger {
    uint64_t record_number;
    size_t value_bytes, chunk_count;
    size_t changed_count, patched_count;
    size_t segment_bytes;

    /* While compacting: segments before this serial go once the cursor has passed every chunk. */
    uint64_t doomed_before;
    size_t doomed_bytes, cursor;

    uint32_t *changed; /* Indices of chunks. It follows `chunks` in the same allocation. */
    chunk_state chunks[];
};

/* The segments that one commit adds to one part. */
typedef struct {
    vh_ledger *ledger;
    vh_commit *commit;
    vh_span open;
    uint64_t count;
} segment_writer;

vh_ledger *vh_ledger_new(uint64_t record_number, const vh_value *value)
{
    size_t count = value->chunk_count;
    vh_ledger *ledger =
        g_malloc0(sizeof *ledger + count * (sizeof(chunk_state) + sizeof(uint32_t)));
    ledger->record_number = record_number;
    ledger->value_bytes = value->bytes;
    ledger->chunk_count = count;
    ledger->changed = (uint32_t *)&ledger->chunks[count];
    return ledger;
}

void vh_ledger_free(vh_ledger *ledger)
{
    for (size_t i = 0; ledger && i < ledger->changed_count; i++)
        g_free(ledger->chunks[ledger->changed[i]].lines);
    g_free(ledger);
}

static chunk_state *mark_changed(vh_ledger *ledger, size_t index)
{
    chunk_state *chunk = &ledger->chunks[index];
    if (!chunk->changed)
        ledger->changed[ledger->changed_count++] = (uint32_t)index;
    chunk->changed = true;
    return chunk;
}

static void set_patched(vh_ledger *ledger, chunk_state *chunk, bool patched)
{
    ledger->patched_count += (size_t)patched - chunk->patched;
    chunk->patched = patched;
}

void vh_ledger_touch(vh_ledger *ledger, size_t offset, size_t size)
{
    chunk_state *chunk = mark_changed(ledger, offset / VH_CHUNK_BYTES);
    size_t within = offset % VH_CHUNK_BYTES;
    size_t chunk_bytes = MIN(VH_CHUNK_BYTES, ledger->value_bytes - (offset - within));
    chunk->rewrite |= ledger->value_bytes < SMALLEST_PATCHED_VALUE ||
                      chunk->changed_lines * LINE_BYTES + size > chunk_bytes / 2;
    if (chunk->rewrite)
        return;
    if (!chunk->lines)
        chunk->lines = g_new0(uint64_t, LINE_WORDS);
    for (size_t line = within / LINE_BYTES; line * LINE_BYTES < within + size; line++) {
        uint64_t bit = (uint64_t)1 << (line % 64);
        chunk->changed_lines += !(chunk->lines[line / 64] & bit);
        chunk->lines[line / 64] |= bit;
    }
}

static vh_record_key segment_key(const vh_ledger *ledger, uint64_t serial, uint64_t index)
{
    return VH_RECORD_KEY(VH_TABLE_PART, ledger->record_number, VH_PART_SEGMENT, serial, index);
}

static void close_segment(segment_writer *w)
{
    if (!w->open.owner)
        return;
    w->ledger->segment_bytes += w->open.size + RECORD_OVERHEAD;
    vh_commit_put_bulk(w->commit, segment_key(w->ledger, w->commit->serial, w->count++), w->open);
    w->open = (vh_span){0};
}

/* Patches are split to fill segments, so that records keep one size and the file does not fray. */
static vh_status add_patch(segment_writer *w, const vh_value *value, size_t offset, size_t size)
{
    while (size > 0) {
        if (w->open.size + sizeof(patch_header) + LINE_BYTES > VH_CHUNK_BYTES)
            close_segment(w);
        if (!w->open.owner) {
            VH_TRY(vh_span_new(VH_CHUNK_BYTES, &w->open));
            w->open.size = 0;
        }
        size_t room = VH_CHUNK_BYTES - w->open.size - sizeof(patch_header);
        size_t run = MIN(size, room - room % LINE_BYTES);
        patch_header header = (offset / LINE_BYTES) << PATCH_SIZE_BITS | run;
        memcpy(w->open.data + w->open.size, &header, sizeof header);
        memcpy(w->open.data + w->open.size + sizeof header, vh_value_at(value, offset), run);
        w->open.size += sizeof header + run;
        offset += run;
        size -= run;
    }
    return VH_OK;
}

static vh_status patch_chunk(segment_writer *w, const vh_value *value, size_t index)
{
    chunk_state *chunk = &w->ledger->chunks[index];
    for (size_t word = 0; word < LINE_WORDS; word++) {
        for (uint64_t bits = chunk->lines[word]; bits;) {
            uint64_t rest = bits & (bits + (bits & -bits)); /* Without the lowest run of ones. */
            size_t offset =
                index * VH_CHUNK_BYTES + (64 * word + __builtin_ctzll(bits)) * LINE_BYTES;
            size_t size = __builtin_popcountll(bits ^ rest) * LINE_BYTES;
            VH_TRY(add_patch(w, value, offset, vh_value_run(value, offset, size)));
            bits = rest;
        }
    }
    set_patched(w->ledger, chunk, true);
    return VH_OK;
}

static void rewrite_chunk(vh_ledger *ledger, vh_value *value, size_t index, vh_commit *commit)
{
    chunk_state *chunk = &ledger->chunks[index];
    size_t offset = index * VH_CHUNK_BYTES;
    vh_record_key key =
        VH_RECORD_KEY(VH_TABLE_PART, ledger->record_number, VH_PART_CHUNK, index, chunk->serial);
    if (chunk->serial)
        vh_commit_delete(commit, key);
    key.fields[3] = chunk->serial = commit->serial;
    vh_commit_put_bulk(commit, key,
                       vh_value_share(value, offset, vh_value_run(value, offset, VH_CHUNK_BYTES)));
    set_patched(ledger, chunk, false);
}

/* Rewrites several times what this commit patches, so that compaction outruns the writers. */
static void plan_compaction(vh_ledger *ledger, uint64_t serial)
{
    if (!ledger->doomed_before && ledger->segment_bytes > ledger->value_bytes) {
        ledger->doomed_before = serial;
        ledger->doomed_bytes = ledger->segment_bytes;
        ledger->cursor = 0;
    }
    if (!ledger->doomed_before)
        return;
    size_t lines = 0;
    for (size_t i = 0; i < ledger->changed_count; i++)
        lines += ledger->chunks[ledger->changed[i]].changed_lines;
    size_t budget = 1 + COMPACTION_SPEEDUP * lines * LINE_BYTES / VH_CHUNK_BYTES;
    for (; budget > 0 && ledger->cursor < ledger->chunk_count; ledger->cursor++) {
        if (ledger->chunks[ledger->cursor].patched) {
            mark_changed(ledger, ledger->cursor)->rewrite = true;
            budget--;
        }
    }
}

static void delete_dead_segments(vh_ledger *ledger, vh_commit *commit)
{
    if (ledger->segment_bytes > 0 && ledger->patched_count == 0) {
        ledger->doomed_before = commit->serial;
        ledger->doomed_bytes = ledger->segment_bytes;
    } else if (!ledger->doomed_before || ledger->cursor < ledger->chunk_count) {
        return;
    }
    vh_commit_delete_range(commit, segment_key(ledger, 0, 0),
                           segment_key(ledger, ledger->doomed_before, 0));
    ledger->segment_bytes -= ledger->doomed_bytes;
    ledger->doomed_before = 0;
}

/* A small last segment gives its large buffer back, since a commit may hold thousands. */
static vh_status trim_segment(segment_writer *w)
{
    if (w->open.size == 0 || w->open.size > VH_CHUNK_BYTES / 4)
        return VH_OK;
    vh_span trimmed;
    VH_TRY(vh_span_new(w->open.size, &trimmed));
    memcpy(trimmed.data, w->open.data, trimmed.size);
    vh_span_clear(&w->open);
    w->open = trimmed;
    return VH_OK;
}

vh_status vh_ledger_commit(vh_ledger *ledger, vh_value *value, vh_commit *commit)
{
    plan_compaction(ledger, commit->serial);
    segment_writer segments = {ledger, commit};
    for (size_t i = 0; i < ledger->changed_count; i++) {
        size_t index = ledger->changed[i];
        chunk_state *chunk = &ledger->chunks[index];
        if (chunk->rewrite)
            rewrite_chunk(ledger, value, index, commit);
        else
            VH_TRY(patch_chunk(&segments, value, index));
        g_free(chunk->lines);
        *chunk = (chunk_state){.serial = chunk->serial, .patched = chunk->patched};
    }
    ledger->changed_count = 0;
    vh_status status = trim_segment(&segments);
    close_segment(&segments);
    delete_dead_segments(ledger, commit);
    return status;
}

uint64_t vh_ledger_serial(const vh_record_key *key)
{
    return key->fields[key->fields[1] == VH_PART_CHUNK ? 3 : 2];
}

static vh_status load_chunk(vh_ledger *ledger, vh_value *value, const vh_record_key *key,
                            const char *data, size_t size)
{
    size_t index = key->fields[2], offset = index * VH_CHUNK_BYTES;
    if (index >= value->chunk_count || size != vh_value_run(value, offset, VH_CHUNK_BYTES))
        return vh_fail(VH_CORRUPT, "a stored chunk does not fit");
    char *chunk;
    VH_TRY(vh_value_open(value, offset, true, &chunk));
    memcpy(chunk, data, size);
    ledger->chunks[index].serial = vh_ledger_serial(key);
    return VH_OK;
}

static vh_status load_segment(vh_ledger *ledger, vh_value *value, uint64_t serial, const char *data,
                              size_t size)
{
    ledger->segment_bytes += size + RECORD_OVERHEAD;
    for (const char *end = data + size; end - data > (ptrdiff_t)sizeof(patch_header);) {
        patch_header header;
        memcpy(&header, data, sizeof header);
        data += sizeof header;
        size_t offset = (header >> PATCH_SIZE_BITS) * LINE_BYTES;
        size_t run = header % (1 << PATCH_SIZE_BITS);
        if (offset >= value->bytes || run > vh_value_run(value, offset, end - data))
            return vh_fail(VH_CORRUPT, "a stored patch does not fit");
        chunk_state *chunk = &ledger->chunks[offset / VH_CHUNK_BYTES];
        if (serial > chunk->serial) {
            char *target;
            VH_TRY(vh_value_open(value, offset, false, &target));
            memcpy(target, data, run);
            set_patched(ledger, chunk, true);
        }
        data += run;
    }
    return VH_OK;
}

vh_status vh_ledger_load(vh_ledger *ledger, vh_value *value, const vh_record_key *key,
                         const char *data, size_t size)
{
    if (key->fields[1] == VH_PART_CHUNK)
        return load_chunk(ledger, value, key, data, size);
    return load_segment(ledger, value, vh_ledger_serial(key), data, size);
}
