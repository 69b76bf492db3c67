#include "worker/kernels/nn/window.h"

static int channel_axis(const vh_window *w)
{
    return w->channels_first ? 1 : w->rank - 1;
}

/* The dimension of the image that spatial `axis` is, or -1 if it has none. */
static int image_axis(const vh_window *w, int axis)
{
    int own = axis - (VH_AXES + 2 - w->rank);
    return own < 0 ? -1 : own + 1 + w->channels_first;
}

static vh_status split_list(const vh_window *w, const char *what, const vh_shape *list,
                            int64_t spatial[VH_AXES], int64_t *channel)
{
    VH_CHECK(list->rank == w->rank, "%s must have %d numbers, not %d", what, w->rank, list->rank);
    for (int i = 0; i < list->rank; i++)
        VH_CHECK(list->dims[i] > 0 && list->dims[i] <= INT32_MAX, "%s must be positive, not %s",
                 what, vh_shape_format(list).text);
    VH_CHECK(list->dims[0] == 1, "%s must be 1 along the batch", what);
    for (int axis = 0; axis < VH_AXES; axis++)
        spatial[axis] = image_axis(w, axis) < 0 ? 1 : list->dims[image_axis(w, axis)];
    *channel = list->dims[channel_axis(w)];
    return VH_OK;
}

vh_status vh_window_set_size(vh_window *window, const vh_shape *list)
{
    return split_list(window, "ksize", list, window->size, &window->channel_size);
}

vh_status vh_window_set_strides(vh_window *window, const vh_shape *list)
{
    return split_list(window, "strides", list, window->stride, &window->channel_stride);
}

static vh_status set_dilations(vh_window *w, const vh_shape *list)
{
    int64_t channel;
    VH_TRY(split_list(w, "dilations", list, w->dilation, &channel));
    VH_CHECK(channel == 1, "dilations must be 1 along the channels");
    return VH_OK;
}

static vh_status set_paddings(vh_window *w, const vh_shape *list)
{
    int wanted = w->padding == VH_EXPLICIT ? 2 * w->rank : 0;
    VH_CHECK(list->rank == wanted, "explicit_paddings must have %d numbers, not %d", wanted,
             list->rank);
    for (int i = 0; i < wanted; i++) {
        bool spatial = i / 2 != 0 && i / 2 != channel_axis(w);
        VH_CHECK(list->dims[i] >= 0 && list->dims[i] <= (spatial ? INT32_MAX : 0),
                 "explicit_paddings %s are negative or pad the batch or channels",
                 vh_shape_format(list).text);
    }
    for (int axis = 0; axis < VH_AXES && wanted; axis++) {
        int own = MAX(image_axis(w, axis), 0); /* The batch has no padding. */
        w->before[axis] = list->dims[2 * own];
        w->after[axis] = list->dims[2 * own + 1];
    }
    return VH_OK;
}

static vh_status read_list(const vh_node *node, const char *name, vh_window *w,
                           vh_status (*set)(vh_window *, const vh_shape *))
{
    if (!strstr(vh_node_op(node)->attributes, name))
        return VH_OK;
    vh_shape list;
    size_t count;
    VH_TRY(vh_attr_int64_list(node, name, VH_MAX_RANK, list.dims, &count));
    list.rank = (int)count;
    return set(w, &list);
}

vh_status vh_window_create(const vh_node *node, int rank, void **state)
{
    vh_window *w = *state = g_new(vh_window, 1);
    *w = (vh_window){rank, .dilation = {1, 1, 1}, .channel_size = 1};
    const char *paddings[] = {"VALID", "SAME", "EXPLICIT", NULL};
    if (!strstr(vh_node_op(node)->attributes, "explicit_paddings"))
        paddings[VH_EXPLICIT] = NULL;
    int padding;
    VH_TRY(vh_attr_choice(node, "padding", paddings, &padding));
    w->padding = padding;
    VH_TRY(vh_attr_channels_first(node, &w->channels_first));
    VH_TRY(read_list(node, "ksize", w, vh_window_set_size));
    VH_TRY(read_list(node, "strides", w, vh_window_set_strides));
    VH_TRY(read_list(node, "dilations", w, set_dilations));
    return read_list(node, "explicit_paddings", w, set_paddings);
}

vh_status vh_window_place(vh_window *w, const vh_shape *image)
{
    VH_CHECK(image->rank == w->rank, "the image must have rank %d, not the shape %s", w->rank,
             vh_shape_format(image).text);
    w->batch = image->dims[0];
    w->channels = image->dims[w->rank - 1];
    for (int axis = 0; axis < VH_AXES; axis++) {
        int own = image_axis(w, axis);
        int64_t in = w->in[axis] = own < 0 ? 1 : image->dims[own - w->channels_first];
        int64_t stride = w->stride[axis], reach = (w->size[axis] - 1) * w->dilation[axis] + 1;
        if (w->padding == VH_SAME) {
            int64_t missing = MAX((vh_parts(in, stride) - 1) * stride + reach - in, 0);
            w->before[axis] = missing / 2;
            w->after[axis] = missing - missing / 2;
        }
        w->out[axis] = (w->before[axis] + in + w->after[axis] - reach + stride) / stride;
        VH_CHECK(w->out[axis] >= 0, "a window of %" PRId64 " does not fit the image %s", reach,
                 vh_shape_format(image).text);
    }
    return VH_OK;
}

vh_status vh_window_result(const vh_window *w, int64_t channels, vh_shape *out)
{
    int64_t dims[] = {w->batch, w->out[0], w->out[1], w->out[2], channels};
    int skipped = VH_AXES + 2 - w->rank;
    dims[skipped] = w->batch;
    return vh_shape_set(out, w->rank, dims + skipped);
}

vh_status vh_window_read_result(vh_math *m, int index, const vh_window *window, int64_t channels,
                                const vh_tensor **out)
{
    vh_shape shape;
    VH_TRY(vh_window_result(window, channels, &shape));
    VH_TRY(vh_math_image(m, index, window->channels_first, out));
    VH_CHECK(vh_shape_equal(vh_tensor_shape(*out), &shape),
             "with its channels last, input %d must have the result's shape %s, not %s", index,
             vh_shape_format(&shape).text, VH_SHAPE_TEXT(*out));
    return VH_OK;
}
