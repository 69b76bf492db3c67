/* Slice, and Python's whole slicing syntax: StridedSlice, its gradient and its assignment. */
#include "worker/kernels/array/move.h"

static vh_status slice(vh_call *call, void *)
{
    const vh_tensor *input = vh_call_input(call, 0);
    vh_shape begin, size;
    VH_TRY(vh_read_ints(vh_call_input(call, 1), "begin", &begin));
    VH_TRY(vh_read_ints(vh_call_input(call, 2), "size", &size));
    VH_CHECK(begin.rank == vh_rank(input) && size.rank == begin.rank,
             "begin and size must have a value for each dimension of %s", VH_SHAPE_TEXT(input));
    vh_strides from = vh_strides_of(input, vh_tensor_shape(input));
    for (int i = 0; i < size.rank; i++) {
        int64_t start = begin.dims[i], room = vh_dim(input, i) - start;
        size.dims[i] = size.dims[i] == -1 ? room : size.dims[i];
        VH_CHECK(start >= 0 && size.dims[i] >= 0 && size.dims[i] <= room,
                 "%" PRId64 " elements from %" PRId64 " do not fit axis %d of %s", size.dims[i],
                 start, i, VH_SHAPE_TEXT(input));
        from.data += start * from.steps[i];
    }
    return vh_strided_output(call, input, &from, &size, &size);
}

/* Bit i of each mask is about entry i of begin, end and strides. */
typedef struct slice_masks {
    int64_t begin, end, ellipsis, new_axis, shrink;
} slice_masks;

VH_KEEP_INTS(keep_masks, "begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask",
             "shrink_axis_mask")

/* What a strided slice selects from an array. */
typedef struct selection {
    vh_shape counts; /* Along each of the array's axes. */
    int64_t start[VH_MAX_RANK], stride[VH_MAX_RANK];
    vh_shape shape; /* The result's: with new axes, without those that were indexed. */
} selection;

static void select_along(selection *out, int64_t start, int64_t stride, int64_t count)
{
    int axis = out->counts.rank++;
    out->start[axis] = count > 0 ? start : 0;
    out->stride[axis] = count > 1 ? stride : 1;
    out->counts.dims[axis] = count;
}

static vh_status select_whole(selection *out, const vh_shape *array, int axes)
{
    VH_TRY(vh_shape_append(&out->shape, array, out->counts.rank, out->counts.rank + axes));
    for (int i = 0; i < axes; i++)
        select_along(out, 0, 1, array->dims[out->counts.rank]);
    return VH_OK;
}

static vh_status select_index(selection *out, int64_t size, int64_t index, int64_t stride)
{
    VH_CHECK(stride > 0, "a single index needs a positive stride");
    VH_CHECK(index >= -size && index < size,
             "index %" PRId64 " is out of bounds for axis %d of size %" PRId64, index,
             out->counts.rank, size);
    select_along(out, index < 0 ? index + size : index, 1, 1);
    return VH_OK;
}

/* A bound is NULL where it is left out. */
static vh_status select_range(selection *out, int64_t size, const int64_t *begin,
                              const int64_t *end, int64_t stride)
{
    int64_t low = stride > 0 ? 0 : -1, high = low + size;
    int64_t first = stride > 0 ? low : high, last = stride > 0 ? high : low;
    if (begin)
        first = CLAMP(*begin < 0 ? *begin + size : *begin, low, high);
    if (end)
        last = CLAMP(*end < 0 ? *end + size : *end, low, high);
    int64_t count = 0;
    if (stride > 0 ? last > first : last < first)
        count = 1 + (last - first + (stride > 0 ? -1 : 1)) / stride;
    select_along(out, first, stride, count);
    return vh_shape_append(&out->shape, VH_SHAPE(count), 0, 1);
}

/* Reads inputs 1 to 3. */
static vh_status select_strided(const vh_call *call, const slice_masks *masks,
                                const vh_shape *array, selection *out)
{
    vh_shape begin, end, strides;
    VH_TRY(vh_read_ints(vh_call_input(call, 1), "begin", &begin));
    VH_TRY(vh_read_ints(vh_call_input(call, 2), "end", &end));
    VH_TRY(vh_read_ints(vh_call_input(call, 3), "strides", &strides));
    VH_CHECK(begin.rank == end.rank && end.rank == strides.rank,
             "begin, end and strides differ in length");
    VH_CHECK(!(masks->ellipsis & (masks->ellipsis - 1)), "a slice may have only one ellipsis");
    uint64_t entries = ((uint64_t)1 << begin.rank) - 1;
    int spare = array->rank - __builtin_popcountll(entries & ~(masks->ellipsis | masks->new_axis));
    VH_CHECK(spare >= 0, "too many indices for the shape %s", vh_shape_format(array).text);

    out->counts.rank = out->shape.rank = 0;
    for (int i = 0; i < begin.rank; i++) {
        if (masks->ellipsis >> i & 1) {
            VH_TRY(select_whole(out, array, spare));
        } else if (masks->new_axis >> i & 1) {
            VH_TRY(vh_shape_append(&out->shape, VH_SHAPE(1), 0, 1));
        } else {
            int64_t size = array->dims[out->counts.rank], stride = strides.dims[i];
            VH_CHECK(stride != 0, "stride %d is zero", i);
            VH_TRY(masks->shrink >> i & 1
                       ? select_index(out, size, begin.dims[i], stride)
                       : select_range(out, size, masks->begin >> i & 1 ? NULL : &begin.dims[i],
                                      masks->end >> i & 1 ? NULL : &end.dims[i], stride));
        }
    }
    return select_whole(out, array, array->rank - out->counts.rank);
}

static vh_strides selected_layout(const vh_tensor *array, const selection *selected)
{
    vh_strides layout = vh_strides_of(array, vh_tensor_shape(array));
    for (int i = 0; i < selected->counts.rank; i++) {
        layout.data += selected->start[i] * layout.steps[i];
        layout.steps[i] *= selected->stride[i];
    }
    return layout;
}

static vh_status strided_slice(vh_call *call, void *state)
{
    const vh_tensor *input = vh_call_input(call, 0);
    selection selected;
    VH_TRY(select_strided(call, state, vh_tensor_shape(input), &selected));
    vh_strides from = selected_layout(input, &selected);
    return vh_strided_output(call, input, &from, &selected.counts, &selected.shape);
}

static vh_status strided_slice_grad(vh_call *call, void *state)
{
    const vh_tensor *gradient = vh_call_input(call, 4);
    vh_shape shape;
    selection selected;
    VH_TRY(vh_read_shape(vh_call_input(call, 0), "shape", &shape));
    VH_TRY(select_strided(call, state, &shape, &selected));
    VH_CHECK(vh_shape_equal(vh_tensor_shape(gradient), &selected.shape),
             "dy has the shape %s, not %s", VH_SHAPE_TEXT(gradient),
             vh_shape_format(&selected.shape).text);
    vh_tensor *output;
    VH_TRY(vh_call_zero_output(call, 0, &shape, &output));
    vh_strides to = selected_layout(output, &selected),
               from = vh_strides_of(gradient, &selected.counts);
    vh_copy_strided(&to, &from, &selected.counts, vh_element_size(output));
    return VH_OK;
}

/* Lays `value` over the selection, repeating it along the axes where it has one element. */
static vh_status broadcast_over(const vh_tensor *value, const selection *selected, vh_strides *out)
{
    const vh_shape *shape = &selected->shape;
    vh_strides packed = vh_strides_of(value, vh_tensor_shape(value));
    *out = (vh_strides){packed.data};
    /* Axes of other sizes than one come in the same order in the result as in the array. */
    int axis = selected->counts.rank;
    for (int i = 1; i <= MAX(shape->rank, vh_rank(value)); i++) {
        int64_t want = i <= shape->rank ? shape->dims[shape->rank - i] : 1;
        int64_t have = i <= vh_rank(value) ? vh_dim(value, vh_rank(value) - i) : 1;
        VH_CHECK(have == want || have == 1, "cannot assign the shape %s to a slice of the shape %s",
                 VH_SHAPE_TEXT(value), vh_shape_format(shape).text);
        if (want == 1)
            continue;
        while (axis > 0 && selected->counts.dims[--axis] == 1)
            ;
        out->steps[axis] = have == 1 ? 0 : packed.steps[vh_rank(value) - i];
    }
    return VH_OK;
}

static vh_status strided_slice_update(vh_call *call, void *state)
{
    selection selected;
    vh_strides from;
    vh_tensor *output;
    VH_TRY(select_strided(call, state, vh_tensor_shape(vh_call_input(call, 0)), &selected));
    VH_TRY(broadcast_over(vh_call_input(call, 4), &selected, &from));
    VH_TRY(vh_copied_output(call, &output));
    vh_strides to = selected_layout(output, &selected);
    vh_copy_strided(&to, &from, &selected.counts, vh_element_size(output));
    return VH_OK;
}

#define BOUNDS "begin:Index, end:Index, strides:Index"
#define MASKS                                                                     \
    "T:type, Index:type, begin_mask:int=0, end_mask:int=0, ellipsis_mask:int=0, " \
    "new_axis_mask:int=0, shrink_axis_mask:int=0"

static const vh_op ops[] = {
    {"Slice", "input:T, begin:Index, size:Index -> output:T", "T:type, Index:type", slice},
    {"StridedSlice", "input:T, " BOUNDS " -> output:T", MASKS, strided_slice, keep_masks, g_free},
    {"StridedSliceGrad", "shape:Index, " BOUNDS ", dy:T -> output:T", MASKS, strided_slice_grad,
     keep_masks, g_free},
    {"TensorStridedSliceUpdate", "input:T, " BOUNDS ", value:T -> output:T", MASKS,
     strided_slice_update, keep_masks, g_free},
};
VH_OPS("Slicing and joining", ops);
