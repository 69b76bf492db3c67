#include "paramserver/engine/write.h"

#include "paramserver/engine/change.h"
#include "paramserver/engine/cut.h"
#include "paramserver/engine/job.h"
#include "paramserver/engine/lease.h"
#include "paramserver/engine/room.h"
#include "paramserver/engine/stage.h"
#include "paramserver/engine/txn.h"
#include "paramserver/group/calls.h"
#include "paramserver/group/group.h"
#include "paramserver/table/requests.h"

static vh_txn *find_txn(const vh_job *job)
{
    return vh_txn_find(job->engine, job->peer->lease->id, job->request->transaction);
}

static vh_status open_txn(vh_job *job, vh_txn **out)
{
    const vh_request *request = job->request;
    *out = find_txn(job);
    if (!*out && request->begins)
        *out = vh_txn_begin(job->engine, job->peer->lease->id, request->transaction);
    if (!*out || (*out)->record->state != VH_TXN(OPEN))
        return vh_fail(VH_ABORTED, "the transaction was abandoned while its client was away");
    return VH_OK;
}

vh_status vh_write_stage(vh_job *job, vh_txn **txn)
{
    const vh_request *request = job->request;
    *txn = NULL;
    VH_REQUIRE(request->transaction || (request->finish == VH_FINISH(APPLY) && !request->n_ops));
    if (request->transaction)
        VH_TRY(open_txn(job, txn));
    for (size_t i = 0; i < request->n_ops; i++)
        VH_TRY(vh_stage_run(job, *txn, request->ops[i]));
    return VH_OK;
}

static vh_status execute(vh_job *job, vh_outcome *outcome)
{
    vh_engine *engine = job->engine;
    const vh_request *request = job->request;
    vh_txn *txn = NULL;
    if (engine->trouble && request->n_ops + request->n_changes > 0) {
        outcome->early = true;
        return vh_fail(VH_IO, "the server takes no writes for now: %s", engine->trouble);
    }
    VH_TRY(vh_write_stage(job, &txn));
    if (request->finish == VH_FINISH(KEEP))
        return VH_OK;

    g_autoptr(vh_changes) changes = NULL;
    VH_TRY(vh_changes_check(job, txn, outcome, &changes));
    if (request->finish == VH_FINISH(PREPARE)) {
        vh_txn_prepare(engine, txn, request);
        return VH_OK;
    }
    VH_TRY(vh_engine_break(engine, vh_changes_apply(changes)));
    if (request->finish == VH_FINISH(DECIDE))
        vh_txn_decide(engine, txn, true);
    else if (txn)
        vh_txn_end(engine, txn);
    return VH_OK;
}

/* A refusal ends the transaction, so that its later writes are refused too. */
static void refuse(vh_job *job, vh_status status, vh_outcome *outcome)
{
    outcome->status = status;
    outcome->message = (char *)vh_last_error();
    outcome->subject = job->reply->subject;
    vh_txn *txn = find_txn(job);
    if (txn && txn->record->state == VH_TXN(OPEN))
        vh_txn_end(job->engine, txn);
}

static void conclude(vh_job *job, vh_status status, vh_outcome *outcome)
{
    vh_engine *engine = job->engine;
    const vh_request *request = job->request;
    vh_lease *lease = job->peer->lease;
    outcome->number = request->number;
    if (status != VH_OK)
        refuse(job, status, outcome);
    if (status != VH_OK || outcome->n_results > 0)
        vh_lease_keep_outcome(lease, outcome);
    if (outcome->early)
        vh_peer_notify(engine, job->peer);
    lease->applied = request->number;
    vh_tally_write(&engine->tally, &lease->tally, vh_message_bytes(&job->message));
    if (request->n_frontier > 0)
        vh_lease_set_frontier(lease, request->frontier, request->n_frontier);
    vh_lease_changed(engine, lease);
    vh_job_unpark(job);
    engine->stirred |= engine->hold.cut != NULL;
}

bool vh_write_run(vh_job *job)
{
    vh_outcome outcome = VH__WIRE__OUTCOME__INIT;
    vh_status status = vh_room_admit(job);
    if (job->waits)
        return false;
    if (status == VH_OK)
        status = execute(job, &outcome);
    conclude(job, status, &outcome);
    return status == VH_OK;
}

void vh_write_skip(vh_job *job, vh_status status)
{
    vh_txn *txn = find_txn(job);
    if (txn && status == VH_OK)
        vh_txn_end(job->engine, txn);
    conclude(job, status, &(vh_outcome)VH__WIRE__OUTCOME__INIT);
}

bool vh_write_has_ended(const vh_job *job)
{
    return job->peer->lease->applied >= job->request->number;
}

bool vh_write_must_wait(vh_job *job)
{
    const vh_engine *engine = job->engine;
    job->waits = engine->stopping || engine->fatal || vh_hold_stops(engine, job) ||
                 vh_table_write_waits(job);
    return job->waits || vh_job_meets_lock(job, job->request->changes, job->request->n_changes);
}

vh_status vh_handle_write(vh_job *job)
{
    if (vh_write_has_ended(job) || vh_write_must_wait(job))
        return VH_OK;
    if (job->request->finish == VH_FINISH(END))
        vh_write_skip(job, VH_OK);
    else if (vh_group_claims_write(job))
        vh_group_handle_write(job);
    else
        vh_write_run(job);
    return VH_OK;
}
