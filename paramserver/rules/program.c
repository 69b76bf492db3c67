/* Programs. Each step is a vector loop over a block that is small enough to stay in cache. */
#include <glib.h>
#include <math.h>
#include <string.h>

#include "paramserver/rules/internal.h"

enum {
    BLOCK_BYTES = 1024
};

static bool is_unary(vh_opcode opcode)
{
    return opcode >= VH_DO_NEGATE;
}

static void fill(vh_dtype dtype, double value, size_t count, void *block)
{
    size_t size = vh_dtype_size(dtype), bytes = count * size;
    if (vh_dtype_is(dtype, VH_KIND_FLOAT)) {
        vh_formula_set_element(dtype, value, block);
    } else {
        uint64_t bits = value < 0 ? (uint64_t)(int64_t)value : (uint64_t)value;
        memcpy(block, &bits, size);
    }
    for (size_t done = size; done < bytes; done *= 2)
        memcpy((char *)block + done, block, MIN(done, bytes - done));
}

/* The state of one call. Steps that depend on scalars alone are worked out once. */
typedef struct {
    alignas(64) char blocks[VH_MAX_PROGRAM][BLOCK_BYTES];
    const void *results[VH_MAX_PROGRAM];
    vh_elementwise_fn *loops[VH_MAX_PROGRAM];
    bool constant[VH_MAX_PROGRAM];
} machine;

static void compute(machine *m, size_t index, vh_instruction step, size_t count)
{
    m->loops[index](count, m->blocks[index], m->results[step.a],
                    m->results[is_unary(step.opcode) ? step.a : step.b]);
}

static void start(machine *m, const vh_formula *formula, vh_dtype dtype, size_t count)
{
    for (size_t i = 0; i < formula->program_length; i++) {
        vh_instruction step = formula->program[i];
        m->results[i] = m->blocks[i];
        m->loops[i] = vh_elementwise_find(step.opcode, dtype);
        m->constant[i] = step.opcode == VH_DO_SCALAR;
        if (step.opcode == VH_DO_SCALAR) {
            fill(dtype, formula->scalars[step.a], count, m->blocks[i]);
        } else if (m->loops[i] && m->constant[step.a] &&
                   (is_unary(step.opcode) || m->constant[step.b])) {
            m->constant[i] = true;
            compute(m, i, step, count);
        }
    }
}

static void run(const vh_formula *formula, size_t count, void *const *variables,
                const void *operand)
{
    vh_dtype dtype = vh_working_dtype(formula->dtype);
    size_t size = vh_dtype_size(dtype), block = BLOCK_BYTES / size;
    machine m;
    start(&m, formula, dtype, MIN(count, block));
    for (size_t done = 0; done < count; done += block) {
        size_t part = MIN(count - done, block), offset = done * size;
        for (size_t i = 0; i < formula->program_length; i++) {
            vh_instruction step = formula->program[i];
            if (step.opcode == VH_DO_LOAD) {
                const char *held = (char *)variables[step.a] + offset;
                m.results[i] = formula->copies[i] ? memcpy(m.blocks[i], held, part * size) : held;
            } else if (step.opcode == VH_DO_OPERAND) {
                m.results[i] = (const char *)operand + offset;
            } else if (step.opcode == VH_DO_STORE) {
                m.results[i] = m.results[step.b];
                memcpy((char *)variables[step.a] + offset, m.results[i], part * size);
            } else if (!m.constant[i]) {
                compute(&m, i, step, part);
            }
        }
    }
}

static bool step_is_sound(const vh_formula_request *request, size_t index)
{
    vh_instruction step = request->program[index];
    switch (step.opcode) {
    case VH_DO_LOAD:
        return step.a < request->variable_count;
    case VH_DO_OPERAND:
        return request->has_operand;
    case VH_DO_SCALAR:
        return step.a < request->scalar_count;
    case VH_DO_STORE:
        return step.a < request->variable_count && step.b < index;
    default:
        return step.opcode < VH_OPCODE_COUNT && step.a < index &&
               (is_unary(step.opcode) || step.b < index);
    }
}

/* Whether the load at `index` must outlast a store to its variable, or is passed on by a store. */
static bool needs_copy(const vh_formula_request *request, size_t index)
{
    bool replaced = false;
    for (size_t i = index + 1; i < request->program_length; i++) {
        vh_instruction step = request->program[i];
        if (step.opcode == VH_DO_STORE && step.b == index)
            return true;
        if (step.opcode == VH_DO_STORE)
            replaced |= step.a == request->program[index].a;
        else if (replaced && step.opcode >= VH_DO_ADD &&
                 (step.a == index || (!is_unary(step.opcode) && step.b == index)))
            return true;
    }
    return false;
}

static bool fits_integer(vh_dtype dtype, double value)
{
    bool is_signed = vh_dtype_is(dtype, VH_KIND_SIGNED);
    double end = ldexp(1, 8 * (int)vh_dtype_size(dtype) - is_signed);
    return value == trunc(value) && value < end && value >= (is_signed ? -end : 0);
}

vh_status vh_prepare_program(const vh_formula_request *request, vh_formula *out)
{
    const char *type = vh_dtype_name(request->dtype);
    bool integers = vh_dtype_is(request->dtype, VH_KINDS_INTEGER);
    if (!vh_dtype_is(request->dtype, VH_KINDS_REAL))
        return vh_fail(VH_INVALID_ARGUMENT, "programs do not run on %s", type);
    if (request->program_length == 0 || request->program_length > VH_MAX_PROGRAM)
        return vh_fail(VH_INVALID_ARGUMENT, "a program has 1 to %d steps, not %zu", VH_MAX_PROGRAM,
                       request->program_length);
    for (size_t i = 0; i < request->program_length; i++) {
        if (!step_is_sound(request, i))
            return vh_fail(VH_INVALID_ARGUMENT,
                           "step %zu of the program is unknown, or uses what is not there", i);
        if (integers && request->program[i].opcode > VH_DO_MULTIPLY)
            return vh_fail(VH_INVALID_ARGUMENT, "step %zu of the program does not run on %s", i,
                           type);
        out->uses_libm |= request->program[i].opcode == VH_DO_POWER;
        out->copies[i] = request->program[i].opcode == VH_DO_LOAD && needs_copy(request, i);
    }
    for (size_t i = 0; i < request->scalar_count; i++) {
        if (integers && !fits_integer(request->dtype, request->scalars[i]))
            return vh_fail(VH_INVALID_ARGUMENT, "the scalar %g is no %s", request->scalars[i],
                           type);
        out->scalars[i] = request->scalars[i];
    }
    out->apply = run;
    out->variable_count = request->variable_count;
    out->program = request->program;
    out->program_length = request->program_length;
    return VH_OK;
}
