#include "paramserver/engine/room.h"

#include "paramserver/engine/job.h"
#include "paramserver/engine/records.h"

static bool frees_room(const vh_wire_op *op)
{
    return op->kind == VH_WIRE_OP(DROP) || op->kind == VH_WIRE_OP(DELETE) ||
           op->kind == VH_WIRE_OP(EXPECT) || (op->kind == VH_WIRE_OP(PUT) && op->value.len == 0) ||
           (op->kind == VH_WIRE_OP(SET_PROGRESS) && op->number == 0);
}

static bool only_deletes(const vh_request *request)
{
    for (size_t i = 0; i < request->n_changes; i++) {
        if (!frees_room(request->changes[i]))
            return false;
    }
    return request->n_ops == 0;
}

static double part_bytes(const vh_engine *engine, uint64_t id)
{
    const vh_part *part = g_hash_table_lookup(engine->parts, &id);
    return part ? (double)part->value->bytes : 0;
}

static double staged_bytes(const vh_engine *engine, const vh_wire_op *op)
{
    if (op->source)
        return part_bytes(engine, op->source);
    if (op->n_scalars == 0 || !vh_dtype_is(op->dtype, VH_KIND_FLOAT))
        return 0; /* Zeros are not stored. */
    double bytes = (double)vh_dtype_size(op->dtype);
    for (size_t i = 0; i < op->n_dims; i++)
        bytes *= (double)MAX(op->dims[i], 0);
    return bytes;
}

/* An estimate. If it is too low, the commit fails, and the server takes the write back. */
static double bytes_to_store(const vh_job *job)
{
    const vh_request *request = job->request;
    double carried = (double)vh_message_bytes(&job->message), changed = 0;
    for (size_t i = 0; i < request->n_ops; i++) {
        if (request->ops[i]->kind == VH_WIRE_OP(STAGE))
            changed += staged_bytes(job->engine, request->ops[i]);
    }
    for (size_t i = 0; i < request->n_changes; i++) {
        const vh_wire_op *op = request->changes[i];
        const vh_part *part = g_hash_table_lookup(job->engine->parts, &op->part);
        if (part && part->table && op->kind != VH_WIRE_OP(REMOVE))
            changed += (double)op->id_count * (double)vh_shard_table_row_cost(part->table);
        else if (op->kind == VH_WIRE_OP(UPDATE))
            changed += (double)(1 + op->n_others) *
                       (op->by_rows ? (double)op->bytes : part_bytes(job->engine, op->part));
    }
    return MAX(changed, carried);
}

/* The rest of a step, sent before its client knew of a refusal, must not happen without it. */
static bool follows_a_refused_step(const vh_job *job)
{
    const vh_kept_outcome *last = g_queue_peek_tail(&job->peer->lease->outcomes);
    return job->group_op && last && last->outcome->status == VH_IO;
}

static bool was_taken_back(const vh_job *job)
{
    GArray *taken_back = job->engine->config.taken_back;
    for (guint i = 0; taken_back && i < taken_back->len; i++) {
        const vh_confirmation *last = &g_array_index(taken_back, vh_confirmation, i);
        if (last->lease == job->peer->lease->id)
            return job->request->number <= last->number;
    }
    return false;
}

/* What the next commit, and the one under way, have been promised. */
static double promised(vh_engine *engine)
{
    double bytes = 0;
    for (int i = 0; i < 2; i++) {
        if (engine->room.promised[i].serial <= engine->durable_serial)
            engine->room.promised[i].bytes = 0;
        bytes += engine->room.promised[i].bytes;
    }
    return bytes;
}

vh_status vh_room_admit(vh_job *job)
{
    vh_engine *engine = job->engine;
    if (!engine->config.room || engine->trouble)
        return VH_OK;
    if (was_taken_back(job) || follows_a_refused_step(job))
        return vh_fail(VH_IO, "the server could not store it: its disk is full or failing");
    if (only_deletes(job->request))
        return VH_OK;

    double needed = bytes_to_store(job), earlier = promised(engine);
    if (engine->room.measured_after != engine->durable_serial ||
        earlier + needed > engine->room.bytes) {
        engine->room.bytes = (double)engine->config.room(engine->config.context);
        engine->room.measured_after = engine->durable_serial;
    }
    uint64_t serial = engine->next->serial;
    if (earlier + needed <= engine->room.bytes) {
        engine->room.promised[serial % 2].serial = serial;
        engine->room.promised[serial % 2].bytes += needed;
    } else if (earlier > 0) {
        vh_engine_hurry(engine, serial);
        vh_job_wait_and_poll(job);
    } else {
        return vh_fail(VH_IO,
                       "the server's disk is full: the write needs %.0f bytes, and %.0f are "
                       "free; delete variables or files",
                       needed, engine->room.bytes);
    }
    return VH_OK;
}

static void add_unconfirmed(void *id, void *value, void *out)
{
    const vh_lease *lease = value;
    vh_confirmation last = {*(uint64_t *)id, lease->applied};
    if (lease->applied > lease->durable)
        g_array_append_val(out, last);
}

GArray *vh_engine_unconfirmed(const vh_engine *engine)
{
    GArray *writes = g_array_new(FALSE, FALSE, sizeof(vh_confirmation));
    g_hash_table_foreach(engine->leases, add_unconfirmed, writes);
    return writes;
}
