/* Our own optimizers: from their settings and the step's number to a loop and its coefficients. */
#include <glib.h>
#include <math.h>

#include "paramserver/rules/internal.h"

enum {
    ROW_BLOCK = 256,
    LANES = 8
};

static void read_doubles(vh_dtype dtype, const void *values, size_t first, size_t count,
                         double *out)
{
    if (dtype == VH_FLOAT64) {
        for (size_t i = 0; i < count; i++)
            out[i] = ((const double *)values)[first + i];
        return;
    }
    float wide[ROW_BLOCK];
    const float *floats = wide;
    if (dtype == VH_FLOAT32)
        floats = (const float *)values + first;
    else
        vh_widen(dtype, count, (const uint16_t *)values + first, wide);
    for (size_t i = 0; i < count; i++)
        out[i] = floats[i];
}

/* Several running sums, in a fixed order, so that the loop vectorises and the bits are fixed. */
static double sum_of_squares(size_t count, const double *values)
{
    double lanes[LANES] = {0}, sum = 0;
    size_t i = 0;
    for (; i + LANES <= count; i += LANES) {
        for (size_t lane = 0; lane < LANES; lane++)
            lanes[lane] += values[i + lane] * values[i + lane];
    }
    for (; i < count; i++)
        sum += values[i] * values[i];
    for (size_t lane = 0; lane < LANES; lane++)
        sum += lanes[lane];
    return sum;
}

/* Row-wise Adagrad is plain descent, at a rate that each row works out first. */
static void start_adagrad_row(vh_formula *formula, void *row_state, size_t count,
                              const void *weights, const void *operand)
{
    vh_coefficients *k = &formula->k;
    double g[ROW_BLOCK], w[ROW_BLOCK], squares = 0, sum = 0;
    for (size_t done = 0; done < count; done += ROW_BLOCK) {
        size_t size = MIN(count - done, ROW_BLOCK);
        read_doubles(formula->dtype, operand, done, size, g);
        if (k->weight_decay != 0) {
            read_doubles(formula->dtype, weights, done, size, w);
            for (size_t i = 0; i < size; i++)
                g[i] = k->grad_scale * g[i] + k->weight_decay * w[i];
        }
        squares += sum_of_squares(size, g);
    }
    read_doubles(formula->dtype, row_state, 0, 1, &sum);
    sum += count ? squares / (double)count : 0;
    vh_formula_set_element(formula->dtype, sum, row_state);
    k->lr = formula->row_lr / (sqrt(sum) + k->eps);
}

static void prepare_sgd(const vh_optimizer *o, uint64_t step, vh_formula *out)
{
    /* PyTorch starts the buffer as the first gradient, undamped. */
    out->k.gain = step == 1 ? 1 : 1 - o->dampening;
    out->k.momentum = o->momentum;
    out->k.nesterov = o->nesterov;
    vh_formula_use_loop(out, o->momentum != 0 ? VH_LOOP_momentum : VH_LOOP_descent);
}

static void prepare_adagrad(const vh_optimizer *o, uint64_t step, vh_formula *out)
{
    out->k.lr = out->row_lr = o->lr / (1 + (double)(step - 1) * o->lr_decay);
    out->start_row = o->kind == VH_ROWWISE_ADAGRAD ? start_adagrad_row : NULL;
    vh_formula_use_loop(out, out->start_row ? VH_LOOP_descent : VH_LOOP_adagrad);
}

static void prepare_rmsprop(const vh_optimizer *o, vh_formula *out)
{
    static const vh_loop loops[2][2] = {
        {VH_LOOP_rmsprop, VH_LOOP_rmsprop_centered},
        {VH_LOOP_rmsprop_momentum, VH_LOOP_rmsprop_momentum_centered}};
    out->k.momentum = o->momentum;
    out->k.rho = o->alpha;
    out->k.rho_gain = 1 - o->alpha;
    vh_formula_use_loop(out, loops[o->momentum != 0][o->centered]);
}

/* By squaring, since pow() may round differently from one C library to the next. */
static double whole_power(double base, uint64_t exponent)
{
    double result = 1;
    for (; exponent > 0; exponent /= 2) {
        result *= exponent % 2 ? base : 1;
        base *= base;
    }
    return result;
}

static void prepare_adam(const vh_optimizer *o, uint64_t step, bool by_rows, vh_formula *out)
{
    vh_coefficients *k = &out->k;
    double correction = sqrt(1 - whole_power(o->beta2, step));
    k->lr = o->lr * correction / (1 - whole_power(o->beta1, step));
    /* Adam adds eps to the corrected root, and SparseAdam to the uncorrected one. */
    k->eps = by_rows ? o->eps : o->eps * correction;
    k->momentum = o->beta1;
    k->gain = 1 - o->beta1;
    k->rho = o->beta2;
    k->rho_gain = 1 - o->beta2;
    if (o->kind == VH_ADAMW) {
        k->keep = 1 - o->lr * o->weight_decay;
        k->weight_decay = 0;
    }
    vh_formula_use_loop(out, o->amsgrad ? VH_LOOP_amsgrad : VH_LOOP_adam);
}

static void prepare_ftrl(const vh_optimizer *o, vh_formula *out)
{
    out->k.l1 = o->l1;
    out->k.l2 = 2 * o->l2 + o->beta / o->lr;
    out->k.power = -o->lr_power;
    vh_formula_use_ftrl(out);
}

/* The stored settings, with those that this push brings in their place. */
static vh_status settings_for(const vh_formula_request *request, vh_optimizer *out)
{
    *out = *request->optimizer;
    bool is_adam = out->kind == VH_ADAM || out->kind == VH_ADAMW;
    double *scheduled[] = {&out->lr, &out->weight_decay, is_adam ? &out->beta1 : &out->momentum};
    VH_REQUIRE(request->scalar_count <= G_N_ELEMENTS(scheduled));
    for (size_t i = 0; i < request->scalar_count; i++)
        *scheduled[i] = request->scalars[i];
    if ((out->momentum != 0) != (request->optimizer->momentum != 0))
        return vh_fail(VH_INVALID_ARGUMENT,
                       "momentum cannot change to or from 0, since that changes the slots");
    return vh_optimizer_check(out, request->dtype);
}

vh_status vh_prepare_push(const vh_formula_request *request, vh_formula *out)
{
    if (!request->optimizer || request->optimizer->kind == VH_NO_OPTIMIZER)
        return vh_fail(VH_INVALID_ARGUMENT, "it has no optimizer to push a gradient to");
    vh_optimizer settings;
    VH_TRY(settings_for(request, &settings));
    const vh_optimizer *o = &settings;
    VH_REQUIRE(request->step > 0);
    out->k.lr = o->lr;
    out->k.eps = o->eps;
    out->k.weight_decay = o->weight_decay;
    out->k.grad_scale = o->maximize ? -1 : 1;
    if (o->kind == VH_SGD)
        prepare_sgd(o, request->step, out);
    else if (o->kind == VH_RMSPROP)
        prepare_rmsprop(o, out);
    else if (o->kind == VH_ADAM || o->kind == VH_ADAMW)
        prepare_adam(o, request->step, request->by_rows, out);
    else if (o->kind == VH_FTRL)
        prepare_ftrl(o, out);
    else
        prepare_adagrad(o, request->step, out);
    return VH_OK;
}
