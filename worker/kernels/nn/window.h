/* How a window slides over an image: what convolution and pooling share. */
#pragma once

#include "worker/kernels/nn/layout.h"

/** Spatial axes. Images with two get a first one of length 1. */
#define VH_AXES 3

typedef enum vh_padding {
    VH_VALID,
    VH_SAME,
    VH_EXPLICIT
} vh_padding;

typedef struct vh_window {
    /* From the attributes. */
    int rank; /**< Of the images, with batch and channels: 4 or 5. */
    bool channels_first;
    vh_padding padding;
    int64_t size[VH_AXES], stride[VH_AXES], dilation[VH_AXES], before[VH_AXES], after[VH_AXES];
    int64_t channel_size, channel_stride; /**< 1, but for pooling across channels. */

    /* From vh_window_place(). */
    int64_t batch, channels, in[VH_AXES], out[VH_AXES];
} vh_window;

/** A `create` whose state is a vh_window. It reads the attributes that the row declares. */
vh_status vh_window_create(const vh_node *node, int rank, void **state);

/** Sets the size or the strides from a list with one number for each dimension of the image. */
VH_NODISCARD vh_status vh_window_set_size(vh_window *window, const vh_shape *list);
VH_NODISCARD vh_status vh_window_set_strides(vh_window *window, const vh_shape *list);

/** Works out the padding and the result for an image of this shape, with its channels last. */
VH_NODISCARD vh_status vh_window_place(vh_window *window, const vh_shape *image);

/** The shape of the result, with its channels last. */
VH_NODISCARD vh_status vh_window_result(const vh_window *window, int64_t channels, vh_shape *out);

/** Reads an input that must have the result's shape. */
VH_NODISCARD vh_status vh_window_read_result(vh_math *m, int index, const vh_window *window,
                                             int64_t channels, const vh_tensor **out);

static inline int64_t vh_volume(const int64_t lengths[VH_AXES])
{
    return lengths[0] * lengths[1] * lengths[2];
}
