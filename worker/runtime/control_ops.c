/* The rows of both styles of control flow. */
#include "worker/kernels/op.h"
#include "worker/runtime/role.h"

#define AND_REF(name, arguments, attributes, role)                \
    {name, arguments, attributes, VH_BEHAVES(role)},              \
    {                                                             \
        "Ref" name, arguments, attributes, VH_BEHAVES(role, true) \
    }

#define AND_STATELESS(name, arguments, attributes, role)          \
    {name, arguments, attributes, VH_BEHAVES(role)},              \
    {                                                             \
        "Stateless" name, arguments, attributes, VH_BEHAVES(role) \
    }

static vh_status keep_shape(const vh_node *node, void **state)
{
    *state = g_new(vh_shape, 1);
    return vh_attr_shape(node, "shape", *state);
}

/* Stands in, on one branch, for what only the other computes. Nothing looks at its elements. */
static vh_status fake_parameter(vh_call *call, void *state)
{
    vh_shape shape = *(const vh_shape *)state;
    shape.rank = MAX(shape.rank, 0);
    for (int i = 0; i < shape.rank; i++)
        shape.dims[i] = MAX(shape.dims[i], 0);
    vh_tensor *out;
    return vh_call_zero_output(call, 0, &shape, &out);
}

static const vh_op ops[] = {
    AND_REF("Switch", "data:T, pred:bool -> output_false:T, output_true:T", "T:type",
            VH_ROLE_SWITCH),
    AND_REF("Merge", "inputs:N*T -> output:T, value_index:int32", "T:type, N:int", VH_ROLE_MERGE),
    AND_REF("Enter", "data:T -> output:T", "T:type, frame_name:string, is_constant:bool=false",
            VH_ROLE_ENTER),
    AND_REF("NextIteration", "data:T -> output:T", "T:type", VH_ROLE_NEXT),
    AND_REF("Exit", "data:T -> output:T", "T:type", VH_ROLE_EXIT),
    {"LoopCond", "input:bool -> output:bool", "", VH_BEHAVES(VH_ROLE_FORWARD)},
    {"FakeParam", "-> output:dtype", "dtype:type, shape:shape=null", fake_parameter, keep_shape,
     g_free},
    {"ControlTrigger", "->", "", VH_BEHAVES(VH_ROLE_TRIGGER)},
    AND_STATELESS("If", "cond:Tcond, input:Tin -> output:Tout",
                  "Tcond:type, Tin:list(type), Tout:list(type), then_branch:func, else_branch:func",
                  VH_ROLE_IF),
    AND_STATELESS("Case", "branch_index:int32, input:Tin -> output:Tout",
                  "Tin:list(type), Tout:list(type), branches:list(func)", VH_ROLE_CASE),
    AND_STATELESS("While", "input:T -> output:T", "T:list(type), cond:func, body:func",
                  VH_ROLE_WHILE),
};
VH_OPS("Control flow", ops);
