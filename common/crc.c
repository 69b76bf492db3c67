#include "common/crc.h"

#include <glib.h>
#include <isa-l/crc.h>

uint32_t vh_crc32c(uint32_t crc, const void *data, size_t size)
{
    unsigned char *next = (unsigned char *)data;
    crc = ~crc;
    while (size > 0) {
        int piece = (int)MIN(size, 1 << 30); /* ISA-L takes an int. */
        crc = crc32_iscsi(next, piece, crc);
        next += piece;
        size -= piece;
    }
    return ~crc;
}
