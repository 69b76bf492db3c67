#include "common/payload.h"

#include <string.h>

static size_t padding_after(size_t size)
{
    return -size % 8;
}

static vh_span *last_frame(const vh_payload *payload)
{
    GArray *frames = payload->message.frames;
    return frames ? &g_array_index(frames, vh_span, frames->len - 1) : NULL;
}

void vh_payload_share(vh_payload *payload, vh_span frame)
{
    /* Each frame costs a short packet or two, so neighbours in one buffer travel as one. */
    vh_span *last = last_frame(payload);
    if (last && last->owner == frame.owner && last->data + last->size == frame.data &&
        padding_after(last->size) == 0 && last->size + frame.size <= VH_JOINED_FRAME_BYTES) {
        last->size += frame.size;
        vh_buffer_free(frame.owner);
    } else {
        vh_message_add_frame(&payload->message, frame);
    }
    payload->bytes += frame.size;
    payload->room = 0;
}

static char *extend_last_frame(vh_payload *payload, size_t size)
{
    vh_span *frame = last_frame(payload);
    size_t padding = padding_after(frame->size);
    char *piece = (char *)memset(frame->data + frame->size, 0, padding) + padding;
    frame->size += padding + size;
    payload->room -= padding + size;
    payload->bytes += size;
    return piece;
}

vh_status vh_payload_reserve(vh_payload *payload, size_t size, char **out)
{
    static char nothing;
    if (size == 0) {
        *out = &nothing;
    } else if (size < VH_OWN_FRAME_BYTES && size + 8 <= payload->room) {
        *out = extend_last_frame(payload, size);
    } else {
        /* Shared frames grow with the payload, so that one small piece stays cheap to keep. */
        size_t room =
            size < VH_OWN_FRAME_BYTES ? MIN(3 * payload->bytes, VH_CHUNK_BYTES - size) : 0;
        vh_span frame;
        VH_TRY(vh_span_new(size + room, &frame));
        frame.size = size;
        vh_payload_share(payload, frame);
        payload->room = room;
        *out = frame.data;
    }
    return VH_OK;
}

vh_status vh_payload_copy(vh_payload *payload, const void *data, size_t size)
{
    char *piece;
    VH_TRY(vh_payload_reserve(payload, size, &piece));
    if (size > 0)
        memcpy(piece, data, size);
    return VH_OK;
}

vh_status vh_payload_take_some(vh_payload_reader *reader, size_t most, vh_span *out)
{
    for (; reader->frame < vh_message_frame_count(reader->message); reader->frame++) {
        const vh_span *frame = vh_message_frame(reader->message, reader->frame);
        if (reader->offset < frame->size) {
            *out = (vh_span){frame->owner, frame->data + reader->offset,
                             MIN(most, frame->size - reader->offset)};
            reader->offset += out->size + padding_after(out->size);
            return VH_OK;
        }
        reader->offset = 0;
    }
    return vh_fail(VH_INVALID_ARGUMENT, "a message holds fewer bytes than its header says");
}

vh_status vh_payload_take(vh_payload_reader *reader, size_t size, vh_span *out)
{
    *out = (vh_span){0};
    if (size > 0)
        VH_TRY(vh_payload_take_some(reader, size, out));
    if (out->size != size)
        return vh_fail(VH_INVALID_ARGUMENT, "a message's frames do not match its header");
    return VH_OK;
}

vh_status vh_payload_take_array(vh_payload_reader *reader, size_t count, size_t item_size,
                                void *out)
{
    vh_span piece;
    VH_REQUIRE(count <= INT32_MAX);
    VH_TRY(vh_payload_take(reader, count * item_size, &piece));
    *(void **)out = piece.data;
    return VH_OK;
}

vh_status vh_payload_take_into(vh_payload_reader *reader, size_t size, void *out)
{
    vh_span piece;
    VH_TRY(vh_payload_take(reader, size, &piece));
    if (size > 0)
        memcpy(out, piece.data, size);
    return VH_OK;
}
