/* Resizing images by the nearest pixel or between the four nearest, and the gradients. */
#include "worker/kernels/array/move.h"
#include "worker/kernels/math/reduce.h"

enum {
    ALIGN_CORNERS,
    HALF_PIXEL_CENTERS
};
VH_KEEP_INTS(keep_alignment, "align_corners", "half_pixel_centers")

/* Where a pixel of the resized image lies along one axis of the original. */
typedef struct {
    int64_t low, high;
    float share; /* Of `high`. */
} sample;

typedef struct {
    const vh_math *m;
    const int64_t *original, *resized; /* Dimensions: batch, height, width and channels. */
    bool bilinear;
    const char *in;
    char *out;
    size_t pixel; /* Its bytes. */
} resizing;

/* In float32, as TensorFlow does, since that decides between two pixels that are equally near. */
static sample locate(const resizing *r, int axis, int64_t place)
{
    const int64_t *flags = r->m->state;
    int64_t size = r->original[axis], corner = flags[ALIGN_CORNERS] && r->resized[axis] > 1;
    float scale = (float)(size - corner) / (float)(r->resized[axis] - corner);
    float half = flags[HALF_PIXEL_CENTERS] ? 0.5F : 0, at = ((float)place + half) * scale;
    if (!r->bilinear)
        return (sample){MIN((int64_t)(flags[ALIGN_CORNERS] ? roundf(at) : at), size - 1)};
    at -= half;
    return (sample){CLAMP((int64_t)floorf(at), 0, size - 1), CLAMP((int64_t)ceilf(at), 0, size - 1),
                    at - floorf(at)};
}

/* The offsets in bytes of the four pixels around a place, in reading order. */
static void find_corners(const resizing *r, int64_t item, sample y, sample x, size_t corners[4])
{
    for (int i = 0; i < 4; i++) {
        int64_t row = item * r->original[1] + (i / 2 ? y.high : y.low);
        corners[i] = (row * r->original[2] + (i % 2 ? x.high : x.low)) * r->pixel;
    }
}

static void blend(const resizing *r, const size_t corners[4], float down, float across, float *out)
{
    const float *p[4];
    for (int i = 0; i < 4; i++)
        p[i] = (const float *)(r->in + corners[i]);
    for (int64_t c = 0, channels = r->resized[3]; c < channels; c++) {
        float top = p[0][c] + (p[1][c] - p[0][c]) * across;
        out[c] = top + (p[2][c] + (p[3][c] - p[2][c]) * across - top) * down;
    }
}

static void resize_lines(void *context, int64_t first, int64_t end)
{
    const resizing *r = context;
    for (int64_t line = first; line < end; line++) {
        sample y = locate(r, 1, line % r->resized[1]);
        for (int64_t column = 0; column < r->resized[2]; column++) {
            sample x = locate(r, 2, column);
            size_t corners[4];
            find_corners(r, line / r->resized[1], y, x, corners);
            void *out = r->out + (line * r->resized[2] + column) * r->pixel;
            if (r->bilinear)
                blend(r, corners, y.share, x.share, out);
            else
                memcpy(out, r->in + corners[0], r->pixel);
        }
    }
}

static void spread(const resizing *r, const size_t corners[4], float down, float across,
                   const float *in)
{
    for (int i = 0; i < 4; i++) {
        float *out = (float *)(r->out + corners[i]);
        float weight = (i / 2 ? down : 1 - down) * (i % 2 ? across : 1 - across);
        for (int64_t c = 0, channels = r->resized[3]; c < channels; c++)
            out[c] += weight * in[c];
    }
}

static void gather_gradients(void *context, int64_t first, int64_t end)
{
    const resizing *r = context;
    vh_loop *add = vh_reduction_loop(VH_SUM, r->m->type);
    for (int64_t line = first * r->resized[1]; line < end * r->resized[1]; line++) {
        sample y = locate(r, 1, line % r->resized[1]);
        for (int64_t column = 0; column < r->resized[2]; column++) {
            sample x = locate(r, 2, column);
            size_t corners[4];
            find_corners(r, line / r->resized[1], y, x, corners);
            const void *in = r->in + (line * r->resized[2] + column) * r->pixel;
            if (r->bilinear)
                spread(r, corners, y.share, x.share, in);
            else
                add(r->resized[3], r->out + corners[0], in, in, r->out + corners[0]);
        }
    }
}

/* The shape of input 0 with the height and width that input 1 gives. */
static vh_status read_size(const vh_math *m, vh_shape *out)
{
    vh_shape size;
    VH_TRY(vh_math_expect_shape(m, 1, "size", VH_SHAPE(2)));
    VH_TRY(vh_read_shape(vh_math_input(m, 1), "size", &size));
    const int64_t *dims = vh_math_shape(m, 0)->dims;
    *out = (vh_shape){4, {dims[0], size.dims[0], size.dims[1], dims[3]}};
    return VH_OK;
}

static vh_status run(vh_math *m, bool bilinear, bool gradient)
{
    const int64_t *flags = m->state;
    VH_CHECK(!flags[ALIGN_CORNERS] || !flags[HALF_PIXEL_CENTERS],
             "align_corners and half_pixel_centers exclude each other");
    const vh_tensor *in = vh_math_input(m, 0), *out;
    VH_TRY(vh_expect_rank(in, "the image", 4));
    vh_shape shape = *vh_math_shape(m, 1);
    const int64_t *dims = vh_tensor_shape(in)->dims;
    if (!bilinear || !gradient)
        VH_TRY(read_size(m, &shape));
    VH_CHECK(shape.rank == 4 && shape.dims[0] == dims[0] && shape.dims[3] == dims[3] &&
                 dims[3] > 0 && dims[1] * dims[2] > 0 && shape.dims[1] * shape.dims[2] > 0,
             "cannot resize between %s and %s", VH_SHAPE_TEXT(in), vh_shape_format(&shape).text);
    VH_TRY(vh_math_cast(m, in, bilinear ? VH_FLOAT32 : m->type, &in));
    VH_TRY(vh_math_temporary(m, vh_tensor_dtype(in), &shape, &out));
    resizing r = {m,
                  gradient ? shape.dims : dims,
                  gradient ? dims : shape.dims,
                  bilinear,
                  vh_tensor_data(in),
                  vh_tensor_data(out),
                  vh_row_bytes(in, 3)};
    double line_cost = (double)r.resized[2] * (15 + (double)dims[3]);
    if (gradient) {
        memset(r.out, 0, vh_tensor_bytes(out));
        vh_pool_run(dims[0], (double)dims[1] * line_cost, gather_gradients, &r);
    } else {
        vh_pool_run(dims[0] * r.resized[1], line_cost, resize_lines, &r);
    }
    return vh_math_set_output(m, 0, out);
}

static vh_status forward(vh_math *m)
{
    return run(m, *(const bool *)m->data, false);
}

static vh_status backward(vh_math *m)
{
    return run(m, *(const bool *)m->data, true);
}

#define RUN(function, bilinear)                                        \
    "T:type, align_corners:bool=false, half_pixel_centers:bool=false", \
        VH_MATH(function, VH_KINDS_REAL, &(const bool){bilinear}), VH_STATE(keep_alignment)

static const vh_op ops[] = {
    {"ResizeBilinear", "images:T, size:int32 -> resized_images:float32", RUN(forward, true)},
    {"ResizeBilinearGrad", "grads:float32, original_image:T -> output:T", RUN(backward, true)},
    {"ResizeNearestNeighbor", "images:T, size:int32 -> resized_images:T", RUN(forward, false)},
    {"ResizeNearestNeighborGrad", "grads:T, size:int32 -> output:T", RUN(backward, false)},
};
VH_OPS("Layers", ops);
