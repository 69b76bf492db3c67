/*
 * Tables: embeddings keyed by any int64, spread over all the servers, with no size fixed in
 * advance.
 *
 * A table is a variable of the shape [0, dim] for which vh_variable_table() is not NULL. Create it
 * with `vh_variable_spec.table` set, by vh_client_create() or vh_transaction_create(). These calls
 * then take it as they take any variable:
 *
 *   - vh_client_find(), vh_variable_stat(), vh_variable_delete(), vh_transaction_delete();
 *   - vh_client_list() and vh_client_snapshot(), with VH_WITH_TABLES, and vh_client_publish();
 *   - vh_client_read() and vh_variable_gather(), with ids;
 *   - vh_client_update(), vh_variable_push() and vh_variable_scatter(), with ids and a rule up to
 *     VH_PUSH, and vh_variable_set_learning_rate().
 *
 * A gather counts as a sight of its ids, unless it or the key is read-only, or it is from a
 * snapshot: it admits them, and keeps them from expiring. It never waits for the disk. An id with
 * no row reads as its first value, or as zeros if `admit_after` is above 1. Such a table also drops
 * pushes to ids that it has not admitted; every other update makes the rows that it names.
 */
#pragma once

#include "varhold/transaction.h"

VH_BEGIN_DECLS

#define VH_MAX_TABLE_DIM 65536

typedef enum vh_initializer {
    VH_NORMAL,  /**< With the mean `center` and the standard deviation `scale`. */
    VH_UNIFORM, /**< From `center - scale` to `center + scale`. */
} vh_initializer;

/** Start from vh_table_defaults(). */
typedef struct vh_table_settings {
    /** A row's first value depends only on these four and its id. A `scale` of 0 is a constant. */
    int64_t seed;
    vh_initializer initializer;
    double center, scale;

    /** An id gets its row when gathers have named it this often, repeats included. */
    int64_t admit_after;

    /** A row goes when it is unused for more than this many pushes, or seconds. 0 is never. */
    int64_t expire_after_steps;
    double expire_after_seconds;

    /** A server that passes its share of this drops its least recently used rows. 0 is no cap. */
    int64_t max_rows;
} vh_table_settings;

/** Seed 0, normal around 0 with a deviation of 0.01, admission at first sight, and no expiry. */
VH_API vh_table_settings vh_table_defaults(void);

/** @retval VH_INVALID_ARGUMENT One is out of range, or both kinds of age are set. */
VH_API VH_NODISCARD vh_status vh_table_settings_check(const vh_table_settings *settings);

/** @retval VH_MISMATCH They differ; the message names the first setting and both values. */
VH_API VH_NODISCARD vh_status vh_table_settings_compare(const vh_table_settings *stored,
                                                        const vh_table_settings *wanted);

/**
 * One JSON object with the fields' names, such as {"seed":0,"initializer":"normal",...}. The caller
 * free()s the text. In reading, what is left out takes its default, and the result is checked.
 */
VH_API char *vh_table_settings_to_json(const vh_table_settings *settings);
VH_API VH_NODISCARD vh_status vh_table_settings_from_json(const char *json, vh_table_settings *out);

/** NULL unless the variable is a table. The settings live as long as the handle. */
VH_API const vh_table_settings *vh_variable_table(const vh_variable *variable);

typedef enum vh_pooling {
    VH_POOL_SUM,
    VH_POOL_MEAN,
} vh_pooling;

/**
 * Groups a vector of ids as PyTorch's EmbeddingBag does. With it, the value of a vh_read and the
 * operand of a VH_PUSH have the shape [bags, dim]. An empty bag reads as zeros.
 */
typedef struct vh_bags {
    const vh_tensor *offsets; /**< Where each bag starts: int32 or int64, rising from 0. */
    const vh_tensor *weights; /**< NULL, or a factor for each id, of the table's type. */
    vh_pooling pooling;       /**< The mean divides by the number of ids in the bag. */
} vh_bags;

/** Deletes rows, and forgets how often their ids were seen. Takes VH_NO_WAIT. */
VH_API VH_NODISCARD vh_status vh_table_remove(const vh_variable *table, const vh_tensor *ids,
                                              unsigned flags);

typedef struct vh_table_size {
    uint64_t rows;
    uint64_t candidates; /**< Ids that were seen, but not yet often enough. */
} vh_table_size;

/** At one instant on each server or, for a snapshot's handle, at its cut. */
VH_API VH_NODISCARD vh_status vh_table_count(const vh_variable *table, vh_table_size *out);

/** Some of a table, in no order. Each tensor has one row or element for each id, or is NULL. */
typedef struct vh_table_page {
    vh_tensor *ids;                 /**< int64. */
    vh_tensor *values;              /**< [ids, dim]. NULL in a page of candidates. */
    vh_tensor *slots[VH_MAX_SLOTS]; /**< In the order of vh_variable_slot_name(). */
    vh_tensor *sights;              /**< uint32. Only in a page of candidates. */
    vh_tensor *ages;                /**< uint32, in units of the table's own; if rows can expire. */
} vh_table_page;

/** Frees the tensors. */
VH_API void vh_table_page_clear(vh_table_page *page);

/** What a scan gives besides the ids. With neither values nor slots, it reads no row from disk. */
enum vh_page_fields {
    VH_PAGE_VALUES = 1, /**< Of candidates: their sights. */
    VH_PAGE_SLOTS = 2 | 4 | 8,
    VH_PAGE_AGES = 16,
    VH_PAGE_CANDIDATES = 32, /**< Go through those, and not the rows. */

    VH_SCAN_VALUES = VH_PAGE_VALUES,
    VH_SCAN_ROWS = VH_PAGE_VALUES | VH_PAGE_SLOTS | VH_PAGE_AGES,
    VH_SCAN_CANDIDATES = VH_PAGE_CANDIDATES | VH_PAGE_VALUES | VH_PAGE_AGES,
};
#define VH_PAGE_SLOT(index) (2U << (index))

typedef struct vh_table_scan vh_table_scan;

/**
 * Starts to go through a table as it is now, at one cut, or through a snapshot's handle as it was.
 * Scans of one snapshot give the ids in the same order. The caller ends `*out` with
 * vh_table_scan_free(), and uses it from one thread at a time.
 */
VH_API VH_NODISCARD vh_status vh_table_scan_open(const vh_variable *table, unsigned fields,
                                                 vh_table_scan **out);

/** What the scan goes through. */
VH_API vh_table_size vh_table_scan_size(const vh_table_scan *scan);

/**
 * Gives the next page, of a few MiB and never empty, which the caller clears. At the end,
 * `out->ids` is NULL.
 *
 * @retval VH_ABORTED A server restarted; open the scan again.
 */
VH_API VH_NODISCARD vh_status vh_table_scan_next(vh_table_scan *scan, vh_table_page *out);

/** Accepts NULL. */
VH_API void vh_table_scan_free(vh_table_scan *scan);

/**
 * Adds a page, of any size, to a table that this transaction has created. Slots that are NULL start
 * fresh, and with NULL `ages` the rows count as just used. Of repeated ids the last wins.
 */
VH_API VH_NODISCARD vh_status vh_transaction_write_page(vh_transaction *transaction,
                                                        const vh_variable *table,
                                                        const vh_table_page *page);

VH_END_DECLS
