/* TensorFlow's own variables in a model, before the parts of partitioned ones are joined. */
#pragma once

#include "worker/graph/model.h"

typedef struct vh_found_part {
    vh_model_part part; /**< Its `name` is the one it asks for, which others may ask for too. */
    GPtrArray *nodes;   /**< All that stand for it. */
    vh_dtype dtype;
    vh_shape shape;
    const char *key;       /**< In the checkpoint. May be NULL. */
    const char *full_name; /**< If it is a slice: `part.box` then lies in `full_shape`. */
    vh_shape full_shape;
} vh_found_part;

/** Gives the vh_found_parts in the order of their nodes. The caller unrefs the array. */
VH_NODISCARD vh_status vh_model_find_parts(vh_model *model, GPtrArray **out);
