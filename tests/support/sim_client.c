/* The network that a simulated client sees. */
#include "tests/support/sim_world.h"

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
        sim_enqueue(end->sim, &end->connections[peer], &end->connections[peer].up, message);
    if (end->sends_left > 0 && --end->sends_left == 0) {
        end->sim->counts.deaths++;
        hang_up(end);
    }
}

static vh_event client_waits(void *context, double seconds)
{
    endpoint *end = context;
    if (seconds > 0 && !sim_has_event(end))
        sim_block(end->sim, end, end->sim->now + MAX(seconds, 1e-6));
    g_autofree vh_event *event = g_queue_pop_head(&end->events);
    return event ? *event : (vh_event){0};
}

static void do_nothing(void *)
{
}

static const char *trouble(void *, size_t)
{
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

bool sim_is_dead(const vh_client *client)
{
    return ((endpoint *)client->network.context)->sends_left == 0;
}
