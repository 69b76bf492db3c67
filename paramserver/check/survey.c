#include "paramserver/check/survey.h"

#include "paramserver/storage/ledger.h"
#include "paramserver/storage/scan.h"

#define MAX_FAULTS 20

typedef struct {
    vh_survey *survey;
    vh_record_key last; /* Of the last record that was whole, or whose key is believed. */
    bool in_gap, untrusted;
} reading;

vh_survey *vh_survey_new(const char *dir)
{
    vh_survey *survey = g_new(vh_survey, 1);
    *survey = (vh_survey){g_strdup(dir),
                          vh_arena_new(),
                          g_ptr_array_new(),
                          .parts = vh_id_table_new(NULL),
                          .entries = g_array_new(FALSE, FALSE, sizeof(vh_found_entry)),
                          .txns = g_ptr_array_new(),
                          .gaps = g_array_new(FALSE, FALSE, sizeof(vh_key_range))};
    return survey;
}

void vh_survey_free(vh_survey *survey)
{
    if (!survey)
        return;
    g_array_unref(survey->gaps);
    g_ptr_array_unref(survey->txns);
    g_array_unref(survey->entries);
    g_hash_table_unref(survey->parts);
    g_ptr_array_unref(survey->faults);
    vh_arena_free(survey->arena);
    g_free(survey->dir);
    g_free(survey);
}

void vh_survey_fault(vh_survey *survey, const char *what)
{
    GPtrArray *faults = survey->faults;
    if (faults->len <= MAX_FAULTS &&
        !g_ptr_array_find_with_equal_func(faults, what, g_str_equal, NULL))
        g_ptr_array_add(
            faults, vh_arena_strdup(survey->arena, faults->len < MAX_FAULTS ? what : "and more"));
}

static void damage_part(void *, void *part, void *)
{
    ((vh_found_part *)part)->damaged = true;
}

void vh_survey_condemn(vh_survey *survey, const char *why)
{
    g_ptr_array_add(survey->faults, vh_arena_strdup(survey->arena, why));
    g_hash_table_foreach(survey->parts, damage_part, NULL);
    survey->root = NULL;
}

static bool overlaps(const vh_key_range *gap, vh_record_key first, vh_record_key end)
{
    return vh_record_key_compare(&gap->first, &end) < 0 &&
           vh_record_key_compare(&first, &gap->end) < 0;
}

bool vh_survey_may_lack(const vh_survey *survey, vh_table table)
{
    for (guint i = 0; i < survey->gaps->len; i++) {
        if (overlaps(&g_array_index(survey->gaps, vh_key_range, i), (vh_record_key){table},
                     (vh_record_key){table + 1}))
            return true;
    }
    return !survey->root;
}

/* Which field of the table's keys is a part's record number; -1 if none is. */
static int owner_field(vh_table table)
{
    if (table == VH_TABLE_SEGMENT)
        return VH_SEGMENT_OWNER;
    return table == VH_TABLE_PART || table == VH_TABLE_ROSTER ? 0 : -1;
}

bool vh_record_owner(const vh_record_key *key, uint64_t *out)
{
    int field = owner_field(key->table);
    *out = field < 0 ? 0 : key->fields[field];
    return field >= 0;
}

static bool is_head(const vh_record_key *key)
{
    return key->table == VH_TABLE_PART && key->length == 2 && key->fields[1] == VH_PART_HEAD;
}

static void end_gap(reading *r, const vh_record_key *next)
{
    if (r->in_gap)
        g_array_append_val(r->survey->gaps, ((vh_key_range){r->last, *next}));
    r->in_gap = false;
    r->last = *next;
}

static vh_status take_record(void *context, const vh_record_key *key, const char *data, size_t size)
{
    vh_survey *survey = ((reading *)context)->survey;
    vh_arena *arena = survey->arena;
    end_gap(context, key);
    if (key->table == VH_TABLE_ROOT)
        return vh_proto_parse(arena, &vh__stored__root__descriptor, data, size, &survey->root);
    if (key->table == VH_TABLE_TRANSACTION) {
        void *txn;
        VH_TRY(vh_proto_parse(arena, &vh__stored__transaction__descriptor, data, size, &txn));
        g_ptr_array_add(survey->txns, txn);
    } else if (key->table == VH_TABLE_ENTRY) {
        vh_found_entry found = {key->fields[0]};
        VH_TRY(vh_proto_parse(arena, &vh__wire__entry__descriptor, data, size, &found.entry));
        g_array_append_val(survey->entries, found);
    } else if (is_head(key)) {
        vh_found_part *part = vh_arena_alloc(arena, sizeof *part);
        part->record_number = key->fields[0];
        VH_TRY(vh_proto_parse(arena, &vh__stored__part__descriptor, data, size, &part->head));
        g_hash_table_replace(survey->parts, &part->record_number, part);
    }
    return VH_OK;
}

/* Segments lie among other parts', so only the key says whose one is, and that may be the damage.
 */
static vh_found_part *segment_owner(const vh_survey *survey, const vh_damage *damage)
{
    vh_record_key key = *damage->key;
    if (key.table != VH_TABLE_SEGMENT || key.length != VH_KEY_FIELDS ||
        key.fields[VH_SEGMENT_KIND] > VH_SEGMENT_UPDATES || key.fields[VH_SEGMENT_INDEX] > G_MAXINT)
        return NULL;
    GHashTableIter parts;
    g_hash_table_iter_init(&parts, survey->parts);
    for (void *part; g_hash_table_iter_next(&parts, NULL, &part);) {
        key.fields[VH_SEGMENT_OWNER] = ((vh_found_part *)part)->record_number;
        if (((vh_found_part *)part)->head->n_needs > 0 && vh_damage_fits(damage, &key))
            return part;
    }
    return g_hash_table_lookup(survey->parts, &damage->key->fields[VH_SEGMENT_OWNER]);
}

static bool is_entry(const vh_record_key *key)
{
    return key->table == VH_TABLE_ENTRY && key->length == 1;
}

/* A family is a random number, so a key that names one is believed. */
static bool damage_family(const vh_survey *survey, const vh_record_key *key)
{
    bool found = false;
    GHashTableIter parts;
    g_hash_table_iter_init(&parts, survey->parts);
    for (void *value; g_hash_table_iter_next(&parts, NULL, &value);) {
        vh_found_part *part = value;
        if (part->head->table && part->head->table->family == key->fields[0])
            found = part->damaged = true;
    }
    return found;
}

/* One damaged record is lost on its own, if its key shows that it is not of the part before. */
static bool confine(reading *r, const vh_damage *damage)
{
    const vh_record_key *key = damage->key;
    if (key->table == VH_TABLE_ROWS || key->table == VH_TABLE_ROW_PIECE)
        return damage_family(r->survey, key);
    vh_found_part *owner = segment_owner(r->survey, damage);
    if (owner)
        owner->damaged = true;
    else if (is_head(key) || is_entry(key))
        g_array_append_val(r->survey->gaps, ((vh_key_range){*key, *key}));
    return owner || is_head(key) || is_entry(key);
}

static vh_status take_damage(void *context, const vh_damage *damage)
{
    reading *r = context;
    vh_survey_fault(r->survey, damage->what);
    r->untrusted |= damage->loss == VH_LOSS_UNKNOWN;
    if (damage->loss == VH_LOSS_HERE && !(damage->key && confine(r, damage)))
        r->in_gap = true;
    return VH_OK;
}

/* A table and its published versions are of one family, and may share any segment. */
static bool may_lack_rows(const vh_key_range *gap, const vh_found_part *part)
{
    for (vh_table table = VH_TABLE_ROSTER; part->head->table && table <= VH_TABLE_ROW_PIECE;
         table++) {
        uint64_t owner = table == VH_TABLE_ROSTER ? part->record_number : part->head->table->family;
        if (overlaps(gap, VH_RECORD_KEY(table, owner), VH_RECORD_KEY(table, owner + 1)))
            return true;
    }
    return false;
}

static void mark_if_incomplete(void *record_number, void *value, void *context)
{
    const vh_survey *survey = context;
    vh_found_part *part = value;
    uint64_t number = *(uint64_t *)record_number;
    for (guint i = 0; i < survey->gaps->len; i++) {
        const vh_key_range *gap = &g_array_index(survey->gaps, vh_key_range, i);
        if (vh_record_key_compare(&gap->first, &gap->end) != 0)
            part->damaged |= overlaps(gap, VH_RECORD_KEY(VH_TABLE_PART, number, VH_PART_HEAD),
                                      VH_RECORD_KEY(VH_TABLE_PART, number + 1)) ||
                             may_lack_rows(gap, part);
    }
}

static void mark_if_segmented(void *, void *value, void *)
{
    vh_found_part *part = value;
    part->damaged |= part->head->n_needs > 0;
}

vh_status vh_survey_read(vh_survey *survey)
{
    reading r = {survey};
    VH_TRY(vh_scan(survey->dir, &(vh_scanner){take_record, take_damage, &r}, NULL));
    end_gap(&r, &(vh_record_key){UINT8_MAX});
    if (r.untrusted || !survey->root) {
        vh_survey_condemn(survey, survey->faults->len ? "none of it can be trusted"
                                                      : "its data file is empty or missing");
        return VH_OK;
    }
    g_hash_table_foreach(survey->parts, mark_if_incomplete, survey);
    if (vh_survey_may_lack(survey, VH_TABLE_SEGMENT))
        g_hash_table_foreach(survey->parts, mark_if_segmented, NULL);
    return VH_OK;
}
