/*
 * Variables: named tensors that live on the servers.
 *
 * A vh_variable is a counted handle that never changes. It describes the variable without a round
 * trip. If the variable is deleted, or replaced by one of another shape or layout, calls through
 * old handles fail with VH_NOT_FOUND. Threads and common failures are as in varhold/client.h.
 *
 * Values must have exactly the variable's element type and shape, else the call fails with
 * VH_INVALID_ARGUMENT and changes nothing. `flags` are enum vh_flags. varhold/pending.h has the
 * pipelined forms of the calls that give a result.
 */
#pragma once

#include "varhold/client.h"
#include "varhold/optimizer.h"
#include "varhold/rule.h"
#include "varhold/tensor.h"

VH_BEGIN_DECLS

/** A name is any UTF-8 text of 1 to this many bytes. */
#define VH_MAX_NAME 4096
#define VH_MAX_PARTITIONS 1024

/** Variables whose names start so hold varhold's own records. They are saved and restored. */
#define VH_HIDDEN_PREFIX ".varhold/"

typedef struct vh_variable vh_variable;

/** How a variable is cut into slices and placed. All zeros: split it only if it is large. */
typedef struct vh_layout {
    int partitions;            /**< That many slices, */
    int axis;                  /**< of nearly equal size along this axis, */
    const vh_box *slices;      /**< or these, which must cover the variable exactly once. */
    const vh_variable *beside; /**< Or the slices and servers of another of the same shape. */
} vh_layout;

/** The fields of TensorFlow's VariableDef. varhold stores them, and gives them no meaning. */
typedef struct vh_variable_def {
    const char *variable_name, *initial_value_name, *initializer_name, *snapshot_name;
    bool is_resource, trainable;
    int32_t synchronization, aggregation;
} vh_variable_def;

typedef struct vh_variable_spec {
    const char *name;
    vh_dtype dtype;
    vh_shape shape;
    vh_layout layout;
    const vh_optimizer *optimizer;     /**< For vh_variable_push(). May be NULL. */
    uint64_t steps;                    /**< The pushes that the optimizer has had. */
    const vh_variable_def *definition; /**< May be NULL. */

    /** Makes it a table, of the shape [0, dim] and with no layout. See varhold/table.h. */
    const struct vh_table_settings *table;
} vh_variable_spec;

/**
 * Creates the variable unless it exists, and gives a handle either way; an existing one keeps its
 * value and layout. `value` is the first value, and NULL means zeros. If `spec->dtype` is 0, type
 * and shape are those of `value`. The caller owns `*out`; `out` may be NULL. With VH_NO_WAIT it
 * must be, since the variable is not yet known to exist.
 *
 * @retval VH_MISMATCH It exists with another type, shape, optimizer or asked-for partitioning.
 */
VH_API VH_NODISCARD vh_status vh_client_create(vh_client *client, const vh_variable_spec *spec,
                                               const vh_tensor *value, unsigned flags,
                                               vh_variable **out);

/** The caller owns `*out`. @retval VH_NOT_FOUND There is no such variable. */
VH_API VH_NODISCARD vh_status vh_client_find(vh_client *client, const char *name,
                                             vh_variable **out);

typedef struct vh_variable_list {
    size_t count;
    vh_variable **items; /**< Sorted by the bytes of their names. */
} vh_variable_list;

/** The variables whose names start with `prefix`. End `*out` with vh_variable_list_clear(). */
VH_API VH_NODISCARD vh_status vh_client_list(vh_client *client, const char *prefix, unsigned flags,
                                             vh_variable_list *out);
VH_API void vh_variable_list_clear(vh_variable_list *list);

VH_API vh_variable *vh_variable_ref(const vh_variable *variable);

/** Drops the handle, not the variable. Accepts NULL. */
VH_API void vh_variable_free(vh_variable *variable);

/* Descriptions. What they point to lives as long as the handle. */

VH_API const char *vh_variable_name(const vh_variable *variable);
VH_API vh_dtype vh_variable_dtype(const vh_variable *variable);
VH_API const vh_shape *vh_variable_shape(const vh_variable *variable);

/** The bytes of its value; for strings, without their contents. */
VH_API size_t vh_variable_bytes(const vh_variable *variable);

/** NULL if it was created without one. */
VH_API const vh_variable_def *vh_variable_definition(const vh_variable *variable);

/** Its slices, of which there is at least one: where each lies, and which shard holds it. */
VH_API int vh_variable_slice_count(const vh_variable *variable);
VH_API vh_box vh_variable_slice_box(const vh_variable *variable, int slice);
VH_API int vh_variable_slice_shard(const vh_variable *variable, int slice);

/** Whether the two have the same slices on the same servers, so that one update can take both. */
VH_API bool vh_variable_is_beside(const vh_variable *a, const vh_variable *b);

VH_API vh_optimizer_kind vh_variable_optimizer_kind(const vh_variable *variable);

/** The names of its optimizer's slots; NULL past the last. */
VH_API const char *vh_variable_slot_name(const vh_variable *variable, int index);

/**
 * A handle to one slot, named "VARIABLE/SLOT", or to one slice, that reads and writes like a
 * variable of its own. The caller owns `*out`.
 */
VH_API VH_NODISCARD vh_status vh_variable_slot(const vh_variable *variable, const char *name,
                                               vh_variable **out);
VH_API VH_NODISCARD vh_status vh_variable_slice(const vh_variable *variable, int slice,
                                                vh_variable **out);

/** What changes while a variable lives. */
typedef struct vh_variable_state {
    uint64_t version; /**< Grows with every write, and is never reused for this name. */
    uint64_t steps;   /**< The pushes so far. */
    vh_optimizer optimizer;
} vh_variable_state;

/** Answers once that state is on disk, so a crash cannot take a version back. */
VH_API VH_NODISCARD vh_status vh_variable_stat(const vh_variable *variable, vh_variable_state *out);

/** The same for many, which are all live or all of one snapshot, in one round trip. */
VH_API VH_NODISCARD vh_status vh_client_stat(vh_client *client, const vh_variable *const *variables,
                                             size_t count, vh_variable_state *states);

/* Reading. */

typedef struct vh_read {
    const vh_variable *variable;
    const vh_box *box; /**< Only this part; NULL for all. */
    const vh_tensor
        *ids; /**< Or these rows: int32 or int64, of any shape, which leads the result's. */

    /** The caller's tensor to fill, or NULL to get a new one, which the caller owns on success. */
    vh_tensor *value;

    /* For tables. */
    const struct vh_bags *bags; /**< Pools the rows. May be NULL. */
    bool read_only;             /**< Neither admits the ids nor keeps them from expiring. */
} vh_read;

/** Reads many variables as they were at one cut across the servers. Takes VH_PER_SERVER,
 * VH_EXACT, and VH_SHARE for the new tensors. */
VH_API VH_NODISCARD vh_status vh_client_read(vh_client *client, vh_read *reads, size_t count,
                                             unsigned flags);

/* The same for one variable. `*value` is as in vh_read. A gather sees one instant on each server.
 */
VH_API VH_NODISCARD vh_status vh_variable_read(const vh_variable *variable, vh_tensor **value);
VH_API VH_NODISCARD vh_status vh_variable_read_box(const vh_variable *variable, const vh_box *box,
                                                   vh_tensor **value);
VH_API VH_NODISCARD vh_status vh_variable_gather(const vh_variable *variable, const vh_tensor *ids,
                                                 vh_tensor **value);

/* Updates: atomic on each server, and applied exactly once. They take VH_NO_WAIT and VH_SHARE. */

typedef struct vh_update {
    vh_rule rule;

    /** Up to the first NULL. They must be of one type, and beside each other. */
    const vh_variable *variables[VH_MAX_UPDATED];

    /** Of the variables' shape or, with `ids`, one row for each id. A scalar stands for them all.
     */
    const vh_tensor *operand;
    const vh_tensor *ids; /**< The rows to change, as in vh_read; NULL for all. */

    const double *scalars;
    size_t scalar_count;
    const vh_instruction *program;
    size_t program_length;

    /** If set, gets the first variable's new value, which must be a scalar. Not with VH_NO_WAIT. */
    vh_tensor **result;

    /** For a VH_PUSH to a table: the operand is the gradient of these bags. May be NULL. */
    const struct vh_bags *bags;
} vh_update;

/** A step of a job, stored with that step's updates. See vh_client_claim_progress(). */
typedef struct vh_progress {
    const char *key;
    uint64_t step;
} vh_progress;

/**
 * Applies `updates` in order, with one request to each server. With `progress`, which may be NULL,
 * a server that already has that step skips them.
 *
 * @retval VH_FENCED  Another client has since claimed the progress key.
 * @retval VH_ABORTED The step before it was refused or left out; claim the key again.
 */
VH_API VH_NODISCARD vh_status vh_client_update(vh_client *client, const vh_update *updates,
                                               size_t count, const vh_progress *progress,
                                               unsigned flags);

/**
 * Makes this client the only one that may advance `key`, and gives the last step that every server
 * has: 0 at first. Go on from the step after it.
 */
VH_API VH_NODISCARD vh_status vh_client_claim_progress(vh_client *client, const char *key,
                                                       uint64_t *step);

VH_API VH_NODISCARD vh_status vh_variable_add(const vh_variable *variable, const vh_tensor *value,
                                              unsigned flags);
VH_API VH_NODISCARD vh_status vh_variable_subtract(const vh_variable *variable,
                                                   const vh_tensor *value, unsigned flags);

/** Adds to a scalar, and gives its new value, which the caller owns. */
VH_API VH_NODISCARD vh_status vh_variable_increment(const vh_variable *variable,
                                                    const vh_tensor *amount, vh_tensor **out);

/** Changes rows. `rule` is VH_ASSIGN, VH_ADD, VH_MIN, VH_MAX or another that takes one variable. */
VH_API VH_NODISCARD vh_status vh_variable_scatter(const vh_variable *variable, vh_rule rule,
                                                  const vh_tensor *ids, const vh_tensor *rows,
                                                  unsigned flags);

/** One step of the variable's optimizer, on all of it or, if `ids` is not NULL, on those rows. */
VH_API VH_NODISCARD vh_status vh_variable_push(const vh_variable *variable, const vh_tensor *ids,
                                               const vh_tensor *gradient, unsigned flags);

/** Changes the learning rate for the pushes that follow, from every client. */
VH_API VH_NODISCARD vh_status vh_variable_set_learning_rate(const vh_variable *variable,
                                                            double rate, unsigned flags);

/*
 * Replacements: atomic across servers, even if the client dies. They take VH_NO_WAIT and VH_SHARE.
 * See varhold/transaction.h for several at once.
 */

VH_API VH_NODISCARD vh_status vh_variable_assign(const vh_variable *variable,
                                                 const vh_tensor *value, unsigned flags);

/**
 * Assigns only if the variable still has `version`, from vh_variable_stat(), and says whether it
 * did. If `assigned` is NULL, as VH_NO_WAIT requires, another version is the refusal VH_ABORTED.
 */
VH_API VH_NODISCARD vh_status vh_variable_compare_and_assign(const vh_variable *variable,
                                                             uint64_t version,
                                                             const vh_tensor *value, unsigned flags,
                                                             bool *assigned);

/** Deletes the variable with its slots. */
VH_API VH_NODISCARD vh_status vh_variable_delete(const vh_variable *variable, unsigned flags);

/**
 * Gives the variable another layout, and keeps its value, slots and optimizer. The caller owns
 * `*out`, the handle to use from now on.
 *
 * @retval VH_ABORTED Someone wrote or moved it meanwhile; find it again and retry.
 */
VH_API VH_NODISCARD vh_status vh_variable_move(const vh_variable *variable, const vh_layout *layout,
                                               vh_variable **out);

VH_END_DECLS
