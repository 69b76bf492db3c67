/*
 * What the convolution ops hand to the code that computes them.
 *
 * Images have their channels last and are already padded, so the element under a filter's tap is
 * at the sum of two offsets: one for the result's pixel and one for the tap. The filter is
 * [taps, group_in, groups * group_out], and nothing is empty.
 */
#pragma once

#include "worker/kernels/nn/window.h"

/** Pixels that are worked on together. */
#define VH_PIXEL_BLOCK 96

typedef struct vh_convolution {
    vh_math *m;
    vh_window window;
    int64_t padded[VH_AXES];
    int64_t groups, group_in, group_out, in_channels, out_channels;
    int64_t pixels; /**< Of the result, in the whole batch. */
    int64_t taps;
    const int64_t *tap_offsets;

    /** Two of these are read, and the third is written. */
    char *image, *filter, *result;

    /** The filter's gradient is summed in parts, each over its own stretch of pixels. */
    int64_t parts, part_pixels;
} vh_convolution;

/** Where the windows of `count` pixels start in the image. */
void vh_pixel_offsets(const vh_convolution *c, int64_t first, int64_t count, int64_t *out);

/** Scratch offsets: 0, `step`, 2 * `step` and so on. */
VH_NODISCARD vh_status vh_make_ladder(vh_math *m, int64_t count, int64_t step, const int64_t **out);

typedef struct vh_convolver {
    vh_status (*forward)(const vh_convolution *c);
    vh_status (*image_gradient)(const vh_convolution *c); /**< Adds to `image`. */
    vh_status (*filter_gradient)(
        const vh_convolution *c); /**< Sets `filter`, once for each part. */
} vh_convolver;

extern const vh_convolver vh_dense_convolver;

/** For groups of one channel in and one out. */
extern const vh_convolver vh_channelwise_convolver;

/** Faster than the dense one, for the common 3x3 layers that vh_tiles_suit() accepts. */
extern const vh_convolver vh_tile_convolver;
bool vh_tiles_suit(const vh_convolution *c);
