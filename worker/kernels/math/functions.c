/* Functions of one element, and their gradients. */
#include "worker/kernels/math/map.h"
#include "worker/kernels/math/vector.h"

#define ANALYTIC(function)                                 \
    VH_FORMULA(function, VH_FLOATS, VH_LIBM(function, a)); \
    VH_FORMULA(function, VH_COMPLEXES, c##function(a))

ANALYTIC(sqrt);
ANALYTIC(tan);
ANALYTIC(asin);
ANALYTIC(acos);
ANALYTIC(atan);
ANALYTIC(sinh);
ANALYTIC(cosh);
ANALYTIC(asinh);
ANALYTIC(acosh);
ANALYTIC(atanh);
VH_FORMULA(atan2, VH_FLOATS, VH_LIBM(atan2, a, b));
VH_FORMULA(rsqrt, VH_FLOATS, 1 / VH_LIBM(sqrt, a));
VH_FORMULA(rsqrt, VH_COMPLEXES, 1 / csqrt(a));
VH_FORMULA(reciprocal, VH_INEXACT, 1 / a);

VH_FORMULA(floor, VH_FLOATS, VH_LIBM(floor, a));
VH_FORMULA(ceil, VH_FLOATS, VH_LIBM(ceil, a));
VH_FORMULA(round, VH_FLOATS, VH_LIBM(rint, a));
VH_FORMULA(round, VH_SIGNED, a);
VH_FORMULA(abs, VH_FLOATS, VH_LIBM(fabs, a));
VH_FORMULA(abs, VH_SIGNED, a < 0 ? -a : a);
VH_FORMULA(sign, VH_FLOATS, isnan(a) ? a : (a > 0) - (a < 0));
VH_FORMULA(sign, VH_SIGNED, (a > 0) - (a < 0));
VH_FORMULA(sign, VH_COMPLEXES, a == 0 ? 0 : a / cabs(a));

/* lgamma() itself writes to a global. */
static double log_gamma(double x)
{
    int sign;
    return lgamma_r(x, &sign);
}

/* By reflection and recurrence to where the asymptotic series is exact to double precision. */
static double digamma(double x)
{
    static const double series[] = {1.0 / 12,  -691.0 / 32760, 1.0 / 132, -1.0 / 240,
                                    1.0 / 252, -1.0 / 120,     1.0 / 12};
    double sum = 0, tail = 0;
    if (x <= 0) {
        if (x == floor(x))
            return x == 0 ? -INFINITY : NAN;
        sum = -M_PI / tan(M_PI * (x - rint(x)));
        x = 1 - x;
    }
    while (x < 10)
        sum -= 1 / x++;
    for (size_t i = 0; i < G_N_ELEMENTS(series); i++)
        tail = (tail + series[i]) / (x * x);
    return sum + log(x) - 0.5 / x - tail;
}

VH_FORMULA(log_gamma, VH_FLOATS, log_gamma(a));
VH_FORMULA(digamma, VH_FLOATS, digamma(a));

/* `a` is the function's result and `b` the gradient there. Only some ops conjugate `a`. */
#define CONJUGATING(name, ...)                \
    VH_FORMULA(name, VH_FLOATS, __VA_ARGS__); \
    VH_FORMULA(name, VH_COMPLEXES, a = conj(a), __VA_ARGS__)

VH_FORMULA(tanh_grad, VH_INEXACT, (1 - a * a) * b);
VH_FORMULA(sigmoid_grad, VH_INEXACT, (1 - a) * a * b);
CONJUGATING(sqrt_grad, b / (2 * a));
CONJUGATING(rsqrt_grad, b == 0 ? 0 : -(b * a) * (a * a) / 2);
CONJUGATING(reciprocal_grad, -b * a * a);

#define SIGNED_REALS(X, ...) VH_FLOATS(X, __VA_ARGS__) VH_SIGNED(X, __VA_ARGS__)
#define SIGNED_NUMBERS(X, ...) SIGNED_REALS(X, __VA_ARGS__) VH_COMPLEXES(X, __VA_ARGS__)
#define VECTORISED(kinds, name) VH_UNARY, VH_MAP_LOOPS(kinds, &vh_##name##_loops, .cost = 1.5)
#define SCALAR(name) VH_UNARY, VH_MAP(VH_KINDS_INEXACT, name, VH_INEXACT, .cost = 15)
#define GRADIENT_ROW(name) \
    "y:T, dy:T -> z:T", "T:type", VH_MAP(VH_KINDS_INEXACT, name, VH_INEXACT, .same_shapes = true)

static const vh_op ops[] = {
    {"Exp", VECTORISED(VH_KINDS_INEXACT, exp)},
    {"Expm1", VECTORISED(VH_KINDS_INEXACT, expm1)},
    {"Log", VECTORISED(VH_KINDS_INEXACT, log)},
    {"Log1p", VECTORISED(VH_KINDS_INEXACT, log1p)},
    {"Tanh", VECTORISED(VH_KINDS_INEXACT, tanh)},
    {"Sigmoid", VECTORISED(VH_KINDS_INEXACT, sigmoid)},
    {"Sin", VECTORISED(VH_KINDS_INEXACT, sin)},
    {"Cos", VECTORISED(VH_KINDS_INEXACT, cos)},
    {"Erf", VECTORISED(VH_KIND_FLOAT, erf)},
    {"Erfc", VECTORISED(VH_KIND_FLOAT, erfc)},
    {"Tan", SCALAR(tan)},
    {"Asin", SCALAR(asin)},
    {"Acos", SCALAR(acos)},
    {"Atan", SCALAR(atan)},
    {"Sinh", SCALAR(sinh)},
    {"Cosh", SCALAR(cosh)},
    {"Asinh", SCALAR(asinh)},
    {"Acosh", SCALAR(acosh)},
    {"Atanh", SCALAR(atanh)},
    {"Atan2", "y:T, x:T -> z:T", "T:type", VH_MAP(VH_KIND_FLOAT, atan2, VH_FLOATS, .cost = 15)},
    {"Lgamma", VH_UNARY, VH_MAP(VH_KIND_FLOAT, log_gamma, VH_FLOATS, .cost = 30)},
    {"Digamma", VH_UNARY, VH_MAP(VH_KIND_FLOAT, digamma, VH_FLOATS, .cost = 30)},
    {"Sqrt", VH_UNARY, VH_MAP(VH_KINDS_INEXACT, sqrt, VH_INEXACT)},
    {"Rsqrt", VH_UNARY, VH_MAP(VH_KINDS_INEXACT, rsqrt, VH_INEXACT)},
    {"Reciprocal", VH_UNARY, VH_MAP(VH_KINDS_INEXACT, reciprocal, VH_INEXACT)},
    {"Inv", VH_UNARY, VH_MAP(VH_KINDS_INEXACT, reciprocal, VH_INEXACT)},
    {"Floor", VH_UNARY, VH_MAP(VH_KIND_FLOAT, floor, VH_FLOATS)},
    {"Ceil", VH_UNARY, VH_MAP(VH_KIND_FLOAT, ceil, VH_FLOATS)},
    {"Rint", VH_UNARY, VH_MAP(VH_KIND_FLOAT, round, VH_FLOATS)},
    {"Round", VH_UNARY, VH_MAP(VH_KIND_FLOAT | VH_KIND_SIGNED, round, SIGNED_REALS)},
    {"Abs", VH_UNARY, VH_MAP(VH_KIND_FLOAT | VH_KIND_SIGNED, abs, SIGNED_REALS)},
    {"Sign", VH_UNARY, VH_MAP(VH_KINDS_INEXACT | VH_KIND_SIGNED, sign, SIGNED_NUMBERS)},
    {"TanhGrad", GRADIENT_ROW(tanh_grad)},
    {"SigmoidGrad", GRADIENT_ROW(sigmoid_grad)},
    {"SqrtGrad", GRADIENT_ROW(sqrt_grad)},
    {"RsqrtGrad", GRADIENT_ROW(rsqrt_grad)},
    {"ReciprocalGrad", GRADIENT_ROW(reciprocal_grad)},
    {"InvGrad", GRADIENT_ROW(reciprocal_grad)},
};
VH_OPS("Functions", ops);
