/*
 * The product at the heart of convolution. Its left matrix is never built: element (i, k) is read
 * from the image at `rows[i] + steps[k]`. Building it for OpenBLAS, which would copy it once more,
 * costs as much as the arithmetic when there are few channels.
 */
#pragma once

#include "varhold/dtype.h"

#define VH_PANEL_ROWS 6        /**< Rows that are computed together. */
#define VH_PANEL_MAX_BYTES 128 /**< In one row of a panel. */

/** c[c_rows[i] + j] = sum over k of a[rows[i] + steps[k]] * b[k * b_step + j]. */
typedef struct vh_panel_product {
    const void *a;
    const int64_t *rows, *steps;
    int64_t row_count, depth;
    const void *b; /**< Each row is readable for the kernel's whole width. */
    int64_t b_step;
    void *c;
    const int64_t *c_rows;
    int64_t columns; /**< At most the kernel's width. */
    bool accumulate; /**< Add to `c`. */
} vh_panel_product;

typedef struct vh_panel_kernel {
    int64_t width;
    void (*multiply)(const vh_panel_product *product);
} vh_panel_kernel;

/** The best kernel for float32, float64 or int32. */
vh_panel_kernel vh_panel_kernel_for(vh_dtype type);
