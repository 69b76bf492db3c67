/* Updates: from what the caller asks for, to the changes of each part. */
#include "worker/client/variable/update.h"

#include "common/tensor.h"
#include "worker/client/link/turn.h"
#include "worker/client/table/update.h"
#include "worker/client/variable/operand.h"

typedef struct {
    vh_batch *batch;
    vh_arena *arena;
} updating;

static vh_status check_variables(const vh_client *client, const vh_update *update)
{
    const vh_variable *first = update->variables[0];
    VH_TRY(vh_variable_check_writable(first, client));
    for (int i = 1; i < VH_MAX_UPDATED && update->variables[i]; i++) {
        const vh_variable *other = update->variables[i];
        VH_TRY(vh_variable_check_writable(other, client));
        VH_REQUIRE(update->rule != VH_PUSH);
        if (other->dtype != first->dtype || !vh_variable_is_beside(first, other))
            return vh_fail(VH_INVALID_ARGUMENT,
                           "variables '%s' and '%s' differ in dtype, shape or "
                           "placement, so one update cannot take both",
                           first->name, other->name);
    }
    if (update->rule == VH_PUSH && !first->optimizer.kind)
        return vh_fail(VH_INVALID_ARGUMENT, "variable '%s' has no optimizer to push to",
                       first->name);
    if (update->rule != VH_ASSIGN && !vh_dtype_is(first->dtype, VH_KINDS_NUMBER))
        return vh_fail(VH_INVALID_ARGUMENT,
                       "variable '%s' holds %s, on which there is no arithmetic", first->name,
                       vh_dtype_name(first->dtype));
    return VH_OK;
}

static vh_status check_update(const vh_client *client, const vh_update *update, unsigned flags)
{
    VH_REQUIRE(update->rule >= VH_ASSIGN && update->rule < VH_RULE_COUNT);
    VH_REQUIRE(update->operand || update->rule == VH_PROGRAM);
    VH_REQUIRE(update->scalar_count <= VH_MAX_SCALARS &&
               (update->scalars || !update->scalar_count));
    VH_REQUIRE(update->program_length <= VH_MAX_PROGRAM &&
               (update->program || !update->program_length));
    VH_TRY(check_variables(client, update));
    const vh_variable *variable = update->variables[0];
    if (update->result &&
        (variable->shape.rank > 0 || variable->dtype == VH_STRING || flags & VH_NO_WAIT))
        return vh_fail(VH_INVALID_ARGUMENT,
                       "variable '%s': only a scalar number gives its new value, "
                       "and only to a write that waits",
                       variable->name);
    return VH_OK;
}

static vh_status add_slice(updating *u, const vh_update *update, int slice,
                           const vh_selection *selection)
{
    const vh_variable *variable = update->variables[0];
    int shard = variable->slices[slice].shard;
    vh_draft *draft = &u->batch->shards[shard].changes;
    vh_wire_op *op = vh_batch_change(u->batch, VH_WIRE_OP(UPDATE), variable, slice, 0);
    op->rule = update->rule;
    for (int i = 1; i < VH_MAX_UPDATED && update->variables[i]; i++) {
        VH_WIRE_APPEND(draft->arena, op, others, update->variables[i]->slices[slice].part);
        vh_draft_mention(draft, update->variables[i]);
    }
    for (int i = update->rule == VH_PUSH ? vh_variable_slot_count(variable) : 0, plane = 1;
         plane <= i; plane++)
        VH_WIRE_APPEND(draft->arena, op, others, op->part + plane);
    op->n_scalars = update->scalar_count;
    op->scalars = vh_arena_copy(draft->arena, update->scalars, op->n_scalars * sizeof(double));
    op->value.len = update->program_length * sizeof(vh_instruction);
    op->value.data = vh_arena_copy(draft->arena, update->program, op->value.len);
    op->by_rows = update->ids != NULL;
    if (op->by_rows && selection->count > 0) {
        char *ids;
        op->id_count = selection->count;
        VH_TRY(vh_payload_reserve(&draft->payload, op->id_count * sizeof(int64_t), &ids));
        memcpy(ids, selection->ids, op->id_count * sizeof(int64_t));
    }
    return update->operand
               ? vh_batch_add_operand(u->batch, variable, shard, op, update->operand, selection)
               : VH_OK;
}

static vh_status add_strings(updating *u, const vh_update *update)
{
    const vh_variable *variable = update->variables[0];
    if (update->ids)
        return vh_fail(VH_UNSUPPORTED,
                       "variable '%s': rows of strings cannot change as part of a step",
                       variable->name);
    VH_TRY(vh_variable_check_value(variable, update->operand, &variable->shape));
    for (int i = 0; i < variable->slice_count; i++) {
        VH_TRY(vh_batch_stage_strings(u->batch, variable, i, update->operand));
        vh_batch_change(u->batch, VH_WIRE_OP(INSTALL), variable, i, 0)->replaces = true;
    }
    return VH_OK;
}

static vh_status add_update(updating *u, const vh_update *update)
{
    const vh_variable *variable = update->variables[0];
    if (update->bags)
        VH_TRY(vh_variable_check_is_table(variable));
    if (variable->table)
        return vh_table_add_update(u->batch, update);
    if (variable->dtype == VH_STRING)
        return add_strings(u, update);
    vh_rows rows;
    if (update->ids)
        VH_TRY(vh_rows_check(u->arena, variable, update->ids, &rows));
    if (update->operand) {
        const vh_shape *shape = update->ids ? &rows.shape : &variable->shape;
        bool scalar = vh_tensor_shape(update->operand)->rank == 0;
        VH_TRY(vh_variable_check_value(variable, update->operand, scalar ? NULL : shape));
    }
    for (int i = 0; i < variable->slice_count; i++) {
        vh_box box = vh_variable_slice_box(variable, i);
        vh_selection selection =
            update->ids ? vh_select_rows(u->arena, variable, i, &rows)
                        : vh_select_box(u->arena, variable->dtype, &variable->shape, &box);
        /* Every slice gets every push, so that all count the same steps. */
        if (selection.count > 0 || update->rule == VH_PUSH)
            VH_TRY(add_slice(u, update, i, &selection));
    }
    if (update->result)
        vh_batch_change(u->batch, VH_WIRE_OP(REPORT), variable, 0, 0);
    return VH_OK;
}

vh_status vh_batch_add_updates(vh_batch *batch, const vh_update *updates, size_t count,
                               unsigned flags)
{
    g_autoptr(vh_arena) arena = vh_arena_new();
    updating u = {batch, arena};
    for (size_t i = 0; i < count; i++) {
        const vh_update *update = &updates[i];
        VH_TRY(check_update(batch->client, update, flags));
        if (update->rule >= VH_PUSH && update->operand && !update->ids)
            batch->step_bytes += vh_tensor_bytes(update->operand);
    }
    for (size_t i = 0; i < count; i++)
        VH_TRY(add_update(&u, &updates[i]));
    return VH_OK;
}

/* Takes the shard's next result, which has `size` bytes. */
static vh_status take_result(const vh_receipt *receipt, int shard, size_t size, void *out)
{
    vh_outcome *outcome = receipt->outcomes ? receipt->outcomes[shard] : NULL;
    if (!outcome || outcome->n_results == 0 || outcome->results->len != size)
        return vh_fail(VH_CORRUPT, "a server confirmed a write without its result");
    memcpy(out, outcome->results->data, size);
    outcome->results++;
    outcome->n_results--;
    return VH_OK;
}

static vh_status hand_out_results(const vh_receipt *receipt, const vh_update *updates, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const vh_variable *variable = updates[i].variables[0];
        double element[2];
        if (!updates[i].result)
            continue;
        VH_TRY(take_result(receipt, variable->slices[0].shard, vh_dtype_size(variable->dtype),
                           element));
        VH_TRY(vh_tensor_from(variable->dtype, VH_SCALAR, element, updates[i].result));
    }
    return VH_OK;
}

vh_status vh_client_update(vh_client *client, const vh_update *updates, size_t count,
                           const vh_progress *progress, unsigned flags)
{
    VH_REQUIRE(updates || count == 0);
    VH_TAKE_TURN_AT_ONCE(client);
    g_autoptr(vh_batch) batch = vh_batch_new(client, flags);
    if (progress)
        VH_TRY(vh_name_check(progress->key, "job"));
    for (int shard = 0; progress && shard < client->shard_count; shard++)
        vh_batch_change_entry(batch, shard, VH_WIRE_OP(ADVANCE), VH_ENTRY_PROGRESS, progress->key,
                              NULL)
            ->number = progress->step;
    VH_TRY(vh_batch_add_updates(batch, updates, count, flags));
    VH_TRY(vh_batch_apply(batch, flags));
    return hand_out_results(batch->receipt, updates, count);
}

static vh_status conclude_increment(vh_pending *pending, const vh_receipt *receipt,
                                    const vh_variable *variable)
{
    return hand_out_results(receipt, &(vh_update){VH_ADD, {variable}, .result = pending->tensors},
                            1);
}

vh_status vh_variable_start_increment(const vh_variable *variable, const vh_tensor *amount,
                                      vh_pending **out)
{
    VH_REQUIRE(out);
    *out = NULL;
    VH_REQUIRE(variable);
    VH_TRY(vh_variable_check_value(variable, amount, &variable->shape));
    VH_TAKE_TURN_AT_ONCE(variable->client);
    g_autoptr(vh_arena) arena = vh_arena_new();
    g_autoptr(vh_batch) batch = vh_batch_new(variable->client, 0);
    vh_update update = {VH_ADD, {variable}, amount, .result = &(vh_tensor *){NULL}};
    VH_TRY(check_update(variable->client, &update, 0));
    VH_TRY(add_update(&(updating){batch, arena}, &update));
    return vh_batch_start(batch, conclude_increment, variable, out);
}

vh_status vh_client_claim_progress(vh_client *client, const char *key, uint64_t *step)
{
    VH_REQUIRE(step);
    VH_TRY(vh_name_check(key, "job"));
    VH_TAKE_TURN(client);
    g_autoptr(vh_batch) batch = vh_batch_new(client, 0);
    for (int shard = 0; shard < client->shard_count; shard++)
        vh_batch_change_entry(batch, shard, VH_WIRE_OP(CLAIM), VH_ENTRY_PROGRESS, key, NULL);
    VH_TRY(vh_batch_apply(batch, 0));
    *step = UINT64_MAX;
    for (int shard = 0; shard < client->shard_count; shard++) {
        uint64_t reached;
        VH_TRY(take_result(batch->receipt, shard, sizeof reached, &reached));
        *step = MIN(*step, reached);
    }
    return VH_OK;
}

vh_status vh_variable_set_learning_rate(const vh_variable *variable, double rate, unsigned flags)
{
    VH_REQUIRE(variable);
    VH_TRY(vh_variable_check_writable(variable, variable->client));
    if (!variable->optimizer.kind)
        return vh_fail(VH_INVALID_ARGUMENT, "variable '%s' has no optimizer", variable->name);
    vh_optimizer changed = variable->optimizer;
    changed.lr = rate;
    VH_TRY(vh_optimizer_check(&changed, variable->dtype));
    VH_TAKE_TURN_AT_ONCE(variable->client);
    g_autoptr(vh_batch) batch = vh_batch_new(variable->client, 0);
    for (int i = 0; i < variable->slice_count; i++) {
        vh_wire_op *op = vh_batch_change(batch, VH_WIRE_OP(SET_RATE), variable, i, 0);
        VH_WIRE_APPEND(vh_batch_arena(batch, variable->slices[i].shard), op, scalars, rate);
    }
    return vh_batch_apply(batch, flags);
}
