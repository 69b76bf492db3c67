#include "paramserver/report/clients.h"

#include "paramserver/engine/lease.h"
#include "paramserver/engine/txn.h"

#define MAX_LISTED 1024
#define PROGRESS_LETTER "p"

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

/* Progress of a worker has the key "JOB/RANK". Other keys are steps of their own. */
static json_t *describe_worker(const vh_entry *entry, const vh_lease *lease)
{
    const char *key = entry->fields.name + 1, *slash = strrchr(key, '/');
    guint64 rank;
    if (!slash || !g_ascii_string_to_unsigned(slash + 1, 10, 0, INT_MAX, &rank, NULL))
        return NULL;
    g_autofree char *job = g_strndup(key, slash - key);
    return json_pack("{so si sI so sb sI}", "job", vh_json_from_text(job), "rank", (int)rank,
                     "step", (json_int_t)entry->fields.step, "client", name_of(lease), "connected",
                     lease && lease->peer, "staleness",
                     (json_int_t)(lease ? lease->tally.staleness : 0));
}

static void list_workers(const vh_engine *engine, bool connected, json_t *workers)
{
    for (GTreeNode *node = g_tree_lower_bound(engine->entries, PROGRESS_LETTER);
         node && g_str_has_prefix(g_tree_node_key(node), PROGRESS_LETTER) &&
         json_array_size(workers) < MAX_LISTED;
         node = g_tree_node_next(node)) {
        const vh_entry *entry = g_tree_node_value(node);
        const vh_lease *lease = vh_lease_find(engine, entry->fields.tag);
        json_t *worker = (lease && lease->peer) == connected ? describe_worker(entry, lease) : NULL;
        if (worker)
            json_array_append_new(workers, worker);
    }
}

json_t *vh_report_workers(const vh_engine *engine)
{
    json_t *workers = json_array();
    list_workers(engine, true, workers);
    list_workers(engine, false, workers);
    return workers;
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
    GHashTable *listed; /* Leases. A client is listed once, with the first of its waits. */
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

static void add_job(void *waiting, void *context)
{
    const vh_job *job = waiting;
    add_wait(context, job->peer->lease, find_obstacle(job->engine, job), job->arrived);
}

static void add_stalled_peer(void *id, void *peer, void *context)
{
    (void)id;
    add_job(g_queue_peek_head(&((vh_peer *)peer)->jobs), context);
}

static void add_answer(void *done, void *context)
{
    const vh_job *job = done;
    add_wait(context, job->peer->lease, (obstacle){"disk"}, job->arrived);
}

static void add_writer(void *id, void *peer, void *context)
{
    (void)id;
    waits *w = context;
    const vh_lease *lease = ((vh_peer *)peer)->lease;
    if (lease->applied > lease->durable)
        add_wait(w, lease, (obstacle){"disk"}, w->engine->tally.commit_began);
}

json_t *vh_report_waits(const vh_engine *engine)
{
    g_autoptr(GHashTable) listed = g_hash_table_new(NULL, NULL);
    waits w = {engine, json_array(), listed};
    g_hash_table_foreach(engine->stalled_peers, add_stalled_peer, &w);
    g_list_foreach(engine->answers.head, add_answer, &w);
    if (engine->writing && engine->now - engine->tally.commit_began >= SLOW_COMMIT)
        g_hash_table_foreach(engine->peers, add_writer, &w);
    g_list_foreach(engine->waiting.head, add_job, &w);
    return w.list;
}
