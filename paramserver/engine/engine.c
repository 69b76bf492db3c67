#include "paramserver/engine/engine.h"

#include <math.h>
#include <string.h>

#include "paramserver/engine/catalog.h"
#include "paramserver/engine/cut.h"
#include "paramserver/engine/job.h"
#include "paramserver/engine/lease.h"
#include "paramserver/engine/membership.h"
#include "paramserver/engine/records.h"
#include "paramserver/group/group.h"
#include "paramserver/table/upkeep.h"

/* How long changes that no one waits for may stay in memory, and the pause after a failed commit.
 */
#define COMMIT_DELAY 1.0
#define REWRITE_DELAY 0.5

static int compare_names(const void *a, const void *b, void *)
{
    return strcmp(a, b);
}

vh_engine *vh_engine_new(const vh_engine_config *config)
{
    vh_engine *engine = g_new(vh_engine, 1);
    *engine = (vh_engine){
        .config = *config,
        .root = VH__STORED__ROOT__INIT,
        .parts = vh_id_table_new((GDestroyNotify)vh_part_free),
        .entries = g_tree_new_full(compare_names, NULL, NULL, (GDestroyNotify)vh_entry_free),
        .leases = vh_id_table_new((GDestroyNotify)vh_lease_free),
        .peers = vh_id_table_new(NULL),
        .locked_parts = vh_id_table_new(NULL),
        .locked_names = g_hash_table_new(g_str_hash, g_str_equal),
        .stalled_peers = vh_id_table_new(NULL),
        .groups =
            g_hash_table_new_full(g_str_hash, g_str_equal, NULL, (GDestroyNotify)vh_group_free),
        .retry_at = INFINITY,
        .sweep_at = INFINITY,
        .next = vh_commit_new(1),
        .changed_parts = g_hash_table_new(NULL, NULL),
        .changed_entries = g_hash_table_new(NULL, NULL),
        .changed_leases = g_hash_table_new(NULL, NULL),
        .changed_txns = g_hash_table_new(NULL, NULL),
        .commit_at = INFINITY,
        .confirms = g_array_new(FALSE, FALSE, sizeof(vh_confirmation)),
        .rewrite_at = INFINITY,
        .loaded_parts = vh_id_table_new(NULL),
        .unread_updates = g_byte_array_new(),
    };
    engine->depot = vh_depot_new(config->disk, config->memory_bytes, &engine->part_bytes,
                                 &engine->root.counter);
    return engine;
}

static void end_loading(vh_engine *engine)
{
    g_clear_pointer(&engine->loaded_parts, g_hash_table_unref);
    g_clear_pointer(&engine->unread_updates, g_byte_array_unref);
}

void vh_engine_free(vh_engine *engine)
{
    if (!engine)
        return;
    g_autoptr(GList) peers = g_hash_table_get_values(engine->peers);
    for (GList *item = peers; item; item = item->next)
        vh_peer_end(engine, item->data, false);
    GHashTable *tables[] = {engine->peers,           engine->stalled_peers,  engine->locked_parts,
                            engine->locked_names,    engine->leases,         engine->parts,
                            engine->changed_entries, engine->changed_leases, engine->changed_parts,
                            engine->changed_txns};
    for (size_t i = 0; i < G_N_ELEMENTS(tables); i++)
        g_hash_table_unref(tables[i]);
    g_hash_table_unref(engine->groups);
    vh_depot_free(engine->depot);
    g_tree_unref(engine->entries);
    end_loading(engine);
    vh_commit_free(engine->next);
    vh_commit_free(engine->writing);
    g_array_unref(engine->confirms);
    g_free(engine->root.members);
    g_free(engine->root.witnessed);
    g_free(engine->trouble);
    g_free(engine->fatal);
    g_free(engine);
}

bool vh_engine_is_fresh(const vh_engine *engine)
{
    return engine->root.store == 0;
}

void vh_engine_start(vh_engine *engine, uint64_t random_id, double now)
{
    engine->now = engine->started = now;
    engine->sweep_at = INFINITY;
    g_autoptr(GList) leases = g_hash_table_get_values(engine->leases);
    for (GList *item = leases; item; item = item->next)
        vh_lease_leave(engine, item->data, false);
    if (vh_engine_is_fresh(engine))
        engine->root.store = random_id | 1;
    engine->root.epoch++;
    end_loading(engine);
    vh_engine_hurry(engine, engine->next->serial);
}

void vh_engine_commit_soon(vh_engine *engine)
{
    engine->commit_at = MIN(engine->commit_at, engine->now + COMMIT_DELAY);
}

uint64_t vh_engine_changed(vh_engine *engine, GHashTable *set, void *object)
{
    g_hash_table_add(set, object);
    vh_engine_commit_soon(engine);
    return engine->next->serial;
}

void vh_engine_erase(vh_engine *engine, vh_record_key key)
{
    vh_commit_delete(engine->next, key);
    vh_engine_commit_soon(engine);
}

void vh_engine_hurry(vh_engine *engine, uint64_t serial)
{
    if (serial == engine->next->serial)
        engine->commit_at = engine->now;
}

vh_status vh_engine_break(vh_engine *engine, vh_status status)
{
    if (status != VH_OK && !engine->fatal)
        engine->fatal = g_strdup(vh_last_error());
    return status;
}

void vh_engine_receive(vh_engine *engine, uint64_t peer, vh_message message, double now)
{
    engine->now = now;
    vh_job *job = vh_job_new(engine, message);
    if (!job)
        return;
    if (engine->fatal || !vh_job_admit(job, peer)) {
        vh_job_free(job);
        return;
    }
    vh_peer *closing = job->request->kind == VH_REQUEST(CLOSE) ? job->peer : NULL;
    vh_job_submit(job);
    if (closing)
        vh_peer_end(engine, closing, true);
}

void vh_engine_disconnected(vh_engine *engine, uint64_t peer_id, double now)
{
    engine->now = now;
    vh_peer *peer = g_hash_table_lookup(engine->peers, &peer_id);
    if (peer)
        vh_peer_end(engine, peer, false);
}

static const vh_commit *begin_commit(vh_engine *engine)
{
    if (engine->now >= engine->rewrite_at) {
        engine->rewrite_at = INFINITY;
        return engine->writing;
    }
    if (engine->writing || engine->now < engine->commit_at ||
        vh_engine_break(engine, vh_records_collect(engine)) != VH_OK)
        return NULL;
    vh_tally_commit_began(&engine->tally, engine->now);
    engine->writing = engine->next;
    engine->next = vh_commit_new(engine->writing->serial + 1);
    engine->commit_at = INFINITY;
    engine->pace = (vh_pace){0};
    return engine->writing;
}

const vh_commit *vh_engine_tick(vh_engine *engine, double now)
{
    engine->now = now;
    if (now >= engine->hold.expires)
        vh_hold_release(engine, engine->hold.peer, engine->hold.id);
    if (now >= engine->retry_at) {
        engine->retry_at = INFINITY;
        engine->stirred = true;
    }
    if (now >= engine->sweep_at)
        vh_lease_sweep(engine);
    vh_jobs_retry(engine);
    vh_tables_tend(engine);
    return engine->fatal ? NULL : begin_commit(engine);
}

double vh_engine_next_due(const vh_engine *engine)
{
    if (vh_tables_need_tending(engine))
        return engine->now;
    double due = MIN(engine->retry_at, engine->sweep_at);
    due = MIN(due, engine->writing ? engine->rewrite_at : engine->commit_at);
    return engine->hold.peer ? MIN(due, engine->hold.expires) : due;
}

void vh_engine_committed(vh_engine *engine, vh_status status, double now)
{
    engine->now = now;
    vh_tally_commit_ended(&engine->tally, status == VH_OK, now);
    g_clear_pointer(&engine->trouble, g_free);
    if (status != VH_OK) {
        engine->trouble = g_strdup(vh_last_error());
        engine->rewrite_at = now + REWRITE_DELAY;
        return;
    }
    engine->durable_serial = engine->writing->serial;
    vh_depot_committed(engine->depot);
    engine->stirred |= g_hash_table_size(engine->stalled_peers) > 0;
    engine->durable_position = engine->root.position;
    for (guint i = 0; i < engine->confirms->len; i++) {
        const vh_confirmation *confirmed = &g_array_index(engine->confirms, vh_confirmation, i);
        vh_lease *lease = vh_lease_find(engine, confirmed->lease);
        if (!lease || lease->durable == confirmed->number)
            continue;
        lease->durable = confirmed->number;
        if (lease->peer)
            vh_peer_notify(engine, lease->peer);
    }
    vh_jobs_answer_stored(engine);
    g_clear_pointer(&engine->writing, vh_commit_free);
}

void vh_engine_stop(vh_engine *engine)
{
    if (!engine->stopping && engine->commit_at < INFINITY)
        vh_engine_hurry(engine, engine->next->serial);
    engine->stopping = true;
}

bool vh_engine_has_ended(const vh_engine *engine, vh_status *status)
{
    if (engine->fatal)
        *status = vh_fail(VH_NO_MEMORY, "%s; what was confirmed is on disk", engine->fatal);
    else if (engine->stopping && engine->trouble)
        *status = vh_fail(VH_IO, "%s; unconfirmed writes were not stored", engine->trouble);
    else
        *status = VH_OK;
    return *status != VH_OK ||
           (engine->stopping && !engine->writing && engine->commit_at > engine->now);
}
