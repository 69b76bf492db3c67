/* Ops that broadcast elements of any type without computing on them. */
#include "worker/kernels/math/map.h"
#include "worker/kernels/math/walk.h"

/* Elements are moved as integers of their size. Tensors of any type may lie behind these. */
typedef uint8_t bytes1;
typedef uint16_t __attribute__((may_alias)) bytes2;
typedef uint32_t __attribute__((may_alias)) bytes4;
typedef uint64_t __attribute__((may_alias, aligned(4))) bytes8;
typedef struct __attribute__((may_alias)) {
    uint64_t halves[2];
} bytes16;

#define SELECT(T)                                                                                 \
    static void select_##T(int64_t count, const void *x, const void *y, const void *z, void *out) \
    {                                                                                             \
        VH_INDEPENDENT for (int64_t i = 0; i < count; i++)                                        \
        {                                                                                         \
            T yes = ((const T *)y)[i], no = ((const T *)z)[i];                                    \
            ((T *)out)[i] = ((const uint8_t *)x)[i] ? yes : no;                                   \
        }                                                                                         \
    }
SELECT(bytes1)
SELECT(bytes2)
SELECT(bytes4)
SELECT(bytes8)
SELECT(bytes16)

static vh_status select_as(vh_call *call, const vh_shape *condition_shape)
{
    static vh_loop *const by_size[] = {[1] = select_bytes1,
                                       [2] = select_bytes2,
                                       [4] = select_bytes4,
                                       [8] = select_bytes8,
                                       [16] = select_bytes16};
    const vh_tensor *yes = vh_call_input(call, 1), *no = vh_call_input(call, 2);
    const bool *condition = vh_tensor_data(vh_call_input(call, 0));
    if (condition_shape->rank == 0 && vh_shape_equal(vh_tensor_shape(yes), vh_tensor_shape(no))) {
        vh_call_set_output(call, 0, *condition ? yes : no);
        return VH_OK;
    }
    vh_shape shape;
    VH_TRY(vh_broadcast_shapes(vh_tensor_shape(yes), vh_tensor_shape(no), &shape));
    VH_TRY(vh_broadcast_shapes(condition_shape, &shape, &shape));
    vh_operand operands[] = {
        {condition, condition_shape, 1}, vh_operand_of(yes), vh_operand_of(no)};
    vh_tensor *out;
    VH_TRY(vh_call_reuse_output(call, 0, &shape, &out));
    vh_map(by_size[operands[1].size], 0.3, operands, vh_operand_of(out));
    return VH_OK;
}

static vh_status select_broadcasting(vh_call *call, void *)
{
    return select_as(call, vh_tensor_shape(vh_call_input(call, 0)));
}

/* The condition is a scalar, has the values' shape, or chooses whole rows. */
static vh_status select_rows(vh_call *call, void *)
{
    vh_shape condition = *vh_tensor_shape(vh_call_input(call, 0));
    const vh_tensor *yes = vh_call_input(call, 1), *no = vh_call_input(call, 2);
    const vh_shape *shape = vh_tensor_shape(yes);
    VH_CHECK(vh_shape_equal(shape, vh_tensor_shape(no)), "the choices have the shapes %s and %s",
             VH_SHAPE_TEXT(yes), VH_SHAPE_TEXT(no));
    bool by_rows = condition.rank == 1 && shape->rank > 1 && condition.dims[0] == shape->dims[0];
    VH_CHECK(by_rows || condition.rank == 0 || vh_shape_equal(&condition, shape),
             "a condition of shape %s does not fit choices of shape %s",
             vh_shape_format(&condition).text, VH_SHAPE_TEXT(yes));
    while (by_rows && condition.rank < shape->rank)
        condition.dims[condition.rank++] = 1;
    return select_as(call, &condition);
}

static vh_status broadcast_to(vh_call *call, void *)
{
    const vh_tensor *x = vh_call_input(call, 0);
    vh_shape shape, joint;
    VH_TRY(vh_read_shape(vh_call_input(call, 1), "shape", &shape));
    VH_CHECK(vh_broadcast_shapes(vh_tensor_shape(x), &shape, &joint) == VH_OK &&
                 vh_shape_equal(&joint, &shape),
             "the shape %s does not broadcast to %s", VH_SHAPE_TEXT(x),
             vh_shape_format(&shape).text);
    if (vh_tensor_count(x) == vh_shape_count(&shape))
        return vh_call_view_output(call, 0, x, 0, &shape);
    vh_tensor *out;
    VH_TRY(vh_call_new_output(call, 0, &shape, &out));
    vh_broadcast_copy(x, &shape, vh_tensor_data(out));
    return VH_OK;
}

static vh_status read_shapes(vh_call *call, vh_shape shapes[2], vh_shape *joint)
{
    VH_TRY(vh_read_shape(vh_call_input(call, 0), "s0", &shapes[0]));
    VH_TRY(vh_read_shape(vh_call_input(call, 1), "s1", &shapes[1]));
    return vh_broadcast_shapes(&shapes[0], &shapes[1], joint);
}

static vh_status broadcast_args(vh_call *call, void *)
{
    vh_shape shapes[2], joint;
    VH_TRY(read_shapes(call, shapes, &joint));
    return vh_call_int_output(call, 0, VH_SHAPE(joint.rank), joint.dims);
}

/* The axes to sum each side's gradient over: those of size 1, unless the shapes are the same. */
static vh_status broadcast_gradient_args(vh_call *call, void *)
{
    vh_shape shapes[2], joint;
    VH_TRY(read_shapes(call, shapes, &joint));
    bool same = vh_shape_equal(&shapes[0], &shapes[1]);
    for (int side = 0; side < 2; side++) {
        int64_t axes[VH_MAX_RANK], count = 0;
        for (int axis = 0; axis < joint.rank && !same; axis++) {
            if (vh_broadcast_dim(&shapes[side], joint.rank, axis) == 1)
                axes[count++] = axis;
        }
        VH_TRY(vh_call_int_output(call, side, VH_SHAPE(count), axes));
    }
    return VH_OK;
}

static const vh_op ops[] = {
    {"Select", "condition:bool, t:T, e:T -> output:T", "T:type", select_rows},
    {"SelectV2", "condition:bool, t:T, e:T -> output:T", "T:type", select_broadcasting},
    {"BroadcastTo", "input:T, shape:Tidx -> output:T", "T:type, Tidx:type=\"int32\"", broadcast_to},
    {"BroadcastArgs", "s0:T, s1:T -> r0:T", "T:type=\"int32\"", broadcast_args},
    {"BroadcastGradientArgs", "s0:T, s1:T -> r0:T, r1:T", "T:type=\"int32\"",
     broadcast_gradient_args},
};
VH_OPS("Broadcasting", ops);
