/* Comparisons, tests, logic and bitwise ops. */
#include "worker/kernels/math/convert.h"
#include "worker/kernels/math/map.h"
#include "worker/kernels/math/walk.h"

#define PREDICATE(name, TYPES, ...) VH_FORMULA_TO(uint8_t, name, TYPES, __VA_ARGS__)
#define STRINGS(X, ...) X(STRING, vh_string, BASE, __VA_ARGS__)
#define VALUES(X, ...) VH_NUMBERS(X, __VA_ARGS__) VH_BOOLS(X, __VA_ARGS__)
#define EVERYTHING(X, ...) VALUES(X, __VA_ARGS__) STRINGS(X, __VA_ARGS__)

static bool same_string(vh_string a, vh_string b)
{
    return a.size == b.size && (a.size == 0 || memcmp(a.data, b.data, a.size) == 0);
}

PREDICATE(equal, VALUES, a == b);
PREDICATE(equal, STRINGS, same_string(a, b));
PREDICATE(not_equal, VALUES, a != b);
PREDICATE(not_equal, STRINGS, !same_string(a, b));
PREDICATE(less, VH_REALS, a < b);
PREDICATE(less_equal, VH_REALS, a <= b);
PREDICATE(greater, VH_REALS, a > b);
PREDICATE(greater_equal, VH_REALS, a >= b);
PREDICATE(near, VH_FLOATS, VH_LIBM(fabs, a - b) <= c);
PREDICATE(is_nan, VH_FLOATS, isnan(a) != 0);
PREDICATE(is_inf, VH_FLOATS, VH_LIBM(fabs, a) == INFINITY);
PREDICATE(is_finite, VH_FLOATS, VH_LIBM(fabs, a) < INFINITY);
PREDICATE(negate, VH_BOOLS, a == 0);

VH_FORMULA(bits_and, VH_INTEGERS, (a) & (b));
VH_FORMULA(bits_or, VH_INTEGERS, a | b);
VH_FORMULA(bits_xor, VH_INTEGERS, a ^ b);
VH_FORMULA(invert, VH_INTEGERS, ~a);

/* The last operand is the number of the declared type's top bit. */
#define SHIFT (b > 0 ? MIN(b, c) : 0)
VH_FORMULA(shift_left, VH_INTEGERS, (uint64_t)a << SHIFT);
VH_FORMULA(shift_right, VH_INTEGERS, a >> SHIFT);
VH_FORMULA_TO(int32_t, count_bits, VH_INTEGERS, __builtin_popcountll((uint64_t)a << (63 - b)));

static double top_bit(const vh_math *m)
{
    return (double)vh_dtype_size(m->declared) * 8 - 1;
}

VH_KEEP_INTS(keep_strictness, "incompatible_shape_error")
VH_KEEP_FLOAT(keep_tolerance, "tolerance")

static const vh_loops equal_loops = VH_LOOPS(equal, EVERYTHING);
static const vh_loops not_equal_loops = VH_LOOPS(not_equal, EVERYTHING);

/* Tensors whose shapes do not broadcast may be allowed to differ as a whole. */
static vh_status compare(vh_math *m)
{
    vh_shape shape;
    if (*(const int64_t *)m->state ||
        vh_broadcast_shapes(vh_math_shape(m, 0), vh_math_shape(m, 1), &shape) == VH_OK)
        return vh_map_inputs(m);
    void *out;
    VH_TRY(vh_math_output(m, 0, VH_SCALAR, &out));
    *(bool *)out = ((const vh_elementwise *)m->data)->loops == &not_equal_loops;
    return VH_OK;
}

static vh_status keep_message(const vh_node *node, void **state)
{
    vh_string message;
    VH_TRY(vh_attr_string(node, "message", &message));
    *state = g_strndup(message.size ? message.data : "", message.size);
    return VH_OK;
}

static const vh_loops is_finite_loops = VH_LOOPS(is_finite, VH_FLOATS);

static vh_status check_numerics(vh_math *m)
{
    const vh_tensor *x = vh_math_input(m, 0), *finite;
    VH_TRY(vh_math_temporary(m, VH_BOOL, vh_tensor_shape(x), &finite));
    vh_map(vh_loop_for(&is_finite_loops, m->type), 0, (vh_operand[3]){vh_operand_of(x)},
           vh_operand_of(finite));
    const char *flags = vh_tensor_data(finite), *bad = memchr(flags, 0, vh_tensor_count(x));
    if (!bad)
        return vh_math_set_output(m, 0, vh_call_input(m->call, 0));
    double value;
    vh_convert(1, m->type, (const char *)vh_tensor_data(x) + (bad - flags) * m->size, VH_FLOAT64,
               &value);
    return vh_fail(VH_INVALID_ARGUMENT, "%s: element %td is %s", (const char *)m->state,
                   bad - flags, isnan(value) ? "NaN" : "infinite");
}

#define EQUALITY(loops)                                                         \
    "x:T, y:T -> z:bool", "T:type, incompatible_shape_error:bool=true",         \
        VH_MATH(compare, VH_KINDS_STORABLE, &(const vh_elementwise){&(loops)}), \
        VH_STATE(keep_strictness)
#define ORDER(name) "x:T, y:T -> z:bool", "T:type", VH_MAP(VH_KINDS_REAL, name, VH_REALS)
#define TEST "x:T -> y:bool", "T:type"
#define LOGIC "x:bool, y:bool -> z:bool", ""
#define BITWISE(name, ...) VH_MAP(VH_KINDS_INTEGER, name, VH_INTEGERS, __VA_ARGS__)

static const vh_op ops[] = {
    {"Equal", EQUALITY(equal_loops)},
    {"NotEqual", EQUALITY(not_equal_loops)},
    {"Less", ORDER(less)},
    {"LessEqual", ORDER(less_equal)},
    {"Greater", ORDER(greater)},
    {"GreaterEqual", ORDER(greater_equal)},
    {"ApproximateEqual", "x:T, y:T -> z:bool", "T:type, tolerance:float=1e-5",
     VH_MAP(VH_KIND_FLOAT, near, VH_FLOATS, .same_shapes = true, .constant = vh_state_float),
     VH_STATE(keep_tolerance)},
    {"IsNan", TEST, VH_MAP(VH_KIND_FLOAT, is_nan, VH_FLOATS)},
    {"IsInf", TEST, VH_MAP(VH_KIND_FLOAT, is_inf, VH_FLOATS)},
    {"IsFinite", TEST, VH_MAP_LOOPS(VH_KIND_FLOAT, &is_finite_loops)},
    {"CheckNumerics", "tensor:T -> output:T", "T:type, message:string",
     VH_MATH(check_numerics, VH_KIND_FLOAT), VH_STATE(keep_message), .flags = VH_OP_STATEFUL},
    {"LogicalAnd", LOGIC, VH_MAP_LOOPS(VH_KIND_BOOL, &vh_minimum_loops)},
    {"LogicalOr", LOGIC, VH_MAP_LOOPS(VH_KIND_BOOL, &vh_maximum_loops)},
    {"LogicalNot", "x:bool -> y:bool", "", VH_MAP(VH_KIND_BOOL, negate, VH_BOOLS)},
    {"BitwiseAnd", VH_BINARY, BITWISE(bits_and)},
    {"BitwiseOr", VH_BINARY, BITWISE(bits_or)},
    {"BitwiseXor", VH_BINARY, BITWISE(bits_xor)},
    {"Invert", VH_UNARY, BITWISE(invert)},
    {"LeftShift", VH_BINARY, BITWISE(shift_left, .constant = top_bit)},
    {"RightShift", VH_BINARY, BITWISE(shift_right, .constant = top_bit)},
    {"PopulationCount", "x:T -> y:uint8", "T:type", BITWISE(count_bits, .constant = top_bit)},
};
VH_OPS("Comparisons and logic", ops);
