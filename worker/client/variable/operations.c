/* The calls on one variable, each made of an update or a transaction. */
#include "common/box.h"
#include "common/tensor.h"
#include "worker/client/table/handle.h"
#include "worker/client/variable/errand.h"
#include "worker/client/variable/operand.h"
#include "worker/client/variable/transaction.h"

#define MOVED_AT_ONCE ((size_t)16 << 20)

/* A larger value that is waited for is staged, so that its commits overlap its transfer. */
#define OVERLAPPED_BYTES ((size_t)6 << 20)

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

/* With `started`, it gives a handle to the outcome; then the variable must be on one server. */
static vh_status replace_value(const vh_variable *variable, const uint64_t *version,
                               const vh_tensor *value, unsigned flags, vh_pending **started)
{
    g_autoptr(vh_transaction) transaction = NULL;
    VH_TRY(vh_transaction_begin(variable->client, flags, &transaction));
    if (version)
        VH_TRY(vh_transaction_expect(transaction, variable, *version));
    VH_TRY(vh_transaction_write(transaction, variable, NULL, value));
    if (started)
        return vh_transaction_start(transaction, NULL, NULL, started);
    return vh_transaction_commit(transaction, flags);
}

static vh_status check_replacement(const vh_variable *variable, const vh_tensor *value)
{
    VH_TRY(vh_variable_check_writable(variable, variable->client));
    return vh_variable_check_value(variable, value, &variable->shape);
}

static vh_status replace_until_done(const vh_errand *errand, unsigned flags, vh_variable **)
{
    vh_status status;
    int attempts = 0;
    do
        status = replace_value(errand->variable, NULL, errand->value, flags, NULL);
    while (vh_should_replace_again(status, flags, &attempts));
    return status;
}

static vh_status assign_on_one_server(const vh_variable *variable, const vh_tensor *value,
                                      unsigned flags)
{
    /* An operand too large for a message would be staged too, and so reach the disk twice. */
    size_t bytes = variable->table ? 0 : vh_variable_bytes(variable);
    if (bytes > (flags & VH_NO_WAIT ? VH_INLINE_BYTES : OVERLAPPED_BYTES)) {
        VH_TRY(check_replacement(variable, value));
        vh_status status = replace_until_done(&(vh_errand){NULL, variable, value}, flags, NULL);
        /* A server with no room to stage it can still take it in a message. */
        if (status != VH_LIMIT || bytes > VH_INLINE_BYTES)
            return status;
    }
    return update_one((vh_update){VH_ASSIGN, {variable}, value}, false, flags);
}

vh_status vh_variable_assign(const vh_variable *variable, const vh_tensor *value, unsigned flags)
{
    VH_REQUIRE(variable);
    bool on_one_server = true;
    for (int i = 1; i < variable->slice_count; i++)
        on_one_server &= variable->slices[i].shard == variable->slices[0].shard;
    if (on_one_server)
        return assign_on_one_server(variable, value, flags);
    VH_TRY(check_replacement(variable, value));
    return vh_errand_do(&(vh_errand){replace_until_done, variable, value}, flags, NULL);
}

static vh_status ask_and_assign(const vh_errand *errand, unsigned flags, vh_variable **)
{
    return replace_value(errand->variable, &errand->version, errand->value, flags, NULL);
}

static vh_status compare_and_assign(const vh_variable *variable, uint64_t version,
                                    const vh_tensor *value, unsigned flags, vh_pending **started)
{
    VH_REQUIRE(variable);
    VH_TRY(check_replacement(variable, value));
    if (vh_transaction_can_expect_at_once(variable, version))
        return replace_value(variable, &version, value, flags, started);
    return vh_errand_do(&(vh_errand){ask_and_assign, variable, value, .version = version}, flags,
                        started);
}

vh_status vh_variable_compare_and_assign(const vh_variable *variable, uint64_t version,
                                         const vh_tensor *value, unsigned flags, bool *assigned)
{
    VH_REQUIRE(!(assigned && flags & VH_NO_WAIT));
    vh_status status = compare_and_assign(variable, version, value, flags, NULL);
    if (assigned)
        *assigned = status == VH_OK;
    return assigned && status == VH_ABORTED ? VH_OK : status;
}

vh_status vh_variable_start_compare_and_assign(const vh_variable *variable, uint64_t version,
                                               const vh_tensor *value, unsigned flags,
                                               vh_pending **out)
{
    VH_REQUIRE(out);
    *out = NULL;
    return compare_and_assign(variable, version, value, flags, out);
}

/* Servers cannot index strings, so this reads them all, and writes them back if still unchanged. */
static vh_status scatter_strings(const vh_errand *errand, unsigned, vh_variable **)
{
    const vh_variable *variable = errand->variable;
    g_autoptr(vh_arena) arena = vh_arena_new();
    vh_rows checked;
    VH_TRY(vh_rows_check(arena, variable, errand->ids, &checked));
    size_t row_bytes = checked.count ? vh_tensor_bytes(errand->value) / checked.count : 0;
    for (bool assigned = false; !assigned;) {
        vh_variable_state state;
        g_autoptr(vh_tensor) all = NULL;
        VH_TRY(vh_variable_stat(variable, &state));
        VH_TRY(vh_variable_read(variable, &all));
        for (size_t i = 0; i < checked.count; i++)
            memcpy((char *)vh_tensor_data(all) + checked.ids[i] * row_bytes,
                   (char *)vh_tensor_data(errand->value) + i * row_bytes, row_bytes);
        VH_TRY(vh_variable_compare_and_assign(variable, state.version, all, 0, &assigned));
    }
    return VH_OK;
}

vh_status vh_variable_scatter(const vh_variable *variable, vh_rule rule, const vh_tensor *ids,
                              const vh_tensor *rows, unsigned flags)
{
    VH_REQUIRE(variable && ids);
    if (variable->dtype != VH_STRING || rule != VH_ASSIGN)
        return update_one((vh_update){rule, {variable}, rows, ids}, true, flags);
    g_autoptr(vh_arena) arena = vh_arena_new();
    vh_rows checked;
    VH_TRY(vh_variable_check_writable(variable, variable->client));
    VH_TRY(vh_rows_check(arena, variable, ids, &checked));
    VH_TRY(vh_variable_check_value(variable, rows, &checked.shape));
    return vh_errand_do(&(vh_errand){scatter_strings, variable, rows, ids}, flags, NULL);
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
    while (vh_should_replace_again(status, flags, &attempts));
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
        vh_read read = {from, &box};
        box.size.dims[0] = MIN(step, rows - box.start[0]);
        VH_TRY(vh_client_read(from->client, &read, 1, VH_EXACT));
        g_autoptr(vh_tensor) piece = read.value;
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
    VH_TRY(vh_variable_check_not_table(variable, "be moved"));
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
