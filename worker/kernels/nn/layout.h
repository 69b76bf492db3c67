/* Where an image's channels lie. Kernels work with channels last, and transpose otherwise. */
#pragma once

#include "worker/kernels/math/frame.h"

/** Reads `data_format`: NHWC or NDHWC, else NCHW or NCDHW. */
VH_NODISCARD vh_status vh_attr_channels_first(const vh_node *node, bool *out);

/** Moves the second dimension to the end if `channels_first`. */
vh_shape vh_shape_channels_last(const vh_shape *shape, bool channels_first);

/** An input of rank 2 or more, with its channels last. */
VH_NODISCARD vh_status vh_math_image(vh_math *m, int index, bool channels_first,
                                     const vh_tensor **out);

/** Makes an output of `image`, which has its channels last. */
VH_NODISCARD vh_status vh_math_set_image(vh_math *m, int index, bool channels_first,
                                         const vh_tensor *image);
