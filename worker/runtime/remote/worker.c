/* A worker's own thread: it passes parcels to and from the sessions' threads, and answers pings. */
#include "varhold/worker.h"

#include <math.h>
#include <stdatomic.h>

#include "common/options.h"
#include "worker/kernels/pool.h"
#include "worker/runtime/remote/guest.h"

#define MAX_SESSIONS 1024

typedef struct {
    char *name;
    uint64_t connection;
    vh_guest *guest;
} visit;

struct vh_worker {
    vh_host host;
    GHashTable *visits; /* By name. */
    atomic_bool is_stopping;
    _Atomic uint64_t parts, steps, tensors_from_workers;
};

G_DEFINE_AUTOPTR_CLEANUP_FUNC(vh_worker, vh_worker_free)

static void visit_free(void *item)
{
    visit *v = item;
    vh_guest_free(v->guest);
    g_free(v->name);
    g_free(v);
}

static void outgoing_free(void *item)
{
    vh_message_clear(&((vh_outgoing *)item)->message);
    g_free(item);
}

void vh_worker_free(vh_worker *worker)
{
    if (!worker)
        return;
    g_hash_table_unref(worker->visits);
    g_async_queue_unref(worker->host.outbox);
    vh_listener_free(worker->host.listener);
    vh_op_table_free(worker->host.ops);
    g_free(worker->host.key_file);
    g_free(worker);
}

vh_status vh_worker_open(const vh_worker_options *given, vh_worker **out)
{
    VH_REQUIRE(out);
    *out = NULL;
    vh_worker_options options;
    VH_TRY(vh_options_read(given, &options, sizeof options));
    VH_TRY(vh_pool_check());

    g_autoptr(vh_worker) worker = g_new0(vh_worker, 1);
    worker->host = (vh_host){vh_op_table_new(), g_strdup(options.key_file), NULL,
                             g_async_queue_new_full(outgoing_free)};
    worker->visits = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, visit_free);
    vh_part_add_ops(worker->host.ops);
    for (const char *const *plugin = options.plugins; plugin && *plugin; plugin++)
        VH_TRY(vh_op_table_load_plugin(worker->host.ops, *plugin));
    VH_TRY(vh_listener_open(options.listen ? options.listen : "127.0.0.1:7170", options.key_file,
                            &worker->host.listener));
    *out = g_steal_pointer(&worker);
    return VH_OK;
}

const char *vh_worker_address(const vh_worker *worker)
{
    return vh_listener_address(worker->host.listener);
}

vh_worker_counts vh_worker_count(const vh_worker *worker)
{
    return (vh_worker_counts){worker->parts, worker->steps, worker->tensors_from_workers};
}

void vh_worker_stop(vh_worker *worker)
{
    worker->is_stopping = true;
    vh_listener_wake(worker->host.listener);
}

static vh_status admit(vh_worker *worker, const char *name, uint64_t connection, visit **out)
{
    if (g_hash_table_size(worker->visits) >= MAX_SESSIONS)
        return vh_fail(VH_LIMIT, "it already serves %d sessions", MAX_SESSIONS);
    *out = g_new(visit, 1);
    **out = (visit){g_strdup(name), connection, vh_guest_new(&worker->host, connection)};
    g_hash_table_insert(worker->visits, (*out)->name, *out);
    return VH_OK;
}

/* What comes for a session that has gone is dropped: that session was told why. */
static vh_status route(vh_worker *worker, uint64_t connection, vh_message *message)
{
    g_autoptr(vh_parcel) parcel = NULL;
    VH_TRY(vh_parcel_open(message, &parcel));
    const Vh__Remote__Parcel *header = parcel->header;
    if (header->kind == VH_PARCEL(PING))
        vh_listener_send(worker->host.listener, connection, &parcel->message);

    /* A session may list one worker as several of its tasks. */
    g_autofree char *name = g_strdup_printf("%u %s", header->peer, header->session);
    visit *v = g_hash_table_lookup(worker->visits, name);
    if (!v && header->kind == VH_PARCEL(OPEN))
        VH_TRY(admit(worker, name, connection, &v));
    if (!v)
        return VH_OK;
    worker->parts += header->kind == VH_PARCEL(REGISTER);
    worker->steps += header->kind == VH_PARCEL(RUN);
    worker->tensors_from_workers +=
        header->kind == VH_PARCEL(TENSOR) && v->connection != connection;
    vh_guest_deliver(v->guest, g_steal_pointer(&parcel));
    return VH_OK;
}

static void dismiss_if_on(void *, void *item, void *connection)
{
    const visit *v = item;
    if (v->connection == *(const uint64_t *)connection)
        vh_guest_dismiss(v->guest);
}

static int has_left(void *, void *item, void *)
{
    return vh_guest_has_left(((const visit *)item)->guest);
}

vh_status vh_worker_run(vh_worker *worker)
{
    VH_REQUIRE(worker);
    vh_host *host = &worker->host;
    while (!worker->is_stopping) {
        vh_event event = vh_listener_wait(host->listener, INFINITY);
        vh_status status = VH_OK;
        if (event.kind == VH_EVENT_MESSAGE)
            status = route(worker, event.peer, &event.message);
        else if (event.kind == VH_EVENT_DOWN)
            g_hash_table_foreach(worker->visits, dismiss_if_on, &event.peer);
        else
            g_hash_table_foreach_remove(worker->visits, has_left, NULL);
        if (status != VH_OK)
            vh_host_send_result(host, event.peer, status);

        for (vh_outgoing *next; (next = g_async_queue_try_pop(host->outbox)); outgoing_free(next))
            vh_listener_send(host->listener, next->connection, &next->message);
    }
    return VH_OK;
}
