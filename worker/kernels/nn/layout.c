#include "worker/kernels/nn/layout.h"

#include "worker/kernels/array/move.h"

vh_status vh_attr_channels_first(const vh_node *node, bool *out)
{
    static const char *const formats[] = {"NHWC", "NCHW", "NDHWC", "NCDHW", NULL};
    int format;
    VH_TRY(vh_attr_choice(node, "data_format", formats, &format));
    *out = format % 2;
    return VH_OK;
}

/* Swaps the dimensions [1, split) with those after them. */
static vh_shape rotated(const vh_shape *shape, int split)
{
    vh_shape result = *shape;
    for (int i = 1; i < shape->rank; i++)
        result.dims[i] = shape->dims[1 + (i + split - 2) % (shape->rank - 1)];
    return result;
}

static vh_status rotate(vh_math *m, const vh_tensor *x, int split, const vh_tensor **out)
{
    const vh_shape *shape = vh_tensor_shape(x);
    vh_shape result = rotated(shape, split);
    VH_TRY(vh_math_temporary(m, vh_tensor_dtype(x), &result, out));
    int64_t rows = vh_dims_product(shape, 1, split);
    int64_t columns = vh_dims_product(shape, split, shape->rank);
    vh_shape walk = {3, {shape->dims[0], columns, rows}};
    int64_t size = (int64_t)vh_element_size(x);
    vh_strides to = vh_strides_of(*out, &walk);
    vh_strides from = {vh_tensor_data(x), {to.steps[0], size, columns * size}};
    vh_copy_strided(&to, &from, &walk, size);
    return VH_OK;
}

vh_shape vh_shape_channels_last(const vh_shape *shape, bool channels_first)
{
    return channels_first ? rotated(shape, 2) : *shape;
}

vh_status vh_math_image(vh_math *m, int index, bool channels_first, const vh_tensor **out)
{
    *out = vh_math_input(m, index);
    VH_TRY(vh_expect_min_rank(*out, "an image", 2));
    return channels_first ? rotate(m, *out, 2, out) : VH_OK;
}

vh_status vh_math_set_image(vh_math *m, int index, bool channels_first, const vh_tensor *image)
{
    if (channels_first)
        VH_TRY(rotate(m, image, vh_rank(image) - 1, &image));
    return vh_math_set_output(m, index, image);
}
