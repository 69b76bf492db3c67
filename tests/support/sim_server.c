/* The servers of a simulation, with their disks. */
#include "tests/support/sim_disk.h"
#include "tests/support/sim_world.h"

void sim_tick(server *s)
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
    sim_tick(s);
}

static void server_sends(void *context, uint64_t peer, const vh_message *message)
{
    vh_sim *sim = ((server *)context)->sim;
    for (guint i = 0; i < sim->connections->len; i++) {
        connection *link = sim->connections->pdata[i];
        if (link->id == peer && !sim->lose_next_reply)
            sim_enqueue(sim, link, &link->down, message);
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
    sim_tick(s);
}

void sim_start_server(server *s)
{
    s->engine =
        vh_engine_new(&(vh_engine_config){server_sends, s, s->sim->memory_bytes, .room = disk_room,
                                          .disk = sim_disk_reader(s->disk)});
    sim_disk_load(s->disk, s->engine);
    vh_engine_start(s->engine, new_luck(s->sim), s->sim->now);
    sim_tick(s);
    end_commit(s, false);
    echo_old_connections(s);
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
            sim_disconnect(sim, link);
    }
}

void sim_wipe(vh_sim *sim, int index)
{
    sim_crash(sim, index, 0.1);
    g_tree_remove_all(sim->servers[index].disk);
}

double sim_server_due(const server *s)
{
    if (!s->engine)
        return s->restarts;
    return MIN(vh_engine_next_due(s->engine), s->commit ? s->commit_ends : INFINITY);
}

void sim_step_server(server *s)
{
    if (!s->engine)
        sim_start_server(s);
    else if (s->commit && s->commit_ends <= s->sim->now)
        end_commit(s, s->disk_fails || happens(&s->luck, s->sim->faults.failed_commit));
    else
        sim_tick(s);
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
