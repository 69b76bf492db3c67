/* Counted blocks of memory, shared without copying by tensors, messages and stored values. */
#pragma once

#include <glib.h>
#include <stddef.h>

#include "varhold/status.h"

typedef struct vh_buffer vh_buffer;

/** Uninitialised and aligned to 64 bytes. Unlike GLib, it reports a lack of memory. */
VH_NODISCARD vh_status vh_buffer_new(size_t size, vh_buffer **out);

/** Counts someone else's memory. `release(context)` runs on the thread that frees it last. */
vh_buffer *vh_buffer_wrap(void *data, void (*release)(void *), void *context);

vh_buffer *vh_buffer_ref(vh_buffer *buffer);
void vh_buffer_free(vh_buffer *buffer);
void *vh_buffer_data(const vh_buffer *buffer);

/** Whether a caller with `counts` on it may write: there are no more, and the memory is ours. */
bool vh_buffer_is_exclusive(const vh_buffer *buffer, size_t counts);

/** Freed blocks are kept for reuse. When memory is tight, this lets go of all but that much. */
void vh_buffers_give_back(size_t kept_bytes);

/** Bytes inside a buffer, with a count on it. */
typedef struct vh_span {
    vh_buffer *owner;
    char *data;
    size_t size;
} vh_span;

/** A span over a new buffer. */
VH_NODISCARD vh_status vh_span_new(size_t size, vh_span *out);

/** Another owner of part of `span`. */
vh_span vh_span_share(const vh_span *span, size_t offset, size_t size);
void vh_span_clear(vh_span *span);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(vh_span, vh_span_clear)
