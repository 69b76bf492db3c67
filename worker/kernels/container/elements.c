#include "worker/kernels/container/elements.h"

#include <stdckdint.h>

#include "worker/kernels/array/move.h"
#include "worker/kernels/array/shape.h"

GPtrArray *vh_elements_new(void)
{
    return g_ptr_array_new_with_free_func((GDestroyNotify)vh_tensor_free);
}

vh_status vh_elements_resize(GPtrArray *elements, int64_t size)
{
    VH_CHECK(size >= 0, "the size %" PRId64 " is negative", size);
    if (size > VH_MAX_ELEMENTS)
        return vh_fail(VH_LIMIT, "%" PRId64 " elements are past the limit of %d", size,
                       VH_MAX_ELEMENTS);
    g_ptr_array_set_size(elements, (int)size);
    return VH_OK;
}

void vh_elements_set(GPtrArray *elements, int64_t index, const vh_tensor *tensor)
{
    vh_tensor *former = elements->pdata[index];
    elements->pdata[index] = vh_tensor_ref(tensor);
    vh_tensor_free(former);
}

vh_status vh_elements_add(GPtrArray *elements, const vh_tensor *tensor)
{
    VH_TRY(vh_elements_resize(elements, elements->len + 1));
    vh_elements_set(elements, elements->len - 1, tensor);
    return VH_OK;
}

vh_status vh_elements_unstack(const vh_tensor *tensor, GPtrArray **out)
{
    *out = vh_elements_new();
    vh_shape row;
    VH_TRY(vh_expect_min_rank(tensor, "the tensor", 1));
    VH_TRY(vh_shape_splice(vh_tensor_shape(tensor), 0, 1, VH_SCALAR, &row));
    VH_TRY(vh_elements_resize(*out, vh_dim(tensor, 0)));
    for (guint i = 0; i < (*out)->len; i++)
        VH_TRY(vh_tensor_view(tensor, i * vh_shape_count(&row), &row,
                              (vh_tensor **)&(*out)->pdata[i]));
    return VH_OK;
}

vh_status vh_elements_split(const vh_tensor *tensor, const vh_tensor *lengths, GPtrArray **out)
{
    *out = vh_elements_new();
    VH_TRY(vh_expect_min_rank(tensor, "the tensor", 1));
    VH_TRY(vh_expect_rank(lengths, "lengths", 1));
    VH_TRY(vh_elements_resize(*out, vh_tensor_count(lengths)));
    vh_shape part = *vh_tensor_shape(tensor);
    int64_t start = 0, width = vh_dims_product(&part, 1, part.rank);
    for (guint i = 0; i < (*out)->len; i++, start += part.dims[0]) {
        part.dims[0] = ((const int64_t *)vh_tensor_data(lengths))[i];
        VH_CHECK(part.dims[0] >= 0 && part.dims[0] <= vh_dim(tensor, 0) - start,
                 "lengths[%u] does not fit %s", i, VH_SHAPE_TEXT(tensor));
        VH_TRY(vh_tensor_view(tensor, start * width, &part, (vh_tensor **)&(*out)->pdata[i]));
    }
    VH_CHECK(start == vh_dim(tensor, 0), "lengths do not add up to the rows of %s",
             VH_SHAPE_TEXT(tensor));
    return VH_OK;
}

static vh_status expect_known(const vh_shape *pattern)
{
    VH_CHECK(vh_pattern_is_known(pattern), "no element is set, and their shape is not fully known");
    return VH_OK;
}

vh_status vh_elements_settle_shape(const GPtrArray *elements, vh_shape *pattern)
{
    for (guint i = 0; i < elements->len; i++) {
        if (elements->pdata[i])
            VH_TRY(vh_context(vh_pattern_merge(pattern, vh_tensor_shape(elements->pdata[i])),
                              "element %u", i));
    }
    return expect_known(pattern);
}

/* Element i has `lengths[i]` rows, or one if that is NULL. */
static vh_status copy_all(vh_call *call, const GPtrArray *elements, int64_t rows,
                          const vh_shape *row, const int64_t *lengths)
{
    vh_shape shape;
    vh_tensor *output;
    VH_TRY(vh_shape_splice(row, 0, 0, VH_SHAPE(rows), &shape));
    VH_TRY(vh_call_new_output(call, 0, &shape, &output));
    char *next = vh_tensor_data(output);
    for (guint i = 0; i < elements->len; i++) {
        size_t size = vh_row_bytes(output, 1) * (lengths ? lengths[i] : 1);
        if (elements->pdata[i])
            memcpy(next, vh_tensor_data(elements->pdata[i]), size);
        else
            memset(next, 0, size);
        next += size;
    }
    return VH_OK;
}

vh_status vh_stacked_output(vh_call *call, const GPtrArray *elements, const vh_shape *pattern)
{
    vh_shape row = *pattern;
    VH_TRY(vh_elements_settle_shape(elements, &row));
    return copy_all(call, elements, elements->len, &row, NULL);
}

vh_status vh_joined_outputs(vh_call *call, const GPtrArray *elements, const vh_shape *row_pattern,
                            vh_indices unset_lengths)
{
    vh_tensor *output;
    VH_TRY(vh_call_new_output(call, 1, VH_SHAPE(elements->len), &output));
    int64_t *lengths = vh_tensor_data(output), rows = 0;
    vh_shape row = *row_pattern, own;
    for (guint i = 0; i < elements->len; i++) {
        const vh_tensor *element = elements->pdata[i];
        if (element) {
            VH_TRY(vh_expect_min_rank(element, "each element", 1));
            VH_TRY(vh_shape_splice(vh_tensor_shape(element), 0, 1, VH_SCALAR, &own));
            VH_TRY(vh_context(vh_pattern_merge(&row, &own), "the rows of element %u", i));
        }
        lengths[i] = element                   ? vh_dim(element, 0)
                     : i < unset_lengths.count ? vh_index_at(unset_lengths, i)
                                               : -1;
        VH_CHECK(lengths[i] >= 0 && !ckd_add(&rows, rows, lengths[i]),
                 "the length of element %u is not known", i);
    }
    VH_TRY(expect_known(&row));
    return copy_all(call, elements, rows, &row, lengths);
}
