#include "worker/client/link/turn.h"

#include <unistd.h>

#include "worker/client/link/wait.h"

#define NAP_MICROSECONDS 100000

/* When the keeper is needed soon, it still lets a program that keeps calling do the work. */
#define FIRST_NAP_MICROSECONDS 100
#define NEXT_NAP_MICROSECONDS 400

/* With the lock held. The end of a turn cuts it short if there is more need than `expected`. */
static bool nap(vh_turns *turns, vh_need expected, gint64 microseconds)
{
    turns->keeper_expects = expected;
    return !g_cond_wait_until(&turns->keeper_needed, &turns->lock,
                              g_get_monotonic_time() + microseconds);
}

static bool is_free(const vh_turns *turns)
{
    return !turns->holder && turns->waiters == 0;
}

/* With the lock held: sleeps, and gives whether it is then the keeper's time. */
static bool rest(vh_turns *turns)
{
    for (gint64 length = FIRST_NAP_MICROSECONDS; turns->need == VH_NEED_SOON && !turns->closed;
         length = NEXT_NAP_MICROSECONDS) {
        uint64_t count = turns->count;
        if (!nap(turns, VH_NEED_SOON, length) || turns->count != count)
            continue;
        if (is_free(turns))
            return true;
        break; /* A long call is under way. */
    }
    if (turns->need == VH_NEED_NOW || turns->closed)
        return true;
    if (turns->need != VH_NEED_NONE)
        return nap(turns, VH_NEED_SOMETIMES, NAP_MICROSECONDS) && is_free(turns);
    turns->keeper_expects = VH_NEED_NONE;
    g_cond_wait(&turns->keeper_needed, &turns->lock);
    return false;
}

static void keep_for_a_turn(vh_client *client)
{
    if (!vh_turn_insist(client))
        return;
    vh_client_attend(client);
    if (vh_line_has_errand_due(client))
        vh_line_run_errand(client);
    vh_turn_end(client);
}

static void *keep(void *argument)
{
    vh_client *client = argument;
    vh_turns *turns = &client->turns;
    g_mutex_lock(&turns->lock);
    while (!turns->closed) {
        if (!rest(turns))
            continue;
        turns->keeper_expects = VH_NEED_NOW;
        g_mutex_unlock(&turns->lock);
        keep_for_a_turn(client);
        g_mutex_lock(&turns->lock);
    }
    g_mutex_unlock(&turns->lock);
    return NULL;
}

bool vh_turn_is_keepers(const vh_client *client)
{
    return client->turns.keeper == g_thread_self();
}

bool vh_turn_is_interrupted(const vh_client *client)
{
    return client->options.interrupted && client->options.interrupted(client->options.context);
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
        if (vh_turn_is_keepers(client))
            continue;
        g_mutex_unlock(&turns->lock);
        bool interrupted = vh_turn_is_interrupted(client);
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

static vh_need need_for_keeper(const vh_client *client)
{
    if (client->network.simulated)
        return VH_NEED_NONE;
    if (vh_line_has_errand_due(client))
        return VH_NEED_NOW;
    if (vh_line_needs_attention(client))
        return VH_NEED_SOON;
    bool unfinished =
        client->window_bytes > 0 || client->verdicts.length > 0 || client->line.reading.length > 0;
    return unfinished ? VH_NEED_SOMETIMES : VH_NEED_NONE;
}

static void end_locked(vh_client *client)
{
    vh_turns *turns = &client->turns;
    turns->holder = NULL;
    turns->holder_is_idle = false;
    turns->count++;
    turns->need = need_for_keeper(client);
    if (turns->need != VH_NEED_NONE && !turns->keeper && !turns->closed)
        turns->keeper = g_thread_new("varhold-keeper", keep, client);
    if (turns->need > turns->keeper_expects)
        g_cond_signal(&turns->keeper_needed);
    if (turns->waiters > 0)
        g_cond_broadcast(&turns->changed);
}

void vh_turn_end(vh_turn client)
{
    g_mutex_lock(&client->turns.lock);
    end_locked(client);
    g_mutex_unlock(&client->turns.lock);
}

bool vh_turn_is_wanted(vh_client *client)
{
    vh_turns *turns = &client->turns;
    g_mutex_lock(&turns->lock);
    turns->holder_is_idle = true;
    bool wanted = turns->waiters > 0;
    g_mutex_unlock(&turns->lock);
    return wanted;
}

void vh_turn_step_aside(vh_client *client, double seconds)
{
    vh_turns *turns = &client->turns;
    g_mutex_lock(&turns->lock);
    end_locked(client);
    g_cond_wait_until(&turns->errand_ended, &turns->lock,
                      g_get_monotonic_time() + (gint64)(seconds * G_USEC_PER_SEC));
    g_mutex_unlock(&turns->lock);
    vh_turn_insist(client);
}

void vh_turn_recall(vh_client *client)
{
    g_cond_broadcast(&client->turns.errand_ended);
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
