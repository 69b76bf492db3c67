/* What a session holds, and the parts of a call that its loops share. */
#pragma once

#include "varhold/checkpoint.h"
#include "worker/runtime/remote/remote.h"
#include "worker/runtime/state.h"

typedef enum vh_binding {
    VH_UNBOUND,
    VH_BOUND_READ_ONLY, /**< What the store lacks is local. */
    VH_BOUND,
} vh_binding;

struct vh_session {
    GMutex lock;
    vh_client *client;
    char *scope; /**< NULL if there is none. */
    char **workers;
    vh_conflict conflict;
    bool read_only;
    bool (*cancelled)(void *context);
    void *context;
    vh_op_table *ops;
    vh_model *model;
    vh_runtime *runtime;
    vh_remote *remote; /**< NULL if it has no workers. */
    uint64_t runs;
    GHashTable *ports; /**< By signature: its vh_port array. */

    /* The model's own values. */
    GHashTable *settings; /**< Tensors, by variable. */
    vh_checkpoint *checkpoint;
    vh_runtime *initializers;
    GHashTable *initializing; /**< The parts whose initializers are running. */

    vh_binding binding;
    bool has_bound; /**< Settings and VH_REPLACE have had their one effect. */
    bool has_started;
    char *start_problem; /**< Why one of the model's init ops cannot run. */
};

/** Holds the session until the end of the block. */
#define VH_HOLD(session) \
    [[maybe_unused]] g_autoptr(GMutexLocker) held = g_mutex_locker_new(&(session)->lock)

/* query.c */

/** Feeds, fetches and targets, found by their names. */
typedef struct vh_step_query {
    vh_session *session;
    const vh_model_signature *signature; /**< May be NULL. */
    GArray *feeds, *fetches;             /**< Of vh_ir_output. */
    GPtrArray *targets;
    GPtrArray *values;   /**< For each feed, a borrowed tensor. */
    GPtrArray *defaults; /**< Those of them that the signature gave. */
    GPtrArray
        *variables; /**< For each fetch asked for: a whole variable, or NULL if in `fetches`. */
    vh_plan *plan;
} vh_step_query;

/** `signature` may be NULL. `query` needs clearing even after a failure. */
VH_NODISCARD vh_status vh_step_query_init(vh_step_query *query, vh_session *session,
                                          const char *signature);
void vh_step_query_clear(vh_step_query *query);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(vh_step_query, vh_step_query_clear)

VH_NODISCARD vh_status vh_step_query_feed(vh_step_query *query, const char *name,
                                          const vh_tensor *value);
VH_NODISCARD vh_status vh_step_query_fetch(vh_step_query *query, const char *name);
VH_NODISCARD vh_status vh_step_query_target(vh_step_query *query, const char *name);

/** Makes the signature's outputs targets. */
void vh_step_query_run_signature(vh_step_query *query);

/** Adds the signature's defaults, and plans. */
VH_NODISCARD vh_status vh_step_query_plan(vh_step_query *query);

vh_plan_request vh_step_query_request(const vh_step_query *query);

/* session.c */

/** Binds the variables and runs the init ops, if that is still to do. `query` may be NULL. */
VH_NODISCARD vh_status vh_session_ready(vh_session *session, const vh_step_query *query,
                                        bool read_only);

/** Runs a planned query on a ready session. `values` is as in vh_session_run(). */
VH_NODISCARD vh_status vh_step_query_run(const vh_step_query *query, const vh_step *step,
                                         vh_tensor **values);

/* own_value.c: what the model says that its variables are, whatever the store holds. */

/** Reads "VARIABLE=VALUE" into `settings`. */
VH_NODISCARD vh_status vh_add_setting(vh_session *session, const char *text);

/** The model's checkpoint, which the session owns. */
VH_NODISCARD vh_status vh_open_own_checkpoint(vh_session *session, vh_checkpoint **out);

/** The variable's entry there; NULL if its value does not come from there. */
VH_NODISCARD vh_status vh_find_own_entry(vh_session *session, const vh_model_variable *variable,
                                         const vh_checkpoint_entry **out);

/** A vh_supplier, for a session. @retval VH_NOT_FOUND The model gives it no value. */
VH_NODISCARD vh_status vh_own_value(void *session, const vh_model_variable *variable, int part,
                                    vh_tensor **out);

/* bind.c */

/** Fails, and changes nothing, if one of the cells in `needed` would be left with no value. */
VH_NODISCARD vh_status vh_bind(vh_session *session, GHashTable *needed, bool read_only);

/** The number of the model's variables that are in the store. */
VH_NODISCARD vh_status vh_count_stored(vh_session *session, int *out);

/* start.c: init ops and tables. */

/** Plans `request` with the paths of the model's files as its feeds, and runs such a plan. */
VH_NODISCARD vh_status vh_plan_with_assets(vh_runtime *runtime, vh_plan_request request,
                                           vh_plan **out);
VH_NODISCARD vh_status vh_run_with_assets(const vh_model *model, vh_plan *plan, vh_tensor **values);

/** Plans the init ops, and notes the cells that they assign. */
void vh_check_start(vh_session *session, GHashTable *used, GHashTable *assigned);
VH_NODISCARD vh_status vh_start(vh_session *session);
