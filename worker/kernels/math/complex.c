/* Between complex numbers and their parts. */
#include "worker/kernels/math/map.h"

#define PART(name, ...) VH_FORMULA_TO(double, name, VH_COMPLEXES, __VA_ARGS__)
PART(real, creal(a));
PART(imaginary, cimag(a));
PART(modulus, cabs(a));
PART(angle, carg(a));
VH_FORMULA_TO(double _Complex, compose, VH_FLOATS, __builtin_complex((double)a, (double)b));
VH_FORMULA(conjugate, VH_COMPLEXES, conj(a));

const vh_loops vh_conjugate_loops = VH_LOOPS(conjugate, VH_COMPLEXES);

static vh_status check_precisions(const vh_math *m, vh_dtype part, vh_dtype whole)
{
    VH_CHECK((part == VH_FLOAT32 && whole == VH_COMPLEX64) ||
                 (part == VH_FLOAT64 && whole == VH_COMPLEX128),
             "%s cannot relate %s and %s", vh_call_op(m->call)->name, vh_dtype_name(part),
             vh_dtype_name(whole));
    return VH_OK;
}

static vh_status take_part(vh_math *m)
{
    VH_TRY(check_precisions(m, vh_call_output_dtype(m->call, 0), m->declared));
    const vh_tensor *parts;
    VH_TRY(vh_math_temporary(m, VH_FLOAT64, vh_math_shape(m, 0), &parts));
    vh_map(vh_loop_for(m->data, m->type), 2, (vh_operand[3]){vh_operand_of(vh_math_input(m, 0))},
           vh_operand_of(parts));
    return vh_math_set_output(m, 0, parts);
}

static vh_status compose(vh_math *m)
{
    VH_TRY(check_precisions(m, m->declared, vh_call_output_dtype(m->call, 0)));
    return vh_map_inputs(m);
}

#define PART_ROW(name)                             \
    "T:type=\"complex64\", Tout:type=\"float32\"", \
        VH_MATH(take_part, VH_KIND_COMPLEX, &(const vh_loops)VH_LOOPS(name, VH_COMPLEXES))

static const vh_loops compose_loops = VH_LOOPS(compose, VH_FLOATS);

static const vh_op ops[] = {
    {"Real", "input:T -> output:Tout", PART_ROW(real)},
    {"Imag", "input:T -> output:Tout", PART_ROW(imaginary)},
    {"Angle", "input:T -> output:Tout", PART_ROW(angle)},
    {"ComplexAbs", "x:T -> y:Tout", PART_ROW(modulus)},
    {"Conj", "input:T -> output:T", "T:type=\"complex64\"",
     VH_MAP_LOOPS(VH_KIND_COMPLEX, &vh_conjugate_loops)},
    {"Complex", "real:T, imag:T -> out:Tout", "T:type=\"float32\", Tout:type=\"complex64\"",
     VH_MATH(compose, VH_KIND_FLOAT, &(const vh_elementwise){&compose_loops})},
};
VH_OPS("Types", ops);
