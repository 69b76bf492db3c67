/* Random choices: shuffles, classes by their logits, and candidates for sampled losses. */
#include <float.h>
#include <math.h>

#include "worker/kernels/array/move.h"
#include "worker/kernels/math/philox.h"
#include "worker/kernels/math/search.h"

/* Draws one number after another. */
typedef struct {
    vh_philox stream;
    uint64_t drawn;
    uint32_t words[VH_PHILOX_WORDS];
} dice;

static double roll(dice *d)
{
    if (d->drawn % 2 == 0)
        vh_philox_blocks(d->stream, d->drawn / 2, 1, d->words);
    return vh_unit_double(d->words + 2 * (d->drawn++ % 2));
}

static int64_t roll_below(dice *d, int64_t end)
{
    int64_t value = (int64_t)(roll(d) * (double)end);
    return MIN(value, end - 1);
}

static vh_status shuffle(vh_math *m)
{
    const vh_tensor *x = vh_call_input(m->call, 0);
    if (vh_tensor_count(x) <= 1)
        return vh_math_set_output(m, 0, x);
    int64_t rows = vh_dim(x, 0);
    void *scratch;
    vh_tensor *out;
    VH_TRY(vh_math_scratch(m, VH_INT64, VH_SHAPE(rows), &scratch));
    VH_TRY(vh_call_new_output(m->call, 0, vh_tensor_shape(x), &out));
    dice d = {vh_philox_of_step(m)};
    int64_t *order = scratch;
    for (int64_t i = 0; i < rows; i++) {
        int64_t j = roll_below(&d, i + 1);
        order[i] = j < i ? order[j] : i;
        order[j] = i;
    }
    vh_gather_rows(vh_tensor_data(out), vh_tensor_data(x), (vh_indices){order, rows, true},
                   vh_row_bytes(x, 1));
    return VH_OK;
}

/* Classes whose logits are not finite are never drawn; if none is, the result is `classes`. */
static void sample_row(dice *d, const double *logits, int64_t classes, double *running,
                       int64_t count, int64_t *out)
{
    double high = -DBL_MAX, total = 0;
    for (int64_t i = 0; i < classes; i++)
        high = isfinite(logits[i]) ? MAX(high, logits[i]) : high;
    for (int64_t i = 0; i < classes; i++)
        running[i] = total += isfinite(logits[i]) ? exp(logits[i] - high) : 0;
    for (int64_t i = 0; i < count; i++)
        out[i] = vh_count_up_to(running, classes, roll(d) * total);
}

static vh_status multinomial(vh_math *m)
{
    int64_t count;
    dice d = {0};
    const vh_tensor *logits, *out;
    void *running;
    VH_TRY(vh_expect_rank(vh_math_input(m, 0), "logits", 2));
    VH_TRY(vh_read_int(vh_math_input(m, 1), "num_samples", &count));
    int64_t rows = vh_math_shape(m, 0)->dims[0], classes = vh_math_shape(m, 0)->dims[1];
    VH_CHECK(classes > 0, "there must be at least one class");
    if (m->state)
        d.stream = vh_philox_of_step(m);
    else
        VH_TRY(vh_philox_of_seed(vh_math_input(m, 2), &d.stream));
    VH_TRY(vh_math_cast(m, vh_math_input(m, 0), VH_FLOAT64, &logits));
    VH_TRY(vh_math_scratch(m, VH_FLOAT64, VH_SHAPE(classes), &running));
    VH_TRY(vh_math_temporary(m, VH_INT64, VH_SHAPE(rows, count), &out));
    for (int64_t row = 0; row < rows; row++)
        sample_row(&d, (const double *)vh_tensor_data(logits) + row * classes, classes, running,
                   count, (int64_t *)vh_tensor_data(out) + row * count);
    return vh_math_set_output(m, 0, out);
}

enum {
    NUM_TRUE = 2, /* After the seeds. */
    NUM_SAMPLED,
    UNIQUE,
    RANGE_MAX
};
VH_KEEP_INTS(keep_sampler, "seed", "seed2", "num_true", "num_sampled", "unique", "range_max")
VH_KEEP_INTS(keep_true_count, "seed", "seed2", "num_true")

typedef struct {
    bool logarithmic; /* Else uniform. */
    int64_t range, count, tries;
} sampler;

static int64_t sample(const sampler *s, dice *d)
{
    if (!s->logarithmic)
        return roll_below(d, s->range);
    double value = expm1(roll(d) * log1p((double)s->range));
    return value < (double)s->range ? (int64_t)value : s->range - 1;
}

static vh_status expected_counts(vh_math *m, int output, const sampler *s, const vh_shape *shape,
                                 const int64_t *classes)
{
    void *out;
    VH_TRY(vh_math_output(m, output, shape, &out));
    for (int64_t i = 0, count = vh_shape_count(shape); i < count; i++) {
        double range = (double)s->range, tries = (double)s->tries;
        double p = s->logarithmic ? log1p(1 / ((double)classes[i] + 1)) / log1p(range) : 1 / range;
        ((float *)out)[i] = (float)(s->tries == s->count ? p * tries : -expm1(tries * log1p(-p)));
    }
    return VH_OK;
}

static vh_status check_true_classes(const vh_math *m)
{
    VH_TRY(vh_expect_rank(vh_math_input(m, 0), "true_classes", 2));
    int64_t width = ((const int64_t *)m->state)[NUM_TRUE];
    return vh_math_expect_shape(m, 0, "true_classes",
                                VH_SHAPE(vh_math_shape(m, 0)->dims[0], width));
}

static vh_status sample_candidates(vh_math *m)
{
    const int64_t *settings = m->state;
    sampler s = {*(const bool *)m->data, settings[RANGE_MAX], settings[NUM_SAMPLED]};
    VH_CHECK(s.range > 0 && s.count > 0 && (!settings[UNIQUE] || s.count <= s.range),
             "cannot draw %" PRId64 " candidates from %" PRId64 " classes", s.count, s.range);
    vh_indices true_classes;
    void *out;
    VH_TRY(check_true_classes(m));
    VH_TRY(vh_read_indices(vh_math_input(m, 0), "true_classes", &true_classes));
    VH_TRY(vh_check_indices(true_classes, "true_classes", s.range));
    VH_TRY(vh_math_output(m, 0, VH_SHAPE(s.count), &out));
    int64_t *drawn = out;
    dice d = {vh_philox_of_step(m)};
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    for (int64_t i = 0; i < s.count; s.tries++) {
        drawn[i] = sample(&s, &d);
        i += !settings[UNIQUE] || g_hash_table_add(seen, GSIZE_TO_POINTER(drawn[i]));
    }
    VH_TRY(expected_counts(m, 1, &s, vh_math_shape(m, 0), true_classes.data));
    return expected_counts(m, 2, &s, VH_SHAPE(s.count), drawn);
}

/* Where a candidate is one of an example's true classes. A repeated one counts at its last place.
 */
static vh_status accidental_hits(vh_math *m)
{
    VH_TRY(check_true_classes(m));
    VH_TRY(vh_expect_rank(vh_math_input(m, 1), "sampled_candidates", 1));
    const int64_t *classes = vh_math_values(m, 0), *candidates = vh_math_values(m, 1);
    g_autoptr(GHashTable) places = g_hash_table_new(g_int64_hash, g_int64_equal);
    for (int64_t i = 0; i < vh_math_shape(m, 1)->dims[0]; i++)
        g_hash_table_insert(places, (void *)&candidates[i], (void *)&candidates[i]);
    int64_t count = vh_tensor_count(vh_math_input(m, 0)), hits = 0;
    void *scratch, *weights;
    VH_TRY(vh_math_scratch(m, VH_INT64, VH_SHAPE(2, count), &scratch));
    int64_t *rows = scratch, *ids = rows + count;
    for (int64_t i = 0; i < count; i++) {
        const int64_t *hit = g_hash_table_lookup(places, &classes[i]);
        if (!hit)
            continue;
        rows[hits] = i / vh_math_shape(m, 0)->dims[1];
        ids[hits++] = hit - candidates;
    }
    VH_TRY(vh_math_output(m, 2, VH_SHAPE(hits), &weights));
    vh_fill(weights, &(float){-FLT_MAX}, sizeof(float), hits);
    VH_TRY(vh_call_int_output(m->call, 0, VH_SHAPE(hits), rows));
    return vh_call_int_output(m->call, 1, VH_SHAPE(hits), ids);
}

#define CLASSES "T:type, output_dtype:type=\"int64\""
#define SAMPLER(logarithmic)                                                        \
    "true_classes:int64 -> sampled_candidates:int64, true_expected_count:float32, " \
    "sampled_expected_count:float32",                                               \
        VH_SEEDS "num_true:int, num_sampled:int, unique:bool, range_max:int",       \
        VH_MATH(sample_candidates, VH_KIND_SIGNED, &(const bool){logarithmic}),     \
        VH_STATE(keep_sampler), .flags = VH_OP_STATEFUL

static const vh_op ops[] = {
    {"RandomShuffle", "value:T -> output:T", VH_SEEDS "T:type", VH_MATH(shuffle, VH_KINDS_STORABLE),
     VH_STATE(vh_keep_seeds), .flags = VH_OP_STATEFUL},
    {"Multinomial", "logits:T, num_samples:int32 -> output:output_dtype", VH_SEEDS CLASSES,
     VH_MATH(multinomial, VH_KIND_FLOAT), VH_STATE(vh_keep_seeds), .flags = VH_OP_STATEFUL},
    {"StatelessMultinomial", "logits:T, num_samples:int32, seed:Tseed -> output:output_dtype",
     CLASSES ", Tseed:type=\"int64\"", VH_MATH(multinomial, VH_KIND_FLOAT)},
    {"UniformCandidateSampler", SAMPLER(false)},
    {"LogUniformCandidateSampler", SAMPLER(true)},
    {"ComputeAccidentalHits",
     "true_classes:int64, sampled_candidates:int64 -> indices:int32, ids:int64, weights:float32",
     VH_SEEDS "num_true:int", VH_MATH(accidental_hits, VH_KIND_SIGNED), VH_STATE(keep_true_count)},
};
VH_OPS("Random numbers", ops);
