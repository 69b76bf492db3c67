#include "worker/client/link/turn.h"

#include <unistd.h>

#include "worker/client/link/wait.h"

#define NAP_MICROSECONDS 100000

static void *keep(void *argument)
{
    vh_client *client = argument;
    vh_turns *turns = &client->turns;
    g_mutex_lock(&turns->lock);
    while (!turns->closed) {
        turns->keeper_sleeps = !turns->keeper_wanted;
        if (turns->keeper_sleeps) {
            g_cond_wait(&turns->keeper_needed, &turns->lock);
            continue;
        }
        g_cond_wait_until(&turns->keeper_needed, &turns->lock,
                          g_get_monotonic_time() + NAP_MICROSECONDS);
        if (turns->holder || turns->waiters > 0 || turns->closed)
            continue;
        turns->holder = g_thread_self();
        g_mutex_unlock(&turns->lock);
        vh_client_catch_up(client);
        vh_turn_end(client);
        g_mutex_lock(&turns->lock);
    }
    g_mutex_unlock(&turns->lock);
    return NULL;
}

/* With the lock held. Gives false after a nap if the turn is still another's. */
static bool await_turn(vh_client *client)
{
    vh_turns *turns = &client->turns;
    gint64 until = turns->holder ? g_get_monotonic_time() + NAP_MICROSECONDS : 0;
    while (turns->holder) {
        if (turns->holder_is_idle)
            client->network.wake(client->network.context);
        if (!g_cond_wait_until(&turns->changed, &turns->lock, until) && turns->holder)
            return false;
    }
    return true;
}

static vh_status take_locked(vh_client *client)
{
    vh_turns *turns = &client->turns;
    if (turns->holder == g_thread_self())
        return vh_fail(VH_INVALID_ARGUMENT, "the client was used from inside one of its own calls");
    while (!await_turn(client)) {
        g_mutex_unlock(&turns->lock);
        bool interrupted =
            client->options.interrupted && client->options.interrupted(client->options.context);
        g_mutex_lock(&turns->lock);
        if (interrupted)
            return vh_fail(VH_CANCELLED, "interrupted");
    }
    if (turns->closed)
        return vh_fail(VH_INVALID_ARGUMENT, "the client is closed");
    turns->holder = g_thread_self();
    return VH_OK;
}

vh_status vh_turn_take(vh_client *client, vh_turn *turn)
{
    VH_REQUIRE(client);
    if (client->process != getpid())
        return vh_fail(VH_INVALID_ARGUMENT,
                       "a client cannot be used after fork(): connect again in "
                       "this process");
    g_mutex_lock(&client->turns.lock);
    client->turns.waiters++;
    vh_status status = take_locked(client);
    client->turns.waiters--;
    g_mutex_unlock(&client->turns.lock);
    *turn = status == VH_OK ? client : NULL;
    return status;
}

void vh_turn_end(vh_turn client)
{
    vh_turns *turns = &client->turns;
    bool unfinished = client->window_bytes > 0 || client->verdicts.length > 0;
    g_mutex_lock(&turns->lock);
    turns->holder = NULL;
    turns->keeper_wanted = unfinished && !client->network.simulated;
    if (turns->keeper_wanted && !turns->keeper && !turns->closed)
        turns->keeper = g_thread_new("varhold-keeper", keep, client);
    if (turns->keeper_wanted && turns->keeper_sleeps)
        g_cond_signal(&turns->keeper_needed);
    if (turns->waiters > 0)
        g_cond_broadcast(&turns->changed);
    g_mutex_unlock(&turns->lock);
}

void vh_turn_offer(vh_client *client, bool idle)
{
    vh_turns *turns = &client->turns;
    g_mutex_lock(&turns->lock);
    turns->holder_is_idle = false;
    if (idle && turns->waiters > 0 && !turns->closed) {
        turns->holder = NULL;
        g_cond_broadcast(&turns->changed);
        /* It does not wake an idle holder, so two long waits take turns only once a nap. */
        turns->waiters++;
        g_cond_wait_until(&turns->changed, &turns->lock, g_get_monotonic_time() + NAP_MICROSECONDS);
        while (turns->holder)
            g_cond_wait(&turns->changed, &turns->lock);
        turns->waiters--;
        turns->holder = g_thread_self();
    }
    turns->holder_is_idle = idle;
    if (idle && turns->waiters > 0)
        g_cond_broadcast(&turns->changed);
    g_mutex_unlock(&turns->lock);
}

bool vh_turn_insist(vh_client *client)
{
    vh_turns *turns = &client->turns;
    g_mutex_lock(&turns->lock);
    turns->waiters++;
    while (turns->holder != g_thread_self() && !await_turn(client))
        continue;
    turns->waiters--;
    bool taken = !turns->holder && !turns->closed;
    if (taken)
        turns->holder = g_thread_self();
    g_mutex_unlock(&turns->lock);
    return taken;
}

void vh_turns_close(vh_client *client)
{
    vh_turns *turns = &client->turns;
    vh_turn_insist(client);
    g_mutex_lock(&turns->lock);
    turns->closed = true;
    turns->holder = NULL;
    g_cond_signal(&turns->keeper_needed);
    g_cond_broadcast(&turns->changed);
    g_mutex_unlock(&turns->lock);
    if (turns->keeper)
        g_thread_join(turns->keeper);
}
