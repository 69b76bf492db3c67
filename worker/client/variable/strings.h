/* Servers keep a slice of strings as bytes: each string's length as a uint64, then the contents. */
#pragma once

#include "varhold/tensor.h"

/** Makes a uint8 vector. */
VH_NODISCARD vh_status vh_strings_encode(const vh_tensor *strings, vh_tensor **out);

VH_NODISCARD vh_status vh_strings_decode(const vh_tensor *bytes, const vh_shape *shape,
                                         vh_tensor **out);
