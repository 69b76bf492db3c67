/*
 * Operands that broadcast are spread out into a small buffer, block by block, so that one loop for
 * each formula and type serves every pair of shapes.
 */
#include "worker/kernels/math/map.h"

#include "worker/kernels/math/convert.h"
#include "worker/kernels/math/walk.h"

#define OPERANDS 3
#define CHEAP 0.2

typedef struct {
    vh_operand operand;
    bool whole;    /* It has the result's shape, and is read in place. */
    bool constant; /* Every block sees the same elements. */
    vh_walk walk;
} source;

typedef struct {
    vh_loop *loop;
    source sources[OPERANDS];
    vh_operand out;
    int64_t count;
} map_job;

static void map_blocks(void *context, int64_t first_block, int64_t end_block)
{
    const map_job *job = context;
    alignas(64) vh_element buffers[OPERANDS][VH_MAP_BLOCK];
    for (int64_t block = first_block; block < end_block; block++) {
        int64_t first = block * VH_MAP_BLOCK, count = MIN(VH_MAP_BLOCK, job->count - first);
        const void *in[OPERANDS] = {0};
        for (int i = 0; i < OPERANDS; i++) {
            const source *s = &job->sources[i];
            if (!s->operand.data) {
                in[i] = in[0];
            } else if (s->whole) {
                in[i] = (const char *)s->operand.data + first * s->operand.size;
            } else {
                if (!s->constant || block == first_block)
                    vh_walk_read(&s->walk, s->operand.data, s->operand.size, first, count,
                                 buffers[i]);
                in[i] = buffers[i];
            }
        }
        job->loop(count, in[0], in[1], in[2], (char *)job->out.data + first * job->out.size);
    }
}

static void prepare(source *s, vh_operand operand, const vh_shape *shape, int64_t count)
{
    s->operand = operand;
    if (!operand.data)
        return;
    int64_t own = vh_shape_count(operand.shape);
    s->whole = own == count;
    if (s->whole)
        return;
    vh_walk_broadcast(&s->walk, operand.shape, shape);
    bool repeats = s->walk.rank <= 2 && s->walk.strides[0] == 0;
    s->constant = repeats && VH_MAP_BLOCK % own == 0;
}

void vh_map(vh_loop *loop, double cost, const vh_operand operands[3], vh_operand out)
{
    map_job job;
    job.loop = loop;
    job.out = out;
    job.count = vh_shape_count(out.shape);
    if (job.count == 0)
        return;
    for (int i = 0; i < OPERANDS; i++)
        prepare(&job.sources[i], operands[i], out.shape, job.count);
    vh_pool_run(vh_parts(job.count, VH_MAP_BLOCK), MAX(cost, CHEAP) * VH_MAP_BLOCK, map_blocks,
                &job);
}

void vh_map_scalar(const vh_loops *loops, vh_dtype type, void *values, int64_t count, double scalar)
{
    vh_element element = vh_element_of(type, scalar);
    vh_operand all = {values, VH_SHAPE(count), vh_dtype_size(type)};
    vh_map(vh_loop_for(loops, type), 0, (vh_operand[3]){all, {&element, VH_SCALAR, all.size}}, all);
}

double vh_state_float(const vh_math *m)
{
    return *(const float *)m->state;
}

vh_status vh_map_inputs(vh_math *m)
{
    static const vh_shape scalar = {0};
    const vh_elementwise *op = m->data;
    int count = vh_call_input_count(m->call);
    vh_operand operands[OPERANDS] = {vh_operand_of(vh_math_input(m, 0))};
    vh_shape shape = *vh_math_shape(m, 0);
    for (int i = 1; i < count; i++) {
        operands[i] = vh_operand_of(vh_math_input(m, i));
        if (op->same_shapes)
            VH_TRY(vh_math_expect_shape(m, i, "the second input", &shape));
        else
            VH_TRY(vh_broadcast_shapes(&shape, operands[i].shape, &shape));
    }
    vh_element constant;
    if (op->constant) {
        constant = vh_element_of(m->type, op->constant(m));
        operands[count] = (vh_operand){&constant, &scalar, m->size};
    }
    if (op->check && vh_shape_count(&shape) > 0)
        VH_TRY(op->check(m));
    void *out;
    VH_TRY(vh_math_reuse_output(m, 0, &shape, &out));
    size_t out_size = vh_dtype_size(vh_working_type(vh_call_output_dtype(m->call, 0)));
    vh_map(vh_loop_for(op->loops, m->type), op->cost, operands,
           (vh_operand){out, &shape, out_size});
    return VH_OK;
}
