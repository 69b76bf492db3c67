/* Adding a vector along the channels, and the gradient of that. */
#include "worker/kernels/math/map.h"
#include "worker/kernels/math/reduce.h"
#include "worker/kernels/nn/layout.h"

static vh_status keep_format(const vh_node *node, void **state)
{
    return vh_attr_channels_first(node, *state = g_new(bool, 1));
}

static vh_status find_channels(const vh_math *m, int *axis)
{
    VH_TRY(vh_expect_min_rank(vh_math_input(m, 0), "the input", 2));
    *axis = m->state && *(const bool *)m->state ? 1 : vh_math_shape(m, 0)->rank - 1;
    return VH_OK;
}

static vh_status bias_add(vh_math *m)
{
    int axis;
    VH_TRY(find_channels(m, &axis));
    vh_operand x = vh_operand_of(vh_math_input(m, 0));
    vh_shape bias = {1, {x.shape->dims[axis]}};
    VH_TRY(vh_math_expect_shape(m, 1, "bias", &bias));
    while (bias.rank < x.shape->rank - axis)
        bias.dims[bias.rank++] = 1;
    void *out;
    VH_TRY(vh_math_reuse_output(m, 0, x.shape, &out));
    vh_map(vh_loop_for(&vh_add_loops, m->type), 0,
           (vh_operand[3]){x, {vh_math_values(m, 1), &bias, m->size}},
           (vh_operand){out, x.shape, m->size});
    return VH_OK;
}

static vh_status bias_add_grad(vh_math *m)
{
    int axis;
    void *out;
    VH_TRY(find_channels(m, &axis));
    VH_TRY(vh_math_output(m, 0, VH_SHAPE(vh_math_shape(m, 0)->dims[axis]), &out));
    return vh_reduce(m, VH_SUM, vh_math_input(m, 0), ~(UINT64_C(1) << axis), out);
}

#define FORMAT "T:type, data_format:string=\"NHWC\""

static const vh_op ops[] = {
    {"BiasAdd", "value:T, bias:T -> output:T", FORMAT, VH_MATH(bias_add, VH_KINDS_NUMBER),
     VH_STATE(keep_format)},
    {"BiasAddV1", "value:T, bias:T -> output:T", "T:type", VH_MATH(bias_add, VH_KINDS_NUMBER)},
    {"BiasAddGrad", "out_backprop:T -> output:T", FORMAT, VH_MATH(bias_add_grad, VH_KINDS_NUMBER),
     VH_STATE(keep_format)},
};
VH_OPS("Layers", ops);
