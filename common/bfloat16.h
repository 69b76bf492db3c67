/* Runs of float32 as bfloat16, and back. */
#pragma once

#include "common/payload.h"

/** To the nearest, as vh_bfloat16_from_float(). */
void vh_bfloat16_narrow(size_t count, const float *from, uint16_t *to);
void vh_bfloat16_widen(size_t count, const uint16_t *from, float *to);

/** Adds the float32 frames of `wide` to `payload`, as one piece of half their size. */
VH_NODISCARD vh_status vh_payload_add_narrowed(vh_payload *payload, const vh_message *wide);

/** Turns the frames with these numbers, which must rise, from bfloat16 into float32. */
VH_NODISCARD vh_status vh_message_widen(vh_message *message, const uint32_t *frames, size_t count);
