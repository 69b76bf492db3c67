/* Local response normalisation across neighbouring channels, and its gradient. */
#include <math.h>

#include "worker/kernels/math/frame.h"

typedef struct {
    int32_t radius;
    float bias, alpha, beta;
} settings;

static vh_status create(const vh_node *node, void **state)
{
    settings *s = *state = g_new(settings, 1);
    VH_TRY(vh_attr_int32(node, "depth_radius", &s->radius));
    VH_CHECK(s->radius >= 0, "depth_radius is %d", s->radius);
    VH_TRY(vh_attr_float32(node, "bias", &s->bias));
    VH_TRY(vh_attr_float32(node, "alpha", &s->alpha));
    return vh_attr_float32(node, "beta", &s->beta);
}

typedef struct {
    const settings *s;
    int64_t channels;
    const float *x, *y, *dy; /* The last two only for the gradient. */
    float *out;
} norm_job;

static void run_pixels(void *context, int64_t first, int64_t end)
{
    const norm_job *job = context;
    const settings *s = job->s;
    for (int64_t at = first * job->channels; at < end * job->channels; at += job->channels) {
        const float *x = job->x + at;
        float *out = job->out + at;
        for (int64_t c = 0; c < job->channels; c++) {
            int64_t low = MAX(c - s->radius, 0), high = MIN(c + s->radius + 1, job->channels);
            float squares = 0;
            for (int64_t k = low; k < high; k++)
                squares += x[k] * x[k];
            float norm = s->bias + s->alpha * squares;
            out[c] += (job->dy ? job->dy[at + c] : x[c]) * powf(norm, -s->beta);
            for (int64_t k = low; job->dy && k < high; k++)
                out[k] -= 2 * s->alpha * s->beta * job->y[at + c] * job->dy[at + c] / norm * x[k];
        }
    }
}

static vh_status run(vh_math *m)
{
    bool is_gradient = vh_call_input_count(m->call) > 1;
    const vh_shape *shape = vh_math_shape(m, 0);
    VH_CHECK(m->type == VH_FLOAT32, "local response normalisation does not take float64");
    VH_TRY(vh_expect_rank(vh_math_input(m, 0), "the input", 4));
    norm_job job = {m->state, shape->dims[3], vh_math_values(m, is_gradient)};
    if (is_gradient) {
        VH_TRY(vh_math_expect_shape(m, 1, "input_image", shape));
        VH_TRY(vh_math_expect_shape(m, 2, "output_image", shape));
        job.y = vh_math_values(m, 2);
        job.dy = vh_math_values(m, 0);
    }
    void *out;
    VH_TRY(vh_math_zero_output(m, 0, shape, &out));
    job.out = out;
    vh_pool_run(vh_dims_product(shape, 0, 3), 15 * (double)job.channels, run_pixels, &job);
    return VH_OK;
}

#define RUN                                                                                    \
    "depth_radius:int=5, bias:float=1.0, alpha:float=1.0, beta:float=0.5, T:type=\"float32\"", \
        VH_MATH(run, VH_KIND_FLOAT), VH_STATE(create)

static const vh_op ops[] = {
    {"LRN", "input:T -> output:T", RUN},
    {"LRNGrad", "input_grads:T, input_image:T, output_image:T -> output:T", RUN},
};
VH_OPS("Layers", ops);
