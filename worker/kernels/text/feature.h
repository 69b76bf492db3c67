/* Reading serialized tf.train.Example messages in place, with no copy of what is not asked for. */
#pragma once

#include "worker/kernels/text/strings.h"

/** Called for each entry of an Example's map, in order. Of two with one name, the last counts. */
typedef void vh_feature_fn(void *context, vh_string name, vh_string feature);

VH_NODISCARD vh_status vh_example_walk(vh_string example, vh_feature_fn *visit, void *context);

/**
 * Counts the values of a Feature, and writes them unless `out` is NULL. Strings point into it.
 * `*count` is -1 if it holds no list at all. Fails if it holds a list of another type.
 */
VH_NODISCARD vh_status vh_feature_read(vh_string feature, vh_dtype dtype, void *out,
                                       int64_t *count);
