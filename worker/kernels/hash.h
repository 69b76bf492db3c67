/* Hashes of bytes and numbers. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/** FarmHash's Fingerprint64, which is TensorFlow's fingerprint. The library names it in C++. */
uint64_t vh_fingerprint(const char *data, size_t size) __asm__("_ZN4util13Fingerprint64EPKcm");

/** SipHash-2-4. */
uint64_t vh_keyed_hash(const int64_t key[2], const char *data, size_t size);

#define VH_MURMUR_FACTOR 0xc6a4a7935bd1e995U

static inline uint64_t vh_murmur_fold(uint64_t x)
{
    return x ^ (x >> 47);
}

/** Joins two fingerprints into one, as TensorFlow does for crossed features. */
static inline uint64_t vh_fingerprint_join(uint64_t first, uint64_t second)
{
    uint64_t mixed = vh_murmur_fold(second * VH_MURMUR_FACTOR) * VH_MURMUR_FACTOR;
    uint64_t joined = (first ^ VH_MURMUR_FACTOR ^ mixed) * VH_MURMUR_FACTOR;
    return vh_murmur_fold(vh_murmur_fold(joined) * VH_MURMUR_FACTOR);
}
