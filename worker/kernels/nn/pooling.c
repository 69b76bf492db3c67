/* Maximum and average pooling, and their gradients. Padding never counts as an element. */
#include "common/prefetch.h"
#include "worker/kernels/math/reduce.h"
#include "worker/kernels/nn/window.h"

#define CHANNEL_BLOCK 256

/* The part of one window that lies inside the image. All offsets are in elements. */
typedef struct {
    int64_t start, count[VH_AXES], step[VH_AXES], channels;
} region;

typedef struct pooling pooling;

/* Handles the result's pixel that starts at element `at`. */
typedef void visitor(const pooling *p, const region *r, int64_t at);

struct pooling {
    vh_window window;
    visitor *visit;
    size_t size;
    const void *image, *result, *gradient;
    void *out;
    bool overwrites; /* Each element of `out` is written once, so it may lie where `image` does. */
};

#define EACH_PIXEL(r, offset)                                                       \
    for (int64_t z = 0; z < (r)->count[0]; z++)                                     \
        for (int64_t y = 0; y < (r)->count[1]; y++)                                 \
            for (int64_t offset = (r)->start + z * (r)->step[0] + y * (r)->step[1], \
                         line_end = offset + (r)->count[2] * (r)->step[2];          \
                 offset < line_end; offset += (r)->step[2])

#define VISITOR(slot, isa, name) \
    VH_TARGET_##isa static void name##_##slot(const pooling *p, const region *r, int64_t at)

#define DEFINE_MAXIMUM(slot, T, isa, name)                                                     \
    VISITOR(slot, isa, name)                                                                   \
    {                                                                                          \
        T *out = (T *)p->out + at;                                                             \
        const T *best = (const T *)p->image + r->start;                                        \
        int64_t channels = r->channels;                                                        \
        EACH_PIXEL(r, offset)                                                                  \
        {                                                                                      \
            const T *x = (const T *)p->image + offset;                                         \
            VH_INDEPENDENT for (int64_t i = 0; i < channels; i++) out[i] = MAX(x[i], best[i]); \
            best = out;                                                                        \
        }                                                                                      \
    }

/* The first element that equals the maximum takes the gradient, and leaves none for the others. */
#define DEFINE_MAXIMUM_GRADIENT(slot, T, isa, name)                              \
    VISITOR(slot, isa, name)                                                     \
    {                                                                            \
        T left[CHANNEL_BLOCK];                                                   \
        bool overwrites = p->overwrites;                                         \
        for (int64_t first = 0; first < r->channels; first += CHANNEL_BLOCK) {   \
            int64_t channels = MIN(CHANNEL_BLOCK, r->channels - first);          \
            const T *best = (const T *)p->result + at + first;                   \
            const T *unclaimed = (const T *)p->gradient + at + first;            \
            EACH_PIXEL(r, offset)                                                \
            {                                                                    \
                const T *x = (const T *)p->image + offset + first;               \
                T *out = (T *)p->out + offset + first;                           \
                VH_INDEPENDENT for (int64_t i = 0; i < channels; i++)            \
                {                                                                \
                    T gradient = unclaimed[i], before = overwrites ? 0 : out[i]; \
                    bool below = x[i] < best[i];                                 \
                    out[i] = before + (below ? 0 : gradient);                    \
                    left[i] = below ? gradient : 0;                              \
                }                                                                \
                unclaimed = left;                                                \
            }                                                                    \
        }                                                                        \
    }

#define DEFINE_AVERAGE(slot, T, isa, name)                                                       \
    VISITOR(slot, isa, name)                                                                     \
    {                                                                                            \
        int64_t channels = r->channels;                                                          \
        T *out = memset((T *)p->out + at, 0, channels * sizeof(T)), count = vh_volume(r->count); \
        EACH_PIXEL(r, offset)                                                                    \
        {                                                                                        \
            const T *x = (const T *)p->image + offset;                                           \
            VH_INDEPENDENT for (int64_t i = 0; i < channels; i++) out[i] += x[i];                \
        }                                                                                        \
        for (int64_t i = 0; i < channels; i++)                                                   \
            out[i] /= count;                                                                     \
    }

#define DEFINE_AVERAGE_GRADIENT(slot, T, isa, name)                                              \
    VISITOR(slot, isa, name)                                                                     \
    {                                                                                            \
        int64_t channels = r->channels;                                                          \
        const T *gradient = (const T *)p->gradient + at, share = (T)1 / vh_volume(r->count);     \
        EACH_PIXEL(r, offset)                                                                    \
        {                                                                                        \
            T *out = (T *)p->out + offset;                                                       \
            VH_INDEPENDENT for (int64_t i = 0; i < channels; i++) out[i] += gradient[i] * share; \
        }                                                                                        \
    }

VH_REALS(DEFINE_MAXIMUM, maximum)
VH_REALS(DEFINE_MAXIMUM_GRADIENT, maximum_gradient)
VH_FLOATS(DEFINE_AVERAGE, average)
VH_FLOATS(DEFINE_AVERAGE_GRADIENT, average_gradient)

static visitor *const maxima[] = VH_BY_TYPE(maximum, VH_REALS);
static visitor *const maximum_gradients[] = VH_BY_TYPE(maximum_gradient, VH_REALS);
static visitor *const averages[] = VH_BY_TYPE(average, VH_FLOATS);
static visitor *const average_gradients[] = VH_BY_TYPE(average_gradient, VH_FLOATS);

typedef struct {
    int rank;
    visitor *const *visitors;
    int lists; /* If not 0, the inputs from this one on are the size and the strides. */
} variant;

static vh_status create(const vh_node *node, void **state)
{
    return vh_window_create(node, ((const variant *)vh_math_node_data(node))->rank, state);
}

/* Clips the window at `place` along `axis`, and gives its offset along that axis. */
static int64_t clip(const vh_window *w, int axis, int64_t place, region *r)
{
    int64_t first = place * w->stride[axis] - w->before[axis];
    r->count[axis] = MIN(first + w->size[axis], w->in[axis]) - MAX(first, 0);
    return MAX(first, 0) * r->step[axis];
}

/* What the window below this one will add. The processor does not foresee it. */
static void prefetch_below(const pooling *p, const region *r)
{
    const vh_window *w = &p->window;
    size_t bytes = MIN(w->stride[2], r->count[2]) * r->channels * p->size;
    const char *corner = (const char *)p->image + r->start * p->size;
    for (int64_t y = MAX(r->count[1] - w->stride[1], 0); y < r->count[1]; y++)
        vh_prefetch_range(corner + (y + w->stride[1]) * r->step[1] * p->size, bytes);
}

static void visit_lines(void *context, int64_t first, int64_t end)
{
    const pooling *p = context;
    const vh_window *w = &p->window;
    int64_t channels = w->channels;
    region r = {.step = {w->in[1] * w->in[2] * channels, w->in[2] * channels, channels}, channels};
    for (int64_t line = first; line < end; line++) {
        int64_t plane = line / w->out[1], start = plane / w->out[0] * w->in[0] * r.step[0];
        start += clip(w, 0, plane % w->out[0], &r);
        start += clip(w, 1, line % w->out[1], &r);
        for (int64_t x = 0; x < w->out[2]; x++) {
            r.start = start + clip(w, 2, x, &r);
            if (p->image)
                prefetch_below(p, &r);
            p->visit(p, &r, (line * w->out[2] + x) * channels);
        }
    }
}

/* Windows may overlap, so each image's gradient belongs to one thread. */
static void visit_images(void *context, int64_t first, int64_t end)
{
    const pooling *p = context;
    const vh_window *w = &p->window;
    size_t bytes = vh_volume(w->in) * w->channels * p->size;
    int64_t lines = w->out[0] * w->out[1];
    for (int64_t item = first; item < end; item++) {
        if (!p->overwrites)
            memset((char *)p->out + item * bytes, 0, bytes);
        visit_lines(context, item * lines, (item + 1) * lines);
    }
}

static double line_cost(const vh_window *w)
{
    double taps = (double)w->size[0] * (double)w->size[1] * (double)w->size[2];
    return (double)w->out[2] * taps * (2 + 0.1 * (double)w->channels);
}

static vh_status plan(const vh_math *m, const vh_shape *image, pooling *p)
{
    const variant *kind = m->data;
    *p = (pooling){*(const vh_window *)m->state, kind->visitors[vh_loop_slot(m->type)], m->size};
    vh_window *w = &p->window;
    if (kind->lists) {
        vh_shape list;
        VH_TRY(vh_read_ints(vh_math_input(m, kind->lists), "ksize", &list));
        VH_TRY(vh_window_set_size(w, &list));
        VH_TRY(vh_read_ints(vh_math_input(m, kind->lists + 1), "strides", &list));
        VH_TRY(vh_window_set_strides(w, &list));
    }
    VH_TRY(vh_window_place(w, image));
    for (int axis = 0; axis < VH_AXES; axis++)
        VH_CHECK(w->out[axis] == 0 ||
                     (w->in[axis] > 0 && MAX(w->before[axis], w->after[axis]) < w->size[axis]),
                 "a window would hold nothing but padding");
    bool across = w->channel_size > 1 || w->channel_stride > 1;
    VH_CHECK(
        !across || (kind->visitors == maxima && w->channel_size == w->channel_stride &&
                    w->channels % w->channel_size == 0 &&
                    MAX(w->size[0], MAX(w->size[1], w->size[2])) == 1 &&
                    !memcmp(w->in, w->out, sizeof w->in)),
        "only the maximum is pooled across channels: in whole groups, and not across pixels too");
    return VH_OK;
}

static vh_status forward(vh_math *m)
{
    const vh_tensor *image, *result;
    pooling p;
    vh_shape shape;
    VH_TRY(vh_math_image(m, 0, ((const vh_window *)m->state)->channels_first, &image));
    VH_TRY(plan(m, vh_tensor_shape(image), &p));
    const vh_window *w = &p.window;
    VH_TRY(vh_window_result(w, w->channels / w->channel_size, &shape));
    VH_TRY(vh_math_temporary(m, m->type, &shape, &result));
    p.image = vh_tensor_data(image);
    p.out = vh_tensor_data(result);
    if (w->channel_size > 1) {
        VH_TRY(
            vh_math_reshape(m, image, VH_SHAPE(vh_shape_count(&shape), w->channel_size), &image));
        VH_TRY(vh_reduce(m, VH_MAXIMUM, image, 1 << 1, p.out));
    } else if (vh_shape_count(&shape) > 0) {
        vh_pool_run(w->batch * w->out[0] * w->out[1], line_cost(w), visit_lines, &p);
    }
    return vh_math_set_image(m, 0, w->channels_first, result);
}

static vh_status backward(vh_math *m, pooling *p, const vh_shape *shape, int gradient_input)
{
    const vh_window *w = &p->window;
    const vh_tensor *gradient, *out = NULL;
    VH_TRY(vh_window_read_result(m, gradient_input, w, w->channels, &gradient));
    if (p->overwrites) {
        VH_TRY(vh_math_reuse_output(m, 0, shape, &p->out));
    } else {
        VH_TRY(vh_math_temporary(m, m->type, shape, &out));
        p->out = vh_tensor_data(out);
    }
    p->gradient = vh_tensor_data(gradient);
    if (vh_shape_count(shape) > 0)
        vh_pool_run(w->batch, (double)(w->out[0] * w->out[1]) * line_cost(w), visit_images, p);
    return out ? vh_math_set_image(m, 0, w->channels_first, out) : VH_OK;
}

static bool covers_each_pixel_once(const vh_window *w)
{
    for (int axis = 0; axis < VH_AXES; axis++) {
        if (w->stride[axis] != w->size[axis] || w->before[axis] > 0 ||
            w->out[axis] * w->size[axis] != w->in[axis])
            return false;
    }
    return true;
}

static vh_status maximum_backward(vh_math *m)
{
    const vh_tensor *image, *result;
    pooling p;
    VH_CHECK(vh_tensor_dtype(vh_math_input(m, 0)) == m->type, "TInput and T must be the same type");
    VH_TRY(vh_math_image(m, 0, ((const vh_window *)m->state)->channels_first, &image));
    VH_TRY(plan(m, vh_tensor_shape(image), &p));
    VH_TRY(vh_window_read_result(m, 1, &p.window, p.window.channels, &result));
    p.image = vh_tensor_data(image);
    p.result = vh_tensor_data(result);
    p.overwrites = !p.window.channels_first && covers_each_pixel_once(&p.window);
    return backward(m, &p, vh_tensor_shape(image), 2);
}

static vh_status average_backward(vh_math *m)
{
    vh_shape shape;
    pooling p;
    VH_TRY(vh_read_shape(vh_math_input(m, 0), "orig_input_shape", &shape));
    shape = vh_shape_channels_last(&shape, ((const vh_window *)m->state)->channels_first);
    VH_TRY(plan(m, &shape, &p));
    return backward(m, &p, &shape, 1);
}

#define PLANAR "T:type=\"float32\", padding:string, data_format:string=\"NHWC\""
#define SOLID "T:type=\"float32\", padding:string, data_format:string=\"NDHWC\""
#define LISTS ", ksize:list(int), strides:list(int)"
#define EXPLICIT ", explicit_paddings:list(int)=[]"
#define AVERAGE_GRADIENT "orig_input_shape:int32, grad:T -> output:T"
#define RUN(function, kinds, ...) \
    VH_MATH(function, kinds, &(const variant){__VA_ARGS__}, VH_FROM_OUTPUT), VH_STATE(create)

static const vh_op ops[] = {
    {"MaxPool", "input:T -> output:T", PLANAR LISTS EXPLICIT,
     RUN(forward, VH_KINDS_REAL, 4, maxima)},
    {"MaxPoolV2", "input:T, ksize:int32, strides:int32 -> output:T", PLANAR,
     RUN(forward, VH_KINDS_REAL, 4, maxima, 1)},
    {"MaxPool3D", "input:T -> output:T", SOLID LISTS, RUN(forward, VH_KIND_FLOAT, 5, maxima)},
    {"MaxPoolGrad", "orig_input:T, orig_output:T, grad:T -> output:T", PLANAR LISTS EXPLICIT,
     RUN(maximum_backward, VH_KINDS_REAL, 4, maximum_gradients)},
    {"MaxPoolGradV2", "orig_input:T, orig_output:T, grad:T, ksize:int32, strides:int32 -> output:T",
     PLANAR, RUN(maximum_backward, VH_KINDS_REAL, 4, maximum_gradients, 3)},
    {"MaxPool3DGrad", "orig_input:TInput, orig_output:TInput, grad:T -> output:T",
     SOLID LISTS ", TInput:type=\"float32\"",
     RUN(maximum_backward, VH_KIND_FLOAT, 5, maximum_gradients)},
    {"AvgPool", "value:T -> output:T", PLANAR LISTS, RUN(forward, VH_KIND_FLOAT, 4, averages)},
    {"AvgPool3D", "input:T -> output:T", SOLID LISTS, RUN(forward, VH_KIND_FLOAT, 5, averages)},
    {"AvgPoolGrad", AVERAGE_GRADIENT, PLANAR LISTS,
     RUN(average_backward, VH_KIND_FLOAT, 4, average_gradients)},
    {"AvgPool3DGrad", AVERAGE_GRADIENT, SOLID LISTS,
     RUN(average_backward, VH_KIND_FLOAT, 5, average_gradients)},
};
VH_OPS("Pooling", ops);
