/* Protobuf's base-128 integers, for formats that are read without a schema. */
#pragma once

#include <stdint.h>

/** Reads one and steps over it. False if it runs past `end` or past ten bytes. */
static inline bool vh_read_varint(const uint8_t **next, const uint8_t *end, uint64_t *out)
{
    *out = 0;
    for (int shift = 0; shift < 64 && *next < end; shift += 7) {
        uint8_t byte = *(*next)++;
        *out |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return true;
    }
    return false;
}
