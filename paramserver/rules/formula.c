#include <string.h>

#include "paramserver/rules/internal.h"

#define VARIABLE_COUNT(name, variables) variables,
static const int loop_variables[VH_LOOP_COUNT] = {VH_LOOPS(VARIABLE_COUNT)};

void vh_formula_use_loop(vh_formula *formula, vh_loop loop)
{
    formula->variable_count = loop_variables[loop];
    formula->apply = formula->dtype == VH_FLOAT64 ? vh_float64_loops[loop][vh_isa_best()]
                                                  : vh_float32_loops[loop][vh_isa_best()];
}

void vh_formula_use_ftrl(vh_formula *formula)
{
    formula->uses_libm = formula->k.power != 0.5;
    vh_formula_use_loop(formula, formula->uses_libm ? VH_LOOP_ftrl_power : VH_LOOP_ftrl_sqrt);
}

static void assign(const vh_formula *formula, size_t count, void *const *variables,
                   const void *operand)
{
    if (count > 0)
        memcpy(variables[0], operand, count * vh_dtype_size(formula->dtype));
}

static void combine(const vh_formula *formula, size_t count, void *const *variables,
                    const void *operand)
{
    formula->plain(count, variables[0], variables[0], operand);
}

static vh_status prepare_plain(const vh_formula_request *request, vh_formula *out)
{
    static const struct {
        const char *verb;
        vh_opcode opcode;
    } rules[] = {
        [VH_ASSIGN] = {"assign rows of"},
        [VH_ADD] = {"add to", VH_DO_ADD},
        [VH_SUBTRACT] = {"subtract from", VH_DO_SUBTRACT},
        [VH_MULTIPLY] = {"multiply", VH_DO_MULTIPLY},
        [VH_DIVIDE] = {"divide", VH_DO_DIVIDE},
        [VH_MIN] = {"take the minimum of", VH_DO_MIN},
        [VH_MAX] = {"take the maximum of", VH_DO_MAX},
    };
    vh_dtype dtype = request->dtype;
    out->variable_count = 1;
    out->plain = vh_elementwise_find(rules[request->rule].opcode, vh_working_dtype(dtype));
    if (request->rule == VH_ASSIGN && vh_dtype_is(dtype, VH_KINDS_NUMBER | VH_KIND_BOOL))
        out->apply = assign;
    else if (out->plain)
        out->apply = combine;
    else
        return vh_fail(VH_INVALID_ARGUMENT, "cannot %s a variable of type %s",
                       rules[request->rule].verb, vh_dtype_name(dtype));
    return VH_OK;
}

static vh_status prepare_rule(const vh_formula_request *request, vh_formula *out)
{
    if (request->rule == VH_PROGRAM)
        return vh_prepare_program(request, out);
    if (!request->has_operand)
        return vh_fail(VH_INVALID_ARGUMENT, "the update has no operand");
    if (request->rule < VH_PUSH)
        return prepare_plain(request, out);
    return request->rule == VH_PUSH ? vh_prepare_push(request, out)
                                    : vh_prepare_tf_apply(request, out);
}

vh_status vh_formula_prepare(const vh_formula_request *request, vh_formula *out)
{
    if (request->rule < VH_ASSIGN || request->rule >= VH_RULE_COUNT)
        return vh_fail(VH_INVALID_ARGUMENT, "there is no update rule %d", request->rule);
    VH_REQUIRE(vh_dtype_get(request->dtype));
    VH_REQUIRE(request->variable_count >= 1 && request->variable_count <= VH_MAX_UPDATED);
    VH_REQUIRE(request->scalar_count <= VH_MAX_SCALARS);
    *out = (vh_formula){.rule = request->rule,
                        .dtype = request->dtype,
                        .flushes_subnormals = request->rule >= VH_PUSH,
                        .k = {.grad_scale = 1, .keep = 1, .linear_scale = 1}};
    VH_TRY(prepare_rule(request, out));

    int wanted = out->variable_count + (out->start_row != NULL);
    if (request->variable_count != wanted)
        return vh_fail(VH_INVALID_ARGUMENT, "the update takes %d variables, not %d", wanted,
                       request->variable_count);
    if (vh_working_dtype(out->dtype) != out->dtype && out->rule != VH_ASSIGN) {
        out->wide_apply = out->apply;
        out->apply = vh_apply_widened;
    }
    return VH_OK;
}

vh_status vh_formula_check_operand(const vh_formula *formula, size_t count, const void *operand)
{
    if (formula->rule != VH_DIVIDE || !vh_dtype_is(formula->dtype, VH_KINDS_INTEGER))
        return VH_OK;
    static const char zero[sizeof(uint64_t)];
    size_t size = vh_dtype_size(formula->dtype);
    for (size_t i = 0; i < count; i++) {
        if (memcmp((const char *)operand + i * size, zero, size) == 0)
            return vh_fail(VH_INVALID_ARGUMENT, "cannot divide integers by zero");
    }
    return VH_OK;
}

void vh_formula_set_element(vh_dtype dtype, double value, void *out)
{
    if (dtype == VH_FLOAT64)
        *(double *)out = value;
    else if (dtype == VH_FLOAT32)
        *(float *)out = (float)value;
    else if (dtype == VH_FLOAT16)
        *(uint16_t *)out = vh_float16_from_float((float)value);
    else
        *(uint16_t *)out = vh_bfloat16_from_float((float)value);
}
