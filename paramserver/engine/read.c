#include "paramserver/engine/read.h"

#include <stdlib.h>
#include <string.h>

#include "common/bfloat16.h"
#include "common/box.h"
#include "paramserver/engine/catalog.h"
#include "paramserver/engine/job.h"
#include "paramserver/engine/txn.h"
#include "paramserver/table/requests.h"

/* Clients ask for about a MiB at a time, or for one row if that is more. */
#define MAX_REPLY_BYTES ((size_t)1 << 30)

typedef struct {
    uint64_t id;
    vh_value *value;
    vh_shard_table *table;
} pin;

static void free_pin(void *pinned)
{
    vh_value_free(((pin *)pinned)->value);
    vh_shard_table_free(((pin *)pinned)->table);
    g_free(pinned);
}

static GHashTable *find_snapshot(const vh_job *job)
{
    return g_hash_table_lookup(job->peer->snapshots, &job->request->snapshot);
}

static GHashTable *get_snapshot(vh_job *job)
{
    GHashTable *snapshot = find_snapshot(job);
    if (!snapshot) {
        snapshot = vh_id_table_new(free_pin);
        g_hash_table_insert(job->peer->snapshots, g_memdup2(&job->request->snapshot, 8), snapshot);
    }
    return snapshot;
}

void vh_peer_visit_pins(const vh_peer *peer, vh_pin_visitor *visit, void *context)
{
    GHashTableIter snapshots, pins;
    g_hash_table_iter_init(&snapshots, peer->snapshots);
    for (void *snapshot; g_hash_table_iter_next(&snapshots, NULL, &snapshot);) {
        g_hash_table_iter_init(&pins, snapshot);
        for (void *pinned; g_hash_table_iter_next(&pins, NULL, &pinned);)
            visit(context, ((pin *)pinned)->id, ((pin *)pinned)->value, ((pin *)pinned)->table);
    }
}

static bool reads_live(const vh_job *job)
{
    return !job->request->snapshot || job->op_is_live;
}

static vh_value *reveal(vh_job *job, vh_part *part)
{
    part->reads++;
    if (!job->engine->trouble) /* Reads go on while the disk fails. */
        vh_job_answer_after(job, part->visible_after);
    return part->value;
}

static void add_pin(vh_job *job, GHashTable *snapshot, vh_part *part)
{
    pin *added = g_new(pin, 1);
    *added = (pin){part->id, vh_value_ref(reveal(job, part)),
                   vh_shard_table_pin(part->table, job->engine->now)};
    g_hash_table_replace(snapshot, &added->id, added);
}

static vh_status pin_part(vh_job *job, const vh_wire_op *op)
{
    vh_part *part;
    VH_TRY(vh_job_find_part(job, op->part, &part));
    add_pin(job, get_snapshot(job), part);
    return VH_OK;
}

static vh_status pin_all(vh_job *job, const vh_wire_op *op)
{
    GHashTable *snapshot = get_snapshot(job);
    GHashTableIter parts;
    g_hash_table_iter_init(&parts, job->engine->parts);
    for (void *part; g_hash_table_iter_next(&parts, NULL, &part);) {
        if (g_str_has_prefix(((vh_part *)part)->name, op->name))
            add_pin(job, snapshot, part);
    }
    return VH_OK;
}

vh_status vh_job_find_value(vh_job *job, uint64_t id, vh_value **out)
{
    if (reads_live(job)) {
        vh_part *part;
        VH_TRY(vh_job_find_part(job, id, &part));
        *out = reveal(job, part);
        return VH_OK;
    }
    GHashTable *snapshot = find_snapshot(job);
    const pin *pinned = snapshot ? g_hash_table_lookup(snapshot, &id) : NULL;
    if (!pinned)
        return vh_fail(VH_ABORTED,
                       "the snapshot is gone: it was freed, or the connection was lost");
    *out = pinned->value;
    return VH_OK;
}

vh_shard_table *vh_job_find_table(const vh_job *job, uint64_t id)
{
    if (reads_live(job)) {
        const vh_part *part = g_hash_table_lookup(job->engine->parts, &id);
        return part ? part->table : NULL;
    }
    GHashTable *snapshot = find_snapshot(job);
    const pin *pinned = snapshot ? g_hash_table_lookup(snapshot, &id) : NULL;
    return pinned ? pinned->table : NULL;
}

vh_status vh_wire_op_box(const vh_wire_op *op, const vh_value *value, vh_box *out)
{
    *out = vh_box_whole(&value->shape);
    if (op->n_dims > 0) {
        VH_REQUIRE(op->n_start == op->n_dims);
        VH_TRY(vh_shape_set(&out->size, op->n_dims, op->dims));
        memcpy(out->start, op->start, op->n_start * sizeof *op->start);
        VH_TRY(vh_box_check(out, &value->shape));
    }
    size_t box_bytes = vh_shape_count(&out->size) * vh_dtype_size(value->dtype);
    VH_REQUIRE(op->offset <= box_bytes && op->bytes <= box_bytes - op->offset);
    return VH_OK;
}

static void share_run(vh_job *job, vh_value *value, size_t offset, size_t size)
{
    for (size_t done = 0, run; done < size; done += run) {
        run = vh_value_run(value, offset + done, size - done);
        vh_payload_share(&job->output, vh_value_share(value, offset + done, run));
    }
}

static vh_status read_box(vh_job *job, const vh_wire_op *op)
{
    vh_value *value;
    vh_box box;
    VH_TRY(vh_job_find_value(job, op->part, &value));
    VH_TRY(vh_wire_op_box(op, value, &box));
    size_t bytes = op->n_dims || op->bytes || op->offset ? op->bytes : value->bytes;
    VH_WIRE_APPEND(job->arena, job->reply, sizes, bytes);

    vh_runs runs;
    size_t offset, size;
    vh_runs_start(&runs, &value->shape, &box, vh_dtype_size(value->dtype), op->offset, bytes);
    if (!vh_runs_next(&runs, &offset, &size))
        return VH_OK;
    if (size == bytes && bytes >= VH_OWN_FRAME_BYTES) {
        share_run(job, value, offset, size);
        return VH_OK;
    }
    char *next;
    VH_TRY(vh_payload_reserve(&job->output, bytes, &next));
    do {
        vh_value_copy_out(value, offset, size, next);
        next += size;
    } while (vh_runs_next(&runs, &offset, &size));
    return VH_OK;
}

vh_status vh_job_take_ids(vh_job *job, const vh_wire_op *op, const vh_value *value,
                          const int64_t **ids, size_t *row_bytes)
{
    vh_span piece;
    VH_REQUIRE(op->id_count <= INT32_MAX);
    VH_TRY(vh_payload_take(&job->input, op->id_count * sizeof **ids, &piece));
    *ids = (const int64_t *)(void *)piece.data;
    return vh_value_check_rows(value, *ids, op->id_count, row_bytes);
}

static vh_status gather(vh_job *job, const vh_wire_op *op)
{
    if (vh_job_find_table(job, op->part))
        return vh_table_read(job, op);
    vh_value *value;
    const int64_t *ids;
    size_t row_bytes;
    char *rows;
    VH_TRY(vh_job_find_value(job, op->part, &value));
    VH_TRY(vh_job_take_ids(job, op, value, &ids, &row_bytes));
    if (op->id_count > 1 && row_bytes > MAX_REPLY_BYTES / op->id_count)
        return vh_fail(VH_LIMIT, "a gather asks for too much at once");
    VH_TRY(vh_payload_reserve(&job->output, op->id_count * row_bytes, &rows));
    VH_WIRE_APPEND(job->arena, job->reply, sizes, op->id_count * row_bytes);
    for (size_t i = 0; i < op->id_count; i++) {
        if (i % VH_PREFETCH_ROWS == 0)
            vh_value_prefetch(value, ids, op->id_count, i + VH_PREFETCH_ROWS, row_bytes);
        vh_value_copy_out(value, ids[i] * row_bytes, row_bytes, rows + i * row_bytes);
    }
    return VH_OK;
}

static vh_status stat_part(vh_job *job, const vh_wire_op *op)
{
    vh_value *value;
    VH_TRY(vh_job_find_value(job, op->part, &value));
    vh_part *live = g_hash_table_lookup(job->engine->parts, &op->part);
    if (live && reads_live(job)) {
        live->version_told = true;
        vh_job_answer_after(job, live->serial);
    }
    vh_wire_stat *stat = VH_WIRE_NEW(job->arena, stat);
    stat->version = value->version;
    stat->steps = value->steps;
    stat->optimizer = vh_optimizer_text(job->arena, &value->optimizer);
    VH_WIRE_APPEND(job->arena, job->reply, stats, stat);
    return VH_OK;
}

/* A copy, since the entry may change while the answer waits for the disk. */
static void report_entry(vh_job *job, const vh_entry *entry)
{
    vh_wire_entry *copy = vh_arena_copy(job->arena, &entry->fields, sizeof *copy);
    copy->name = vh_arena_strdup(job->arena, copy->name);
    copy->value.data = vh_arena_copy(job->arena, copy->value.data, copy->value.len);
    VH_WIRE_APPEND(job->arena, job->reply, entries, copy);
    job->other_bytes += strlen(copy->name) + copy->value.len;
    /* No one may build on a variable that a crash could take back. Progress has no generation. */
    if (copy->generation > 0)
        vh_job_answer_after(job, entry->serial);
}

static vh_status look_up(vh_job *job, const vh_wire_op *op)
{
    const vh_entry *entry = vh_entry_find(job->engine, op->name);
    if (entry)
        report_entry(job, entry);
    return VH_OK;
}

static vh_status list(vh_job *job, const vh_wire_op *op)
{
    for (GTreeNode *node = g_tree_lower_bound(job->engine->entries, op->name);
         node && g_str_has_prefix(g_tree_node_key(node), op->name); node = g_tree_node_next(node))
        report_entry(job, g_tree_node_value(node));
    return VH_OK;
}

static vh_status run_narrowed(vh_job *job, const vh_wire_op *op,
                              vh_status (*handle)(vh_job *, const vh_wire_op *))
{
    vh_payload earlier = job->output;
    job->output = (vh_payload){0};
    vh_status status = handle(job, op);
    g_auto(vh_message) wide = job->output.message;
    job->output = earlier;
    return status == VH_OK ? vh_payload_add_narrowed(&job->output, &wide) : status;
}

/* Lets what has been read so far travel while the rest is read, unless it must wait for the disk.
 */
static void send_piece(vh_job *job)
{
    if (job->output.bytes < VH_CHUNK_BYTES || job->after_serial > job->engine->durable_serial)
        return;
    vh_reply piece = VH__WIRE__REPLY__INIT;
    piece.kind = VH_REPLY(PIECE);
    piece.id = job->request->id;
    piece.sizes = g_steal_pointer(&job->reply->sizes);
    piece.n_sizes = job->reply->n_sizes;
    vh_peer_send(job->engine, job->peer, &piece, &job->output.message);
    job->other_bytes += job->output.bytes;
    job->reply->n_sizes = 0;
    vh_message_clear(&job->output.message);
    job->output = (vh_payload){0};
}

static vh_status run_ops(vh_job *job)
{
    static vh_status (*const handlers[])(vh_job *, const vh_wire_op *) = {
        [VH_WIRE_OP(READ)] = read_box,      [VH_WIRE_OP(GATHER)] = gather,
        [VH_WIRE_OP(STAT)] = stat_part,     [VH_WIRE_OP(LOOKUP)] = look_up,
        [VH_WIRE_OP(LIST)] = list,          [VH_WIRE_OP(PIN)] = pin_part,
        [VH_WIRE_OP(PIN_ALL)] = pin_all,    [VH_WIRE_OP(COUNT)] = vh_table_read,
        [VH_WIRE_OP(SCAN)] = vh_table_read,
    };
    for (size_t i = 0; i < job->request->n_ops; i++) {
        const vh_wire_op *op = job->request->ops[i];
        VH_REQUIRE((size_t)op->kind < G_N_ELEMENTS(handlers) && handlers[op->kind]);
        if (job->output.bytes + job->other_bytes > MAX_REPLY_BYTES)
            return vh_fail(VH_LIMIT, "a request asks for more than 1 GiB at once");
        if (job->op_is_live)
            send_piece(job);
        job->op_is_live = op->live;
        VH_TRY(op->narrow ? run_narrowed(job, op, handlers[op->kind])
                          : handlers[op->kind](job, op));
    }
    return VH_OK;
}

vh_status vh_read_run(vh_job *job)
{
    vh_tally_read(&job->engine->tally, &job->peer->lease->tally);
    vh_status status = run_ops(job);
    if (job->request->unpin)
        g_hash_table_remove(job->peer->snapshots, &job->request->snapshot);
    return status;
}

vh_status vh_handle_read(vh_job *job)
{
    const vh_request *request = job->request;
    bool meets_live = !request->snapshot;
    for (size_t i = 0; i < request->n_ops; i++) {
        const vh_wire_op *op = request->ops[i];
        meets_live |= op->live || op->kind == VH_WIRE_OP(PIN) || op->kind == VH_WIRE_OP(PIN_ALL);
    }
    if (meets_live && vh_job_meets_lock(job, request->ops, request->n_ops))
        return VH_OK;
    return vh_read_run(job);
}

vh_status vh_handle_watch(vh_job *job)
{
    VH_REQUIRE(job->request->n_ops == 1);
    const vh_wire_op *op = job->request->ops[0];
    const vh_entry *entry = vh_entry_find(job->engine, op->name);
    if (vh_job_meets_lock(job, job->request->ops, 1))
        return VH_OK;
    job->waits = !entry || entry->fields.tag <= op->expected_tag;
    return job->waits ? VH_OK : vh_read_run(job);
}
