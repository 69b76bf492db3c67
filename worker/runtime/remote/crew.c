#include "worker/runtime/remote/crew.h"

#include "common/clock.h"
#include "common/transport/transport.h"
#include "worker/client/link/state.h"

#define TICK_SECONDS 0.1
#define PING_SECONDS 0.5

/* A worker that has never answered may still be starting. One that has is soon given up. */
#define RETURN_SECONDS 2.0

typedef struct {
    bool was_met;   /* On any connection so far. */
    bool is_active; /* It has a part in this step. */
    bool is_up, is_open;
    GHashTable *parts; /* The numbers of those that it has. */
    int results_due;
    double last_heard;
} member;

struct vh_crew {
    vh_exchange exchange;
    const vh_runtime *runtime;
    const char *scope;
    char *const *addresses;
    size_t count;
    member *members; /* By task. */

    vh_dialer *dialer; /* NULL once it has hung up. */
    char *session;
    GHashTable *mailbox;
    bool is_stale; /* A worker has lost the session. */
    const vh_step *step;
    double next_ping;
    vh_status failure;
    char *error;
};

static double timeout_of(const vh_crew *crew)
{
    return crew->runtime->cells.client->timeout;
}

/* Says whose fault the current error is, and keeps it. */
static vh_status blame(vh_crew *crew, size_t task, vh_status status)
{
    vh_prefix_error("worker %zu (%s)", task, crew->addresses[task]);
    g_free(crew->error);
    crew->error = g_strdup(vh_last_error());
    return crew->failure = status;
}

vh_status vh_crew_failure(const vh_crew *crew)
{
    return crew->failure ? vh_fail(crew->failure, "%s", crew->error) : VH_OK;
}

static Vh__Remote__Parcel header_for(const vh_crew *crew, size_t task,
                                     Vh__Remote__Parcel__Kind kind)
{
    Vh__Remote__Parcel header = vh_parcel_header(kind);
    header.session = crew->session;
    header.peer = task + 1;
    return header;
}

static vh_status post(vh_crew *crew, const Vh__Remote__Parcel *header, const void *body)
{
    g_auto(vh_message) message = {0};
    VH_TRY(vh_parcel_pack(header, body, &message));
    vh_dialer_send(crew->dialer, header->peer - 1, &message);
    crew->members[header->peer - 1].results_due += header->kind != VH_PARCEL(PING);
    return VH_OK;
}

static vh_status take_message(vh_crew *crew, member *from, vh_message *message)
{
    g_autoptr(vh_parcel) parcel = NULL;
    VH_TRY(vh_parcel_open(message, &parcel));
    const Vh__Remote__Parcel *header = parcel->header;
    from->last_heard = vh_now();
    if (header->kind == VH_PARCEL(TENSOR)) {
        vh_mailbox_put(crew->mailbox, g_steal_pointer(&parcel));
    } else if (header->kind == VH_PARCEL(RESULT)) {
        if (header->status != VH_OK)
            return vh_fail(MIN(header->status, VH_STATUS_COUNT - 1), "%s", header->error);
        from->results_due--;
    }
    return VH_OK;
}

static vh_status take_event(vh_crew *crew, vh_event *event)
{
    member *from = &crew->members[event->peer];
    vh_status status = VH_OK;
    if (event->kind == VH_EVENT_MESSAGE)
        status = take_message(crew, from, &event->message);
    else
        from->is_up = event->kind == VH_EVENT_UP;
    if (event->kind == VH_EVENT_DOWN && from->is_open)
        status = vh_fail(VH_UNAVAILABLE, "the connection was lost");
    if (event->kind == VH_EVENT_REFUSED && from->is_active)
        status = vh_fail(VH_DENIED, "it has another key");
    if (status == VH_OK)
        return VH_OK;
    crew->is_stale = true;
    return from->is_active ? blame(crew, event->peer, status) : VH_OK;
}

static vh_status check_member(vh_crew *crew, size_t task, double now)
{
    const member *m = &crew->members[task];
    double timeout = timeout_of(crew);
    if (!m->is_up && m->was_met)
        timeout = MIN(timeout, RETURN_SECONDS);
    if (now - m->last_heard <= timeout)
        return VH_OK;
    vh_set_error("no sign of life for %g s%s%s", timeout, m->is_up ? "" : ": ",
                 m->is_up ? "" : vh_dialer_trouble(crew->dialer, task));
    return blame(crew, task, VH_UNAVAILABLE);
}

/* A worker's silence counts only from the first ping that it could have answered. */
static vh_status check_life(vh_crew *crew)
{
    double now = vh_now();
    if (now < crew->next_ping)
        return VH_OK;
    bool was_busy = now > crew->next_ping + PING_SECONDS;
    crew->next_ping = now + MIN(PING_SECONDS, timeout_of(crew) / 4);
    for (size_t task = 0; task < crew->count; task++) {
        if (!crew->members[task].is_active)
            continue;
        if (was_busy)
            crew->members[task].last_heard = now;
        VH_TRY(check_member(crew, task, now));
        Vh__Remote__Parcel ping = header_for(crew, task, VH_PARCEL(PING));
        VH_TRY(post(crew, &ping, NULL));
    }
    return VH_OK;
}

static vh_status wait_a_little(vh_crew *crew)
{
    vh_event event = vh_dialer_wait(crew->dialer, TICK_SECONDS);
    if (event.kind != VH_EVENT_NONE)
        VH_TRY(take_event(crew, &event));
    else if (crew->step->cancelled && crew->step->cancelled(crew->step->context))
        return vh_fail(VH_CANCELLED, "interrupted while waiting for workers");
    return check_life(crew);
}

static vh_status await_workers(vh_exchange *exchange)
{
    vh_crew *crew = (vh_crew *)exchange;
    for (size_t task = 0; task < crew->count; task++)
        while (crew->members[task].results_due > 0)
            VH_TRY(wait_a_little(crew));
    return VH_OK;
}

static vh_status send_tensor(vh_exchange *exchange, uint32_t peer, uint32_t channel,
                             const vh_tensor *tensor)
{
    vh_crew *crew = (vh_crew *)exchange;
    Vh__Remote__Parcel header = header_for(crew, peer - 1, VH_PARCEL(TENSOR));
    header.channel = channel;
    g_auto(vh_message) message = {0};
    VH_TRY(vh_parcel_pack_tensor(header, tensor, &message));
    vh_dialer_send(crew->dialer, peer - 1, &message);
    return VH_OK;
}

static vh_status receive_tensor(vh_exchange *exchange, uint32_t channel, vh_parcel **out)
{
    vh_crew *crew = (vh_crew *)exchange;
    while (!(*out = vh_mailbox_take(crew->mailbox, channel)))
        VH_TRY(wait_a_little(crew));
    return VH_OK;
}

vh_crew *vh_crew_new(const vh_runtime *runtime, const char *scope, char *const *addresses)
{
    size_t count = g_strv_length((char **)addresses);
    vh_crew *crew = g_new(vh_crew, 1);
    *crew = (vh_crew){{send_tensor, receive_tensor, await_workers},
                      runtime,
                      scope,
                      addresses,
                      count,
                      g_new0(member, count),
                      .mailbox = vh_mailbox_new()};
    for (size_t task = 0; task < count; task++)
        crew->members[task].parts = g_hash_table_new(NULL, NULL);
    return crew;
}

vh_exchange *vh_crew_exchange(vh_crew *crew)
{
    return &crew->exchange;
}

void vh_crew_hang_up(vh_crew *crew)
{
    g_clear_pointer(&crew->dialer, vh_dialer_free);
    g_clear_pointer(&crew->session, g_free);
    g_hash_table_remove_all(crew->mailbox);
    crew->is_stale = false;
    for (member *m = crew->members; m < crew->members + crew->count; m++) {
        g_hash_table_remove_all(m->parts);
        *m = (member){m->was_met, .parts = m->parts};
    }
}

void vh_crew_free(vh_crew *crew)
{
    if (!crew)
        return;
    vh_crew_hang_up(crew);
    for (size_t task = 0; task < crew->count; task++)
        g_hash_table_unref(crew->members[task].parts);
    g_hash_table_unref(crew->mailbox);
    g_free(crew->members);
    g_free(crew->error);
    g_free(crew);
}

/* A worker that restarted between two steps costs neither of them. */
static vh_status dial(vh_crew *crew)
{
    for (size_t task = 0; task < crew->count; task++)
        crew->members[task].is_active = false;
    for (vh_event event; crew->dialer && (event = vh_dialer_wait(crew->dialer, 0)).kind;)
        VH_TRY(take_event(crew, &event));
    if (crew->dialer && !crew->is_stale)
        return VH_OK;
    vh_crew_hang_up(crew);
    crew->session = g_uuid_string_random();
    return vh_dialer_open((const char *const *)crew->addresses, crew->count,
                          crew->runtime->cells.client->options.key_file, &crew->dialer);
}

static vh_status open_member(vh_crew *crew, size_t task)
{
    const vh_model *model = crew->runtime->model;
    const vh_client *client = crew->runtime->cells.client;
    Vh__Remote__Open open = VH__REMOTE__OPEN__INIT;
    open.version = VH_REMOTE_VERSION;
    open.format = model->format;
    open.node_count = model->graph->node_count;
    open.n_servers = vh_client_is_embedded(client) ? 0 : vh_client_shard_count(client);
    g_autofree char **servers = open.servers = g_new(char *, open.n_servers);
    for (size_t shard = 0; shard < open.n_servers; shard++)
        servers[shard] = (char *)vh_client_shard_address(client, (int)shard);
    open.n_workers = crew->count;
    open.workers = (char **)crew->addresses;
    open.scope = (char *)(crew->scope ? crew->scope : "");
    open.seed = crew->runtime->seed;
    open.timeout = timeout_of(crew);

    Vh__Remote__Parcel header = header_for(crew, task, VH_PARCEL(OPEN));
    header.open = &open;
    return post(crew, &header, model->meta);
}

static vh_status prepare_member(vh_crew *crew, size_t task, uint32_t number,
                                const Vh__Remote__Part *part)
{
    member *m = &crew->members[task];
    while (!m->is_up)
        VH_TRY(wait_a_little(crew));
    if (!m->is_open)
        VH_TRY(open_member(crew, task));
    m->is_open = m->was_met = true;
    if (!g_hash_table_add(m->parts, GUINT_TO_POINTER(number)))
        return VH_OK;
    Vh__Remote__Parcel header = header_for(crew, task, VH_PARCEL(REGISTER));
    header.part = number;
    return post(crew, &header, part);
}

vh_status vh_crew_start(vh_crew *crew, uint32_t number, Vh__Remote__Part *const *parts,
                        const vh_step *step)
{
    crew->failure = VH_OK;
    crew->step = step;
    VH_TRY(dial(crew));
    crew->next_ping = vh_now() + TICK_SECONDS;
    for (size_t task = 0; task < crew->count; task++) {
        crew->members[task].is_active = parts[task + 1] != NULL;
        crew->members[task].last_heard = vh_now();
    }
    for (size_t task = 0; task < crew->count; task++)
        if (parts[task + 1])
            VH_TRY(prepare_member(crew, task, number, parts[task + 1]));

    /* All must have the session before any sends a tensor to another. */
    VH_TRY(await_workers(&crew->exchange));
    for (size_t task = 0; task < crew->count; task++) {
        Vh__Remote__Parcel header = header_for(crew, task, VH_PARCEL(RUN));
        header.part = number;
        header.step = step->number;
        if (parts[task + 1])
            VH_TRY(post(crew, &header, NULL));
    }
    return VH_OK;
}
