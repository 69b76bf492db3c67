/*
 * Checkpoints: TensorFlow bundles, safetensors and .npz. docs/checkpoints.md describes them.
 *
 * The path gives the format: "X.safetensors", "X.safetensors.index.json" (sharded), "X.npz", and
 * else a bundle's prefix. For reading it may also be any file of a bundle, its .meta file, a
 * `checkpoint` state file, or a folder that holds one of those or a SavedModel.
 *
 * Arguments are borrowed for the call, and NULL options mean defaults. In options, zeros mean
 * defaults; set `size` to their `sizeof`. Memory stays bounded, except that a tensor of strings is
 * held whole.
 */
#pragma once

#include "varhold/transaction.h"

VH_BEGIN_DECLS

/** The key under which object-based bundles describe their objects, in a string scalar. */
#define VH_OBJECT_GRAPH_KEY "_CHECKPOINTABLE_OBJECT_GRAPH"

/** Follows a long job, on the caller's thread. If it gives false, the job ends as VH_CANCELLED. */
typedef struct vh_meter {
    bool (*report)(void *context, uint64_t bytes_done, uint64_t bytes_total);
    void *context;
} vh_meter;

/* Reading, with no server. Use a checkpoint from one thread at a time. */

typedef struct vh_checkpoint vh_checkpoint;

/** One tensor. It belongs to its checkpoint. */
typedef struct vh_checkpoint_entry {
    const char *name;
    const char *alias; /**< The variable's own name, if an object graph gives one; else NULL. */
    vh_dtype dtype;    /**< May be one that cannot be read, such as VH_VARIANT. */
    vh_shape shape;
    uint64_t bytes;     /**< In the file. */
    uint32_t checksum;  /**< Of those, as stored, over all slices; 0 if the file has none. */
    size_t slice_count; /**< 0 unless it was saved from a partitioned variable. */
    const vh_box *slices;
} vh_checkpoint_entry;

/**
 * Reads the list of tensors. The caller owns `*out` (NULL on failure) and ends it with
 * vh_checkpoint_free().
 *
 * @retval VH_NOT_FOUND   `path` leads to no checkpoint.
 * @retval VH_CORRUPT     Its index is damaged, or a file of it is missing or truncated.
 * @retval VH_UNSUPPORTED It is of a format that is too old or too new.
 */
VH_API VH_NODISCARD vh_status vh_checkpoint_open(const char *path, vh_checkpoint **out);

/** Accepts NULL. */
VH_API void vh_checkpoint_free(vh_checkpoint *checkpoint);

/** The prefix or file that the path led to, and "tensorflow", "safetensors" or "npz". */
VH_API const char *vh_checkpoint_path(const vh_checkpoint *checkpoint);
VH_API const char *vh_checkpoint_format(const vh_checkpoint *checkpoint);

/** Entries are sorted by the bytes of their names. Both give NULL if there is no such entry. */
VH_API size_t vh_checkpoint_count(const vh_checkpoint *checkpoint);
VH_API const vh_checkpoint_entry *vh_checkpoint_at(const vh_checkpoint *checkpoint, size_t index);
VH_API const vh_checkpoint_entry *vh_checkpoint_find(const vh_checkpoint *checkpoint,
                                                     const char *name);

/** What varhold keeps beside the tensors, as a JSON object; NULL in other tools' checkpoints. */
VH_API const char *vh_checkpoint_manifest(const vh_checkpoint *checkpoint);

/**
 * Reads a tensor, or with a `box` only that part, however it was sliced. The caller owns `*out`.
 * Every stored slice that the box touches is read through, to check it.
 *
 * @retval VH_CORRUPT A checksum differs.
 */
VH_API VH_NODISCARD vh_status vh_checkpoint_read(vh_checkpoint *checkpoint, const char *name,
                                                 const vh_box *box, vh_tensor **out);

/** Takes one piece, whose first element is at `start`. It may keep a count on it, unchanged. */
typedef vh_status (*vh_piece_visitor)(void *context, const int64_t *start, const vh_tensor *piece);

/**
 * Hands over a tensor in pieces of a few MiB that cover it once; strings come in one piece. The
 * arguments suit vh_transaction_write(). Damage may show only at the end, so make nothing final
 * before this returns VH_OK. A failure of `visit` ends it.
 */
VH_API VH_NODISCARD vh_status vh_checkpoint_stream(vh_checkpoint *checkpoint, const char *name,
                                                   vh_piece_visitor visit, void *context);

/** Reads everything, and checks every checksum that there is. `meter` may be NULL. */
VH_API VH_NODISCARD vh_status vh_checkpoint_verify(vh_checkpoint *checkpoint,
                                                   const vh_meter *meter);

/** How the tensors of one name differ in two checkpoints. */
typedef struct vh_difference {
    int64_t count;  /**< Elements whose bits differ. */
    double largest; /**< The largest absolute difference between numbers; NaN if one of two is. */
} vh_difference;

/**
 * If either is saved in slices, it holds the tensor of `a` whole. Columns of saved tables are both
 * held, and compared in the order of their ids.
 *
 * @retval VH_MISMATCH Their types or shapes differ.
 */
VH_API VH_NODISCARD vh_status vh_checkpoint_compare(vh_checkpoint *a, vh_checkpoint *b,
                                                    const char *name, vh_difference *out);

/* Writing. A checkpoint appears whole, and synced, or not at all; until then the old one stays. */

/** One tensor to write: `value`, or else that of `variable`. */
typedef struct vh_checkpoint_item {
    const char *name;
    const vh_tensor *value;
    const vh_variable *variable; /**< Read in pieces, so take it from a snapshot. */
    size_t slice_count;          /**< If above 1, a bundle stores it in these slices. */
    const vh_box *slices;
    const char *column; /**< For a table, which must be from a snapshot: "ids", "values", a slot. */
} vh_checkpoint_item;

typedef struct vh_write_options {
    size_t size;

    /**
     * Start another data file before a tensor or slice that would take one past this size. By
     * default a bundle has one, and sharded safetensors have 5 GB each.
     */
    uint64_t shard_bytes;

    /** Leave the `checkpoint` state file beside a bundle alone, as a SavedModel wants. */
    bool no_state_file;

    vh_meter meter;
} vh_write_options;

/**
 * Writes exactly these tensors, making folders as needed. The variables must be of `client`, which
 * may be NULL if there are none.
 *
 * @retval VH_UNSUPPORTED The format cannot hold one of them.
 * @retval VH_BUSY        Another process is writing to `path`.
 */
VH_API VH_NODISCARD vh_status vh_checkpoint_write(const char *path, vh_client *client,
                                                  const vh_checkpoint_item *items, size_t count,
                                                  const vh_write_options *options);

/**
 * Writes the tensors "ids" and "values" of a table as it is at one cut, in any of the formats.
 * `meter` and `rows`, which gets their number, may be NULL.
 */
VH_API VH_NODISCARD vh_status vh_table_export(const vh_variable *table, const char *path,
                                              const vh_meter *meter, uint64_t *rows);

/**
 * The reverse: adds those rows, with fresh slots, to a table that `transaction` has created. The
 * ids may be int32 too. After a failure, only free the transaction.
 */
VH_API VH_NODISCARD vh_status vh_transaction_import_rows(vh_transaction *transaction,
                                                         const vh_variable *table,
                                                         vh_checkpoint *checkpoint,
                                                         const vh_meter *meter);

/*
 * Saving and restoring a store.
 *
 * A variable goes with its slots, optimizer, steps, definition and slices. A table counts as a
 * variable, and also goes with its settings, ages and candidates. Progress and hidden
 * variables go along unless `patterns` picks a subset. For scopes and renaming, a progress key, and
 * what follows VH_HIDDEN_PREFIX, count as names: so start both with the scope.
 */

/** What a save or a restore did. End it with vh_checkpoint_report_clear(). */
typedef struct vh_checkpoint_report {
    char *path;       /**< The prefix or file. */
    size_t variables; /**< Not counting slots and hidden ones. */
    uint64_t bytes;

    /* After a restore: sorted names, as in the store, ended by NULL. */
    char **missing; /**< In the store, within the scope and patterns, but not in the checkpoint. */
    char **extra;   /**< In the checkpoint, but not in the store before. */
} vh_checkpoint_report;

VH_API void vh_checkpoint_report_clear(vh_checkpoint_report *report);

typedef struct vh_save_options {
    size_t size;
    const char *scope;           /**< Only the variables "SCOPE/KEY", each under its KEY. */
    const char *const *patterns; /**< Only keys that match one, as in a shell. Ended by NULL. */
    uint64_t shard_bytes;        /**< As in vh_write_options. */
    vh_meter meter;
} vh_save_options;

/**
 * Saves one cut of the store while others go on writing. `report` may be NULL. It fails like
 * vh_checkpoint_write(), and:
 *
 * @retval VH_NOT_FOUND The scope or a pattern matches nothing.
 * @retval VH_ABORTED   A server restarted meanwhile; retry.
 */
VH_API VH_NODISCARD vh_status vh_client_save(vh_client *client, const char *path,
                                             const vh_save_options *options,
                                             vh_checkpoint_report *report);

typedef struct vh_rename {
    const char *from, *to; /**< Prefixes. */
} vh_rename;

typedef struct vh_restore_options {
    size_t size;
    const char *const *patterns; /**< Only keys that match one, as in a shell. Ended by NULL. */
    const vh_rename *renames;    /**< Then the first of these that fits a key changes it, */
    size_t rename_count;
    const char *scope; /**< and then KEY becomes the variable "SCOPE/KEY". */

    /**
     * Cut every variable that has the rows into this many slices. By default one that exists keeps
     * its slices, and a new one gets those that it was saved with.
     */
    int partitions;

    bool replace; /**< Replace variables that have another type or shape, which is else an error. */
    bool strict;  /**< Any missing or extra variable is an error. */
    bool dry_run; /**< Check everything and report, but change nothing. */
    vh_meter meter;
} vh_restore_options;

/**
 * Puts a checkpoint's tensors into the store, on any number of servers: all of them or, on any
 * failure, none. Other variables stay. `report` may be NULL. It fails like vh_checkpoint_open()
 * and vh_checkpoint_read(), and:
 *
 * @retval VH_NOT_FOUND A pattern or a rename matches nothing.
 * @retval VH_MISMATCH  See `replace` and `strict`.
 */
VH_API VH_NODISCARD vh_status vh_client_restore(vh_client *client, const char *path,
                                                const vh_restore_options *options,
                                                vh_checkpoint_report *report);

/*
 * A numbered series. For the path "run/model" its members are "run/model-100" and so on, for
 * "run/model.npz" they are "run/model-100.npz", and for a folder, "run/", they are "run/ckpt-100".
 */

/** Saves member `number`, then deletes all but the `keep` highest up to it; 0 keeps all. */
VH_API VH_NODISCARD vh_status vh_client_save_numbered(vh_client *client, const char *path,
                                                      uint64_t number, size_t keep,
                                                      const vh_save_options *options,
                                                      vh_checkpoint_report *report);

/**
 * Finds the highest member that passes vh_checkpoint_verify(). The caller free()s `*out`.
 *
 * @retval VH_NOT_FOUND The series has no members.
 * @retval VH_CORRUPT   It has some, but none is whole.
 */
VH_API VH_NODISCARD vh_status vh_checkpoint_newest(const char *path, char **out, uint64_t *number);

VH_END_DECLS
