#include "common/transport/channel.h"

#include <assert.h>
#include <errno.h>
#include <netinet/tcp.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>
#include <zmq.h>

#include "common/transport/context.h"
#include "common/transport/key.h"

/*
 * ZeroMQ moves smaller frames through its own batch buffers anyway. Those that it receives are
 * unaligned, and holding one would pin its whole batch.
 */
#define SHARED_FROM_BYTES 8192
#define ALIGNMENT 8
#define CURVE_BYTES 33 /* What encryption adds to a frame. */

/* A dead host is noticed after about half a minute of silence. */
#define KEEPALIVE_IDLE_SECONDS 15
#define KEEPALIVE_INTERVAL_SECONDS 5
#define KEEPALIVE_PROBES 4

/* The routing id that ZeroMQ makes up: a zero, then a counter. */
#define ROUTING_ID_BYTES (1 + sizeof(vh_route))

static void set_option(void *socket, int option, const void *value, size_t size)
{
    int failed = zmq_setsockopt(socket, option, value, size);
    assert(!failed);
}

void vh_channel_set(vh_channel *channel, int option, int value)
{
    set_option(channel->socket, option, &value, sizeof value);
}

void vh_channel_set_secret(vh_channel *channel, int option, const uint8_t *secret)
{
    set_option(channel->socket, option, secret, VH_SECRET_BYTES);
}

static void *open_socket(vh_poller *poller, vh_source *source, void *context, int type)
{
    void *socket = zmq_socket(context, type);
    if (!socket)
        return NULL;
    static const int unlimited[] = {ZMQ_SNDHWM, ZMQ_RCVHWM, ZMQ_LINGER};
    for (size_t i = 0; i < G_N_ELEMENTS(unlimited); i++)
        set_option(socket, unlimited[i], &(int){0}, sizeof(int));
    int descriptor = -1;
    zmq_getsockopt(socket, ZMQ_FD, &descriptor, &(size_t){sizeof descriptor});
    if (!vh_poller_watch(poller, source, descriptor, EPOLLIN)) {
        zmq_close(socket);
        return NULL;
    }
    vh_poller_revisit(poller, source);
    return socket;
}

static bool start_monitor(vh_channel *channel, void *context, int events)
{
    static atomic_ullong serial;
    g_autofree char *name = g_strdup_printf("inproc://varhold-monitor-%llu", ++serial);
    channel->monitor = open_socket(channel->poller, &channel->news, context, ZMQ_PAIR);
    return channel->monitor &&
           zmq_socket_monitor(channel->socket, name, events | ZMQ_EVENT_MONITOR_STOPPED) == 0 &&
           TEMP_FAILURE_RETRY(zmq_connect(channel->monitor, name)) == 0;
}

vh_status vh_channel_open(vh_channel *channel, int type, int events)
{
    void *context = NULL;
    VH_TRY(vh_context_get(&context));
    channel->is_router = type == ZMQ_ROUTER;
    channel->socket = open_socket(channel->poller, &channel->messages, context, type);
    if (!channel->socket || !start_monitor(channel, context, events))
        return vh_fail(VH_IO, "cannot open a socket: %s", zmq_strerror(errno));
    return VH_OK;
}

static bool receive_news(void *monitor, int flags, int *event, int *value)
{
    struct __attribute__((packed)) {
        uint16_t event;
        uint32_t value;
    } news;
    if (TEMP_FAILURE_RETRY(zmq_recv(monitor, &news, sizeof news, flags)) < 0)
        return false;
    TEMP_FAILURE_RETRY(zmq_recv(monitor, NULL, 0, 0)); /* The endpoint's name. */
    *event = news.event;
    *value = (int)news.value;
    return true;
}

bool vh_channel_receive_news(vh_channel *channel, int *event, int *value)
{
    return receive_news(channel->monitor, ZMQ_DONTWAIT, event, value);
}

static void close_socket(vh_channel *channel)
{
    vh_poller_forget(channel->poller, &channel->messages);
    zmq_close(g_steal_pointer(&channel->socket));
}

void vh_channel_linger(vh_channel *channel, double seconds)
{
    /* Inside a process they have arrived, and closing ends only when the peer next looks. */
    if (!channel->is_tcp)
        return;
    vh_channel_set(channel, ZMQ_LINGER, (int)(seconds * 1e3));
    close_socket(channel);
}

/* The context outlives us, so this is the only sign that the messages left and the port is free. */
static void await_end(void *monitor)
{
    int event = 0, value = 0;
    while (event != ZMQ_EVENT_MONITOR_STOPPED && receive_news(monitor, 0, &event, &value))
        continue;
}

void vh_channel_close(vh_channel *channel)
{
    if (channel->socket) {
        /* First, since a monitor that no one reads would block ZeroMQ's thread. */
        zmq_socket_monitor(channel->socket, NULL, 0);
        close_socket(channel);
    } else if (channel->monitor) {
        await_end(channel->monitor);
    }
    vh_poller_forget(channel->poller, &channel->news);
    g_clear_pointer(&channel->monitor, zmq_close);
}

char *vh_channel_use_tcp(vh_channel *channel, const vh_endpoint *endpoint)
{
    channel->is_tcp = true;
    set_option(channel->socket, ZMQ_MAXMSGSIZE, &(int64_t){VH_MAX_FRAME_BYTES + CURVE_BYTES},
               sizeof(int64_t));
    vh_channel_set(channel, ZMQ_IPV6, endpoint->socket.ss_family == AF_INET6);
    vh_channel_set(channel, ZMQ_TCP_KEEPALIVE, 1);
    vh_channel_set(channel, ZMQ_TCP_KEEPALIVE_IDLE, KEEPALIVE_IDLE_SECONDS);
    vh_channel_set(channel, ZMQ_TCP_KEEPALIVE_INTVL, KEEPALIVE_INTERVAL_SECONDS);
    vh_channel_set(channel, ZMQ_TCP_KEEPALIVE_CNT, KEEPALIVE_PROBES);
    return g_strconcat("tcp://", endpoint->text, NULL);
}

static void release_buffer(void *, void *buffer)
{
    vh_buffer_free(buffer);
}

static bool send_frame(vh_channel *channel, const vh_span *span, bool shared, bool more)
{
    zmq_msg_t frame;
    if (shared ? zmq_msg_init_data(&frame, span->data, span->size, release_buffer,
                                   vh_buffer_ref(span->owner))
               : zmq_msg_init_size(&frame, span->size))
        g_error("out of memory for a message");
    if (!shared && span->size > 0)
        memcpy(zmq_msg_data(&frame), span->data, span->size);
    int flags = ZMQ_DONTWAIT | (more ? ZMQ_SNDMORE : 0);
    if (TEMP_FAILURE_RETRY(zmq_msg_send(&frame, channel->socket, flags)) >= 0)
        return true;
    zmq_msg_close(&frame);
    return false;
}

static bool send_span(vh_channel *channel, vh_span span, bool more)
{
    for (; channel->is_tcp && span.size >= VH_MAX_FRAME_BYTES; span.size -= VH_MAX_FRAME_BYTES) {
        if (!send_frame(channel, &(vh_span){span.owner, span.data, VH_MAX_FRAME_BYTES},
                        span.owner != NULL, true))
            return false;
        span.data += VH_MAX_FRAME_BYTES;
    }
    return send_frame(channel, &span, span.owner && span.size >= SHARED_FROM_BYTES, more);
}

static bool start_message(vh_channel *channel, vh_route route)
{
    /* Sending can swallow the signal that something arrived. */
    vh_poller_revisit(channel->poller, &channel->messages);
    char id[ROUTING_ID_BYTES] = {0};
    memcpy(id + 1, &route, sizeof route);
    return !channel->is_router || send_span(channel, (vh_span){NULL, id, sizeof id}, true);
}

bool vh_channel_send(vh_channel *channel, vh_route route, const vh_message *message)
{
    size_t count = vh_message_frame_count(message);
    bool sent = start_message(channel, route) && send_span(channel, message->header, count > 0);
    for (size_t i = 0; sent && i < count; i++) {
        assert(vh_message_frame(message, i)->size > 0);
        sent = send_span(channel, *vh_message_frame(message, i), i + 1 < count);
    }
    return sent;
}

/* An empty frame after the header, which no other message has, marks a control message. */
bool vh_channel_send_control(vh_channel *channel, vh_route route, const void *data, size_t size)
{
    return start_message(channel, route) &&
           send_span(channel, (vh_span){NULL, (char *)data, size}, true) &&
           send_span(channel, (vh_span){0}, false);
}

bool vh_channel_send_mark(vh_channel *channel, vh_route route, void (*left)(void *), void *context)
{
    static char nothing;
    vh_span mark = {vh_buffer_wrap(&nothing, left, context), &nothing, sizeof nothing};
    bool sent = start_message(channel, route) && send_frame(channel, &mark, true, true) &&
                send_span(channel, (vh_span){0}, false);
    vh_span_clear(&mark);
    return sent;
}

static void release_frame(void *frame)
{
    zmq_msg_close(frame);
    g_free(frame);
}

static vh_span take_frame(zmq_msg_t *frame)
{
    vh_span span = {NULL, zmq_msg_data(frame), zmq_msg_size(frame)};
    if (span.size >= SHARED_FROM_BYTES && (uintptr_t)span.data % ALIGNMENT == 0) {
        zmq_msg_t *kept = g_new(zmq_msg_t, 1);
        zmq_msg_init(kept);
        zmq_msg_move(kept, frame);
        span.owner = vh_buffer_wrap(span.data, release_frame, kept);
        return span;
    }
    vh_span copy;
    if (vh_span_new(span.size, &copy) != VH_OK)
        g_error("%s", vh_last_error());
    memcpy(copy.data, span.data, span.size);
    return copy;
}

static bool receive_frame(vh_channel *channel, zmq_msg_t *frame)
{
    return TEMP_FAILURE_RETRY(zmq_msg_recv(frame, channel->socket, ZMQ_DONTWAIT)) >= 0;
}

static bool goes_on(const vh_channel *channel, const zmq_msg_t *frame)
{
    return channel->is_tcp && zmq_msg_size(frame) == VH_MAX_FRAME_BYTES && zmq_msg_more(frame);
}

/* Takes `frame` and those that continue it. Sets `*more` if the message has others. */
static vh_span take_span(vh_channel *channel, zmq_msg_t *frame, bool *more)
{
    if (!goes_on(channel, frame))
        return take_frame(frame);
    g_auto(vh_message) pieces = {0};
    for (bool next = true; next; next = next && receive_frame(channel, frame)) {
        next = goes_on(channel, frame);
        *more = zmq_msg_more(frame);
        vh_message_add_frame(&pieces, take_frame(frame));
    }
    vh_span whole;
    if (vh_span_new(vh_message_bytes(&pieces), &whole) != VH_OK)
        g_error("%s", vh_last_error());
    for (size_t i = 0; i < vh_message_frame_count(&pieces); i++)
        memcpy(whole.data + i * VH_MAX_FRAME_BYTES, vh_message_frame(&pieces, i)->data,
               vh_message_frame(&pieces, i)->size);
    return whole;
}

static void read_route(zmq_msg_t *frame, vh_arrival *arrival)
{
    const char *id = zmq_msg_data(frame);
    arrival->is_stray = zmq_msg_size(frame) != ROUTING_ID_BYTES || id[0] != 0;
    if (!arrival->is_stray)
        memcpy(&arrival->route, id + 1, sizeof arrival->route);
}

/* Every user may choose Reno. */
void vh_stop_pacing_on_loopback(int descriptor)
{
    vh_endpoint peer = {0};
    if (getpeername(descriptor, (struct sockaddr *)&peer.socket,
                    &(socklen_t){sizeof peer.socket}) == 0 &&
        vh_endpoint_is_loopback(&peer))
        setsockopt(descriptor, IPPROTO_TCP, TCP_CONGESTION, "reno", strlen("reno"));
}

bool vh_channel_receive(vh_channel *channel, vh_arrival *out)
{
    *out = (vh_arrival){.descriptor = -1};
    zmq_msg_t frame;
    zmq_msg_init(&frame);
    bool more = true;
    /* The routing id is frame -1. Messages arrive whole, so only the first read can fail. */
    for (int index = -channel->is_router; more && receive_frame(channel, &frame); index++) {
        more = zmq_msg_more(&frame);
        if (index < 0) {
            read_route(&frame, out);
        } else if (index == 0) {
            out->message.header = take_span(channel, &frame, &more);
        } else if (zmq_msg_size(&frame) > 0) {
            vh_message_add_frame(&out->message, take_span(channel, &frame, &more));
        } else {
            out->is_control = true;
            out->descriptor = zmq_msg_get(&frame, ZMQ_SRCFD);
        }
    }
    zmq_msg_close(&frame);
    if (more)
        vh_message_clear(&out->message);
    return !more;
}
