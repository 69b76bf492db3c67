#include "common/formats/array.h"

#include <inttypes.h>
#include <stdckdint.h>
#include <stdlib.h>
#include <string.h>

#include "common/formats/element.h"

#define BLOCK_BYTES ((size_t)256 << 10)

void vh_array_clear(vh_array *array)
{
    vh_span_clear(&array->data);
    vh_span_clear(&array->extents);
}

vh_string vh_array_string(const vh_array *array, int64_t index)
{
    vh_extent extent;
    memcpy(&extent, array->extents.data + index * sizeof extent, sizeof extent);
    return (vh_string){array->data.data + extent.offset, extent.size};
}

vh_status vh_array_copy(const vh_array *array, int64_t first, int64_t count, vh_tensor *tensor,
                        int64_t at)
{
    if (array->dtype != VH_STRING) {
        size_t size = vh_dtype_size(array->dtype);
        memcpy((char *)vh_tensor_data(tensor) + at * size, array->data.data + first * size,
               count * size);
        return VH_OK;
    }
    for (int64_t i = 0; i < count; i++) {
        vh_string string = vh_array_string(array, first + i);
        VH_TRY(vh_tensor_set_string(tensor, at + i, string.data, string.size));
    }
    return VH_OK;
}

vh_status vh_array_to_tensor(const vh_array *array, vh_tensor **out)
{
    g_autoptr(vh_tensor) tensor = NULL;
    VH_TRY(vh_tensor_new(array->dtype, &array->shape, &tensor));
    VH_TRY(vh_array_copy(array, 0, vh_tensor_count(tensor), tensor, 0));
    *out = g_steal_pointer(&tensor);
    return VH_OK;
}

vh_status vh_array_builder_add(vh_array_builder *builder, const char *text, size_t size)
{
    if (builder->dtype == VH_STRING) {
        vh_extent extent = {builder->data.size, size};
        VH_TRY(vh_spool_append(&builder->extents, &extent, sizeof extent));
        return vh_spool_append(&builder->data, text, size);
    }
    if (strlen(text) != size)
        return vh_fail(VH_INVALID_ARGUMENT, "a number has a NUL in it");
    char element[VH_MAX_ELEMENT_BYTES];
    VH_TRY(vh_element_parse(builder->dtype, text, element));
    return vh_spool_append(&builder->data, element, vh_dtype_size(builder->dtype));
}

vh_status vh_array_builder_finish(vh_array_builder *builder, const vh_shape *shape, vh_array *out)
{
    out->dtype = builder->dtype;
    out->shape = *shape;
    VH_TRY(vh_spool_finish(&builder->data, &out->data));
    return vh_spool_finish(&builder->extents, &out->extents);
}

void vh_array_builder_clear(vh_array_builder *builder)
{
    vh_spool_clear(&builder->data);
    vh_spool_clear(&builder->extents);
}

void vh_swap_bytes(void *data, size_t size, size_t swap_size)
{
    for (char *run = data; swap_size > 1 && run < (char *)data + size; run += swap_size) {
        for (size_t low = 0, high = swap_size - 1; low < high; low++, high--) {
            char byte = run[low];
            run[low] = run[high];
            run[high] = byte;
        }
    }
}

vh_status vh_items_check(const vh_item_layout *layout, uint64_t bytes)
{
    uint64_t needed = 0;
    if (ckd_mul(&needed, vh_shape_count(&layout->shape), layout->size))
        needed = UINT64_MAX;
    if (needed == bytes)
        return VH_OK;
    return vh_fail(VH_CORRUPT, "%s: the shape %s needs %" PRIu64 " bytes, and there are %" PRIu64,
                   needed > bytes ? "truncated" : "too long", vh_shape_format(&layout->shape).text,
                   needed, bytes);
}

/* Visits the items of a column-major array in row-major order. */
typedef struct {
    int64_t index[VH_MAX_RANK];
    size_t stride[VH_MAX_RANK], offset;
} transposed_walk;

static void copy_transposed(const vh_item_layout *layout, transposed_walk *walk, const char *items,
                            char *block, size_t size)
{
    for (size_t done = 0; done < size; done += layout->size) {
        memcpy(block + done, items + walk->offset, layout->size);
        for (int axis = layout->shape.rank - 1; axis >= 0; axis--) {
            walk->offset += walk->stride[axis];
            if (++walk->index[axis] < layout->shape.dims[axis])
                break;
            walk->offset -= walk->index[axis] * walk->stride[axis];
            walk->index[axis] = 0;
        }
    }
}

vh_status vh_items_arrange(const vh_item_layout *layout, const vh_span *bytes, size_t offset,
                           vh_span *out)
{
    size_t total = bytes->size - offset;
    VH_TRY(vh_items_check(layout, total));
    if (total == 0 || (layout->swap_size <= 1 && !layout->column_major)) {
        *out = vh_span_share(bytes, offset, total);
        return VH_OK;
    }
    transposed_walk walk = {.stride = {layout->size}};
    for (int axis = 1; axis < layout->shape.rank; axis++)
        walk.stride[axis] = walk.stride[axis - 1] * layout->shape.dims[axis - 1];
    g_auto(vh_spool) spool = {0};
    g_auto(vh_span) block = {0};
    VH_TRY(vh_span_new(MAX(BLOCK_BYTES / layout->size, 1) * layout->size, &block));
    for (size_t done = 0; done < total; done += block.size) {
        size_t size = MIN(block.size, total - done);
        if (layout->column_major)
            copy_transposed(layout, &walk, bytes->data + offset, block.data, size);
        else
            memcpy(block.data, bytes->data + offset + done, size);
        vh_swap_bytes(block.data, size, layout->swap_size);
        VH_TRY(vh_spool_append(&spool, block.data, size));
    }
    return vh_spool_finish(&spool, out);
}

vh_status vh_write_to_memory(vh_status (*write)(const vh_tensor *, FILE *), const vh_tensor *tensor,
                             char **out, size_t *size)
{
    VH_REQUIRE(out);
    *out = NULL;
    VH_REQUIRE(tensor && vh_dtype_is(vh_tensor_dtype(tensor), VH_KINDS_STORABLE));
    size_t unused = 0;
    FILE *file = open_memstream(out, size ? size : &unused);
    if (!file)
        return vh_fail(VH_NO_MEMORY, "out of memory for text");
    vh_status status = write(tensor, file);
    bool failed = ferror(file);
    if ((fclose(file) != 0 || failed) && status == VH_OK)
        status = vh_fail(VH_NO_MEMORY, "out of memory for text");
    if (status != VH_OK)
        free(g_steal_pointer(out));
    return status;
}
