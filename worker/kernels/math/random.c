/* Tensors of random numbers. The stateless ops use their words as TensorFlow's do. */
#include <math.h>

#include "worker/kernels/math/convert.h"
#include "worker/kernels/math/philox.h"

#define BLOCKS 128 /* In one task. */
#define WORDS (BLOCKS * VH_PHILOX_WORDS)
#define TRUNCATE_AT 2
#define RESERVED_BLOCKS 64 /* For each truncated number, since draws may be rejected. */

enum {
    PHILOX = 1,
    AUTOMATIC = 3
};

typedef struct draw draw;

/* Makes `count` elements, whole blocks of them, from `words`, which start at block `first`. */
typedef void distribution(const draw *d, const uint32_t *words, int64_t first, int64_t count,
                          void *out);

struct draw {
    const vh_math *m;
    vh_philox stream;
    distribution *distribution;
    int64_t count;
    uint64_t low, range; /* Of integers. A range of 0 is all of them. */
    void *out;
};

/* An element takes one word, or two if it has 64 bits. */
static int64_t per_block(const draw *d)
{
    return vh_dtype_size(d->m->declared) == 8 ? VH_PHILOX_WORDS / 2 : VH_PHILOX_WORDS;
}

static float unit_float(uint32_t word, int bits)
{
    return (float)(int32_t)(word & ((1U << bits) - 1)) * (1.0F / (float)(1 << bits));
}

static void uniform(const draw *d, const uint32_t *words, int64_t, int64_t count, void *out)
{
    vh_dtype dtype = d->m->declared;
    int bits = dtype == VH_FLOAT16 ? 10 : dtype == VH_BFLOAT16 ? 7 : 23;
    for (int64_t i = 0; i < count; i++) {
        if (dtype == VH_FLOAT64)
            ((double *)out)[i] = vh_unit_double(words + 2 * i);
        else
            ((float *)out)[i] = unit_float(words[i], bits);
    }
}

static void integers(const draw *d, const uint32_t *words, int64_t, int64_t count, void *out)
{
    uint64_t values[WORDS];
    bool wide = per_block(d) < VH_PHILOX_WORDS;
    for (int64_t i = 0; i < count; i++) {
        uint64_t bits = wide ? (uint64_t)words[2 * i + 1] << 32 | words[2 * i] : words[i];
        values[i] = d->low + (d->range ? bits % d->range : bits);
    }
    vh_convert(count, VH_UINT64, values, d->m->type, out);
}

/* The normal numbers of one block, by Box and Muller's transform. */
static void normals_of_block(const draw *d, const uint32_t *words, double *out)
{
    if (d->m->type == VH_FLOAT64) {
        double radius = sqrt(-2 * log(MAX(vh_unit_double(words), 1e-7)));
        double angle = 2 * M_PI * vh_unit_double(words + 2);
        out[0] = sin(angle) * radius, out[1] = cos(angle) * radius;
        return;
    }
    for (int i = 0; i < VH_PHILOX_WORDS; i += 2) {
        float radius = sqrtf(-2 * logf(MAX(unit_float(words[i], 23), 1e-7F)));
        float angle = (float)(2 * M_PI * unit_float(words[i + 1], 23));
        out[i] = sinf(angle) * radius, out[i + 1] = cosf(angle) * radius;
    }
}

static void normal(const draw *d, const uint32_t *words, int64_t, int64_t count, void *out)
{
    double values[WORDS];
    for (int64_t i = 0, n = per_block(d); i < count; i += n, words += VH_PHILOX_WORDS)
        normals_of_block(d, words, values + i);
    vh_convert(count, VH_FLOAT64, values, d->m->type, out);
}

static void truncated(const draw *d, const uint32_t *, int64_t first, int64_t count, void *out)
{
    double values[WORDS];
    for (int64_t i = 0, n = per_block(d); i < count; first++) {
        for (int64_t end = i + n, block = first * n * RESERVED_BLOCKS; i < end; block++) {
            uint32_t own[VH_PHILOX_WORDS];
            double drawn[VH_PHILOX_WORDS] = {0};
            vh_philox_blocks(d->stream, block, 1, own);
            normals_of_block(d, own, drawn);
            for (int j = 0; j < n && i < end; j++) {
                if (fabs(drawn[j]) < TRUNCATE_AT)
                    values[i++] = drawn[j];
            }
        }
    }
    vh_convert(count, VH_FLOAT64, values, d->m->type, out);
}

static void draw_tasks(void *context, int64_t first, int64_t end)
{
    const draw *d = context;
    int64_t n = per_block(d);
    uint32_t words[WORDS];
    vh_element values[WORDS / 2];
    for (int64_t block = first * BLOCKS; block < end * BLOCKS; block += BLOCKS) {
        int64_t count = MIN(BLOCKS * n, d->count - block * n), blocks = vh_parts(count, n);
        vh_philox_blocks(d->stream, block, blocks, words);
        d->distribution(d, words, block, blocks * n, values);
        memcpy((char *)d->out + block * n * d->m->size, values, count * d->m->size);
    }
}

typedef enum {
    BY_STEP,
    BY_SEED,
    BY_KEY
} source;

typedef struct {
    source source;
    distribution *distribution;
    bool bounded; /* The last two inputs are the bounds. */
} variant;

static vh_status read_key(const vh_math *m, vh_philox *out)
{
    int64_t algorithm;
    VH_TRY(vh_math_expect_shape(m, 1, "key", VH_SHAPE(1)));
    VH_TRY(vh_expect_rank(vh_math_input(m, 2), "counter", 1));
    VH_TRY(vh_read_int(vh_math_input(m, 3), "alg", &algorithm));
    VH_CHECK(algorithm == PHILOX || algorithm == AUTOMATIC,
             "algorithm %" PRId64 " is not Philox, the only one on processors", algorithm);
    VH_CHECK(vh_math_shape(m, 2)->dims[0] >= 2, "the counter must have two numbers");
    const uint64_t *key = vh_math_values(m, 1), *counter = vh_math_values(m, 2);
    *out = (vh_philox){key[0], counter[0], counter[1]};
    return VH_OK;
}

static vh_status read_bounds(const vh_math *m, draw *d)
{
    int last = vh_call_input_count(m->call) - 1;
    int64_t low, high;
    VH_TRY(vh_read_int(vh_math_input(m, last - 1), "minval", &low));
    VH_TRY(vh_read_int(vh_math_input(m, last), "maxval", &high));
    VH_CHECK(low < high || d->count == 0, "minval %" PRId64 " is not below maxval %" PRId64, low,
             high);
    d->low = low;
    d->range = (uint64_t)high - (uint64_t)low;
    return VH_OK;
}

static vh_status fill(vh_math *m)
{
    const variant *kind = m->data;
    vh_shape shape;
    VH_TRY(vh_read_shape(vh_math_input(m, 0), "shape", &shape));
    draw d = {m, .distribution = kind->distribution, vh_shape_count(&shape)};
    if (kind->source == BY_STEP)
        d.stream = vh_philox_of_step(m);
    else if (kind->source == BY_SEED)
        VH_TRY(vh_philox_of_seed(vh_math_input(m, 1), &d.stream));
    else
        VH_TRY(read_key(m, &d.stream));
    if (kind->bounded)
        VH_TRY(read_bounds(m, &d));
    VH_TRY(vh_math_output(m, 0, &shape, &d.out));
    vh_pool_run(vh_parts(d.count, BLOCKS * per_block(&d)), 4.0 * WORDS, draw_tasks, &d);
    return VH_OK;
}

static vh_status name_algorithm(vh_call *call, void *)
{
    return vh_call_int_output(call, vh_call_output_count(call) - 1, VH_SCALAR, &(int64_t){PHILOX});
}

static vh_status make_key(vh_math *m)
{
    vh_philox stream;
    void *key, *counter;
    VH_TRY(vh_philox_of_seed(vh_math_input(m, 0), &stream));
    VH_TRY(vh_math_output(m, 0, VH_SHAPE(1), &key));
    VH_TRY(vh_math_output(m, 1, VH_SHAPE(2), &counter));
    *(uint64_t *)key = stream.key;
    memcpy(counter, (uint64_t[]){stream.low, stream.high}, 2 * sizeof(uint64_t));
    return vh_call_output_count(m->call) > 2 ? name_algorithm(m->call, NULL) : VH_OK;
}

#define FILL(kinds, ...) VH_MATH(fill, kinds, &(const variant){__VA_ARGS__}, VH_FROM_OUTPUT)
#define STATEFUL VH_STATE(vh_keep_seeds), .flags = VH_OP_STATEFUL
#define BOUNDS ", minval:dtype, maxval:dtype"

#define STEPPED(distribution)                                 \
    "shape:T -> output:dtype", VH_SEEDS "dtype:type, T:type", \
        FILL(VH_KIND_FLOAT, BY_STEP, distribution), STATEFUL
#define SEEDED(more, kinds, ...)                                          \
    "shape:T, seed:Tseed" more " -> output:dtype",                        \
        "dtype:type=\"float32\", T:type=\"int32\", Tseed:type=\"int64\"", \
        FILL(kinds, BY_SEED, __VA_ARGS__)
#define KEYED(more, dtype, kinds, ...)                                             \
    "shape:Tshape, key:uint64, counter:uint64, alg:int32" more " -> output:dtype", \
        "dtype:type=\"" dtype "\", Tshape:type=\"int32\"", FILL(kinds, BY_KEY, __VA_ARGS__)
#define KEY "seed:Tseed -> key:uint64, counter:uint64"

static const vh_op ops[] = {
    {"RandomUniform", STEPPED(uniform)},
    {"RandomStandardNormal", STEPPED(normal)},
    {"TruncatedNormal", STEPPED(truncated)},
    {"RandomUniformInt", "shape:T, minval:Tout, maxval:Tout -> output:Tout",
     VH_SEEDS "Tout:type, T:type", FILL(VH_KIND_SIGNED, BY_STEP, integers, true), STATEFUL},
    {"StatelessRandomUniform", SEEDED("", VH_KIND_FLOAT, uniform)},
    {"StatelessRandomNormal", SEEDED("", VH_KIND_FLOAT, normal)},
    {"StatelessTruncatedNormal", SEEDED("", VH_KIND_FLOAT, truncated)},
    {"StatelessRandomUniformInt", SEEDED(BOUNDS, VH_KIND_SIGNED, integers, true)},
    {"StatelessRandomUniformV2", KEYED("", "float32", VH_KIND_FLOAT, uniform)},
    {"StatelessRandomNormalV2", KEYED("", "float32", VH_KIND_FLOAT, normal)},
    {"StatelessTruncatedNormalV2", KEYED("", "float32", VH_KIND_FLOAT, truncated)},
    {"StatelessRandomUniformIntV2", KEYED(BOUNDS, "int32", VH_KIND_SIGNED, integers, true)},
    {"StatelessRandomUniformFullIntV2", KEYED("", "uint64", VH_KINDS_INTEGER, integers)},
    {"StatelessRandomGetKeyCounter", KEY, "Tseed:type=\"int64\"",
     VH_MATH(make_key, VH_KIND_SIGNED)},
    {"StatelessRandomGetKeyCounterAlg", KEY ", alg:int32", "Tseed:type=\"int64\"",
     VH_MATH(make_key, VH_KIND_SIGNED)},
    {"StatelessRandomGetAlg", "-> alg:int32", "", name_algorithm},
};
VH_OPS("Random numbers", ops);
