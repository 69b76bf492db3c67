#include "common/message.h"

#include <protobuf-c/protobuf-c.h>

void vh_message_set_header(vh_message *message, const void *header)
{
    vh_span_clear(&message->header);
    if (vh_span_new(protobuf_c_message_get_packed_size(header), &message->header) != VH_OK)
        g_error("%s", vh_last_error());
    protobuf_c_message_pack(header, (uint8_t *)message->header.data);
}

void vh_message_add_frame(vh_message *message, vh_span frame)
{
    if (!message->frames) {
        message->frames = g_array_new(FALSE, FALSE, sizeof(vh_span));
        g_array_set_clear_func(message->frames, (GDestroyNotify)vh_span_clear);
    }
    g_array_append_val(message->frames, frame);
}

size_t vh_message_frame_count(const vh_message *message)
{
    return message->frames ? message->frames->len : 0;
}

const vh_span *vh_message_frame(const vh_message *message, size_t index)
{
    return &g_array_index(message->frames, vh_span, index);
}

size_t vh_message_bytes(const vh_message *message)
{
    size_t bytes = message->header.size;
    for (size_t i = 0; i < vh_message_frame_count(message); i++)
        bytes += vh_message_frame(message, i)->size;
    return bytes;
}

vh_message vh_message_share(const vh_message *message)
{
    vh_message copy = {vh_span_share(&message->header, 0, message->header.size)};
    for (size_t i = 0; i < vh_message_frame_count(message); i++) {
        const vh_span *frame = vh_message_frame(message, i);
        vh_message_add_frame(&copy, vh_span_share(frame, 0, frame->size));
    }
    return copy;
}

void vh_message_clear(vh_message *message)
{
    vh_span_clear(&message->header);
    g_clear_pointer(&message->frames, g_array_unref);
}
