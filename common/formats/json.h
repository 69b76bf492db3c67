/* Values that several of our JSON formats share. */
#pragma once

#include <glib.h>
#include <jansson.h>

#include "varhold/tensor.h"

G_DEFINE_AUTOPTR_CLEANUP_FUNC(json_t, json_decref)

/** Parses with jansson's `flags`, and refuses repeated keys. @retval VH_CORRUPT It is no JSON. */
VH_NODISCARD vh_status vh_json_parse(const char *text, size_t size, size_t flags, json_t **out);

/** A string. Bytes that are not UTF-8, as in some paths, become U+FFFD. */
json_t *vh_json_from_text(const char *text);

/** A list of sizes. */
json_t *vh_json_from_dims(int rank, const int64_t *dims);
VH_NODISCARD vh_status vh_json_to_shape(const json_t *list, vh_shape *out);

/** Bytes as a string in base64. Decoding gives NULL if it is none. */
json_t *vh_json_from_bytes(const void *data, size_t size);
GBytes *vh_json_to_bytes(const json_t *string);
