#include "paramserver/group/merge.h"

#include "paramserver/engine/catalog.h"
#include "paramserver/engine/change.h"
#include "paramserver/engine/room.h"
#include "paramserver/engine/stage.h"
#include "paramserver/engine/write.h"
#include "paramserver/group/combine.h"

/* The n-th change of one kind to one part, as each worker made it. */
typedef struct change {
    vh_terms terms;
    GList place;
    size_t last_writer;
    struct change *next_alike;
    struct change *latest; /* In the first of its kind: the one that was found last. */
} change;

typedef struct {
    vh_arena *arena;
    size_t writers;
    GQueue order;
    GHashTable *firsts; /* From an op to the first change that is like it. */
    GPtrArray *operands;
    vh_combined result;
} merger;

static guint hash_op(const void *op)
{
    return vh_id_hash(&((const vh_wire_op *)op)->part);
}

static gboolean are_alike(const void *a, const void *b)
{
    const vh_wire_op *first = a, *second = b;
    return first->kind == second->kind && first->part == second->part &&
           first->rule == second->rule && first->by_rows == second->by_rows;
}

/* A worker may lack changes that others have, as when it has no rows for a slice. */
static change *add_change(merger *m, size_t writer, change *previous)
{
    change *added = vh_arena_alloc(m->arena, sizeof *added);
    added->terms.items = vh_arena_alloc(m->arena, (m->writers - writer) * sizeof(vh_term));
    added->place.data = added;
    g_queue_insert_after_link(&m->order, previous ? &previous->place : NULL, &added->place);
    return added;
}

static change *find_change(merger *m, vh_wire_op *op, size_t writer, change *previous)
{
    change *first = g_hash_table_lookup(m->firsts, op);
    if (!first) {
        first = add_change(m, writer, previous);
        g_hash_table_insert(m->firsts, op, first);
    }
    if (!first->latest || first->latest->last_writer != writer)
        return first->latest = first;
    if (!first->latest->next_alike)
        first->latest->next_alike = add_change(m, writer, previous);
    return first->latest = first->latest->next_alike;
}

static vh_status take_operand(vh_job *job, const vh_txn *txn, vh_term *term)
{
    const vh_wire_op *op = term->op;
    if (op->by_rows) {
        vh_span ids;
        VH_REQUIRE(op->id_count <= INT32_MAX);
        VH_TRY(vh_payload_take(&job->input, op->id_count * sizeof(int64_t), &ids));
        term->ids = (const int64_t *)(void *)ids.data;
    }
    if (!op->has_operand)
        return VH_OK;
    if (!op->source)
        return vh_value_take(&job->input, op->bytes, &term->operand);
    vh_part *staged;
    VH_TRY(vh_stage_find(txn, op->source, &staged));
    term->operand = vh_value_ref(staged->value);
    return VH_OK;
}

static vh_status add_write(merger *m, vh_job *job, size_t writer)
{
    vh_txn *txn;
    VH_TRY(vh_write_stage(job, &txn));
    change *current = NULL;
    for (size_t i = 0; i < job->request->n_changes; i++) {
        vh_term term = {job->request->changes[i]};
        if (term.op->kind != VH_WIRE_OP(UPDATE))
            return vh_fail(VH_UNSUPPORTED, "a synchronous step can only update numbers in place");
        VH_TRY(take_operand(job, txn, &term));
        if (term.operand)
            g_ptr_array_add(m->operands, term.operand);
        current = find_change(m, job->request->changes[i], writer, current);
        current->last_writer = writer;
        current->terms.items[current->terms.count++] = term;
    }
    return VH_OK;
}

static vh_status apply_combined(vh_job *first, const vh_combined *combined)
{
    vh_request request = VH__WIRE__REQUEST__INIT;
    request.changes = combined->ops;
    request.n_changes = combined->n_ops;
    vh_job job = *first;
    job.request = &request;
    job.input = (vh_payload_reader){&combined->payload.message};
    vh_outcome outcome = VH__WIRE__OUTCOME__INIT;
    g_autoptr(vh_changes) changes = NULL;
    VH_TRY(vh_changes_check(&job, NULL, &outcome, &changes));
    return vh_engine_break(job.engine, vh_changes_apply(changes));
}

static vh_status merge(merger *m, vh_job *const *writes)
{
    for (size_t i = 0; i < m->writers; i++)
        VH_TRY(add_write(m, writes[i], i));
    for (const GList *item = m->order.head; item; item = item->next) {
        const vh_terms *terms = &((const change *)item->data)->terms;
        vh_part *part;
        writes[0]->reply->subject = terms->items[0].op->part;
        VH_TRY(vh_job_find_part(writes[0], terms->items[0].op->part, &part));
        VH_TRY(vh_combine(terms, part->value->dtype, m->writers, &m->result));
    }
    return apply_combined(writes[0], &m->result);
}

bool vh_merge_writes(vh_job *const *writes, size_t count)
{
    if (count <= 1)
        return count == 0 || vh_write_run(writes[0]);
    g_autoptr(vh_arena) arena = vh_arena_new();
    g_autoptr(GHashTable) firsts = g_hash_table_new(hash_op, are_alike);
    g_autoptr(GPtrArray) operands = g_ptr_array_new_with_free_func((GDestroyNotify)vh_value_free);
    merger m = {arena, count, .firsts = firsts, .operands = operands, .result = {arena}};
    vh_status status = vh_room_admit(writes[0]);
    if (writes[0]->waits)
        return false;
    if (status == VH_OK)
        status = merge(&m, writes);
    vh_message_clear(&m.result.payload.message);
    for (size_t i = 0; i < count; i++) {
        writes[i]->reply->subject = writes[0]->reply->subject;
        vh_write_skip(writes[i], status);
    }
    return status == VH_OK;
}
