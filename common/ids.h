/* Hashing of tables' ids. What is stored depends on these, so they never change. */
#pragma once

#include <stdint.h>

/** One to one, and every bit of the result depends on every bit of `x`. */
static inline uint64_t vh_mix(uint64_t x)
{
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9U;
    x = (x ^ x >> 27) * 0x94d049bb133111ebU;
    return x ^ x >> 31;
}

/** The shard that holds `id`. It takes the low half of the hash, and indexes take the high. */
static inline uint32_t vh_id_shard(int64_t id, int shard_count)
{
    return (uint32_t)((vh_mix(id) & UINT32_MAX) * shard_count >> 32);
}
