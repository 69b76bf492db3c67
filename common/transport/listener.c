#include <errno.h>
#include <string.h>
#include <unistd.h>
#include <zmq.h>

#include "common/clock.h"
#include "common/transport/backlog.h"
#include "common/transport/context.h"
#include "common/transport/gate.h"
#include "common/transport/handshake.h"
#include "varhold/log.h"

#define LINGER_SECONDS 0.5
#define ACCEPT_QUEUE 4096
#define QUEUED_MESSAGES 256 /* From one peer. Past them, ZeroMQ stops reading its socket. */

/* Twice a client's window of writes, so only a peer that breaks the protocol gets this far. */
#define MAX_KEPT_BYTES ((size_t)256 << 20)

/* Nothing tells this thread when a backlog shrinks. It looks, and less often as the wait grows. */
#define SHORTEST_LOOK_SECONDS 1e-3
#define LONGEST_LOOK_SECONDS 0.25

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
    vh_backlog backlog;
} connection;

struct vh_listener {
    vh_poller poller;
    vh_channel channel;
    vh_key key;
    char *address;
    char *endpoint;
    GHashTable *connections; /* By route. */
    uint32_t serial;
    bool admits_readers;
    vh_gate gate;
    GQueue slow; /* The routes whose messages are kept back. */
    double last_release;
};

static void free_connection(void *ended)
{
    vh_backlog_clear(&((connection *)ended)->backlog);
    g_free(ended);
}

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
    vh_gate_cut_off(&listener->gate, ended->descriptor, (vh_route)ended->peer);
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

static bool serve_news(void *owner)
{
    vh_listener *listener = owner;
    int event = 0, descriptor = 0;
    if (!vh_channel_receive_news(&listener->channel, &event, &descriptor))
        return false;
    if (event == ZMQ_EVENT_ACCEPTED) {
        vh_gate_opened(&listener->gate, descriptor);
        vh_poller_set_alarm(&listener->poller, listener->gate.next_sweep);
        return true;
    }
    vh_gate_closed(&listener->gate, descriptor);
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

/* The gate must know what a descriptor stands for by now, before it acts on one. */
static void catch_up_on_news(vh_listener *listener)
{
    for (int i = 0; i < 2 * ACCEPT_QUEUE && serve_news(listener); i++)
        continue;
}

static void on_alarm(void *owner)
{
    vh_listener *listener = owner;
    catch_up_on_news(listener);
    if (vh_now() >= listener->gate.next_sweep)
        vh_gate_sweep(&listener->gate, vh_now());
    vh_poller_set_alarm(&listener->poller, listener->gate.next_sweep);
    g_hash_table_foreach_remove(listener->connections, fails_probe, listener);
    vh_poller_revisit(&listener->poller, &listener->channel.messages);
}

static void challenge(vh_listener *listener, const vh_arrival *arrival, const vh_control *hello)
{
    connection fresh = {
        .peer = ((uint64_t)++listener->serial << 32 | arrival->route) & ~VH_READ_ONLY_PEER,
        .descriptor = arrival->descriptor,
        .challenge = vh_handshake_challenge(&listener->key, hello, listener->endpoint),
    };
    if (!vh_control_send(&listener->channel, arrival->route, fresh.challenge))
        return;
    vh_backlog_init(&fresh.backlog);
    g_hash_table_insert(listener->connections, GUINT_TO_POINTER(arrival->route),
                        g_memdup2(&fresh, sizeof fresh));
}

static void admit(vh_listener *listener, connection *from, bool read_only)
{
    vh_route route = (vh_route)from->peer;
    vh_control verdict = {VH_CONTROL_WELCOME};
    if (read_only && !listener->admits_readers)
        verdict.kind = VH_CONTROL_NO_READERS;
    else if (!vh_gate_has_room(&listener->gate, read_only))
        verdict.kind = VH_CONTROL_NO_ROOM;
    if (!vh_control_send(&listener->channel, route, verdict) ||
        verdict.kind != VH_CONTROL_WELCOME) {
        drop(listener, from);
        return;
    }
    from->proven = true;
    from->peer |= read_only ? VH_READ_ONLY_PEER : 0;
    vh_gate_admit(&listener->gate, from->descriptor, route, read_only);
    vh_stop_pacing_on_loopback(from->descriptor);
}

static void take_control(vh_listener *listener, connection *from, const vh_arrival *arrival)
{
    vh_control control = vh_control_read(arrival);
    bool read_only;
    catch_up_on_news(listener);
    if (!from) {
        if (control.kind == VH_CONTROL_HELLO)
            challenge(listener, arrival, &control);
    } else if (!from->proven &&
               vh_handshake_check_answer(&listener->key, &from->challenge, &control, &read_only)) {
        admit(listener, from, read_only);
    } else {
        drop(listener, from); /* A goodbye, or a breach of the protocol. */
    }
}

static bool is_too_much(const connection *from, const vh_message *message)
{
    if (!(from->peer & VH_READ_ONLY_PEER))
        return from->backlog.kept_bytes > MAX_KEPT_BYTES;
    return message->header.size > VH_READER_HEADER_BYTES ||
           from->backlog.kept_bytes + vh_message_bytes(message) > VH_READER_MESSAGE_BYTES;
}

static void take_message(vh_listener *listener, connection *from, vh_message message)
{
    vh_route route = (vh_route)from->peer;
    if (from->peer & VH_READ_ONLY_PEER)
        vh_gate_note_message(&listener->gate, from->descriptor, route);
    if (is_too_much(from, &message)) {
        vh_log(VH_LOG_WARNING, NULL, "cut off a client that sent more than the limits allow");
        vh_message_clear(&message);
        catch_up_on_news(listener);
        drop(listener, from);
    } else if (!vh_backlog_keeps(&from->backlog, message)) {
        vh_poller_emit(&listener->poller, (vh_event){VH_EVENT_MESSAGE, from->peer, message});
    } else if (from->backlog.kept.length == 1) {
        g_queue_push_tail(&listener->slow, GUINT_TO_POINTER(route));
        listener->last_release = vh_now();
    }
}

static bool take_arrival(vh_listener *listener)
{
    vh_arrival arrival;
    if (!vh_channel_receive(&listener->channel, &arrival))
        return false;
    connection *from = arrival.is_stray ? NULL : find(listener, arrival.route);
    if (from && from->proven && !arrival.is_control) {
        take_message(listener, from, arrival.message);
        return true;
    }
    if (!arrival.is_stray)
        take_control(listener, from, &arrival);
    vh_message_clear(&arrival.message);
    return true;
}

static bool release_kept_message(vh_listener *listener)
{
    vh_message message;
    bool released = false;
    for (guint left = listener->slow.length; left > 0 && !released; left--) {
        void *route = g_queue_pop_head(&listener->slow);
        connection *from = find(listener, GPOINTER_TO_UINT(route));
        released = from && vh_backlog_release(&from->backlog, &message);
        if (released)
            vh_poller_emit(&listener->poller, (vh_event){VH_EVENT_MESSAGE, from->peer, message});
        if (from && from->backlog.kept.length > 0)
            g_queue_push_tail(&listener->slow, route);
    }
    double now = vh_now(), pause = (now - listener->last_release) / 8;
    if (released)
        listener->last_release = now;
    else if (listener->slow.length > 0)
        vh_poller_set_alarm(&listener->poller,
                            now + CLAMP(pause, SHORTEST_LOOK_SECONDS, LONGEST_LOOK_SECONDS));
    return released;
}

static bool serve_messages(void *owner)
{
    vh_listener *listener = owner;
    bool arrived = take_arrival(listener);
    return (listener->slow.length > 0 && release_kept_message(listener)) || arrived;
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

static void demand_key(vh_listener *listener, bool encrypts)
{
    vh_channel *channel = &listener->channel;
    if (!encrypts) {
        vh_channel_set(channel, ZMQ_PLAIN_SERVER, 1);
        vh_context_guard(channel->socket, listener->key.password);
    } else {
        vh_channel_set(channel, ZMQ_CURVE_SERVER, 1);
        vh_channel_set_secret(channel, ZMQ_CURVE_SECRETKEY, listener->key.listener_curve);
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
    bool is_off, is_loopback = vh_endpoint_is_loopback(&found.items[0]);
    VH_TRY(vh_encryption_is_off(&is_off));
    if (is_off && !is_loopback)
        vh_log(VH_LOG_WARNING, NULL, "encryption is off: whoever sees the network sees the values");
    demand_key(listener, !is_off && !is_loopback);
    vh_channel_set(&listener->channel, ZMQ_BACKLOG, ACCEPT_QUEUE);
    vh_channel_set(&listener->channel, ZMQ_RCVHWM, QUEUED_MESSAGES);
    g_autofree char *name = vh_channel_use_tcp(&listener->channel, &found.items[0]);
    VH_TRY(bind_to(listener, name, text));

    char bound[128] = "";
    zmq_getsockopt(listener->channel.socket, ZMQ_LAST_ENDPOINT, bound, &(size_t){sizeof bound});
    listener->endpoint = g_strdup(bound + strlen("tcp://"));
    address.port = g_ascii_strtoull(strrchr(bound, ':') + 1, NULL, 10);
    listener->gate.port = address.port;
    listener->address = vh_address_format(&address);
    return VH_OK;
}

static vh_status listener_init(vh_listener *listener, const char *address, const char *key_file)
{
    listener->connections = g_hash_table_new_full(NULL, NULL, NULL, free_connection);
    vh_gate_init(&listener->gate);
    listener->channel =
        (vh_channel){&listener->poller, {serve_messages, listener}, {serve_news, listener}};
    VH_TRY(vh_poller_init(&listener->poller, on_alarm, listener));
    VH_TRY(vh_channel_open(&listener->channel, ZMQ_ROUTER,
                           ZMQ_EVENT_ACCEPTED | ZMQ_EVENT_DISCONNECTED));
    vh_channel_set(&listener->channel, ZMQ_ROUTER_MANDATORY, 1);
    if (!vh_address_is_inproc(address))
        return listen_on_tcp(listener, address, key_file);
    listener->key = vh_key_within_process();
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
    vh_gate_clear(&listener->gate);
    g_queue_clear(&listener->slow);
    g_free(listener->address);
    g_free(listener->endpoint);
    g_free(listener);
}

const char *vh_listener_address(const vh_listener *listener)
{
    return listener->address;
}

const uint8_t *vh_listener_admit_readers(vh_listener *listener)
{
    listener->admits_readers = true;
    return listener->key.seal;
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
        !vh_backlog_send(&to->backlog, &listener->channel, (vh_route)peer, message))
        suspect(listener, to, PROBES);
}
