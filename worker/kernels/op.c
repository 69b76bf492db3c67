#include "worker/kernels/op.h"

vh_status vh_shape_append(vh_shape *shape, const vh_shape *from, int first, int end)
{
    if (shape->rank + end - first > VH_MAX_RANK)
        return vh_fail(VH_LIMIT, "rank %d is past the limit of %d", shape->rank + end - first,
                       VH_MAX_RANK);
    for (int i = first; i < end; i++)
        shape->dims[shape->rank++] = from->dims[i];
    return VH_OK;
}

bool vh_shape_matches(const vh_shape *pattern, const vh_shape *shape)
{
    if (pattern->rank >= 0 && pattern->rank != shape->rank)
        return false;
    for (int i = 0; i < pattern->rank; i++) {
        if (pattern->dims[i] >= 0 && pattern->dims[i] != shape->dims[i])
            return false;
    }
    return true;
}

vh_status vh_expect_rank(const vh_tensor *tensor, const char *what, int rank)
{
    VH_CHECK(vh_rank(tensor) == rank, "%s must have rank %d, but has the shape %s", what, rank,
             VH_SHAPE_TEXT(tensor));
    return VH_OK;
}

vh_status vh_expect_min_rank(const vh_tensor *tensor, const char *what, int rank)
{
    VH_CHECK(vh_rank(tensor) >= rank, "%s must have rank %d or more, but has the shape %s", what,
             rank, VH_SHAPE_TEXT(tensor));
    return VH_OK;
}

vh_status vh_read_indices(const vh_tensor *tensor, const char *what, vh_indices *out)
{
    vh_dtype dtype = vh_tensor_dtype(tensor);
    VH_CHECK(dtype == VH_INT32 || dtype == VH_INT64, "%s must be int32 or int64, not %s", what,
             vh_dtype_name(dtype));
    *out = (vh_indices){vh_tensor_data(tensor), vh_tensor_count(tensor), dtype == VH_INT64};
    return VH_OK;
}

vh_status vh_check_indices(vh_indices indices, const char *what, int64_t end)
{
    /* The sign bit gathers every failure, without a branch for each index. */
    int64_t signs = 0;
    for (int64_t i = 0; i < indices.count; i++)
        signs |= vh_index_at(indices, i) | (end - 1 - vh_index_at(indices, i));
    for (int64_t i = 0; signs < 0 && i < indices.count; i++) {
        int64_t index = vh_index_at(indices, i);
        VH_CHECK(index >= 0 && index < end,
                 "%s[%" PRId64 "] = %" PRId64 " is not in [0, %" PRId64 ")", what, i, index, end);
    }
    return VH_OK;
}

vh_status vh_read_int(const vh_tensor *tensor, const char *what, int64_t *out)
{
    vh_indices values;
    VH_TRY(vh_expect_rank(tensor, what, 0));
    VH_TRY(vh_read_indices(tensor, what, &values));
    *out = vh_index_at(values, 0);
    return VH_OK;
}

vh_status vh_read_ints(const vh_tensor *tensor, const char *what, vh_shape *out)
{
    vh_indices values;
    VH_TRY(vh_expect_rank(tensor, what, 1));
    VH_TRY(vh_read_indices(tensor, what, &values));
    if (values.count > VH_MAX_RANK)
        return vh_fail(VH_LIMIT, "%s has %" PRId64 " values, past the limit of %d dimensions", what,
                       values.count, VH_MAX_RANK);
    out->rank = (int)values.count;
    for (int i = 0; i < out->rank; i++)
        out->dims[i] = vh_index_at(values, i);
    return VH_OK;
}

vh_status vh_read_shape(const vh_tensor *tensor, const char *what, vh_shape *out)
{
    VH_TRY(vh_read_ints(tensor, what, out));
    return vh_context(vh_shape_set(out, out->rank, out->dims), "%s", what);
}

vh_status vh_wrap_axis(int64_t axis, int rank, int *out)
{
    VH_CHECK(axis >= -rank && axis < rank, "axis %" PRId64 " is not in [%d, %d)", axis, -rank,
             rank);
    *out = (int)(axis < 0 ? axis + rank : axis);
    return VH_OK;
}

vh_status vh_read_axis(const vh_tensor *tensor, int rank, int *out)
{
    vh_indices values;
    VH_TRY(vh_read_indices(tensor, "the axis", &values));
    VH_CHECK(values.count == 1, "the axis must be one number, but has the shape %s",
             VH_SHAPE_TEXT(tensor));
    return vh_wrap_axis(vh_index_at(values, 0), rank, out);
}

bool vh_call_owns_first_input(const vh_call *call)
{
    const vh_tensor *input = vh_call_input(call, 0);
    for (int i = 1; i < vh_call_input_count(call); i++) {
        if (vh_call_input(call, i) == input)
            return false;
    }
    return vh_tensor_is_exclusive(input);
}

vh_status vh_call_zero_output(vh_call *call, int index, const vh_shape *shape, vh_tensor **out)
{
    VH_TRY(vh_call_new_output(call, index, shape, out));
    memset(vh_tensor_data(*out), 0, vh_tensor_bytes(*out));
    return VH_OK;
}

vh_status vh_call_int_output(vh_call *call, int index, const vh_shape *shape, const int64_t *values)
{
    vh_tensor *output;
    vh_indices places;
    VH_TRY(vh_call_new_output(call, index, shape, &output));
    VH_TRY(vh_read_indices(output, "the output", &places));
    void *data = vh_tensor_data(output);
    for (int64_t i = 0; i < places.count; i++) {
        VH_CHECK(places.wide || values[i] == (int32_t)values[i], "%" PRId64 " does not fit int32",
                 values[i]);
        if (places.wide)
            ((int64_t *)data)[i] = values[i];
        else
            ((int32_t *)data)[i] = (int32_t)values[i];
    }
    return VH_OK;
}
