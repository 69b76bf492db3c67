#include "paramserver/table/upkeep.h"

#include "paramserver/table/compaction.h"
#include "paramserver/table/roster.h"

/* A commit starts at this share of the backlog, so that the next can gather while it is stored. */
#define COMMIT_BACKLOG 0.4

#define SPARE_DISK_BYTES ((size_t)16 << 20)

Vh__Stored__Table *vh_table_head(vh_arena *arena, const vh_shard_table *table)
{
    if (!table)
        return NULL;
    Vh__Stored__Table *head = vh_proto_new(arena, &vh__stored__table__descriptor);
    head->settings = vh_table_settings_text(arena, &table->settings);
    head->optimizer = vh_optimizer_text(arena, &table->optimizer);
    head->family = table->sets[VH_ROWS]->geometry.family;
    head->row_cap = table->row_cap;
    head->is_copy = table->is_copy;
    head->clock = table->clock;
    head->time = table->time;
    return head;
}

vh_status vh_table_load_head(vh_engine *engine, vh_part *part, const Vh__Stored__Table *head)
{
    if (!head)
        return VH_OK;
    VH_TRY(vh_shard_table_new(engine->depot, part->value, head, &part->table));
    vh_shard_table_store_as(part->table, part->record_number, false);
    return VH_OK;
}

bool vh_is_table_record(const vh_record_key *key)
{
    return key->table >= VH_TABLE_ROSTER && key->table <= VH_TABLE_ROW_PIECE;
}

vh_status vh_table_load_record(vh_engine *engine, const vh_record_key *key, const char *data,
                               size_t size)
{
    if (key->table != VH_TABLE_ROSTER) {
        vh_depot_load(engine->depot, key, data, size);
        return VH_OK;
    }
    const vh_part *part = g_hash_table_lookup(engine->loaded_parts, &key->fields[0]);
    if (!part || !part->table || key->fields[1] >= VH_SET_COUNT)
        return vh_fail(VH_CORRUPT, "the data file is damaged: a table's record is missing");
    return vh_context(vh_roster_load(part->table->sets[key->fields[1]], key, data, size),
                      "table '%s'", part->name);
}

static vh_status finish_loading(vh_shard_table *table)
{
    for (int i = 0; i < VH_SET_COUNT; i++) {
        VH_TRY(vh_roster_replay(table->sets[i]));
        if (table->is_copy)
            continue;
        VH_TRY(vh_row_set_index(table->sets[i], false));
        vh_compaction_consider(table->sets[i]);
    }
    return VH_OK;
}

vh_status vh_engine_finish_loading(vh_engine *engine)
{
    GHashTableIter each;
    g_hash_table_iter_init(&each, engine->loaded_parts);
    for (void *found; g_hash_table_iter_next(&each, NULL, &found);) {
        const vh_part *part = found;
        if (part->table)
            VH_TRY(vh_context(finish_loading(part->table), "table '%s'", part->name));
    }
    vh_depot_end_loading(engine->depot, engine->next);
    return VH_OK;
}

vh_status vh_tables_collect(vh_engine *engine)
{
    VH_TRY(vh_depot_collect(engine->depot, engine->next));
    return vh_rosters_collect(engine->depot, engine->next);
}

/* Compaction writes before it frees, and a commit that cannot fit takes others' writes back. */
static bool has_disk_room(const vh_engine *engine)
{
    return !engine->config.room || engine->config.room(engine->config.context) >
                                       2 * engine->depot->unstored_bytes + SPARE_DISK_BYTES;
}

bool vh_tables_need_tending(const vh_engine *engine)
{
    /* The first commit deletes what a crash left, and must store nothing under the same keys. */
    return vh_compaction_is_due(engine->depot) && engine->tally.commits > 0 && !engine->trouble &&
           !engine->stopping && !engine->fatal && has_disk_room(engine);
}

void vh_tables_tend(vh_engine *engine)
{
    vh_depot *depot = engine->depot;
    if (vh_tables_need_tending(engine))
        vh_compact_some(depot);
    depot->opened = 0;
    vh_depot_trim(depot, 0);
    if (depot->changed.length + depot->deleted->len + g_hash_table_size(depot->changed_sets) > 0)
        vh_engine_commit_soon(engine);
    if (depot->changed.length > 1 && vh_depot_backlog(depot) >= COMMIT_BACKLOG)
        vh_engine_hurry(engine, engine->next->serial);
}
