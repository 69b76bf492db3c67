#include "paramserver/check/findings.h"

#include "common/order.h"
#include "proto/descriptor.pb-c.h"

#define NAMES_IN_A_MESSAGE 3

vh_findings *vh_findings_new(void)
{
    vh_findings *findings = g_new0(vh_findings, 1);
    findings->surveys = g_ptr_array_new_with_free_func((GDestroyNotify)vh_survey_free);
    findings->affected = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    return findings;
}

void vh_findings_free(vh_findings *findings)
{
    if (!findings)
        return;
    g_hash_table_unref(findings->affected);
    g_ptr_array_unref(findings->surveys);
    g_free(findings->shards);
    g_free(findings);
}

vh_survey *vh_findings_add(vh_findings *findings, const char *dir)
{
    vh_survey *survey = vh_survey_new(dir);
    g_ptr_array_add(findings->surveys, survey);
    return survey;
}

static const Vh__Stored__Root *root_of(const vh_findings *findings, size_t index)
{
    return ((vh_survey *)findings->surveys->pdata[index])->root;
}

/* Gives `count` if the store is no member. */
static size_t shard_of(const Vh__Stored__Root *root, const uint64_t *members, size_t count)
{
    size_t shard = 0;
    while (shard < count && (!root || members[shard] != root->store))
        shard++;
    return shard;
}

/* The root whose cluster has the most members here. NULL if none has joined a cluster. */
static const Vh__Stored__Root *leading_root(const vh_findings *findings)
{
    const Vh__Stored__Root *leader = NULL;
    size_t most = 0;
    for (size_t i = 0; i < findings->surveys->len; i++) {
        const Vh__Stored__Root *root = root_of(findings, i);
        size_t present = 0;
        for (size_t j = 0; root && j < findings->surveys->len; j++)
            present +=
                shard_of(root_of(findings, j), root->members, root->n_members) < root->n_members;
        size_t score = 2 * present + (root && root->n_members == findings->surveys->len);
        if (score > most) {
            leader = root;
            most = score;
        }
    }
    return leader;
}

size_t vh_findings_cluster_size(const vh_findings *findings)
{
    const Vh__Stored__Root *leader = leading_root(findings);
    return leader ? leader->n_members : 1;
}

uint64_t vh_findings_witnessed(const vh_findings *findings, size_t shard)
{
    uint64_t position = 0;
    for (size_t i = 0; i < findings->surveys->len; i++) {
        const Vh__Stored__Root *root = root_of(findings, i);
        if (root && shard < root->n_witnessed)
            position = MAX(position, root->witnessed[shard]);
    }
    return position;
}

/* A shard that is not this cluster's says nothing about it, not even by its names. */
static void disown(vh_survey *survey, const char *why)
{
    vh_survey_condemn(survey, why);
    g_hash_table_remove_all(survey->parts);
    g_array_set_size(survey->entries, 0);
}

static void place_shards(vh_findings *findings)
{
    const Vh__Stored__Root *leader = leading_root(findings);
    size_t count = findings->shard_count = leader ? leader->n_members : 0;
    findings->members = leader ? leader->members : NULL;
    findings->shards = g_new0(vh_survey *, count + 1);
    for (size_t i = 0; leader && i < findings->surveys->len; i++) {
        vh_survey *survey = findings->surveys->pdata[i];
        size_t shard = shard_of(survey->root, findings->members, count);
        if (survey->root && shard == count)
            disown(survey,
                   survey->root->n_members ? "it is a shard of another cluster" : "it was wiped");
        else if (survey->root && findings->shards[shard])
            disown(survey, "it is a copy of another shard");
        else if (survey->root)
            findings->shards[shard] = survey;
    }
    for (size_t shard = 0; shard < count; shard++) {
        vh_survey *survey = findings->shards[shard];
        if (survey && survey->root->position < vh_findings_witnessed(findings, shard))
            vh_survey_condemn(survey, "it was rolled back behind what another shard knows of it");
    }
    /* The useless ones take the places that are left. */
    for (size_t i = 0, shard = 0; i < findings->surveys->len; i++) {
        vh_survey *survey = findings->surveys->pdata[i];
        bool placed = false;
        for (size_t j = 0; j < count; j++)
            placed |= findings->shards[j] == survey;
        while (!placed && shard < count && findings->shards[shard])
            shard++;
        if (!placed && shard < count)
            findings->shards[shard] = survey;
    }
}

static const Vh__Stored__Transaction *txn_of(const vh_survey *survey, const vh_txn_id *id)
{
    for (size_t i = 0; i < survey->txns->len; i++) {
        const Vh__Stored__Transaction *txn = survey->txns->pdata[i];
        if (txn->lease == id->lease && txn->serial == id->serial)
            return txn;
    }
    return NULL;
}

static bool any_may_lack(const vh_findings *findings, vh_table table)
{
    bool lacks = false;
    for (size_t i = 0; i < findings->surveys->len; i++)
        lacks |= vh_survey_may_lack(findings->surveys->pdata[i], table);
    return lacks;
}

/*
 * The shard's parts by id, each a list, since a new value may be staged beside the live one. If a
 * transaction's record is lost, it may have happened on some shards only.
 */
static GHashTable *index_parts(vh_survey *survey, bool fates_unknown)
{
    GHashTable *index = vh_id_table_new((GDestroyNotify)g_ptr_array_unref);
    g_autoptr(GList) parts = survey ? g_hash_table_get_values(survey->parts) : NULL;
    for (GList *item = parts; item; item = item->next) {
        vh_found_part *part = item->data;
        const vh_txn_id *staged_in = part->head->staged_in;
        const Vh__Stored__Transaction *txn = staged_in ? txn_of(survey, staged_in) : NULL;
        if (txn && txn->state == VH__STORED__TRANSACTION__STATE__OPEN)
            continue;
        part->damaged |= staged_in && (!txn || fates_unknown);
        if (!g_hash_table_contains(index, &part->head->id))
            g_hash_table_insert(index, (void *)&part->head->id, g_ptr_array_new());
        g_ptr_array_add(g_hash_table_lookup(index, &part->head->id), part);
    }
    return index;
}

typedef struct {
    vh_findings *findings;
    GPtrArray *indexes; /* By shard. */
    GHashTable *names;  /* Of entries: how many shards have each. */
    bool in_doubt;      /* A transaction is half done, so entries and parts need not agree. */
} inquiry;

static bool has_whole_parts(const inquiry *q, const char *owner,
                            const Vh__Stored__Descriptor *descriptor, bool with_slots)
{
    vh_optimizer optimizer;
    vh_slot slots[VH_MAX_SLOTS];
    int planes = 1;
    if (with_slots && !*descriptor->table && *descriptor->optimizer &&
        vh_optimizer_from_json(descriptor->optimizer, &optimizer) == VH_OK)
        planes += vh_optimizer_slots(&optimizer, slots);
    bool whole = true;
    for (size_t slice = 0; slice < descriptor->n_slices; slice++) {
        size_t shard = descriptor->slices[slice]->shard;
        if (shard >= q->findings->shard_count || !q->findings->shards[shard])
            continue;
        for (int plane = 0; plane < planes; plane++) {
            uint64_t id = descriptor->id + (1 + VH_MAX_SLOTS) * slice + plane;
            const GPtrArray *parts = g_hash_table_lookup(q->indexes->pdata[shard], &id);
            whole &= parts || q->in_doubt;
            for (size_t i = 0; parts && i < parts->len; i++) {
                vh_found_part *part = parts->pdata[i];
                part->owner = owner;
                whole &= !part->damaged;
            }
        }
    }
    return whole;
}

static bool is_whole(const inquiry *q, const vh_wire_entry *entry)
{
    g_autoptr(vh_arena) arena = vh_arena_new();
    const ProtobufCBinaryData *value = &entry->value;
    if (g_str_has_prefix(entry->name, VH_ENTRY_VARIABLE)) {
        Vh__Stored__Descriptor *descriptor;
        return vh_proto_parse(arena, &vh__stored__descriptor__descriptor, value->data, value->len,
                              &descriptor) == VH_OK &&
               has_whole_parts(q, entry->name, descriptor, true);
    }
    if (!g_str_has_prefix(entry->name, VH_ENTRY_TOPIC))
        return !any_may_lack(q->findings, VH_TABLE_ENTRY) ||
               GPOINTER_TO_SIZE(g_hash_table_lookup(q->names, entry->name)) ==
                   q->findings->surveys->len;
    Vh__Stored__Publication *publication;
    if (vh_proto_parse(arena, &vh__stored__publication__descriptor, value->data, value->len,
                       &publication) != VH_OK)
        return false;
    bool whole = true;
    for (size_t i = 0; i < publication->n_variables; i++)
        whole &= has_whole_parts(q, entry->name, publication->variables[i], false);
    return whole;
}

static void count_names(inquiry *q, const vh_survey *survey)
{
    for (guint i = 0; survey->root && i < survey->entries->len; i++) {
        char *name = g_array_index(survey->entries, vh_found_entry, i).entry->name;
        size_t count = GPOINTER_TO_SIZE(g_hash_table_lookup(q->names, name));
        g_hash_table_replace(q->names, name, GSIZE_TO_POINTER(count + 1));
    }
}

static void judge_entries(const inquiry *q, const vh_survey *survey)
{
    for (guint i = 0; i < survey->entries->len; i++) {
        const vh_wire_entry *entry = g_array_index(survey->entries, vh_found_entry, i).entry;
        if (!is_whole(q, entry) || !survey->root)
            g_hash_table_add(q->findings->affected, g_strdup(entry->name));
        else if (g_str_has_prefix(entry->name, VH_ENTRY_VARIABLE))
            q->findings->whole_variables++;
    }
}

/* A part that no entry describes is known only by the name that it carries. */
static void judge_strays(const inquiry *q, const vh_survey *survey)
{
    bool entries_lost =
        vh_findings_are_complete(q->findings) && any_may_lack(q->findings, VH_TABLE_ENTRY);
    g_autoptr(GList) parts = g_hash_table_get_values(survey->parts);
    for (GList *item = parts; item; item = item->next) {
        vh_found_part *part = item->data;
        if (part->owner || part->head->staged_in)
            continue;
        part->damaged |= entries_lost;
        g_autofree char *name = g_strconcat(VH_ENTRY_VARIABLE, part->head->name, NULL);
        if (part->damaged && !g_hash_table_contains(q->names, name))
            g_hash_table_add(q->findings->affected, g_steal_pointer(&name));
    }
}

static bool is_affected(const vh_findings *findings, const vh_found_part *part)
{
    g_autofree char *name = g_strconcat(VH_ENTRY_VARIABLE, part->head->name, NULL);
    return g_hash_table_contains(findings->affected, part->owner ? part->owner : name);
}

/* Stored updates are run again on loading, and read every part that they change. */
static bool needs_a_lost_part(const vh_survey *survey, const vh_found_part *part)
{
    for (size_t i = 0; i < part->head->n_needs; i++) {
        const vh_found_part *needed = g_hash_table_lookup(survey->parts, &part->head->needs[i]);
        if (needed ? needed->damaged : survey->gaps->len > 0)
            return true;
    }
    return false;
}

/* The rest of an affected variable goes too. Gives whether it marked any part. */
static bool spread_damage(const vh_findings *findings, const vh_survey *survey)
{
    g_autoptr(GList) parts = g_hash_table_get_values(survey->parts);
    bool marked = false;
    for (GList *item = parts; item; item = item->next) {
        vh_found_part *part = item->data;
        if (!part->damaged && (is_affected(findings, part) || needs_a_lost_part(survey, part)))
            marked = part->damaged = true;
    }
    return marked;
}

static bool judge(const inquiry *q)
{
    const GPtrArray *surveys = q->findings->surveys;
    bool again = false;
    q->findings->whole_variables = 0;
    for (size_t i = 0; i < surveys->len; i++)
        judge_entries(q, surveys->pdata[i]);
    for (size_t i = 0; i < surveys->len; i++)
        judge_strays(q, surveys->pdata[i]);
    for (size_t i = 0; i < surveys->len; i++)
        again |= spread_damage(q->findings, surveys->pdata[i]);
    return again;
}

static bool is_in_doubt(const vh_findings *findings)
{
    bool prepared = false, damaged = false;
    for (size_t i = 0; i < findings->surveys->len; i++) {
        const vh_survey *survey = findings->surveys->pdata[i];
        damaged |= survey->gaps->len > 0 || !survey->root;
        for (size_t j = 0; j < survey->txns->len; j++)
            prepared |= ((Vh__Stored__Transaction *)survey->txns->pdata[j])->state ==
                        VH__STORED__TRANSACTION__STATE__PREPARED;
    }
    return prepared && !damaged;
}

void vh_findings_conclude(vh_findings *findings)
{
    place_shards(findings);
    g_autoptr(GPtrArray) indexes =
        g_ptr_array_new_with_free_func((GDestroyNotify)g_hash_table_unref);
    g_autoptr(GHashTable) names = g_hash_table_new(g_str_hash, g_str_equal);
    bool fates_unknown = any_may_lack(findings, VH_TABLE_TRANSACTION);
    for (size_t shard = 0; shard < findings->shard_count; shard++)
        g_ptr_array_add(indexes, index_parts(findings->shards[shard], fates_unknown));
    inquiry q = {findings, indexes, names, is_in_doubt(findings)};
    for (size_t i = 0; i < findings->surveys->len; i++)
        count_names(&q, findings->surveys->pdata[i]);
    while (judge(&q))
        continue;
}

char **vh_findings_names(const vh_findings *findings, const char *kind)
{
    GPtrArray *names = g_ptr_array_new();
    GHashTableIter each;
    g_hash_table_iter_init(&each, findings->affected);
    for (void *name; g_hash_table_iter_next(&each, &name, NULL);) {
        if (g_str_has_prefix(name, kind))
            g_ptr_array_add(names, g_strdup((char *)name + strlen(kind)));
    }
    g_ptr_array_sort(names, vh_compare_texts_at);
    g_ptr_array_add(names, NULL);
    return (char **)g_ptr_array_free(names, FALSE);
}

static void list_names(GString *text, const vh_findings *findings, const char *kind,
                       const char *noun)
{
    g_auto(GStrv) names = vh_findings_names(findings, kind);
    guint count = g_strv_length(names);
    if (count > 0)
        g_string_append_printf(text, "; that affects the %s%s", noun, count > 1 ? "s" : "");
    for (guint i = 0; i < MIN(count, NAMES_IN_A_MESSAGE); i++)
        g_string_append_printf(text, "%s '%s'", i ? "," : "", names[i]);
    if (count > NAMES_IN_A_MESSAGE)
        g_string_append_printf(text, " and %u more", count - NAMES_IN_A_MESSAGE);
}

void vh_damage_explain(const char *dir)
{
    g_autoptr(GString) text = g_string_new(vh_last_error());
    g_autoptr(vh_findings) findings = vh_findings_new();
    if (vh_survey_read(vh_findings_add(findings, dir)) == VH_OK) {
        vh_findings_conclude(findings);
        list_names(text, findings, VH_ENTRY_VARIABLE, "variable");
        list_names(text, findings, VH_ENTRY_TOPIC, "topic");
    }
    vh_set_error("%s; `varhold check` tells what can be salvaged", text->str);
}
