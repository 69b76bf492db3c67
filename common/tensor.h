/* What the libraries know about tensors beyond the public header. */
#pragma once

#include <glib.h>

#include "common/buffer.h"
#include "varhold/tensor.h"

G_DEFINE_AUTOPTR_CLEANUP_FUNC(vh_tensor, vh_tensor_free)

/** Whether no one else can see the elements, so that a kernel may overwrite them. */
bool vh_tensor_is_exclusive(const vh_tensor *tensor);

/** The elements, without a new count. The owner is NULL if the memory is only borrowed. */
vh_span vh_tensor_span(const vh_tensor *tensor);

/** `tensor` itself, or a copy if its memory is only borrowed: safe to hold after a call. */
VH_NODISCARD vh_status vh_tensor_keep(const vh_tensor *tensor, vh_tensor **out);

/**
 * Gives a string tensor its own copy of the bytes that its elements point to. So code may move
 * strings between tensors like any 16-byte element, and call this while the sources still live.
 * Does nothing for other types.
 */
void vh_tensor_own_strings(vh_tensor *tensor);

/** A kind of object that a resource or variant tensor can hold. Its address is its identity. */
typedef struct vh_object_type {
    const char *name;
    void (*destroy)(void *object);
} vh_object_type;

/** A scalar of type VH_RESOURCE or VH_VARIANT that owns `object`. */
vh_tensor *vh_tensor_new_object(vh_dtype dtype, const vh_object_type *type, void *object);

/** The object in `tensor`, or NULL if it holds none of this type. */
void *vh_tensor_object(const vh_tensor *tensor, const vh_object_type *type);
