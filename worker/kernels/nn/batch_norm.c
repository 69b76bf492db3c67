/* Fused batch normalisation and its gradient. The statistics are always float32. */
#include "worker/kernels/math/map.h"
#include "worker/kernels/math/reduce.h"
#include "worker/kernels/nn/layout.h"

#define PART_ROWS 64

typedef struct {
    float epsilon, factor;
    bool channels_first, training;
} settings;

static vh_status create_gradient(const vh_node *node, void **state)
{
    settings *s = *state = g_new0(settings, 1);
    VH_TRY(vh_attr_float32(node, "epsilon", &s->epsilon));
    VH_TRY(vh_attr_boolean(node, "is_training", &s->training));
    return vh_attr_channels_first(node, &s->channels_first);
}

static vh_status create(const vh_node *node, void **state)
{
    VH_TRY(create_gradient(node, state));
    return vh_attr_float32(node, "exponential_avg_factor", &((settings *)*state)->factor);
}

/* Two arrays of [rows, channels], each with a centre for every channel. They may be the same. */
typedef struct {
    int64_t rows, channels;
    const float *a, *a_centre, *x, *x_centre;
    const float *a_weight, *x_weight, *offset; /* For combine_rows(), with one of the last two. */
    float *out;
} pair;

static void correlate_parts(void *context, int64_t first, int64_t end)
{
    const pair p = *(const pair *)context;
    for (int64_t part = first; part < end; part++) {
        float *sum = memset(p.out + part * p.channels, 0, p.channels * sizeof *sum);
        for (int64_t row = part * PART_ROWS; row < MIN((part + 1) * PART_ROWS, p.rows); row++) {
            const float *a = p.a + row * p.channels, *x = p.x + row * p.channels;
            VH_INDEPENDENT for (int64_t i = 0; i < p.channels; i++) sum[i] +=
                (a[i] - p.a_centre[i]) * (x[i] - p.x_centre[i]);
        }
    }
}

/* For each channel, the sum of the products of the centred arrays. */
static vh_status correlate(vh_math *m, pair p, float *out)
{
    const vh_tensor *parts;
    VH_TRY(vh_math_temporary(m, VH_FLOAT32, VH_SHAPE(vh_parts(p.rows, PART_ROWS), p.channels),
                             &parts));
    p.out = vh_tensor_data(parts);
    if (p.channels > 0)
        vh_pool_run(vh_dim(parts, 0), 0.3 * PART_ROWS * (double)p.channels, correlate_parts, &p);
    return vh_reduce(m, VH_SUM, parts, 1 << 0, out);
}

static void combine_rows(void *context, int64_t first, int64_t end)
{
    const pair p = *(const pair *)context;
    for (int64_t at = first * p.channels; at < end * p.channels; at += p.channels) {
        VH_INDEPENDENT for (int64_t i = 0; i < p.channels; i++) p.out[at + i] =
            p.a_weight[i] * (p.a[at + i] - p.a_centre[i]) +
            (p.offset ? p.offset[i] : p.x_weight[i] * (p.x[at + i] - p.x_centre[i]));
    }
}

static vh_status combine_to_output(vh_math *m, pair p, const vh_tensor *like)
{
    const vh_tensor *out;
    VH_TRY(vh_math_temporary(m, VH_FLOAT32, vh_tensor_shape(like), &out));
    p.out = vh_tensor_data(out);
    if (p.channels > 0)
        vh_pool_run(p.rows, 0.3 * (double)p.channels, combine_rows, &p);
    return vh_math_set_image(m, 0, ((const settings *)m->state)->channels_first, out);
}

static vh_status read_image(vh_math *m, int index, const vh_tensor **x, pair *p)
{
    for (int i = 0; i < vh_call_input_count(m->call); i++)
        VH_CHECK(vh_tensor_dtype(vh_math_input(m, i)) == VH_FLOAT32,
                 "batch normalisation does not take %s",
                 vh_dtype_name(vh_tensor_dtype(vh_call_input(m->call, i))));
    int rank = vh_math_shape(m, index)->rank;
    VH_CHECK(rank == 4 || rank == 5, "x must have rank 4 or 5, not %d", rank);
    VH_TRY(vh_math_image(m, index, ((const settings *)m->state)->channels_first, x));
    *p = (pair){vh_dims_product(vh_tensor_shape(*x), 0, rank - 1), vh_dim(*x, rank - 1)};
    p->a = p->x = vh_tensor_data(*x);
    return VH_OK;
}

static vh_status read_vector(const vh_math *m, int index, const char *what, int64_t channels,
                             const float **out)
{
    *out = vh_math_values(m, index);
    return vh_math_expect_shape(m, index, what, VH_SHAPE(channels));
}

static vh_status vector_output(vh_math *m, int index, int64_t channels, float **out)
{
    void *values;
    VH_TRY(vh_math_output(m, index, VH_SHAPE(channels), &values));
    *out = values;
    return VH_OK;
}

static vh_status sum_rows(vh_math *m, const vh_tensor *x, float *out)
{
    return vh_reduce(m, VH_SUM, x, ~(UINT64_C(1) << (vh_rank(x) - 1)), out);
}

/* Fills outputs 1 and 2, the running mean and variance, and 3 and 4, those that are used. */
static vh_status find_statistics(vh_math *m, const vh_tensor *x, pair p, float *stats[4])
{
    const settings *s = m->state;
    const float *old[2] = {0};
    VH_TRY(vh_expect_rank(vh_math_input(m, 3), "mean", 1));
    VH_TRY(vh_expect_rank(vh_math_input(m, 4), "variance", 1));
    for (int i = 0; i < 2 && (!s->training || s->factor != 1); i++)
        VH_TRY(read_vector(m, 3 + i, i ? "variance" : "mean", p.channels, &old[i]));
    for (int i = 0; i < 4; i++) {
        VH_TRY(vector_output(m, 1 + i, p.channels, &stats[i]));
        if (!s->training)
            memcpy(stats[i], vh_math_values(m, 3 + i % 2), p.channels * sizeof(float));
    }
    if (!s->training)
        return VH_OK;
    float *mean = stats[2], *variance = stats[3], rows = (float)p.rows;
    VH_TRY(sum_rows(m, x, mean));
    vh_map_scalar(&vh_divide_loops, VH_FLOAT32, mean, p.channels, rows);
    p.a_centre = p.x_centre = mean;
    VH_TRY(correlate(m, p, variance));
    for (int64_t c = 0; c < p.channels; c++) {
        variance[c] /= rows;
        float now[] = {mean[c], variance[c] * rows / MAX(rows - 1, 1)};
        for (int i = 0; i < 2; i++)
            stats[i][c] = old[i] ? (1 - s->factor) * old[i][c] + s->factor * now[i] : now[i];
    }
    return VH_OK;
}

static vh_status normalise(vh_math *m)
{
    const vh_tensor *x;
    pair p;
    const float *scale;
    float *stats[4];
    void *weight, *unused;
    VH_TRY(read_image(m, 0, &x, &p));
    VH_TRY(read_vector(m, 1, "scale", p.channels, &scale));
    VH_TRY(read_vector(m, 2, "offset", p.channels, &p.offset));
    VH_TRY(find_statistics(m, x, p, stats));
    VH_TRY(vh_math_scratch(m, VH_FLOAT32, VH_SHAPE(p.channels), &weight));
    for (int64_t c = 0; c < p.channels; c++)
        ((float *)weight)[c] =
            scale[c] / sqrtf(stats[3][c] + ((const settings *)m->state)->epsilon);
    p.a_centre = stats[2];
    p.a_weight = weight;
    if (vh_call_output_count(m->call) > 5)
        VH_TRY(vh_math_zero_output(m, 5, VH_SCALAR, &unused));
    return combine_to_output(m, p, x);
}

static vh_status gradient(vh_math *m)
{
    const settings *s = m->state;
    const vh_tensor *x, *dy;
    pair p;
    const float *scale, *variance;
    float *d_scale, *d_offset, *unused;
    void *scratch;
    VH_TRY(read_image(m, 1, &x, &p));
    VH_TRY(vh_math_expect_shape(m, 0, "y_backprop", vh_math_shape(m, 1)));
    VH_TRY(vh_math_image(m, 0, s->channels_first, &dy));
    VH_TRY(read_vector(m, 2, "scale", p.channels, &scale));
    VH_TRY(read_vector(m, 3, "the mean", p.channels, &p.x_centre));
    VH_TRY(read_vector(m, 4, "the variance", p.channels, &variance));
    VH_TRY(vector_output(m, 1, p.channels, &d_scale));
    VH_TRY(vector_output(m, 2, p.channels, &d_offset));
    VH_TRY(vector_output(m, 3, 0, &unused));
    VH_TRY(vector_output(m, 4, 0, &unused));
    VH_TRY(vh_math_scratch(m, VH_FLOAT32, VH_SHAPE(3, p.channels), &scratch));
    float *centre = memset(scratch, 0, p.channels * sizeof(float));
    float *a_weight = centre + p.channels, *x_weight = a_weight + p.channels;
    p.a = vh_tensor_data(dy);
    p.a_centre = centre;
    VH_TRY(sum_rows(m, dy, d_offset));
    VH_TRY(correlate(m, p, d_scale));
    for (int64_t c = 0; c < p.channels; c++) {
        float inverse = 1 / sqrtf(variance[c] + s->epsilon), rows = (float)p.rows;
        d_scale[c] *= inverse;
        a_weight[c] = scale[c] * inverse;
        x_weight[c] = -a_weight[c] * inverse * d_scale[c] / rows;
        centre[c] = s->training ? d_offset[c] / rows : 0;
    }
    p.a_weight = a_weight;
    p.x_weight = x_weight;
    p.offset = s->training ? NULL : centre; /* Fixed statistics do not depend on x. */
    return combine_to_output(m, p, x);
}

#define FORWARD(U)                                                                     \
    "x:T, scale:" U ", offset:" U ", mean:" U ", variance:" U " -> y:T, batch_mean:" U \
    ", batch_variance:" U ", reserve_space_1:" U ", reserve_space_2:" U
#define BACKWARD_IN(S, U) \
    "y_backprop:T, x:T, scale:" S ", reserve_space_1:" U ", reserve_space_2:" U
#define BACKWARD_OUT(U) " -> x_backprop:T, scale_backprop:" U ", offset_backprop:" U
#define SETTINGS "T:type, epsilon:float=0.0001, data_format:string=\"NHWC\", is_training:bool=true"
#define NORMALISE(more)                                                                    \
    SETTINGS ", exponential_avg_factor:float=1.0" more, VH_MATH(normalise, VH_KIND_FLOAT), \
        VH_STATE(create)
#define GRADIENT(more) SETTINGS more, VH_MATH(gradient, VH_KIND_FLOAT), VH_STATE(create_gradient)

static const vh_op ops[] = {
    {"FusedBatchNorm", FORWARD("T"), NORMALISE("")},
    {"FusedBatchNormV2", FORWARD("U"), NORMALISE(", U:type")},
    {"FusedBatchNormV3", FORWARD("U") ", reserve_space_3:U", NORMALISE(", U:type")},
    {"FusedBatchNormGrad",
     BACKWARD_IN("T", "T") BACKWARD_OUT("T") ", reserve_space_3:T, reserve_space_4:T",
     GRADIENT("")},
    {"FusedBatchNormGradV2",
     BACKWARD_IN("float32", "U") BACKWARD_OUT("U") ", reserve_space_3:U, reserve_space_4:U",
     GRADIENT(", U:type")},
    {"FusedBatchNormGradV3",
     BACKWARD_IN("float32", "U") ", reserve_space_3:U" BACKWARD_OUT(
         "U") ", reserve_space_4:U, reserve_space_5:U",
     GRADIENT(", U:type")},
};
VH_OPS("Layers", ops);
