/* Requests into an engine, and stored records into one that is starting. */
#include "paramserver/engine/reader.h"
#include "tests/fuzz/scenarios.h"
#include "tests/fuzz/targets.h"
#include "tests/support/sim_disk.h"

#define MEMORY_BYTES ((size_t)8 << 20)
#define PEERS 4
#define AS_IT_IS 0xe0 /* From this number on, a request is not put in sequence. */

typedef struct {
    GTree *disk;
    vh_engine *engine;
    const vh_commit *commit;
    double now;
    bool disk_stalls, disk_fails;
    vh_status refusal;
} shard;

/* The last has the read-only key. */
static uint64_t peer_numbered(unsigned number)
{
    uint64_t id = 1 + number % PEERS;
    return id == PEERS ? id | VH_READ_ONLY_PEER : id;
}

static void take_reply(void *context, uint64_t, const vh_message *message)
{
    shard *s = context;
    g_autoptr(vh_arena) arena = vh_arena_new();
    vh_reply *reply;
    assert_ok(vh_proto_parse(arena, &vh__wire__reply__descriptor, message->header.data,
                             message->header.size, &reply));
    if (reply->status != VH_OK || reply->kind == VH_REPLY(STALE))
        s->refusal = vh_fail(VH_ABORTED, "a request was refused: %s", reply->message);
    for (size_t i = 0; i < reply->n_outcomes; i++)
        if (reply->outcomes[i]->status != VH_OK)
            s->refusal =
                vh_fail(VH_ABORTED, "a write was refused: %s", reply->outcomes[i]->message);
    for (size_t i = 0; i < vh_message_frame_count(message); i++) {
        const vh_span *frame = vh_message_frame(message, i);
        assert_true(frame->size > 0);
        [[maybe_unused]] volatile char last = frame->data[frame->size - 1];
    }
}

static void tick(shard *s)
{
    const vh_commit *commit = vh_engine_tick(s->engine, s->now);
    s->commit = commit ? commit : s->commit;
    if (!s->commit || s->disk_stalls)
        return;
    if (!s->disk_fails)
        sim_disk_store(s->disk, s->commit);
    s->commit = NULL;
    vh_engine_committed(s->engine, s->disk_fails ? vh_fail(VH_IO, "full") : VH_OK, s->now);
}

static vh_status restart(shard *s)
{
    vh_engine_free(s->engine);
    *s = (shard){s->disk, .now = s->now, .refusal = s->refusal};
    s->engine = vh_engine_new(&(vh_engine_config){.send = take_reply,
                                                  .context = s,
                                                  .memory_bytes = MEMORY_BYTES,
                                                  .disk = sim_disk_reader(s->disk)});
    for (GTreeNode *node = g_tree_node_first(s->disk); node; node = g_tree_node_next(node)) {
        size_t size;
        const char *data = g_bytes_get_data(g_tree_node_value(node), &size);
        VH_TRY(vh_engine_load(s->engine, g_tree_node_key(node), size ? data : "", size));
    }
    VH_TRY(vh_engine_finish_loading(s->engine));
    vh_engine_start(s->engine, 2, s->now);
    tick(s);
    return VH_OK;
}

static void shard_clear(shard *s)
{
    vh_engine_free(s->engine);
    g_tree_unref(s->disk);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(shard, shard_clear)

static void deliver(shard *s, uint64_t peer, vh_message *message)
{
    vh_engine_receive(s->engine, peer, *message, s->now);
    *message = (vh_message){0};
    tick(s);
}

/* Numbers the request as a client would, so that it is not turned away unread. */
static void deliver_in_sequence(shard *s, uint64_t id, vh_request *request, vh_message *message)
{
    if (!g_hash_table_contains(s->engine->peers, &id) && request->kind != VH_REQUEST(OPEN)) {
        vh_request open = VH__WIRE__REQUEST__INIT;
        open.kind = VH_REQUEST(OPEN);
        open.id = 1;
        open.lease = 2 * id + 1;
        open.protocol = VH_PROTOCOL;
        deliver_in_sequence(s, id, &open, &(vh_message){0});
    }
    const vh_peer *peer = g_hash_table_lookup(s->engine->peers, &id);
    if (peer) {
        request->id = peer->next_request;
        request->epoch = s->engine->root.epoch;
        request->number = peer->received + (request->kind == VH_REQUEST(WRITE));
    }
    vh_message_set_header(message, request);
    deliver(s, id, message);
}

static void take_request(shard *s, const piece *header, vh_message *message)
{
    g_autoptr(vh_arena) arena = vh_arena_new();
    vh_request *request;
    uint64_t peer = peer_numbered(header->number);
    if (header->number < AS_IT_IS && vh_proto_parse(arena, &vh__wire__request__descriptor,
                                                    header->data, header->size, &request) == VH_OK)
        deliver_in_sequence(s, peer, request, message);
    else
        deliver(s, peer, message);
}

static void take_choice(shard *s, unsigned number)
{
    static const double waits[PEERS] = {1, 5, 100, 1e6};
    unsigned which = number % PEERS;
    switch (number / PEERS % 5) {
    case 0:
        s->now += waits[which];
        break;
    case 1:
        vh_engine_disconnected(s->engine, peer_numbered(which), s->now);
        break;
    case 2:
        s->disk_stalls = !s->disk_stalls;
        break;
    case 3:
        s->disk_fails = !s->disk_fails;
        break;
    default:
        assert_ok(restart(s));
    }
    tick(s);
}

static bool take_next(shard *s, piece_reader *input)
{
    piece last;
    g_auto(vh_message) message = {0};
    if (!pieces_next_message(input, PIECE_REQUEST, &last, &message))
        return false;
    if (last.kind == PIECE_REQUEST)
        take_request(s, &last, &message);
    else
        take_choice(s, last.number);
    return true;
}

/* No request may leave a store that does not open. */
static vh_status run_requests(piece_reader *input)
{
    g_auto(shard) s = {sim_disk_new()};
    assert_ok(restart(&s));
    while (take_next(&s, input))
        continue;
    take_choice(&s, 0);
    assert_ok(restart(&s));
    return s.refusal;
}

static void make_request_seeds(GPtrArray *seeds)
{
    g_autoptr(GByteArray) unused = g_byte_array_new();
    for (size_t i = 0; i < scenario_count(); i++)
        scenario_record(i, (GByteArray *[]){seed_new(seeds), seed_new(seeds)}, unused);
}

const fuzz_target fuzz_requests = {"requests", run_requests, make_request_seeds};

static void read_part(shard *s, uint64_t id)
{
    vh_wire_op read = VH__WIRE__OP__INIT;
    read.kind = VH_WIRE_OP(READ);
    read.part = id;
    vh_request request = VH__WIRE__REQUEST__INIT;
    request.kind = VH_REQUEST(READ);
    request.n_ops = 1;
    request.ops = (vh_wire_op *[]){&read};
    deliver_in_sequence(s, peer_numbered(PEERS - 1), &request, &(vh_message){0});
}

/* Keys and values, as if their checksums were right. Then a choice, and requests. */
static vh_status run_records(piece_reader *input)
{
    g_auto(shard) s = {sim_disk_new()};
    vh_record_key key = {VH_TABLE_ROOT};
    for (piece next; pieces_next(input, &next) && next.kind != PIECE_CHOICE;) {
        if (next.kind == PIECE_KEY) {
            key = (vh_record_key){next.number, MIN(next.size / sizeof(uint64_t), VH_KEY_FIELDS)};
            memcpy(key.fields, next.data, key.length * sizeof(uint64_t));
        } else {
            g_tree_replace(s.disk, g_memdup2(&key, sizeof key), g_bytes_new(next.data, next.size));
        }
    }
    VH_TRY(restart(&s));
    g_autoptr(GList) ids = g_hash_table_get_keys(s.engine->parts);
    for (const GList *id = ids; id; id = id->next)
        read_part(&s, *(uint64_t *)id->data);
    piece last;
    for (vh_message message; pieces_next_message(input, PIECE_REQUEST, &last, &message);)
        take_request(&s, &last, &message);
    s.now += 1e6;
    tick(&s);
    return VH_OK;
}

static piece_kind kind_of_record(const vh_record_key *key)
{
    static const piece_kind kinds[] = {
        [VH_TABLE_ROOT] = PIECE_ROOT,   [VH_TABLE_LEASE] = PIECE_LEASE,
        [VH_TABLE_PART] = PIECE_PART,   [VH_TABLE_TRANSACTION] = PIECE_TRANSACTION,
        [VH_TABLE_ENTRY] = PIECE_ENTRY,
    };
    bool is_message = key->table < G_N_ELEMENTS(kinds) && key->length < VH_KEY_FIELDS;
    return is_message ? kinds[key->table] : PIECE_BYTES;
}

static int add_record(void *stored_key, void *value, void *seed)
{
    const vh_record_key *key = stored_key;
    seed_add(seed, (piece){PIECE_KEY, key->table, (const uint8_t *)key->fields,
                           key->length * sizeof(uint64_t)});
    seed_add(seed, (piece){kind_of_record(key), 0, g_bytes_get_data(value, NULL),
                           g_bytes_get_size(value)});
    return false;
}

/* The disk after each commit of each scenario, with the requests that were still to come. */
static void make_record_seeds(GPtrArray *seeds)
{
    g_autoptr(GPtrArray) runs = g_ptr_array_new_with_free_func((GDestroyNotify)g_byte_array_unref);
    make_request_seeds(runs);
    for (guint i = 0; i < runs->len; i++) {
        const GByteArray *run = runs->pdata[i];
        piece_reader input = {run->data, run->data + run->len};
        g_auto(shard) s = {sim_disk_new()};
        assert_ok(restart(&s));
        for (uint64_t serial = 1; take_next(&s, &input); serial = s.engine->durable_serial) {
            if (serial == s.engine->durable_serial)
                continue;
            GByteArray *seed = seed_new(seeds);
            g_tree_foreach(s.disk, add_record, seed);
            seed_add_choice(seed, 0);
            g_byte_array_append(seed, input.next, input.end - input.next);
        }
    }
}

const fuzz_target fuzz_records = {"records", run_records, make_record_seeds};
