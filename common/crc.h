#pragma once

#include <stddef.h>
#include <stdint.h>

/** Extends the CRC32C `crc`, which starts as 0, over more bytes. */
uint32_t vh_crc32c(uint32_t crc, const void *data, size_t size);
