/* How an engine reads parts of the stored segments that it does not keep in memory. */
#pragma once

#include "paramserver/storage/commit.h"

typedef struct vh_disk_read {
    uint64_t address;
    size_t size;
    char *out;
} vh_disk_read;

typedef struct vh_disk {
    /**
     * Gives the address of a record of `size` bytes, which holds until the record is deleted. Never
     * called while a commit is under way.
     */
    vh_status (*locate)(void *context, const vh_record_key *key, size_t size, uint64_t *address);

    /** Does the reads, at once if it can. A commit may be under way. */
    vh_status (*read)(void *context, const vh_disk_read *reads, size_t count);
    void *context;
} vh_disk;
