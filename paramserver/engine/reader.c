#include "paramserver/engine/reader.h"

#include <sodium.h>

#include "paramserver/engine/job.h"
#include "paramserver/engine/read.h"
#include "paramserver/engine/txn.h"
#include "paramserver/table/table.h"

/* For each connection. */
#define MAX_WAITING_JOBS 4096
#define MAX_WAITING_BYTES ((size_t)64 << 20)
#define MAX_SNAPSHOTS 256
#define MAX_LISTINGS 16 /* In one request. Each costs as much as the store has names. */

/* For all readers together: old values, as a multiple of the live ones, */
#define OLD_VALUES_FACTOR 4
#define OLD_VALUES_FLOOR ((size_t)256 << 20)
#define RECOUNT_SECONDS 0.25

/* and holds, which may take one part in five of the time, and a second at a stretch. */
#define HOLD_PRICE 5.0
#define HOLD_CREDIT_SECONDS 5.0

typedef enum {
    IN_DOUBT,
    COMMITTED,
    ABORTED,
} fact;

static uint64_t seal_of(const vh_engine *engine, fact told, const vh_txn_id *id,
                        uint64_t home_store)
{
    static const uint8_t no_secret[crypto_shorthash_KEYBYTES];
    const uint8_t *secret = engine->config.secret ? engine->config.secret : no_secret;
    uint64_t words[] = {told, id->lease, id->serial, home_store}, seal;
    crypto_shorthash((uint8_t *)&seal, (const uint8_t *)words, sizeof words, secret);
    return seal;
}

static uint64_t store_of(const vh_engine *engine, uint32_t shard)
{
    return shard < engine->root.n_members ? engine->root.members[shard] : 0;
}

void vh_reader_seal(const vh_engine *engine, vh_reply *reply)
{
    uint64_t here = engine->root.store;
    vh_txn_id *id = reply->doubted;
    reply->read_only = true;
    for (size_t i = 0; i < reply->n_commits; i++)
        reply->commits[i]->seal = seal_of(engine, COMMITTED, reply->commits[i], here);
    if (id && reply->kind == VH_REPLY(DOUBT))
        id->seal = seal_of(engine, IN_DOUBT, id, store_of(engine, reply->home));
    else if (id)
        id->seal = seal_of(engine, reply->committed ? COMMITTED : ABORTED, id, here);
}

/* Servers have different secrets while a key is being rotated, so this is worth a retry. */
static vh_status check_fate(const vh_engine *engine, const vh_txn_id *id, fact told)
{
    const vh_txn *txn = id ? vh_txn_find(engine, id->lease, id->serial) : NULL;
    if (txn && txn->record->state == VH_TXN(PREPARED) &&
        id->seal != seal_of(engine, told, id, store_of(engine, txn->record->home)))
        return vh_fail(VH_ABORTED, "a transaction's fate does not bear the seal of its home");
    return VH_OK;
}

static void count_waiting(const GQueue *jobs, const vh_peer *peer, size_t *count, size_t *bytes)
{
    for (const GList *item = jobs->head; item; item = item->next) {
        const vh_job *job = item->data;
        if (job->peer == peer) {
            ++*count;
            *bytes += vh_message_bytes(&job->message) + job->output.bytes + job->other_bytes;
        }
    }
}

static bool has_too_much_waiting(const vh_engine *engine, const vh_peer *peer)
{
    size_t count = 0, bytes = 0;
    count_waiting(&peer->jobs, peer, &count, &bytes);
    count_waiting(&engine->waiting, peer, &count, &bytes);
    count_waiting(&engine->answers, peer, &count, &bytes);
    return count >= MAX_WAITING_JOBS || bytes > MAX_WAITING_BYTES;
}

void vh_reader_disarm(vh_engine *engine, uint64_t peer_id, vh_request *request)
{
    request->lease = peer_id << 1; /* Writers' are odd, so it can take the place of none. */
    request->acknowledged = 0;
    request->n_positions = 0;
    vh_peer *peer = g_hash_table_lookup(engine->peers, &peer_id);
    if (peer && has_too_much_waiting(engine, peer))
        vh_peer_end(engine, peer, false); /* It is then turned away, and starts over. */
}

typedef struct {
    const vh_engine *engine;
    GHashTable *seen;
    size_t all, own;
} old_values;

static size_t table_bytes(const vh_shard_table *table)
{
    return table ? table->sets[VH_ROWS]->count * vh_shard_table_row_cost(table) : 0;
}

static size_t live_bytes(const vh_engine *engine)
{
    size_t bytes = engine->part_bytes;
    GHashTableIter parts;
    g_hash_table_iter_init(&parts, engine->parts);
    for (void *part; g_hash_table_iter_next(&parts, NULL, &part);)
        bytes += table_bytes(((vh_part *)part)->table);
    return bytes;
}

/* A pinned table is a copy, unless it is a published one. */
static void count_if_old(void *context, uint64_t part_id, const vh_value *value,
                         const vh_shard_table *table)
{
    old_values *old = context;
    const vh_part *live = g_hash_table_lookup(old->engine->parts, &part_id);
    if (live && live->value == value && live->table == table)
        return;
    size_t bytes = value->bytes + table_bytes(table);
    old->own += bytes;
    if (g_hash_table_add(old->seen, table ? (void *)table : (void *)value))
        old->all += bytes;
}

/* The reader that keeps the most old values, if all together keep too many. */
static vh_peer *find_hoarder(const vh_engine *engine)
{
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    old_values old = {engine, seen};
    vh_peer *hoarder = NULL;
    size_t most = 0;
    GHashTableIter peers;
    g_hash_table_iter_init(&peers, engine->peers);
    for (void *peer; g_hash_table_iter_next(&peers, NULL, &peer); old.own = 0) {
        if (vh_is_reader(((vh_peer *)peer)->id))
            vh_peer_visit_pins(peer, count_if_old, &old);
        hoarder = old.own > most ? peer : hoarder;
        most = MAX(most, old.own);
    }
    if (old.all <= OLD_VALUES_FLOOR)
        return NULL;
    return old.all - OLD_VALUES_FLOOR > OLD_VALUES_FACTOR * live_bytes(engine) ? hoarder : NULL;
}

static vh_status make_room_to_pin(vh_job *job)
{
    vh_engine *engine = job->engine;
    GHashTable *snapshots = job->peer->snapshots;
    if (engine->now >= engine->recount_at) {
        engine->recount_at = engine->now + RECOUNT_SECONDS;
        for (vh_peer *hoarder; (hoarder = find_hoarder(engine));)
            g_hash_table_remove_all(hoarder->snapshots);
    }
    if (g_hash_table_size(snapshots) >= MAX_SNAPSHOTS &&
        !g_hash_table_contains(snapshots, &job->request->snapshot))
        return vh_fail(VH_LIMIT, "a read-only client may hold %d snapshots at once", MAX_SNAPSHOTS);
    return VH_OK;
}

static vh_status check_reads(vh_job *job)
{
    size_t listings = 0, pins = 0;
    for (size_t i = 0; i < job->request->n_ops; i++) {
        Vh__Wire__Op__Kind kind = job->request->ops[i]->kind;
        listings += kind == VH_WIRE_OP(LIST) || kind == VH_WIRE_OP(PIN_ALL);
        pins += kind == VH_WIRE_OP(PIN) || kind == VH_WIRE_OP(PIN_ALL);
    }
    if (listings > MAX_LISTINGS)
        return vh_fail(VH_LIMIT, "a read-only client may ask for %d listings at once",
                       MAX_LISTINGS);
    return pins > 0 ? make_room_to_pin(job) : VH_OK;
}

void vh_reader_held(vh_engine *engine, double seconds)
{
    engine->readers_hold_at =
        MAX(engine->readers_hold_at, engine->now - seconds - HOLD_CREDIT_SECONDS) +
        HOLD_PRICE * seconds;
}

vh_status vh_reader_check(vh_job *job)
{
    vh_engine *engine = job->engine;
    const vh_request *request = job->request;
    const vh_txn_id *id = request->doubted;
    switch (request->kind) {
    case VH_REQUEST(OPEN):
    case VH_REQUEST(PING):
    case VH_REQUEST(CANCEL):
    case VH_REQUEST(CLOSE):
        return VH_OK;
    case VH_REQUEST(JOIN):
        if (engine->root.n_members == 0 && request->n_members > 0)
            return vh_fail(VH_DENIED, "the servers are new, and only the full key can make them a "
                                      "cluster; connect with it once");
        return VH_OK;
    case VH_REQUEST(HOLD):
        if (engine->now < engine->readers_hold_at)
            vh_job_wait_and_poll(job);
        return VH_OK;
    case VH_REQUEST(CUT):
        for (size_t i = 0; i < request->n_commits; i++)
            VH_TRY(check_fate(engine, request->commits[i], COMMITTED));
        return check_reads(job);
    case VH_REQUEST(READ):
    case VH_REQUEST(WATCH):
        return check_reads(job);
    case VH_REQUEST(RESOLVE):
        if (!id || id->seal != seal_of(engine, IN_DOUBT, id, engine->root.store))
            return vh_fail(VH_ABORTED, "no server has sealed a doubt about that transaction");
        return VH_OK;
    case VH_REQUEST(SETTLE):
        return check_fate(engine, id, request->committed ? COMMITTED : ABORTED);
    default:
        return vh_fail(VH_DENIED, "the key is read-only");
    }
}
