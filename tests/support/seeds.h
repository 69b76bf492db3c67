/* Which seeds a property test runs, and which one failed. */
#pragma once

#include <stdint.h>

/** How many seeds to run: `usual`, unless VARHOLD_TEST_SEEDS says otherwise. */
uint32_t seed_count(uint32_t usual);

/** 0, unless VARHOLD_TEST_FIRST_SEED says otherwise. */
uint32_t first_seed(void);

/** From now on a failed assertion, or a crash, ends the program and says how to replay `seed`. */
void note_seed(uint32_t seed);

#define FOR_EACH_SEED(seed, usual)                                        \
    for (uint32_t seed = first_seed(), end_ = (seed) + seed_count(usual); \
         (seed) < end_ && (note_seed(seed), 1); (seed)++)
