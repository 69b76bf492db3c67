/* Convolution in which each channel keeps to itself, vectorised along the channels. */
#include "worker/kernels/math/loops.h"
#include "worker/kernels/nn/convolution.h"

typedef enum {
    TO_RESULT,
    TO_IMAGE,
    TO_FILTER
} direction;

typedef void pixel_loop(const vh_convolution *c, direction to, void *filter, int64_t pixel,
                        int64_t count, const int64_t *places);

/* Each direction adds the product of two of the arrays to the third. */
#define DEFINE_PIXELS(slot, T, isa, name)                                                          \
    VH_TARGET_##isa static void name##_##slot(const vh_convolution *c, direction to, void *filter, \
                                              int64_t pixel, int64_t count, const int64_t *places) \
    {                                                                                              \
        int64_t channels = c->groups;                                                              \
        for (int64_t p = 0; p < count; p++) {                                                      \
            T *y = (T *)c->result + (pixel + p) * channels;                                        \
            for (int64_t tap = 0; tap < c->taps; tap++) {                                          \
                T *x = (T *)c->image + places[p] + c->tap_offsets[tap];                            \
                T *w = (T *)filter + tap * channels;                                               \
                T *sum = to == TO_RESULT ? y : to == TO_IMAGE ? x : w;                             \
                const T *a = to == TO_IMAGE ? y : x, *b = to == TO_FILTER ? y : w;                 \
                VH_INDEPENDENT for (int64_t i = 0; i < channels; i++) sum[i] += a[i] * b[i];       \
            }                                                                                      \
        }                                                                                          \
    }
#define TYPES(X, ...) VH_FLOATS(X, __VA_ARGS__) X(INT32, int32_t, BASE, __VA_ARGS__)
TYPES(DEFINE_PIXELS, add_products)

typedef struct {
    const vh_convolution *c;
    direction to;
    int64_t task_pixels;
} channel_job;

static void run_tasks(void *context, int64_t first, int64_t end)
{
    static pixel_loop *const loops[] = VH_BY_TYPE(add_products, TYPES);
    const channel_job *job = context;
    const vh_convolution *c = job->c;
    size_t line = c->groups * c->m->size;
    int64_t places[VH_PIXEL_BLOCK];
    for (int64_t task = first; task < end; task++) {
        int64_t pixel = task * job->task_pixels, last = MIN(pixel + job->task_pixels, c->pixels);
        char *filter = c->filter;
        if (job->to == TO_FILTER)
            filter = memset(filter + task * c->taps * line, 0, c->taps * line);
        if (job->to == TO_RESULT)
            memset(c->result + pixel * line, 0, (last - pixel) * line);
        for (; pixel < last; pixel += VH_PIXEL_BLOCK) {
            int64_t count = MIN(VH_PIXEL_BLOCK, last - pixel);
            vh_pixel_offsets(c, pixel, count, places);
            loops[vh_loop_slot(c->m->type)](c, job->to, filter, pixel, count, places);
        }
    }
}

static vh_status run(const vh_convolution *c, direction to, int64_t task_pixels)
{
    double cost = (double)task_pixels * (double)c->taps * (2 + 0.1 * (double)c->groups);
    vh_pool_run(vh_parts(c->pixels, task_pixels), cost, run_tasks,
                &(channel_job){c, to, task_pixels});
    return VH_OK;
}

static vh_status forward(const vh_convolution *c)
{
    return run(c, TO_RESULT, VH_PIXEL_BLOCK);
}

static vh_status image_gradient(const vh_convolution *c)
{
    return run(c, TO_IMAGE, vh_volume(c->window.out));
}

static vh_status filter_gradient(const vh_convolution *c)
{
    return run(c, TO_FILTER, c->part_pixels);
}

const vh_convolver vh_channelwise_convolver = {forward, image_gradient, filter_gradient};
