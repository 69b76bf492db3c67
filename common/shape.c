#include "varhold/tensor.h"

#include <glib.h>
#include <inttypes.h>
#include <stdckdint.h>
#include <stdio.h>
#include <string.h>

#define MAX_ELEMENTS ((int64_t)1 << 56)

vh_status vh_shape_set(vh_shape *out, size_t rank, const int64_t *dims)
{
    VH_REQUIRE(out && (dims || rank == 0));
    if (rank > VH_MAX_RANK)
        return vh_fail(VH_LIMIT, "rank %zu is past the limit of %d", rank, VH_MAX_RANK);
    /* Empty dimensions count as one, so that no product of dimensions can overflow later. */
    int64_t count = 1;
    for (size_t i = 0; i < rank; i++) {
        if (dims[i] < 0)
            return vh_fail(VH_INVALID_ARGUMENT, "dimension %zu is %" PRId64, i, dims[i]);
        if (ckd_mul(&count, count, MAX(dims[i], 1)) || count > MAX_ELEMENTS)
            return vh_fail(VH_LIMIT, "the shape has more than 2^56 elements");
        out->dims[i] = dims[i];
    }
    out->rank = (int)rank;
    return VH_OK;
}

int64_t vh_shape_count(const vh_shape *shape)
{
    int64_t count = 1;
    for (int i = 0; i < shape->rank; i++)
        count *= shape->dims[i];
    return count;
}

bool vh_shape_equal(const vh_shape *a, const vh_shape *b)
{
    return a->rank == b->rank && memcmp(a->dims, b->dims, a->rank * sizeof *a->dims) == 0;
}

vh_shape_text vh_shape_format(const vh_shape *shape)
{
    vh_shape_text result = {"["};
    size_t used = 1;
    int i = 0;
    for (; i < shape->rank && used + 28 < sizeof result.text; i++)
        used += sprintf(result.text + used, "%s%" PRId64, i ? "," : "", shape->dims[i]);
    g_strlcat(result.text, i < shape->rank ? ",...]" : "]", sizeof result.text);
    return result;
}
