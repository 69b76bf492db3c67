#include "worker/client/link/pending.h"

#include <math.h>
#include <unistd.h>

#include "worker/client/link/turn.h"

vh_pending *vh_pending_new(vh_client *client, const vh_pending_type *type, size_t tensor_count)
{
    vh_pending *pending =
        g_atomic_rc_box_alloc0(sizeof *pending + tensor_count * sizeof *pending->tensors);
    pending->client = pending->retry.client = vh_client_ref(client);
    pending->type = type;
    pending->arena = vh_arena_new();
    pending->state = vh_arena_alloc(pending->arena, type->state_size);
    pending->tensors = (vh_tensor **)(pending + 1);
    pending->tensor_count = tensor_count;
    pending->place.data = pending->stirred_place.data = pending;
    return pending;
}

static void clear_results(void *box)
{
    vh_pending *pending = box;
    for (size_t i = 0; i < pending->tensor_count; i++)
        vh_tensor_free(pending->tensors[i]);
    vh_variable_list_clear(&pending->variables);
    vh_failure_clear(&pending->failure);
    vh_client_unref(pending->client);
}

void vh_pending_unref(vh_pending *pending)
{
    g_atomic_rc_box_release_full(pending, clear_results);
}

static bool has_unreported_refusal(const vh_pending *pending)
{
    return pending->type->order != VH_ORDER_READ && pending->failure.status != VH_OK &&
           !pending->reported;
}

void vh_pending_drop(vh_pending *pending)
{
    if (!pending)
        return;
    vh_client *client = pending->client;
    if (pending->ended) {
        if (has_unreported_refusal(pending))
            vh_failure_keep(&client->refusal, vh_failure_report(&pending->failure));
    } else if (pending->queue && pending->type->order != VH_ORDER_READ) {
        pending->abandoned = true;
    } else {
        /* What goes on next may fail too, and the caller has a failure of its own to report. */
        g_autofree char *message = g_strdup(vh_last_error());
        vh_line_end(pending, VH_CANCELLED);
        vh_line_advance(client);
        vh_set_error("%s", message);
    }
    vh_pending_unref(pending);
}

void vh_pending_free(vh_pending *pending)
{
    if (!pending)
        return;
    vh_client *client = pending->client;
    if (pending->ended && !has_unreported_refusal(pending)) {
        vh_pending_unref(pending);
        return;
    }
    if (client->process != getpid())
        return;
    bool taken = vh_turn_insist(client);
    if (taken || !client->turns.closed)
        vh_pending_drop(pending);
    else
        vh_pending_unref(pending);
    if (taken)
        vh_turn_end(client);
}

vh_status vh_pending_start(vh_pending *pending)
{
    if (pending->type->order != VH_ORDER_NONE)
        VH_TRY(vh_line_make_room(pending->client, pending->cost));
    vh_line_join(pending);
    return VH_OK;
}

static vh_status report(vh_pending *pending)
{
    if (pending->failure.status != VH_OK)
        pending->reported = true;
    return vh_failure_report(&pending->failure);
}

static bool has_ended(const void *pending)
{
    return vh_pending_has_ended(pending);
}

vh_status vh_pending_finish(vh_pending *pending)
{
    VH_TRY(vh_client_wait(pending->client, has_ended, pending));
    return report(pending);
}

static vh_status await_end(vh_pending *pending, double seconds)
{
    if (pending->ended)
        return VH_OK;
    vh_client *client = pending->client;
    VH_TAKE_TURN_AT_ONCE(client);
    /* Short waits add up to the client's timeout, so that a loop of them ends too. */
    double now = vh_client_now(client);
    if (!pending->is_awaited)
        pending->awaited_since = now;
    if (seconds < INFINITY)
        vh_client_catch_up(client);
    vh_status status =
        vh_client_wait_more(client, has_ended, pending, pending->awaited_since, now + seconds);
    pending->is_awaited = status == VH_TIMED_OUT;
    return status;
}

vh_status vh_pending_wait(vh_pending *pending, double seconds)
{
    VH_REQUIRE(pending && seconds >= 0);
    vh_status status = await_end(pending, seconds);
    if (status == VH_TIMED_OUT)
        return vh_fail(VH_TIMED_OUT, "the operation has not ended after %g s", seconds);
    VH_TRY(status);
    return report(pending);
}

vh_status vh_pending_poll(vh_pending *pending, bool *ended)
{
    VH_REQUIRE(pending && ended);
    vh_status status = await_end(pending, 0);
    *ended = status == VH_OK;
    return status == VH_TIMED_OUT ? VH_OK : status;
}

vh_status vh_pending_try_again(vh_pending *pending)
{
    double pause;
    if (!vh_retry_allows(&pending->retry, &pause))
        return VH_ABORTED;
    pending->paused_until = vh_client_now(pending->client) + pause;
    vh_line_stir(pending);
    return VH_NOT_YET;
}

bool vh_pending_has_ended(const vh_pending *pending)
{
    return pending->ended;
}

static bool has_succeeded(const vh_pending *pending)
{
    return pending && pending->ended && pending->failure.status == VH_OK;
}

vh_tensor *vh_pending_tensor(const vh_pending *pending, size_t index)
{
    return has_succeeded(pending) && index < pending->tensor_count ? pending->tensors[index] : NULL;
}

const vh_variable_list *vh_pending_variables(const vh_pending *pending)
{
    return has_succeeded(pending) ? &pending->variables : NULL;
}
