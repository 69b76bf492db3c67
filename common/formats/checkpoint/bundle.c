#include "common/formats/checkpoint/bundle.h"

#include "common/crc.h"

/* An order-preserving code: as many leading 1 bits as it has bytes, flipped if it is negative. */
static void append_signed(GString *key, int64_t value)
{
    uint64_t magnitude = value < 0 ? ~value : value;
    int size = magnitude ? (int)g_bit_storage(magnitude) / 7 + 1 : 1;
    unsigned __int128 marks = (((unsigned __int128)1 << size) - 1) << (7 * size);
    unsigned __int128 code = (unsigned __int128)(__int128)value ^ marks;
    while (size-- > 0)
        g_string_append_c(key, (char)(code >> (8 * size)));
}

GString *vh_bundle_slice_key(const char *name, const Vh__Tf__Slice *slice)
{
    GString *key = g_string_new_len("", 1);
    for (; *name; name++) {
        g_string_append_c(key, *name);
        if (*name == '\xff')
            g_string_append_c(key, 0);
    }
    g_string_append_len(key, "\0\1", 2);
    if (slice->n_extent > 0)
        g_string_append_c(key, 1);
    g_string_append_c(key, (char)slice->n_extent);
    for (size_t i = 0; i < slice->n_extent; i++) {
        const Vh__Tf__SliceExtent *extent = slice->extent[i];
        append_signed(key, extent->start);
        append_signed(key, extent->has_length_case ? extent->length : -1);
    }
    return key;
}

uint32_t vh_bundle_crc_size(uint32_t crc, uint64_t size)
{
    return vh_crc32c(crc, &size, size <= UINT32_MAX ? sizeof(uint32_t) : sizeof size);
}
