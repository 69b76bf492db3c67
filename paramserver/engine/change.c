#include "paramserver/engine/change.h"

#include <inttypes.h>

#include "paramserver/engine/catalog.h"
#include "paramserver/engine/stage.h"
#include "paramserver/engine/update.h"
#include "paramserver/table/requests.h"

#define MAX_REPORT_BYTES 64

struct vh_changes {
    vh_job *job;
    vh_txn *txn;
    vh_outcome *outcome;
    bool repeated;                   /* The server has this step already. */
    size_t current;                  /* The op at hand. */
    vh_planned_update **updates;     /* By op. */
    vh_table_change **table_changes; /* Likewise. */
};

static void add_result(vh_changes *changes, const void *data, size_t size)
{
    vh_arena *arena = changes->job->arena;
    ProtobufCBinaryData result = {size, vh_arena_copy(arena, data, size)};
    VH_WIRE_APPEND(arena, changes->outcome, results, result);
}

static vh_part *live_part(const vh_engine *engine, const vh_wire_op *op)
{
    return g_hash_table_lookup(engine->parts, &op->part);
}

static vh_status check_live(vh_changes *changes, const vh_wire_op *op)
{
    return vh_job_find_part(changes->job, op->part, &(vh_part *){NULL});
}

static vh_status check_install(vh_changes *changes, const vh_wire_op *op)
{
    VH_TRY(vh_stage_find(changes->txn, op->part, &(vh_part *){NULL}));
    if (op->replaces)
        return check_live(changes, op);
    if (live_part(changes->job->engine, op))
        return vh_fail(VH_ABORTED, "its id is taken");
    return VH_OK;
}

static void install(vh_engine *engine, vh_txn *txn, const vh_wire_op *op)
{
    void *staged, *live;
    if (!g_hash_table_steal_extended(txn->staged, &op->part, NULL, &staged))
        return;
    vh_part *part = staged;
    vh_value *value = vh_part_change(engine, part);
    value->version = 0;
    if (g_hash_table_steal_extended(engine->parts, &op->part, NULL, &live)) {
        const vh_part *replaced = live;
        const vh_value *old = replaced->value;
        part->visible_after = replaced->version_told ? part->serial : replaced->visible_after;
        part->reads = replaced->reads;
        value->version = old->version + 1;
        if (!value->optimizer.kind) {
            value->optimizer = old->optimizer;
            value->steps = old->steps;
        }
        vh_part_erase(engine, live);
    }
    part->staged_in = NULL;
    g_hash_table_insert(engine->parts, &part->id, part);
}

static void drop(vh_engine *engine, vh_txn *, const vh_wire_op *op)
{
    void *part;
    if (g_hash_table_steal_extended(engine->parts, &op->part, NULL, &part))
        vh_part_erase(engine, part);
}

static vh_status check_version(vh_changes *changes, const vh_wire_op *op)
{
    VH_TRY(check_live(changes, op));
    if (live_part(changes->job->engine, op)->value->version != op->number)
        return vh_fail(VH_ABORTED, "it was written since that version");
    return VH_OK;
}

static vh_status check_update(vh_changes *changes, const vh_wire_op *op)
{
    const vh_part *part = live_part(changes->job->engine, op);
    if (op->kind != VH_WIRE_OP(UPDATE) || (part && part->table))
        return vh_table_change_plan(changes->job, changes->txn, op,
                                    &changes->table_changes[changes->current]);
    return vh_update_plan(changes->job, changes->txn, op, &changes->updates[changes->current]);
}

static vh_status update(vh_changes *changes, const vh_wire_op *)
{
    if (changes->table_changes[changes->current])
        return vh_table_change_apply(changes->job->engine,
                                     changes->table_changes[changes->current]);
    return vh_update_apply(changes->job->engine, changes->updates[changes->current]);
}

static vh_status check_rate(vh_changes *changes, const vh_wire_op *op)
{
    VH_REQUIRE(op->n_scalars == 1);
    VH_TRY(check_live(changes, op));
    const vh_value *value = live_part(changes->job->engine, op)->value;
    vh_optimizer optimizer = value->optimizer;
    VH_REQUIRE(optimizer.kind);
    optimizer.lr = op->scalars[0];
    return vh_optimizer_check(&optimizer, value->dtype);
}

static vh_status set_rate(vh_changes *changes, const vh_wire_op *op)
{
    vh_engine *engine = changes->job->engine;
    vh_value *value = vh_part_change(engine, live_part(engine, op));
    value->optimizer.lr = op->scalars[0];
    value->version++;
    return VH_OK;
}

static vh_status check_report(vh_changes *changes, const vh_wire_op *op)
{
    VH_TRY(check_live(changes, op));
    size_t bytes = live_part(changes->job->engine, op)->value->bytes;
    VH_REQUIRE(bytes > 0 && bytes <= MAX_REPORT_BYTES);
    return VH_OK;
}

static vh_status report(vh_changes *changes, const vh_wire_op *op)
{
    const vh_value *value = live_part(changes->job->engine, op)->value;
    add_result(changes, vh_value_at(value, 0), value->bytes);
    return VH_OK;
}

static vh_status check_tag(vh_changes *changes, const vh_wire_op *op)
{
    const vh_entry *entry = vh_entry_find(changes->job->engine, op->name);
    if ((entry ? entry->fields.tag : 0) == op->expected_tag)
        return VH_OK;
    changes->job->reply->subject = op->tag ? op->tag : op->expected_tag;
    if (op->kind == VH_WIRE_OP(DELETE))
        return vh_job_lacks_part(changes->job, op->expected_tag);
    if (!entry || op->expected_tag)
        return vh_fail(VH_ABORTED, "someone else replaced or deleted it meanwhile");
    add_result(changes, entry->fields.value.data, entry->fields.value.len);
    return vh_fail(VH_ABORTED, "someone else created it meanwhile");
}

static void put_entry(vh_engine *engine, vh_txn *, const vh_wire_op *op)
{
    vh_wire_entry *entry = vh_entry_change(engine, op->name);
    if (entry->tag != op->tag)
        entry->generation = ++engine->root.generation;
    entry->tag = op->tag;
    vh_entry_set_value(entry, op->value);
    engine->stirred = true;
}

static void delete_entry(vh_engine *engine, vh_txn *, const vh_wire_op *op)
{
    vh_entry_erase(engine, op->name);
}

static vh_status claim(vh_changes *changes, const vh_wire_op *op)
{
    vh_wire_entry *entry = vh_entry_change(changes->job->engine, op->name);
    entry->tag = changes->job->peer->lease->id;
    add_result(changes, &entry->step, sizeof entry->step);
    return VH_OK;
}

vh_status vh_step_check(uint64_t done, uint64_t step)
{
    if (step > done + 1)
        return vh_fail(VH_ABORTED, "step %" PRIu64 " of the job was refused or left out", done + 1);
    return VH_OK;
}

static vh_status check_advance(vh_changes *changes, const vh_wire_op *op)
{
    const vh_entry *entry = vh_entry_find(changes->job->engine, op->name);
    if (!entry || entry->fields.tag != changes->job->peer->lease->id)
        return vh_fail(VH_FENCED, "another process has taken over this job, or it was restored");
    changes->repeated = entry->fields.step >= op->number;
    return vh_step_check(entry->fields.step, op->number);
}

static vh_status advance(vh_changes *changes, const vh_wire_op *op)
{
    vh_entry_change(changes->job->engine, op->name)->step = op->number;
    return VH_OK;
}

static void set_progress(vh_engine *engine, vh_txn *txn, const vh_wire_op *op)
{
    delete_entry(engine, txn, op);
    if (op->number > 0)
        vh_entry_change(engine, op->name)->step = op->number;
}

/* Changes in place come first, so that the parts that they planned on are still there. */
static const struct change_kind {
    bool known;
    vh_status (*check)(vh_changes *changes, const vh_wire_op *op);
    vh_status (*in_place)(vh_changes *changes, const vh_wire_op *op);
    void (*replace)(vh_engine *engine, vh_txn *txn, const vh_wire_op *op);
} kinds[] = {
    [VH_WIRE_OP(INSTALL)] = {true, check_install, .replace = install},
    [VH_WIRE_OP(DROP)] = {true, .replace = drop},
    [VH_WIRE_OP(EXPECT)] = {true, check_version},
    [VH_WIRE_OP(UPDATE)] = {true, check_update, update},
    [VH_WIRE_OP(SET_RATE)] = {true, check_rate, set_rate},
    [VH_WIRE_OP(REPORT)] = {true, check_report, report},
    [VH_WIRE_OP(PUT)] = {true, check_tag, .replace = put_entry},
    [VH_WIRE_OP(DELETE)] = {true, check_tag, .replace = delete_entry},
    [VH_WIRE_OP(CLAIM)] = {true, NULL, claim},
    [VH_WIRE_OP(ADVANCE)] = {true, check_advance, advance},
    [VH_WIRE_OP(SET_PROGRESS)] = {true, .replace = set_progress},
    [VH_WIRE_OP(SEE)] = {true, check_update, update},
    [VH_WIRE_OP(REMOVE)] = {true, check_update, update},
};

static bool is_known(const vh_wire_op *op)
{
    return (size_t)op->kind < G_N_ELEMENTS(kinds) && kinds[op->kind].known;
}

bool vh_change_can_be_prepared(const vh_wire_op *op)
{
    return is_known(op) && !kinds[op->kind].in_place;
}

vh_status vh_changes_check(vh_job *job, vh_txn *txn, vh_outcome *outcome, vh_changes **out)
{
    const vh_request *request = job->request;
    vh_changes *changes = *out = vh_arena_alloc(job->arena, sizeof *changes);
    *changes = (vh_changes){
        job, txn, outcome,
        .updates = vh_arena_alloc(job->arena, request->n_changes * sizeof(void *)),
        .table_changes = vh_arena_alloc(job->arena, request->n_changes * sizeof(void *))};
    for (; changes->current < request->n_changes; changes->current++) {
        const vh_wire_op *op = request->changes[changes->current];
        job->reply->subject = op->part;
        VH_REQUIRE(is_known(op));
        VH_REQUIRE(request->finish == VH_FINISH(APPLY) || vh_change_can_be_prepared(op));
        if (kinds[op->kind].check)
            VH_TRY(kinds[op->kind].check(changes, op));
    }
    return VH_OK;
}

void vh_changes_free(vh_changes *changes)
{
    for (size_t i = 0; changes && i < changes->job->request->n_changes; i++) {
        vh_update_clear(changes->updates[i]);
        vh_table_change_clear(changes->table_changes[i]);
    }
}

vh_status vh_changes_apply(vh_changes *changes)
{
    const vh_request *request = changes->job->request;
    for (changes->current = 0; changes->current < request->n_changes; changes->current++) {
        const vh_wire_op *op = request->changes[changes->current];
        if (kinds[op->kind].in_place && (!changes->repeated || op->kind == VH_WIRE_OP(REPORT)))
            VH_TRY(kinds[op->kind].in_place(changes, op));
    }
    if (!changes->repeated)
        vh_changes_replace(changes->job->engine, changes->txn, request->changes,
                           request->n_changes);
    return VH_OK;
}

void vh_changes_replace(vh_engine *engine, vh_txn *txn, vh_wire_op *const *ops, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (kinds[ops[i]->kind].replace)
            kinds[ops[i]->kind].replace(engine, txn, ops[i]);
    }
}
