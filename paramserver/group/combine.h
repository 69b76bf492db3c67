/* Combining the workers' versions of one update. */
#pragma once

#include "common/wire.h"
#include "paramserver/value.h"

/** One worker's version. */
typedef struct vh_term {
    const vh_wire_op *op;
    const int64_t *ids;
    vh_value *operand; /**< Its bytes, or NULL. */
} vh_term;

/** In rank order. There is at least one. */
typedef struct vh_terms {
    vh_term *items;
    size_t count;
} vh_terms;

/** The changes of a write, as a client would send them. */
typedef struct vh_combined {
    vh_arena *arena;
    vh_wire_op **ops;
    size_t n_ops;
    vh_payload payload;
} vh_combined;

/** Adds to `out` what the terms come to in a round of that many workers. */
VH_NODISCARD vh_status vh_combine(const vh_terms *terms, vh_dtype dtype, size_t workers,
                                  vh_combined *out);
