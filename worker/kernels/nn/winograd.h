/*
 * The transforms of Winograd's minimal filtering F(2x2, 3x3), and their transposes. See Lavin and
 * Gray, "Fast Algorithms for Convolutional Neural Networks". They need VH_ISA_AVX2.
 *
 * Each maps one square of pixels to another, in reading order, for `count` channels: a multiple of
 * VH_WINOGRAD_LANES. The transformed square is 4x4, and its places are called planes.
 */
#pragma once

#include <stdint.h>

#define VH_WINOGRAD_PLANES 16
#define VH_WINOGRAD_LANES 8

typedef void vh_winograd_transform(float *const *in, float *const *out, int64_t count);

vh_winograd_transform vh_winograd_from_image;  /**< From 4x4. */
vh_winograd_transform vh_winograd_from_filter; /**< From 3x3. */
vh_winograd_transform vh_winograd_from_result; /**< From 2x2. */
vh_winograd_transform vh_winograd_to_image;    /**< Adds to `out`. */
vh_winograd_transform vh_winograd_to_filter;
vh_winograd_transform vh_winograd_to_result;
