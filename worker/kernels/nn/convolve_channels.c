/* Convolution in which each channel keeps to itself, vectorised along the channels. */
#include "worker/kernels/math/loops.h"
#include "worker/kernels/nn/convolution.h"

typedef enum {
    TO_RESULT,
    TO_IMAGE,
    TO_FILTER
} direction;

/* sum[i] += the sum over k of a[offsets[k] + i] * b[k * channels + i]. */
typedef void product_adder(void *sum, const void *a, const int64_t *offsets, const void *b,
                           int64_t depth, int64_t channels);

/* Takes the channels in `count` units at a time, which stay in registers, while so many are left.
 */
#define IN_BLOCKS(T, Unit, count)                                                       \
    for (int64_t width = (count) * sizeof(Unit) / sizeof(T); first + width <= channels; \
         first += width) {                                                              \
        Unit sums[count], *out = (Unit *)((T *)sum + first);                            \
        for (int i = 0; i < (count); i++)                                               \
            sums[i] = out[i];                                                           \
        for (int64_t k = 0; k < depth; k++) {                                           \
            const Unit *x = (const Unit *)((const T *)a + offsets[k] + first);          \
            const Unit *y = (const Unit *)((const T *)b + k * channels + first);        \
            for (int i = 0; i < (count); i++)                                           \
                sums[i] += x[i] * y[i];                                                 \
        }                                                                               \
        for (int i = 0; i < (count); i++)                                               \
            out[i] = sums[i];                                                           \
    }

#define BYTES_BASE 16
#define BYTES_AVX2 32
#define DEFINE_ADDER(slot, T, isa, name)                                                           \
    VH_TARGET_##isa static void name##_##slot(void *sum, const void *a, const int64_t *offsets,    \
                                              const void *b, int64_t depth, int64_t channels)      \
    {                                                                                              \
        typedef T vector __attribute__((vector_size(BYTES_##isa), aligned(sizeof(T)), may_alias)); \
        int64_t first = 0;                                                                         \
        IN_BLOCKS(T, vector, 4) IN_BLOCKS(T, vector, 1) IN_BLOCKS(T, T, 1)                         \
    }
#define TYPES(X, ...) VH_FLOATS(X, __VA_ARGS__) X(INT32, int32_t, BASE, __VA_ARGS__)
TYPES(DEFINE_ADDER, add_products)

static void run_block(const vh_convolution *c, direction to, char *filter, int64_t pixel,
                      int64_t count)
{
    static product_adder *const adders[] = VH_BY_TYPE(add_products, TYPES);
    static const int64_t here = 0;
    product_adder *add = adders[vh_loop_slot(c->m->type)];
    size_t size = c->m->size, line = c->groups * size;
    int64_t places[VH_PIXEL_BLOCK];
    vh_pixel_offsets(c, pixel, count, places);
    char *result = c->result + pixel * line;
    for (int64_t p = 0; to == TO_RESULT && p < count; p++)
        add(result + p * line, c->image + places[p] * size, c->tap_offsets, filter, c->taps,
            c->groups);
    for (int64_t tap = 0; to != TO_RESULT && tap < c->taps; tap++) {
        char *image = c->image + c->tap_offsets[tap] * size, *weights = filter + tap * line;
        if (to == TO_FILTER)
            add(weights, image, places, result, count, c->groups);
        for (int64_t p = 0; to == TO_IMAGE && p < count; p++)
            add(image + places[p] * size, result + p * line, &here, weights, 1, c->groups);
    }
}

typedef struct {
    const vh_convolution *c;
    direction to;
    int64_t task_pixels;
} channel_job;

static void run_tasks(void *context, int64_t first, int64_t end)
{
    const channel_job *job = context;
    const vh_convolution *c = job->c;
    size_t line = c->groups * c->m->size;
    for (int64_t task = first; task < end; task++) {
        int64_t pixel = task * job->task_pixels, last = MIN(pixel + job->task_pixels, c->pixels);
        char *filter = c->filter;
        if (job->to == TO_FILTER)
            filter = memset(filter + task * c->taps * line, 0, c->taps * line);
        if (job->to == TO_RESULT)
            memset(c->result + pixel * line, 0, (last - pixel) * line);
        for (; pixel < last; pixel += VH_PIXEL_BLOCK)
            run_block(c, job->to, filter, pixel, MIN(VH_PIXEL_BLOCK, last - pixel));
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
