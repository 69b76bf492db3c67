/*
 * Reads an LMDB file without trusting it.
 *
 * LMDB follows whatever its pages say, so damage there ends in a signal, or in old records that
 * look whole. This reader checks every number before it uses it, and goes on past damage. LMDB gets
 * only files in which it found none.
 */
#pragma once

#include <lmdb.h>
#include <sys/types.h>

#include "varhold/status.h"

/** A failure of either function ends the walk. Arguments are borrowed, and unaligned. */
typedef struct vh_page_visitor {
    /**
     * Takes the records in the tree's order. `value` is NULL if it cannot be read. A `stray` one
     * has a key or pages that the rest of the file does not leave to it.
     */
    vh_status (*record)(void *context, const MDB_val *key, const MDB_val *value, bool stray);

    /** With `hides`, records may be missing between the last one given and the next. */
    vh_status (*fault)(void *context, const char *what, bool hides);
    void *context;

    /** If this gives true, only the first 8 bytes of a large value are read. May be NULL. */
    bool (*skims)(const MDB_val *key);
} vh_page_visitor;

/** A missing or empty file has no records. With no `record` function, it checks only the header. */
VH_NODISCARD vh_status vh_pages_walk(const char *path, const vh_page_visitor *visitor);

/** The header that LMDB's next transaction will overwrite. */
typedef struct vh_old_header {
    off_t offset;
    char bytes[152];
} vh_old_header;

/** Gives false, with errno set, if it cannot be read. */
bool vh_pages_keep_header(MDB_env *env, vh_old_header *out);

/**
 * After a failed commit. If LMDB could not write the header, it leaves one that is half old and
 * half new, which would be taken for damage.
 */
void vh_pages_restore_header(MDB_env *env, const vh_old_header *old);
