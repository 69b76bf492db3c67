/* The rows of the ops on resource and reference variables. */
#include "worker/kernels/op.h"
#include "worker/runtime/role.h"

#define ROW(name, arguments, attributes, ...) {name, arguments, attributes, VH_BEHAVES(__VA_ARGS__)}

#define NAMED "dtype:type, shape:shape=null, container:string=\"\", shared_name:string=\"\""

#define ASSIGN(name, rule)                                                                       \
    ROW(name, "ref:T, value:T -> output_ref:T", "T:type", VH_ROLE_WRITE, true, rule, 1, 1),      \
        ROW(name "VariableOp", "resource:resource, value:dtype ->", "dtype:type", VH_ROLE_WRITE, \
            false, rule, 1, 1)

#define SCATTER(name, rule)                                                                  \
    ROW("Scatter" name, "ref:T, indices:Tindices, updates:T -> output_ref:T",                \
        "T:type, Tindices:type", VH_ROLE_WRITE, true, rule, 1, 2, 1, true),                  \
        ROW("ResourceScatter" name, "resource:resource, indices:Tindices, updates:dtype ->", \
            "dtype:type, Tindices:type", VH_ROLE_WRITE, false, rule, 1, 2, 1, true)

/* Servers change whole rows, so these work out a dense operand first. */
#define DENSELY(name, arguments, attributes, rule, by)                                            \
    ROW(name, "ref:T, " arguments " -> output_ref:T", attributes, VH_ROLE_VIA_KERNEL, true, rule, \
        1, 1, .kernel = by),                                                                      \
        ROW("Resource" name, "ref:resource, " arguments " ->", attributes, VH_ROLE_VIA_KERNEL,    \
            false, rule, 1, 1, .kernel = by)
#define SCATTER_ND(name, rule, by) \
    DENSELY("ScatterNd" name, "indices:Tindices, updates:T", "T:type, Tindices:type", rule, by)

static const vh_op variables[] = {
    ROW("VarHandleOp", "-> resource:resource", NAMED, VH_ROLE_VARIABLE),
    ROW("VariableV2", "-> ref:dtype", NAMED, VH_ROLE_VARIABLE, true),
    ROW("Variable", "-> ref:dtype", NAMED, VH_ROLE_VARIABLE, true),
    ROW("ReadVariableOp", "resource:resource -> value:dtype", "dtype:type", VH_ROLE_READ),
    ROW("ResourceGather", "resource:resource, indices:Tindices -> output:dtype",
        "dtype:type, Tindices:type, batch_dims:int=0", VH_ROLE_GATHER, .kernel = "GatherV2"),
    ROW("ResourceGatherNd", "resource:resource, indices:Tindices -> output:dtype",
        "dtype:type, Tindices:type", VH_ROLE_VIA_KERNEL, .kernel = "GatherNd"),
    ROW("VariableShape", "input:resource -> output:out_type", "out_type:type=\"int32\"",
        VH_ROLE_SHAPE),
    ROW("VarIsInitializedOp", "resource:resource -> is_initialized:bool", "", VH_ROLE_EXISTS),
    ROW("IsVariableInitialized", "ref:dtype -> is_initialized:bool", "dtype:type", VH_ROLE_EXISTS,
        true),
    ROW("DisableCopyOnRead", "resource:resource ->", "", VH_ROLE_CONSTANT),
    ASSIGN("Assign", VH_ASSIGN),
    ASSIGN("AssignAdd", VH_ADD),
    ASSIGN("AssignSub", VH_SUBTRACT),
    SCATTER("Update", VH_ASSIGN),
    SCATTER("Add", VH_ADD),
    SCATTER("Sub", VH_SUBTRACT),
    SCATTER("Mul", VH_MULTIPLY),
    SCATTER("Div", VH_DIVIDE),
    SCATTER("Min", VH_MIN),
    SCATTER("Max", VH_MAX),
    SCATTER_ND("Update", VH_ASSIGN, "TensorScatterUpdate"),
    SCATTER_ND("Add", VH_ADD, "ScatterNd"),
    SCATTER_ND("Sub", VH_SUBTRACT, "ScatterNd"),
    SCATTER_ND("Min", VH_ASSIGN, "TensorScatterMin"),
    SCATTER_ND("Max", VH_ASSIGN, "TensorScatterMax"),
    DENSELY("StridedSliceAssign", "begin:Index, end:Index, strides:Index, value:T",
            "T:type, Index:type", VH_ASSIGN, "TensorStridedSliceUpdate"),
};
VH_OPS("Variables", variables);

/* An optimizer's variables: their arguments, given their type. */
#define VARS_1(T) "var:" T ", "
#define VARS_2(T) VARS_1(T) "slot:" T ", "
#define VARS_3(T) VARS_2(T) "second_slot:" T ", "
#define VARS_4(T) VARS_3(T) "third_slot:" T ", "

/* `before` and `after` are the scalars on either side of the gradient, which is input `at`. */
#define RESOURCE_DENSE(name, rule, n, before, at, after, ...)                             \
    ROW("ResourceApply" name, VARS_##n("resource") before "grad:T" after " ->", "T:type", \
        VH_ROLE_WRITE, false, rule, n, at, 0, false, __VA_ARGS__)

#define RESOURCE_SPARSE(name, rule, n, before, at, after, ...)              \
    ROW("ResourceSparseApply" name,                                         \
        VARS_##n("resource") before "grad:T, indices:Tindices" after " ->", \
        "T:type, Tindices:type", VH_ROLE_WRITE, false, rule, n, at, at + 1, false, __VA_ARGS__)

#define DENSE(name, rule, n, before, at, after, ...)                                            \
    ROW("Apply" name, VARS_##n("T") before "grad:T" after " -> out:T", "T:type", VH_ROLE_WRITE, \
        true, rule, n, at, 0, false, __VA_ARGS__),                                              \
        RESOURCE_DENSE(name, rule, n, before, at, after, __VA_ARGS__)

#define SPARSE(name, rule, n, before, at, after, ...)                                           \
    ROW("SparseApply" name, VARS_##n("T") before "grad:T, indices:Tindices" after " -> out:T",  \
        "T:type, Tindices:type", VH_ROLE_WRITE, true, rule, n, at, at + 1, false, __VA_ARGS__), \
        RESOURCE_SPARSE(name, rule, n, before, at, after, __VA_ARGS__)

#define RESOURCE_BOTH(...) RESOURCE_DENSE(__VA_ARGS__), RESOURCE_SPARSE(__VA_ARGS__)
#define BOTH(...) DENSE(__VA_ARGS__), SPARSE(__VA_ARGS__)

#define ADAM "beta1_power:T, beta2_power:T, lr:T, beta1:T, beta2:T, epsilon:T, "
#define RMSPROP "lr:T, rho:T, momentum:T, epsilon:T, "

static const vh_op optimizers[] = {
    DENSE("GradientDescent", VH_TF_GRADIENT_DESCENT, 1, "alpha:T, ", 2, "", NULL),
    BOTH("ProximalGradientDescent", VH_TF_PROXIMAL_GRADIENT_DESCENT, 1, "alpha:T, l1:T, l2:T, ", 4,
         "", NULL),
    BOTH("Momentum", VH_TF_MOMENTUM, 2, "lr:T, ", 3, ", momentum:T", "use_nesterov"),
    RESOURCE_BOTH("KerasMomentum", VH_TF_KERAS_MOMENTUM, 2, "lr:T, ", 3, ", momentum:T",
                  "use_nesterov"),
    BOTH("Adagrad", VH_TF_ADAGRAD, 2, "lr:T, ", 3, "", "update_slots", true),
    BOTH("AdagradV2", VH_TF_ADAGRAD_V2, 2, "lr:T, epsilon:T, ", 4, "", "update_slots", true),
    BOTH("ProximalAdagrad", VH_TF_PROXIMAL_ADAGRAD, 2, "lr:T, l1:T, l2:T, ", 5, "", NULL),
    BOTH("AdagradDA", VH_TF_ADAGRAD_DA, 3, "", 3, ", lr:T, l1:T, l2:T, global_step:int64", NULL),
    BOTH("Adadelta", VH_TF_ADADELTA, 3, "lr:T, rho:T, epsilon:T, ", 6, "", NULL),
    DENSE("Adam", VH_TF_ADAM, 3, ADAM, 9, "", "use_nesterov"),
    RESOURCE_DENSE("AdamWithAmsgrad", VH_TF_ADAM_AMSGRAD, 4, ADAM, 10, "", NULL),
    DENSE("AdaMax", VH_TF_ADAMAX, 3, "beta1_power:T, lr:T, beta1:T, beta2:T, epsilon:T, ", 8, "",
          NULL),
    BOTH("RMSProp", VH_TF_RMSPROP, 3, RMSPROP, 7, "", NULL),
    BOTH("CenteredRMSProp", VH_TF_CENTERED_RMSPROP, 4, RMSPROP, 8, "", NULL),
    BOTH("Ftrl", VH_TF_FTRL, 3, "", 3, ", lr:T, l1:T, l2:T, lr_power:T", "multiply_linear_by_lr"),
    BOTH("FtrlV2", VH_TF_FTRL_V2, 3, "", 3, ", lr:T, l1:T, l2:T, l2_shrinkage:T, lr_power:T",
         "multiply_linear_by_lr"),
    DENSE("AddSign", VH_TF_ADD_SIGN, 2, "lr:T, alpha:T, sign_decay:T, beta:T, ", 6, "", NULL),
    DENSE("PowerSign", VH_TF_POWER_SIGN, 2, "lr:T, logbase:T, sign_decay:T, beta:T, ", 6, "", NULL),
};
VH_OPS("Optimizers", optimizers);
