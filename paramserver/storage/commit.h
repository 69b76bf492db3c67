/* A commit: the records to put and delete, all or none. The engine makes them; a disk stores them.
 */
#pragma once

#include <glib.h>
#include <stdint.h>

#include "common/buffer.h"

/** The first byte of a key. Records load in this order. docs/formats.md has the rest. */
typedef enum vh_table {
    VH_TABLE_DIGEST,
    VH_TABLE_ROOT,
    VH_TABLE_LEASE,
    VH_TABLE_TRANSACTION,
    VH_TABLE_PART,
    VH_TABLE_ENTRY,
    VH_TABLE_ROSTER,
    VH_TABLE_ROWS,
    VH_TABLE_ROW_PIECE,
    VH_TABLE_SEGMENT = 12,
} vh_table;

#define VH_KEY_FIELDS 4

/** A table and up to four numbers, which are stored big-endian so that they sort. */
typedef struct vh_record_key {
    vh_table table;
    int length;
    uint64_t fields[VH_KEY_FIELDS];
} vh_record_key;

#define VH_RECORD_KEY(table, ...) \
    ((vh_record_key){(table), sizeof((uint64_t[]){__VA_ARGS__}) / sizeof(uint64_t), {__VA_ARGS__}})

/** Orders keys as their stored bytes sort. */
int vh_record_key_compare(const vh_record_key *a, const vh_record_key *b);

typedef struct vh_record {
    vh_record_key key;
    vh_span value;
} vh_record;

/** The keys from `first` up to, and not including, `end`. */
typedef struct vh_key_range {
    vh_record_key first, end;
} vh_key_range;

typedef struct vh_commit {
    uint64_t serial;

    /**
     * Records whose keys end in `serial` or hold it. A disk may store them ahead, in transactions
     * of bounded size, since loading ignores those that are newer than the root.
     */
    GArray *bulk;

    GArray *deletions; /**< Of vh_key_range. Then come these, */
    GArray *records;   /**< and these, the root among them. */

    bool reads_back; /**< The engine lacks the memory for its tables, so caches should keep this. */
} vh_commit;

vh_commit *vh_commit_new(uint64_t serial);
void vh_commit_free(vh_commit *commit);

void vh_commit_put(vh_commit *commit, vh_record_key key, const void *protobuf_message);

/** Takes over the count on `value`. */
void vh_commit_put_bulk(vh_commit *commit, vh_record_key key, vh_span value);

void vh_commit_delete_range(vh_commit *commit, vh_record_key first, vh_record_key end);

/** Deletes `key` and every key that extends it. */
void vh_commit_delete(vh_commit *commit, vh_record_key key);
