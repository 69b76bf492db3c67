#include "paramserver/engine/cut.h"

#include "paramserver/engine/job.h"
#include "paramserver/engine/lease.h"
#include "paramserver/engine/read.h"
#include "paramserver/engine/reader.h"
#include "paramserver/engine/txn.h"

/* The longest that a stuck client can hold up the writers. Longer than a drain waits for the dead.
 */
#define HOLD_SECONDS 3.0

bool vh_hold_stops(const vh_engine *engine, const vh_job *write)
{
    const vh_request *cut = engine->hold.cut;
    if (!engine->hold.peer)
        return false;
    /* The hold has reported this transaction as undecided. */
    if (!cut || write->request->finish == VH_FINISH(DECIDE))
        return true;
    for (size_t i = 0; i < cut->n_frontiers; i++) {
        if (cut->frontiers[i]->lease == write->peer->lease->id)
            return write->request->number > cut->frontiers[i]->numbers[0];
    }
    return true;
}

void vh_hold_release(vh_engine *engine, const vh_peer *peer, uint64_t id)
{
    if (peer && engine->hold.peer == peer && engine->hold.id == id) {
        if (vh_is_reader(peer->id))
            vh_reader_held(engine, engine->now - (engine->hold.expires - HOLD_SECONDS));
        engine->hold = (vh_hold){0};
        engine->stirred = true;
    }
}

static void report_commit(void *serial, void *value, void *context)
{
    const vh_txn *txn = value;
    vh_job *job = context;
    if (txn->record->state != VH_TXN(COMMITTED))
        return;
    vh_txn_id *id = VH_WIRE_NEW(job->arena, transaction_id);
    id->lease = txn->lease->id;
    id->serial = *(uint64_t *)serial;
    VH_WIRE_APPEND(job->arena, job->reply, commits, id);
    vh_job_answer_after(job, txn->serial);
}

static void report_lease(void *id, void *value, void *context)
{
    const vh_lease *lease = value;
    vh_job *job = context;
    g_hash_table_foreach(lease->txns, report_commit, job);
    if (lease->frontier->len == 0 || vh_lease_is_long_gone(job->engine, lease))
        return;
    vh_frontier *frontier = VH_WIRE_NEW(job->arena, frontier);
    frontier->lease = *(uint64_t *)id;
    frontier->connected = lease->peer != NULL;
    frontier->n_numbers = lease->frontier->len;
    frontier->numbers =
        vh_arena_copy(job->arena, lease->frontier->data, frontier->n_numbers * sizeof(uint64_t));
    VH_WIRE_APPEND(job->arena, job->reply, frontiers, frontier);
}

static bool waits_for_workers(const vh_peer *peer)
{
    return peer->jobs.head && ((const vh_job *)peer->jobs.head->data)->parked;
}

vh_status vh_handle_hold(vh_job *job)
{
    vh_engine *engine = job->engine;
    /* The cut would need the client's own write, which needs others that the hold would stop. */
    job->waits = engine->hold.peer != NULL || waits_for_workers(job->peer);
    if (!job->waits) {
        engine->hold = (vh_hold){job->peer, job->request->id, engine->now + HOLD_SECONDS};
        g_hash_table_foreach(engine->leases, report_lease, job);
    }
    return VH_OK;
}

/* Makes the job wait if a write that the cut needs has yet to arrive. */
static vh_status drain(vh_job *job)
{
    vh_engine *engine = job->engine;
    for (size_t i = 0; i < job->request->n_frontiers; i++) {
        const vh_frontier *needed = job->request->frontiers[i];
        vh_lease *lease = vh_lease_find(engine, needed->lease);
        if (lease && lease->peer)
            vh_peer_run(engine, lease->peer);
        if ((lease ? lease->applied : 0) >= needed->numbers[0] ||
            (!needed->connected && vh_lease_is_gone(engine, lease)))
            continue;
        /* It waits for a transaction, which in turn waits for the hold. */
        if (lease && lease->peer && !g_queue_is_empty(&lease->peer->jobs) &&
            !waits_for_workers(lease->peer)) {
            job->waits = false;
            return vh_fail(VH_ABORTED, "a transaction is in the way of the cut");
        }
        vh_job_wait_and_poll(job);
    }
    return VH_OK;
}

static vh_status take_cut(vh_job *job)
{
    vh_engine *engine = job->engine;
    const vh_request *request = job->request;
    for (size_t i = 0; i < request->n_frontiers; i++)
        VH_REQUIRE(request->frontiers[i]->n_numbers == 1);
    engine->hold.cut = request;
    for (size_t i = 0; i < request->n_commits; i++) {
        vh_txn *txn = vh_txn_find(engine, request->commits[i]->lease, request->commits[i]->serial);
        if (txn && txn->record->state == VH_TXN(PREPARED))
            vh_txn_settle(engine, txn, true);
    }
    VH_TRY(drain(job));
    return job->waits ? VH_OK : vh_read_run(job);
}

vh_status vh_handle_cut(vh_job *job)
{
    vh_engine *engine = job->engine;
    if (engine->hold.peer != job->peer || engine->hold.id != job->request->target)
        return vh_fail(VH_ABORTED, "the cut took too long: a server or a writer is stalled");
    vh_status status = take_cut(job);
    if (!job->waits)
        vh_hold_release(engine, job->peer, job->request->target);
    return status;
}
