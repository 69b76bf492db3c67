/* The convolution ops: their shapes, layouts and padding. */
#include "worker/kernels/nn/convolution.h"

#include "worker/kernels/array/move.h"
#include "worker/kernels/math/reduce.h"
#include "worker/kernels/math/walk.h"

#define MOST_PARTS 16
#define LEAST_PART_PIXELS (8 * VH_PIXEL_BLOCK)
#define MOST_PART_ELEMENTS (1 << 20) /* In all parts together, if there are several. */

typedef struct {
    int rank;
    bool depthwise;
} variant;

static vh_status create(const vh_node *node, void **state)
{
    VH_TRY(vh_window_create(node, ((const variant *)vh_math_node_data(node))->rank, state));
    VH_CHECK(((vh_window *)*state)->channel_stride == 1, "strides must be 1 along the channels");
    return VH_OK;
}

void vh_pixel_offsets(const vh_convolution *c, int64_t first, int64_t count, int64_t *out)
{
    const vh_window *w = &c->window;
    int64_t step = w->stride[2] * c->in_channels;
    for (int64_t line = first / w->out[2], x = first % w->out[2]; count > 0; line++, x = 0) {
        int64_t y = line % w->out[1], plane = line / w->out[1];
        int64_t z = plane % w->out[0], item = plane / w->out[0];
        int64_t row = (item * c->padded[0] + z * w->stride[0]) * c->padded[1] + y * w->stride[1];
        for (; x < w->out[2] && count > 0; x++, count--)
            *out++ = row * c->padded[2] * c->in_channels + x * step;
    }
}

vh_status vh_make_ladder(vh_math *m, int64_t count, int64_t step, const int64_t **out)
{
    void *rungs;
    VH_TRY(vh_math_scratch(m, VH_INT64, VH_SHAPE(count), &rungs));
    for (int64_t i = 0; i < count; i++)
        ((int64_t *)rungs)[i] = i * step;
    *out = rungs;
    return VH_OK;
}

static vh_status list_taps(vh_convolution *c)
{
    const vh_window *w = &c->window;
    void *offsets;
    VH_TRY(vh_math_scratch(c->m, VH_INT64, VH_SHAPE(c->taps), &offsets));
    for (int64_t tap = 0; tap < c->taps; tap++) {
        int64_t x = tap % w->size[2] * w->dilation[2];
        int64_t y = tap / w->size[2] % w->size[1] * w->dilation[1];
        int64_t z = tap / w->size[2] / w->size[1] * w->dilation[0];
        ((int64_t *)offsets)[tap] = ((z * c->padded[1] + y) * c->padded[2] + x) * c->in_channels;
    }
    c->tap_offsets = offsets;
    return VH_OK;
}

/* A depthwise convolution is one with a group for each result, on an image with repeated channels.
 */
static vh_status divide_channels(vh_convolution *c, bool depthwise, int64_t in, int64_t out)
{
    int64_t channels = c->window.channels;
    VH_CHECK(depthwise ? in == channels : in > 0 && channels > 0 && channels % in == 0,
             "a filter for %" PRId64 " channels does not fit an image with %" PRId64, in, channels);
    c->groups = depthwise ? in * out : channels / in;
    VH_CHECK(depthwise || out % c->groups == 0,
             "%" PRId64 " filters do not divide into %" PRId64 " groups", out, c->groups);
    c->group_in = depthwise ? 1 : in;
    c->group_out = depthwise ? 1 : out / c->groups;
    c->in_channels = c->groups * c->group_in;
    c->out_channels = c->groups * c->group_out;
    return VH_OK;
}

static vh_shape padded_shape(const vh_convolution *c)
{
    return (vh_shape){5,
                      {c->window.batch, c->padded[0], c->padded[1], c->padded[2], c->in_channels}};
}

static vh_status plan(vh_math *m, const vh_shape *image, const vh_shape *filter, vh_convolution *c)
{
    *c = (vh_convolution){m, *(const vh_window *)m->state};
    vh_window *w = &c->window;
    VH_CHECK(m->type != VH_INT64, "convolution does not take %s", vh_dtype_name(m->declared));
    VH_CHECK(filter->rank == w->rank, "the filter must have rank %d, not the shape %s", w->rank,
             vh_shape_format(filter).text);
    for (int axis = 0, own = w->rank - 2 - VH_AXES; axis < VH_AXES; axis++, own++) {
        w->size[axis] = own < 0 ? 1 : filter->dims[own];
        VH_CHECK(w->size[axis] > 0 && w->size[axis] <= INT32_MAX, "the filter's shape is %s",
                 vh_shape_format(filter).text);
    }
    VH_TRY(vh_window_place(w, image));
    VH_TRY(divide_channels(c, ((const variant *)m->data)->depthwise, filter->dims[w->rank - 2],
                           filter->dims[w->rank - 1]));
    for (int axis = 0; axis < VH_AXES; axis++)
        c->padded[axis] = w->before[axis] + w->in[axis] + w->after[axis];
    vh_shape padded = padded_shape(c), checked;
    VH_TRY(vh_shape_set(&checked, padded.rank, padded.dims));
    c->pixels = c->out_channels ? w->batch * vh_volume(w->out) : 0;
    c->taps = vh_volume(w->size);
    return c->pixels ? list_taps(c) : VH_OK;
}

static const vh_convolver *convolver(const vh_convolution *c)
{
    if (vh_tiles_suit(c))
        return &vh_tile_convolver;
    bool channelwise = c->groups > 1 && c->group_in == 1 && c->group_out == 1;
    return channelwise ? &vh_channelwise_convolver : &vh_dense_convolver;
}

static bool is_padded(const vh_convolution *c)
{
    return memcmp(c->padded, c->window.in, sizeof c->padded) != 0;
}

typedef struct {
    const vh_convolution *c;
    char *bare; /* NULL to clear the padded image. */
    bool to_bare;
} padding_job;

static void move_lines(void *context, int64_t first, int64_t end)
{
    const padding_job *job = context;
    const vh_convolution *c = job->c;
    const vh_window *w = &c->window;
    size_t pixel = c->in_channels * c->m->size, bare_line = w->in[2] * pixel;
    for (int64_t line = first; line < end; line++) {
        int64_t y = line % c->padded[1] - w->before[1], plane = line / c->padded[1];
        int64_t z = plane % c->padded[0] - w->before[0], item = plane / c->padded[0];
        char *padded = c->image + line * c->padded[2] * pixel,
             *middle = padded + w->before[2] * pixel;
        if (!job->bare || y < 0 || y >= w->in[1] || z < 0 || z >= w->in[0]) {
            if (!job->to_bare)
                memset(padded, 0, c->padded[2] * pixel);
            continue;
        }
        char *bare = job->bare + ((item * w->in[0] + z) * w->in[1] + y) * bare_line;
        if (job->to_bare) {
            memcpy(bare, middle, bare_line);
        } else {
            memset(padded, 0, middle - padded);
            memcpy(middle, bare, bare_line);
            memset(middle + bare_line, 0, w->after[2] * pixel);
        }
    }
}

static void move_image(const vh_convolution *c, void *bare, bool to_bare)
{
    vh_pool_run(c->window.batch * c->padded[0] * c->padded[1],
                20 + 0.2 * (double)(c->padded[2] * c->in_channels), move_lines,
                &(padding_job){c, bare, to_bare});
}

static vh_status make_padded(vh_convolution *c, void *bare)
{
    vh_shape shape = padded_shape(c);
    void *padded;
    VH_TRY(vh_math_scratch(c->m, c->m->type, &shape, &padded));
    c->image = padded;
    move_image(c, bare, false);
    return VH_OK;
}

static vh_status use_image(vh_convolution *c, const vh_tensor *image)
{
    void *bare = vh_tensor_data(image);
    int64_t count = vh_tensor_count(image), repeats = c->in_channels / c->window.channels;
    if (repeats > 1) {
        VH_TRY(vh_math_reshape(c->m, image, VH_SHAPE(count, 1), &image));
        VH_TRY(vh_math_scratch(c->m, c->m->type, VH_SHAPE(count, repeats), &bare));
        vh_broadcast_copy(image, VH_SHAPE(count, repeats), bare);
    }
    c->image = bare;
    return is_padded(c) ? make_padded(c, bare) : VH_OK;
}

static vh_status forward(vh_math *m)
{
    bool channels_first = ((const vh_window *)m->state)->channels_first;
    const vh_tensor *image, *result;
    vh_convolution c;
    vh_shape shape;
    VH_TRY(vh_math_image(m, 0, channels_first, &image));
    VH_TRY(plan(m, vh_tensor_shape(image), vh_math_shape(m, 1), &c));
    VH_TRY(vh_window_result(&c.window, c.out_channels, &shape));
    VH_TRY(vh_math_temporary(m, m->type, &shape, &result));
    c.filter = vh_tensor_data(vh_math_input(m, 1));
    c.result = vh_tensor_data(result);
    if (c.pixels > 0) {
        VH_TRY(use_image(&c, image));
        VH_TRY(convolver(&c)->forward(&c));
    }
    return vh_math_set_image(m, 0, channels_first, result);
}

/* The sizes may leave out the batch and the channels, which the other inputs then give. */
static vh_status read_image_shape(const vh_math *m, vh_shape *out)
{
    const vh_window *w = m->state;
    vh_shape given;
    VH_TRY(vh_read_shape(vh_math_input(m, 0), "input_sizes", &given));
    VH_TRY(vh_expect_rank(vh_math_input(m, 1), "filter", w->rank));
    VH_TRY(vh_expect_rank(vh_math_input(m, 2), "out_backprop", w->rank));
    if (given.rank == 2 && w->rank == 4)
        return vh_shape_set(out, 4,
                            (int64_t[]){vh_math_shape(m, 2)->dims[0], given.dims[0], given.dims[1],
                                        vh_math_shape(m, 1)->dims[2]});
    *out = vh_shape_channels_last(&given, w->channels_first);
    return VH_OK;
}

static vh_status fill_image_gradient(vh_convolution *c, const vh_tensor *gradient)
{
    int64_t count = vh_tensor_count(gradient), repeats = c->in_channels / c->window.channels;
    const vh_tensor *bare = gradient;
    if (repeats > 1)
        VH_TRY(vh_math_temporary(c->m, c->m->type, VH_SHAPE(count, repeats), &bare));
    if (is_padded(c)) {
        VH_TRY(make_padded(c, NULL));
    } else {
        c->image = vh_tensor_data(bare);
        move_image(c, NULL, false);
    }
    VH_TRY(convolver(c)->image_gradient(c));
    if (is_padded(c))
        move_image(c, vh_tensor_data(bare), true);
    return repeats > 1 ? vh_reduce(c->m, VH_SUM, bare, 1 << 1, vh_tensor_data(gradient)) : VH_OK;
}

static vh_status image_gradient(vh_math *m)
{
    vh_shape shape;
    vh_convolution c;
    const vh_tensor *result, *gradient;
    VH_TRY(read_image_shape(m, &shape));
    VH_TRY(plan(m, &shape, vh_math_shape(m, 1), &c));
    VH_TRY(vh_window_read_result(m, 2, &c.window, c.out_channels, &result));
    VH_TRY(vh_math_temporary(m, m->type, &shape, &gradient));
    c.filter = vh_tensor_data(vh_math_input(m, 1));
    c.result = vh_tensor_data(result);
    if (c.pixels > 0)
        VH_TRY(fill_image_gradient(&c, gradient));
    else
        memset(vh_tensor_data(gradient), 0, vh_tensor_bytes(gradient));
    return vh_math_set_image(m, 0, c.window.channels_first, gradient);
}

static vh_status filter_gradient(vh_math *m)
{
    vh_shape shape;
    vh_convolution c;
    const vh_tensor *image, *result, *parts;
    void *out;
    VH_TRY(vh_read_shape(vh_math_input(m, 1), "filter_sizes", &shape));
    VH_TRY(vh_math_image(m, 0, ((const vh_window *)m->state)->channels_first, &image));
    VH_TRY(plan(m, vh_tensor_shape(image), &shape, &c));
    VH_TRY(vh_window_read_result(m, 2, &c.window, c.out_channels, &result));
    if (c.pixels == 0)
        return vh_math_zero_output(m, 0, &shape, &out);
    VH_TRY(vh_math_output(m, 0, &shape, &out));
    int64_t count = vh_shape_count(&shape);
    int64_t wanted =
        CLAMP(MIN(c.pixels / LEAST_PART_PIXELS, MOST_PART_ELEMENTS / count), 1, MOST_PARTS);
    c.part_pixels = vh_parts(c.pixels, wanted);
    c.parts = vh_parts(c.pixels, c.part_pixels);
    VH_TRY(vh_math_temporary(m, m->type, VH_SHAPE(c.parts, count), &parts));
    VH_TRY(use_image(&c, image));
    c.filter = vh_tensor_data(parts);
    c.result = vh_tensor_data(result);
    VH_TRY(convolver(&c)->filter_gradient(&c));
    return vh_reduce(m, VH_SUM, parts, 1 << 0, out);
}

#define SHARED "T:type, strides:list(int), padding:string, "
#define PLANAR                                                             \
    SHARED "explicit_paddings:list(int)=[], data_format:string=\"NHWC\", " \
           "dilations:list(int)=[1,1,1,1]"
#define SOLID SHARED "data_format:string=\"NDHWC\", dilations:list(int)=[1,1,1,1,1]"

#define FORWARD "input:T, filter:T -> output:T"
#define TO_IMAGE(sizes) "input_sizes:" sizes ", filter:T, out_backprop:T -> output:T"
#define TO_FILTER "input:T, filter_sizes:int32, out_backprop:T -> output:T"
#define RUN(function, rank, depthwise)                                                   \
    VH_MATH(function, VH_KIND_FLOAT | VH_KIND_SIGNED, &(const variant){rank, depthwise}, \
            VH_FROM_OUTPUT),                                                             \
        VH_STATE(create)

static const vh_op ops[] = {
    {"Conv2D", FORWARD, PLANAR, RUN(forward, 4, false)},
    {"Conv2DBackpropInput", TO_IMAGE("int32"), PLANAR, RUN(image_gradient, 4, false)},
    {"Conv2DBackpropFilter", TO_FILTER, PLANAR, RUN(filter_gradient, 4, false)},
    {"DepthwiseConv2dNative", FORWARD, PLANAR, RUN(forward, 4, true)},
    {"DepthwiseConv2dNativeBackpropInput", TO_IMAGE("int32"), PLANAR, RUN(image_gradient, 4, true)},
    {"DepthwiseConv2dNativeBackpropFilter", TO_FILTER, PLANAR, RUN(filter_gradient, 4, true)},
    {"Conv3D", FORWARD, SOLID, RUN(forward, 5, false)},
    {"Conv3DBackpropInputV2", TO_IMAGE("Tshape"), SOLID ", Tshape:type=\"int32\"",
     RUN(image_gradient, 5, false)},
    {"Conv3DBackpropFilterV2", TO_FILTER, SOLID, RUN(filter_gradient, 5, false)},
};
VH_OPS("Convolution", ops);
