#include "worker/client/link/wait.h"

#include <math.h>

#include "worker/client/link/channel.h"
#include "worker/client/link/turn.h"
#include "worker/client/link/verdict.h"

/* Seconds. */
#define CHECK_INTERVAL 0.1
#define PING_INTERVAL 1.0
#define CATCH_UP_INTERVAL 0.001
#define LONGEST_PAUSE 0.25

static bool pump(vh_client *client, double seconds)
{
    vh_event event = client->network.wait(client->network.context, seconds);
    if (event.kind != VH_EVENT_NONE)
        vh_channel_handle(&client->channels[event.peer], event);
    vh_verdicts_advance(client);
    return event.kind != VH_EVENT_NONE;
}

static void probe_if_quiet(vh_channel *channel, double since, double now)
{
    double interval =
        channel->open ? MIN(PING_INTERVAL, channel->client->timeout / 4) : 3 * PING_INTERVAL;
    if (now - MAX(MAX(channel->last_heard, channel->last_ping), since) >= interval)
        vh_channel_probe(channel);
}

void vh_client_catch_up(vh_client *client)
{
    double now = vh_client_now(client);
    if (now - client->last_pump < CATCH_UP_INTERVAL)
        return;
    client->last_pump = now;
    while (pump(client, 0))
        continue;
    for (int i = 0; i < client->shard_count; i++) {
        if (client->channels[i].writes.length > 0)
            probe_if_quiet(&client->channels[i], 0, now);
    }
}

static vh_status check_channel(vh_channel *channel, double started, double now)
{
    const vh_network *network = &channel->client->network;
    double timeout = channel->client->timeout;
    VH_TRY(vh_failure_report(&channel->failure));
    probe_if_quiet(channel, started, now);
    if (now - MAX(channel->last_heard, started) < timeout)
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
    const vh_client_options *options = &client->options;
    client->next_check = now + MIN(CHECK_INTERVAL, client->timeout / 4);
    for (int i = 0; i < client->shard_count; i++) {
        if (vh_channel_is_busy(&client->channels[i]))
            VH_TRY(check_channel(&client->channels[i], started, now));
    }
    if (options->interrupted && options->interrupted(options->context))
        return vh_fail(VH_CANCELLED, "interrupted");
    return VH_OK;
}

static vh_status wait_until(vh_client *client, bool (*ready)(const void *), const void *context,
                            double until, bool idly)
{
    if (ready(context))
        return VH_OK;
    double started = vh_client_now(client), now = started;
    for (;;) {
        if (idly)
            vh_turn_offer(client, true);
        if (!ready(context))
            pump(client, MAX(MIN(until, client->next_check) - now, 0));
        if (idly)
            vh_turn_offer(client, false);
        client->last_pump = now = vh_client_now(client);
        if (ready(context))
            return VH_OK;
        if (now >= client->next_check)
            VH_TRY(check(client, started, now));
        if (now >= until)
            return VH_TIMED_OUT;
    }
}

vh_status vh_client_wait(vh_client *client, bool (*ready)(const void *), const void *context)
{
    return wait_until(client, ready, context, INFINITY, false);
}

vh_status vh_client_wait_idly(vh_client *client, bool (*ready)(const void *), const void *context,
                              double until)
{
    return wait_until(client, ready, context, until, true);
}

static bool never(const void *context)
{
    (void)context;
    return false;
}

bool vh_retry_again(vh_retry *retry, vh_status *status)
{
    vh_client *client = retry->client;
    if (*status != VH_ABORTED)
        return false;
    double now = vh_client_now(client);
    if (retry->attempts++ == 0) {
        retry->first_failure = now;
        return true;
    }
    if (now - retry->first_failure > client->timeout)
        return false;
    /* A random share, so that two clients do not keep meeting. */
    double share = (double)(client->network.random(client->network.context) % 1000) / 1000;
    double pause = share * MIN(ldexp(1e-4, MIN(retry->attempts, 20)), LONGEST_PAUSE);
    vh_status paused = wait_until(client, never, NULL, now + pause, false);
    if (paused != VH_TIMED_OUT)
        *status = paused;
    return paused == VH_TIMED_OUT;
}
