/*
 * A checkpoint being written. A format plans the order of the parts, writes their pieces into the
 * staging folder as it is handed them, and leaves the rest to vh_writer_publish().
 */
#pragma once

#include "common/formats/checkpoint/paths.h"
#include "common/formats/output.h"
#include "common/tensor.h"
#include "varhold/checkpoint.h"

/** The staged file that makes the checkpoint exist. Data files go by their numbers. */
#define VH_STAGED_MAIN "main"

/** A tensor, or one slice of it, that lies in one run of a file. */
typedef struct vh_planned_part {
    const vh_checkpoint_item *item;
    vh_dtype dtype;
    const vh_shape *shape; /**< The whole tensor's. */
    const vh_box *slice;   /**< NULL for all of it. */

    /* Where it went. */
    size_t shard;
    uint64_t offset, size;
    uint32_t crc;
} vh_planned_part;

typedef struct vh_writer vh_writer;

typedef struct vh_writer_format {
    /** Refuses what the format cannot hold, and may reorder or slice the parts. */
    vh_status (*plan)(vh_writer *writer);

    /** Stages the data files, and sets `shard_count`; or stages the main file, if that is all. */
    vh_status (*write)(vh_writer *writer);

    /** The main file's bytes, were the data files named as `count` of them. NULL if it has none. */
    GString *(*index)(const vh_writer *writer, size_t count);
} vh_writer_format;

struct vh_writer {
    const char *path;
    const vh_writer_format *format;
    const char *manifest;        /**< ASCII. May be NULL. */
    const char *foreign_header;  /**< See vh_checkpoint. May be NULL. */
    bool prefers_foreign_header; /**< To the manifest, which only says how values were sliced. */
    uint64_t shard_bytes;
    GArray *parts; /**< vh_planned_part; at first one for each item. */
    vh_staging *staging;
    size_t shard_count;

    /** Gives the next piece of the parts, in their order. The caller owns it. */
    vh_status (*next_piece)(void *source, vh_tensor **out);
    void *source;
};

extern const vh_writer_format vh_bundle_writer, vh_safetensors_writer,
    vh_sharded_safetensors_writer, vh_npz_writer;

static inline vh_planned_part *vh_writer_part(const vh_writer *writer, size_t index)
{
    return &g_array_index(writer->parts, vh_planned_part, index);
}

const vh_shape *vh_planned_shape(const vh_planned_part *part);

/** Starts the next data file. */
VH_NODISCARD vh_status vh_writer_start_shard(vh_writer *writer, FILE **out);

/** Appends all the pieces of a part of numbers, and sets its size and checksum. */
VH_NODISCARD vh_status vh_writer_copy_part(vh_writer *writer, vh_planned_part *part);

/** Puts the staged files in the place of the old ones, so that a crash leaves either whole. */
VH_NODISCARD vh_status vh_writer_publish(vh_writer *writer);

/** Deletes a checkpoint's data files, but for those named as one of `kept_count`. */
void vh_checkpoint_remove_shards(const char *path, size_t kept_count);
