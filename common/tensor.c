#include "common/tensor.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <string.h>

#include "common/box.h"

/* The elements of a string tensor, and the bytes that they point to. */
typedef struct {
    vh_buffer *elements;
    GStringChunk *bytes;
} string_store;

struct vh_tensor {
    atomic_int owners;
    vh_dtype dtype;
    int64_t count;
    char *data;
    vh_buffer *buffer;                 /* NULL if the memory is borrowed. */
    string_store *strings;             /* Owned by `buffer`. */
    const vh_object_type *object_type; /* If set, `data` is the object. */
    vh_shape shape;
};

static vh_status describe(vh_dtype dtype, const vh_shape *shape, vh_tensor **out)
{
    VH_REQUIRE(out);
    *out = NULL;
    VH_REQUIRE(shape && shape->rank >= 0);
    if (!vh_dtype_is(dtype, VH_KINDS_STORABLE))
        return vh_fail(VH_INVALID_ARGUMENT, "there are no arrays of element type %d (%s)", dtype,
                       vh_dtype_name(dtype));
    vh_shape checked = {0};
    VH_TRY(vh_shape_set(&checked, shape->rank, shape->dims));
    *out = g_new(vh_tensor, 1);
    **out = (vh_tensor){1, dtype, vh_shape_count(shape), .shape = checked};
    return VH_OK;
}

static void free_strings(void *context)
{
    string_store *store = context;
    vh_buffer_free(store->elements);
    g_string_chunk_free(store->bytes);
    g_free(store);
}

vh_status vh_tensor_new(vh_dtype dtype, const vh_shape *shape, vh_tensor **out)
{
    VH_TRY(describe(dtype, shape, out));
    g_autoptr(vh_tensor) tensor = g_steal_pointer(out);
    VH_TRY(vh_buffer_new(vh_tensor_bytes(tensor), &tensor->buffer));
    tensor->data = vh_buffer_data(tensor->buffer);
    if (dtype == VH_STRING) {
        memset(tensor->data, 0, vh_tensor_bytes(tensor));
        tensor->strings = g_new(string_store, 1);
        *tensor->strings = (string_store){tensor->buffer, g_string_chunk_new(1024)};
        tensor->buffer = vh_buffer_wrap(tensor->data, free_strings, tensor->strings);
    }
    *out = g_steal_pointer(&tensor);
    return VH_OK;
}

vh_status vh_tensor_zeros(vh_dtype dtype, const vh_shape *shape, vh_tensor **out)
{
    VH_TRY(vh_tensor_new(dtype, shape, out));
    memset((*out)->data, 0, vh_tensor_bytes(*out));
    return VH_OK;
}

vh_status vh_tensor_from(vh_dtype dtype, const vh_shape *shape, const void *values, vh_tensor **out)
{
    VH_TRY(vh_tensor_new(dtype, shape, out));
    g_autoptr(vh_tensor) tensor = g_steal_pointer(out);
    if (tensor->count > 0) {
        VH_REQUIRE(values);
        memcpy(tensor->data, values, vh_tensor_bytes(tensor));
        vh_tensor_own_strings(tensor);
    }
    *out = g_steal_pointer(&tensor);
    return VH_OK;
}

vh_status vh_tensor_wrap(vh_dtype dtype, const vh_shape *shape, void *data, void (*release)(void *),
                         void *context, vh_tensor **out)
{
    static max_align_t nothing;
    VH_TRY(describe(dtype, shape, out));
    g_autoptr(vh_tensor) tensor = g_steal_pointer(out);
    VH_REQUIRE(dtype != VH_STRING && (data || tensor->count == 0));
    size_t alignment = vh_dtype_size(dtype) / (vh_dtype_is(dtype, VH_KIND_COMPLEX) ? 2 : 1);
    if (tensor->count > 0 && (uintptr_t)data % alignment != 0)
        return vh_fail(VH_INVALID_ARGUMENT, "the memory is not aligned for %s",
                       vh_dtype_name(dtype));
    tensor->data = tensor->count > 0 ? data : (void *)&nothing;
    tensor->buffer = release ? vh_buffer_wrap(data, release, context) : NULL;
    *out = g_steal_pointer(&tensor);
    return VH_OK;
}

vh_status vh_tensor_view(const vh_tensor *tensor, int64_t first, const vh_shape *shape,
                         vh_tensor **out)
{
    VH_REQUIRE(tensor);
    VH_TRY(describe(tensor->dtype, shape, out));
    g_autoptr(vh_tensor) view = g_steal_pointer(out);
    if (first < 0 || view->count > tensor->count - first)
        return vh_fail(VH_INVALID_ARGUMENT, "the shape %s from element %" PRId64 " does not fit %s",
                       vh_shape_format(shape).text, first, vh_shape_format(&tensor->shape).text);
    view->data = tensor->data + first * vh_dtype_size(tensor->dtype);
    view->buffer = vh_buffer_ref(tensor->buffer);
    view->strings = tensor->strings;
    *out = g_steal_pointer(&view);
    return VH_OK;
}

vh_status vh_tensor_slice(const vh_tensor *tensor, const vh_box *box, vh_tensor **out)
{
    VH_REQUIRE(tensor && box && out);
    *out = NULL;
    VH_TRY(vh_box_check(box, &tensor->shape));
    VH_TRY(vh_tensor_new(tensor->dtype, &box->size, out));
    vh_runs runs;
    vh_runs_start(&runs, &tensor->shape, box, vh_dtype_size(tensor->dtype), 0,
                  vh_tensor_bytes(*out));
    char *next = (*out)->data;
    for (size_t offset, size; vh_runs_next(&runs, &offset, &size); next += size)
        memcpy(next, tensor->data + offset, size);
    vh_tensor_own_strings(*out);
    return VH_OK;
}

static void copy_strings(GStringChunk *bytes, vh_string *strings, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        vh_string *s = &strings[i];
        s->data = s->size ? g_string_chunk_insert_len(bytes, s->data, (gssize)s->size) : NULL;
    }
}

static vh_status expect_dtype(const vh_tensor *tensor, vh_dtype dtype)
{
    VH_REQUIRE(tensor);
    if (tensor->dtype != dtype)
        return vh_fail(VH_INVALID_ARGUMENT, "the tensor holds %s, not %s",
                       vh_dtype_name(tensor->dtype), vh_dtype_name(dtype));
    return VH_OK;
}

vh_status vh_tensor_paste(vh_tensor *tensor, const int64_t *start, const vh_tensor *part)
{
    VH_REQUIRE(part && (start || part->shape.rank == 0) && !part->object_type);
    VH_TRY(expect_dtype(tensor, part->dtype));
    vh_box box = vh_box_whole(&part->shape);
    for (int i = 0; i < part->shape.rank; i++)
        box.start[i] = start[i];
    VH_TRY(vh_box_check(&box, &tensor->shape));
    vh_runs runs;
    vh_runs_start(&runs, &tensor->shape, &box, vh_dtype_size(part->dtype), 0,
                  vh_tensor_bytes(part));
    const char *next = part->data;
    for (size_t offset, size; vh_runs_next(&runs, &offset, &size); next += size) {
        void *run = memcpy(tensor->data + offset, next, size);
        if (tensor->strings)
            copy_strings(tensor->strings->bytes, run, size / sizeof(vh_string));
    }
    return VH_OK;
}

vh_status vh_tensor_set_string(vh_tensor *tensor, int64_t index, const void *data, size_t size)
{
    VH_TRY(expect_dtype(tensor, VH_STRING));
    VH_REQUIRE(index >= 0 && index < tensor->count && (data || size == 0));
    vh_string *string = (vh_string *)vh_tensor_data(tensor) + index;
    *string = (vh_string){data, size};
    copy_strings(tensor->strings->bytes, string, 1);
    return VH_OK;
}

void vh_tensor_own_strings(vh_tensor *tensor)
{
    if (tensor->strings)
        copy_strings(tensor->strings->bytes, vh_tensor_data(tensor), tensor->count);
}

vh_tensor *vh_tensor_ref(const vh_tensor *tensor)
{
    vh_tensor *shared = (vh_tensor *)tensor;
    if (shared)
        atomic_fetch_add_explicit(&shared->owners, 1, memory_order_relaxed);
    return shared;
}

void vh_tensor_free(vh_tensor *tensor)
{
    if (!tensor || atomic_fetch_sub_explicit(&tensor->owners, 1, memory_order_acq_rel) > 1)
        return;
    vh_buffer_free(tensor->buffer);
    g_free(tensor);
}

vh_dtype vh_tensor_dtype(const vh_tensor *tensor)
{
    return tensor->dtype;
}

const vh_shape *vh_tensor_shape(const vh_tensor *tensor)
{
    return &tensor->shape;
}

int64_t vh_tensor_count(const vh_tensor *tensor)
{
    return tensor->count;
}

void *vh_tensor_data(const vh_tensor *tensor)
{
    return tensor->data;
}

size_t vh_tensor_bytes(const vh_tensor *tensor)
{
    return tensor->object_type ? 0 : tensor->count * vh_dtype_size(tensor->dtype);
}

bool vh_tensor_equal(const vh_tensor *a, const vh_tensor *b)
{
    if (a->dtype != b->dtype || !vh_shape_equal(&a->shape, &b->shape))
        return false;
    if (a->object_type)
        return a->data == b->data;
    if (a->dtype != VH_STRING)
        return memcmp(a->data, b->data, vh_tensor_bytes(a)) == 0;
    const vh_string *x = vh_tensor_data(a), *y = vh_tensor_data(b);
    for (int64_t i = 0; i < a->count; i++) {
        if (x[i].size != y[i].size || (x[i].size && memcmp(x[i].data, y[i].data, x[i].size) != 0))
            return false;
    }
    return true;
}

#define DEFINE_ACCESSOR(name, dtype, T)                          \
    vh_status vh_tensor_##name(const vh_tensor *tensor, T **out) \
    {                                                            \
        VH_REQUIRE(out);                                         \
        *out = NULL;                                             \
        VH_TRY(expect_dtype(tensor, dtype));                     \
        *out = vh_tensor_data(tensor);                           \
        return VH_OK;                                            \
    }
VH_TENSOR_ACCESSORS(DEFINE_ACCESSOR)

bool vh_tensor_is_exclusive(const vh_tensor *tensor)
{
    return atomic_load_explicit(&tensor->owners, memory_order_acquire) == 1 && tensor->buffer &&
           (tensor->object_type || vh_buffer_is_exclusive(tensor->buffer, 1));
}

vh_span vh_tensor_span(const vh_tensor *tensor)
{
    return (vh_span){tensor->buffer, tensor->data, vh_tensor_bytes(tensor)};
}

vh_status vh_tensor_keep(const vh_tensor *tensor, vh_tensor **out)
{
    if (!tensor->buffer)
        return vh_tensor_from(tensor->dtype, &tensor->shape, tensor->data, out);
    *out = vh_tensor_ref(tensor);
    return VH_OK;
}

vh_tensor *vh_tensor_new_object(vh_dtype dtype, const vh_object_type *type, void *object)
{
    vh_tensor *tensor = g_new(vh_tensor, 1);
    *tensor = (vh_tensor){
        1, dtype, 1, object, vh_buffer_wrap(object, type->destroy, object), .object_type = type};
    return tensor;
}

void *vh_tensor_object(const vh_tensor *tensor, const vh_object_type *type)
{
    return tensor->object_type == type ? tensor->data : NULL;
}
