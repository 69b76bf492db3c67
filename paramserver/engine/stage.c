#include "paramserver/engine/stage.h"

#include <string.h>

#include "common/box.h"
#include "paramserver/engine/catalog.h"
#include "paramserver/engine/read.h"
#include "paramserver/rules/formula.h"
#include "paramserver/table/requests.h"

/* A larger value is copied out of its frames, into huge pages, which are quicker to read. */
#define ADOPTED_BYTES ((size_t)32 << 20)

vh_status vh_stage_find(const vh_txn *txn, uint64_t id, vh_part **out)
{
    *out = txn ? g_hash_table_lookup(txn->staged, &id) : NULL;
    return *out ? VH_OK : vh_fail(VH_INVALID_ARGUMENT, "a request names a part that is not staged");
}

vh_status vh_stage_take_operand(vh_job *job, const vh_txn *txn, const vh_wire_op *op,
                                vh_value **out)
{
    if (!op->source)
        return vh_value_take(&job->input, op->bytes, out);
    vh_part *staged;
    VH_TRY(vh_stage_find(txn, op->source, &staged));
    *out = vh_value_ref(staged->value);
    return VH_OK;
}

/* Every chunk shares one buffer until it is written. */
static vh_status fill_with(vh_value *value, double number)
{
    VH_REQUIRE(vh_dtype_is(value->dtype, VH_KIND_FLOAT));
    size_t element_size = vh_dtype_size(value->dtype);
    vh_span filled;
    VH_TRY(vh_span_new(vh_value_run(value, 0, VH_CHUNK_BYTES), &filled));
    for (size_t i = 0; i < filled.size; i += element_size)
        vh_formula_set_element(value->dtype, number, filled.data + i);
    for (size_t offset = 0; offset < value->bytes; offset += VH_CHUNK_BYTES)
        vh_value_set_chunk(value, offset, vh_span_share(&filled, 0, filled.size));
    vh_span_clear(&filled);
    return VH_OK;
}

static vh_status make_value(vh_job *job, const vh_wire_op *op, vh_value **out)
{
    const vh_engine *engine = job->engine;
    if (op->source) {
        vh_value *source;
        VH_TRY(vh_job_find_value(job, op->source, &source));
        *out = vh_value_clone(source);
        (*out)->optimizer = (vh_optimizer){0};
        return VH_OK;
    }
    size_t room = vh_depot_room(engine->depot);
    VH_TRY(vh_value_new(op->dtype, op->n_dims, op->dims, room, out));
    (*out)->steps = op->number;
    if (*op->optimizer) {
        VH_TRY(vh_optimizer_from_json(op->optimizer, &(*out)->optimizer));
        VH_TRY(vh_optimizer_check(&(*out)->optimizer, op->dtype));
    }
    return op->n_scalars ? fill_with(*out, op->scalars[0]) : VH_OK;
}

static vh_status make_table(vh_job *job, const vh_wire_op *op, const vh_value *value,
                            vh_shard_table **out)
{
    vh_engine *engine = job->engine;
    if (op->source)
        *out = vh_shard_table_copy(vh_job_find_table(job, op->source), engine->now);
    else if (op->table)
        return vh_shard_table_new(engine->depot, value, op->table, out);
    return VH_OK;
}

static vh_status stage(vh_job *job, vh_txn *txn, const vh_wire_op *op)
{
    vh_engine *engine = job->engine;
    g_autoptr(vh_value) value = NULL;
    VH_REQUIRE(op->part);
    VH_TRY(make_value(job, op, &value));
    vh_shard_table *table = NULL;
    VH_TRY(make_table(job, op, value, &table));
    void *earlier;
    if (g_hash_table_steal_extended(txn->staged, &op->part, NULL, &earlier))
        vh_part_erase(engine, earlier);

    vh_part *part =
        vh_part_new(engine, op->part, op->name, g_steal_pointer(&value), ++engine->root.counter);
    part->staged_in = txn;
    if ((part->table = table))
        vh_shard_table_store_as(table, part->record_number, true);
    g_hash_table_insert(txn->staged, &part->id, part);
    const vh_value *staged = vh_part_change(engine, part);
    for (size_t offset = 0; offset < staged->bytes; offset += VH_CHUNK_BYTES) {
        if (staged->chunks[offset / VH_CHUNK_BYTES].data)
            vh_ledger_touch(part->ledger, offset, vh_value_run(staged, offset, VH_CHUNK_BYTES));
    }
    return VH_OK;
}

static vh_status fill(vh_job *job, vh_txn *txn, const vh_wire_op *op)
{
    vh_part *part;
    vh_box box;
    VH_TRY(vh_stage_find(txn, op->part, &part));
    const vh_value *value = vh_part_change(job->engine, part);
    VH_TRY(vh_wire_op_box(op, value, &box));
    for (size_t done = 0; done < op->bytes; done += VH_CHUNK_BYTES) {
        vh_span piece;
        VH_TRY(vh_payload_take(&job->input, MIN(op->bytes - done, VH_CHUNK_BYTES), &piece));
        if (value->bytes > ADOPTED_BYTES)
            piece.owner = NULL;
        vh_runs runs;
        vh_runs_start(&runs, &value->shape, &box, vh_dtype_size(value->dtype), op->offset + done,
                      piece.size);
        for (size_t offset; vh_runs_next(&runs, &offset, &piece.size); piece.data += piece.size)
            VH_TRY(vh_part_write(part, offset, &piece));
    }
    return VH_OK;
}

vh_status vh_stage_run(vh_job *job, vh_txn *txn, const vh_wire_op *op)
{
    job->reply->subject = op->part;
    if (op->kind == VH_WIRE_OP(LOAD))
        return vh_table_load(job, txn, op);
    VH_REQUIRE(op->kind == VH_WIRE_OP(STAGE) || op->kind == VH_WIRE_OP(FILL));
    return op->kind == VH_WIRE_OP(STAGE) ? stage(job, txn, op) : fill(job, txn, op);
}
