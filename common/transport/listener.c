#include <errno.h>
#include <string.h>
#include <unistd.h>
#include <zmq.h>

#include "common/clock.h"
#include "common/transport/context.h"
#include "common/transport/handshake.h"

#define LINGER_SECONDS 0.5
#define BACKLOG 4096

/*
 * ZeroMQ says that a connection ended only by its descriptor, which may have been reused, and a
 * little before sends to it start to fail. So that makes it a suspect, and a failed probe decides.
 */
#define FIRST_PROBE_SECONDS 1e-3
#define PROBES 12 /* Each waits twice as long as the last. */

typedef struct connection {
    uint64_t peer; /* A serial number, above the route. */
    int descriptor;
    vh_control challenge;
    bool proven;
    int probes_left;
    double next_probe;
} connection;

struct vh_listener {
    vh_poller poller;
    vh_channel channel;
    vh_key key;
    char *address;
    char *endpoint;
    GHashTable *connections; /* By route. */
    uint64_t serial;
};

static connection *find(vh_listener *listener, vh_route route)
{
    return g_hash_table_lookup(listener->connections, GUINT_TO_POINTER(route));
}

static void report_down(vh_listener *listener, const connection *ended)
{
    if (ended->proven)
        vh_poller_emit(&listener->poller, (vh_event){VH_EVENT_DOWN, ended->peer});
}

static void drop(vh_listener *listener, connection *ended)
{
    report_down(listener, ended);
    g_hash_table_remove(listener->connections, GUINT_TO_POINTER((vh_route)ended->peer));
}

static void suspect(vh_listener *listener, connection *doubted, int probes)
{
    if (probes <= doubted->probes_left)
        return;
    doubted->probes_left = probes;
    doubted->next_probe = vh_now() + FIRST_PROBE_SECONDS;
    vh_poller_set_alarm(&listener->poller, doubted->next_probe);
}

static gboolean fails_probe(void *route, void *value, void *owner)
{
    vh_listener *listener = owner;
    connection *doubted = value;
    if (doubted->probes_left > 0 && doubted->next_probe <= vh_now()) {
        vh_control probe = {VH_CONTROL_PROBE};
        if (!vh_control_send(&listener->channel, GPOINTER_TO_UINT(route), probe)) {
            report_down(listener, doubted);
            return true;
        }
        doubted->probes_left--;
        doubted->next_probe =
            vh_now() + FIRST_PROBE_SECONDS * (1 << (PROBES - doubted->probes_left));
    }
    if (doubted->probes_left > 0)
        vh_poller_set_alarm(&listener->poller, doubted->next_probe);
    return false;
}

static void probe_suspects(void *owner)
{
    vh_listener *listener = owner;
    g_hash_table_foreach_remove(listener->connections, fails_probe, listener);
}

static bool serve_news(void *owner)
{
    vh_listener *listener = owner;
    int event = 0, descriptor = 0;
    if (!vh_channel_receive_news(&listener->channel, &event, &descriptor))
        return false;
    GHashTableIter each;
    g_hash_table_iter_init(&each, listener->connections);
    for (void *value; g_hash_table_iter_next(&each, NULL, &value);) {
        connection *known = value;
        if (known->descriptor == descriptor)
            suspect(listener, known, PROBES);
        else if (!known->proven) /* Its own end may have been told before its hello was read. */
            suspect(listener, known, 1);
    }
    return true;
}

static void challenge(vh_listener *listener, const vh_arrival *arrival, const vh_control *hello)
{
    connection fresh = {
        .peer = ++listener->serial << 32 | arrival->route,
        .descriptor = arrival->descriptor,
        .challenge = vh_handshake_challenge(&listener->key, hello, listener->endpoint),
    };
    if (vh_control_send(&listener->channel, arrival->route, fresh.challenge))
        g_hash_table_insert(listener->connections, GUINT_TO_POINTER(arrival->route),
                            g_memdup2(&fresh, sizeof fresh));
}

static void take_control(vh_listener *listener, connection *from, const vh_arrival *arrival)
{
    vh_control control = vh_control_read(arrival);
    if (!from) {
        if (control.kind == VH_CONTROL_HELLO)
            challenge(listener, arrival, &control);
    } else if (!from->proven &&
               vh_handshake_check_answer(&listener->key, &from->challenge, &control)) {
        from->proven = true;
    } else {
        drop(listener, from); /* A goodbye, or a breach of the protocol. */
    }
}

static bool serve_messages(void *owner)
{
    vh_listener *listener = owner;
    vh_arrival arrival;
    if (!vh_channel_receive(&listener->channel, &arrival))
        return false;
    connection *from = arrival.is_stray ? NULL : find(listener, arrival.route);
    if (from && from->proven && !arrival.is_control) {
        vh_poller_emit(&listener->poller,
                       (vh_event){VH_EVENT_MESSAGE, from->peer, arrival.message});
        return true;
    }
    if (!arrival.is_stray)
        take_control(listener, from, &arrival);
    vh_message_clear(&arrival.message);
    return true;
}

static vh_status bind_to(vh_listener *listener, const char *name, const char *address)
{
    if (TEMP_FAILURE_RETRY(zmq_bind(listener->channel.socket, name)) == 0)
        return VH_OK;
    if (errno == EADDRINUSE)
        return vh_fail(VH_BUSY, "cannot listen on %s: the port is in use", address);
    if (errno == EADDRNOTAVAIL || errno == ENODEV)
        return vh_fail(VH_INVALID_ARGUMENT, "cannot listen on %s: this host has no such address",
                       address);
    return vh_fail(VH_IO, "cannot listen on %s: %s", address, zmq_strerror(errno));
}

static void demand_key(vh_listener *listener, const vh_endpoint *endpoint)
{
    vh_channel *channel = &listener->channel;
    if (vh_endpoint_is_loopback(endpoint)) {
        vh_channel_set(channel, ZMQ_PLAIN_SERVER, 1);
        vh_context_guard(channel->socket, listener->key.password);
    } else {
        vh_channel_set(channel, ZMQ_CURVE_SERVER, 1);
        vh_channel_set_secret(channel, ZMQ_CURVE_SECRETKEY, listener->key.listener.secret_key);
        vh_context_guard(channel->socket, listener->key.dialer.public_key);
    }
}

static vh_status listen_on_tcp(vh_listener *listener, const char *text, const char *key_file)
{
    vh_address address;
    VH_TRY(vh_address_parse(text, true, &address));
    vh_endpoints found;
    vh_address_resolve(&address, &found);
    if (found.count == 0)
        return vh_fail(VH_INVALID_ARGUMENT, "cannot listen on %s: %s", text,
                       gai_strerror(found.error));
    VH_TRY(vh_key_load(key_file, true, &listener->key));
    demand_key(listener, &found.items[0]);
    vh_channel_set(&listener->channel, ZMQ_BACKLOG, BACKLOG);
    g_autofree char *name = vh_channel_use_tcp(&listener->channel, &found.items[0]);
    VH_TRY(bind_to(listener, name, text));

    char bound[128] = "";
    zmq_getsockopt(listener->channel.socket, ZMQ_LAST_ENDPOINT, bound, &(size_t){sizeof bound});
    listener->endpoint = g_strdup(bound + strlen("tcp://"));
    address.port = g_ascii_strtoull(strrchr(bound, ':') + 1, NULL, 10);
    listener->address = vh_address_format(&address);
    return VH_OK;
}

static vh_status listener_init(vh_listener *listener, const char *address, const char *key_file)
{
    listener->connections = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    listener->channel =
        (vh_channel){&listener->poller, {serve_messages, listener}, {serve_news, listener}};
    VH_TRY(vh_poller_init(&listener->poller, probe_suspects, listener));
    VH_TRY(vh_channel_open(&listener->channel, ZMQ_ROUTER, ZMQ_EVENT_DISCONNECTED));
    vh_channel_set(&listener->channel, ZMQ_ROUTER_MANDATORY, 1);
    if (!vh_address_is_inproc(address))
        return listen_on_tcp(listener, address, key_file);
    VH_TRY(bind_to(listener, address, address));
    listener->address = g_strdup(address);
    listener->endpoint = g_strdup("");
    return VH_OK;
}

vh_status vh_listener_open(const char *address, const char *key_file, vh_listener **out)
{
    *out = NULL;
    VH_REQUIRE(address);
    vh_listener *listener = g_new0(vh_listener, 1);
    vh_status status = listener_init(listener, address, key_file);
    if (status == VH_OK)
        *out = listener;
    else
        vh_listener_free(listener);
    return status;
}

void vh_listener_free(vh_listener *listener)
{
    if (!listener)
        return;
    if (!vh_poller_is_inherited(&listener->poller)) {
        /* Closing alone would free the name only some time later. */
        if (listener->address && vh_address_is_inproc(listener->address))
            TEMP_FAILURE_RETRY(zmq_unbind(listener->channel.socket, listener->address));
        else if (listener->address)
            vh_channel_linger(&listener->channel, LINGER_SECONDS);
        vh_channel_close(&listener->channel);
    }
    vh_poller_clear(&listener->poller);
    vh_key_clear(&listener->key);
    g_hash_table_unref(listener->connections);
    g_free(listener->address);
    g_free(listener->endpoint);
    g_free(listener);
}

const char *vh_listener_address(const vh_listener *listener)
{
    return listener->address;
}

vh_event vh_listener_wait(vh_listener *listener, double seconds)
{
    return vh_poller_wait(&listener->poller, seconds);
}

void vh_listener_wake(vh_listener *listener)
{
    vh_poller_wake(&listener->poller);
}

void vh_listener_send(vh_listener *listener, uint64_t peer, const vh_message *message)
{
    connection *to = find(listener, (vh_route)peer);
    if (to && to->peer == peer && !vh_poller_is_inherited(&listener->poller) &&
        !vh_channel_send(&listener->channel, (vh_route)peer, message))
        suspect(listener, to, PROBES);
}
