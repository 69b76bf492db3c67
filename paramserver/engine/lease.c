#include "paramserver/engine/lease.h"

#include <math.h>

#include "paramserver/engine/txn.h"

/* Seconds of absence. Clients with unconfirmed writes try to reconnect ten times a second. */
#define GONE_AFTER 1.5
#define STAGING_KEPT 60.0
#define LEASE_KEPT (7 * 24 * 3600.0)

vh_lease *vh_lease_find(const vh_engine *engine, uint64_t id)
{
    return g_hash_table_lookup(engine->leases, &id);
}

vh_lease *vh_lease_get(vh_engine *engine, uint64_t id)
{
    vh_lease *lease = vh_lease_find(engine, id);
    if (lease)
        return lease;
    lease = g_new(vh_lease, 1);
    *lease = (vh_lease){.id = id,
                        .frontier = g_array_new(FALSE, FALSE, sizeof(uint64_t)),
                        .txns = vh_id_table_new((GDestroyNotify)vh_txn_free)};
    g_hash_table_insert(engine->leases, &lease->id, lease);
    vh_lease_leave(engine, lease, false);
    return lease;
}

void vh_lease_free(vh_lease *lease)
{
    vh_lease_acknowledge(lease, UINT64_MAX);
    g_hash_table_unref(lease->txns);
    g_array_unref(lease->frontier);
    g_free(lease);
}

void vh_lease_changed(vh_engine *engine, vh_lease *lease)
{
    lease->stored = true;
    vh_engine_changed(engine, engine->changed_leases, lease);
}

void vh_lease_keep_outcome(vh_lease *lease, const vh_outcome *outcome)
{
    vh_kept_outcome *kept = g_new(vh_kept_outcome, 1);
    kept->arena = vh_arena_new();
    kept->outcome = vh_proto_copy(kept->arena, outcome);
    g_queue_push_tail(&lease->outcomes, kept);
}

void vh_lease_acknowledge(vh_lease *lease, uint64_t number)
{
    vh_kept_outcome *kept;
    while ((kept = g_queue_peek_head(&lease->outcomes)) && kept->outcome->number <= number) {
        vh_arena_free(kept->arena);
        g_free(g_queue_pop_head(&lease->outcomes));
    }
}

void vh_lease_set_frontier(vh_lease *lease, const uint64_t *numbers, size_t count)
{
    g_array_set_size(lease->frontier, 0);
    g_array_append_vals(lease->frontier, numbers, count);
}

bool vh_lease_is_gone(const vh_engine *engine, const vh_lease *lease)
{
    if (lease && lease->peer)
        return false;
    return engine->now > (lease ? lease->absent_since : engine->started) + GONE_AFTER;
}

bool vh_lease_is_long_gone(const vh_engine *engine, const vh_lease *lease)
{
    return !lease->peer && engine->now - lease->absent_since >= STAGING_KEPT;
}

/* Ends the transactions that no other server depends on, and gives whether that is all of them. */
static bool end_private_txns(vh_engine *engine, vh_lease *lease, bool aborted_too)
{
    g_autoptr(GList) txns = g_hash_table_get_values(lease->txns);
    for (GList *item = txns; item; item = item->next) {
        vh_txn *txn = item->data;
        if (txn->record->state == VH_TXN(OPEN) ||
            (aborted_too && txn->record->state == VH_TXN(ABORTED)))
            vh_txn_end(engine, txn);
    }
    return g_hash_table_size(lease->txns) == 0;
}

static void expire(vh_engine *engine, vh_lease *lease)
{
    if (!end_private_txns(engine, lease, true))
        return;
    if (lease->stored)
        vh_engine_erase(engine, VH_RECORD_KEY(VH_TABLE_LEASE, lease->id));
    g_hash_table_remove(engine->changed_leases, lease);
    g_hash_table_remove(engine->leases, &lease->id);
}

void vh_lease_leave(vh_engine *engine, vh_lease *lease, bool for_good)
{
    lease->peer = NULL;
    lease->absent_since = engine->now;
    engine->sweep_at = MIN(engine->sweep_at, engine->now + STAGING_KEPT);
    engine->stirred = true;
    if (for_good)
        expire(engine, lease);
}

void vh_lease_sweep(vh_engine *engine)
{
    engine->sweep_at = INFINITY;
    g_autoptr(GList) leases = g_hash_table_get_values(engine->leases);
    for (GList *item = leases; item; item = item->next) {
        vh_lease *lease = item->data;
        double absence = engine->now - lease->absent_since;
        if (lease->peer)
            continue;
        engine->sweep_at =
            MIN(engine->sweep_at, engine->now + (absence < STAGING_KEPT ? STAGING_KEPT : 3600));
        if (absence >= (lease->stored ? LEASE_KEPT : STAGING_KEPT))
            expire(engine, lease);
        else if (absence >= STAGING_KEPT)
            end_private_txns(engine, lease, false);
    }
}
