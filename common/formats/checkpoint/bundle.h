/* What the reader and the writer of TensorFlow's bundles share. */
#pragma once

#include <glib.h>

#include "proto/tf_bundle.pb-c.h"
#include "varhold/tensor.h"

#define VH_BUNDLE_VERSION 1

/** The key of one slice's entry. It starts with a NUL, as no tensor's name does. */
GString *vh_bundle_slice_key(const char *name, const Vh__Tf__Slice *slice);

/** Extends a checksum over the size of a string, as a bundle counts it. */
uint32_t vh_bundle_crc_size(uint32_t crc, uint64_t size);
