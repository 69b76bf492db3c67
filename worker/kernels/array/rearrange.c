/* Ops that permute, repeat or mirror axes. */
#include "worker/kernels/array/move.h"

static vh_status transpose(vh_call *call, void *)
{
    const vh_tensor *input = vh_call_input(call, 0);
    vh_shape order, shape = {vh_rank(input)};
    VH_TRY(vh_read_ints(vh_call_input(call, 1), "perm", &order));
    VH_CHECK(order.rank == shape.rank, "perm %s does not fit the shape %s",
             vh_shape_format(&order).text, VH_SHAPE_TEXT(input));
    vh_strides packed = vh_strides_of(input, vh_tensor_shape(input)), from = {packed.data};
    bool seen[VH_MAX_RANK] = {false};
    for (int i = 0; i < shape.rank; i++) {
        int axis;
        VH_TRY(vh_wrap_axis(order.dims[i], shape.rank, &axis));
        VH_CHECK(!seen[axis], "perm names axis %d twice", axis);
        seen[axis] = true;
        shape.dims[i] = vh_dim(input, axis);
        from.steps[i] = packed.steps[axis];
    }
    return vh_strided_output(call, input, &from, &shape, &shape);
}

static vh_status invert_permutation(vh_call *call, void *)
{
    const vh_tensor *input = vh_call_input(call, 0);
    vh_indices order;
    VH_TRY(vh_expect_rank(input, "x", 1));
    VH_TRY(vh_read_indices(input, "x", &order));
    VH_TRY(vh_check_indices(order, "x", order.count));
    g_autoptr(vh_tensor) inverse = NULL;
    VH_TRY(vh_tensor_new(VH_INT64, vh_tensor_shape(input), &inverse));
    int64_t *places = vh_tensor_data(inverse);
    vh_fill(places, &(int64_t){-1}, sizeof *places, order.count);
    for (int64_t i = 0; i < order.count; i++) {
        int64_t value = vh_index_at(order, i);
        VH_CHECK(places[value] < 0, "x holds %" PRId64 " twice", value);
        places[value] = i;
    }
    return vh_call_int_output(call, 0, vh_tensor_shape(input), places);
}

static vh_status tile(vh_call *call, void *)
{
    const vh_tensor *input = vh_call_input(call, 0);
    vh_shape multiples, shape = *vh_tensor_shape(input), walk = {0};
    VH_TRY(vh_read_shape(vh_call_input(call, 1), "multiples", &multiples));
    VH_CHECK(multiples.rank == shape.rank, "multiples %s do not fit the shape %s",
             vh_shape_format(&multiples).text, VH_SHAPE_TEXT(input));
    vh_strides packed = vh_strides_of(input, &shape), from = {packed.data};
    for (int i = 0; i < shape.rank; i++) {
        VH_TRY(vh_walk_add(&walk, &from, multiples.dims[i], 0));
        VH_TRY(vh_walk_add(&walk, &from, shape.dims[i], packed.steps[i]));
        shape.dims[i] *= multiples.dims[i];
    }
    return vh_strided_output(call, input, &from, &walk, &shape);
}

static vh_status mirror(vh_call *call, const bool *flipped)
{
    const vh_tensor *input = vh_call_input(call, 0);
    const vh_shape *shape = vh_tensor_shape(input);
    vh_strides from = vh_strides_of(input, shape);
    for (int i = 0; i < shape->rank; i++) {
        if (flipped[i])
            vh_strides_flip(&from, i, shape->dims[i]);
    }
    return vh_strided_output(call, input, &from, shape, shape);
}

static vh_status reverse(vh_call *call, void *)
{
    const vh_tensor *input = vh_call_input(call, 0), *dims = vh_call_input(call, 1);
    VH_CHECK(vh_rank(input) == 0 || vh_shape_equal(vh_tensor_shape(dims), VH_SHAPE(vh_rank(input))),
             "dims must have a flag for each dimension of %s", VH_SHAPE_TEXT(input));
    VH_CHECK(vh_rank(input) == 0 || vh_dim(input, 0) > 0, "the first dimension is empty");
    return mirror(call, vh_tensor_data(dims));
}

static vh_status reverse_v2(vh_call *call, void *)
{
    const vh_tensor *input = vh_call_input(call, 0);
    vh_shape axes;
    bool flipped[VH_MAX_RANK] = {false};
    VH_TRY(vh_read_ints(vh_call_input(call, 1), "axis", &axes));
    for (int i = 0; vh_rank(input) > 0 && i < axes.rank; i++) {
        int axis;
        VH_TRY(vh_wrap_axis(axes.dims[i], vh_rank(input), &axis));
        VH_CHECK(!flipped[axis], "axis %d is named twice", axis);
        flipped[axis] = true;
    }
    return mirror(call, flipped);
}

VH_KEEP_INTS(keep_sequence_axes, "seq_dim", "batch_dim")

static vh_status reverse_sequence(vh_call *call, void *state)
{
    const vh_tensor *input = vh_call_input(call, 0);
    int64_t time = ((const int64_t *)state)[0], batch = ((const int64_t *)state)[1];
    VH_CHECK(time != batch && MIN(time, batch) >= 0 && MAX(time, batch) < vh_rank(input),
             "seq_dim and batch_dim must be two axes of %s", VH_SHAPE_TEXT(input));
    vh_shape part = *vh_tensor_shape(input);
    vh_indices lengths;
    VH_TRY(vh_expect_rank(vh_call_input(call, 1), "seq_lengths", 1));
    VH_TRY(vh_read_indices(vh_call_input(call, 1), "seq_lengths", &lengths));
    VH_CHECK(lengths.count == part.dims[batch], "seq_lengths must have %" PRId64 " values",
             part.dims[batch]);
    VH_TRY(vh_check_indices(lengths, "seq_lengths", part.dims[time] + 1));
    vh_tensor *output;
    VH_TRY(vh_call_new_output(call, 0, &part, &output));
    memcpy(vh_tensor_data(output), vh_tensor_data(input), vh_tensor_bytes(input));
    part.dims[batch] = 1;
    for (int64_t i = 0; i < lengths.count; i++) {
        vh_strides to = vh_strides_of(output, vh_tensor_shape(input));
        vh_strides from = vh_strides_of(input, vh_tensor_shape(input));
        to.data += i * to.steps[batch];
        from.data += i * from.steps[batch];
        part.dims[time] = vh_index_at(lengths, i);
        vh_strides_flip(&from, (int)time, part.dims[time]);
        vh_copy_strided(&to, &from, &part, vh_element_size(input));
    }
    return VH_OK;
}

/* The total shift along each axis, in [0, size). */
static vh_status read_shifts(const vh_call *call, int64_t *out)
{
    const vh_tensor *input = vh_call_input(call, 0);
    const vh_tensor *shift = vh_call_input(call, 1), *axis = vh_call_input(call, 2);
    vh_indices shifts, axes;
    VH_TRY(vh_expect_min_rank(input, "input", 1));
    VH_TRY(vh_read_indices(shift, "shift", &shifts));
    VH_TRY(vh_read_indices(axis, "axis", &axes));
    VH_CHECK(vh_rank(shift) <= 1 && vh_shape_equal(vh_tensor_shape(shift), vh_tensor_shape(axis)),
             "shift and axis must be scalars, or vectors of one length");
    for (int64_t i = 0; i < axes.count; i++) {
        int along;
        VH_TRY(vh_wrap_axis(vh_index_at(axes, i), vh_rank(input), &along));
        int64_t size = MAX(vh_dim(input, along), 1);
        out[along] = (out[along] + vh_index_at(shifts, i) % size + size) % size;
    }
    return VH_OK;
}

/* Each shifted axis from `axis` on is two pieces that change places. */
static void roll_pieces(vh_strides to, vh_strides from, vh_shape shape, const int64_t *shifts,
                        int axis, size_t size)
{
    while (axis < shape.rank && shifts[axis] == 0)
        axis++;
    if (axis == shape.rank) {
        vh_copy_strided(&to, &from, &shape, size);
        return;
    }
    int64_t moved = shifts[axis], kept = shape.dims[axis] - moved;
    vh_strides tail = from;
    tail.data += kept * from.steps[axis];
    shape.dims[axis] = moved;
    roll_pieces(to, tail, shape, shifts, axis + 1, size);
    to.data += moved * to.steps[axis];
    shape.dims[axis] = kept;
    roll_pieces(to, from, shape, shifts, axis + 1, size);
}

static vh_status roll(vh_call *call, void *)
{
    const vh_tensor *input = vh_call_input(call, 0);
    const vh_shape *shape = vh_tensor_shape(input);
    int64_t shifts[VH_MAX_RANK] = {0};
    vh_tensor *output;
    VH_TRY(read_shifts(call, shifts));
    VH_TRY(vh_call_new_output(call, 0, shape, &output));
    if (vh_tensor_count(input) > 0)
        roll_pieces(vh_strides_of(output, shape), vh_strides_of(input, shape), *shape, shifts, 0,
                    vh_element_size(input));
    return VH_OK;
}

static const vh_op ops[] = {
    {"Transpose", "x:T, perm:Tperm -> y:T", "T:type, Tperm:type=\"int32\"", transpose},
    {"InvertPermutation", "x:T -> y:T", "T:type=\"int32\"", invert_permutation},
    {"Tile", "input:T, multiples:Tmultiples -> output:T", "T:type, Tmultiples:type=\"int32\"",
     tile},
    {"Reverse", "tensor:T, dims:bool -> output:T", "T:type", reverse},
    {"ReverseV2", "tensor:T, axis:Tidx -> output:T", "Tidx:type=\"int32\", T:type", reverse_v2},
    {"ReverseSequence", "input:T, seq_lengths:Tlen -> output:T",
     "seq_dim:int, batch_dim:int=0, T:type, Tlen:type=\"int64\"", reverse_sequence,
     keep_sequence_axes, g_free},
    {"Roll", "input:T, shift:Tshift, axis:Taxis -> output:T", "T:type, Tshift:type, Taxis:type",
     roll},
};
VH_OPS("Rearranging", ops);
