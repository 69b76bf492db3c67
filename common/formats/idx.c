/* IDX, the format of MNIST: two zeros, a type, a rank, the sizes and the items, all big-endian. */
#include <string.h>

#include "common/formats/array.h"

#define LEAD_BYTES 4

static const vh_dtype dtype_of_code[] = {
    [0x08] = VH_UINT8, [0x09] = VH_INT8,    [0x0b] = VH_INT16,
    [0x0c] = VH_INT32, [0x0d] = VH_FLOAT32, [0x0e] = VH_FLOAT64,
};

bool vh_idx_matches(const vh_span *bytes)
{
    const uint8_t *lead = (const uint8_t *)bytes->data;
    return bytes->size >= LEAD_BYTES && lead[0] == 0 && lead[1] == 0 &&
           lead[2] < G_N_ELEMENTS(dtype_of_code) && dtype_of_code[lead[2]];
}

vh_status vh_idx_read(const vh_span *bytes, const vh_wish *, vh_array *out)
{
    if (!vh_idx_matches(bytes))
        return vh_fail(VH_CORRUPT, "truncated, or no IDX file at all");
    const uint8_t *lead = (const uint8_t *)bytes->data;
    size_t rank = lead[3], header_size = LEAD_BYTES + rank * sizeof(uint32_t);
    if (bytes->size < header_size)
        return vh_fail(VH_CORRUPT, "the IDX header is truncated");
    int64_t dims[UINT8_MAX];
    for (size_t i = 0; i < rank; i++) {
        uint32_t dim = 0;
        memcpy(&dim, lead + LEAD_BYTES + i * sizeof dim, sizeof dim);
        dims[i] = GUINT32_FROM_BE(dim);
    }
    out->dtype = dtype_of_code[lead[2]];
    VH_TRY(vh_shape_set(&out->shape, rank, dims));
    vh_item_layout layout = {out->shape, vh_dtype_size(out->dtype), vh_dtype_size(out->dtype)};
    return vh_items_arrange(&layout, bytes, header_size, &out->data);
}

vh_status vh_idx_write(const vh_tensor *tensor, FILE *file)
{
    vh_dtype dtype = vh_tensor_dtype(tensor);
    const vh_shape *shape = vh_tensor_shape(tensor);
    uint8_t lead[LEAD_BYTES] = {0, 0, 0, shape->rank};
    while (dtype_of_code[lead[2]] != dtype) {
        if (++lead[2] == G_N_ELEMENTS(dtype_of_code))
            return vh_fail(VH_UNSUPPORTED, "IDX cannot hold %s", vh_dtype_name(dtype));
    }
    fwrite(lead, 1, sizeof lead, file);
    for (int i = 0; i < shape->rank; i++) {
        if (shape->dims[i] > UINT32_MAX)
            return vh_fail(VH_UNSUPPORTED, "IDX cannot hold a dimension of 2^32 or more");
        uint32_t dim = GUINT32_TO_BE(shape->dims[i]);
        fwrite(&dim, sizeof dim, 1, file);
    }
    char block[16 << 10];
    for (size_t done = 0; done < vh_tensor_bytes(tensor); done += sizeof block) {
        size_t size = MIN(sizeof block, vh_tensor_bytes(tensor) - done);
        memcpy(block, (char *)vh_tensor_data(tensor) + done, size);
        vh_swap_bytes(block, size, vh_dtype_size(dtype));
        fwrite(block, 1, size, file);
    }
    return VH_OK;
}
