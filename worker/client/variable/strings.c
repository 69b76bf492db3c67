#include "worker/client/variable/strings.h"

#include <string.h>

#include "common/tensor.h"

vh_status vh_strings_encode(const vh_tensor *strings, vh_tensor **out)
{
    const vh_string *items = vh_tensor_data(strings);
    int64_t count = vh_tensor_count(strings), bytes = count * (int64_t)sizeof(uint64_t);
    for (int64_t i = 0; i < count; i++)
        bytes += (int64_t)items[i].size;
    VH_TRY(vh_tensor_new(VH_UINT8, VH_SHAPE(bytes), out));
    uint64_t *lengths = vh_tensor_data(*out);
    char *next = (char *)(lengths + count);
    for (int64_t i = 0; i < count; i++) {
        lengths[i] = items[i].size;
        if (items[i].size > 0)
            next = mempcpy(next, items[i].data, items[i].size);
    }
    return VH_OK;
}

vh_status vh_strings_decode(const vh_tensor *bytes, const vh_shape *shape, vh_tensor **out)
{
    size_t count = vh_shape_count(shape), used = count * sizeof(uint64_t),
           size = vh_tensor_bytes(bytes);
    const uint64_t *lengths = vh_tensor_data(bytes);
    g_autoptr(vh_tensor) strings = NULL;
    VH_TRY(vh_tensor_new(VH_STRING, shape, &strings));
    size_t i = 0;
    for (; i < count && used <= size && lengths[i] <= size - used; used += lengths[i++])
        VH_TRY(vh_tensor_set_string(strings, (int64_t)i, (char *)lengths + used, lengths[i]));
    if (i < count || used != size)
        return vh_fail(VH_CORRUPT, "stored strings do not match their lengths");
    *out = g_steal_pointer(&strings);
    return VH_OK;
}
