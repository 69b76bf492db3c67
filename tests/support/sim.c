/* A simulation's clock, and the turns of its actors. */
#include "tests/support/sim_disk.h"
#include "tests/support/sim_world.h"

static void free_event(void *event)
{
    vh_message_clear(&((vh_event *)event)->message);
    g_free(event);
}

/* Does the next thing that is due before `until`, or moves the clock there. */
static void step(vh_sim *sim, double until)
{
    server *next_server = NULL;
    connection *next_link = NULL;
    for (int i = 0; i < sim->server_count; i++) {
        if (sim_server_due(&sim->servers[i]) < until)
            until = sim_server_due(next_server = &sim->servers[i]);
    }
    for (guint i = 0; i < sim->connections->len; i++) {
        if (sim_connection_due(sim->connections->pdata[i]) < until)
            until = sim_connection_due(next_link = sim->connections->pdata[i]);
    }
    sim->now = MAX(sim->now, until);
    if (next_link)
        sim_step_connection(sim, next_link);
    else if (next_server)
        sim_step_server(next_server);
}

bool sim_has_event(const endpoint *end)
{
    return end && end->events.head;
}

void sim_block(vh_sim *sim, const endpoint *awaits, double until)
{
    runner *self = sim->running;
    if (self) {
        self->awaits = awaits;
        self->wakes = until;
        fiber_yield(self->fiber);
    }
    while (!sim_has_event(awaits) && sim->now < until)
        step(sim, until);
}

void sim_sleep(vh_sim *sim, double seconds)
{
    sim_block(sim, NULL, sim->now + seconds);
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
#ifdef __SANITIZE_THREAD__
    skip(); /* ThreadSanitizer cannot follow the jumps between fibers. */
#endif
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
            while (r->fiber && (sim_has_event(r->awaits) || r->wakes <= sim->now)) {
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
        sim_start_server(&sim->servers[i]);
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
            g_queue_clear_full(&end->connections[k].first, sim_free_packet);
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
