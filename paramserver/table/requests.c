#include "paramserver/table/requests.h"

#include <math.h>

#include "common/pooling.h"
#include "paramserver/engine/catalog.h"
#include "paramserver/engine/read.h"
#include "paramserver/engine/stage.h"
#include "paramserver/table/compaction.h"
#include "paramserver/table/expiry.h"
#include "paramserver/table/pages.h"
#include "paramserver/table/rows.h"

/* Clients stay well below this in what one op gathers, or spreads from bags. */
#define MAX_MATRIX_BYTES ((size_t)256 << 20)

struct vh_table_change {
    const vh_wire_op *op;
    vh_part *part;
    const int64_t *ids;
    const uint32_t *sights;
    vh_value *operand;
    vh_formula formula;
};

static vh_status check_matrix(const vh_shard_table *table, uint64_t rows)
{
    if (rows > MAX_MATRIX_BYTES / table->layout.offsets[1])
        return vh_fail(VH_LIMIT, "an op asks for too many rows at once");
    return VH_OK;
}

static vh_status take_links(vh_job *job, const vh_shard_table *table, const vh_wire_op *op,
                            vh_links *out)
{
    const Vh__Stored__Bags *bags = op->bags;
    *out = (vh_links){bags->link_count};
    VH_TRY(check_matrix(table, MAX(bags->count, op->id_count)));
    VH_TRY(vh_payload_take_array(&job->input, out->count, sizeof(uint32_t), &out->rows));
    VH_TRY(vh_payload_take_array(&job->input, out->count, sizeof(uint32_t), &out->bags));
    if (bags->weighted)
        VH_TRY(vh_payload_take_array(&job->input, out->count,
                                     vh_dtype_size(vh_summing_dtype(table->layout.dtype)),
                                     &out->weights));
    for (size_t i = 0; i < out->count; i++)
        VH_REQUIRE(out->rows[i] < op->id_count && out->bags[i] < bags->count);
    return VH_OK;
}

/* A matrix of the table's width over memory that outlives it. */
static vh_status wrap_rows(const vh_shard_table *table, vh_dtype dtype, size_t rows, char *data,
                           vh_tensor **out)
{
    const vh_shape *shape = VH_SHAPE((int64_t)rows, (int64_t)table->layout.dim);
    return rows ? vh_tensor_wrap(dtype, shape, data, NULL, NULL, out)
                : vh_tensor_new(dtype, shape, out);
}

static vh_status spread_bags(vh_job *job, vh_table_change *change)
{
    const vh_shard_table *table = change->part->table;
    const vh_wire_op *op = change->op;
    vh_dtype dtype = table->layout.dtype, wide = vh_summing_dtype(dtype);
    vh_links links;
    char *gradient;
    g_autoptr(vh_tensor) bags = NULL;
    g_autoptr(vh_tensor) rows = NULL;
    VH_TRY(take_links(job, table, op, &links));
    VH_TRY(vh_payload_take_array(&job->input, op->bags->count,
                                 table->layout.dim * vh_dtype_size(wide), &gradient));
    VH_TRY(wrap_rows(table, wide, op->bags->count, gradient, &bags));
    VH_TRY(vh_links_spread(&links, bags, dtype, op->id_count, &rows));
    g_auto(vh_message) whole = {0};
    vh_span bytes = vh_tensor_span(rows);
    if (bytes.size > 0)
        vh_message_add_frame(&whole, vh_span_share(&bytes, 0, bytes.size));
    return vh_value_take(&(vh_payload_reader){&whole}, bytes.size, &change->operand);
}

static vh_status prepare_formula(vh_table_change *change)
{
    const vh_wire_op *op = change->op;
    const vh_value *value = change->part->value;
    vh_formula_request request = {
        .rule = op->rule,
        .dtype = value->dtype,
        .variable_count = op->rule == VH_PUSH ? change->part->table->layout.plane_count : 1,
        .has_operand = true,
        .by_rows = true,
        .scalars = op->scalars,
        .scalar_count = op->n_scalars,
        .optimizer = &value->optimizer,
        .step = value->steps + 1,
    };
    return vh_formula_prepare(&request, &change->formula);
}

static vh_status plan_update(vh_job *job, const vh_txn *txn, vh_table_change *change)
{
    const vh_wire_op *op = change->op;
    const vh_shard_table *table = change->part->table;
    VH_REQUIRE(op->by_rows && op->rule <= VH_PUSH);
    VH_REQUIRE(op->rule != VH_PUSH || change->part->value->optimizer.kind == table->optimizer.kind);
    VH_TRY(prepare_formula(change));
    if (op->bags)
        return spread_bags(job, change);
    VH_TRY(vh_stage_take_operand(job, txn, op, &change->operand));
    VH_REQUIRE(change->operand->bytes == op->id_count * table->layout.offsets[1]);
    return VH_OK;
}

vh_status vh_table_change_plan(vh_job *job, const vh_txn *txn, const vh_wire_op *op,
                               vh_table_change **out)
{
    vh_table_change *change = *out = vh_arena_alloc(job->arena, sizeof *change);
    change->op = op;
    VH_TRY(vh_job_find_part(job, op->part, &change->part));
    vh_shard_table *table = change->part->table;
    VH_REQUIRE(table && !table->is_copy && isfinite(op->time));
    VH_TRY(vh_payload_take_array(&job->input, op->id_count, sizeof(int64_t), &change->ids));
    if (op->kind == VH_WIRE_OP(REMOVE))
        return VH_OK;
    bool sees = op->kind == VH_WIRE_OP(SEE), admits = table->settings.admit_after > 1;
    if (!sees)
        VH_TRY(plan_update(job, txn, change));
    else if (admits)
        VH_TRY(vh_payload_take_array(&job->input, op->id_count, sizeof(uint32_t), &change->sights));
    return vh_table_prepare_rows(table, change->ids, op->id_count,
                                 sees || !admits || op->rule != VH_PUSH, sees && admits);
}

static void consider_compaction(vh_shard_table *table)
{
    for (int i = 0; i < VH_SET_COUNT; i++)
        vh_compaction_consider(table->sets[i]);
}

vh_status vh_table_change_apply(vh_engine *engine, vh_table_change *change)
{
    const vh_wire_op *op = change->op;
    vh_shard_table *table = change->part->table;
    bool is_push = op->kind == VH_WIRE_OP(UPDATE) && op->rule == VH_PUSH;
    /* An earlier change of the same write may have moved the step or the rate. */
    if (is_push)
        VH_TRY(prepare_formula(change));
    vh_value *value = vh_part_change(engine, change->part);
    value->version++;
    value->steps += is_push;
    vh_row_change rows = {table, change->ids, op->id_count,
                          vh_expiry_begin(table, op->time, engine->now, is_push)};
    if (op->kind == VH_WIRE_OP(REMOVE))
        vh_table_remove_rows(&rows);
    else if (op->kind == VH_WIRE_OP(SEE))
        VH_TRY(vh_table_see_rows(&rows, change->sights));
    else
        VH_TRY(vh_table_update_rows(&rows, &change->formula, is_push, change->operand));
    vh_expiry_end(table, rows.stamp);
    consider_compaction(table);
    return VH_OK;
}

void vh_table_change_clear(vh_table_change *change)
{
    if (change)
        vh_value_free(change->operand);
}

/* The memory that the ops may take in tables, which are `parts`. 0 if they name no rows of any. */
static size_t bytes_needed(GHashTable *parts, vh_wire_op *const *ops, size_t count)
{
    size_t bytes = 0;
    for (size_t i = 0; parts && i < count; i++) {
        const vh_part *part = ops[i]->id_count ? g_hash_table_lookup(parts, &ops[i]->part) : NULL;
        if (!part || !part->table || ops[i]->id_count > INT32_MAX ||
            ops[i]->kind == VH_WIRE_OP(REMOVE))
            continue;
        const vh_row_set *rows = part->table->sets[VH_ROWS];
        bytes += ops[i]->id_count * rows->geometry.stride +
                 MIN(vh_table_growth(part->table, ops[i]->id_count), vh_depot_room(rows->depot));
    }
    return bytes;
}

bool vh_table_write_waits(vh_job *job)
{
    vh_engine *engine = job->engine;
    const vh_request *request = job->request;
    const vh_txn *txn = g_hash_table_lookup(job->peer->lease->txns, &request->transaction);
    size_t bytes = bytes_needed(engine->parts, request->changes, request->n_changes) +
                   bytes_needed(txn ? txn->staged : NULL, request->ops, request->n_ops);
    if (bytes == 0)
        return false;
    /* A cut must not wait for the disk, and while that fails, writes are refused. */
    if (vh_depot_backlog(engine->depot) >= 1 && !engine->hold.cut && !engine->trouble) {
        vh_engine_hurry(engine, engine->next->serial);
        return true;
    }
    vh_depot_trim(engine->depot, bytes);
    return false;
}

vh_status vh_table_load(vh_job *job, const vh_txn *txn, const vh_wire_op *op)
{
    vh_part *part;
    VH_TRY(vh_stage_find(txn, op->part, &part));
    VH_REQUIRE(part->table);
    vh_part_change(job->engine, part);
    VH_TRY(vh_page_load(part->table, op->form, op->id_count, &job->input));
    consider_compaction(part->table);
    return VH_OK;
}

static vh_status gather_bags(vh_job *job, vh_shard_table *table, const vh_wire_op *op,
                             const int64_t *ids)
{
    const vh_row_layout *layout = &table->layout;
    vh_dtype wide = vh_summing_dtype(layout->dtype);
    vh_links links;
    char *sums;
    g_autoptr(vh_tensor) rows = NULL;
    g_autoptr(vh_tensor) bags = NULL;
    VH_TRY(take_links(job, table, op, &links));
    VH_TRY(
        vh_tensor_new(layout->dtype, VH_SHAPE((int64_t)op->id_count, (int64_t)layout->dim), &rows));
    VH_TRY(vh_table_gather_rows(table, ids, op->id_count, job->engine->now, vh_tensor_data(rows)));
    size_t bytes = op->bags->count * layout->dim * vh_dtype_size(wide);
    VH_TRY(vh_payload_reserve(&job->output, bytes, &sums));
    VH_TRY(wrap_rows(table, wide, op->bags->count, memset(sums, 0, bytes), &bags));
    return vh_links_pool(&links, rows, bags);
}

static vh_status gather(vh_job *job, vh_shard_table *table, const vh_wire_op *op)
{
    const int64_t *ids;
    char *rows;
    VH_TRY(vh_payload_take_array(&job->input, op->id_count, sizeof(int64_t), &ids));
    if (op->bags)
        return gather_bags(job, table, op, ids);
    VH_TRY(check_matrix(table, op->id_count));
    VH_TRY(vh_payload_reserve(&job->output, op->id_count * table->layout.offsets[1], &rows));
    return vh_table_gather_rows(table, ids, op->id_count, job->engine->now, rows);
}

static vh_status scan(vh_job *job, const vh_shard_table *table, const vh_wire_op *op)
{
    uint64_t cursor = op->offset;
    size_t count;
    VH_TRY(vh_page_scan(table, op->form, &cursor, &count, &job->output));
    VH_WIRE_APPEND(job->arena, job->reply, sizes, count);
    VH_WIRE_APPEND(job->arena, job->reply, sizes, cursor);
    return VH_OK;
}

vh_status vh_table_read(vh_job *job, const vh_wire_op *op)
{
    job->reply->subject = op->part;
    VH_TRY(vh_job_find_value(job, op->part, &(vh_value *){NULL}));
    vh_shard_table *table = vh_job_find_table(job, op->part);
    VH_REQUIRE(table);
    if (op->kind == VH_WIRE_OP(GATHER))
        return gather(job, table, op);
    if (op->kind == VH_WIRE_OP(SCAN))
        return scan(job, table, op);
    for (int set = 0; set < VH_SET_COUNT; set++)
        VH_WIRE_APPEND(job->arena, job->reply, sizes,
                       vh_expiry_count(table, set, job->engine->now));
    return VH_OK;
}
