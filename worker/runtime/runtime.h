/*
 * A model that can run: its kernels, its variables' handles and its plans. A session is one of
 * these plus the work of filling the store. Use it from one thread at a time.
 */
#pragma once

#include "varhold/round.h"
#include "varhold/session.h"
#include "varhold/variable.h"
#include "worker/graph/model.h"

typedef struct vh_runtime vh_runtime;

/** The nodes that one set of feeds, fetches and targets needs, ready to run. */
typedef struct vh_plan vh_plan;

/**
 * `model`, `ops` and `client` must outlive it. The variable "w" is found in the store as
 * "SCOPE/w" at its first use; `scope` may be NULL. So may `client`, if no step touches a variable.
 */
vh_runtime *vh_runtime_new(const vh_model *model, const vh_op_table *ops, vh_client *client,
                           const char *scope, uint64_t seed);
void vh_runtime_free(vh_runtime *runtime);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(vh_runtime, vh_runtime_free)

/** Fetching a variable's node gives the value of that part. */
typedef struct vh_plan_request {
    const vh_ir_output *feeds, *fetches;
    const vh_ir_node *const *targets;
    size_t feed_count, fetch_count, target_count;
} vh_plan_request;

/** Checks and plans, or finds the plan from last time. It does not touch the store. The caller owns
 * `*out`, which must not outlive the runtime. */
VH_NODISCARD vh_status vh_runtime_plan(vh_runtime *runtime, const vh_plan_request *request,
                                       vh_plan **out);
void vh_plan_free(vh_plan *plan);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(vh_plan, vh_plan_free)

typedef struct vh_step {
    uint64_t number; /**< With the seed and a node's name, it gives vh_call_seed(). */
    unsigned flags;  /**< For the step's updates: VH_NO_WAIT and VH_SHARE. */

    vh_member *member; /**< If set, the updates are those of its current assignment, */
    uint64_t assigned; /**< which is this step of its share. */

    /** May be NULL. Asked about ten times a second while a loop runs. */
    bool (*cancelled)(void *context);
    void *context;
} vh_step;

/** Checks feeds against the types and shapes that the graph declares. Running does this too. */
VH_NODISCARD vh_status vh_plan_check_feeds(const vh_plan *plan, const vh_tensor *const *feeds);

/**
 * Runs one step. `feeds` and `values` are in the request's order. The caller owns `values`, which
 * are all NULL on failure. Stateful kernels run on this thread, in an order that the graph fixes.
 */
VH_NODISCARD vh_status vh_plan_run(vh_plan *plan, const vh_step *step,
                                   const vh_tensor *const *feeds, vh_tensor **values);
