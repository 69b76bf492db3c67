#include "paramserver/engine/job.h"

#include "common/bfloat16.h"
#include "paramserver/engine/cut.h"
#include "paramserver/engine/lease.h"
#include "paramserver/engine/membership.h"
#include "paramserver/engine/read.h"
#include "paramserver/engine/reader.h"
#include "paramserver/engine/txn.h"
#include "paramserver/engine/write.h"
#include "paramserver/group/calls.h"
#include "paramserver/group/group.h"

#define POLL_SECONDS 0.05

static vh_status handle_ping(vh_job *)
{
    return VH_OK;
}

static vh_status handle_stop(vh_job *job)
{
    vh_engine_stop(job->engine);
    vh_job_answer_after(job, job->engine->next->serial);
    return VH_OK;
}

static vh_status handle_cancel(vh_job *job)
{
    vh_hold_release(job->engine, job->peer, job->request->target);
    vh_jobs_cancel(job->engine, job->peer, job->request->target);
    return VH_OK;
}

static const struct {
    vh_status (*handle)(vh_job *job);
    bool ordered, silent;
} kinds[] = {
    [VH_REQUEST(WRITE)] = {vh_handle_write, .ordered = true, .silent = true},
    [VH_REQUEST(READ)] = {vh_handle_read, .ordered = true},
    [VH_REQUEST(GROUP_NEXT)] = {vh_handle_group, .ordered = true},
    [VH_REQUEST(GROUP_NOW)] = {vh_handle_group},
    [VH_REQUEST(OPEN)] = {vh_handle_open},
    [VH_REQUEST(PING)] = {handle_ping},
    [VH_REQUEST(JOIN)] = {vh_handle_join},
    [VH_REQUEST(WATCH)] = {vh_handle_watch},
    [VH_REQUEST(HOLD)] = {vh_handle_hold},
    [VH_REQUEST(CUT)] = {vh_handle_cut},
    [VH_REQUEST(CANCEL)] = {handle_cancel, .silent = true},
    [VH_REQUEST(RESOLVE)] = {vh_handle_resolve},
    [VH_REQUEST(SETTLE)] = {vh_handle_settle},
    [VH_REQUEST(CLOSE)] = {handle_ping},
    [VH_REQUEST(STOP)] = {handle_stop},
    [VH_REQUEST(STATUS)] = {handle_ping},
};

vh_job *vh_job_new(vh_engine *engine, vh_message message)
{
    vh_arena *arena = vh_arena_new();
    vh_job *job = vh_arena_alloc(arena, sizeof *job);
    *job = (vh_job){engine,
                    .arena = arena,
                    .message = message,
                    .input = {&job->message},
                    .reply = VH_WIRE_NEW(arena, reply),
                    .arrived = engine->now};
    if (vh_proto_parse(arena, &vh__wire__request__descriptor, message.header.data,
                       message.header.size, &job->request) != VH_OK ||
        (size_t)job->request->kind >= G_N_ELEMENTS(kinds) || !kinds[job->request->kind].handle ||
        vh_message_widen(&job->message, job->request->narrow_frames,
                         job->request->n_narrow_frames) != VH_OK)
        g_clear_pointer(&job, vh_job_free);
    return job;
}

void vh_job_free(vh_job *job)
{
    if (job->engine->hold.cut == job->request)
        job->engine->hold.cut = NULL;
    vh_job_unpark(job);
    vh_message_clear(&job->message);
    vh_message_clear(&job->output.message);
    vh_arena_free(job->arena);
}

void vh_job_wait_and_poll(vh_job *job)
{
    job->waits = true;
    job->engine->retry_at = MIN(job->engine->retry_at, job->engine->now + POLL_SECONDS);
}

void vh_job_answer_after(vh_job *job, uint64_t serial)
{
    job->after_serial = MAX(job->after_serial, serial);
    vh_engine_hurry(job->engine, serial);
}

/* An outcome may differ if its write is replayed, so most are sent only once they are on disk. */
static GPtrArray *take_untold_outcomes(vh_peer *peer)
{
    const vh_lease *lease = peer->lease;
    GList *first = NULL;
    for (GList *item = lease->outcomes.tail; item; first = item, item = item->prev) {
        if (((vh_kept_outcome *)item->data)->outcome->number <= peer->told)
            break;
    }
    GPtrArray *untold = NULL;
    for (; first; first = first->next) {
        vh_outcome *outcome = ((vh_kept_outcome *)first->data)->outcome;
        if (outcome->number > lease->durable && !outcome->early)
            break;
        if (!untold)
            untold = g_ptr_array_new();
        g_ptr_array_add(untold, outcome);
        peer->told = outcome->number;
    }
    return untold;
}

void vh_peer_send(vh_engine *engine, vh_peer *peer, vh_reply *reply, const vh_message *frames)
{
    g_autoptr(GPtrArray) outcomes = take_untold_outcomes(peer);
    if (outcomes) {
        reply->outcomes = (vh_outcome **)outcomes->pdata;
        reply->n_outcomes = outcomes->len;
    }
    if (vh_is_reader(peer->id))
        vh_reader_seal(engine, reply);
    reply->opening = peer->opening;
    reply->sequence = peer->next_reply++;
    reply->durable = peer->lease->durable;
    reply->position = engine->durable_position;
    reply->stored_bytes = engine->part_bytes;
    reply->trouble = engine->trouble;
    vh_message message = {.frames = frames ? frames->frames : NULL};
    vh_message_set_header(&message, reply);
    engine->config.send(engine->config.context, peer->id, &message);
    vh_span_clear(&message.header);
}

void vh_peer_notify(vh_engine *engine, vh_peer *peer)
{
    vh_peer_send(engine, peer, &(vh_reply)VH__WIRE__REPLY__INIT, NULL);
}

static void answer(vh_job *job)
{
    job->reply->kind = VH_REPLY(ANSWER);
    job->reply->id = job->request->id;
    if (!kinds[job->request->kind].silent)
        vh_peer_send(job->engine, job->peer, job->reply, &job->output.message);
    vh_job_free(job);
}

/* Gives false if the job must wait. Otherwise the job is no longer the caller's. */
static bool run(vh_job *job)
{
    vh_engine *engine = job->engine;
    job->waits = false;
    vh_status status = vh_is_reader(job->peer->id) ? vh_reader_check(job) : VH_OK;
    if (status == VH_OK && !job->waits)
        status = kinds[job->request->kind].handle(job);
    if (job->waits)
        return false;
    if (job->request->urgent && job->peer->lease->applied > job->peer->lease->durable &&
        g_hash_table_contains(engine->changed_leases, job->peer->lease))
        vh_engine_hurry(engine, engine->next->serial);
    if (status != VH_OK) {
        job->reply->status = status;
        job->reply->message = vh_arena_strdup(job->arena, vh_last_error());
    }
    if (job->after_serial > engine->durable_serial)
        g_queue_push_tail(&engine->answers, job);
    else
        answer(job);
    return true;
}

void vh_peer_run(vh_engine *engine, vh_peer *peer)
{
    while (!g_queue_is_empty(&peer->jobs) && run(g_queue_peek_head(&peer->jobs)))
        g_queue_pop_head(&peer->jobs);
    if (g_queue_is_empty(&peer->jobs))
        g_hash_table_remove(engine->stalled_peers, &peer->id);
}

void vh_job_submit(vh_job *job)
{
    vh_engine *engine = job->engine;
    vh_peer *peer = job->peer;
    if (!kinds[job->request->kind].ordered) {
        /* A new hold lines up behind the writes and holds that wait already. */
        bool lines_up = job->request->kind == VH_REQUEST(HOLD);
        if (lines_up || !run(job))
            g_queue_push_tail(&engine->waiting, job);
        engine->stirred |= lines_up;
    } else if (!g_queue_is_empty(&peer->jobs) || !run(job)) {
        g_queue_push_tail(&peer->jobs, job);
        g_hash_table_insert(engine->stalled_peers, &peer->id, peer);
        engine->stirred |= engine->hold.cut != NULL;
    }
}

void vh_jobs_retry(vh_engine *engine)
{
    while (engine->stirred) {
        engine->stirred = false;
        g_autoptr(GList) stalled = g_hash_table_get_values(engine->stalled_peers);
        for (GList *item = stalled; item; item = item->next)
            vh_peer_run(engine, item->data);
        /* Once one of these stirs things, the ordered jobs get their turn first. */
        for (GList *item = engine->waiting.head, *next; item && !engine->stirred; item = next) {
            next = item->next;
            if (run(item->data))
                g_queue_delete_link(&engine->waiting, item);
        }
    }
}

void vh_jobs_answer_stored(vh_engine *engine)
{
    for (GList *item = engine->answers.head, *next; item; item = next) {
        vh_job *job = item->data;
        next = item->next;
        if (job->after_serial <= engine->durable_serial) {
            g_queue_delete_link(&engine->answers, item);
            answer(job);
        }
    }
}

/* An `id` of 0 stands for all. */
static void drop_jobs(GQueue *jobs, const vh_peer *peer, uint64_t id)
{
    for (GList *item = jobs->head, *next; item; item = next) {
        vh_job *job = item->data;
        next = item->next;
        if (job->peer == peer && (id == 0 || job->request->id == id)) {
            g_queue_delete_link(jobs, item);
            vh_job_free(job);
        }
    }
}

void vh_jobs_cancel(vh_engine *engine, const vh_peer *peer, uint64_t id)
{
    drop_jobs(&engine->waiting, peer, id);
}

vh_peer *vh_peer_new(vh_engine *engine, uint64_t id, vh_lease *lease, uint64_t opening)
{
    vh_peer *peer = g_new(vh_peer, 1);
    *peer = (vh_peer){id,
                      lease,
                      opening,
                      .next_request = opening + 1,
                      .received = lease->applied,
                      .snapshots = g_hash_table_new_full(vh_id_hash, g_int64_equal, g_free,
                                                         (GDestroyNotify)g_hash_table_unref)};
    lease->peer = peer;
    g_hash_table_insert(engine->peers, &peer->id, peer);
    return peer;
}

void vh_peer_end(vh_engine *engine, vh_peer *peer, bool for_good)
{
    vh_hold_release(engine, peer, engine->hold.id);
    drop_jobs(&peer->jobs, peer, 0);
    drop_jobs(&engine->waiting, peer, 0);
    drop_jobs(&engine->answers, peer, 0);
    g_hash_table_remove(engine->stalled_peers, &peer->id);
    g_hash_table_remove(engine->peers, &peer->id);
    g_hash_table_unref(peer->snapshots);
    vh_lease_leave(engine, peer->lease, for_good);
    g_free(peer);
}
