#include "common/bfloat16.h"

#include <math.h>
#include <string.h>

/* The loops spell the conversions out, so that they vectorise. */

void vh_bfloat16_narrow(size_t count, const float *from, uint16_t *to)
{
    for (size_t i = 0; i < count; i++) {
        uint32_t bits;
        memcpy(&bits, &from[i], sizeof bits);
        to[i] = (isnan(from[i]) ? bits | 0x400000 : bits + 0x7fff + ((bits >> 16) & 1)) >> 16;
    }
}

void vh_bfloat16_widen(size_t count, const uint16_t *from, float *to)
{
    for (size_t i = 0; i < count; i++) {
        uint32_t bits = (uint32_t)from[i] << 16;
        memcpy(&to[i], &bits, sizeof bits);
    }
}

vh_status vh_payload_add_narrowed(vh_payload *payload, const vh_message *wide)
{
    for (size_t i = 0; i < vh_message_frame_count(wide); i++)
        VH_REQUIRE(vh_message_frame(wide, i)->size % sizeof(float) == 0);
    char *next;
    VH_TRY(vh_payload_reserve(payload, vh_message_bytes(wide) / 2, &next));
    for (size_t i = 0; i < vh_message_frame_count(wide); i++) {
        const vh_span *frame = vh_message_frame(wide, i);
        vh_bfloat16_narrow(frame->size / sizeof(float), (const void *)frame->data, (void *)next);
        next += frame->size / 2;
    }
    return VH_OK;
}

vh_status vh_message_widen(vh_message *message, const uint32_t *frames, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        VH_REQUIRE(frames[i] < vh_message_frame_count(message) &&
                   (i == 0 || frames[i] > frames[i - 1]));
        vh_span *frame = &g_array_index(message->frames, vh_span, frames[i]), wide;
        VH_REQUIRE(frame->size % sizeof(uint16_t) == 0);
        VH_TRY(vh_span_new(2 * frame->size, &wide));
        vh_bfloat16_widen(frame->size / sizeof(uint16_t), (const void *)frame->data,
                          (void *)wide.data);
        vh_span_clear(frame);
        *frame = wide;
    }
    return VH_OK;
}
