#include "paramserver/table/roster.h"

#include <string.h>

#include "common/payload.h"
#include "common/wire.h"

/* A word is a segment's number, and below it a row's or this. */
#define ROW_BITS 16
#define WHOLE_SEGMENT 0xffffU

/* Roughly what a record takes on disk besides its words. */
#define RECORD_COST 64

static void note_change(vh_row_set *set)
{
    set->changed = true;
    g_hash_table_add(set->depot->changed_sets, set);
}

void vh_roster_start(vh_row_set *set, uint64_t record_number, uint64_t which, bool is_new)
{
    set->roster.key[0] = record_number;
    set->roster.key[1] = which;
    set->roster.outdated = is_new;
    if (is_new)
        note_change(set);
    else
        g_hash_table_remove(set->depot->changed_sets, set);
}

static bool is_too_long(const vh_row_set *set)
{
    size_t shortest = set->held * (1 + set->bit_words) * sizeof(uint64_t);
    return set->roster.bytes + set->roster.words->len * sizeof(uint64_t) > 4 * shortest + 1024;
}

void vh_roster_note_death(vh_row_set *set, const vh_segment *segment, uint32_t row)
{
    vh_roster *roster = &set->roster;
    if (!roster->key[0])
        return;
    if (!set->changed)
        note_change(set);
    if (roster->outdated)
        return;
    g_array_append_vals(roster->words, &(uint64_t){segment->number << ROW_BITS | row}, 1);
    roster->outdated = is_too_long(set);
}

void vh_roster_note_growth(vh_row_set *set, uint32_t holding)
{
    set->holdings[holding].grown = true;
    g_array_append_val(set->roster.grown, holding);
    note_change(set);
}

static void describe(vh_row_set *set, vh_holding *holding)
{
    holding->grown = false;
    if (holding->live == 0)
        return;
    uint64_t word = holding->segment->number << ROW_BITS | WHOLE_SEGMENT;
    g_array_append_val(set->roster.words, word);
    g_array_append_vals(set->roster.words, holding->bits, set->bit_words);
}

static vh_status put_words(vh_roster *roster, vh_commit *commit)
{
    size_t bytes = roster->words->len * sizeof(uint64_t);
    for (size_t done = 0; done < bytes; done += VH_CHUNK_BYTES) {
        vh_record record = {
            VH_RECORD_KEY(VH_TABLE_ROSTER, roster->key[0], roster->key[1], roster->records)};
        roster->records++;
        VH_TRY(vh_span_new(MIN(bytes - done, VH_CHUNK_BYTES), &record.value));
        memcpy(record.value.data, roster->words->data + done, record.value.size);
        g_array_append_val(commit->records, record);
        roster->bytes += record.value.size + RECORD_COST;
    }
    g_array_set_size(roster->words, 0);
    return VH_OK;
}

static vh_status collect(vh_row_set *set, vh_commit *commit)
{
    vh_roster *roster = &set->roster;
    if (roster->outdated || is_too_long(set)) {
        vh_commit_delete(commit, VH_RECORD_KEY(VH_TABLE_ROSTER, roster->key[0], roster->key[1]));
        g_array_set_size(roster->words, 0);
        roster->records = roster->bytes = 0;
        for (uint32_t i = 1; i < set->holding_end; i++)
            describe(set, &set->holdings[i]);
    }
    for (guint i = 0; i < roster->grown->len; i++) {
        vh_holding *holding = &set->holdings[g_array_index(roster->grown, uint32_t, i)];
        if (holding->grown)
            describe(set, holding);
    }
    g_array_set_size(roster->grown, 0);
    set->changed = roster->outdated = false;
    return put_words(roster, commit);
}

vh_status vh_rosters_collect(vh_depot *depot, vh_commit *commit)
{
    GHashTableIter sets;
    g_hash_table_iter_init(&sets, depot->changed_sets);
    for (void *set; g_hash_table_iter_next(&sets, &set, NULL); g_hash_table_iter_remove(&sets))
        VH_TRY(collect(set, commit));
    return VH_OK;
}

static vh_status damaged(void)
{
    return vh_fail(VH_CORRUPT, "the data file is damaged: the roster of its rows makes no sense");
}

vh_status vh_roster_load(vh_row_set *set, const vh_record_key *key, const char *data, size_t size)
{
    vh_roster *roster = &set->roster;
    if (key->fields[2] != roster->records++ || size % sizeof(uint64_t))
        return damaged();
    roster->bytes += size + RECORD_COST;
    g_array_append_vals(roster->words, data, size / sizeof(uint64_t));
    return VH_OK;
}

/* Leaves in `newest` the last description of each segment, with its later deaths applied in place.
 */
static vh_status apply_deaths(const vh_row_set *set, GHashTable *newest)
{
    uint64_t *words = (uint64_t *)(void *)set->roster.words->data;
    for (size_t i = 0, count = set->roster.words->len; i < count; i++) {
        uint64_t row = words[i] & WHOLE_SEGMENT, name = words[i] | WHOLE_SEGMENT;
        if (row == WHOLE_SEGMENT ? count - i <= set->bit_words : row >= set->geometry.capacity)
            return damaged();
        if (row == WHOLE_SEGMENT) {
            g_hash_table_add(newest, &words[i]);
            i += set->bit_words;
            continue;
        }
        uint64_t *described = g_hash_table_lookup(newest, &name);
        if (described)
            described[1 + row / 64] &= ~((uint64_t)1 << row % 64);
    }
    return VH_OK;
}

static vh_status claim(vh_row_set *set, const uint64_t *described)
{
    const uint64_t *bits = described + 1;
    size_t end = set->bit_words;
    while (end > 0 && !bits[end - 1])
        end--;
    if (end == 0)
        return VH_OK;
    vh_segment *segment;
    VH_TRY(vh_depot_claim(set->depot, *described >> ROW_BITS, &set->geometry, &segment));
    uint32_t holding = vh_row_set_hold(set, segment, bits);
    if (segment->count < set->geometry.capacity)
        set->tail = holding;
    return 64 * end - __builtin_clzll(bits[end - 1]) <= segment->count ? VH_OK : damaged();
}

vh_status vh_roster_replay(vh_row_set *set)
{
    g_autoptr(GHashTable) newest = vh_id_table_new(NULL);
    VH_TRY(apply_deaths(set, newest));
    GHashTableIter each;
    g_hash_table_iter_init(&each, newest);
    for (void *described; g_hash_table_iter_next(&each, &described, NULL);)
        VH_TRY(claim(set, described));
    g_array_unref(set->roster.words);
    set->roster.words = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    set->indexed = set->count == 0;
    return VH_OK;
}
