/* A message: a protobuf header, then tensor bytes in frames that are sent without copying. */
#pragma once

#include <glib.h>
#include <stdint.h>

#include "common/buffer.h"

typedef struct vh_message {
    vh_span header;
    GArray *frames; /**< Of vh_span, none empty. NULL if there are none. */
} vh_message;

/** Packs a protobuf message as the header. */
void vh_message_set_header(vh_message *message, const void *header);

/** Takes over the count that `frame` holds. */
void vh_message_add_frame(vh_message *message, vh_span frame);

size_t vh_message_frame_count(const vh_message *message);
const vh_span *vh_message_frame(const vh_message *message, size_t index);
size_t vh_message_bytes(const vh_message *message);

/** Another message over the same bytes. */
vh_message vh_message_share(const vh_message *message);
void vh_message_clear(vh_message *message);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(vh_message, vh_message_clear)
