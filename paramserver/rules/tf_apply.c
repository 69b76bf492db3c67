/*
 * TensorFlow's apply ops: from their scalars to a loop and its coefficients. Their sparse forms do
 * the same arithmetic, on each row in turn.
 */
#include <glib.h>
#include <math.h>

#include "paramserver/rules/internal.h"

/* What a scalar input or attribute means. Its place in the op is its place in `ops`. */
typedef enum {
    END,
    LR,
    L1,
    L2,
    SHRINKAGE,
    LR_POWER,
    EPSILON,
    MOMENTUM,
    RHO,
    BETA1_POWER,
    BETA2_POWER,
    GLOBAL_STEP,
    BASE,
    SIGN_DECAY,
    NESTEROV,
    UPDATE_SLOTS,
    LINEAR_BY_LR,
    MEANING_COUNT
} meaning;

static const struct {
    vh_loop loop;
    meaning scalars[8];
} ops[VH_RULE_COUNT] = {
    [VH_TF_GRADIENT_DESCENT] = {VH_LOOP_descent, {LR}},
    [VH_TF_PROXIMAL_GRADIENT_DESCENT] = {VH_LOOP_proximal_descent, {LR, L1, L2}},
    [VH_TF_MOMENTUM] = {VH_LOOP_momentum, {LR, MOMENTUM, NESTEROV}},
    [VH_TF_KERAS_MOMENTUM] = {VH_LOOP_momentum, {LR, MOMENTUM, NESTEROV}},
    [VH_TF_ADAGRAD] = {VH_LOOP_adagrad, {LR, UPDATE_SLOTS}},
    [VH_TF_ADAGRAD_V2] = {VH_LOOP_adagrad, {LR, EPSILON, UPDATE_SLOTS}},
    [VH_TF_PROXIMAL_ADAGRAD] = {VH_LOOP_proximal_adagrad, {LR, L1, L2}},
    [VH_TF_ADAGRAD_DA] = {VH_LOOP_dual_averaging, {LR, L1, L2, GLOBAL_STEP}},
    [VH_TF_ADADELTA] = {VH_LOOP_adadelta, {LR, RHO, EPSILON}},
    [VH_TF_ADAM] = {VH_LOOP_adam, {BETA1_POWER, BETA2_POWER, LR, MOMENTUM, RHO, EPSILON, NESTEROV}},
    [VH_TF_ADAM_AMSGRAD] = {VH_LOOP_amsgrad,
                            {BETA1_POWER, BETA2_POWER, LR, MOMENTUM, RHO, EPSILON}},
    [VH_TF_ADAMAX] = {VH_LOOP_adamax, {BETA1_POWER, LR, MOMENTUM, RHO, EPSILON}},
    [VH_TF_RMSPROP] = {VH_LOOP_tf_rmsprop, {LR, RHO, MOMENTUM, EPSILON}},
    [VH_TF_CENTERED_RMSPROP] = {VH_LOOP_tf_rmsprop_centered, {LR, RHO, MOMENTUM, EPSILON}},
    [VH_TF_FTRL] = {VH_LOOP_ftrl_sqrt, {LR, L1, L2, LR_POWER, LINEAR_BY_LR}},
    [VH_TF_FTRL_V2] = {VH_LOOP_ftrl_sqrt, {LR, L1, L2, SHRINKAGE, LR_POWER, LINEAR_BY_LR}},
    [VH_TF_ADD_SIGN] = {VH_LOOP_signed_momentum, {LR, BASE, SIGN_DECAY, MOMENTUM}},
    [VH_TF_POWER_SIGN] = {VH_LOOP_signed_momentum, {LR, BASE, SIGN_DECAY, MOMENTUM}},
};

static vh_status check_penalties(const double *s)
{
    if (!(s[LR] > 0 || (s[LINEAR_BY_LR] != 0 && s[LR] == 0)))
        return vh_fail(VH_INVALID_ARGUMENT, "lr must be above 0, not %g", s[LR]);
    if (!(s[L1] >= 0 && s[L2] >= 0 && s[SHRINKAGE] >= 0))
        return vh_fail(VH_INVALID_ARGUMENT, "l1, l2 and l2_shrinkage must be 0 or more");
    if (!(s[LR_POWER] <= 0))
        return vh_fail(VH_INVALID_ARGUMENT, "lr_power must be 0 or less, not %g", s[LR_POWER]);
    return VH_OK;
}

static void prepare_ftrl(const double *s, vh_formula *out)
{
    vh_coefficients *k = &out->k;
    if (s[LINEAR_BY_LR] != 0) {
        k->linear_scale = s[LR];
        k->lr = 1;
    }
    k->l1 *= k->linear_scale;
    k->l2 *= 2 * k->linear_scale;
    k->shrinkage = 2 * s[SHRINKAGE];
    k->power = -s[LR_POWER];
    vh_formula_use_ftrl(out);
}

static vh_status specialise(vh_rule rule, const double *s, vh_formula *out)
{
    vh_coefficients *k = &out->k;
    switch (rule) {
    case VH_TF_KERAS_MOMENTUM: /* The rate goes into the velocity, which is then added. */
        k->grad_scale = -s[LR];
        k->lr = -1;
        k->gain = 1;
        return VH_OK;
    case VH_TF_MOMENTUM:
        k->gain = 1;
        return VH_OK;
    case VH_TF_ADAGRAD_DA:
        k->l1 *= s[GLOBAL_STEP];
        k->l2 *= s[GLOBAL_STEP] * s[LR];
        return VH_OK;
    case VH_TF_ADD_SIGN:
        k->agreeing = s[LR] * (s[BASE] + s[SIGN_DECAY]);
        k->neutral = s[LR] * s[BASE];
        k->opposing = s[LR] * (s[BASE] - s[SIGN_DECAY]);
        return VH_OK;
    case VH_TF_POWER_SIGN:
        out->uses_libm = true;
        k->agreeing = s[LR] * exp(s[BASE] * s[SIGN_DECAY]);
        k->neutral = s[LR];
        k->opposing = s[LR] * exp(-s[BASE] * s[SIGN_DECAY]);
        return VH_OK;
    case VH_TF_FTRL:
    case VH_TF_FTRL_V2:
        prepare_ftrl(s, out);
        return check_penalties(s);
    case VH_TF_PROXIMAL_ADAGRAD:
        return check_penalties(s);
    default:
        return VH_OK;
    }
}

vh_status vh_prepare_tf_apply(const vh_formula_request *request, vh_formula *out)
{
    if (!vh_dtype_is(request->dtype, VH_KIND_FLOAT))
        return vh_fail(VH_INVALID_ARGUMENT, "an apply op needs a floating type, not %s",
                       vh_dtype_name(request->dtype));
    const meaning *meanings = ops[request->rule].scalars;
    double s[MEANING_COUNT] = {[UPDATE_SLOTS] = 1};
    size_t count = 0;
    for (; meanings[count] != END; count++)
        s[meanings[count]] = count < request->scalar_count ? request->scalars[count] : 0;
    if (request->scalar_count != count)
        return vh_fail(VH_INVALID_ARGUMENT, "this apply op takes %zu scalars, not %zu", count,
                       request->scalar_count);

    vh_coefficients *k = &out->k;
    /* The ops that have no such powers leave them 0, which corrects nothing. */
    k->lr = s[LR] * sqrt(1 - s[BETA2_POWER]) / (1 - s[BETA1_POWER]);
    k->eps = s[EPSILON];
    k->momentum = s[MOMENTUM];
    k->gain = 1 - s[MOMENTUM];
    k->rho = s[RHO];
    k->rho_gain = 1 - s[RHO];
    k->l1 = MAX(s[L1], 0);
    k->l2 = s[L2];
    k->nesterov = s[NESTEROV] != 0;
    k->frozen_slots = s[UPDATE_SLOTS] == 0;
    vh_formula_use_loop(out, ops[request->rule].loop);
    return specialise(request->rule, s, out);
}
