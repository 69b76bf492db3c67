/*
 * One seed of the whole simulation: clients that come, work and die, under every fault at once.
 *
 * Each call notes when it began and how it ended, and each read is checked against that history:
 * it must hold all that was confirmed before it began, and nothing that was refused or never sent.
 */
#pragma once

#include "tests/support/sim.h"
#include "tests/support/store.h"
#include "varhold/snapshot.h"
#include "varhold/table.h"

#define STORY_ACTORS 3
#define STORY_LIVES (STORY_ACTORS * 4)
#define STORY_CALLS 16 /* In one life. */
#define STORY_RECORDS (STORY_LIVES * STORY_CALLS + 2)

typedef struct story story;

/** One client, from its start to its close or death. */
typedef struct story_life {
    story *story;
    int index;
    vh_client *client; /**< NULL before and after. */
    vh_variable *counts, *ticket, *left, *right, *balance, *totals;

    int adds_begun, adds_confirmed, adds_unflushed;
    bool met_refusal;
    double away_at; /**< When it ended, unless that was with everything confirmed. */
    int unflushed_stamp;
    uint64_t version_seen;
} story_life;

/** One replacement of `left` and `right` together. Its value is its index. */
typedef struct story_stamp {
    double began, confirmed, refused; /**< INFINITY for what has not happened. */
    bool published;
} story_stamp;

/** What a read may rely on: the history when it began. */
typedef struct story_moment {
    double time;
    int adds_confirmed[STORY_LIVES];
} story_moment;

struct story {
    vh_sim *sim;
    int servers;
    bool disks_misbehave, clients_die;
    int working; /**< Actors. */

    story_life lives[STORY_LIVES];
    int life_count;

    story_stamp stamps[STORY_RECORDS];
    int stamp_count;

    int tickets_begun, highest_ticket;
    bool ticket_given[STORY_RECORDS];

    int swaps_confirmed, swaps_possible;
    bool swapped_from[STORY_RECORDS];
    uint64_t highest_version;

    uint64_t published;
    int stamp_of_version[STORY_RECORDS]; /**< Plus one; 0 until it is seen. */

    uint64_t steps_confirmed;
};

/** How many sides, and so the result, is up to the seed. */
int story_roll(const story *s, int sides);

story_moment story_now(const story *s);

/** Fails the test unless the faults explain `status`. Gives whether the client is still alive. */
bool story_accepts(const story *s, const vh_client *client, vh_status status);

/*
 * Updates. A life adds ones to its own column of `counts`, of which each server has a row. The
 * table `totals` gets the same, with a row for each element.
 */

vh_status story_add(story_life *life);
vh_status story_flush(story_life *life);
vh_status story_read_counts(story_life *life);
vh_status story_gather_totals(story_life *life);
vh_status story_read_ahead_of_a_write(story_life *life);
vh_status story_take_ticket(story_life *life);
void story_check_counts(const story_life *reader, const story_moment *since,
                        const vh_tensor *counts, int own_adds, bool at_one_cut);

/** The ids of `totals`, in the order of the elements of `counts`. */
vh_tensor *story_all_ids(const story *s);

/* Replacements. */

vh_status story_stamp_both(story_life *life);
vh_status story_read_both(story_life *life);
vh_status story_swap(story_life *life);
vh_status story_create_or_delete(story_life *life);
vh_status story_publish(story_life *life);
vh_status story_watch(story_life *life);
vh_status story_snapshot(story_life *life);

/* Training, whose bits must not depend on the faults. */

/** An actor: one worker and its successors, which make all the steps between them. */
void story_train(vh_sim *sim, void *context);
void story_check_training(const story *s, vh_client *client);

/** Runs the enlisted actors beside workers that train in rounds, and checks what those leave. */
void story_run_with_rounds(const story *s, bool servers_crash);

/** Runs a seed, and gives a digest of all that happened. `total` adds up the faults. */
uint64_t story_tell(uint32_t seed, sim_counts *total);
