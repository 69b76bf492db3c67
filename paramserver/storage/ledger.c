#include "paramserver/storage/ledger.h"

#include <string.h>

#include "common/prefetch.h"

#define LINE_BYTES ((size_t)64)
#define LINE_WORDS ((VH_CHUNK_BYTES / LINE_BYTES + 63) / 64)
#define SMALLEST_PATCHED_VALUE ((size_t)16 << 10)

/* A patch is this, then its bytes. The low bits hold its size, and the rest its first line. */
typedef uint64_t patch_header;
#define PATCH_SIZE_BITS 20

typedef struct {
    uint64_t serial; /* Of its record; 0 if there is none, which stands for zeros. */

    uint32_t changed_lines;
    bool changed, rewrite;
} chunk_state;

struct vh_ledger {
    uint64_t record_number;
    size_t value_bytes, chunk_count;
    uint64_t *lines;           /* A bit for each changed line, from the first small change on. */
    vh_trail *patches;         /* NULL until there are any. */
    vh_ledger_changes pending; /* Its indices follow `chunks` in the same allocation. */
    chunk_state chunks[];
};

vh_ledger *vh_ledger_new(uint64_t record_number, const vh_value *value)
{
    size_t count = value->chunk_count;
    vh_ledger *ledger =
        g_malloc0(sizeof *ledger + count * (sizeof(chunk_state) + sizeof(uint32_t)));
    ledger->record_number = record_number;
    ledger->value_bytes = value->bytes;
    ledger->chunk_count = count;
    ledger->pending.chunks = (uint32_t *)&ledger->chunks[count];
    return ledger;
}

void vh_ledger_free(vh_ledger *ledger)
{
    if (!ledger)
        return;
    g_free(ledger->lines);
    vh_trail_free(ledger->patches);
    g_free(ledger);
}

static size_t chunk_bytes(const vh_ledger *ledger, size_t index)
{
    return MIN(VH_CHUNK_BYTES, ledger->value_bytes - index * VH_CHUNK_BYTES);
}

static chunk_state *mark_changed(vh_ledger *ledger, size_t index)
{
    chunk_state *chunk = &ledger->chunks[index];
    if (!chunk->changed)
        ledger->pending.chunks[ledger->pending.chunk_count++] = (uint32_t)index;
    chunk->changed = true;
    return chunk;
}

void vh_ledger_rewrite(vh_ledger *ledger, size_t index)
{
    chunk_state *chunk = mark_changed(ledger, index);
    if (chunk->rewrite)
        return;
    chunk->rewrite = true;
    ledger->pending.patch_bytes -= chunk->changed_lines * LINE_BYTES;
    ledger->pending.rewritten_bytes += chunk_bytes(ledger, index);
}

bool vh_ledger_will_rewrite(const vh_ledger *ledger, size_t chunk)
{
    return ledger->chunks[chunk].rewrite;
}

static uint64_t *lines_of(const vh_ledger *ledger, size_t index)
{
    return ledger->lines + index * LINE_WORDS;
}

/* Sets the bits from `first` up to `end`, and counts those that were clear. */
static uint32_t set_lines(uint64_t *lines, size_t first, size_t end)
{
    uint32_t count = 0;
    for (size_t line = first; line < end; line++) {
        count += ~lines[line / 64] >> (line % 64) & 1;
        lines[line / 64] |= (uint64_t)1 << (line % 64);
    }
    return count;
}

void vh_ledger_prefetch(const vh_ledger *ledger, size_t offset)
{
    if (ledger->lines)
        vh_prefetch(lines_of(ledger, offset / VH_CHUNK_BYTES) +
                    offset % VH_CHUNK_BYTES / LINE_BYTES / 64);
}

void vh_ledger_touch(vh_ledger *ledger, size_t offset, size_t size)
{
    size_t index = offset / VH_CHUNK_BYTES, within = offset % VH_CHUNK_BYTES;
    chunk_state *chunk = mark_changed(ledger, index);
    ledger->pending.touches++;
    if (ledger->value_bytes < SMALLEST_PATCHED_VALUE ||
        chunk->changed_lines * LINE_BYTES + size > chunk_bytes(ledger, index) / 2)
        vh_ledger_rewrite(ledger, index);
    if (chunk->rewrite)
        return;
    if (!ledger->lines)
        ledger->lines = g_new0(uint64_t, ledger->chunk_count *LINE_WORDS);
    uint32_t added = set_lines(lines_of(ledger, index), within / LINE_BYTES,
                               (within + size + LINE_BYTES - 1) / LINE_BYTES);
    chunk->changed_lines += added;
    ledger->pending.patch_bytes += added * LINE_BYTES;
}

const vh_ledger_changes *vh_ledger_pending(const vh_ledger *ledger)
{
    return &ledger->pending;
}

uint64_t vh_ledger_chunk_serial(const vh_ledger *ledger, size_t chunk)
{
    return ledger->chunks[chunk].serial;
}

static vh_trail *patches_of(vh_ledger *ledger)
{
    if (!ledger->patches)
        ledger->patches = vh_trail_new(ledger->record_number, VH_SEGMENT_PATCHES,
                                       ledger->chunk_count, ledger->value_bytes);
    return ledger->patches;
}

/* A patch is split at the end of a segment, so that each segment can be read alone. */
static vh_status add_patch(vh_trail *patches, const vh_value *value, size_t offset, size_t size)
{
    for (size_t end = offset + size, run; offset < end; offset += run) {
        size_t room =
            vh_trail_room(patches, sizeof(patch_header) + LINE_BYTES) - sizeof(patch_header);
        run = MIN(end - offset, room - room % LINE_BYTES);
        patch_header header = (offset / LINE_BYTES) << PATCH_SIZE_BITS | run;
        VH_TRY(vh_trail_append(patches, &header, sizeof header));
        VH_TRY(vh_trail_append(patches, vh_value_at(value, offset), run));
    }
    return VH_OK;
}

static vh_status patch_chunk(vh_ledger *ledger, const vh_value *value, size_t index)
{
    const uint64_t *lines = lines_of(ledger, index);
    vh_trail *patches = patches_of(ledger);
    for (size_t word = 0; word < LINE_WORDS; word++) {
        for (uint64_t bits = lines[word]; bits;) {
            uint64_t rest = bits & (bits + (bits & -bits)); /* Without the lowest run of ones. */
            size_t offset =
                index * VH_CHUNK_BYTES + (64 * word + __builtin_ctzll(bits)) * LINE_BYTES;
            size_t size = __builtin_popcountll(bits ^ rest) * LINE_BYTES;
            VH_TRY(add_patch(patches, value, offset, vh_value_run(value, offset, size)));
            bits = rest;
        }
    }
    vh_trail_set_covered(patches, index, true);
    return VH_OK;
}

static void write_chunk(vh_ledger *ledger, vh_value *value, size_t index, vh_commit *commit)
{
    chunk_state *chunk = &ledger->chunks[index];
    vh_record_key key =
        VH_RECORD_KEY(VH_TABLE_PART, ledger->record_number, VH_PART_CHUNK, index, chunk->serial);
    if (chunk->serial)
        vh_commit_delete(commit, key);
    key.fields[3] = chunk->serial = commit->serial;
    vh_commit_put_bulk(commit, key,
                       vh_value_share(value, index * VH_CHUNK_BYTES, chunk_bytes(ledger, index)));
    if (ledger->patches)
        vh_trail_set_covered(ledger->patches, index, false);
}

static void rewrite_for_compaction(void *ledger, size_t chunk)
{
    vh_ledger_rewrite(ledger, chunk);
}

void vh_ledger_plan(vh_ledger *ledger, uint64_t serial)
{
    if (ledger->patches)
        vh_trail_compact(ledger->patches, serial, ledger->pending.patch_bytes,
                         rewrite_for_compaction, ledger);
}

vh_status vh_ledger_commit(vh_ledger *ledger, vh_value *value, bool patches, vh_commit *commit)
{
    for (size_t i = 0; i < ledger->pending.chunk_count; i++) {
        size_t index = ledger->pending.chunks[i];
        chunk_state *chunk = &ledger->chunks[index];
        if (chunk->rewrite)
            write_chunk(ledger, value, index, commit);
        else if (patches)
            VH_TRY(patch_chunk(ledger, value, index));
        if (chunk->changed_lines > 0)
            memset(lines_of(ledger, index), 0, LINE_WORDS * sizeof *ledger->lines);
        *chunk = (chunk_state){chunk->serial};
    }
    ledger->pending = (vh_ledger_changes){.chunks = ledger->pending.chunks};
    if (ledger->patches)
        vh_trail_commit(ledger->patches, commit);
    return VH_OK;
}

bool vh_ledger_has_patches(const vh_ledger *ledger)
{
    return ledger->patches && !vh_trail_is_empty(ledger->patches);
}

void vh_ledger_erase(vh_ledger *ledger, vh_commit *commit)
{
    if (ledger->patches)
        vh_trail_erase(ledger->patches, commit);
}

vh_status vh_ledger_load_chunk(vh_ledger *ledger, vh_value *value, size_t index, uint64_t serial,
                               const char *data, size_t size)
{
    if (index >= ledger->chunk_count || size != chunk_bytes(ledger, index))
        return vh_fail(VH_CORRUPT, "a stored chunk does not fit");
    char *chunk;
    VH_TRY(vh_value_open(value, index * VH_CHUNK_BYTES, true, &chunk));
    memcpy(chunk, data, size);
    ledger->chunks[index].serial = serial;
    return VH_OK;
}

vh_status vh_ledger_load_patches(vh_ledger *ledger, vh_value *value, uint64_t serial,
                                 const char *data, size_t size)
{
    if (value->bytes < SMALLEST_PATCHED_VALUE)
        return vh_fail(VH_CORRUPT, "a stored patch does not fit");
    vh_trail_note_stored(patches_of(ledger), serial, size);
    for (const char *end = data + size; end - data > (ptrdiff_t)sizeof(patch_header);) {
        patch_header header;
        memcpy(&header, data, sizeof header);
        data += sizeof header;
        size_t offset = (header >> PATCH_SIZE_BITS) * LINE_BYTES;
        size_t run = header % (1 << PATCH_SIZE_BITS), index = offset / VH_CHUNK_BYTES;
        if (offset >= value->bytes || run > vh_value_run(value, offset, end - data))
            return vh_fail(VH_CORRUPT, "a stored patch does not fit");
        if (serial > ledger->chunks[index].serial) {
            char *target;
            VH_TRY(vh_value_open(value, offset, false, &target));
            memcpy(target, data, run);
            vh_trail_set_covered(ledger->patches, index, true);
        }
        data += run;
    }
    return VH_OK;
}
