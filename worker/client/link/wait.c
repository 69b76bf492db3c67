#include "worker/client/link/wait.h"

#include <math.h>

#include "worker/client/link/channel.h"
#include "worker/client/link/turn.h"
#include "worker/client/link/verdict.h"
#include "worker/client/member/relay.h"

/* Seconds. */
#define CHECK_INTERVAL 0.1
#define PING_INTERVAL 1.0
#define CATCH_UP_INTERVAL 0.001
#define LONGEST_PAUSE 0.25
#define ASIDE_INTERVAL 0.005

static bool pump(vh_client *client, double seconds)
{
    vh_event event = client->network.wait(client->network.context, seconds);
    if (event.kind != VH_EVENT_NONE)
        vh_channel_handle(&client->channels[event.peer], event);
    vh_verdicts_advance(client);
    vh_members_advance(client);
    vh_line_advance(client);
    return event.kind != VH_EVENT_NONE;
}

static void probe_if_quiet(vh_channel *channel, double since, double now)
{
    double interval =
        channel->open ? MIN(PING_INTERVAL, channel->client->timeout / 4) : 3 * PING_INTERVAL;
    since = MAX(since, channel->busy_since);
    if (now - MAX(MAX(channel->last_heard, channel->last_ping), since) >= interval)
        vh_channel_probe(channel);
}

void vh_client_catch_up(vh_client *client)
{
    double now = vh_client_now(client);
    if (now - client->last_pump < CATCH_UP_INTERVAL && vh_line_is_clear(client))
        return;
    client->last_pump = now;
    while (pump(client, 0))
        continue;
    for (int i = 0; i < client->shard_count; i++) {
        if (vh_channel_is_busy(&client->channels[i]))
            probe_if_quiet(&client->channels[i], 0, now);
    }
}

void vh_client_attend(vh_client *client)
{
    vh_client_catch_up(client);
    while (vh_line_needs_attention(client) && !vh_turn_is_wanted(client)) {
        pump(client, CLAMP(client->line.wake_at - vh_client_now(client), 0, CHECK_INTERVAL));
        vh_client_catch_up(client);
    }
}

static vh_status check_channel(vh_channel *channel, double started, double now)
{
    const vh_network *network = &channel->client->network;
    double timeout = channel->client->timeout;
    VH_TRY(vh_failure_report(&channel->failure));
    probe_if_quiet(channel, started, now);
    /* Like a write in the window, an errand outlasts any absence. Those who wait for it do not. */
    if (now - MAX(MAX(channel->last_heard, channel->busy_since), started) < timeout ||
        vh_turn_is_keepers(channel->client))
        return VH_OK;
    if (channel->connected && channel->trouble)
        return vh_fail(VH_UNAVAILABLE, "%s has stored nothing for %g s: %s", channel->name, timeout,
                       channel->trouble);
    return vh_fail(VH_UNAVAILABLE, "no answer from the server %s in %g s: %s", channel->name,
                   timeout,
                   channel->connected ? "it is connected, but stalled"
                                      : network->trouble(network->context, channel->peer));
}

static vh_status check(vh_client *client, double started, double now)
{
    /* The keeper checks less than a caller does, so it leaves the caller's check due. */
    bool by_keeper = vh_turn_is_keepers(client);
    if (!by_keeper)
        client->next_check = now + MIN(CHECK_INTERVAL, client->timeout / 4);
    for (int i = 0; i < client->shard_count; i++) {
        if (vh_channel_is_busy(&client->channels[i]))
            VH_TRY(check_channel(&client->channels[i], started, now));
    }
    if (by_keeper ? client->turns.closed : vh_turn_is_interrupted(client))
        return vh_fail(VH_CANCELLED, by_keeper ? "the client was closed" : "interrupted");
    return VH_OK;
}

typedef struct {
    bool (*ready)(const void *);
    const void *context;
    double started, until;
    bool idly;
} waiting;

/* The errand's thread handles the answers. Where there is no keeper, that is this one. */
static void make_way_for_errand(vh_client *client, double seconds)
{
    if (client->network.simulated && vh_line_has_errand_due(client))
        vh_line_run_errand(client);
    else if (seconds > 0)
        vh_turn_step_aside(client, MIN(seconds, ASIDE_INTERVAL));
}

static void pass_time(vh_client *client, const waiting *w, double now)
{
    bool on_errand = vh_line_is_on_errand(client), idly = w->idly || on_errand;
    if (client->line.errand && !on_errand) {
        make_way_for_errand(client, w->until - now);
        return;
    }
    double check_at =
        on_errand && !client->network.simulated ? now + CHECK_INTERVAL : client->next_check;
    if (idly)
        vh_turn_offer(client, true);
    if (!w->ready(w->context) && !(on_errand && client->turns.closed))
        pump(client, MAX(MIN(MIN(w->until, check_at), client->line.wake_at) - now, 0));
    if (idly)
        vh_turn_offer(client, false);
}

static vh_status wait_for(vh_client *client, waiting w)
{
    if (w.ready(w.context))
        return VH_OK;
    double now = vh_client_now(client);
    w.started = MIN(w.started, now);
    for (;;) {
        pass_time(client, &w, now);
        client->last_pump = now = vh_client_now(client);
        if (w.ready(w.context))
            return VH_OK;
        if (now >= client->next_check || vh_line_is_on_errand(client))
            VH_TRY(check(client, w.started, now));
        if (now >= w.until)
            return VH_TIMED_OUT;
    }
}

vh_status vh_client_wait(vh_client *client, bool (*ready)(const void *), const void *context)
{
    return wait_for(client, (waiting){ready, context, INFINITY, INFINITY});
}

vh_status vh_client_wait_idly(vh_client *client, bool (*ready)(const void *), const void *context,
                              double until)
{
    return wait_for(client, (waiting){ready, context, INFINITY, until, true});
}

vh_status vh_client_wait_more(vh_client *client, bool (*ready)(const void *), const void *context,
                              double since, double until)
{
    return wait_for(client, (waiting){ready, context, since, until});
}

static bool never(const void *)
{
    return false;
}

bool vh_retry_allows(vh_retry *retry, double *pause)
{
    vh_client *client = retry->client;
    double now = vh_client_now(client);
    *pause = 0;
    if (retry->attempts++ == 0) {
        retry->first_failure = now;
        return true;
    }
    /* A random share, so that two clients do not keep meeting. */
    double share = (double)(client->network.random(client->network.context) % 1000) / 1000;
    *pause = share * MIN(ldexp(1e-4, MIN(retry->attempts, 20)), LONGEST_PAUSE);
    return now - retry->first_failure <= client->timeout;
}

bool vh_retry_again(vh_retry *retry, vh_status *status)
{
    double pause;
    if (*status != VH_ABORTED || !vh_retry_allows(retry, &pause))
        return false;
    if (pause == 0)
        return true;
    vh_client *client = retry->client;
    vh_status paused =
        vh_client_wait_more(client, never, NULL, INFINITY, vh_client_now(client) + pause);
    if (paused != VH_TIMED_OUT)
        *status = paused;
    return paused == VH_TIMED_OUT;
}
