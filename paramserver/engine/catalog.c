#include "paramserver/engine/catalog.h"

#include <string.h>

#include "paramserver/engine/journal.h"

vh_part *vh_part_new(vh_engine *engine, uint64_t id, const char *name, vh_value *value,
                     uint64_t record_number)
{
    vh_part *part = g_new(vh_part, 1);
    *part = (vh_part){id,    record_number, g_strdup(name),
                      value, NULL,          vh_ledger_new(record_number, value)};
    engine->part_bytes += value->bytes;
    return part;
}

void vh_part_free(vh_part *part)
{
    vh_journal_free(part->journal);
    vh_ledger_free(part->ledger);
    vh_shard_table_free(part->table);
    vh_value_free(part->value);
    g_free(part->name);
    g_free(part);
}

void vh_part_erase(vh_engine *engine, vh_part *part)
{
    engine->part_bytes -= part->value->bytes;
    vh_journal_end(engine, part->journal);
    vh_ledger_erase(part->ledger, engine->next);
    g_hash_table_remove(engine->changed_parts, part);
    vh_engine_erase(engine, VH_RECORD_KEY(VH_TABLE_PART, part->record_number));
    if (part->table) {
        vh_shard_table_store_as(part->table, 0, false);
        vh_engine_erase(engine, VH_RECORD_KEY(VH_TABLE_ROSTER, part->record_number));
    }
    vh_part_free(part);
}

vh_value *vh_part_change(vh_engine *engine, vh_part *part)
{
    if (part->value->owners > 1) {
        g_autoptr(vh_value) pinned = part->value;
        part->value = vh_value_clone(pinned);
    }
    if (part->serial != engine->next->serial)
        part->serial = vh_engine_changed(engine, engine->changed_parts, part);
    if (part->version_told)
        part->visible_after = part->serial;
    part->version_told = false;
    return part->value;
}

static bool is_whole_chunk(const vh_value *value, size_t offset, size_t size)
{
    return offset % VH_CHUNK_BYTES == 0 && size == vh_value_run(value, offset, VH_CHUNK_BYTES);
}

vh_status vh_part_open(vh_part *part, size_t offset, size_t size, bool overwrites, char **out)
{
    vh_ledger_touch(part->ledger, offset, size);
    return vh_value_open(part->value, offset,
                         overwrites && is_whole_chunk(part->value, offset, size), out);
}

/* A small piece would keep its whole frame alive, unless the chunk before it does so anyway. */
static bool is_worth_keeping(const vh_value *value, size_t offset, const vh_span *bytes)
{
    return bytes->size >= VH_OWN_FRAME_BYTES ||
           (offset > 0 && value->chunks[offset / VH_CHUNK_BYTES - 1].owner == bytes->owner);
}

vh_status vh_part_write(vh_part *part, size_t offset, const vh_span *bytes)
{
    if (bytes->owner && is_whole_chunk(part->value, offset, bytes->size) &&
        is_worth_keeping(part->value, offset, bytes)) {
        vh_ledger_touch(part->ledger, offset, bytes->size);
        vh_value_set_chunk(part->value, offset, vh_span_share(bytes, 0, bytes->size));
        return VH_OK;
    }
    for (size_t done = 0, run; done < bytes->size; done += run) {
        char *target;
        run = vh_value_run(part->value, offset + done, bytes->size - done);
        VH_TRY(vh_part_open(part, offset + done, run, true, &target));
        memcpy(target, bytes->data + done, run);
    }
    return VH_OK;
}

vh_status vh_job_lacks_part(vh_job *job, uint64_t id)
{
    job->reply->subject = id;
    return vh_fail(VH_NOT_FOUND, "it was deleted or replaced");
}

vh_status vh_job_find_part(vh_job *job, uint64_t id, vh_part **out)
{
    *out = g_hash_table_lookup(job->engine->parts, &id);
    if (*out)
        return VH_OK;
    vh_job_lacks_part(job, id);
    return VH_NOT_FOUND;
}

vh_entry *vh_entry_find(const vh_engine *engine, const char *name)
{
    return g_tree_lookup(engine->entries, name);
}

vh_entry *vh_entry_new(vh_engine *engine, const char *name, uint64_t record_number)
{
    vh_entry *entry = g_new(vh_entry, 1);
    *entry = (vh_entry){VH__WIRE__ENTRY__INIT, record_number};
    entry->fields.name = g_strdup(name);
    g_tree_replace(engine->entries, entry->fields.name, entry);
    return entry;
}

void vh_entry_free(vh_entry *entry)
{
    g_free(entry->fields.name);
    g_free(entry->fields.value.data);
    g_free(entry);
}

vh_wire_entry *vh_entry_change(vh_engine *engine, const char *name)
{
    vh_entry *entry = vh_entry_find(engine, name);
    if (!entry)
        entry = vh_entry_new(engine, name, ++engine->root.counter);
    entry->serial = vh_engine_changed(engine, engine->changed_entries, entry);
    return &entry->fields;
}

void vh_entry_set_value(vh_wire_entry *entry, ProtobufCBinaryData value)
{
    g_free(entry->value.data);
    entry->value = (ProtobufCBinaryData){value.len, g_memdup2(value.data, value.len)};
}

void vh_entry_erase(vh_engine *engine, const char *name)
{
    vh_entry *entry = vh_entry_find(engine, name);
    if (!entry)
        return;
    g_hash_table_remove(engine->changed_entries, entry);
    vh_engine_erase(engine, VH_RECORD_KEY(VH_TABLE_ENTRY, entry->record_number));
    g_tree_remove(engine->entries, name);
}
