/* Softmax along the last axis, and the cross-entropies that are built on it. */
#include "worker/kernels/math/frame.h"
#include "worker/kernels/math/vector.h"
#include "worker/kernels/math/walk.h"

/* Short rows go through exp() together, so that they fill its vectors. */
#define BATCH_ELEMENTS 512
#define BATCH_ROWS 64

typedef enum {
    SOFTMAX,
    LOG_SOFTMAX,
    DENSE_ENTROPY,
    SPARSE_ENTROPY
} variant;

typedef struct {
    variant variant;
    vh_dtype type;
    int64_t rows, width, batch;
    const void *logits, *labels;
    vh_indices classes;
    void *out, *loss;
} softmax_job;

/* Folds a row in several lanes at once, so that it vectorises. */
#define LANES 8
#define DEFINE_FOLD(slot, T, isa, name, Lane, start, expression)                                \
    VH_TARGET_##isa static T name##_##slot(const T *x, int64_t count)                           \
    {                                                                                           \
        typedef T element;                                                                      \
        Lane lanes[LANES], a = (start), b;                                                      \
        int64_t whole = count / LANES * LANES;                                                  \
        for (int j = 0; j < LANES; j++)                                                         \
            lanes[j] = a;                                                                       \
        for (int64_t i = 0; i < whole; i += LANES) {                                            \
            _Pragma("GCC unroll 1") for (int j = 0; j < LANES; j++) a = lanes[j], b = x[i + j], \
                                                                    lanes[j] = (expression);    \
        }                                                                                       \
        a = (start);                                                                            \
        for (int j = 0; j < LANES; j++)                                                         \
            b = lanes[j], a = (expression);                                                     \
        for (int64_t i = whole; i < count; i++)                                                 \
            b = x[i], a = (expression);                                                         \
        return (element)a;                                                                      \
    }
VH_FLOATS(DEFINE_FOLD, highest, element, -INFINITY, MAX(b, a))
VH_FLOATS(DEFINE_FOLD, total, double, 0, a + b)

/* Finishes one row, where `out` holds exp(x - high). */
#define DEFINE_FINISH(slot, T, isa, name)                                                  \
    VH_TARGET_##isa static void name##_##slot(const softmax_job *job, int64_t row, T high) \
    {                                                                                      \
        int64_t width = job->width;                                                        \
        const T *x = (const T *)job->logits + row * width;                                 \
        T *out = (T *)job->out + row * width, sum = total_##slot(out, width);              \
        T log_sum = job->variant == SOFTMAX ? 0 : VH_LIBM(log, sum);                       \
        VH_INDEPENDENT for (int64_t i = 0; i < width; i++) out[i] =                        \
            job->variant == LOG_SOFTMAX ? x[i] - high - log_sum : out[i] / sum;            \
        if (job->variant == SPARSE_ENTROPY) {                                              \
            int64_t label = vh_index_at(job->classes, row);                                \
            ((T *)job->loss)[row] = log_sum - (x[label] - high);                           \
            out[label] -= 1;                                                               \
        } else if (job->variant == DENSE_ENTROPY) {                                        \
            const T *labels = (const T *)job->labels + row * width;                        \
            double loss = 0;                                                               \
            for (int64_t i = 0; i < width; i++) {                                          \
                loss += labels[i] * (log_sum - (x[i] - high));                             \
                out[i] -= labels[i];                                                       \
            }                                                                              \
            ((T *)job->loss)[row] = (T)loss;                                               \
        }                                                                                  \
    }
VH_FLOATS(DEFINE_FINISH, finish_row)

#define DEFINE_BATCHES(slot, T, isa, name)                                                    \
    VH_TARGET_##isa static void name##_##slot(void *context, int64_t first, int64_t end)      \
    {                                                                                         \
        const softmax_job *job = context;                                                     \
        int64_t width = job->width;                                                           \
        for (int64_t row = first * job->batch; row < end * job->batch; row += job->batch) {   \
            int64_t rows = MIN(job->batch, job->rows - row);                                  \
            const T *x = (const T *)job->logits + row * width;                                \
            T *out = (T *)job->out + row * width, high[BATCH_ROWS];                           \
            for (int64_t r = 0; r < rows; r++) {                                              \
                high[r] = highest_##slot(x + r * width, width);                               \
                VH_INDEPENDENT for (int64_t i = r * width; i < (r + 1) * width; i++) out[i] = \
                    x[i] - high[r];                                                           \
            }                                                                                 \
            vh_exp_in_place(job->type, rows * width, out);                                    \
            for (int64_t r = 0; r < rows; r++)                                                \
                finish_row_##slot(job, row + r, high[r]);                                     \
        }                                                                                     \
    }
VH_FLOATS(DEFINE_BATCHES, run_batches)

static void run(softmax_job *job, const vh_shape *shape)
{
    static vh_pool_work *const workers[] = VH_BY_TYPE(run_batches, VH_FLOATS);
    if (vh_shape_count(shape) == 0)
        return;
    job->width = shape->dims[shape->rank - 1];
    job->rows = vh_shape_count(shape) / job->width;
    job->batch = CLAMP(BATCH_ELEMENTS / job->width, 1, BATCH_ROWS);
    vh_pool_run(vh_parts(job->rows, job->batch), (double)(job->batch * (50 + job->width)),
                workers[vh_loop_slot(job->type)], job);
}

static vh_status softmax(vh_math *m)
{
    VH_TRY(vh_expect_min_rank(vh_math_input(m, 0), "logits", 1));
    softmax_job job = {*(const variant *)m->data, m->type, .logits = vh_math_values(m, 0)};
    VH_TRY(vh_math_output(m, 0, vh_math_shape(m, 0), &job.out));
    run(&job, vh_math_shape(m, 0));
    return VH_OK;
}

static vh_status run_entropy(vh_math *m, softmax_job *job, const vh_shape *shape)
{
    VH_TRY(vh_math_zero_output(m, 0, VH_SHAPE(shape->dims[0]), &job->loss));
    VH_TRY(vh_math_output(m, 1, shape, &job->out));
    run(job, shape);
    return VH_OK;
}

static vh_status spread(vh_math *m, int input, const vh_shape *shape, const void **out)
{
    *out = vh_math_values(m, input);
    if (vh_shape_count(vh_math_shape(m, input)) == vh_shape_count(shape))
        return VH_OK;
    void *copy;
    VH_TRY(vh_math_scratch(m, m->type, shape, &copy));
    vh_broadcast_copy(vh_math_input(m, input), shape, copy);
    *out = copy;
    return VH_OK;
}

static vh_status dense_entropy(vh_math *m)
{
    vh_shape shape;
    VH_TRY(vh_broadcast_shapes(vh_math_shape(m, 0), vh_math_shape(m, 1), &shape));
    VH_CHECK(shape.rank == 2, "logits and labels must broadcast to a matrix, not %s",
             vh_shape_format(&shape).text);
    softmax_job job = {DENSE_ENTROPY, m->type};
    VH_TRY(spread(m, 0, &shape, &job.logits));
    VH_TRY(spread(m, 1, &shape, &job.labels));
    return run_entropy(m, &job, &shape);
}

static vh_status sparse_entropy(vh_math *m)
{
    const vh_shape *shape = vh_math_shape(m, 0);
    VH_TRY(vh_expect_rank(vh_math_input(m, 0), "logits", 2));
    VH_TRY(vh_math_expect_shape(m, 1, "labels", VH_SHAPE(shape->dims[0])));
    VH_CHECK(shape->dims[1] > 0, "there must be at least one class");
    softmax_job job = {SPARSE_ENTROPY, m->type, .logits = vh_math_values(m, 0)};
    VH_TRY(vh_read_indices(vh_math_input(m, 1), "labels", &job.classes));
    VH_TRY(vh_check_indices(job.classes, "labels", shape->dims[1]));
    return run_entropy(m, &job, shape);
}

static const vh_op ops[] = {
    {"Softmax", "logits:T -> softmax:T", "T:type",
     VH_MATH(softmax, VH_KIND_FLOAT, &(const variant){SOFTMAX})},
    {"LogSoftmax", "logits:T -> logsoftmax:T", "T:type",
     VH_MATH(softmax, VH_KIND_FLOAT, &(const variant){LOG_SOFTMAX})},
    {"SoftmaxCrossEntropyWithLogits", "features:T, labels:T -> loss:T, backprop:T", "T:type",
     VH_MATH(dense_entropy, VH_KIND_FLOAT)},
    {"SparseSoftmaxCrossEntropyWithLogits", "features:T, labels:Tlabels -> loss:T, backprop:T",
     "T:type, Tlabels:type=\"int64\"", VH_MATH(sparse_entropy, VH_KIND_FLOAT)},
};
VH_OPS("Activations", ops);
