#include "worker/kernels/array/pad.h"

#include "worker/kernels/math/combine.h"

vh_status vh_read_margins(const vh_tensor *tensor, int first, int count, vh_margins *out)
{
    vh_indices sizes;
    VH_TRY(vh_read_indices(tensor, "paddings", &sizes));
    VH_CHECK(vh_shape_equal(vh_tensor_shape(tensor), VH_SHAPE(count, 2)),
             "paddings must have the shape [%d,2], not %s", count, VH_SHAPE_TEXT(tensor));
    VH_TRY(vh_check_indices(sizes, "paddings", (int64_t)1 << 56));
    *out = (vh_margins){{0}};
    for (int i = 0; i < count; i++) {
        out->before[first + i] = vh_index_at(sizes, 2 * i);
        out->after[first + i] = vh_index_at(sizes, 2 * i + 1);
    }
    return VH_OK;
}

vh_status vh_shape_with_margins(const vh_shape *shape, const vh_margins *margins, int sign,
                                vh_shape *out)
{
    int64_t dims[VH_MAX_RANK];
    for (int i = 0; i < shape->rank; i++)
        dims[i] = shape->dims[i] + sign * (margins->before[i] + margins->after[i]);
    return vh_context(vh_shape_set(out, shape->rank, dims), "the margins do not fit %s",
                      vh_shape_format(shape).text);
}

vh_strides vh_strides_inside(const vh_tensor *padded, const vh_shape *shape,
                             const vh_margins *margins)
{
    vh_strides layout = vh_strides_of(padded, shape);
    for (int i = 0; i < shape->rank; i++)
        layout.data += margins->before[i] * layout.steps[i];
    return layout;
}

void vh_copy_inside(vh_tensor *padded, const vh_tensor *input, const vh_margins *margins)
{
    vh_strides to = vh_strides_inside(padded, vh_tensor_shape(padded), margins);
    vh_strides from = vh_strides_of(input, vh_tensor_shape(input));
    vh_copy_strided(&to, &from, vh_tensor_shape(input), vh_element_size(input));
}

static vh_status pad(vh_call *call, void *)
{
    const vh_tensor *input = vh_call_input(call, 0), *value = vh_call_input(call, 2);
    vh_margins margins;
    vh_shape shape;
    vh_tensor *output;
    if (value)
        VH_TRY(vh_expect_rank(value, "constant_values", 0));
    VH_TRY(vh_read_margins(vh_call_input(call, 1), 0, vh_rank(input), &margins));
    VH_TRY(vh_shape_with_margins(vh_tensor_shape(input), &margins, 1, &shape));
    if (vh_shape_count(&shape) == vh_tensor_count(input))
        return vh_call_view_output(call, 0, input, 0, &shape);
    VH_TRY(vh_filled_output(call, 0, &shape, value ? vh_tensor_data(value) : NULL, &output));
    vh_copy_inside(output, input, &margins);
    return VH_OK;
}

/* The state is 1 if the mirror lies on the edge element, so that this is not repeated, else 0. */
static vh_status create_mirror(const vh_node *node, void **state)
{
    return vh_attr_choice(node, "mode", (const char *const[]){"SYMMETRIC", "REFLECT", NULL},
                          *state = g_new0(int, 1));
}

static vh_status check_mirror(const vh_shape *inner, const vh_margins *margins, int edge)
{
    for (int i = 0; i < inner->rank; i++)
        VH_CHECK(MAX(margins->before[i], margins->after[i]) <= inner->dims[i] - edge,
                 "axis %d of %s is too short to mirror into its paddings", i,
                 vh_shape_format(inner).text);
    return VH_OK;
}

/* One margin along one axis, and where its mirror image lies. */
typedef struct reflection {
    vh_shape shape;
    vh_strides margin, image;
} reflection;

static reflection reflect(const vh_tensor *padded, const vh_margins *margins, int axis, bool after,
                          int edge)
{
    reflection result = {*vh_tensor_shape(padded)};
    result.margin = result.image = vh_strides_of(padded, &result.shape);
    int64_t size = after ? margins->after[axis] : margins->before[axis];
    int64_t start = after ? result.shape.dims[axis] - size : 0;
    result.shape.dims[axis] = size;
    result.margin.data += start * result.margin.steps[axis];
    result.image.data += (after ? start - size - edge : size + edge) * result.image.steps[axis];
    vh_strides_flip(&result.image, axis, size);
    return result;
}

static vh_status mirror_pad(vh_call *call, void *state)
{
    const vh_tensor *input = vh_call_input(call, 0);
    vh_margins margins;
    vh_shape shape;
    vh_tensor *output;
    VH_TRY(vh_read_margins(vh_call_input(call, 1), 0, vh_rank(input), &margins));
    VH_TRY(check_mirror(vh_tensor_shape(input), &margins, *(int *)state));
    VH_TRY(vh_shape_with_margins(vh_tensor_shape(input), &margins, 1, &shape));
    VH_TRY(vh_call_new_output(call, 0, &shape, &output));
    vh_copy_inside(output, input, &margins);
    /* Corners get their values from the last axis that reaches them. */
    for (int side = 0; side < 2 * shape.rank; side++) {
        reflection part = reflect(output, &margins, side / 2, side % 2, *(int *)state);
        vh_copy_strided(&part.margin, &part.image, &part.shape, vh_element_size(input));
    }
    return VH_OK;
}

static vh_status add_margin_to_image(const reflection *part, vh_dtype dtype)
{
    g_autoptr(vh_tensor) margin = NULL;
    g_autoptr(vh_tensor) image = NULL;
    g_autoptr(vh_tensor) sum = NULL;
    VH_TRY(vh_strided_tensor(dtype, &part->margin, &part->shape, &margin));
    VH_TRY(vh_strided_tensor(dtype, &part->image, &part->shape, &image));
    VH_TRY(vh_tensor_add(margin, image, &sum));
    vh_strides packed = vh_strides_of(sum, &part->shape);
    vh_copy_strided(&part->image, &packed, &part->shape, vh_dtype_size(dtype));
    return VH_OK;
}

static vh_status mirror_pad_grad(vh_call *call, void *state)
{
    const vh_tensor *input = vh_call_input(call, 0);
    const vh_shape *padded = vh_tensor_shape(input);
    vh_margins margins;
    vh_shape shape;
    VH_TRY(vh_read_margins(vh_call_input(call, 1), 0, padded->rank, &margins));
    VH_TRY(vh_shape_with_margins(padded, &margins, -1, &shape));
    VH_TRY(check_mirror(&shape, &margins, *(int *)state));
    g_autoptr(vh_tensor) sums = NULL;
    VH_TRY(vh_tensor_from(vh_tensor_dtype(input), padded, vh_tensor_data(input), &sums));
    for (int side = 0; side < 2 * shape.rank; side++) {
        reflection part = reflect(sums, &margins, side / 2, side % 2, *(int *)state);
        VH_TRY(add_margin_to_image(&part, vh_tensor_dtype(input)));
    }
    vh_strides inside = vh_strides_inside(sums, padded, &margins);
    return vh_strided_output(call, sums, &inside, &shape, &shape);
}

#define PAD_TYPES "T:type, Tpaddings:type=\"int32\""

static const vh_op ops[] = {
    {"Pad", "input:T, paddings:Tpaddings -> output:T", PAD_TYPES, pad},
    {"PadV2", "input:T, paddings:Tpaddings, constant_values:T -> output:T", PAD_TYPES, pad},
    {"MirrorPad", "input:T, paddings:Tpaddings -> output:T", PAD_TYPES ", mode:string", mirror_pad,
     create_mirror, g_free},
    {"MirrorPadGrad", "input:T, paddings:Tpaddings -> output:T", PAD_TYPES ", mode:string",
     mirror_pad_grad, create_mirror, g_free},
};
VH_OPS("Rearranging", ops);
