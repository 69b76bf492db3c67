/* Reads a shard's records from its data file, and checks them one by one and as a set. */
#pragma once

#include "paramserver/storage/commit.h"

/** Takes one whole record. `data` is borrowed and unaligned. */
typedef vh_status vh_record_reader(void *context, const vh_record_key *key, const char *data,
                                   size_t size);

typedef enum vh_loss {
    VH_LOSS_NONE,    /**< Only LMDB's bookkeeping is wrong. */
    VH_LOSS_HERE,    /**< Records are missing between the last one read and the next. */
    VH_LOSS_UNKNOWN, /**< Any record may be missing or out of date. */
} vh_loss;

typedef struct vh_damage {
    const char *what;
    vh_loss loss;
    const vh_record_key *key; /**< If it is one record: its key, which may be wrong. Else NULL. */
    const void *value;        /**< And what lies there, for vh_damage_fits(). May be NULL. */
} vh_damage;

/** Whether the damaged record would be whole with this key. */
bool vh_damage_fits(const vh_damage *damage, const vh_record_key *key);

typedef struct vh_scanner {
    vh_record_reader *read; /**< NULL checks only what LMDB needs to open the file. */

    /** The scan goes on if this gives VH_OK. Without it, any damage ends it with VH_CORRUPT. */
    vh_status (*damaged)(void *context, const vh_damage *damage);
    void *context;

    /** Neither read nor check the segments of tables, which are checked as they are used. */
    bool skims_rows;
} vh_scanner;

/** Goes through the shard in `dir` in key order. `digest`, the checksums' sum, may be NULL. */
VH_NODISCARD vh_status vh_scan(const char *dir, const vh_scanner *scanner, uint64_t *digest);
