/* Files as spans of bytes, which may be larger than memory. */
#pragma once

#include <glib.h>
#include <stdint.h>

#include "common/buffer.h"

/** Fails with errno's text, as VH_NOT_FOUND, VH_NO_MEMORY or VH_IO: "cannot ACTION 'PATH': WHY". */
VH_NODISCARD vh_status vh_fail_errno(const char *action, const char *path);

/** Opens a regular file for reading. */
VH_NODISCARD vh_status vh_input_open(const char *path, int *fd, uint64_t *size);

/** Reads exactly `size` bytes. @retval VH_CORRUPT The file ends before that. */
VH_NODISCARD vh_status vh_input_read(int fd, const char *path, uint64_t offset, void *data,
                                     size_t size);

/** All of a file or pipe, read-only. A large file is mapped. */
VH_NODISCARD vh_status vh_input_load(const char *path, vh_span *out);

/** Replaces `bytes`, if they are gzipped, with what they hold. */
VH_NODISCARD vh_status vh_input_gunzip(vh_span *bytes);

/** Drops a byte-order mark, and converts UTF-16 that has one to UTF-8. */
VH_NODISCARD vh_status vh_input_decode_text(vh_span *bytes);

/** Whether `path` ends in `ending`, in any letter case. */
bool vh_path_ends_in(const char *path, const char *ending);

/** Collects bytes: in memory at first, then in a nameless file. Start it as {0}. */
typedef struct vh_spool {
    GByteArray *recent;
    bool spilled;
    int fd;
    uint64_t size;
} vh_spool;

VH_NODISCARD vh_status vh_spool_append(vh_spool *spool, const void *data, size_t size);

/** Gives all the bytes, read-only, and clears the spool. */
VH_NODISCARD vh_status vh_spool_finish(vh_spool *spool, vh_span *out);
void vh_spool_clear(vh_spool *spool);

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(vh_spool, vh_spool_clear)
