/* A worker's side of a job. All of this runs in the client's turn. */
#pragma once

#include "common/group.h"
#include "worker/client/link/query.h"
#include "worker/client/link/window.h"

/** A server's answer about the job. All zeros is none. */
typedef struct vh_answer {
    vh_arena *arena;
    vh_group_state *state;
} vh_answer;

/** A share that this worker trains on outside rounds, and its last step. */
typedef vh_assignment vh_held_share;

/** What goes on while the program waits or computes. See relay.h. */
typedef struct vh_relay {
    uint64_t *openings; /**< By shard: the connection that has heard `decisions`. */
    GQueue inquiries;   /**< One for each write to a round whose end is not known yet. */
    GQueue decisions;   /**< About rounds that some server has not confirmed. */
    vh_answer known;    /**< The home's latest. */

    vh_receipt *gate; /**< Of the last write that may wait for other workers. */
    double survey_due;
    GPtrArray *survey; /**< Queries, by shard, while it looks into a wait that has lasted. */
    uint64_t barred;   /**< The position that those bar, if they do. */
} vh_relay;

struct vh_member {
    vh_client *client;
    vh_member_options options;
    vh_group_settings settings;
    char *key; /**< Of the job's record. */
    int home;
    uint64_t first_step;
    _Atomic uint64_t dropped;
    vh_failure failure;
    bool has_ended, is_freed;

    vh_assignment current; /**< The last one, */
    bool is_open;          /**< which has had no final update, */
    uint32_t phase;        /**< but this many others. */

    /* In rounds. */
    uint64_t position; /**< Of its next write or, unless `is_open`, of its last. */
    bool has_written;  /**< To a round, since it got its assignment. */

    /* Outside them. */
    GArray *shares; /**< Of vh_held_share. */
    double assigned_at, longest_step, review_due, idle_since;

    vh_relay relay;
};

/* calls.c */

vh_group_call vh_member_call(const vh_member *member, Vh__Group__Call__Kind kind);

/** Sends `call` and `updates` to every server, and does not wait. */
VH_NODISCARD vh_status vh_member_write(vh_member *member, const vh_group_call *call,
                                       const vh_update *updates, size_t count, unsigned flags);

/** An unsent query with `call`. Unless `at_once`, it is answered after this client's writes. */
vh_query *vh_member_query(const vh_member *member, int shard, const vh_group_call *call,
                          bool at_once);

/** Replaces `*answer` with that of a query that is done. */
VH_NODISCARD vh_status vh_answer_take(vh_answer *answer, const vh_query *query);
void vh_answer_clear(vh_answer *answer);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(vh_answer, vh_answer_clear)

/** The vh_answers of queries that are done. The caller owns `*out`, even on failure. */
VH_NODISCARD vh_status vh_answers_take(const GPtrArray *queries, GArray **out);

static inline vh_group_state *vh_state_at(const GArray *answers, int shard)
{
    return g_array_index(answers, vh_answer, shard).state;
}

/** Asks every server, and gives their answers likewise. */
VH_NODISCARD vh_status vh_member_ask_all(vh_member *member, const vh_group_call *call,
                                         GArray **out);

/** The last step of `share` that every server has. */
VH_NODISCARD vh_status vh_member_ask_step(vh_member *member, int share, uint64_t *out);

/** Makes a JOIN or an ADOPT at the home and, if that gave it the share, at the other servers. */
VH_NODISCARD vh_status vh_member_claim(vh_member *member, vh_group_call call, bool *won);

/** This rank's part in the round at `position`, if that is the last of `state`; else NULL. */
const vh_attendee *vh_member_attendance(const vh_member *member, const vh_group_state *state,
                                        uint64_t position);

/* shares.c and rounds.c. `next` sets `current`, with step 0 at the end, or gives VH_BUSY. */

VH_NODISCARD vh_status vh_shares_next(vh_member *member);
VH_NODISCARD vh_status vh_shares_update(vh_member *member, const vh_update *updates, size_t count,
                                        unsigned flags);

VH_NODISCARD vh_status vh_rounds_next(vh_member *member);
VH_NODISCARD vh_status vh_rounds_update(vh_member *member, const vh_update *updates, size_t count,
                                        unsigned flags);

/** Tells the open round that this rank will have no more updates. */
VH_NODISCARD vh_status vh_rounds_leave(vh_member *member);

/* member.c */

/** Frees the memory of a member that is in no list. */
void vh_member_destroy(vh_member *member);
