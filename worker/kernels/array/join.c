/* Joining tensors along an axis, and cutting them apart. */
#include "worker/kernels/array/move.h"
#include "worker/kernels/array/shape.h"

enum {
    /* Rows are moved in bands of about this size, which stay in the cache from part to part. */
    BAND_BYTES = 32 << 10
};

/* Joins the inputs [first, first + count), each of which is `rows` equal runs of bytes. */
static vh_status interleave(vh_call *call, int first, int count, int64_t rows,
                            const vh_shape *shape)
{
    vh_tensor *output;
    VH_TRY(vh_call_new_output(call, 0, shape, &output));
    if (vh_tensor_count(output) == 0)
        return VH_OK;
    int64_t step = (int64_t)vh_tensor_bytes(output) / rows, band = MAX(BAND_BYTES / step, 8);
    for (int64_t row = 0; row < rows; row += band) {
        char *to = (char *)vh_tensor_data(output) + row * step;
        for (int i = first; i < first + count; i++) {
            const vh_tensor *part = vh_call_input(call, i);
            int64_t size = (int64_t)vh_tensor_bytes(part) / rows;
            vh_copy_blocks(to, step, (char *)vh_tensor_data(part) + row * size, size, size,
                           MIN(band, rows - row));
            to += size;
        }
    }
    return VH_OK;
}

static vh_status join(vh_call *call, int first, const vh_tensor *axis_input)
{
    int count = vh_call_input_count(call) - 1, axis;
    VH_CHECK(count > 0, "there is nothing to join");
    vh_shape shape = *vh_tensor_shape(vh_call_input(call, first));
    VH_TRY(vh_read_axis(axis_input, shape.rank, &axis));
    for (int i = 1; i < count; i++)
        VH_TRY(vh_shape_extend(&shape, vh_tensor_shape(vh_call_input(call, first + i)), axis));
    return interleave(call, first, count, vh_dims_product(&shape, 0, axis), &shape);
}

static vh_status concat(vh_call *call, void *)
{
    return join(call, 1, vh_call_input(call, 0));
}

static vh_status concat_v2(vh_call *call, void *)
{
    return join(call, 0, vh_call_input(call, vh_call_input_count(call) - 1));
}

static vh_status concat_offset(vh_call *call, void *)
{
    vh_shape total = {0}, part;
    int axis = 0;
    VH_TRY(vh_expect_rank(vh_call_input(call, 0), "concat_dim", 0));
    for (int i = 0; i < vh_call_output_count(call); i++) {
        VH_TRY(vh_read_shape(vh_call_input(call, i + 1), "shape", &part));
        if (i == 0) {
            VH_TRY(vh_read_axis(vh_call_input(call, 0), part.rank, &axis));
            total = part;
            total.dims[axis] = 0;
        }
        int64_t offset[VH_MAX_RANK] = {0};
        offset[axis] = total.dims[axis];
        VH_TRY(vh_shape_extend(&total, &part, axis));
        VH_TRY(vh_call_int_output(call, i, VH_SHAPE(part.rank), offset));
    }
    return VH_OK;
}

VH_KEEP_INTS(keep_axis, "axis")

static vh_status pack(vh_call *call, void *state)
{
    int count = vh_call_input_count(call), axis;
    VH_CHECK(count > 0, "there is nothing to stack");
    const vh_tensor *first = vh_call_input(call, 0);
    for (int i = 1; i < count; i++)
        VH_CHECK(vh_shape_equal(vh_tensor_shape(vh_call_input(call, i)), vh_tensor_shape(first)),
                 "cannot stack the shapes %s and %s", VH_SHAPE_TEXT(first),
                 VH_SHAPE_TEXT(vh_call_input(call, i)));
    vh_shape shape;
    VH_TRY(vh_wrap_axis(*(const int64_t *)state, vh_rank(first) + 1, &axis));
    VH_TRY(vh_shape_splice(vh_tensor_shape(first), axis, axis, VH_SHAPE(count), &shape));
    if (count == 1)
        return vh_call_view_output(call, 0, first, 0, &shape);
    return interleave(call, 0, count, vh_dims_product(&shape, 0, axis), &shape);
}

/* Makes output `index`, of `shape`, from what begins at `start` along `axis`. */
static vh_status cut(vh_call *call, int index, const vh_tensor *input, int axis, int64_t start,
                     const vh_shape *shape)
{
    int64_t rows = vh_dims_product(vh_tensor_shape(input), 0, axis);
    int64_t first = start * vh_dims_product(vh_tensor_shape(input), axis + 1, vh_rank(input));
    if (rows == 1)
        return vh_call_view_output(call, index, input, first, shape);
    vh_tensor *output;
    VH_TRY(vh_call_new_output(call, index, shape, &output));
    int64_t size = rows ? (int64_t)vh_tensor_bytes(output) / rows : 0;
    vh_copy_blocks(vh_tensor_data(output), size, vh_element_at(input, first),
                   (int64_t)vh_row_bytes(input, axis), size, rows);
    return VH_OK;
}

static vh_status unpack(vh_call *call, void *state)
{
    const vh_tensor *input = vh_call_input(call, 0);
    int count = vh_call_output_count(call), axis;
    vh_shape shape;
    VH_TRY(vh_wrap_axis(*(const int64_t *)state, vh_rank(input), &axis));
    VH_CHECK(vh_dim(input, axis) == count, "axis %d of %s does not have %d parts", axis,
             VH_SHAPE_TEXT(input), count);
    VH_TRY(vh_shape_splice(vh_tensor_shape(input), axis, axis + 1, VH_SCALAR, &shape));
    for (int i = 0; i < count; i++)
        VH_TRY(cut(call, i, input, axis, i, &shape));
    return VH_OK;
}

static vh_status split(vh_call *call, void *)
{
    const vh_tensor *input = vh_call_input(call, 1);
    int count = vh_call_output_count(call), axis;
    VH_TRY(vh_expect_rank(vh_call_input(call, 0), "split_dim", 0));
    VH_TRY(vh_read_axis(vh_call_input(call, 0), vh_rank(input), &axis));
    VH_CHECK(count > 0 && vh_dim(input, axis) % count == 0,
             "axis %d of %s does not split evenly into %d", axis, VH_SHAPE_TEXT(input), count);
    vh_shape shape = *vh_tensor_shape(input);
    shape.dims[axis] /= count;
    for (int i = 0; i < count; i++)
        VH_TRY(cut(call, i, input, axis, i * shape.dims[axis], &shape));
    return VH_OK;
}

static vh_status split_v(vh_call *call, void *)
{
    const vh_tensor *input = vh_call_input(call, 0);
    int count = vh_call_output_count(call), axis, unknown = 0;
    vh_indices sizes;
    VH_TRY(vh_expect_rank(vh_call_input(call, 1), "size_splits", 1));
    VH_TRY(vh_read_indices(vh_call_input(call, 1), "size_splits", &sizes));
    VH_TRY(vh_read_axis(vh_call_input(call, 2), vh_rank(input), &axis));
    VH_CHECK(sizes.count == count, "size_splits must have %d values", count);
    int64_t rest = vh_dim(input, axis);
    for (int i = 0; i < count && rest >= 0; i++) {
        int64_t size = vh_index_at(sizes, i);
        VH_CHECK(size >= 0 || (size == -1 && count > 1 && !unknown++),
                 "size_splits may have one -1 beside other sizes, and nothing else negative");
        rest -= MAX(size, 0);
    }
    VH_CHECK(rest == 0 || (rest > 0 && unknown), "size_splits do not add up to axis %d of %s", axis,
             VH_SHAPE_TEXT(input));
    vh_shape shape = *vh_tensor_shape(input);
    for (int64_t i = 0, start = 0; i < count; i++, start += shape.dims[axis]) {
        shape.dims[axis] = vh_index_at(sizes, i) < 0 ? rest : vh_index_at(sizes, i);
        VH_TRY(cut(call, (int)i, input, axis, start, &shape));
    }
    return VH_OK;
}

static const vh_op ops[] = {
    {"Concat", "concat_dim:int32, values:N*T -> output:T", "N:int, T:type", concat},
    {"ConcatV2", "values:N*T, axis:Tidx -> output:T", "N:int, T:type, Tidx:type=\"int32\"",
     concat_v2},
    {"ConcatOffset", "concat_dim:int32, shape:N*shape_type -> offset:N*shape_type",
     "N:int, shape_type:type=\"int32\"", concat_offset},
    {"Pack", "values:N*T -> output:T", "N:int, T:type, axis:int=0", pack, keep_axis, g_free},
    {"Unpack", "value:T -> output:num*T", "num:int, T:type, axis:int=0", unpack, keep_axis, g_free},
    {"Split", "split_dim:int32, value:T -> output:num_split*T", "num_split:int, T:type", split},
    {"SplitV", "value:T, size_splits:Tlen, split_dim:int32 -> output:num_split*T",
     "num_split:int, T:type, Tlen:type=\"int64\"", split_v},
};
VH_OPS("Slicing and joining", ops);
