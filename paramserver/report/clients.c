#include "paramserver/report/clients.h"

#include "paramserver/engine/lease.h"
#include "paramserver/engine/txn.h"
#include "paramserver/group/report.h"

#define MAX_LISTED 1024

/* Seconds. Until a commit is this old, writes that wait for it are the usual course of things. */
#define SLOW_COMMIT 0.1

/* A client that has not been back since the server started is known only by its lease. */
static json_t *name_of(const vh_lease *lease)
{
    if (!lease)
        return json_null();
    return *lease->tally.label ? vh_json_from_text(lease->tally.label)
                               : json_sprintf("lease %016" G_GINT64_MODIFIER "x", lease->id);
}

typedef struct {
    const vh_engine *engine;
    bool connected; /* Those that this pass lists. */
    json_t *list;
} workers;

static void add_worker(void *context, const vh_worker_report *worker)
{
    workers *w = context;
    if (worker->connected != w->connected || json_array_size(w->list) >= MAX_LISTED)
        return;
    const vh_lease *lease = vh_lease_find(w->engine, worker->lease);
    /* A round's writes are one update, made to the values that they were computed from. */
    bool in_rounds = g_strv_contains((const char *[]){"synchronous", "quorum", NULL}, worker->mode);
    uint64_t staleness = lease && !in_rounds ? lease->tally.staleness : 0;
    json_array_append_new(w->list,
                          json_pack("{so ss si sI sI so sb}", "job", vh_json_from_text(worker->job),
                                    "mode", worker->mode, "rank", worker->rank, "step",
                                    (json_int_t)worker->step, "staleness", (json_int_t)staleness,
                                    "client", name_of(lease), "connected", worker->connected));
}

json_t *vh_report_workers(vh_engine *engine)
{
    workers w = {engine, true, json_array()};
    vh_engine_visit_workers(engine, add_worker, &w);
    w.connected = false;
    vh_engine_visit_workers(engine, add_worker, &w);
    return w.list;
}

typedef struct {
    const char *kind;
    const vh_lease *holder;
    const char *subject;
} obstacle;

static obstacle find_lock(const vh_engine *engine, vh_wire_op *const *ops, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const vh_txn *txn = vh_txn_locking(engine, ops[i]);
        if (!txn)
            continue;
        const vh_part *part = g_hash_table_lookup(engine->parts, &ops[i]->part);
        return (obstacle){"lock", txn->lease,
                          part            ? part->name
                          : *ops[i]->name ? ops[i]->name + 1
                                          : NULL};
    }
    return (obstacle){0};
}

static const vh_lease *find_laggard(const vh_engine *engine, const vh_request *cut)
{
    for (size_t i = 0; i < cut->n_frontiers; i++) {
        const vh_lease *lease = vh_lease_find(engine, cut->frontiers[i]->lease);
        if (lease && lease->applied < cut->frontiers[i]->numbers[0])
            return lease;
    }
    return NULL;
}

static obstacle find_obstacle(const vh_engine *engine, const vh_job *job)
{
    const vh_request *request = job->request;
    bool is_write = request->kind == VH_REQUEST(WRITE);
    if (is_write && engine->stopping)
        return (obstacle){"stop"};
    obstacle lock = is_write ? find_lock(engine, request->changes, request->n_changes)
                             : find_lock(engine, request->ops, request->n_ops);
    if (lock.kind)
        return lock;
    if (request->kind == VH_REQUEST(WATCH))
        return (obstacle){"publish", .subject = request->ops[0]->name + !!*request->ops[0]->name};
    if (request->kind == VH_REQUEST(CUT))
        return (obstacle){"writes", find_laggard(engine, request)};
    return (obstacle){"cut", engine->hold.peer ? engine->hold.peer->lease : NULL};
}

typedef struct {
    const vh_engine *engine;
    json_t *list;
    GHashTable *listed;  /* Leases. A client is listed once, with the first of its waits. */
    GHashTable *awaited; /* By job: the lease of a worker that it waits for. */
} waits;

static void add_wait(waits *w, const vh_lease *lease, obstacle cause, double since)
{
    if (json_array_size(w->list) >= MAX_LISTED || !g_hash_table_add(w->listed, (void *)lease))
        return;
    json_array_append_new(w->list,
                          json_pack("{so ss so so sf}", "client", name_of(lease), "for", cause.kind,
                                    "holder", name_of(cause.holder), "subject",
                                    cause.subject ? vh_json_from_text(cause.subject) : json_null(),
                                    "seconds", w->engine->now - since));
}

static void note_awaited(void *awaited, const vh_worker_report *worker)
{
    if (worker->awaited)
        g_hash_table_insert(awaited, g_strdup(worker->job), GSIZE_TO_POINTER(worker->lease));
}

static void add_member(void *context, const vh_worker_report *worker)
{
    waits *w = context;
    const vh_lease *lease = worker->waits ? vh_lease_find(w->engine, worker->lease) : NULL;
    const vh_job *job = lease && lease->peer ? g_queue_peek_head(&lease->peer->jobs) : NULL;
    uint64_t holder = GPOINTER_TO_SIZE(g_hash_table_lookup(w->awaited, worker->job));
    if (job)
        add_wait(w, lease, (obstacle){"round", vh_lease_find(w->engine, holder), worker->job},
                 job->arrived);
}

static void add_job(void *waiting, void *context)
{
    const vh_job *job = waiting;
    add_wait(context, job->peer->lease, find_obstacle(job->engine, job), job->arrived);
}

static void add_stalled_peer(void *, void *peer, void *context)
{
    add_job(g_queue_peek_head(&((vh_peer *)peer)->jobs), context);
}

static void add_answer(void *done, void *context)
{
    const vh_job *job = done;
    add_wait(context, job->peer->lease, (obstacle){"disk"}, job->arrived);
}

static void add_writer(void *, void *peer, void *context)
{
    waits *w = context;
    const vh_lease *lease = ((vh_peer *)peer)->lease;
    if (lease->applied > lease->durable)
        add_wait(w, lease, (obstacle){"disk"}, w->engine->tally.commit_began);
}

json_t *vh_report_waits(vh_engine *engine)
{
    g_autoptr(GHashTable) listed = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) awaited = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    waits w = {engine, json_array(), listed, awaited};
    vh_engine_visit_workers(engine, note_awaited, awaited);
    vh_engine_visit_workers(engine, add_member, &w);
    g_hash_table_foreach(engine->stalled_peers, add_stalled_peer, &w);
    g_list_foreach(engine->answers.head, add_answer, &w);
    if (engine->writing && engine->now - engine->tally.commit_began >= SLOW_COMMIT)
        g_hash_table_foreach(engine->peers, add_writer, &w);
    g_list_foreach(engine->waiting.head, add_job, &w);
    return w.list;
}
