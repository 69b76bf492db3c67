/* Packing and parsing of protobuf messages, within limits that protobuf-c lacks. */
#pragma once

#include <glib.h>
#include <protobuf-c/protobuf-c.h>

#include "varhold/status.h"

/** Memory that is freed all at once: a parsed message, or one being built. */
typedef struct vh_arena vh_arena;

vh_arena *vh_arena_new(void);
void vh_arena_free(vh_arena *arena);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(vh_arena, vh_arena_free)

/** Zeroed memory, and a copy. For sizes that the program chose: they abort without memory. */
void *vh_arena_alloc(vh_arena *arena, size_t size);
void *vh_arena_copy(vh_arena *arena, const void *data, size_t size);
char *vh_arena_strdup(vh_arena *arena, const char *text);

/** A message with its defaults. */
void *vh_proto_new(vh_arena *arena, const ProtobufCMessageDescriptor *type);

/**
 * Parses a message into `arena`. `out` points to a pointer to the message's struct.
 *
 * @retval VH_CORRUPT The bytes are truncated or are no such message.
 * @retval VH_LIMIT   It nests too deeply, or expands too much.
 */
VH_NODISCARD vh_status vh_proto_parse(vh_arena *arena, const ProtobufCMessageDescriptor *type,
                                      const void *data, size_t size, void *out);

/** Packs any message into `arena`. */
ProtobufCBinaryData vh_proto_pack(vh_arena *arena, const void *message);

/** A deep copy, in `arena`, of a message that was built or parsed without error. */
void *vh_proto_copy(vh_arena *arena, const void *message);
