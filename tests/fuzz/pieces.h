/*
 * A fuzzer's input is a row of pieces, each a marker, a kind, a number and bytes. With no lengths
 * to keep right, a mutation spoils only the piece that it hits.
 */
#pragma once

#include "common/message.h"
#include "common/proto.h"

/** The inputs in tests/fuzz/found hold these numbers, so add to the end. */
typedef enum piece_kind {
    PIECE_BYTES,
    PIECE_SEALED, /**< In a file, its masked CRC32C follows it. */
    PIECE_KEY,    /**< Of the record or row that follows. */
    PIECE_CHOICE, /**< Its number tells the target what to do. */

    /* Protobuf messages. */
    PIECE_REQUEST,
    PIECE_REPLY,
    PIECE_ROOT,
    PIECE_LEASE,
    PIECE_TRANSACTION,
    PIECE_PART,
    PIECE_ENTRY,
    PIECE_PARCEL,
    PIECE_WIRING,
    PIECE_META_GRAPH,
    PIECE_BUNDLE_HEADER,
    PIECE_BUNDLE_ENTRY,
    PIECE_KIND_COUNT
} piece_kind;

typedef struct piece {
    piece_kind kind;
    uint8_t number;
    const uint8_t *data;
    size_t size;
} piece;

typedef struct piece_reader {
    const uint8_t *next, *end;
} piece_reader;

bool pieces_next(piece_reader *reader, piece *out);

/** The number of the next piece, modulo `count`. */
size_t pieces_choose(piece_reader *reader, size_t count);

/** Takes a piece of `kind` as the header and those before it as frames. Gives that piece too. */
bool pieces_next_message(piece_reader *reader, piece_kind kind, piece *last, vh_message *out);

/** Writes the pieces up to the next choice, which it also takes, as one file. */
void pieces_write_file(piece_reader *reader, const char *path);

/** NULL unless the kind is a protobuf message. */
const ProtobufCMessageDescriptor *piece_type(piece_kind kind);

/** A copy that the sanitizer guards at both ends. */
vh_span piece_span(const piece *from);

/** Adds an empty input to `seeds`, which owns it. */
GByteArray *seed_new(GPtrArray *seeds);

void seed_add(GByteArray *seed, piece added);
void seed_add_choice(GByteArray *seed, size_t number);
void seed_add_proto(GByteArray *seed, const void *message);
void seed_add_message(GByteArray *seed, piece_kind kind, size_t number, const vh_message *message);

/** The reverse of pieces_write_file(): what has a checksum after it becomes a sealed piece. */
void seed_add_file(GByteArray *seed, const char *path);
