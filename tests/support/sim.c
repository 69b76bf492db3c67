#include "tests/support/sim.h"

#include <math.h>

#include "tests/support/sim_disk.h"

#define RECONNECT_SECONDS 0.02

typedef struct endpoint endpoint;

typedef struct {
    vh_sim *sim;
    GTree *disk;
    vh_engine *engine; /* NULL while it is down. */
    const vh_commit *commit;
    double commit_ends, restarts;
    bool disk_full;
} server;

typedef struct {
    double arrives;
    vh_message message;
} packet;

/* One client's connection to one server. An `id` of 0 means that there is none now. */
typedef struct {
    endpoint *end;
    server *server;
    uint64_t id;
    double connects;
    bool closing;
    GQueue up, down;
} connection;

struct endpoint {
    vh_sim *sim;
    vh_client *client;
    connection connections[SIM_MAX_SERVERS];
    int count, sends_left;
    GQueue events;
};

/* Actors are threads, but only the one whose turn it is runs. */
typedef struct {
    vh_sim *sim;
    sim_actor actor;
    GAsyncQueue *resume;
    const endpoint *awaits;
    double wakes;
    bool ended;
} fiber;

struct vh_sim {
    GRand *dice;
    double now;
    server servers[SIM_MAX_SERVERS];
    int server_count;
    GPtrArray *endpoints, *connections;
    uint64_t last_connection;
    sim_faults faults;
    sim_counts counts;
    bool lose_next_reply;
    fiber *running;
    GAsyncQueue *yielded;
    size_t memory_bytes;
};

static bool happens(vh_sim *sim, double chance)
{
    return chance > 0 && g_rand_double(sim->dice) < chance;
}

/* Mostly quick, now and then slow, so that connections overtake each other. */
static double delay(vh_sim *sim, double usual)
{
    return g_rand_double_range(sim->dice, 0.2, happens(sim, 0.05) ? 30 : 2) * usual;
}

static void enqueue(vh_sim *sim, GQueue *queue, const vh_message *message)
{
    if (happens(sim, sim->faults.lose)) {
        sim->counts.lost++;
        return;
    }
    for (int copies = 1 + happens(sim, sim->faults.repeat); copies > 0; copies--) {
        packet sent = {sim->now + delay(sim, 1e-4), vh_message_share(message)};
        g_queue_push_tail(queue, g_memdup2(&sent, sizeof sent));
    }
}

static void free_packet(void *sent)
{
    vh_message_clear(&((packet *)sent)->message);
    g_free(sent);
}

static void free_event(void *event)
{
    vh_message_clear(&((vh_event *)event)->message);
    g_free(event);
}

static void tell_client(connection *link, vh_event_kind kind, vh_message message)
{
    vh_event event = {kind, (uint64_t)(link - link->end->connections), message};
    g_queue_push_tail(&link->end->events, g_memdup2(&event, sizeof event));
}

static void tick(server *s)
{
    const vh_commit *commit = vh_engine_tick(s->engine, s->sim->now);
    if (commit) {
        s->commit = commit;
        s->commit_ends = s->sim->now + delay(s->sim, 1e-3);
    }
}

static void end_commit(server *s)
{
    const vh_commit *commit = g_steal_pointer(&s->commit);
    vh_status status = s->disk_full ? vh_fail(VH_IO, "No space left on device") : VH_OK;
    s->sim->counts.failed_commits += s->disk_full;
    s->sim->counts.commits += !s->disk_full;
    if (!s->disk_full)
        s->sim->counts.committed_bytes += sim_disk_store(s->disk, commit, commit->bulk->len, true);
    vh_engine_committed(s->engine, status, s->sim->now);
    tick(s);
}

static void server_sends(void *context, uint64_t peer, const vh_message *message)
{
    vh_sim *sim = ((server *)context)->sim;
    for (guint i = 0; i < sim->connections->len; i++) {
        connection *link = sim->connections->pdata[i];
        if (link->id == peer && !sim->lose_next_reply)
            enqueue(sim, &link->down, message);
    }
    sim->counts.lost += sim->lose_next_reply;
    sim->lose_next_reply = false;
}

static void start_server(server *s)
{
    s->engine = vh_engine_new(&(vh_engine_config){server_sends, s, s->sim->memory_bytes,
                                                  .disk = sim_disk_reader(s->disk)});
    sim_disk_load(s->disk, s->engine);
    vh_engine_start(s->engine, (uint64_t)g_rand_int(s->sim->dice) << 8, s->sim->now);
    tick(s);
    end_commit(s);
}

static void disconnect(vh_sim *sim, connection *link)
{
    if (link->server->engine) {
        vh_engine_disconnected(link->server->engine, link->id, sim->now);
        tick(link->server);
    }
    link->id = 0;
    link->connects = link->closing ? INFINITY : sim->now + delay(sim, RECONNECT_SECONDS);
    g_queue_clear_full(&link->up, free_packet);
    g_queue_clear_full(&link->down, free_packet);
    tell_client(link, VH_EVENT_DOWN, (vh_message){0});
}

void sim_crash(vh_sim *sim, int index, double seconds)
{
    server *s = &sim->servers[index];
    if (s->commit) {
        bool whole = g_rand_boolean(sim->dice);
        guint bulk = s->commit->bulk->len;
        sim_disk_store(s->disk, s->commit,
                       whole ? bulk : (guint)g_rand_int_range(sim->dice, 0, bulk + 1), whole);
    }
    s->commit = NULL;
    g_clear_pointer(&s->engine, vh_engine_free);
    s->restarts = sim->now + seconds;
    sim->counts.crashes++;
    for (guint i = 0; i < sim->connections->len; i++) {
        connection *link = sim->connections->pdata[i];
        if (link->id && link->server == s)
            disconnect(sim, link);
    }
}

void sim_wipe(vh_sim *sim, int index)
{
    sim_crash(sim, index, 0.1);
    g_tree_remove_all(sim->servers[index].disk);
}

static void count_request(vh_sim *sim, const vh_message *message)
{
    g_autoptr(vh_arena) arena = vh_arena_new();
    vh_request *request;
    assert_ok(vh_proto_parse(arena, &vh__wire__request__descriptor, message->header.data,
                             message->header.size, &request));
    sim->counts.requests[request->kind]++;
}

static void deliver_up(vh_sim *sim, connection *link)
{
    g_autofree packet *sent = g_queue_pop_head(&link->up);
    count_request(sim, &sent->message);
    vh_engine_receive(link->server->engine, link->id, sent->message, sim->now);
    tick(link->server);
    if (happens(sim, sim->faults.crash)) {
        sim_crash(sim, g_rand_int_range(sim->dice, 0, sim->server_count), delay(sim, 0.05));
    } else if (happens(sim, sim->faults.disconnect)) {
        sim->counts.disconnects++;
        disconnect(sim, link);
    }
}

static double arrival(GQueue *queue)
{
    return queue->head ? ((packet *)queue->head->data)->arrives : INFINITY;
}

static double connection_due(connection *link)
{
    if (!link->id)
        return link->server->engine ? link->connects : INFINITY;
    return link->closing && !link->up.head ? 0 : MIN(arrival(&link->up), arrival(&link->down));
}

static void step_connection(vh_sim *sim, connection *link)
{
    if (!link->id) {
        link->id = ++sim->last_connection;
        tell_client(link, VH_EVENT_UP, (vh_message){0});
    } else if (link->closing && !link->up.head) {
        disconnect(sim, link);
    } else if (arrival(&link->up) <= sim->now) {
        deliver_up(sim, link);
    } else {
        g_autofree packet *sent = g_queue_pop_head(&link->down);
        tell_client(link, VH_EVENT_MESSAGE, sent->message);
    }
}

static double server_due(const server *s)
{
    if (!s->engine)
        return s->restarts;
    return MIN(vh_engine_next_due(s->engine), s->commit ? s->commit_ends : INFINITY);
}

static void step_server(server *s)
{
    if (!s->engine)
        start_server(s);
    else if (s->commit && s->commit_ends <= s->sim->now)
        end_commit(s);
    else
        tick(s);
}

/* Does the next thing that is due before `until`, or moves the clock there. */
static void step(vh_sim *sim, double until)
{
    server *next_server = NULL;
    connection *next_link = NULL;
    for (int i = 0; i < sim->server_count; i++) {
        if (server_due(&sim->servers[i]) < until)
            until = server_due(next_server = &sim->servers[i]);
    }
    for (guint i = 0; i < sim->connections->len; i++) {
        if (connection_due(sim->connections->pdata[i]) < until)
            until = connection_due(next_link = sim->connections->pdata[i]);
    }
    sim->now = MAX(sim->now, until);
    if (next_link)
        step_connection(sim, next_link);
    else if (next_server)
        step_server(next_server);
}

static bool has_event(const endpoint *end)
{
    return end && end->events.head;
}

static void block(vh_sim *sim, const endpoint *awaits, double until)
{
    fiber *self = sim->running;
    if (self) {
        self->awaits = awaits;
        self->wakes = until;
        g_async_queue_push(sim->yielded, self);
        g_async_queue_pop(self->resume);
    }
    while (!has_event(awaits) && sim->now < until)
        step(sim, until);
}

void sim_sleep(vh_sim *sim, double seconds)
{
    block(sim, NULL, sim->now + seconds);
}

static void *run_fiber(void *argument)
{
    fiber *self = argument;
    g_async_queue_pop(self->resume);
    self->actor.run(self->sim, self->actor.context);
    self->ended = true;
    g_async_queue_push(self->sim->yielded, self);
    return NULL;
}

void sim_run(vh_sim *sim, const sim_actor *actors, int count)
{
    g_autofree fiber *fibers = g_new(fiber, count);
    g_autofree GThread **threads = g_new(GThread *, count);
    for (int i = 0; i < count; i++) {
        fibers[i] = (fiber){sim, actors[i], g_async_queue_new()};
        threads[i] = g_thread_new("actor", run_fiber, &fibers[i]);
    }
    for (int ended = 0; ended < count;) {
        double until = INFINITY;
        for (fiber *f = fibers; f < fibers + count; f++) {
            while (!f->ended && (has_event(f->awaits) || f->wakes <= sim->now)) {
                sim->running = f;
                g_async_queue_push(f->resume, f);
                g_async_queue_pop(sim->yielded);
                sim->running = NULL;
                ended += f->ended;
            }
            until = f->ended ? until : MIN(until, f->wakes);
        }
        if (ended < count)
            step(sim, until);
    }
    for (int i = 0; i < count; i++) {
        g_thread_join(threads[i]);
        g_async_queue_unref(fibers[i].resume);
    }
}

static void hang_up(void *context)
{
    endpoint *end = context;
    end->sends_left = 0;
    for (int i = 0; i < end->count; i++) {
        end->connections[i].closing = true;
        end->connections[i].connects = INFINITY;
    }
}

static void client_sends(void *context, size_t peer, const vh_message *message)
{
    endpoint *end = context;
    if (end->sends_left != 0 && end->connections[peer].id)
        enqueue(end->sim, &end->connections[peer].up, message);
    if (end->sends_left > 0 && --end->sends_left == 0)
        hang_up(end);
}

static vh_event client_waits(void *context, double seconds)
{
    endpoint *end = context;
    if (seconds > 0 && !has_event(end))
        block(end->sim, end, end->sim->now + MAX(seconds, 1e-6));
    g_autofree vh_event *event = g_queue_pop_head(&end->events);
    return event ? *event : (vh_event){0};
}

static void do_nothing(void *context)
{
    (void)context;
}

static const char *trouble(void *context, size_t peer)
{
    (void)context, (void)peer;
    return "nothing is listening there";
}

static double now(void *end)
{
    return ((endpoint *)end)->sim->now;
}

static uint64_t random_bits(void *end)
{
    GRand *dice = ((endpoint *)end)->sim->dice;
    uint64_t high = g_rand_int(dice);
    return high << 32 | g_rand_int(dice);
}

static bool is_dead(void *end)
{
    return ((endpoint *)end)->sends_left == 0;
}

vh_status sim_connect_to(vh_sim *sim, const int *order, vh_client **out)
{
    static const char *const all_names[] = {"alpha", "beta", "gamma", "delta"};
    const char *names[SIM_MAX_SERVERS + 1] = {0};
    endpoint *end = g_new(endpoint, 1);
    *end = (endpoint){sim, .sends_left = -1};
    g_ptr_array_add(sim->endpoints, end);
    for (; order[end->count] >= 0; end->count++) {
        names[end->count] = all_names[order[end->count]];
        end->connections[end->count] = (connection){end, &sim->servers[order[end->count]]};
        g_ptr_array_add(sim->connections, &end->connections[end->count]);
    }
    vh_network network = {client_sends, client_waits, do_nothing, trouble, hang_up,
                          now,          random_bits,  end,        true};
    vh_client_options options = {sizeof options, .interrupted = is_dead, .context = end};
    vh_status status = vh_client_start(network, names, &options, &end->client);
    *out = end->client;
    return status;
}

vh_client *sim_connect(vh_sim *sim)
{
    int order[SIM_MAX_SERVERS + 1] = {0, 1, 2, 3};
    order[sim->server_count] = -1;
    vh_client *client;
    assert_ok(sim_connect_to(sim, order, &client));
    return client;
}

void sim_kill_after(vh_sim *sim, vh_client *client, int messages)
{
    endpoint *end = client->network.context;
    assert_ptr_equal(end->sim, sim);
    end->sends_left = messages;
    if (messages == 0)
        hang_up(end);
}

vh_sim *sim_new(int servers, uint32_t seed)
{
    vh_sim *sim = g_new(vh_sim, 1);
    *sim = (vh_sim){g_rand_new_with_seed(seed),     .server_count = servers,
                    .endpoints = g_ptr_array_new(), .connections = g_ptr_array_new(),
                    .yielded = g_async_queue_new(), .memory_bytes = (size_t)1 << 32};
    for (int i = 0; i < servers; i++) {
        sim->servers[i] = (server){sim, sim_disk_new()};
        start_server(&sim->servers[i]);
    }
    return sim;
}

void sim_free(vh_sim *sim)
{
    for (guint i = 0; i < sim->endpoints->len; i++)
        vh_client_free(((endpoint *)sim->endpoints->pdata[i])->client);
    for (int i = 0; i < sim->server_count; i++) {
        sim_crash(sim, i, INFINITY);
        g_tree_unref(sim->servers[i].disk);
    }
    for (guint i = 0; i < sim->endpoints->len; i++) {
        g_queue_clear_full(&((endpoint *)sim->endpoints->pdata[i])->events, free_event);
        g_free(sim->endpoints->pdata[i]);
    }
    g_ptr_array_unref(sim->endpoints);
    g_ptr_array_unref(sim->connections);
    g_async_queue_unref(sim->yielded);
    g_rand_free(sim->dice);
    g_free(sim);
}

GRand *sim_dice(vh_sim *sim)
{
    return sim->dice;
}

sim_faults *sim_faults_of(vh_sim *sim)
{
    return &sim->faults;
}

const sim_counts *sim_counts_of(const vh_sim *sim)
{
    return &sim->counts;
}

double sim_now(const vh_sim *sim)
{
    return sim->now;
}

size_t sim_disk_bytes(const vh_sim *sim, int index)
{
    return sim_disk_size(sim->servers[index].disk);
}

void sim_set_memory(vh_sim *sim, size_t bytes)
{
    sim->memory_bytes = bytes;
}

void sim_set_disk_full(vh_sim *sim, int index, bool full)
{
    sim->servers[index].disk_full = full;
}

void sim_lose_next_reply(vh_sim *sim)
{
    sim->lose_next_reply = true;
}
