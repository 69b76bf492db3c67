/*
 * Philox 4x32-10 (Salmon and others, 2011), the generator behind TensorFlow's random ops. Any block
 * of its stream can be computed apart from the others.
 */
#pragma once

#include "worker/kernels/math/frame.h"

#define VH_PHILOX_WORDS 4

typedef struct vh_philox {
    uint64_t key, low, high; /**< The last two are the counter. */
} vh_philox;

/** Writes `count` blocks of four words, from block number `first` on. */
void vh_philox_blocks(vh_philox stream, uint64_t first, int64_t count, uint32_t *out);

/** A number in [0, 1) from two words. */
static inline double vh_unit_double(const uint32_t *words)
{
    return (double)((uint64_t)(words[0] & 0xfffff) << 32 | words[1]) * 0x1p-52;
}

/** The `create` of a stateful random op: it keeps `seed` and `seed2` as two int64_t. */
vh_status vh_keep_seeds(const vh_node *node, void **state);

/** The stream of a stateful op. It depends on its state's two seeds and on vh_call_seed(). */
vh_philox vh_philox_of_step(const vh_math *m);

/** The stream of a stateless op, from an input with two integers. */
VH_NODISCARD vh_status vh_philox_of_seed(const vh_tensor *seed, vh_philox *out);

#define VH_SEEDS "seed:int=0, seed2:int=0, "
