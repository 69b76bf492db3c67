#include "paramserver/engine/membership.h"

#include <inttypes.h>

#include "paramserver/engine/job.h"
#include "paramserver/engine/lease.h"
#include "paramserver/engine/reader.h"
#include "paramserver/engine/witness.h"

/* For a connection that has no peer. */
static void send_reply(vh_job *job, uint64_t peer_id)
{
    vh_reply *reply = job->reply;
    reply->id = reply->opening = job->request->id;
    reply->store = job->engine->root.store;
    vh_message_set_header(&job->output.message, reply);
    job->engine->config.send(job->engine->config.context, peer_id, &job->output.message);
}

static void turn_away(vh_job *job, uint64_t peer_id, vh_status status)
{
    vh_reply *reply = job->reply;
    reply->kind = status == VH_OK ? VH_REPLY(STALE) : VH_REPLY(ANSWER);
    reply->status = status;
    reply->message = status == VH_OK ? NULL : (char *)vh_last_error();
    send_reply(job, peer_id);
}

static void tell_status(vh_job *job, uint64_t peer_id)
{
    const vh_engine_config *config = &job->engine->config;
    g_autofree char *report = config->report ? config->report(config->context) : NULL;
    job->reply->kind = VH_REPLY(ANSWER);
    job->reply->report = report;
    send_reply(job, peer_id);
}

static vh_status check_open(const vh_engine *engine, const vh_request *request)
{
    if (request->protocol != VH_PROTOCOL)
        return vh_fail(VH_UNSUPPORTED, "the server speaks protocol %d and the client %u",
                       VH_PROTOCOL, request->protocol);
    const vh_lease *lease = vh_lease_find(engine, request->lease);
    if (!lease && request->acknowledged > 0)
        return vh_fail(VH_FENCED, "the server does not know this client: its lease expired, or the "
                                  "shard was rolled back");
    if (lease && lease->durable < request->acknowledged)
        return vh_fail(VH_CORRUPT,
                       "the shard was rolled back: it has this client's write %" PRIu64
                       ", but had confirmed %" PRIu64,
                       lease->durable, request->acknowledged);
    return VH_OK;
}

static bool admit_open(vh_job *job, uint64_t peer_id, vh_peer *old)
{
    vh_engine *engine = job->engine;
    const vh_request *request = job->request;
    vh_status status = check_open(engine, request);
    if (status != VH_OK) {
        turn_away(job, peer_id, status);
        return false;
    }
    if (old)
        vh_peer_end(engine, old, false);
    vh_lease *lease = vh_lease_get(engine, request->lease);
    if (lease->peer && lease->peer->opening > request->id)
        return false;
    if (lease->peer)
        vh_peer_end(engine, lease->peer, false);
    vh_lease_acknowledge(lease, request->acknowledged);
    g_strlcpy(lease->tally.label, request->label, sizeof lease->tally.label);
    job->peer = vh_peer_new(engine, peer_id, lease, request->id);
    return true;
}

bool vh_job_admit(vh_job *job, uint64_t peer_id)
{
    const vh_request *request = job->request;
    if (vh_is_reader(peer_id))
        vh_reader_disarm(job->engine, peer_id, job->request);
    vh_peer *peer = g_hash_table_lookup(job->engine->peers, &peer_id);
    if (request->kind == VH_REQUEST(STATUS)) {
        tell_status(job, peer_id);
        return false;
    }
    if (peer && request->id < peer->next_request)
        return false;
    if (request->kind == VH_REQUEST(OPEN))
        return admit_open(job, peer_id, peer);
    if (!peer || request->id != peer->next_request || request->epoch != job->engine->root.epoch ||
        request->number != peer->received + (request->kind == VH_REQUEST(WRITE))) {
        turn_away(job, peer_id, VH_OK);
        return false;
    }
    peer->next_request++;
    peer->received = request->number;
    vh_lease_acknowledge(peer->lease, MIN(request->acknowledged, peer->lease->durable));
    vh_witness_note(job->engine, request);
    job->peer = peer;
    return true;
}

vh_status vh_handle_open(vh_job *job)
{
    const Vh__Stored__Root *root = &job->engine->root;
    vh_reply *reply = job->reply;
    reply->epoch = root->epoch;
    reply->applied = job->peer->lease->applied;
    reply->store = root->store;
    return VH_OK;
}

vh_status vh_handle_join(vh_job *job)
{
    vh_engine *engine = job->engine;
    const vh_request *request = job->request;
    VH_REQUIRE(request->n_members <= VH_MAX_SHARDS);
    if (engine->root.n_members == 0 && request->n_members > 0) {
        engine->root.members = g_memdup2(request->members, request->n_members * sizeof(uint64_t));
        engine->root.n_members = request->n_members;
        engine->root_serial = engine->next->serial;
    }
    vh_job_answer_after(job, engine->root_serial);
    job->reply->n_members = engine->root.n_members;
    job->reply->members = engine->root.members;
    job->reply->n_positions = engine->root.n_witnessed;
    job->reply->positions = engine->root.witnessed;
    return VH_OK;
}
