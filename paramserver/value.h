/*
 * A part's contents at one moment. Snapshots share whole values, and values, replies and commits
 * share chunks; whoever writes something shared copies it first. For the engine's thread only.
 */
#pragma once

#include "common/payload.h"
#include "varhold/optimizer.h"
#include "varhold/tensor.h"

typedef struct vh_chunk {
    vh_buffer *owner;
    char *data;     /**< NULL stands for zeros. */
    bool exclusive; /**< Known to be unshared, which spares row updates a cache miss. */
} vh_chunk;

typedef struct vh_value {
    int owners;
    vh_dtype dtype;
    size_t bytes, chunk_count;
    uint64_t version, steps;
    vh_optimizer optimizer;
    vh_shape shape;
    vh_chunk chunks[];
} vh_value;

/** A value of zeros, which takes no memory for them. It may have up to `most` bytes. */
VH_NODISCARD vh_status vh_value_new(vh_dtype dtype, size_t rank, const int64_t *dims, size_t most,
                                    vh_value **out);

/** A vector of bytes over the next pieces of a payload. */
VH_NODISCARD vh_status vh_value_take(vh_payload_reader *reader, size_t bytes, vh_value **out);

/** A vector of bytes over the caller's memory, which must outlive it and is only read. */
VH_NODISCARD vh_status vh_value_borrow(char *data, size_t bytes, vh_value **out);

/** Another value over the same chunks. */
vh_value *vh_value_clone(vh_value *value);

vh_value *vh_value_ref(vh_value *value);
void vh_value_free(vh_value *value);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(vh_value, vh_value_free)

/** The bytes from `offset` to the end of their chunk, or `most` if that is fewer. */
static inline size_t vh_value_run(const vh_value *value, size_t offset, size_t most)
{
    return MIN(MIN(most, value->bytes - offset), VH_CHUNK_BYTES - offset % VH_CHUNK_BYTES);
}

/** The byte at `offset`, and those after it in its chunk. */
const char *vh_value_at(const vh_value *value, size_t offset);

/** A count on `size` bytes from `offset`, all in one chunk. */
vh_span vh_value_share(vh_value *value, size_t offset, size_t size);

void vh_value_copy_out(const vh_value *value, size_t offset, size_t size, char *out);

/** A row in one piece: where it lies, unless it crosses into the next chunk. */
static inline const char *vh_value_row(const vh_value *value, size_t row, size_t row_bytes,
                                       char *scratch)
{
    if (vh_value_run(value, row * row_bytes, row_bytes) == row_bytes)
        return vh_value_at(value, row * row_bytes);
    vh_value_copy_out(value, row * row_bytes, row_bytes, scratch);
    return scratch;
}

/** Like vh_value_at(), for writing. With `overwrites`, the chunk's contents need not survive. */
VH_NODISCARD vh_status vh_value_open(vh_value *value, size_t offset, bool overwrites, char **out);

/** Makes `span` the chunk at `offset`, and takes over its count. */
void vh_value_set_chunk(vh_value *value, size_t offset, vh_span span);

/** The bytes in one row. Fails if the value has no rows, or if an id names none of them. */
VH_NODISCARD vh_status vh_value_check_rows(const vh_value *value, const int64_t *ids, size_t count,
                                           size_t *row_bytes);

/** Row loops take this many rows at a time, and prefetch the next as many. */
#define VH_PREFETCH_ROWS 32

/** Starts to load VH_PREFETCH_ROWS rows from `ids[first]` on, as far as there are any. */
void vh_value_prefetch(const vh_value *value, const int64_t *ids, size_t count, size_t first,
                       size_t row_bytes);
