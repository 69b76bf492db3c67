#include "paramserver/engine/journal.h"

#include <string.h>

#include "paramserver/engine/update.h"
#include "varhold/rule.h"

/* Roughly the bytes of an entry's header. */
#define HEADER_COST 64

/* An entry is this, then its header, its ids and its operand, each padded to 8 bytes. */
typedef struct {
    uint32_t header_bytes, operand_bytes;
    uint64_t id_count;
} entry_sizes;

struct vh_journal {
    vh_part *parts[VH_MAX_UPDATED];
    int count;
    vh_trail *trail;
    uint64_t committed; /* The last commit that took its parts. */

    /* For the next commit. */
    size_t touches;         /* Of its parts, as of its last entry. */
    bool spoiled;           /* The commit takes patches. */
    vh_optimizer optimizer; /* The last that an entry named. */
};

static size_t padded(size_t size)
{
    return (size + 7) & ~(size_t)7;
}

static vh_ledger_changes sum_changes(const vh_journal *journal)
{
    vh_ledger_changes sum = {0};
    for (int i = 0; i < journal->count; i++) {
        const vh_ledger_changes *pending = vh_ledger_pending(journal->parts[i]->ledger);
        sum.touches += pending->touches;
        sum.patch_bytes += pending->patch_bytes;
    }
    return sum;
}

static void spoil(vh_journal *journal)
{
    journal->spoiled = true;
    vh_trail_discard_pending(journal->trail);
}

static void notice_other_changes(vh_journal *journal)
{
    if (sum_changes(journal).touches != journal->touches)
        spoil(journal);
}

static bool is_idle(const vh_journal *journal)
{
    return vh_trail_is_empty(journal->trail) && vh_trail_pending(journal->trail) == 0;
}

/* NULL if any of the parts depends on a journal with others. */
static vh_journal *find_or_add(vh_part *const *parts, int count)
{
    vh_journal *journal = parts[0]->journal;
    if (journal && journal->count == count &&
        memcmp(journal->parts, parts, count * sizeof(vh_part *)) == 0)
        return journal;
    const vh_value *first = parts[0]->value;
    for (int i = 0; i < count; i++) {
        if (parts[i]->journal && is_idle(parts[i]->journal))
            vh_journal_free(parts[i]->journal);
        if (parts[i]->journal || parts[i]->value->bytes != first->bytes || first->bytes == 0)
            return NULL;
    }
    journal = g_new0(vh_journal, 1);
    journal->trail = vh_trail_new(parts[0]->record_number, VH_SEGMENT_UPDATES, first->chunk_count,
                                  count * first->bytes);
    for (; journal->count < count; journal->count++) {
        journal->parts[journal->count] = parts[journal->count];
        parts[journal->count]->journal = journal;
    }
    return journal;
}

vh_journal *vh_journal_for(vh_part *const *parts, int count)
{
    vh_journal *journal = find_or_add(parts, count);
    if (journal)
        notice_other_changes(journal);
    return journal && !journal->spoiled ? journal : NULL;
}

int vh_journal_records(const vh_journal *journal, uint64_t *out)
{
    for (int i = 0; i < journal->count; i++)
        out[i] = journal->parts[i]->record_number;
    return journal->count;
}

void vh_journal_free(vh_journal *journal)
{
    if (!journal)
        return;
    for (int i = 0; i < journal->count; i++)
        journal->parts[i]->journal = NULL;
    vh_trail_free(journal->trail);
    g_free(journal);
}

static ProtobufCBinaryData pack_header(vh_journal *journal, const vh_row_update *update,
                                       vh_arena *arena)
{
    uint64_t records[VH_MAX_UPDATED];
    Vh__Stored__RowUpdate header = VH__STORED__ROW_UPDATE__INIT;
    header.records = records;
    header.n_records = vh_journal_records(journal, records);
    header.rule = update->op->rule;
    header.scalars = update->op->scalars;
    header.n_scalars = update->op->n_scalars;
    header.program = update->op->value;
    header.has_operand = update->operand != NULL;
    header.step = update->step;
    /* NOLINTNEXTLINE(bugprone-suspicious-memory-comparison,cert-exp42-c,cert-flp37-c) */
    bool is_new = memcmp(&journal->optimizer, update->optimizer, sizeof(vh_optimizer)) != 0;
    if (is_new && header.rule == VH_PUSH) {
        memcpy(&journal->optimizer, update->optimizer, sizeof(vh_optimizer));
        header.optimizer = vh_optimizer_text(arena, update->optimizer);
    }
    return vh_proto_pack(arena, &header);
}

static vh_status append_padding(vh_trail *trail)
{
    size_t size = vh_trail_pending(trail);
    return vh_trail_append(trail, &(uint64_t){0}, padded(size) - size);
}

vh_status vh_journal_add(vh_journal *journal, const vh_row_update *update)
{
    vh_trail *trail = journal->trail;
    vh_ledger_changes changes = sum_changes(journal);
    size_t id_bytes = update->op->id_count * sizeof *update->ids;
    size_t bytes = update->operand ? update->operand->bytes : 0;
    journal->touches = changes.touches;
    /* Patches stop growing when rows repeat, and so stay ahead once they are. */
    if (vh_trail_pending(trail) + HEADER_COST + id_bytes + bytes >= changes.patch_bytes ||
        bytes > G_MAXINT32) {
        spoil(journal);
        return VH_OK;
    }
    if (vh_trail_pending(trail) == 0) /* Earlier commits may be compacted away. */
        journal->optimizer = (vh_optimizer){0};
    g_autoptr(vh_arena) arena = vh_arena_new();
    ProtobufCBinaryData header = pack_header(journal, update, arena);
    entry_sizes sizes = {header.len, bytes, update->op->id_count};
    VH_TRY(vh_trail_append(trail, &sizes, sizeof sizes));
    VH_TRY(vh_trail_append(trail, header.data, header.len));
    VH_TRY(append_padding(trail));
    VH_TRY(vh_trail_append(trail, update->ids, id_bytes));
    for (size_t offset = 0; offset < bytes; offset += VH_CHUNK_BYTES)
        VH_TRY(vh_trail_append(trail, vh_value_at(update->operand, offset),
                               vh_value_run(update->operand, offset, bytes)));
    return append_padding(trail);
}

static void rewrite_in_all(void *context, size_t chunk)
{
    vh_journal *journal = context;
    for (int i = 0; i < journal->count; i++)
        vh_ledger_rewrite(journal->parts[i]->ledger, chunk);
    vh_trail_set_covered(journal->trail, chunk, false);
}

static void spread_rewrites(vh_journal *journal, const vh_ledger *ledger)
{
    const vh_ledger_changes *changes = vh_ledger_pending(ledger);
    for (size_t i = 0; i < changes->chunk_count; i++) {
        size_t chunk = changes->chunks[i];
        if (vh_ledger_will_rewrite(ledger, chunk) && vh_trail_covers(journal->trail, chunk))
            rewrite_in_all(journal, chunk);
    }
}

vh_status vh_journal_commit(vh_journal *journal, vh_commit *commit)
{
    if (journal->committed == commit->serial)
        return VH_OK;
    notice_other_changes(journal);
    size_t logged = vh_trail_pending(journal->trail);
    const vh_ledger_changes *changes = vh_ledger_pending(journal->parts[0]->ledger);
    for (size_t i = 0; logged > 0 && i < changes->chunk_count; i++)
        vh_trail_set_covered(journal->trail, changes->chunks[i], true);
    vh_trail_compact(journal->trail, commit->serial, logged, rewrite_in_all, journal);
    for (int i = 0; i < journal->count; i++) {
        vh_ledger_plan(journal->parts[i]->ledger, commit->serial);
        spread_rewrites(journal, journal->parts[i]->ledger);
    }
    for (int i = 0; i < journal->count; i++)
        VH_TRY(vh_ledger_commit(journal->parts[i]->ledger, journal->parts[i]->value, logged == 0,
                                commit));
    vh_trail_commit(journal->trail, commit);
    journal->committed = commit->serial;
    journal->touches = 0;
    journal->spoiled = false;

    return VH_OK;
}

void vh_journal_end(vh_engine *engine, vh_journal *journal)
{
    if (!journal)
        return;
    for (size_t chunk = 0; chunk < journal->parts[0]->value->chunk_count; chunk++) {
        if (vh_trail_covers(journal->trail, chunk))
            rewrite_in_all(journal, chunk);
    }
    for (int i = 0; i < journal->count; i++)
        vh_engine_changed(engine, engine->changed_parts, journal->parts[i]);
    vh_trail_erase(journal->trail, engine->next);
    vh_journal_free(journal);
}

bool vh_journal_replays(vh_journal *journal, size_t offset, uint64_t serial)
{
    size_t chunk = offset / VH_CHUNK_BYTES;
    if (vh_ledger_chunk_serial(journal->parts[0]->ledger, chunk) >= serial)
        return false;
    vh_trail_set_covered(journal->trail, chunk, true);
    return true;
}

static vh_status does_not_fit(void)
{
    return vh_fail(VH_CORRUPT, "a stored update does not fit");
}

static vh_status find_stored(const vh_engine *engine, const Vh__Stored__RowUpdate *header,
                             uint64_t owner, vh_journal **out)
{
    vh_part *parts[VH_MAX_UPDATED];
    if (header->n_records < 2 || header->n_records > VH_MAX_UPDATED || header->records[0] != owner)
        return does_not_fit();
    for (size_t i = 0; i < header->n_records; i++) {
        if (!(parts[i] = g_hash_table_lookup(engine->loaded_parts, &header->records[i])))
            return does_not_fit();
    }
    *out = find_or_add(parts, (int)header->n_records);
    return *out ? VH_OK : does_not_fit();
}

static vh_status replay_entry(vh_engine *engine, const vh_record_key *key, char *entry,
                              size_t bytes)
{
    entry_sizes sizes;
    memcpy(&sizes, entry, sizeof sizes);
    g_autoptr(vh_arena) arena = vh_arena_new();
    Vh__Stored__RowUpdate *header;
    VH_TRY(vh_proto_parse(arena, &vh__stored__row_update__descriptor, entry + sizeof sizes,
                          sizes.header_bytes, (void **)&header));
    vh_journal *journal = NULL;
    VH_TRY(find_stored(engine, header, key->fields[VH_SEGMENT_OWNER], &journal));
    vh_trail_note_stored(journal->trail, key->fields[VH_SEGMENT_SERIAL], bytes);
    if (*header->optimizer)
        VH_TRY(vh_optimizer_from_json(header->optimizer, &journal->optimizer));

    vh_wire_op op = VH__WIRE__OP__INIT;
    op.by_rows = true;
    op.rule = header->rule;
    op.scalars = header->scalars;
    op.n_scalars = header->n_scalars;
    op.value = header->program;
    op.has_operand = header->has_operand;
    op.id_count = sizes.id_count;
    int64_t *ids = (void *)(entry + sizeof sizes + padded(sizes.header_bytes));
    g_autoptr(vh_value) operand = NULL;
    if (op.has_operand)
        VH_TRY(vh_value_borrow((char *)(ids + op.id_count), sizes.operand_bytes, &operand));
    vh_row_update update = {&op, &journal->optimizer, header->step, ids, operand};
    return vh_update_replay(journal->parts, journal->count, &update,
                            key->fields[VH_SEGMENT_SERIAL]);
}

/* The bytes of the entry at `data`, or 0 if `size` does not hold all of it. */
static size_t whole_entry(const uint8_t *data, size_t size)
{
    entry_sizes sizes;
    if (size < sizeof sizes)
        return 0;
    memcpy(&sizes, data, sizeof sizes);
    size_t bytes = sizeof sizes + padded(sizes.header_bytes) + padded(sizes.operand_bytes) +
                   MIN(sizes.id_count, size) * sizeof(int64_t);
    return bytes <= size ? bytes : 0;
}

vh_status vh_journal_load(vh_engine *engine, const vh_record_key *key, const char *data,
                          size_t size)
{
    GByteArray *unread = engine->unread_updates;
    if (key->fields[VH_SEGMENT_INDEX] == 0)
        g_byte_array_set_size(unread, 0);
    g_byte_array_append(unread, (const uint8_t *)data, size);

    size_t done = 0;
    for (size_t bytes; (bytes = whole_entry(unread->data + done, unread->len - done));
         done += bytes)
        VH_TRY(replay_entry(engine, key, (char *)unread->data + done, bytes));
    if (done > 0)
        g_byte_array_remove_range(unread, 0, done);
    return VH_OK;
}
