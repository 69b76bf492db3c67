/* The calls on one variable, each made of an update or a transaction. */
#include "common/box.h"
#include "common/tensor.h"
#include "worker/client/link/turn.h"
#include "worker/client/variable/placement.h"
#include "worker/client/variable/transaction.h"

/* A replacement is aborted only if its client seemed dead, or another got to the name first. */
#define ATTEMPTS 16

#define MOVED_AT_ONCE ((size_t)16 << 20)

/* Unlike in a vh_update, a scalar stands for all elements only if `any_scalar`. */
static vh_status update_one(vh_update update, bool any_scalar, unsigned flags)
{
    const vh_variable *variable = update.variables[0];
    VH_REQUIRE(variable && update.operand);
    if (!any_scalar && !update.ids)
        VH_TRY(vh_variable_check_value(variable, update.operand, &variable->shape));
    return vh_client_update(variable->client, &update, 1, NULL, flags);
}

vh_status vh_variable_add(const vh_variable *variable, const vh_tensor *value, unsigned flags)
{
    return update_one((vh_update){VH_ADD, {variable}, value}, true, flags);
}

vh_status vh_variable_subtract(const vh_variable *variable, const vh_tensor *value, unsigned flags)
{
    return update_one((vh_update){VH_SUBTRACT, {variable}, value}, true, flags);
}

vh_status vh_variable_increment(const vh_variable *variable, const vh_tensor *amount,
                                vh_tensor **out)
{
    VH_REQUIRE(out);
    *out = NULL;
    return update_one((vh_update){VH_ADD, {variable}, amount, .result = out}, false, 0);
}

vh_status vh_variable_push(const vh_variable *variable, const vh_tensor *ids,
                           const vh_tensor *gradient, unsigned flags)
{
    return update_one((vh_update){VH_PUSH, {variable}, gradient, ids}, false, flags);
}

static vh_status replace_value(const vh_variable *variable, const uint64_t *version,
                               const vh_tensor *value, unsigned flags)
{
    g_autoptr(vh_transaction) transaction = NULL;
    VH_TRY(vh_transaction_begin(variable->client, flags, &transaction));
    if (version)
        VH_TRY(vh_transaction_expect(transaction, variable, *version));
    VH_TRY(vh_transaction_write(transaction, variable, NULL, value));
    return vh_transaction_commit(transaction, flags);
}

/* With VH_NO_WAIT, VH_ABORTED may be the refusal of an earlier write, which must be reported. */
static bool should_retry(vh_status status, unsigned flags, int *attempts)
{
    return status == VH_ABORTED && !(flags & VH_NO_WAIT) && ++*attempts < ATTEMPTS;
}

vh_status vh_variable_assign(const vh_variable *variable, const vh_tensor *value, unsigned flags)
{
    VH_REQUIRE(variable);
    bool on_one_server = true;
    for (int i = 1; i < variable->slice_count; i++)
        on_one_server &= variable->slices[i].shard == variable->slices[0].shard;
    if (on_one_server)
        return update_one((vh_update){VH_ASSIGN, {variable}, value}, false, flags);
    vh_status status;
    int attempts = 0;
    do
        status = replace_value(variable, NULL, value, flags & ~VH_NO_WAIT);
    while (should_retry(status, 0, &attempts));
    return status;
}

vh_status vh_variable_compare_and_assign(const vh_variable *variable, uint64_t version,
                                         const vh_tensor *value, unsigned flags, bool *assigned)
{
    VH_REQUIRE(variable && !(assigned && flags & VH_NO_WAIT));
    VH_TRY(vh_variable_check_value(variable, value, &variable->shape));
    vh_status status = replace_value(variable, &version, value, flags);
    if (assigned)
        *assigned = status == VH_OK;
    return assigned && status == VH_ABORTED ? VH_OK : status;
}

/* Servers cannot index strings, so this reads them all, and writes them back if still unchanged. */
static vh_status scatter_strings(const vh_variable *variable, const vh_tensor *ids,
                                 const vh_tensor *rows)
{
    g_autoptr(vh_arena) arena = vh_arena_new();
    vh_rows checked;
    VH_TRY(vh_rows_check(arena, variable, ids, &checked));
    VH_TRY(vh_variable_check_value(variable, rows, &checked.shape));
    size_t row_bytes = checked.count ? vh_tensor_bytes(rows) / checked.count : 0;
    for (bool assigned = false; !assigned;) {
        vh_variable_state state;
        g_autoptr(vh_tensor) all = NULL;
        VH_TRY(vh_variable_stat(variable, &state));
        VH_TRY(vh_variable_read(variable, &all));
        for (size_t i = 0; i < checked.count; i++)
            memcpy((char *)vh_tensor_data(all) + checked.ids[i] * row_bytes,
                   (char *)vh_tensor_data(rows) + i * row_bytes, row_bytes);
        VH_TRY(vh_variable_compare_and_assign(variable, state.version, all, 0, &assigned));
    }
    return VH_OK;
}

vh_status vh_variable_scatter(const vh_variable *variable, vh_rule rule, const vh_tensor *ids,
                              const vh_tensor *rows, unsigned flags)
{
    VH_REQUIRE(variable && ids);
    if (variable->dtype == VH_STRING && rule == VH_ASSIGN)
        return scatter_strings(variable, ids, rows);
    return update_one((vh_update){rule, {variable}, rows, ids}, true, flags);
}

static vh_status delete_once(const vh_variable *variable, unsigned flags)
{
    g_autoptr(vh_transaction) transaction = NULL;
    VH_TRY(vh_transaction_begin(variable->client, 0, &transaction));
    VH_TRY(vh_transaction_delete(transaction, variable));
    return vh_transaction_commit(transaction, flags);
}

vh_status vh_variable_delete(const vh_variable *variable, unsigned flags)
{
    VH_REQUIRE(variable);
    vh_status status;
    int attempts = 0;
    do
        status = delete_once(variable, flags);
    while (should_retry(status, flags, &attempts));
    return status;
}

static vh_status create_new(vh_client *client, const vh_variable_spec *spec, const vh_tensor *value,
                            unsigned flags, vh_variable **out)
{
    g_autoptr(vh_transaction) transaction = NULL;
    g_autoptr(vh_variable) variable = NULL;
    VH_TRY(vh_transaction_begin(client, flags, &transaction));
    VH_TRY(vh_transaction_create(transaction, spec, NULL, &variable));
    if (value)
        VH_TRY(vh_transaction_write(transaction, variable, NULL, value));
    if (flags & VH_NO_WAIT)
        vh_transaction_allow_existing(transaction);
    VH_TRY(vh_transaction_commit(transaction, flags));
    *out = g_steal_pointer(&variable);
    return VH_OK;
}

static vh_status find_or_create(const vh_variable *planned, const vh_variable_spec *spec,
                                const vh_tensor *value, unsigned flags, vh_variable **out)
{
    vh_status status = vh_client_find(planned->client, spec->name, out);
    if (status == VH_NOT_FOUND)
        return create_new(planned->client, spec, value, flags, out);
    VH_TRY(status);
    VH_TRY(vh_variable_match(planned, *out));
    if (spec->layout.partitions && !vh_variable_has_same_slices(planned, *out))
        return vh_fail(VH_MISMATCH,
                       "variable '%s' exists, and is cut otherwise, into %d partitions; ask for "
                       "none to keep it, or use another name, or delete it to replace it",
                       spec->name, (*out)->slice_count);
    return VH_OK;
}

static vh_status plan_in_turn(vh_client *client, const vh_variable_spec *spec, vh_variable **out)
{
    VH_TAKE_TURN(client);
    return vh_variable_plan(client, spec, out);
}

vh_status vh_client_create(vh_client *client, const vh_variable_spec *given, const vh_tensor *value,
                           unsigned flags, vh_variable **out)
{
    if (out)
        *out = NULL;
    VH_REQUIRE(given && (given->dtype || value) && !(out && flags & VH_NO_WAIT));
    vh_variable_spec spec = *given;
    if (!spec.dtype) {
        spec.dtype = vh_tensor_dtype(value);
        spec.shape = *vh_tensor_shape(value);
    }
    g_autoptr(vh_variable) planned = NULL;
    g_autoptr(vh_variable) variable = NULL;
    VH_TRY(plan_in_turn(client, &spec, &planned));
    if (value)
        VH_TRY(vh_variable_check_value(planned, value, &planned->shape));
    if (flags & VH_NO_WAIT && !vh_layout_is_given(&spec.layout) &&
        vh_variable_lives_at_home(planned))
        return create_new(client, &spec, value, flags, &variable);

    vh_status status;
    int attempts = 0;
    do
        status = find_or_create(planned, &spec, value, flags & ~VH_NO_WAIT, &variable);
    while (should_retry(status, 0, &attempts));
    if (status == VH_OK && out)
        *out = g_steal_pointer(&variable);
    return status;
}

static vh_status copy_value(vh_transaction *transaction, const vh_variable *from,
                            const vh_variable *to, uint64_t version)
{
    VH_TRY(vh_transaction_expect(transaction, from, version));
    vh_box box = vh_box_whole(&from->shape);
    int64_t rows = box.size.rank ? box.size.dims[0] : 1, step = MAX(rows, 1);
    if (from->dtype != VH_STRING && vh_variable_bytes(from) > MOVED_AT_ONCE)
        step = MAX((int64_t)(MOVED_AT_ONCE / (vh_variable_bytes(from) / rows)), 1);
    for (; box.start[0] < rows; box.start[0] += step) {
        g_autoptr(vh_tensor) piece = NULL;
        box.size.dims[0] = MIN(step, rows - box.start[0]);
        VH_TRY(vh_variable_read_box(from, &box, &piece));
        VH_TRY(vh_transaction_write(transaction, to, box.start, piece));
    }
    return VH_OK;
}

static vh_status copy_slot(vh_transaction *transaction, const vh_variable *from,
                           const vh_variable *to, const char *name)
{
    g_autoptr(vh_variable) old_slot = NULL;
    g_autoptr(vh_variable) new_slot = NULL;
    vh_variable_state state;
    VH_TRY(vh_variable_slot(from, name, &old_slot));
    VH_TRY(vh_variable_slot(to, name, &new_slot));
    VH_TRY(vh_variable_stat(old_slot, &state));
    return copy_value(transaction, old_slot, new_slot, state.version);
}

static vh_status move(const vh_variable *variable, const vh_layout *layout, vh_variable **out)
{
    vh_variable_state state;
    g_autoptr(vh_transaction) transaction = NULL;
    g_autoptr(vh_variable) moved = NULL;
    VH_TRY(vh_variable_stat(variable, &state));
    vh_variable_spec spec = {variable->name,   variable->dtype, variable->shape,     *layout,
                             &state.optimizer, state.steps,     variable->definition};
    VH_TRY(vh_transaction_begin(variable->client, VH_SHARE, &transaction));
    VH_TRY(vh_transaction_create(transaction, &spec, variable, &moved));
    VH_TRY(copy_value(transaction, variable, moved, state.version));
    for (int i = 0; vh_variable_slot_name(variable, i); i++)
        VH_TRY(copy_slot(transaction, variable, moved, vh_variable_slot_name(variable, i)));
    VH_TRY(vh_transaction_commit(transaction, 0));
    *out = g_steal_pointer(&moved);
    return VH_OK;
}

vh_status vh_variable_move(const vh_variable *variable, const vh_layout *layout, vh_variable **out)
{
    VH_REQUIRE(variable && layout && out);
    *out = NULL;
    vh_status status = move(variable, layout, out);
    return status == VH_NOT_FOUND ? VH_ABORTED : status;
}
