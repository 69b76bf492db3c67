/* Tensors and shapes as graphs spell them. */
#include "common/varint.h"
#include "worker/kernels/array/move.h"
#include "worker/kernels/node.h"

vh_status vh_pattern_from_proto(const Vh__Tf__Shape *proto, vh_shape *out)
{
    *out = (vh_shape){proto && proto->unknown_rank ? -1 : 0};
    if (!proto || proto->unknown_rank)
        return VH_OK;
    VH_CHECK(proto->n_dim <= VH_MAX_RANK, "rank %zu is past the limit of %d", proto->n_dim,
             VH_MAX_RANK);
    for (; (size_t)out->rank < proto->n_dim; out->rank++) {
        int64_t size = out->dims[out->rank] = proto->dim[out->rank]->size;
        VH_CHECK(size >= -1, "dimension %d is %" PRId64, out->rank, size);
    }
    return VH_OK;
}

/* A field of listed values. Those of narrow types are listed wider than they are stored. */
typedef struct listed {
    const void *values;
    size_t count, stride;
} listed;

#define LISTED(field, parts) \
    ((listed){proto->field, proto->n_##field / (parts), (parts) * sizeof *proto->field})

static listed listed_values(const Vh__Tf__Tensor *proto)
{
    switch (proto->dtype) {
    case VH_FLOAT32:
        return LISTED(float_val, 1);
    case VH_FLOAT64:
        return LISTED(double_val, 1);
    case VH_COMPLEX64:
        return LISTED(scomplex_val, 2);
    case VH_COMPLEX128:
        return LISTED(dcomplex_val, 2);
    case VH_FLOAT16:
    case VH_BFLOAT16:
        return LISTED(half_val, 1);
    case VH_INT64:
        return LISTED(int64_val, 1);
    case VH_UINT32:
        return LISTED(uint32_val, 1);
    case VH_UINT64:
        return LISTED(uint64_val, 1);
    case VH_BOOL:
        return LISTED(bool_val, 1);
    case VH_STRING:
        return LISTED(string_val, 1);
    default:
        return LISTED(int_val, 1);
    }
}

static vh_status fill_from_list(vh_tensor *tensor, const Vh__Tf__Tensor *proto)
{
    listed list = listed_values(proto);
    size_t size = vh_dtype_size(proto->dtype), total = vh_tensor_count(tensor);
    size_t count = MIN(list.count, total);
    char *data = vh_tensor_data(tensor);
    for (size_t i = 0; i < count; i++) {
        if (proto->dtype == VH_STRING)
            VH_TRY(vh_tensor_set_string(tensor, i, proto->string_val[i].data,
                                        proto->string_val[i].len));
        else
            memcpy(data + i * size, (const char *)list.values + i * list.stride, size);
    }
    vh_fill(data + count * size, count ? data + (count - 1) * size : NULL, size, total - count);
    return VH_OK;
}

/* All the lengths, as varints, come before all the bytes. */
static vh_status unpack_strings(vh_tensor *tensor, ProtobufCBinaryData content)
{
    vh_string *strings = vh_tensor_data(tensor);
    const uint8_t *next = content.data, *end = next + content.len;
    for (int64_t i = 0; i < vh_tensor_count(tensor); i++) {
        uint64_t size;
        VH_CHECK(vh_read_varint(&next, end, &size), "the lengths of the strings are cut short");
        strings[i].size = size;
    }
    for (int64_t i = 0; i < vh_tensor_count(tensor); i++) {
        VH_CHECK(strings[i].size <= (size_t)(end - next), "the strings are cut short");
        strings[i].data = (const char *)next;
        next += strings[i].size;
    }
    VH_CHECK(next == end, "there are bytes after the last string");
    vh_tensor_own_strings(tensor);
    return VH_OK;
}

vh_status vh_tensor_from_proto(const Vh__Tf__Tensor *proto, vh_tensor **out)
{
    *out = NULL;
    vh_shape pattern, shape;
    VH_TRY(vh_pattern_from_proto(proto->tensor_shape, &pattern));
    VH_CHECK(pattern.rank >= 0, "a tensor's rank is unknown");
    VH_TRY(vh_shape_set(&shape, pattern.rank, pattern.dims));
    ProtobufCBinaryData content = proto->tensor_content;
    size_t count = vh_shape_count(&shape), size = vh_dtype_size(proto->dtype);
    VH_CHECK(!content.len || !size ||
                 (proto->dtype == VH_STRING ? content.len >= count : content.len == count * size),
             "a tensor of %s %s cannot be %zu bytes", vh_dtype_name(proto->dtype),
             vh_shape_format(&shape).text, content.len);

    g_autoptr(vh_tensor) tensor = NULL;
    VH_TRY(vh_tensor_new(proto->dtype, &shape, &tensor));
    uint8_t *bytes = vh_tensor_data(tensor);
    if (!content.len)
        VH_TRY(fill_from_list(tensor, proto));
    else if (proto->dtype == VH_STRING)
        VH_TRY(unpack_strings(tensor, content));
    else
        memcpy(bytes, content.data, content.len);
    for (size_t i = 0; proto->dtype == VH_BOOL && i < count; i++)
        bytes[i] = bytes[i] != 0;
    *out = g_steal_pointer(&tensor);
    return VH_OK;
}
