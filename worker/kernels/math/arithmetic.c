/* Sums, products, quotients, powers and extremes of elements. */
#include "worker/kernels/container/variant.h"
#include "worker/kernels/math/combine.h"
#include "worker/kernels/math/convert.h"
#include "worker/kernels/math/map.h"
#include "worker/kernels/math/walk.h"

VH_FORMULA(add, VH_NUMBERS, a + b);
VH_FORMULA(subtract, VH_NUMBERS, a - b);
VH_FORMULA(multiply, VH_NUMBERS, (a) * (b));
VH_FORMULA(square, VH_NUMBERS, (a) * (a));
VH_FORMULA(negate, VH_NUMBERS, -a);
VH_FORMULA(squared_difference, VH_REALS, (a - b) * (a - b));
VH_FORMULA(squared_difference, VH_COMPLEXES, conj(a - b) * (a - b));

VH_FORMULA(maximum, VH_FLOATS, a > b || isnan(a) ? a : b);
VH_FORMULA(maximum, VH_INTEGERS, MAX(a, b));
VH_FORMULA(maximum, VH_BOOLS, a | b);
VH_FORMULA(minimum, VH_FLOATS, a < b || isnan(a) ? a : b);
VH_FORMULA(minimum, VH_INTEGERS, MIN(a, b));
VH_FORMULA(minimum, VH_BOOLS, (a) & (b));
VH_FORMULA(clip, VH_REALS, (c < a ? c : a) < b ? b : (c < a ? c : a));

/* The processor traps when it divides the lowest integer by -1. */
#define QUOTIENT (b == -1 ? -a : a / b)
#define REMAINDER (b == -1 ? 0 : a % b)
#define ROUNDED_UP(remainder) ((remainder) != 0 && ((remainder) < 0) != (b < 0))

/* A quotient is rounded to the declared type before it is cut, which can change it by a whole 1. */
static double as_stored(double quotient, vh_dtype dtype)
{
    if (dtype == VH_FLOAT16)
        return vh_float16_to_float(vh_float16_from_float((float)quotient));
    if (dtype == VH_BFLOAT16)
        return vh_bfloat16_to_float(vh_bfloat16_from_float((float)quotient));
    return quotient;
}

static double declared_type(const vh_math *m)
{
    return m->declared;
}

VH_FORMULA(divide, VH_INEXACT, a / b);
VH_FORMULA(divide, VH_SIGNED, QUOTIENT);
VH_FORMULA(divide, VH_UNSIGNED, a / b);
VH_FORMULA(truncate_divide, VH_FLOATS, trunc(as_stored(a / b, (vh_dtype)c)));
VH_FORMULA(truncate_divide, VH_SIGNED, QUOTIENT);
VH_FORMULA(truncate_divide, VH_UNSIGNED, a / b);
VH_FORMULA(floor_divide, VH_FLOATS, floor(as_stored(a / b, (vh_dtype)c)));
VH_FORMULA(floor_divide, VH_SIGNED, QUOTIENT - ROUNDED_UP(REMAINDER));
VH_FORMULA(floor_divide, VH_UNSIGNED, a / b);
VH_FORMULA(truncate_mod, VH_FLOATS, VH_LIBM(fmod, a, b));
VH_FORMULA(truncate_mod, VH_SIGNED, REMAINDER);
VH_FORMULA(truncate_mod, VH_UNSIGNED, a % b);
VH_FORMULA(floor_mod, VH_FLOATS, c = VH_LIBM(fmod, a, b), ROUNDED_UP(c) ? c + b : c);
VH_FORMULA(floor_mod, VH_SIGNED, c = REMAINDER, ROUNDED_UP(c) ? c + b : c);
VH_FORMULA(floor_mod, VH_UNSIGNED, a % b);

VH_FORMULA(divide_no_nan, VH_INEXACT, b == 0 ? 0 : a / b);
VH_FORMULA(multiply_no_nan, VH_INEXACT, b == 0 ? 0 : a * b);
VH_FORMULA(xdivy, VH_INEXACT, a == 0 ? 0 : a / b);
VH_FORMULA(xlogy, VH_FLOATS, a == 0 ? 0 : a * VH_LIBM(log, b));
VH_FORMULA(xlogy, VH_COMPLEXES, a == 0 ? 0 : a * clog(b));
VH_FORMULA(xlog1py, VH_FLOATS, a == 0 ? 0 : a * VH_LIBM(log1p, b));
VH_FORMULA(xlog1py, VH_COMPLEXES, a == 0 ? 0 : a * clog(1 + b));

static uint64_t integer_power(uint64_t base, uint64_t exponent)
{
    uint64_t result = 1;
    for (; exponent; exponent >>= 1, base *= base)
        result *= exponent & 1 ? base : 1;
    return result;
}

VH_FORMULA(power, VH_FLOATS, VH_LIBM(pow, a, b));
VH_FORMULA(power, VH_INTEGERS, integer_power(a, b));
VH_FORMULA(power, VH_COMPLEXES, b == 0 ? 1 : cpow(a, b));

const vh_loops vh_add_loops = VH_LOOPS(add, VH_NUMBERS);
const vh_loops vh_subtract_loops = VH_LOOPS(subtract, VH_NUMBERS);
const vh_loops vh_multiply_loops = VH_LOOPS(multiply, VH_NUMBERS);
const vh_loops vh_divide_loops = VH_LOOPS(divide, VH_NUMBERS);
const vh_loops vh_maximum_loops = VH_LOOPS(maximum, VH_ORDERED);
const vh_loops vh_minimum_loops = VH_LOOPS(minimum, VH_ORDERED);

static vh_indices second_integers(const vh_math *m)
{
    return (vh_indices){vh_math_values(m, 1), vh_tensor_count(vh_math_input(m, 1)), m->size == 8};
}

static vh_status check_divisors(const vh_math *m)
{
    if (!vh_dtype_is(m->type, VH_KINDS_INTEGER))
        return VH_OK;
    vh_indices divisors = second_integers(m);
    for (int64_t i = 0; i < divisors.count; i++)
        VH_CHECK(vh_index_at(divisors, i) != 0, "integer division by zero");
    return VH_OK;
}

static vh_status check_exponents(const vh_math *m)
{
    if (!vh_dtype_is(m->type, VH_KIND_SIGNED))
        return VH_OK;
    vh_indices exponents = second_integers(m);
    for (int64_t i = 0; i < exponents.count; i++)
        VH_CHECK(vh_index_at(exponents, i) >= 0, "an integer cannot have a negative power");
    return VH_OK;
}

static vh_status check_bounds(const vh_math *m)
{
    for (int i = 1; i <= 2; i++) {
        if (vh_math_shape(m, i)->rank > 0)
            VH_TRY(vh_math_expect_shape(m, i, "a bound that is no scalar", vh_math_shape(m, 0)));
    }
    return VH_OK;
}

static vh_status join_strings(vh_math *m)
{
    vh_shape shape;
    VH_TRY(vh_broadcast_shapes(vh_math_shape(m, 0), vh_math_shape(m, 1), &shape));
    vh_tensor *out;
    VH_TRY(vh_call_new_output(m->call, 0, &shape, &out));
    vh_walk walks[2];
    for (int side = 0; side < 2; side++)
        vh_walk_broadcast(&walks[side], vh_math_shape(m, side), &shape);
    g_autoptr(GString) joined = g_string_new(NULL);
    for (int64_t i = 0; i < vh_tensor_count(out); i++) {
        g_string_truncate(joined, 0);
        for (int side = 0; side < 2; side++) {
            const vh_string *strings = vh_math_values(m, side);
            vh_string part = strings[vh_walk_offset(&walks[side], i)];
            g_string_append_len(joined, part.data, (gssize)part.size);
        }
        VH_TRY(vh_tensor_set_string(out, i, joined->str, joined->len));
    }
    return VH_OK;
}

static vh_status add_or_join(vh_math *m)
{
    return m->type == VH_STRING ? join_strings(m) : vh_map_inputs(m);
}

typedef struct {
    const vh_math *m;
    void *out;
} sum_job;

static void sum_blocks(void *context, int64_t first_block, int64_t end_block)
{
    const sum_job *job = context;
    const vh_math *m = job->m;
    vh_loop *add = vh_loop_for(&vh_add_loops, m->type);
    int terms = vh_call_input_count(m->call);
    int64_t total = vh_tensor_count(vh_math_input(m, 0));
    vh_element partial[VH_MAP_BLOCK]; /* The output may be a term that is yet to be read. */
    for (int64_t block = first_block; block < end_block; block++) {
        int64_t first = block * VH_MAP_BLOCK, count = MIN(VH_MAP_BLOCK, total - first);
        const void *sum = (const char *)vh_math_values(m, 0) + first * m->size;
        for (int i = 1; i < terms; i++) {
            void *next = i + 1 == terms ? (char *)job->out + first * m->size : (void *)partial;
            add(count, sum, (const char *)vh_math_values(m, i) + first * m->size, sum, next);
            sum = next;
        }
    }
}

static vh_status add_n(vh_math *m)
{
    int terms = vh_call_input_count(m->call);
    const vh_shape *shape = vh_math_shape(m, 0);
    if (vh_dtype_is(m->declared, VH_KIND_OBJECT))
        return vh_add_variant_inputs(m->call);
    if (terms == 1)
        return vh_math_set_output(m, 0, vh_call_input(m->call, 0));
    for (int i = 1; i < terms; i++)
        VH_TRY(vh_math_expect_shape(m, i, "each term", shape));
    sum_job job = {m};
    VH_TRY(vh_math_reuse_output(m, 0, shape, &job.out));
    vh_pool_run(vh_parts(vh_shape_count(shape), VH_MAP_BLOCK), 0.2 * terms * VH_MAP_BLOCK,
                sum_blocks, &job);
    return VH_OK;
}

vh_status vh_tensor_add(const vh_tensor *a, const vh_tensor *b, vh_tensor **out)
{
    *out = NULL;
    vh_dtype dtype = vh_tensor_dtype(a), type = vh_working_type(dtype);
    VH_CHECK(vh_dtype_is(dtype, VH_KINDS_NUMBER) && dtype == vh_tensor_dtype(b) &&
                 vh_shape_equal(vh_tensor_shape(a), vh_tensor_shape(b)),
             "cannot add %s %s and %s %s", vh_dtype_name(dtype), VH_SHAPE_TEXT(a),
             vh_dtype_name(vh_tensor_dtype(b)), VH_SHAPE_TEXT(b));
    g_autoptr(vh_tensor) x = NULL, y = NULL, sum = NULL;
    VH_TRY(vh_tensor_cast(a, type, &x));
    VH_TRY(vh_tensor_cast(b, type, &y));
    VH_TRY(vh_tensor_new(type, vh_tensor_shape(a), &sum));
    vh_map(vh_loop_for(&vh_add_loops, type), 0, (vh_operand[3]){vh_operand_of(x), vh_operand_of(y)},
           vh_operand_of(sum));
    return vh_tensor_cast(sum, dtype, out);
}

static const vh_elementwise powers = {&(const vh_loops)VH_LOOPS(power, VH_NUMBERS), .cost = 8,
                                      .check = check_exponents};
static const vh_elementwise squaring = {&(const vh_loops)VH_LOOPS(square, VH_NUMBERS)};

/* `x ** 2` is how many losses and norms are written, and pow() is fifty times slower. */
static vh_status raise_to_power(vh_math *m)
{
    vh_element two = vh_element_of(m->type, 2);
    if (vh_tensor_count(vh_math_input(m, 1)) == 1 && !memcmp(vh_math_values(m, 1), &two, m->size))
        m->data = &squaring;
    return vh_map_inputs(m);
}

#define DIVISION .cost = 2, .check = check_divisors

static const vh_op ops[] = {
    {"Add", VH_BINARY,
     VH_MATH(add_or_join, VH_KINDS_NUMBER | VH_KIND_STRING,
             &(const vh_elementwise){&vh_add_loops})},
    {"AddV2", VH_BINARY, VH_MAP_LOOPS(VH_KINDS_NUMBER, &vh_add_loops)},
    {"AddN", "inputs:N*T -> sum:T", "N:int, T:type",
     VH_MATH(add_n, VH_KINDS_NUMBER | VH_KIND_OBJECT)},
    {"AccumulateNV2", "inputs:N*T -> sum:T", "N:int, T:type, shape:shape",
     VH_MATH(add_n, VH_KINDS_NUMBER)},
    {"Sub", VH_BINARY, VH_MAP_LOOPS(VH_KINDS_NUMBER, &vh_subtract_loops)},
    {"Mul", VH_BINARY, VH_MAP_LOOPS(VH_KINDS_NUMBER, &vh_multiply_loops)},
    {"Square", VH_UNARY, VH_MATH(vh_map_inputs, VH_KINDS_NUMBER, &squaring)},
    {"Neg", VH_UNARY, VH_MAP(VH_KIND_SIGNED | VH_KINDS_INEXACT, negate, VH_NUMBERS)},
    {"SquaredDifference", VH_BINARY,
     VH_MAP(VH_KIND_SIGNED | VH_KINDS_INEXACT, squared_difference, VH_NUMBERS)},
    {"Maximum", VH_BINARY, VH_MAP_LOOPS(VH_KINDS_REAL, &vh_maximum_loops)},
    {"Minimum", VH_BINARY, VH_MAP_LOOPS(VH_KINDS_REAL, &vh_minimum_loops)},
    {"ClipByValue", "t:T, clip_value_min:T, clip_value_max:T -> output:T", "T:type",
     VH_MAP(VH_KINDS_REAL, clip, VH_REALS, .check = check_bounds)},
    {"Div", VH_BINARY, VH_MAP_LOOPS(VH_KINDS_NUMBER, &vh_divide_loops, .check = check_divisors)},
    {"RealDiv", VH_BINARY,
     VH_MAP_LOOPS(VH_KINDS_NUMBER, &vh_divide_loops, .check = check_divisors)},
    {"TruncateDiv", VH_BINARY,
     VH_MAP(VH_KINDS_REAL, truncate_divide, VH_REALS, DIVISION, .constant = declared_type)},
    {"FloorDiv", VH_BINARY,
     VH_MAP(VH_KINDS_REAL, floor_divide, VH_REALS, DIVISION, .constant = declared_type)},
    {"Mod", VH_BINARY, VH_MAP(VH_KINDS_REAL, truncate_mod, VH_REALS, DIVISION)},
    {"TruncateMod", VH_BINARY, VH_MAP(VH_KINDS_REAL, truncate_mod, VH_REALS, DIVISION)},
    {"FloorMod", VH_BINARY, VH_MAP(VH_KINDS_REAL, floor_mod, VH_REALS, DIVISION)},
    {"DivNoNan", VH_BINARY, VH_MAP(VH_KINDS_INEXACT, divide_no_nan, VH_INEXACT)},
    {"MulNoNan", VH_BINARY, VH_MAP(VH_KINDS_INEXACT, multiply_no_nan, VH_INEXACT)},
    {"Xdivy", VH_BINARY, VH_MAP(VH_KINDS_INEXACT, xdivy, VH_INEXACT)},
    {"Xlogy", VH_BINARY, VH_MAP(VH_KINDS_INEXACT, xlogy, VH_INEXACT, .cost = 5)},
    {"Xlog1py", VH_BINARY, VH_MAP(VH_KINDS_INEXACT, xlog1py, VH_INEXACT, .cost = 10)},
    {"Pow", VH_BINARY, VH_MATH(raise_to_power, VH_KIND_SIGNED | VH_KINDS_INEXACT, &powers)},
};
VH_OPS("Arithmetic", ops);
