/*
 * A segment: rows packed in the order in which they were written, with the same bytes in memory and
 * on disk. It starts with the list of its ids and stamps, which has a checksum, and each row has
 * one too. So an index can be built without the rows, and a row read without the rest.
 */
#pragma once

#include <glib.h>
#include <stdint.h>

#include "common/buffer.h"

/** Where things lie in the segments of one kind of row. */
typedef struct vh_geometry {
    size_t row_bytes, stride; /**< Without and with the checksum. */
    size_t list_bytes, bytes;
    uint32_t capacity;
    uint64_t family; /**< Their keys start with it, which tells whose they are. */
} vh_geometry;

vh_geometry vh_geometry_for(uint64_t family, size_t row_bytes, size_t element_size);

typedef struct vh_segment {
    vh_span memory;  /**< Empty while the segment is only on disk. */
    uint32_t count;  /**< Its rows so far. */
    uint32_t frozen; /**< Those before this never change, since a commit or a copy has them. */
    uint32_t stored; /**< Those before this are sealed, and in a commit. */
    vh_geometry geometry;
    uint64_t number;
    uint64_t address; /**< 0 until all of it is on disk. */
    int owners;
    bool damaged; /**< Not worth reading whole again. */
    GQueue *queue;
    GList link;
} vh_segment;

/* These take the segment's bytes, or as many of them as hold what they point to. */

static inline int64_t *vh_segment_ids(char *bytes)
{
    return (int64_t *)(void *)(bytes + sizeof(uint64_t));
}

static inline uint32_t *vh_segment_stamps(const vh_geometry *geometry, char *bytes)
{
    return (uint32_t *)(vh_segment_ids(bytes) + geometry->capacity);
}

static inline size_t vh_segment_row_offset(const vh_geometry *geometry, uint32_t row)
{
    return geometry->list_bytes + row * geometry->stride;
}

/** Gives the segment memory, with nothing in it. */
VH_NODISCARD vh_status vh_segment_allocate(vh_segment *segment);

/** Writes the checksums of the rows that are not stored, and of the list if it is complete. */
void vh_segment_seal(vh_segment *segment);

/* These fail with VH_CORRUPT. */
VH_NODISCARD vh_status vh_segment_check_list(const vh_segment *segment, const char *bytes);
VH_NODISCARD vh_status vh_segment_check_row(const vh_segment *segment, uint32_t row,
                                            const char *row_bytes);

/** Packs the rows that are not stored, for a segment that must be committed before it is full. */
VH_NODISCARD vh_status vh_segment_cut_piece(const vh_segment *segment, vh_span *out);

/** Adds the rows of such a piece, which must start at the row `first`. */
VH_NODISCARD vh_status vh_segment_add_piece(vh_segment *segment, uint64_t first, const char *piece,
                                            size_t size);
