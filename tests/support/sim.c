#include "tests/support/sim.h"

#include <math.h>

#include "tests/support/fiber.h"
#include "tests/support/sim_disk.h"

#define RECONNECT_SECONDS 0.02
#define ECHOED_MESSAGES 16

/* Just under the seconds after which a server takes a client for dead. */
#define LONG_ABSENCE 1.4

typedef struct endpoint endpoint;

typedef struct {
    vh_sim *sim;
    GTree *disk;
    vh_engine *engine; /* NULL while it is down. */
    const vh_commit *commit;
    double commit_ends, restarts;
    bool disk_fails, disk_full;
    uint64_t luck;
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
    GQueue first; /* The first packets that the server got. */
    double unopened_since;
    uint64_t luck;
} connection;

struct endpoint {
    vh_sim *sim;
    vh_client *client;
    connection connections[SIM_MAX_SERVERS];
    int count, sends_left;
    GQueue events;
    double last_away;
};

/* An actor, and what it waits for. */
typedef struct {
    vh_sim *sim;
    sim_actor actor;
    fiber *fiber;
    const endpoint *awaits;
    double wakes;
} runner;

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
    GArray *enlisted; /* Of sim_actor. */
    runner *running;
    size_t memory_bytes;
};

/* SplitMix64. Each server and connection has its own, so that their order cannot matter. */
static double draw(uint64_t *luck)
{
    uint64_t bits = *luck += 0x9e3779b97f4a7c15U;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9U;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111ebU;
    return ldexp((double)((bits ^ bits >> 31) >> 11), -53);
}

static uint64_t new_luck(vh_sim *sim)
{
    uint64_t high = g_rand_int(sim->dice);
    return high << 32 | g_rand_int(sim->dice);
}

static bool happens(uint64_t *luck, double chance)
{
    return chance > 0 && draw(luck) < chance;
}

/* Mostly quick, now and then slow, so that connections overtake each other. */
static double delay(uint64_t *luck, double usual)
{
    double most = happens(luck, 0.05) ? 30 : 2;
    return (0.2 + (most - 0.2) * draw(luck)) * usual;
}

static void enqueue(vh_sim *sim, connection *link, GQueue *queue, const vh_message *message)
{
    if (happens(&link->luck, sim->faults.lose)) {
        sim->counts.lost++;
        return;
    }
    bool repeats = happens(&link->luck, sim->faults.repeat);
    sim->counts.repeated += repeats;
    for (int copies = 1 + repeats; copies > 0; copies--) {
        packet sent = {sim->now + delay(&link->luck, 1e-4), vh_message_share(message)};
        bool overtakes = queue->length > 0 && happens(&link->luck, sim->faults.reorder);
        sim->counts.reordered += overtakes;
        g_queue_insert_before(queue, overtakes ? queue->tail : NULL, g_memdup2(&sent, sizeof sent));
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
        s->commit_ends = s->sim->now + delay(&s->luck, 1e-3);
    }
}

static void end_commit(server *s, bool fails)
{
    const vh_commit *commit = g_steal_pointer(&s->commit);
    vh_status status = fails ? vh_fail(VH_IO, "Input/output error") : VH_OK;
    s->sim->counts.failed_commits += fails;
    s->sim->counts.commits += !fails;
    if (!fails)
        s->sim->counts.committed_bytes += sim_disk_store(s->disk, commit);
    vh_engine_committed(s->engine, status, s->sim->now);
    tick(s);
}

static void server_sends(void *context, uint64_t peer, const vh_message *message)
{
    vh_sim *sim = ((server *)context)->sim;
    for (guint i = 0; i < sim->connections->len; i++) {
        connection *link = sim->connections->pdata[i];
        if (link->id == peer && !sim->lose_next_reply)
            enqueue(sim, link, &link->down, message);
    }
    sim->counts.lost += sim->lose_next_reply;
    sim->lose_next_reply = false;
}

static size_t disk_room(void *context)
{
    server *s = context;
    bool full = s->disk_full || happens(&s->luck, s->sim->faults.full_disk);
    s->sim->counts.full_disks_met += full;
    return full ? 0 : SIZE_MAX / 2;
}

/* ZeroMQ may hand a new process what was sent to the old one. */
static void echo_old_connections(server *s)
{
    vh_sim *sim = s->sim;
    for (guint i = 0; i < sim->endpoints->len; i++) {
        endpoint *end = sim->endpoints->pdata[i];
        for (connection *link = end->connections; link < end->connections + end->count; link++) {
            if (link->server != s || !link->first.head || !happens(&s->luck, sim->faults.echo))
                continue;
            uint64_t id = ++sim->last_connection;
            for (GList *item = link->first.head; item; item = item->next)
                vh_engine_receive(s->engine, id, vh_message_share(&((packet *)item->data)->message),
                                  sim->now);
            vh_engine_disconnected(s->engine, id, sim->now);
            sim->counts.echoes++;
        }
    }
    tick(s);
}

static void start_server(server *s)
{
    s->engine =
        vh_engine_new(&(vh_engine_config){server_sends, s, s->sim->memory_bytes, .room = disk_room,
                                          .disk = sim_disk_reader(s->disk)});
    sim_disk_load(s->disk, s->engine);
    vh_engine_start(s->engine, new_luck(s->sim), s->sim->now);
    tick(s);
    end_commit(s, false);
    echo_old_connections(s);
}

static void disconnect(vh_sim *sim, connection *link)
{
    if (link->server->engine) {
        vh_engine_disconnected(link->server->engine, link->id, sim->now);
        tick(link->server);
    }
    link->id = 0;
    link->connects = link->closing ? INFINITY : sim->now + delay(&link->luck, RECONNECT_SECONDS);
    link->unopened_since = MIN(link->unopened_since, sim->now);
    g_queue_clear_full(&link->up, free_packet);
    g_queue_clear_full(&link->down, free_packet);
    tell_client(link, VH_EVENT_DOWN, (vh_message){0});
}

void sim_crash(vh_sim *sim, int index, double seconds)
{
    server *s = &sim->servers[index];
    sim->counts.cut_commits += s->commit != NULL;
    if (s->commit && happens(&s->luck, 0.5))
        sim_disk_store(s->disk, s->commit);
    else if (s->commit)
        sim_disk_store_some(s->disk, s->commit, (uint64_t)ldexp(draw(&s->luck), 53));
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

void sim_cut_link(vh_sim *sim, const vh_client *client, int index, double seconds)
{
    connection *link = &((endpoint *)client->network.context)->connections[index];
    if (link->closing)
        return;
    if (link->id)
        disconnect(sim, link);
    link->connects = sim->now + seconds;
    sim->counts.partitions++;
}

bool sim_is_dead(const vh_client *client)
{
    return ((endpoint *)client->network.context)->sends_left == 0;
}

bool sim_was_away(const vh_sim *sim, const vh_client *client, double since)
{
    const endpoint *end = client->network.context;
    bool away = end->sends_left == 0 || end->last_away >= since;
    for (int i = 0; i < end->count; i++)
        away |= sim->now - end->connections[i].unopened_since > LONG_ABSENCE;
    return away;
}

static void note_request(vh_sim *sim, connection *link, const vh_message *message)
{
    /* The kind is the first field, and under 128. */
    const uint8_t *header = (uint8_t *)message->header.data;
    assert_true(header[0] == 1 << 3 && header[1] < G_N_ELEMENTS(sim->counts.requests));
    sim->counts.requests[header[1]]++;
    if (header[1] == VH_REQUEST(OPEN)) {
        if (sim->now - link->unopened_since > LONG_ABSENCE)
            link->end->last_away = sim->now;
        link->unopened_since = INFINITY;
    }
    if (sim->faults.echo > 0 && link->first.length < ECHOED_MESSAGES) {
        packet kept = {0, vh_message_share(message)};
        g_queue_push_tail(&link->first, g_memdup2(&kept, sizeof kept));
    }
}

static void deliver_up(vh_sim *sim, connection *link)
{
    g_autofree packet *sent = g_queue_pop_head(&link->up);
    note_request(sim, link, &sent->message);
    vh_engine_receive(link->server->engine, link->id, sent->message, sim->now);
    tick(link->server);
    if (happens(&link->luck, sim->faults.crash)) {
        sim_crash(sim, (int)(draw(&link->luck) * sim->server_count), delay(&link->luck, 0.05));
    } else if (happens(&link->luck, sim->faults.disconnect)) {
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
        g_ptr_array_remove(sim->connections, link);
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
        end_commit(s, s->disk_fails || happens(&s->luck, s->sim->faults.failed_commit));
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
    runner *self = sim->running;
    if (self) {
        self->awaits = awaits;
        self->wakes = until;
        fiber_yield(self->fiber);
    }
    while (!has_event(awaits) && sim->now < until)
        step(sim, until);
}

void sim_sleep(vh_sim *sim, double seconds)
{
    block(sim, NULL, sim->now + seconds);
}

static void run_actor(void *argument)
{
    runner *self = argument;
    self->actor.run(self->sim, self->actor.context);
}

void sim_enlist(vh_sim *sim, sim_actor actor)
{
    g_array_append_val(sim->enlisted, actor);
}

void sim_run(vh_sim *sim, const sim_actor *actors, int count)
{
    g_array_append_vals(sim->enlisted, actors, count);
    count = (int)sim->enlisted->len;
    g_autofree runner *runners = g_new(runner, count);
    for (int i = 0; i < count; i++)
        runners[i] = (runner){sim, g_array_index(sim->enlisted, sim_actor, i),
                              fiber_new(run_actor, &runners[i])};
    g_array_set_size(sim->enlisted, 0);
    for (int ended = 0; ended < count;) {
        double until = INFINITY;
        for (runner *r = runners; r < runners + count; r++) {
            while (r->fiber && (has_event(r->awaits) || r->wakes <= sim->now)) {
                sim->running = r;
                if (!fiber_resume(r->fiber)) {
                    g_clear_pointer(&r->fiber, fiber_free);
                    ended++;
                }
                sim->running = NULL;
            }
            until = r->fiber ? MIN(until, r->wakes) : until;
        }
        if (ended < count)
            step(sim, until);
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
        enqueue(end->sim, &end->connections[peer], &end->connections[peer].up, message);
    if (end->sends_left > 0 && --end->sends_left == 0) {
        end->sim->counts.deaths++;
        hang_up(end);
    }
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
    return new_luck(((endpoint *)end)->sim);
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
    *end = (endpoint){sim, .sends_left = -1, .last_away = -INFINITY};
    g_ptr_array_add(sim->endpoints, end);
    for (; order[end->count] >= 0; end->count++) {
        names[end->count] = all_names[order[end->count]];
        end->connections[end->count] =
            (connection){end, &sim->servers[order[end->count]], .unopened_since = sim->now,
                         .luck = new_luck(sim)};
        g_ptr_array_add(sim->connections, &end->connections[end->count]);
    }
    vh_network network = {client_sends, client_waits, do_nothing, trouble, hang_up,
                          now,          random_bits,  end,        true};
    vh_client_options options = {sizeof options, .interrupted = is_dead, .context = end};
    vh_status status = vh_client_start(network, names, &options, &end->client);
    *out = end->client;
    return status;
}

void sim_end_client(vh_client *client)
{
    ((endpoint *)client->network.context)->client = NULL;
    vh_client_free(client);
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
    if (end->sends_left == 0)
        return;
    end->sends_left = messages;
    if (messages == 0)
        hang_up(end);
}

vh_sim *sim_new(int servers, uint32_t seed)
{
    vh_sim *sim = g_new(vh_sim, 1);
    *sim = (vh_sim){g_rand_new_with_seed(seed),
                    .server_count = servers,
                    .endpoints = g_ptr_array_new(),
                    .connections = g_ptr_array_new(),
                    .enlisted = g_array_new(FALSE, FALSE, sizeof(sim_actor)),
                    .memory_bytes = (size_t)1 << 32};
    for (int i = 0; i < servers; i++) {
        sim->servers[i] = (server){sim, sim_disk_new(), .luck = new_luck(sim)};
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
        g_autofree endpoint *end = sim->endpoints->pdata[i];
        g_queue_clear_full(&end->events, free_event);
        for (int k = 0; k < end->count; k++)
            g_queue_clear_full(&end->connections[k].first, free_packet);
    }
    g_ptr_array_unref(sim->endpoints);
    g_ptr_array_unref(sim->connections);
    g_array_unref(sim->enlisted);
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

void sim_counts_add(sim_counts *total, const sim_counts *more)
{
#define ADD(field) total->field += more->field
    ADD(lost), ADD(disconnects), ADD(crashes), ADD(commits), ADD(failed_commits);
    ADD(committed_bytes), ADD(repeated), ADD(reordered), ADD(echoes), ADD(partitions);
    ADD(cut_commits), ADD(full_disks_met), ADD(deaths);
    for (size_t i = 0; i < G_N_ELEMENTS(total->requests); i++)
        ADD(requests[i]);
#undef ADD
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

void sim_set_disk_failing(vh_sim *sim, int index, bool failing)
{
    sim->servers[index].disk_fails = failing;
}

void sim_lose_next_reply(vh_sim *sim)
{
    sim->lose_next_reply = true;
}
