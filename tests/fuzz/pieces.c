#include "tests/fuzz/pieces.h"

#include <stdio.h>

#include "common/formats/masked_crc.h"
#include "proto/remote.pb-c.h"
#include "proto/stored.pb-c.h"
#include "proto/tf_bundle.pb-c.h"
#include "proto/tf_model.pb-c.h"
#include "tests/support/files.h"

static const uint8_t marker[] = {0xf5, 'V', 'H'};

const ProtobufCMessageDescriptor *piece_type(piece_kind kind)
{
    static const ProtobufCMessageDescriptor *const types[PIECE_KIND_COUNT] = {
        [PIECE_REQUEST] = &vh__wire__request__descriptor,
        [PIECE_REPLY] = &vh__wire__reply__descriptor,
        [PIECE_ROOT] = &vh__stored__root__descriptor,
        [PIECE_LEASE] = &vh__stored__lease__descriptor,
        [PIECE_TRANSACTION] = &vh__stored__transaction__descriptor,
        [PIECE_PART] = &vh__stored__part__descriptor,
        [PIECE_ENTRY] = &vh__wire__entry__descriptor,
        [PIECE_PARCEL] = &vh__remote__parcel__descriptor,
        [PIECE_WIRING] = &vh__remote__part__descriptor,
        [PIECE_META_GRAPH] = &vh__tf__meta_graph_def__descriptor,
        [PIECE_BUNDLE_HEADER] = &vh__tf__bundle_header__descriptor,
        [PIECE_BUNDLE_ENTRY] = &vh__tf__bundle_entry__descriptor,
    };
    return types[kind];
}

static const uint8_t *find_marker(const uint8_t *from, const uint8_t *end)
{
    const uint8_t *found = from < end ? memmem(from, end - from, marker, sizeof marker) : NULL;
    return found ? found : end;
}

bool pieces_next(piece_reader *reader, piece *out)
{
    const uint8_t *start = find_marker(reader->next, reader->end);
    if ((size_t)(reader->end - start) < sizeof marker + 2)
        return false;
    const uint8_t *tag = start + sizeof marker, *data = tag + 2;
    reader->next = find_marker(data, reader->end);
    *out = (piece){tag[0] < PIECE_KIND_COUNT ? tag[0] : PIECE_BYTES, tag[1], data,
                   reader->next - data};
    return true;
}

size_t pieces_choose(piece_reader *reader, size_t count)
{
    piece choice;
    return pieces_next(reader, &choice) ? choice.number % count : 0;
}

vh_span piece_span(const piece *from)
{
    vh_span span;
    assert_ok(vh_span_new(from->size, &span));
    memcpy(span.data, from->data, from->size);
    return span;
}

bool pieces_next_message(piece_reader *reader, piece_kind kind, piece *last, vh_message *out)
{
    *out = (vh_message){0};
    while (pieces_next(reader, last)) {
        if (last->kind == kind || last->kind == PIECE_CHOICE) {
            out->header = piece_span(last);
            return true;
        }
        if (last->size > 0)
            vh_message_add_frame(out, piece_span(last));
    }
    vh_message_clear(out);
    return false;
}

void pieces_write_file(piece_reader *reader, const char *path)
{
    remove(path); /* A file that is emptied in place is written to disk when it is closed. */
    FILE *file = fopen(path, "we");
    assert_non_null(file);
    for (piece next; pieces_next(reader, &next) && next.kind != PIECE_CHOICE;) {
        uint32_t seal = vh_crc_mask(vh_crc32c(0, next.data, next.size));
        fwrite(next.data, 1, next.size, file);
        fwrite(&seal, sizeof seal, next.kind == PIECE_SEALED, file);
    }
    assert_int_equal(fclose(file), 0);
}

GByteArray *seed_new(GPtrArray *seeds)
{
    g_ptr_array_add(seeds, g_byte_array_new());
    return seeds->pdata[seeds->len - 1];
}

void seed_add(GByteArray *seed, piece added)
{
    g_byte_array_append(seed, marker, sizeof marker);
    g_byte_array_append(seed, (uint8_t[]){added.kind, added.number}, 2);
    if (added.size > 0)
        g_byte_array_append(seed, added.data, added.size);
}

void seed_add_choice(GByteArray *seed, size_t number)
{
    seed_add(seed, (piece){PIECE_CHOICE, number});
}

void seed_add_proto(GByteArray *seed, const void *message)
{
    piece_kind kind = PIECE_KIND_COUNT - 1;
    while (kind > PIECE_BYTES &&
           piece_type(kind) != ((const ProtobufCMessage *)message)->descriptor)
        kind--;
    g_autoptr(vh_arena) arena = vh_arena_new();
    ProtobufCBinaryData packed = vh_proto_pack(arena, message);
    seed_add(seed, (piece){kind, 0, packed.data, packed.len});
}

void seed_add_message(GByteArray *seed, piece_kind kind, size_t number, const vh_message *message)
{
    for (size_t i = 0; i < vh_message_frame_count(message); i++) {
        const vh_span *frame = vh_message_frame(message, i);
        seed_add(seed, (piece){PIECE_BYTES, 0, (uint8_t *)frame->data, frame->size});
    }
    seed_add(seed, (piece){kind, number, (uint8_t *)message->header.data, message->header.size});
}

void seed_add_file(GByteArray *seed, const char *path)
{
    size_t size, start = 0;
    g_autofree uint8_t *data = (uint8_t *)contents_of(path, &size);
    for (size_t end = 0; end + sizeof(uint32_t) <= size; end++) {
        uint32_t seal = vh_crc_mask(vh_crc32c(0, data + start, end - start));
        if (memcmp(data + end, &seal, sizeof seal) == 0) {
            seed_add(seed, (piece){PIECE_SEALED, 0, data + start, end - start});
            start = end + sizeof seal;
            end = start - 1;
        }
    }
    seed_add(seed, (piece){PIECE_BYTES, 0, data + start, size - start});
    seed_add_choice(seed, 0);
}
