/* Creating a variable unless it exists. */
#include "worker/client/link/turn.h"
#include "worker/client/variable/catalog.h"
#include "worker/client/variable/errand.h"
#include "worker/client/variable/placement.h"
#include "worker/client/variable/transaction.h"

static vh_status stage(const vh_errand *wish, unsigned flags, vh_transaction **transaction,
                       vh_variable **out)
{
    VH_TRY(vh_transaction_begin(wish->variable->client, flags, transaction));
    VH_TRY(vh_transaction_create(*transaction, wish->spec, NULL, out));
    return wish->value ? vh_transaction_write(*transaction, *out, NULL, wish->value) : VH_OK;
}

static vh_status check_existing(const vh_errand *wish, const vh_variable *found)
{
    VH_TRY(vh_variable_match(wish->variable, found));
    if (wish->spec->layout.partitions && !vh_variable_has_same_slices(wish->variable, found))
        return vh_fail(VH_MISMATCH,
                       "variable '%s' exists, and is cut otherwise, into %d partitions; ask for "
                       "none to keep it, or use another name, or delete it to replace it",
                       found->name, found->slice_count);
    return VH_OK;
}

static vh_status try_once(const vh_errand *wish, unsigned flags, vh_variable **out)
{
    g_autoptr(vh_transaction) transaction = NULL;
    g_autoptr(vh_variable) variable = NULL;
    vh_status status = vh_client_find(wish->variable->client, wish->spec->name, &variable);
    if (status == VH_NOT_FOUND) {
        VH_TRY(stage(wish, flags, &transaction, &variable));
        VH_TRY(vh_transaction_commit(transaction, flags));
    } else {
        VH_TRY(status);
        VH_TRY(check_existing(wish, variable));
    }
    *out = g_steal_pointer(&variable);
    return VH_OK;
}

static vh_status find_or_create(const vh_errand *wish, unsigned flags, vh_variable **out)
{
    vh_status status;
    int attempts = 0;
    do
        status = try_once(wish, flags, out);
    while (vh_should_replace_again(status, flags, &attempts));
    return status;
}

/* If the name was taken, the outcome has the descriptor of a variable that matches. */
static vh_status conclude(vh_pending *pending, const vh_receipt *receipt, const vh_variable *staged)
{
    const vh_outcome *outcome =
        receipt->outcomes ? receipt->outcomes[staged->slices[0].shard] : NULL;
    g_autoptr(vh_variable) existing = NULL;
    if (outcome && outcome->status != VH_OK)
        VH_TRY(vh_variable_parse(staged->client, outcome->results[0], &existing));
    pending->variables = vh_variable_list_of(existing ? existing : staged);
    return VH_OK;
}

/* A variable that lives with its descriptor takes one write, whether or not it exists. */
static vh_status create_at_home(const vh_errand *wish, unsigned flags, vh_pending **started)
{
    g_autoptr(vh_transaction) transaction = NULL;
    g_autoptr(vh_variable) variable = NULL;
    VH_TRY(stage(wish, flags, &transaction, &variable));
    vh_transaction_allow_existing(transaction);
    if (started)
        return vh_transaction_start(transaction, conclude, variable, started);
    return vh_transaction_commit(transaction, flags);
}

static vh_status plan_in_turn(vh_client *client, const vh_variable_spec *spec, vh_variable **out)
{
    VH_TAKE_TURN_AT_ONCE(client);
    return vh_variable_plan(client, spec, out);
}

/* Sets `*out` if it waits, and else `*started`. Either may be NULL. */
static vh_status create(vh_client *client, const vh_variable_spec *given, const vh_tensor *value,
                        unsigned flags, vh_variable **out, vh_pending **started)
{
    VH_REQUIRE(given && (given->dtype || value));
    vh_variable_spec spec = *given;
    if (!spec.dtype) {
        spec.dtype = vh_tensor_dtype(value);
        spec.shape = *vh_tensor_shape(value);
    }
    g_autoptr(vh_variable) planned = NULL;
    VH_TRY(plan_in_turn(client, &spec, &planned));
    if (value)
        VH_TRY(vh_variable_check_value(planned, value, &planned->shape));
    vh_errand wish = {find_or_create, planned, value, .spec = &spec};
    if (out)
        return find_or_create(&wish, flags, out);
    if (flags & VH_NO_WAIT && !vh_layout_is_given(&spec.layout) &&
        vh_variable_lives_at_home(planned))
        return create_at_home(&wish, flags, started);
    return vh_errand_do(&wish, flags, started);
}

vh_status vh_client_create(vh_client *client, const vh_variable_spec *spec, const vh_tensor *value,
                           unsigned flags, vh_variable **out)
{
    if (out)
        *out = NULL;
    VH_REQUIRE(!(out && flags & VH_NO_WAIT));
    return create(client, spec, value, flags, out, NULL);
}

vh_status vh_client_start_create(vh_client *client, const vh_variable_spec *spec,
                                 const vh_tensor *value, unsigned flags, vh_pending **out)
{
    VH_REQUIRE(out);
    *out = NULL;
    return create(client, spec, value, flags | VH_NO_WAIT, NULL, out);
}
