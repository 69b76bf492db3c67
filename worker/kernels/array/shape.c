/* Ops that report a shape, or change it without moving any element. */
#include "worker/kernels/array/shape.h"

#include "worker/kernels/array/move.h"

static vh_status shapes(vh_call *call, void *)
{
    for (int i = 0; i < vh_call_input_count(call); i++) {
        const vh_shape *shape = vh_tensor_shape(vh_call_input(call, i));
        VH_TRY(vh_call_int_output(call, i, VH_SHAPE(shape->rank), shape->dims));
    }
    return VH_OK;
}

static vh_status size(vh_call *call, void *)
{
    return vh_call_int_output(call, 0, VH_SCALAR,
                              &(int64_t){vh_tensor_count(vh_call_input(call, 0))});
}

static vh_status rank(vh_call *call, void *)
{
    return vh_call_int_output(call, 0, VH_SCALAR, &(int64_t){vh_rank(vh_call_input(call, 0))});
}

vh_status vh_read_dims(const vh_tensor *tensor, const char *what, vh_shape *out)
{
    if (vh_rank(tensor) > 0)
        return vh_read_ints(tensor, what, out);
    out->rank = 1;
    return vh_read_int(tensor, what, out->dims);
}

vh_status vh_shape_infer(const vh_shape *from, const vh_shape *pattern, vh_shape *out)
{
    vh_shape known = *pattern;
    int unknown = -1;
    for (int i = 0; i < known.rank; i++) {
        if (known.dims[i] != -1)
            continue;
        VH_CHECK(unknown < 0, "the shape %s has two unknown sizes", vh_shape_format(pattern).text);
        known.dims[unknown = i] = 1;
    }
    VH_TRY(vh_shape_set(out, known.rank, known.dims));
    if (unknown >= 0) {
        /* Where both are empty, the other dimensions decide. */
        int64_t least = vh_shape_count(&known) == 0, have = 1, taken = 1;
        for (int i = 0; i < from->rank; i++)
            have *= MAX(from->dims[i], least);
        for (int i = 0; i < known.rank; i++)
            taken *= MAX(known.dims[i], 1);
        out->dims[unknown] = have / taken;
    }
    VH_CHECK(vh_shape_count(out) == vh_shape_count(from), "cannot reshape %s to %s",
             vh_shape_format(from).text, vh_shape_format(pattern).text);
    return VH_OK;
}

static vh_status reshape(vh_call *call, void *)
{
    const vh_tensor *input = vh_call_input(call, 0);
    vh_shape pattern, shape;
    VH_TRY(vh_read_dims(vh_call_input(call, 1), "shape", &pattern));
    VH_TRY(vh_shape_infer(vh_tensor_shape(input), &pattern, &shape));
    return vh_call_view_output(call, 0, input, 0, &shape);
}

vh_status vh_shape_splice(const vh_shape *shape, int first, int end, const vh_shape *middle,
                          vh_shape *out)
{
    out->rank = 0;
    VH_TRY(vh_shape_append(out, shape, 0, first));
    VH_TRY(vh_shape_append(out, middle, 0, middle->rank));
    return vh_shape_append(out, shape, end, shape->rank);
}

vh_status vh_shape_extend(vh_shape *total, const vh_shape *part, int axis)
{
    bool agree = part->rank == total->rank;
    for (int i = 0; agree && i < part->rank; i++)
        agree = i == axis || part->dims[i] == total->dims[i];
    VH_CHECK(agree, "cannot join the shapes %s and %s along axis %d", vh_shape_format(total).text,
             vh_shape_format(part).text, axis);
    total->dims[axis] += part->dims[axis];
    return vh_shape_set(total, total->rank, total->dims);
}

bool vh_shape_has_ends(const vh_shape *shape, const vh_shape *head, int head_rank,
                       const vh_shape *tail, int tail_first)
{
    int tail_rank = tail->rank - tail_first;
    return shape->rank == head_rank + tail_rank &&
           memcmp(shape->dims, head->dims, head_rank * sizeof(int64_t)) == 0 &&
           memcmp(shape->dims + head_rank, tail->dims + tail_first, tail_rank * sizeof(int64_t)) ==
               0;
}

vh_status vh_read_pattern(const vh_tensor *tensor, vh_shape *out)
{
    VH_TRY(vh_read_dims(tensor, "a shape", out));
    for (int i = 0; i < out->rank; i++)
        VH_CHECK(out->dims[i] == -1 || (out->dims[i] >= 0 && vh_rank(tensor) > 0),
                 "a shape must be the scalar -1, or a vector of sizes and -1s");
    out->rank = vh_rank(tensor) > 0 ? out->rank : -1;
    return VH_OK;
}

vh_status vh_pattern_merge(vh_shape *pattern, const vh_shape *other)
{
    if (pattern->rank < 0)
        *pattern = *other;
    bool agree = other->rank < 0 || other->rank == pattern->rank;
    for (int i = 0; agree && i < other->rank; i++)
        agree = MIN(pattern->dims[i], other->dims[i]) < 0 || pattern->dims[i] == other->dims[i];
    VH_CHECK(agree, "the shapes %s and %s differ", vh_shape_format(pattern).text,
             vh_shape_format(other).text);
    for (int i = 0; i < other->rank; i++)
        pattern->dims[i] = MAX(pattern->dims[i], other->dims[i]);
    return VH_OK;
}

bool vh_pattern_is_known(const vh_shape *pattern)
{
    bool known = pattern->rank >= 0;
    for (int i = 0; i < pattern->rank; i++)
        known &= pattern->dims[i] >= 0;
    return known;
}

static vh_status expand_dims(vh_call *call, void *)
{
    const vh_tensor *input = vh_call_input(call, 0);
    int axis;
    vh_shape shape;
    VH_TRY(vh_read_axis(vh_call_input(call, 1), vh_rank(input) + 1, &axis));
    VH_TRY(vh_shape_splice(vh_tensor_shape(input), axis, axis, VH_SHAPE(1), &shape));
    return vh_call_view_output(call, 0, input, 0, &shape);
}

typedef struct squeeze_state {
    size_t count;
    int64_t axes[2 * VH_MAX_RANK];
} squeeze_state;

static vh_status create_squeeze(const vh_node *node, void **state)
{
    squeeze_state *kept = *state = g_new0(squeeze_state, 1);
    return vh_attr_int64_list(node, "squeeze_dims", G_N_ELEMENTS(kept->axes), kept->axes,
                              &kept->count);
}

static vh_status squeeze(vh_call *call, void *state)
{
    const squeeze_state *kept = state;
    const vh_tensor *input = vh_call_input(call, 0);
    bool named[VH_MAX_RANK] = {false};
    for (size_t i = 0; i < kept->count; i++) {
        int axis;
        VH_TRY(vh_wrap_axis(kept->axes[i], vh_rank(input), &axis));
        VH_CHECK(vh_dim(input, axis) == 1, "cannot squeeze axis %d of %s", axis,
                 VH_SHAPE_TEXT(input));
        named[axis] = true;
    }
    vh_shape shape = {0};
    for (int i = 0; i < vh_rank(input); i++) {
        if (kept->count ? !named[i] : vh_dim(input, i) != 1)
            shape.dims[shape.rank++] = vh_dim(input, i);
    }
    return vh_call_view_output(call, 0, input, 0, &shape);
}

static vh_status bitcast(vh_call *call, void *)
{
    const vh_tensor *input = vh_call_input(call, 0);
    vh_dtype from = vh_tensor_dtype(input), to = vh_call_output_dtype(call, 0);
    VH_CHECK(vh_dtype_is(from, VH_KINDS_NUMBER | VH_KIND_BOOL) && vh_dtype_is(to, VH_KINDS_NUMBER),
             "cannot read the bits of %s as %s", vh_dtype_name(from), vh_dtype_name(to));
    int64_t from_size = (int64_t)vh_dtype_size(from), to_size = (int64_t)vh_dtype_size(to);
    vh_shape shape = *vh_tensor_shape(input);
    if (from_size > to_size) {
        VH_TRY(vh_shape_append(&shape, VH_SHAPE(from_size / to_size), 0, 1));
    } else if (from_size < to_size) {
        VH_CHECK(shape.rank > 0 && shape.dims[shape.rank - 1] == to_size / from_size,
                 "the last dimension of %s must be %" PRId64 " to make %s", VH_SHAPE_TEXT(input),
                 to_size / from_size, vh_dtype_name(to));
        shape.rank--;
    }
    vh_tensor *output;
    VH_TRY(vh_call_new_output(call, 0, &shape, &output));
    memcpy(vh_tensor_data(output), vh_tensor_data(input), vh_tensor_bytes(output));
    return VH_OK;
}

static const vh_op ops[] = {
    {"Shape", "input:T -> output:out_type", "T:type, out_type:type=\"int32\"", shapes},
    {"ShapeN", "input:N*T -> output:N*out_type", "N:int, T:type, out_type:type=\"int32\"", shapes},
    {"Size", "input:T -> output:out_type", "T:type, out_type:type=\"int32\"", size},
    {"Rank", "input:T -> output:int32", "T:type", rank},
    {"Reshape", "tensor:T, shape:Tshape -> output:T", "T:type, Tshape:type=\"int32\"", reshape},
    {"ExpandDims", "input:T, dim:Tdim -> output:T", "T:type, Tdim:type=\"int32\"", expand_dims},
    {"Squeeze", "input:T -> output:T", "T:type, squeeze_dims:list(int)=[]", squeeze, create_squeeze,
     g_free},
    {"Bitcast", "input:T -> output:type", "T:type, type:type", bitcast},
};
VH_OPS("Shapes", ops);
