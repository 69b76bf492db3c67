#include "common/transport/gate.h"

#include <linux/tcp.h>
#include <math.h>
#include <sys/resource.h>

#include "common/clock.h"

#define MAX_ADMITTED ((size_t)16384)
#define MAX_STRANGERS 4096
#define SPARE_DESCRIPTORS 64
#define STRANGER_BYTES 16384 /* Both handshakes together take less than a tenth. */
#define STRANGER_SECONDS 10.0
#define SWEEP_SECONDS 0.1
#define READER_SWEEP_SECONDS 0.5

typedef struct {
    int descriptor;
    vh_route route;
    bool admitted;
    GQueue *watched_in;
    GList place;
    double opened;
    uint64_t accounted; /* What had come when a whole message was last seen. */
    bool brought_message;
} line;

static void watch(line *watched, GQueue *queue)
{
    if (watched->watched_in)
        g_queue_unlink(watched->watched_in, &watched->place);
    watched->watched_in = queue;
    watched->place = (GList){watched};
    if (queue)
        g_queue_push_tail_link(queue, &watched->place);
}

static void free_line(void *ended)
{
    watch(ended, NULL);
    g_free(ended);
}

void vh_gate_init(vh_gate *gate)
{
    struct rlimit limit = {RLIM_INFINITY};
    getrlimit(RLIMIT_NOFILE, &limit);
    *gate = (vh_gate){
        .capacity = limit.rlim_cur - MIN(SPARE_DESCRIPTORS, limit.rlim_cur / 2),
        .all = g_hash_table_new_full(NULL, NULL, NULL, free_line),
        .next_sweep = INFINITY,
    };
}

void vh_gate_clear(vh_gate *gate)
{
    g_hash_table_unref(gate->all);
}

static line *find(const vh_gate *gate, int descriptor)
{
    return g_hash_table_lookup(gate->all, GINT_TO_POINTER(descriptor));
}

void vh_gate_closed(vh_gate *gate, int descriptor)
{
    g_hash_table_remove(gate->all, GINT_TO_POINTER(descriptor));
}

/* ZeroMQ's thread may have closed the descriptor, and another part of the program reused it. */
static bool is_ours(const vh_gate *gate, int descriptor)
{
    struct sockaddr_in6 here = {0}; /* Both families keep the port in one place. */
    return getpeername(descriptor, (struct sockaddr *)&here, &(socklen_t){sizeof here}) == 0 &&
           getsockname(descriptor, (struct sockaddr *)&here, &(socklen_t){sizeof here}) == 0 &&
           (here.sin6_family == AF_INET || here.sin6_family == AF_INET6) &&
           g_ntohs(here.sin6_port) == gate->port;
}

static void shut(vh_gate *gate, const line *unwanted)
{
    if (is_ours(gate, unwanted->descriptor)) {
        /* Abruptly, or the kernel would keep what a peer that does not read has yet to read. */
        struct linger abrupt = {.l_onoff = 1};
        setsockopt(unwanted->descriptor, SOL_SOCKET, SO_LINGER, &abrupt, sizeof abrupt);
        shutdown(unwanted->descriptor, SHUT_RDWR);
    }
    vh_gate_closed(gate, unwanted->descriptor);
}

void vh_gate_opened(vh_gate *gate, int descriptor)
{
    line *fresh = g_new(line, 1);
    *fresh = (line){descriptor, .opened = vh_now()};
    g_hash_table_insert(gate->all, GINT_TO_POINTER(descriptor), fresh);
    watch(fresh, &gate->strangers);
    gate->next_sweep = MIN(gate->next_sweep, fresh->opened + SWEEP_SECONDS);
    if (gate->strangers.length > MAX_STRANGERS || g_hash_table_size(gate->all) > gate->capacity)
        shut(gate, gate->strangers.head->data);
}

bool vh_gate_has_room(const vh_gate *gate, bool read_only)
{
    size_t most = MIN(MAX_ADMITTED, gate->capacity - gate->capacity / 4);
    return g_hash_table_size(gate->all) - gate->strangers.length < most &&
           (!read_only || gate->readers.length < most / 2);
}

void vh_gate_admit(vh_gate *gate, int descriptor, vh_route route, bool read_only)
{
    line *known = find(gate, descriptor);
    if (!known)
        return;
    known->admitted = true;
    known->route = route;
    watch(known, read_only ? &gate->readers : NULL);
}

static line *find_admitted(const vh_gate *gate, int descriptor, vh_route route)
{
    line *known = find(gate, descriptor);
    return known && known->admitted && known->route == route ? known : NULL;
}

void vh_gate_note_message(vh_gate *gate, int descriptor, vh_route route)
{
    line *known = find_admitted(gate, descriptor, route);
    if (known)
        known->brought_message = true;
}

void vh_gate_cut_off(vh_gate *gate, int descriptor, vh_route route)
{
    const line *known = find_admitted(gate, descriptor, route);
    if (known)
        shut(gate, known);
}

static uint64_t bytes_since_message(line *watched)
{
    struct tcp_info info = {0};
    getsockopt(watched->descriptor, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info});
    if (watched->brought_message)
        watched->accounted = info.tcpi_bytes_received;
    watched->brought_message = false;
    return info.tcpi_bytes_received - MIN(watched->accounted, info.tcpi_bytes_received);
}

static void shut_those_past(vh_gate *gate, const GQueue *lines, size_t bytes, double opened)
{
    for (GList *item = lines->head, *next; item; item = next) {
        line *watched = item->data;
        next = item->next;
        if (watched->opened < opened || bytes_since_message(watched) > bytes)
            shut(gate, watched);
    }
}

void vh_gate_sweep(vh_gate *gate, double now)
{
    shut_those_past(gate, &gate->strangers, STRANGER_BYTES, now - STRANGER_SECONDS);
    if (now >= gate->next_reader_sweep) {
        shut_those_past(gate, &gate->readers, 2 * VH_READER_MESSAGE_BYTES, -INFINITY);
        gate->next_reader_sweep = now + READER_SWEEP_SECONDS;
    }
    gate->next_sweep = gate->strangers.length ? now + SWEEP_SECONDS
                       : gate->readers.length ? gate->next_reader_sweep
                                              : INFINITY;
}
