/* Ops that pass a value on as it is. */
#include "worker/kernels/op.h"

static vh_status create_const(const vh_node *node, void **state)
{
    const vh_tensor *value;
    vh_dtype dtype;
    VH_TRY(vh_attr_tensor(node, "value", &value));
    VH_TRY(vh_attr_type(node, "dtype", &dtype));
    VH_CHECK(vh_tensor_dtype(value) == dtype, "the value is %s, not %s",
             vh_dtype_name(vh_tensor_dtype(value)), vh_dtype_name(dtype));
    *state = vh_tensor_ref(value);
    return VH_OK;
}

static void destroy_const(void *state)
{
    vh_tensor_free(state);
}

static vh_status constant(vh_call *call, void *state)
{
    vh_call_set_output(call, 0, state);
    return VH_OK;
}

static vh_status identity(vh_call *call, void *)
{
    for (int i = 0; i < vh_call_output_count(call); i++)
        vh_call_set_output(call, i, vh_call_input(call, i));
    return VH_OK;
}

static vh_status create_ensure_shape(const vh_node *node, void **state)
{
    return vh_attr_shape(node, "shape", *state = g_new0(vh_shape, 1));
}

static vh_status ensure_shape(vh_call *call, void *state)
{
    const vh_tensor *input = vh_call_input(call, 0);
    VH_CHECK(vh_shape_matches(state, vh_tensor_shape(input)), "the shape %s does not fit %s",
             VH_SHAPE_TEXT(input), vh_shape_format(state).text);
    return identity(call, NULL);
}

static const vh_op ops[] = {
    {"Const", "-> output:dtype", "value:tensor, dtype:type", constant, create_const, destroy_const},
    {"HostConst", "-> output:dtype", "value:tensor, dtype:type", constant, create_const,
     destroy_const},
    {"Placeholder", "-> output:dtype", "dtype:type, shape:shape=null"},
    {"PlaceholderV2", "-> output:dtype", "dtype:type, shape:shape"},
    {"PlaceholderWithDefault", "input:dtype -> output:dtype", "dtype:type, shape:shape", identity},
    {"NoOp", "->", "", identity},
    {"Identity", "input:T -> output:T", "T:type", identity},
    {"IdentityN", "input:T -> output:T", "T:list(type)", identity},
    {"RefIdentity", "input:T -> output:T", "T:type", identity},
    {"StopGradient", "input:T -> output:T", "T:type", identity},
    {"PreventGradient", "input:T -> output:T", "T:type, message:string=\"\"", identity},
    {"GuaranteeConst", "input:T -> output:T", "T:type", identity},
    /* A tensor that others can see is never written, so these need no copy. */
    {"Snapshot", "input:T -> output:T", "T:type", identity},
    {"DeepCopy", "x:T -> y:T", "T:type", identity},
    {"EnsureShape", "input:T -> output:T", "shape:shape, T:type", ensure_shape, create_ensure_shape,
     g_free},
};
VH_OPS("Constants and identities", ops);
