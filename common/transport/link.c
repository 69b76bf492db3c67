#include "common/transport/link.h"

#include <errno.h>
#include <math.h>
#include <string.h>
#include <unistd.h>
#include <zmq.h>

#include "common/clock.h"

#define RETRY_SECONDS 0.015
#define SLOW_RETRY_SECONDS 0.25 /* Once the peer has been away for EAGER_SECONDS. */
#define EAGER_SECONDS 10.0
#define REFUSED_RETRY_SECONDS 1.0
#define LOOKUP_POLL_SECONDS 1e-3
#define LOOKUP_KEPT_SECONDS 1.0
#define SCOUT_SECONDS 5.0
#define PROVE_SECONDS 30.0
#define DOUBT_SECONDS 0.1
#define HANG_UPS_TO_REFUSE 2
#define LINGER_SECONDS 0.1

/* Keepalive rests while bytes are in flight, and Linux would resend them for a quarter of an hour.
 */
#define RESEND_MILLISECONDS 35000

/*
 * ZeroMQ must never reconnect by itself, or messages would cross connections. Its own way to say
 * so also discards the last messages that arrived, so give it a wait of weeks instead.
 */
#define NEVER_MILLISECONDS (1 << 30)

static void enter(vh_link *link, vh_link_state state, double seconds)
{
    link->state = state;
    link->deadline = vh_now() + seconds;
    vh_poller_set_alarm(link->poller, link->deadline);
}

static void set_trouble(vh_link *link, char *trouble)
{
    g_free(link->trouble);
    link->trouble = trouble;
}

static void hang_up(vh_link *link)
{
    vh_scout_stop(&link->scout);
    vh_channel_close(&link->channel);
}

static void retry(vh_link *link, const char *trouble)
{
    hang_up(link);
    set_trouble(link, g_strdup(trouble));
    if (link->state == VH_LINK_UP) {
        link->down_since = vh_now();
        vh_poller_emit(link->poller, (vh_event){VH_EVENT_DOWN, link->peer});
    }
    bool eager = vh_now() - link->down_since < EAGER_SECONDS;
    link->hang_ups = 0;
    enter(link, VH_LINK_RESTING, eager ? RETRY_SECONDS : SLOW_RETRY_SECONDS);
}

static void refuse(vh_link *link, char *trouble)
{
    hang_up(link);
    set_trouble(link, trouble);
    vh_poller_emit(link->poller, (vh_event){VH_EVENT_REFUSED, link->peer});
    link->hang_ups = 0;
    enter(link, VH_LINK_RESTING, REFUSED_RETRY_SECONDS);
}

/* Tries each key that the file holds by now, once. */
static bool take_next_key(vh_link *link)
{
    if (link->keys_tried == 0)
        link->first_refused = link->key.reader;
    vh_keyring ring;
    bool found = false;
    if (link->key_path && vh_keyring_read(link->key_path, &ring) == VH_OK) {
        while (!found && link->keys_tried < ring.count) {
            link->key = ring.keys[link->keys_tried++];
            found =
                memcmp(&link->key.reader, &link->first_refused, sizeof link->first_refused) != 0;
        }
    }
    vh_keyring_clear(&ring);
    return found;
}

static void refuse_key(vh_link *link)
{
    if (take_next_key(link)) {
        retry(link, "it has another key");
        return;
    }
    link->keys_tried = 0;
    refuse(link, g_strdup_printf("its key is not the one in '%s'", link->key_path));
}

static const vh_endpoint *endpoint_of(const vh_link *link)
{
    return &vh_lookup_answer(link->lookup)->items[link->endpoint];
}

static void show_key(vh_link *link)
{
    vh_channel *channel = &link->channel;
    if (link->encrypted) {
        vh_channel_set_secret(channel, ZMQ_CURVE_SERVERKEY, link->key.reader.listener_curve);
        vh_channel_set_secret(channel, ZMQ_CURVE_PUBLICKEY, link->key.dialer.public_key);
        vh_channel_set_secret(channel, ZMQ_CURVE_SECRETKEY, link->key.dialer.secret_key);
    } else {
        vh_channel_set_secret(channel, ZMQ_PLAIN_PASSWORD, link->key.password);
    }
}

static vh_status open_channel(vh_link *link)
{
    vh_channel *channel = &link->channel;
    VH_TRY(vh_channel_open(channel, ZMQ_DEALER,
                           ZMQ_EVENT_DISCONNECTED | ZMQ_EVENT_CONNECT_RETRIED |
                               ZMQ_EVENT_HANDSHAKE_FAILED_AUTH));
    vh_channel_set(channel, ZMQ_RECONNECT_IVL, NEVER_MILLISECONDS);
    vh_channel_set(channel, ZMQ_TCP_MAXRT, RESEND_MILLISECONDS);
    g_autofree char *name =
        link->inproc ? g_strdup(link->inproc) : vh_channel_use_tcp(channel, endpoint_of(link));
    if (!link->inproc)
        show_key(link);
    if (TEMP_FAILURE_RETRY(zmq_connect(channel->socket, name)) != 0)
        return vh_fail(VH_IO, "%s", zmq_strerror(errno));
    return VH_OK;
}

static void start_proving(vh_link *link)
{
    if (open_channel(link) != VH_OK) {
        retry(link, vh_last_error());
        return;
    }
    link->hello = vh_handshake_hello();
    vh_control_send(&link->channel, 0, link->hello);
    /* Inside a process, ZeroMQ holds the hello until there is a listener. */
    enter(link, VH_LINK_PROVING, link->inproc ? INFINITY : PROVE_SECONDS);
}

/* Sends the scout to the first endpoint, from number `first` on, that does not fail at once. */
static void scout_from(vh_link *link, size_t first, const char *trouble)
{
    vh_scout_stop(&link->scout);
    size_t count = vh_lookup_answer(link->lookup)->count;
    for (link->endpoint = first; link->endpoint < count; link->endpoint++) {
        if (vh_scout_start(&link->scout, endpoint_of(link))) {
            enter(link, VH_LINK_SCOUTING, SCOUT_SECONDS);
            return;
        }
        trouble = trouble ? trouble : link->scout.trouble;
    }
    retry(link, trouble);
}

static void follow_lookup(vh_link *link)
{
    const vh_endpoints *found = vh_lookup_answer(link->lookup);
    if (!found) {
        enter(link, VH_LINK_RESOLVING, LOOKUP_POLL_SECONDS);
    } else if (found->count == 0) {
        g_autofree char *trouble =
            g_strdup_printf("its name does not resolve (%s)", gai_strerror(found->error));
        retry(link, trouble);
    } else {
        scout_from(link, 0, NULL);
    }
}

static void start_attempt(vh_link *link)
{
    if (link->inproc) {
        start_proving(link);
        return;
    }
    /* A server may come back under the same name at another address. */
    if (!link->lookup || vh_now() - link->looked_up > LOOKUP_KEPT_SECONDS) {
        vh_lookup_free(link->lookup);
        link->lookup = vh_lookup_start(&link->address);
        link->looked_up = vh_now();
    }
    follow_lookup(link);
}

static bool serve_scout(void *owner)
{
    vh_link *link = owner;
    vh_scout_report report = vh_scout_advance(&link->scout);
    if (link->state != VH_LINK_SCOUTING) {
        if (report == VH_SCOUT_LOST)
            retry(link, link->scout.trouble);
    } else if (report == VH_SCOUT_LOST) {
        scout_from(link, link->endpoint + 1, link->scout.trouble);
    } else if (report == VH_SCOUT_PLAIN && !link->may_skip_encryption &&
               !vh_endpoint_is_loopback(endpoint_of(link))) {
        refuse(link, g_strdup("it does not encrypt; if you trust the network, set "
                              "VARHOLD_ENCRYPTION=off here too"));
    } else if (report != VH_SCOUT_WAITING) {
        link->encrypted = report == VH_SCOUT_CURVE;
        start_proving(link);
    }
    return false;
}

static void settle_doubt(vh_link *link)
{
    if (vh_scout_advance(&link->scout) == VH_SCOUT_LOST) {
        retry(link, link->scout.trouble);
    } else if (++link->hang_ups >= HANG_UPS_TO_REFUSE) {
        refuse_key(link);
    } else {
        hang_up(link);
        start_attempt(link);
    }
}

/* A listener on every address, or behind a service's address, cannot name the one that was dialed.
 */
static bool is_relayed(const vh_link *link, const char *bound)
{
    return !link->inproc && !link->encrypted && !link->may_skip_encryption &&
           strcmp(bound, endpoint_of(link)->text) != 0;
}

static void answer(vh_link *link, const vh_control *challenge)
{
    const char *bound = challenge->transcript.endpoint;
    if (!vh_handshake_check_challenge(&link->key, &link->hello, challenge)) {
        refuse_key(link);
    } else if (is_relayed(link, bound)) {
        refuse(link, g_strdup_printf("it relays the key check to %s without encryption; behind a "
                                     "forwarded port, listen on 0.0.0.0 with encryption on",
                                     bound));
    } else {
        vh_control_send(&link->channel, 0, vh_handshake_answer(&link->key, challenge));
        vh_scout_stop(&link->scout);
        link->keys_tried = 0;
        enter(link, VH_LINK_PROVEN, link->inproc ? INFINITY : PROVE_SECONDS);
    }
}

static void take_verdict(vh_link *link, vh_control_kind verdict, int descriptor)
{
    if (verdict == VH_CONTROL_WELCOME) {
        vh_stop_pacing_on_loopback(descriptor);
        set_trouble(link, g_strdup("it is connected, but does not answer"));
        enter(link, VH_LINK_UP, INFINITY);
        vh_poller_emit(link->poller, (vh_event){VH_EVENT_UP, link->peer});
    } else if (verdict == VH_CONTROL_NO_READERS) {
        refuse(link, g_strdup_printf("it needs the full key, and the one in '%s' is read-only",
                                     link->key_path));
    } else {
        refuse(link, g_strdup("it has as many connections as it can take"));
    }
}

static bool take_message(vh_link *link)
{
    vh_arrival arrival;
    if (!vh_channel_receive(&link->channel, &arrival))
        return false;
    if (link->state == VH_LINK_UP && !arrival.is_control) {
        vh_poller_emit(link->poller, (vh_event){VH_EVENT_MESSAGE, link->peer, arrival.message});
        return true;
    }
    vh_control control = vh_control_read(&arrival);
    vh_message_clear(&arrival.message);
    if (control.kind == VH_CONTROL_PROBE)
        return true;
    if (link->state == VH_LINK_PROVING)
        answer(link, &control);
    else if (link->state == VH_LINK_PROVEN)
        take_verdict(link, control.kind, arrival.descriptor);
    return true;
}

static bool serve_messages(void *owner)
{
    vh_link *link = owner;
    if (take_message(link))
        return true;
    if (!link->inproc)
        return false;
    /* Monitors are silent inside a process. There, a closed listener leaves nowhere to send. */
    int ready = 0;
    TEMP_FAILURE_RETRY(
        zmq_getsockopt(link->channel.socket, ZMQ_EVENTS, &ready, &(size_t){sizeof ready}));
    if (ready == 0)
        retry(link, "nothing is listening there");
    return ready & ZMQ_POLLIN;
}

static bool serve_news(void *owner)
{
    vh_link *link = owner;
    int event = 0, value = 0;
    if (!vh_channel_receive_news(&link->channel, &event, &value))
        return false;
    if (event == ZMQ_EVENT_HANDSHAKE_FAILED_AUTH && link->state == VH_LINK_PROVING) {
        refuse_key(link);
    } else if (event == ZMQ_EVENT_DISCONNECTED && link->state == VH_LINK_PROVING &&
               link->encrypted) {
        vh_channel_close(&link->channel);
        enter(link, VH_LINK_DOUBTING, DOUBT_SECONDS);
    } else {
        while (link->state >= VH_LINK_PROVEN && take_message(link))
            continue;
        if (link->channel.socket)
            retry(link, "it closed the connection");
    }
    return false;
}

void vh_link_tick(vh_link *link, double now)
{
    if (now < link->deadline) {
        vh_poller_set_alarm(link->poller, link->deadline);
        return;
    }
    switch (link->state) {
    case VH_LINK_RESTING:
        start_attempt(link);
        break;
    case VH_LINK_RESOLVING:
        follow_lookup(link);
        break;
    case VH_LINK_SCOUTING:
        scout_from(link, link->endpoint + 1, "it does not answer");
        break;
    case VH_LINK_DOUBTING:
        settle_doubt(link);
        break;
    case VH_LINK_PROVING:
    case VH_LINK_PROVEN:
    case VH_LINK_UP:
        retry(link, "it does not answer");
    }
}

vh_status vh_link_init(vh_link *link, const char *address)
{
    link->scout = (vh_scout){link->poller, {serve_scout, link}};
    link->channel = (vh_channel){link->poller, {serve_messages, link}, {serve_news, link}};
    link->down_since = vh_now();
    link->trouble = g_strdup("it does not answer");
    if (!vh_address_is_inproc(address))
        return vh_address_parse(address, false, &link->address);
    link->inproc = g_strdup(address);
    return VH_OK;
}

vh_status vh_link_redirect(vh_link *link, const char *address)
{
    vh_address parsed;
    VH_REQUIRE(!link->inproc);
    VH_TRY(vh_address_parse(address, false, &parsed));
    link->address = parsed;
    retry(link, "it does not answer");
    g_clear_pointer(&link->lookup, vh_lookup_free);
    return VH_OK;
}

void vh_link_say_goodbye(vh_link *link)
{
    if (link->state != VH_LINK_UP)
        return;
    vh_control_send(&link->channel, 0, (vh_control){VH_CONTROL_GOODBYE});
    vh_channel_linger(&link->channel, LINGER_SECONDS);
}

void vh_link_clear(vh_link *link)
{
    if (!vh_poller_is_inherited(link->poller))
        hang_up(link);
    vh_lookup_free(link->lookup);
    vh_key_clear(&link->key);
    g_free(link->inproc);
    g_free(link->trouble);
}
