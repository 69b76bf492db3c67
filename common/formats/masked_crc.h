#pragma once

#include "common/crc.h"

/** TensorFlow's files store a CRC32C rotated and offset, as they may hold data that holds CRCs. */
static inline uint32_t vh_crc_mask(uint32_t crc)
{
    return ((crc >> 15) | (crc << 17)) + 0xa282ead8U;
}

static inline uint32_t vh_crc_unmask(uint32_t masked)
{
    masked -= 0xa282ead8U;
    return (masked >> 17) | (masked << 15);
}
