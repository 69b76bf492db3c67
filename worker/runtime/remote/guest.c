#include "worker/runtime/remote/guest.h"

#include <jansson.h>
#include <stdatomic.h>

#include "common/clock.h"
#include "worker/graph/loading.h"
#include "worker/kernels/op.h"

#define TICK_SECONDS 0.1

struct vh_guest {
    vh_exchange exchange;
    vh_host *host;
    uint64_t connection;
    GAsyncQueue *inbox;
    GThread *thread;
    atomic_bool is_dismissed, has_left;

    /* Its thread's own. */
    vh_parcel *opening;
    const Vh__Remote__Open *open;
    vh_model *model;
    vh_client *client;
    vh_runtime *runtime;
    GHashTable *parts, *mailbox;
    vh_dialer **dialers; /* By task: to those that it has sent to. */
};

static void send_home(vh_host *host, uint64_t connection, vh_message *message)
{
    g_async_queue_push(host->outbox,
                       g_memdup2(&(vh_outgoing){connection, *message}, sizeof(vh_outgoing)));
    *message = (vh_message){0};
    vh_listener_wake(host->listener);
}

void vh_host_send_result(vh_host *host, uint64_t connection, vh_status status)
{
    Vh__Remote__Parcel header = vh_parcel_header(VH_PARCEL(RESULT));
    header.status = status;
    header.error = (char *)(status == VH_OK ? "" : vh_last_error());
    vh_message message = {0};
    vh_message_set_header(&message, &header);
    send_home(host, connection, &message);
}

static bool is_dismissed(void *guest)
{
    return ((vh_guest *)guest)->is_dismissed;
}

static vh_status fail_peer(const vh_guest *guest, size_t task, vh_status status, const char *why)
{
    return vh_fail(status, "cannot reach worker %zu (%s): %s", task, guest->open->workers[task],
                   why);
}

/* Tensors may be lost with a connection, and only their sender can know. */
static vh_status check_peers(vh_guest *guest)
{
    for (size_t task = 0; guest->dialers && task < guest->open->n_workers; task++) {
        vh_event event =
            guest->dialers[task] ? vh_dialer_wait(guest->dialers[task], 0) : (vh_event){0};
        vh_message_clear(&event.message);
        if (event.kind == VH_EVENT_DOWN)
            return fail_peer(guest, task, VH_UNAVAILABLE, "the connection was lost");
    }
    return VH_OK;
}

static vh_status dial_peer(vh_guest *guest, size_t task)
{
    const char *address = guest->open->workers[task];
    VH_TRY(vh_dialer_open(&address, 1, guest->host->key_file, &guest->dialers[task]));
    vh_dialer *dialer = guest->dialers[task];
    for (double end = vh_now() + guest->open->timeout; vh_now() < end && !guest->is_dismissed;) {
        vh_event event = vh_dialer_wait(dialer, TICK_SECONDS);
        if (event.kind == VH_EVENT_UP)
            return VH_OK;
        if (event.kind == VH_EVENT_REFUSED)
            return fail_peer(guest, task, VH_DENIED, "it has another key");
    }
    return fail_peer(guest, task, VH_UNAVAILABLE, vh_dialer_trouble(dialer, 0));
}

static vh_status send_tensor(vh_exchange *exchange, uint32_t peer, uint32_t channel,
                             const vh_tensor *tensor)
{
    vh_guest *guest = (vh_guest *)exchange;
    VH_CHECK(peer <= guest->open->n_workers, "there is no worker %u", peer - 1);
    Vh__Remote__Parcel header = vh_parcel_header(VH_PARCEL(TENSOR));
    header.session = guest->opening->header->session;
    header.peer = peer;
    header.channel = channel;
    g_auto(vh_message) message = {0};
    VH_TRY(vh_parcel_pack_tensor(header, tensor, &message));
    if (peer == VH_HOME) {
        send_home(guest->host, guest->connection, &message);
        return VH_OK;
    }
    if (!guest->dialers[peer - 1])
        VH_TRY(dial_peer(guest, peer - 1));
    vh_dialer_send(guest->dialers[peer - 1], 0, &message);
    return VH_OK;
}

/* Waits for a parcel. Gives NULL unless it is a request, since it deals with the others itself. */
static vh_status next_request(vh_guest *guest, vh_parcel **out)
{
    *out = NULL;
    void *item = g_async_queue_pop(guest->inbox);
    if (item == guest)
        return vh_fail(VH_CANCELLED, "the session has ended");
    g_autoptr(vh_parcel) parcel = item;
    if (parcel->header->kind == VH_PARCEL(PING))
        return check_peers(guest);
    if (parcel->header->kind == VH_PARCEL(TENSOR))
        vh_mailbox_put(guest->mailbox, g_steal_pointer(&parcel));
    *out = g_steal_pointer(&parcel);
    return VH_OK;
}

static vh_status receive_tensor(vh_exchange *exchange, uint32_t channel, vh_parcel **out)
{
    vh_guest *guest = (vh_guest *)exchange;
    while (!(*out = vh_mailbox_take(guest->mailbox, channel))) {
        g_autoptr(vh_parcel) request = NULL;
        VH_TRY(next_request(guest, &request));
        VH_CHECK(!request, "a request came in the middle of a step");
    }
    return VH_OK;
}

/* As JSON, since a plain list could be taken for the path of a file. */
static vh_status connect_to_servers(vh_guest *guest)
{
    json_t *servers = json_array();
    for (size_t i = 0; i < guest->open->n_servers; i++)
        json_array_append_new(servers, json_string(guest->open->servers[i]));
    json_auto_t *cluster = json_pack("{so}", "ps", servers);
    g_autofree char *text = json_dumps(cluster, 0);
    VH_CHECK(text, "the servers' addresses are no text");
    vh_client_options options = {sizeof options, guest->open->timeout, guest->host->key_file,
                                 is_dismissed, guest};
    return vh_client_connect(text, &options, &guest->client);
}

static vh_status load_model(vh_guest *guest, const vh_parcel *parcel)
{
    vh_model *model = guest->model = vh_model_new();
    VH_TRY(vh_parcel_body(parcel, model->arena, &vh__tf__meta_graph_def__descriptor, &model->meta));
    VH_CHECK(model->meta->graph_def, "the model holds no graph");
    /* As a SavedModel it would have assets, which are files. */
    model->format =
        guest->open->format == VH_MODEL_GRAPH_DEF ? VH_MODEL_GRAPH_DEF : VH_MODEL_META_GRAPH;
    VH_TRY(vh_model_prepare(model, guest->host->ops));
    VH_CHECK((uint32_t)model->graph->node_count == guest->open->node_count,
             "it reads the model otherwise than the session; run one version of varhold");
    return VH_OK;
}

static vh_status open_session(vh_guest *guest, vh_parcel *parcel)
{
    guest->opening = parcel;
    const Vh__Remote__Open *open = guest->open = parcel->header->open;
    if (!open || open->version != VH_REMOTE_VERSION)
        return vh_fail(VH_UNSUPPORTED, "it runs another version of varhold, %s", vh_version());
    VH_TRY(load_model(guest, parcel));
    vh_message_clear(&parcel->message);
    if (open->n_servers)
        VH_TRY(connect_to_servers(guest));
    guest->dialers = g_new0(vh_dialer *, open->n_workers);
    guest->runtime =
        vh_runtime_new(guest->model, guest->host->ops, guest->client, open->scope, open->seed);
    guest->runtime->cells.read_only = true;
    return VH_OK;
}

static vh_status register_part(vh_guest *guest, const vh_parcel *parcel)
{
    Vh__Remote__Part *wiring;
    vh_part *part;
    VH_TRY(vh_parcel_body(parcel, parcel->arena, &vh__remote__part__descriptor, &wiring));
    VH_TRY(vh_part_new(guest->runtime, wiring, &guest->exchange, &part));
    g_hash_table_insert(guest->parts, GUINT_TO_POINTER(parcel->header->part), part);
    return VH_OK;
}

static vh_status run_part(vh_guest *guest, const Vh__Remote__Parcel *header)
{
    vh_part *part = g_hash_table_lookup(guest->parts, GUINT_TO_POINTER(header->part));
    VH_CHECK(part, "it has no part %u", header->part);
    vh_step step = {header->step, .cancelled = is_dismissed, .context = guest};
    return vh_part_run(part, &step, NULL, NULL);
}

/* Serves until something fails, which a session answers by hanging up. */
static vh_status serve(vh_guest *guest)
{
    for (;;) {
        g_autoptr(vh_parcel) request = NULL;
        VH_TRY(next_request(guest, &request));
        if (!request)
            continue;
        if (!guest->opening)
            VH_TRY(open_session(guest, g_steal_pointer(&request)));
        else if (request->header->kind == VH_PARCEL(REGISTER))
            VH_TRY(register_part(guest, request));
        else if (request->header->kind == VH_PARCEL(RUN))
            VH_TRY(run_part(guest, request->header));
        else
            return vh_fail(VH_UNSUPPORTED, "it knows no request %d", (int)request->header->kind);
        vh_host_send_result(guest->host, guest->connection, VH_OK);
    }
}

static void *stay(void *context)
{
    vh_guest *guest = context;
    guest->parts = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)vh_part_free);
    guest->mailbox = vh_mailbox_new();
    vh_host_send_result(guest->host, guest->connection, serve(guest));

    g_hash_table_unref(guest->parts);
    g_hash_table_unref(guest->mailbox);
    for (size_t task = 0; guest->dialers && task < guest->open->n_workers; task++)
        vh_dialer_free(guest->dialers[task]);
    g_free(guest->dialers);
    vh_runtime_free(guest->runtime);
    vh_client_free(guest->client);
    vh_model_free(guest->model);
    vh_parcel_free(guest->opening);
    guest->has_left = true;
    vh_listener_wake(guest->host->listener);
    return NULL;
}

vh_guest *vh_guest_new(vh_host *host, uint64_t connection)
{
    vh_guest *guest = g_new(vh_guest, 1);
    *guest = (vh_guest){{send_tensor, receive_tensor}, host, connection, g_async_queue_new()};
    guest->thread = g_thread_new("varhold-guest", stay, guest);
    return guest;
}

void vh_guest_deliver(vh_guest *guest, vh_parcel *parcel)
{
    g_async_queue_push(guest->inbox, parcel);
}

/* The guest itself, at the head of its inbox, is the sign to leave. */
void vh_guest_dismiss(vh_guest *guest)
{
    guest->is_dismissed = true;
    g_async_queue_push_front(guest->inbox, guest);
}

bool vh_guest_has_left(const vh_guest *guest)
{
    return guest->has_left;
}

void vh_guest_free(vh_guest *guest)
{
    vh_guest_dismiss(guest);
    g_thread_join(guest->thread);
    for (void *item; (item = g_async_queue_try_pop(guest->inbox));)
        if (item != guest)
            vh_parcel_free(item);
    g_async_queue_unref(guest->inbox);
    g_free(guest);
}
