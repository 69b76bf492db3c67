/* The connections of a simulation. */
#include "tests/support/sim_world.h"

#define RECONNECT_SECONDS 0.02
#define ECHOED_MESSAGES 16

/* Just under the seconds after which a server takes a client for dead. */
#define LONG_ABSENCE 1.4

void sim_enqueue(vh_sim *sim, connection *link, GQueue *queue, const vh_message *message)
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

void sim_free_packet(void *sent)
{
    vh_message_clear(&((packet *)sent)->message);
    g_free(sent);
}

static void tell_client(connection *link, vh_event_kind kind, vh_message message)
{
    vh_event event = {kind, (uint64_t)(link - link->end->connections), message};
    g_queue_push_tail(&link->end->events, g_memdup2(&event, sizeof event));
}

void sim_disconnect(vh_sim *sim, connection *link)
{
    if (link->server->engine) {
        vh_engine_disconnected(link->server->engine, link->id, sim->now);
        sim_tick(link->server);
    }
    link->id = 0;
    link->connects = link->closing ? INFINITY : sim->now + delay(&link->luck, RECONNECT_SECONDS);
    link->unopened_since = MIN(link->unopened_since, sim->now);
    g_queue_clear_full(&link->up, sim_free_packet);
    g_queue_clear_full(&link->down, sim_free_packet);
    tell_client(link, VH_EVENT_DOWN, (vh_message){0});
}

void sim_cut_link(vh_sim *sim, const vh_client *client, int index, double seconds)
{
    connection *link = &((endpoint *)client->network.context)->connections[index];
    if (link->closing)
        return;
    if (link->id)
        sim_disconnect(sim, link);
    link->connects = sim->now + seconds;
    sim->counts.partitions++;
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
    sim_tick(link->server);
    if (happens(&link->luck, sim->faults.crash)) {
        sim_crash(sim, (int)(draw(&link->luck) * sim->server_count), delay(&link->luck, 0.05));
    } else if (happens(&link->luck, sim->faults.disconnect)) {
        sim->counts.disconnects++;
        sim_disconnect(sim, link);
    }
}

static double arrival(GQueue *queue)
{
    return queue->head ? ((packet *)queue->head->data)->arrives : INFINITY;
}

double sim_connection_due(connection *link)
{
    if (!link->id)
        return link->server->engine ? link->connects : INFINITY;
    return link->closing && !link->up.head ? 0 : MIN(arrival(&link->up), arrival(&link->down));
}

void sim_step_connection(vh_sim *sim, connection *link)
{
    if (!link->id) {
        link->id = ++sim->last_connection;
        tell_client(link, VH_EVENT_UP, (vh_message){0});
    } else if (link->closing && !link->up.head) {
        sim_disconnect(sim, link);
        g_ptr_array_remove(sim->connections, link);
    } else if (arrival(&link->up) <= sim->now) {
        deliver_up(sim, link);
    } else {
        g_autofree packet *sent = g_queue_pop_head(&link->down);
        tell_client(link, VH_EVENT_MESSAGE, sent->message);
    }
}

void sim_lose_next_reply(vh_sim *sim)
{
    sim->lose_next_reply = true;
}
