/*
 * Threads take turns at a client. Between calls a keeper thread takes some too, so that writes are
 * replayed to a restarted server, and pending operations go on, even if the program is busy.
 */
#pragma once

#include "worker/client/link/line.h"

typedef vh_client *vh_turn;

/** Waits for this thread's turn, which ends when `*turn` goes out of scope. */
VH_NODISCARD vh_status vh_turn_take(vh_client *client, vh_turn *turn);
void vh_turn_end(vh_turn turn);
G_DEFINE_AUTO_CLEANUP_FREE_FUNC(vh_turn, vh_turn_end, NULL)

/**
 * For freeing, which cannot fail: waits for the turn whatever happens, and gives true. Gives false
 * if the client is closed, or if it is this thread's turn already.
 */
bool vh_turn_insist(vh_client *client);

/** Starts a public function: the rest of the block runs in this thread's turn. */
#define VH_TAKE_TURN_AT_ONCE(client) \
    g_auto(vh_turn) vh_turn_ = NULL; \
    VH_TRY(vh_turn_take((client), &vh_turn_))

/** Likewise, for one that sends queries itself: first it waits for the writes that are kept back.
 */
#define VH_TAKE_TURN(client)      \
    VH_TAKE_TURN_AT_ONCE(client); \
    VH_TRY(vh_line_await_writes(vh_turn_))

bool vh_turn_is_keepers(const vh_client *client);

/** Asks the client's `interrupted`. */
bool vh_turn_is_interrupted(const vh_client *client);

/** For the keeper: whether another thread waits. From now on, one that does wakes the network. */
bool vh_turn_is_wanted(vh_client *client);

/** Gives up the turn for `seconds`, or until vh_turn_recall(), and then takes it again. */
void vh_turn_step_aside(vh_client *client, double seconds);
void vh_turn_recall(vh_client *client);

/**
 * For a long wait: gives the turn to any thread that wants it, and takes it back. Until the next
 * call with `idle` false, such a thread also wakes the network's wait.
 */
void vh_turn_offer(vh_client *client, bool idle);

/** Waits for the last turn, and ends the keeper. Later turns are refused. */
void vh_turns_close(vh_client *client);
