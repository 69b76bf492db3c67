#include "paramserver/engine/txn.h"

#include "paramserver/engine/catalog.h"
#include "paramserver/engine/change.h"
#include "paramserver/engine/job.h"
#include "paramserver/engine/lease.h"

/* Seconds. A client that is connected, but has not decided in this time, is taken to be stuck. */
#define PATIENCE 10.0
#define DOUBT_INTERVAL 0.25

vh_txn *vh_txn_find(const vh_engine *engine, uint64_t lease_id, uint64_t serial)
{
    vh_lease *lease = vh_lease_find(engine, lease_id);
    return lease ? g_hash_table_lookup(lease->txns, &serial) : NULL;
}

static void set_lock(GHashTable *locks, void *key, vh_txn *owner)
{
    if (owner)
        g_hash_table_replace(locks, key, owner);
    else
        g_hash_table_remove(locks, key);
}

static void set_locks(vh_engine *engine, const vh_txn *txn, vh_txn *owner)
{
    for (size_t i = 0; i < txn->record->n_changes; i++) {
        vh_wire_op *op = txn->record->changes[i];
        if (op->part)
            set_lock(engine->locked_parts, &op->part, owner);
        else
            set_lock(engine->locked_names, op->name, owner);
    }
    engine->stirred |= txn->record->n_changes > 0;
}

vh_txn *vh_txn_new(vh_engine *engine, const Vh__Stored__Transaction *record)
{
    vh_txn *txn = g_new(vh_txn, 1);
    *txn =
        (vh_txn){vh_lease_get(engine, record->lease), vh_id_table_new((GDestroyNotify)vh_part_free),
                 vh_arena_new(), .prepared_at = engine->now};
    txn->record = vh_proto_copy(txn->arena, record);
    g_hash_table_insert(txn->lease->txns, &txn->record->serial, txn);
    set_locks(engine, txn, txn);
    return txn;
}

static void set_state(vh_engine *engine, vh_txn *txn, Vh__Stored__Transaction__State state)
{
    txn->record->state = state;
    txn->serial = vh_engine_changed(engine, engine->changed_txns, txn);
    vh_lease_changed(engine, txn->lease);
}

vh_txn *vh_txn_begin(vh_engine *engine, uint64_t lease, uint64_t serial)
{
    Vh__Stored__Transaction record = VH__STORED__TRANSACTION__INIT;
    record.lease = lease;
    record.serial = serial;
    vh_txn *txn = vh_txn_new(engine, &record);
    set_state(engine, txn, VH_TXN(OPEN));
    return txn;
}

void vh_txn_free(vh_txn *txn)
{
    g_hash_table_unref(txn->staged);
    vh_arena_free(txn->arena);
    g_free(txn);
}

static gboolean erase_part(void *, void *part, void *engine)
{
    vh_part_erase(engine, part);
    return TRUE;
}

void vh_txn_end(vh_engine *engine, vh_txn *txn)
{
    set_locks(engine, txn, NULL);
    g_hash_table_foreach_steal(txn->staged, erase_part, engine);
    g_hash_table_remove(engine->changed_txns, txn);
    vh_engine_erase(engine,
                    VH_RECORD_KEY(VH_TABLE_TRANSACTION, txn->lease->id, txn->record->serial));
    g_hash_table_remove(txn->lease->txns, &txn->record->serial);
}

void vh_txn_prepare(vh_engine *engine, vh_txn *txn, const vh_request *request)
{
    for (size_t i = 0; i < request->n_changes; i++)
        VH_WIRE_APPEND(txn->arena, txn->record, changes,
                       vh_proto_copy(txn->arena, request->changes[i]));
    txn->record->home = request->home;
    txn->prepared_at = engine->now;
    set_state(engine, txn, VH_TXN(PREPARED));
    set_locks(engine, txn, txn);
}

void vh_txn_decide(vh_engine *engine, vh_txn *txn, bool committed)
{
    g_hash_table_foreach_steal(txn->staged, erase_part, engine);
    set_state(engine, txn, committed ? VH_TXN(COMMITTED) : VH_TXN(ABORTED));
}

void vh_txn_settle(vh_engine *engine, vh_txn *txn, bool committed)
{
    if (committed)
        vh_changes_replace(engine, txn, txn->record->changes, txn->record->n_changes);
    vh_txn_end(engine, txn);
}

static gboolean has_prefix(void *name, void *, void *prefix)
{
    return g_str_has_prefix(name, prefix);
}

vh_txn *vh_txn_locking(const vh_engine *engine, const vh_wire_op *op)
{
    if (op->kind == VH_WIRE_OP(LIST))
        return g_hash_table_find(engine->locked_names, has_prefix, op->name);
    if (!op->part)
        return g_hash_table_lookup(engine->locked_names, op->name);
    vh_txn *txn = g_hash_table_lookup(engine->locked_parts, &op->part);
    for (size_t i = 0; !txn && i < op->n_others; i++)
        txn = g_hash_table_lookup(engine->locked_parts, &op->others[i]);
    return txn;
}

static void report_doubt(vh_job *job, const vh_txn *txn)
{
    vh_engine *engine = job->engine;
    bool orphaned = !txn->lease->peer && (txn->lease->absent_since > engine->started ||
                                          vh_lease_is_gone(engine, txn->lease));
    if ((!orphaned && engine->now < txn->prepared_at + PATIENCE) || engine->now < job->next_doubt)
        return;
    job->next_doubt = engine->now + DOUBT_INTERVAL;
    vh_txn_id id = VH__WIRE__TRANSACTION_ID__INIT;
    id.lease = txn->lease->id;
    id.serial = txn->record->serial;
    vh_reply doubt = VH__WIRE__REPLY__INIT;
    doubt.kind = VH_REPLY(DOUBT);
    doubt.doubted = &id;
    doubt.home = txn->record->home;
    vh_peer_send(engine, job->peer, &doubt, NULL);
}

bool vh_job_meets_lock(vh_job *job, vh_wire_op *const *ops, size_t count)
{
    vh_engine *engine = job->engine;
    if (g_hash_table_size(engine->locked_parts) + g_hash_table_size(engine->locked_names) == 0)
        return false;
    for (size_t i = 0; i < count; i++) {
        vh_txn *txn = vh_txn_locking(engine, ops[i]);
        if (txn) {
            report_doubt(job, txn);
            vh_job_wait_and_poll(job);
            return true;
        }
    }
    return false;
}

vh_status vh_handle_resolve(vh_job *job)
{
    const vh_txn_id *id = job->request->doubted;
    VH_REQUIRE(id);
    vh_txn *txn = vh_txn_find(job->engine, id->lease, id->serial);
    if (!txn)
        txn = vh_txn_begin(job->engine, id->lease, id->serial);
    VH_REQUIRE(txn->record->state != VH_TXN(PREPARED));
    if (txn->record->state == VH_TXN(OPEN))
        vh_txn_decide(job->engine, txn, false);
    job->reply->doubted = job->request->doubted;
    job->reply->committed = txn->record->state == VH_TXN(COMMITTED);
    vh_job_answer_after(job, txn->serial);
    return VH_OK;
}

vh_status vh_handle_settle(vh_job *job)
{
    vh_engine *engine = job->engine;
    const vh_txn_id *id = job->request->doubted;
    VH_REQUIRE(id);
    if (engine->hold.peer && job->request->committed) {
        job->waits = true;
        return VH_OK;
    }
    vh_txn *txn = vh_txn_find(engine, id->lease, id->serial);
    if (txn && txn->record->state == VH_TXN(PREPARED))
        vh_txn_settle(engine, txn, job->request->committed);
    /* Even if someone else settled it: the home may forget only what is on disk here. */
    vh_job_answer_after(job, engine->next->serial);
    return VH_OK;
}
