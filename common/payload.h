/*
 * The tensor bytes of a message, as a sequence of pieces.
 *
 * Large pieces are sent as they lie, and neither side copies them. Small ones are packed into
 * frames, each aligned to 8 bytes. An operand travels as pieces of VH_CHUNK_BYTES, which are also
 * the units in which a server keeps and stores values.
 */
#pragma once

#include "common/message.h"

/** With a buffer's header it is 256 KiB, and with LMDB's and our checksum it fits 64 pages. */
#define VH_CHUNK_BYTES ((size_t)262080)

/** From this size on, a piece is not packed with others. A frame costs as much as such a copy. */
#define VH_OWN_FRAME_BYTES ((size_t)64 << 10)

/** Pieces that follow each other in one buffer share a frame of up to this size. */
#define VH_JOINED_FRAME_BYTES (8 * VH_CHUNK_BYTES)

typedef struct vh_payload {
    vh_message message;
    size_t bytes;
    size_t room; /**< What the last frame can still grow by. */
} vh_payload;

/** Adds a piece for the caller to fill. */
VH_NODISCARD vh_status vh_payload_reserve(vh_payload *payload, size_t size, char **out);

/** Adds a piece with a copy of `data`. */
VH_NODISCARD vh_status vh_payload_copy(vh_payload *payload, const void *data, size_t size);

/** Adds a frame, and takes over its count. A reader sees adjacent frames as adjacent bytes. */
void vh_payload_share(vh_payload *payload, vh_span frame);

typedef struct vh_payload_reader {
    const vh_message *message;
    size_t frame, offset;
} vh_payload_reader;

/** Borrows the next bytes, up to `most` or the end of their frame. */
VH_NODISCARD vh_status vh_payload_take_some(vh_payload_reader *reader, size_t most, vh_span *out);

/** Borrows the next piece, which must have exactly this size. */
VH_NODISCARD vh_status vh_payload_take(vh_payload_reader *reader, size_t size, vh_span *out);

/** Likewise, for `count` items, up to INT32_MAX. `out` points to a pointer to the first. */
VH_NODISCARD vh_status vh_payload_take_array(vh_payload_reader *reader, size_t count,
                                             size_t item_size, void *out);

/** Copies the next piece. */
VH_NODISCARD vh_status vh_payload_take_into(vh_payload_reader *reader, size_t size, void *out);
