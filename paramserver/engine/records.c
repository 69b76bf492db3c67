#include "paramserver/engine/records.h"

#include <stdlib.h>

#include "common/order.h"
#include "paramserver/engine/catalog.h"
#include "paramserver/engine/change.h"
#include "paramserver/engine/journal.h"
#include "paramserver/engine/lease.h"
#include "paramserver/engine/txn.h"
#include "paramserver/table/upkeep.h"
#include "varhold/rule.h"

static vh_status put_part(vh_engine *engine, vh_arena *arena, void *object)
{
    vh_part *part = object;
    vh_value *value = part->value;
    Vh__Stored__Part head = VH__STORED__PART__INIT;
    head.id = part->id;
    head.name = part->name;
    head.dtype = value->dtype;
    head.n_dims = value->shape.rank;
    head.dims = value->shape.dims;
    head.version = value->version;
    head.steps = value->steps;
    head.optimizer = vh_optimizer_text(arena, &value->optimizer);
    head.table = vh_table_head(arena, part->table);
    if (part->staged_in) {
        head.staged_in = VH_WIRE_NEW(arena, transaction_id);
        head.staged_in->lease = part->staged_in->record->lease;
        head.staged_in->serial = part->staged_in->record->serial;
    }
    uint64_t needs[VH_MAX_UPDATED] = {part->record_number};
    head.needs = needs;
    if (part->journal) {
        VH_TRY(vh_journal_commit(part->journal, engine->next));
        head.n_needs = vh_journal_records(part->journal, needs);
    } else {
        vh_ledger_plan(part->ledger, engine->next->serial);
        VH_TRY(vh_ledger_commit(part->ledger, value, true, engine->next));
        head.n_needs = vh_ledger_has_patches(part->ledger);
    }
    vh_commit_put(engine->next, VH_RECORD_KEY(VH_TABLE_PART, part->record_number, VH_PART_HEAD),
                  &head);
    return VH_OK;
}

static vh_status put_entry(vh_engine *engine, vh_arena *, void *object)
{
    const vh_entry *entry = object;
    vh_commit_put(engine->next, VH_RECORD_KEY(VH_TABLE_ENTRY, entry->record_number),
                  &entry->fields);
    return VH_OK;
}

static vh_status put_lease(vh_engine *engine, vh_arena *arena, void *object)
{
    const vh_lease *lease = object;
    Vh__Stored__Lease record = VH__STORED__LEASE__INIT;
    record.id = lease->id;
    record.applied = lease->applied;
    record.n_frontier = lease->frontier->len;
    record.frontier = (uint64_t *)(void *)lease->frontier->data;
    for (const GList *item = lease->outcomes.head; item; item = item->next)
        VH_WIRE_APPEND(arena, &record, outcomes, ((vh_kept_outcome *)item->data)->outcome);
    vh_commit_put(engine->next, VH_RECORD_KEY(VH_TABLE_LEASE, lease->id), &record);
    vh_confirmation confirmation = {lease->id, lease->applied};
    g_array_append_val(engine->confirms, confirmation);
    return VH_OK;
}

static vh_status put_txn(vh_engine *engine, vh_arena *, void *object)
{
    const Vh__Stored__Transaction *record = ((vh_txn *)object)->record;
    vh_commit_put(engine->next, VH_RECORD_KEY(VH_TABLE_TRANSACTION, record->lease, record->serial),
                  record);
    return VH_OK;
}

static int compare_parts(const void *a, const void *b)
{
    return VH_ORDER((*(vh_part *const *)a)->record_number, (*(vh_part *const *)b)->record_number);
}

static int compare_entries(const void *a, const void *b)
{
    return VH_ORDER((*(vh_entry *const *)a)->record_number, (*(vh_entry *const *)b)->record_number);
}

/* In the order of their keys, if there can be many, so that LMDB visits each page once. */
static vh_status put_each(vh_engine *engine, GHashTable *set, GCompareFunc order,
                          vh_status (*put)(vh_engine *, vh_arena *, void *))
{
    g_autoptr(vh_arena) arena = vh_arena_new();
    guint count = 0;
    g_autofree void **objects = g_hash_table_get_keys_as_array(set, &count);
    if (order)
        qsort(objects, count, sizeof *objects, order);
    for (guint i = 0; i < count; i++)
        VH_TRY(put(engine, arena, objects[i]));
    g_hash_table_remove_all(set);
    return VH_OK;
}

vh_status vh_records_collect(vh_engine *engine)
{
    g_array_set_size(engine->confirms, 0);
    VH_TRY(put_each(engine, engine->changed_parts, compare_parts, put_part));
    VH_TRY(vh_tables_collect(engine));
    VH_TRY(put_each(engine, engine->changed_entries, compare_entries, put_entry));
    VH_TRY(put_each(engine, engine->changed_leases, NULL, put_lease));
    VH_TRY(put_each(engine, engine->changed_txns, NULL, put_txn));
    engine->root.serial = engine->next->serial;
    engine->root.position += engine->confirms->len > 0;
    vh_commit_put(engine->next, (vh_record_key){VH_TABLE_ROOT}, &engine->root);
    return VH_OK;
}

/* For a record that has the right checksum, but that no server would have written. */
static vh_status makes_no_sense(void)
{
    return vh_fail(VH_CORRUPT, "the data file is damaged: a record makes no sense");
}

static vh_status load_root(vh_engine *engine, const vh_record_key *key, const void *message)
{
    const Vh__Stored__Root *root = message;
    if (key->length > 0 || root->n_members > VH_MAX_SHARDS || root->serial > INT64_MAX ||
        (root->n_witnessed > 0 && root->n_witnessed != root->n_members))
        return makes_no_sense();
    engine->root = *root;
    engine->root.base = (ProtobufCMessage)PROTOBUF_C_MESSAGE_INIT(&vh__stored__root__descriptor);
    engine->root.members = g_memdup2(root->members, root->n_members * sizeof *root->members);
    engine->root.witnessed = g_memdup2(root->witnessed, root->n_witnessed * sizeof(uint64_t));
    engine->durable_serial = root->serial;
    engine->next->serial = root->serial + 1;
    return VH_OK;
}

static vh_status load_lease(vh_engine *engine, const vh_record_key *key, const void *message)
{
    const Vh__Stored__Lease *record = message;
    vh_lease *lease = vh_lease_get(engine, key->fields[0]);
    lease->stored = true;
    lease->applied = lease->durable = record->applied;
    vh_lease_set_frontier(lease, record->frontier, record->n_frontier);
    for (size_t i = 0; i < record->n_outcomes; i++)
        vh_lease_keep_outcome(lease, record->outcomes[i]);
    return VH_OK;
}

static vh_status load_txn(vh_engine *engine, const vh_record_key *key, const void *message)
{
    const Vh__Stored__Transaction *record = message;
    if (key->length != 2 || key->fields[0] != record->lease || key->fields[1] != record->serial)
        return makes_no_sense();
    for (size_t i = 0; i < record->n_changes; i++) {
        if (!vh_change_can_be_prepared(record->changes[i]))
            return makes_no_sense();
    }
    vh_txn_new(engine, record);
    return VH_OK;
}

static vh_status load_part(vh_engine *engine, const vh_record_key *key, const void *message)
{
    const Vh__Stored__Part *head = message;
    vh_txn *txn = NULL;
    if (head->staged_in &&
        !(txn = vh_txn_find(engine, head->staged_in->lease, head->staged_in->serial)))
        return vh_fail(VH_CORRUPT, "the data file is damaged: a transaction's record is missing");
    if (key->length != 2 || key->fields[1] != VH_PART_HEAD ||
        g_hash_table_contains(txn ? txn->staged : engine->parts, &head->id))
        return makes_no_sense();
    /* Zeros take no memory, so a part may be larger than that. Its list of chunks must fit. */
    size_t most = MIN(engine->config.memory_bytes, SIZE_MAX / 1024) * 1024;
    g_autoptr(vh_value) value = NULL;
    VH_TRY(vh_value_new(head->dtype, head->n_dims, head->dims, most, &value));
    value->version = head->version;
    value->steps = head->steps;
    if (*head->optimizer)
        VH_TRY(vh_optimizer_from_json(head->optimizer, &value->optimizer));
    vh_part *part =
        vh_part_new(engine, head->id, head->name, g_steal_pointer(&value), key->fields[0]);
    part->staged_in = txn;
    part->version_told = !txn;
    g_hash_table_replace(txn ? txn->staged : engine->parts, &part->id, part);
    g_hash_table_replace(engine->loaded_parts, &part->record_number, part);
    return vh_table_load_head(engine, part, head->table);
}

static vh_status load_entry(vh_engine *engine, const vh_record_key *key, const void *message)
{
    const vh_wire_entry *record = message;
    if (vh_entry_find(engine, record->name))
        return makes_no_sense();
    vh_wire_entry *entry = &vh_entry_new(engine, record->name, key->fields[0])->fields;
    entry->tag = record->tag;
    entry->step = record->step;
    entry->generation = record->generation;
    vh_entry_set_value(entry, record->value);
    return VH_OK;
}

static vh_status apply_contents(vh_engine *engine, vh_part *part, const vh_record_key *key,
                                uint64_t serial, const char *data, size_t size)
{
    if (key->table == VH_TABLE_PART)
        return vh_ledger_load_chunk(part->ledger, part->value, key->fields[2], serial, data, size);
    if (key->fields[VH_SEGMENT_KIND] == VH_SEGMENT_PATCHES)
        return vh_ledger_load_patches(part->ledger, part->value, serial, data, size);
    return vh_journal_load(engine, key, data, size);
}

/* A chunk or a segment. */
static vh_status load_contents(vh_engine *engine, const vh_record_key *key, const char *data,
                               size_t size)
{
    if (size == 0)
        return makes_no_sense();
    bool is_chunk = key->table == VH_TABLE_PART;
    uint64_t serial = key->fields[is_chunk ? 3 : VH_SEGMENT_SERIAL];
    vh_part *part =
        g_hash_table_lookup(engine->loaded_parts, &key->fields[is_chunk ? 0 : VH_SEGMENT_OWNER]);
    if (serial > engine->root.serial) {
        vh_commit_delete(engine->next, *key); /* From a commit that never ended. */
        return VH_OK;
    }
    if (!part)
        return vh_fail(VH_CORRUPT, "the data file is damaged: a variable's record is missing");
    return vh_context(apply_contents(engine, part, key, serial, data, size), "'%s'", part->name);
}

vh_status vh_engine_load(void *engine, const vh_record_key *key, const char *data, size_t size)
{
    static const struct {
        const ProtobufCMessageDescriptor *type;
        vh_status (*load)(vh_engine *, const vh_record_key *, const void *);
    } tables[] = {
        [VH_TABLE_ROOT] = {&vh__stored__root__descriptor, load_root},
        [VH_TABLE_LEASE] = {&vh__stored__lease__descriptor, load_lease},
        [VH_TABLE_TRANSACTION] = {&vh__stored__transaction__descriptor, load_txn},
        [VH_TABLE_PART] = {&vh__stored__part__descriptor, load_part},
        [VH_TABLE_ENTRY] = {&vh__wire__entry__descriptor, load_entry},
    };
    if ((key->table == VH_TABLE_PART || key->table == VH_TABLE_SEGMENT) &&
        key->length == VH_KEY_FIELDS)
        return load_contents(engine, key, data, size);
    if (vh_is_table_record(key))
        return vh_table_load_record(engine, key, data, size);
    if (key->table >= G_N_ELEMENTS(tables) || !tables[key->table].load)
        return vh_fail(VH_CORRUPT, "the data file is damaged: a record is of no known kind");
    g_autoptr(vh_arena) arena = vh_arena_new();
    void *message;
    VH_TRY(vh_proto_parse(arena, tables[key->table].type, data, size, &message));
    return tables[key->table].load(engine, key, message);
}
