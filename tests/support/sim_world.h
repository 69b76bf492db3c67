/* What the files of the simulation share. Tests include sim.h. */
#pragma once

#include <math.h>

#include "paramserver/engine/engine.h"
#include "tests/support/fiber.h"
#include "tests/support/sim.h"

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
static inline double draw(uint64_t *luck)
{
    uint64_t bits = *luck += 0x9e3779b97f4a7c15U;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9U;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111ebU;
    return ldexp((double)((bits ^ bits >> 31) >> 11), -53);
}

static inline uint64_t new_luck(vh_sim *sim)
{
    uint64_t high = g_rand_int(sim->dice);
    return high << 32 | g_rand_int(sim->dice);
}

static inline bool happens(uint64_t *luck, double chance)
{
    return chance > 0 && draw(luck) < chance;
}

/* Mostly quick, now and then slow, so that connections overtake each other. */
static inline double delay(uint64_t *luck, double usual)
{
    double most = happens(luck, 0.05) ? 30 : 2;
    return (0.2 + (most - 0.2) * draw(luck)) * usual;
}

void sim_tick(server *s);
void sim_start_server(server *s);
double sim_server_due(const server *s);
void sim_step_server(server *s);
void sim_enqueue(vh_sim *sim, connection *link, GQueue *queue, const vh_message *message);
void sim_free_packet(void *sent);
void sim_disconnect(vh_sim *sim, connection *link);
double sim_connection_due(connection *link);
void sim_step_connection(vh_sim *sim, connection *link);
bool sim_has_event(const endpoint *end);
void sim_block(vh_sim *sim, const endpoint *awaits, double until);
