/* Activations and their gradients. In a gradient, `a` is the incoming gradient. */
#include "worker/kernels/math/map.h"
#include "worker/kernels/math/vector.h"

#define SELU_SCALE ((element)1.0507009873554804934193349852946)
#define SELU_FLOOR ((element)1.7580993408473768599402175208123) /* The scale times alpha. */

static void expm1_in_place(vh_dtype type, int64_t count, void *values)
{
    vh_apply(&vh_expm1_loops, type, count, values, values);
}

static void log1p_exp_in_place(vh_dtype type, int64_t count, void *values)
{
    vh_exp_in_place(type, count, values);
    vh_apply(&vh_log1p_loops, type, count, values, values);
}

VH_FORMULA(relu, VH_REALS, a <= 0 ? 0 : a);
VH_FORMULA(relu_grad, VH_REALS, b > 0 ? a : 0);
VH_FORMULA(relu6, VH_REALS, a <= 0 ? 0 : a > 6 ? 6 : a);
VH_FORMULA(relu6_grad, VH_REALS, b > 0 && b < 6 ? a : 0);
VH_FORMULA(leaky_relu, VH_FLOATS, a > 0 ? a : a * b);
VH_FORMULA(leaky_relu_grad, VH_FLOATS, b > 0 ? a : a * c);
VH_FORMULA_AROUND(elu, a, expm1_in_place, a < 0 ? f : a);
VH_FORMULA(elu_grad, VH_FLOATS, b < 0 ? (b + 1) * a : a);
VH_FORMULA_AROUND(selu, a, expm1_in_place, a < 0 ? SELU_FLOOR * f : SELU_SCALE * a);
VH_FORMULA(selu_grad, VH_FLOATS, (b < 0 ? b + SELU_FLOOR : SELU_SCALE) * a);
VH_FORMULA_AROUND(softplus, -VH_LIBM(fabs, a), log1p_exp_in_place, a > 0 ? a + f : f);
VH_FORMULA_AROUND(softplus_grad, -b, vh_exp_in_place, a / (1 + f));
VH_FORMULA(softsign, VH_FLOATS, a / (1 + VH_LIBM(fabs, a)));
VH_FORMULA(softsign_grad, VH_FLOATS, c = 1 + VH_LIBM(fabs, b), a / (c * c));

VH_KEEP_FLOAT(keep_alpha, "alpha")

#define FORWARD "features:T -> activations:T"
#define FROM_FEATURES "gradients:T, features:T -> backprops:T"
#define FROM_OUTPUTS "gradients:T, outputs:T -> backprops:T"
#define LEAKY "alpha:float=0.2, T:type=\"float32\""
#define REAL(name, ...) VH_MAP(VH_KINDS_REAL, name, VH_REALS, .same_shapes = true, __VA_ARGS__)
#define FLOAT(name, ...) VH_MAP(VH_KIND_FLOAT, name, VH_FLOATS, .same_shapes = true, __VA_ARGS__)

static const vh_op ops[] = {
    {"Relu", FORWARD, "T:type", REAL(relu)},
    {"ReluGrad", FROM_FEATURES, "T:type", REAL(relu_grad)},
    {"Relu6", FORWARD, "T:type", REAL(relu6)},
    {"Relu6Grad", FROM_FEATURES, "T:type", REAL(relu6_grad)},
    {"LeakyRelu", FORWARD, LEAKY, FLOAT(leaky_relu, .constant = vh_state_float),
     VH_STATE(keep_alpha)},
    {"LeakyReluGrad", FROM_FEATURES, LEAKY, FLOAT(leaky_relu_grad, .constant = vh_state_float),
     VH_STATE(keep_alpha)},
    {"Elu", FORWARD, "T:type", FLOAT(elu, .cost = 2)},
    {"EluGrad", FROM_OUTPUTS, "T:type", FLOAT(elu_grad)},
    {"Selu", FORWARD, "T:type", FLOAT(selu, .cost = 2)},
    {"SeluGrad", FROM_OUTPUTS, "T:type", FLOAT(selu_grad)},
    {"Softplus", FORWARD, "T:type", FLOAT(softplus, .cost = 3)},
    {"SoftplusGrad", FROM_FEATURES, "T:type", FLOAT(softplus_grad, .cost = 1)},
    {"Softsign", FORWARD, "T:type", FLOAT(softsign)},
    {"SoftsignGrad", FROM_FEATURES, "T:type", FLOAT(softsign_grad)},
};
VH_OPS("Activations", ops);
