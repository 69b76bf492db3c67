#include <complex.h>
#include <jansson.h>
#include <math.h>

#include "paramserver/rules/formula.h"
#include "tests/support/testing.h"

static void apply_plain(vh_rule rule, vh_dtype dtype, size_t count, void *values,
                        const void *operand)
{
    vh_formula formula;
    assert_ok(vh_formula_prepare(&(vh_formula_request){rule, dtype, 1, true}, &formula));
    formula.apply(&formula, count, &values, operand);
}

static void integers_wrap_and_their_division_never_traps(void **)
{
    int8_t small[] = {127, -128};
    apply_plain(VH_ADD, VH_INT8, 2, small, (int8_t[]){1, -1});
    assert_true(small[0] == -128 && small[1] == 127);

    uint16_t product = 65535;
    apply_plain(VH_MULTIPLY, VH_UINT16, 1, &product, &(uint16_t){65535});
    assert_int_equal(product, 1);

    int64_t values[] = {INT64_MIN, 7, -7}, divisors[] = {-1, 0, 2};
    apply_plain(VH_DIVIDE, VH_INT64, 3, values, divisors);
    assert_true(values[0] == INT64_MIN && values[1] == 0 && values[2] == -3);

    vh_formula formula;
    assert_ok(vh_formula_prepare(&(vh_formula_request){VH_DIVIDE, VH_INT64, 1, true}, &formula));
    assert_ok(vh_formula_check_operand(&formula, 1, divisors));
    assert_fails(vh_formula_check_operand(&formula, 3, divisors), VH_INVALID_ARGUMENT, "by zero");
}

static void min_and_max_keep_nan_and_know_unsigned_from_signed(void **)
{
    float values[] = {NAN, 1, 1};
    apply_plain(VH_MIN, VH_FLOAT32, 3, values, (float[]){0, NAN, -2});
    assert_true(isnan(values[0]) && isnan(values[1]) && values[2] == -2);

    uint64_t large = 1;
    apply_plain(VH_MAX, VH_UINT64, 1, &large, &(uint64_t){UINT64_MAX});
    assert_true(large == UINT64_MAX);
}

static void complex_numbers_multiply_but_have_no_order(void **)
{
    double complex value = 1 + 2 * I, factor = 3 - I;
    apply_plain(VH_MULTIPLY, VH_COMPLEX128, 1, &value, &factor);
    assert_true(value == 5 + 5 * I);

    vh_formula formula;
    assert_fails(vh_formula_prepare(&(vh_formula_request){VH_MIN, VH_COMPLEX64, 1, true}, &formula),
                 VH_INVALID_ARGUMENT, "complex64");
    assert_fails(vh_formula_prepare(&(vh_formula_request){VH_ADD, VH_BOOL, 1, true}, &formula),
                 VH_INVALID_ARGUMENT, "cannot add to a variable of type bool");
}

static void every_16_bit_float_is_rounded_as_the_scalar_conversion_rounds_it(void **)
{
    static uint16_t halves[65536], brains[65536], half_factors[65536], brain_factors[65536];
    for (size_t i = 0; i < 65536; i++) {
        halves[i] = brains[i] = i;
        half_factors[i] = vh_float16_from_float(1.5F);
        brain_factors[i] = vh_bfloat16_from_float(1.5F);
    }
    apply_plain(VH_MULTIPLY, VH_FLOAT16, 65536, halves, half_factors);
    apply_plain(VH_MULTIPLY, VH_BFLOAT16, 65536, brains, brain_factors);
    for (size_t i = 0; i < 65536; i++) {
        assert_int_equal(halves[i], vh_float16_from_float(vh_float16_to_float(i) * 1.5F));
        assert_int_equal(brains[i], vh_bfloat16_from_float(vh_bfloat16_to_float(i) * 1.5F));
    }
}

enum {
    COUNT = 1500
};

static void fill_randomly(GRand *random, vh_dtype dtype, char *values)
{
    for (size_t i = 0; i < COUNT; i++)
        vh_formula_set_element(dtype, g_rand_double_range(random, 0.1, 2),
                               values + i * vh_dtype_size(dtype));
}

static void assert_cuts_do_not_matter(vh_formula_request *request, GRand *random)
{
    alignas(8) static char whole[4][COUNT * 8], cut[4][COUNT * 8], gradient[COUNT * 8];
    vh_formula formula;
    assert_ok(vh_formula_prepare(request, &formula));
    for (int v = 0; v < 4; v++)
        fill_randomly(random, request->dtype, whole[v]);
    fill_randomly(random, request->dtype, gradient);
    memcpy(cut, whole, sizeof cut);

    formula.apply(&formula, COUNT, (void *[]){whole[0], whole[1], whole[2], whole[3]}, gradient);
    assert_memory_not_equal(whole[0], cut[0], sizeof cut[0]);
    for (size_t done = 0, size; done < COUNT; done += size) {
        size = g_rand_int_range(random, 1, (int)MIN(40, COUNT - done) + 1);
        size_t at = done * vh_dtype_size(request->dtype);
        formula.apply(&formula, size,
                      (void *[]){cut[0] + at, cut[1] + at, cut[2] + at, cut[3] + at},
                      gradient + at);
    }
    assert_memory_equal(whole, cut, sizeof cut);
}

static void an_elements_bits_do_not_depend_on_where_runs_are_cut(void **)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    const vh_dtype types[] = {VH_FLOAT16, VH_BFLOAT16, VH_FLOAT32, VH_FLOAT64};
    for (size_t t = 0; t < G_N_ELEMENTS(types); t++) {
        for (vh_optimizer_kind kind = VH_SGD; kind < VH_ROWWISE_ADAGRAD; kind++) {
            vh_optimizer optimizer = vh_optimizer_defaults(kind);
            optimizer.lr = optimizer.weight_decay = optimizer.momentum = 0.3;
            vh_slot slots[VH_MAX_SLOTS];
            int count = 1 + vh_optimizer_slots(&optimizer, slots);
            assert_cuts_do_not_matter(&(vh_formula_request){VH_PUSH, types[t], count, true,
                                                            .optimizer = &optimizer, .step = 3},
                                      random);
        }
    }
}

static void a_program_reads_what_a_variable_held_when_it_was_loaded(void **)
{
    /* Swaps two variables, and takes 2 * 3 times the operand from the first. */
    const vh_instruction program[] = {
        {VH_DO_LOAD, 0},        {VH_DO_LOAD, 1},        {VH_DO_STORE, 1, 0}, {VH_DO_SCALAR, 0},
        {VH_DO_SCALAR, 1},      {VH_DO_MULTIPLY, 3, 4}, {VH_DO_OPERAND},     {VH_DO_MULTIPLY, 5, 6},
        {VH_DO_SUBTRACT, 1, 7}, {VH_DO_STORE, 0, 8}};
    vh_formula_request request = {VH_PROGRAM, VH_INT32, 2,
                                  true,       false,    (double[]){-2, -3},
                                  2,          program,  G_N_ELEMENTS(program)};
    static int32_t a[COUNT], b[COUNT], operand[COUNT];
    for (int i = 0; i < COUNT; i++) {
        a[i] = i;
        b[i] = 100 * i;
        operand[i] = i + 1;
    }
    vh_formula formula;
    assert_ok(vh_formula_prepare(&request, &formula));
    formula.apply(&formula, COUNT, (void *[]){a, b}, operand);
    for (int i = 0; i < COUNT; i++)
        assert_true(a[i] == 100 * i - 6 * (i + 1) && b[i] == i);

    request.scalars = (double[]){0.5, 1};
    assert_fails(vh_formula_prepare(&request, &formula), VH_INVALID_ARGUMENT, "0.5 is no int32");
}

/* Appends a random step to a program on two variables, and carries it out on one element. */
static void add_random_step(GRand *dice, vh_instruction *program, int index, uint32_t *results,
                            uint32_t *variables)
{
    static const vh_opcode opcodes[] = {VH_DO_LOAD, VH_DO_STORE, VH_DO_ADD, VH_DO_SUBTRACT};
    vh_opcode opcode = opcodes[index ? g_rand_int_range(dice, 0, G_N_ELEMENTS(opcodes)) : 0];
    int a = g_rand_int_range(dice, 0, opcode < VH_DO_ADD ? 2 : index);
    int b = index ? g_rand_int_range(dice, 0, index) : 0;
    program[index] = (vh_instruction){opcode, a, b};
    if (opcode == VH_DO_LOAD)
        results[index] = variables[a];
    else if (opcode == VH_DO_STORE)
        results[index] = variables[a] = results[b];
    else
        results[index] = opcode == VH_DO_ADD ? results[a] + results[b] : results[a] - results[b];
}

static void any_order_of_loads_and_stores_gives_what_single_steps_do(void **)
{
    enum {
        STEPS = 10
    };
    g_autoptr(GRand) dice = g_rand_new_with_seed(1);
    for (int trial = 0; trial < 2000; trial++) {
        uint32_t a = g_rand_int(dice), b = g_rand_int(dice), wanted[] = {a, b}, results[STEPS];
        vh_instruction program[STEPS];
        for (int i = 0; i < STEPS; i++)
            add_random_step(dice, program, i, results, wanted);
        vh_formula_request request = {VH_PROGRAM, VH_INT32, 2, .program = program, STEPS};
        vh_formula formula;
        assert_ok(vh_formula_prepare(&request, &formula));
        formula.apply(&formula, 1, (void *[]){&a, &b}, NULL);
        assert_true(a == wanted[0] && b == wanted[1]);
    }
}

static void every_step_of_a_program_computes_its_function(void **)
{
    const double wanted[VH_OPCODE_COUNT] = {
        [VH_DO_ADD] = 2,     [VH_DO_SUBTRACT] = 6, [VH_DO_MULTIPLY] = -8,  [VH_DO_DIVIDE] = -2,
        [VH_DO_MIN] = -2,    [VH_DO_MAX] = 4,      [VH_DO_POWER] = 0.0625, [VH_DO_NEGATE] = -4,
        [VH_DO_SQUARE] = 16, [VH_DO_SQRT] = 2,     [VH_DO_RSQRT] = 0.5,    [VH_DO_ABS] = 4,
        [VH_DO_SIGN] = 1};
    for (int opcode = VH_DO_ADD; opcode < VH_OPCODE_COUNT; opcode++) {
        const vh_instruction program[] = {
            {VH_DO_LOAD, 0}, {VH_DO_SCALAR, 0}, {opcode, 0, 1}, {VH_DO_STORE, 0, 2}};
        vh_formula formula;
        assert_ok(vh_formula_prepare(&(vh_formula_request){VH_PROGRAM, VH_FLOAT16, 1, false, false,
                                                           &(double){-2}, 1, program, 4},
                                     &formula));
        uint16_t value = vh_float16_from_float(4);
        formula.apply(&formula, 1, (void *[]){&value}, NULL);
        assert_true(vh_float16_to_float(value) == wanted[opcode]);
    }
}

static void a_request_that_uses_what_is_not_there_is_refused(void **)
{
    const vh_instruction wrong[] = {{VH_DO_LOAD, 1},     {VH_DO_OPERAND},   {VH_DO_SCALAR, 0},
                                    {VH_DO_STORE, 0, 1}, {VH_DO_ADD, 0, 1}, {VH_OPCODE_COUNT}};
    vh_formula formula;
    for (size_t i = 0; i < G_N_ELEMENTS(wrong); i++) {
        const vh_instruction program[] = {{VH_DO_LOAD, 0}, wrong[i]};
        vh_formula_request request = {VH_PROGRAM, VH_FLOAT32, 1, .program = program,
                                      .program_length = 2};
        assert_fails(vh_formula_prepare(&request, &formula), VH_INVALID_ARGUMENT, "step 1");
    }
    vh_formula_request request = {VH_TF_ADAGRAD, VH_FLOAT32, 1, true, false, (double[]){1, 1}, 2};
    assert_fails(vh_formula_prepare(&request, &formula), VH_INVALID_ARGUMENT, "2 variables, not 1");
    request.rule = VH_TF_ADAM;
    assert_fails(vh_formula_prepare(&request, &formula), VH_INVALID_ARGUMENT, "7 scalars, not 2");
    request.rule = VH_PUSH;
    assert_fails(vh_formula_prepare(&request, &formula), VH_INVALID_ARGUMENT, "no optimizer");
    request.rule = VH_RULE_COUNT;
    assert_fails(vh_formula_prepare(&request, &formula), VH_INVALID_ARGUMENT, "no update rule");
}

/* The inputs that scripts/record-optimizers.py gave TensorFlow. */
static double recorded_input(int step, int index)
{
    return ((step * 37 + index * 101 + step * index * 13) % 61 - 30) / 32.0;
}

enum {
    RECORDED = 12,
    RECORDED_STEPS = 100
};

static void assert_follows_recording(const json_t *record)
{
    const json_t *wanted = json_object_get(record, "variables");
    const json_t *scalars = json_object_get(record, "scalars");
    double numbers[VH_MAX_SCALARS], values[4][RECORDED], gradient[RECORDED];
    for (size_t i = 0; i < json_array_size(scalars); i++)
        numbers[i] = json_number_value(json_array_get(scalars, i));
    vh_formula_request request = {json_integer_value(json_object_get(record, "rule")),
                                  VH_FLOAT64,
                                  (int)json_array_size(wanted),
                                  true,
                                  json_is_true(json_object_get(record, "by_rows")),
                                  numbers,
                                  json_array_size(scalars)};
    vh_formula formula;
    assert_ok(vh_formula_prepare(&request, &formula));
    for (int i = 0; i < RECORDED; i++) {
        values[0][i] = recorded_input(0, i);
        values[1][i] = values[2][i] = values[3][i] = 0.25;
    }
    for (int step = 1; step <= RECORDED_STEPS; step++) {
        for (int i = 0; i < RECORDED; i++)
            gradient[i] = recorded_input(step, i);
        formula.apply(&formula, RECORDED, (void *[]){values[0], values[1], values[2], values[3]},
                      gradient);
    }
    for (int v = 0; v < request.variable_count; v++) {
        for (int i = 0; i < RECORDED; i++) {
            double want = json_number_value(json_array_get(json_array_get(wanted, v), i));
            if (!(fabs(values[v][i] - want) <= 1e-9 * (1 + fabs(want))))
                fail_msg("%s: variable %d has %.12g, not %.12g",
                         json_string_value(json_object_get(record, "op")), v, values[v][i], want);
        }
    }
}

static void apply_ops_follow_tensorflow_for_100_steps(void **)
{
    json_auto_t *records =
        json_load_file(VH_TEST_SOURCE_DIR "/tests/paramserver/apply_ops.json", 0, NULL);
    assert_true(json_array_size(records) >= VH_RULE_COUNT - VH_TF_GRADIENT_DESCENT);
    for (size_t i = 0; i < json_array_size(records); i++)
        assert_follows_recording(json_array_get(records, i));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(integers_wrap_and_their_division_never_traps),
        cmocka_unit_test(min_and_max_keep_nan_and_know_unsigned_from_signed),
        cmocka_unit_test(complex_numbers_multiply_but_have_no_order),
        cmocka_unit_test(every_16_bit_float_is_rounded_as_the_scalar_conversion_rounds_it),
        cmocka_unit_test(an_elements_bits_do_not_depend_on_where_runs_are_cut),
        cmocka_unit_test(a_program_reads_what_a_variable_held_when_it_was_loaded),
        cmocka_unit_test(any_order_of_loads_and_stores_gives_what_single_steps_do),
        cmocka_unit_test(every_step_of_a_program_computes_its_function),
        cmocka_unit_test(a_request_that_uses_what_is_not_there_is_refused),
        cmocka_unit_test(apply_ops_follow_tensorflow_for_100_steps),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
