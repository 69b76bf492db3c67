#include "tests/support/testing.h"

#include <math.h>

#include "common/box.h"
#include "common/crc.h"
#include "common/tensor.h"

static void a_typed_accessor_refuses_another_type(void **)
{
    g_autoptr(vh_tensor) tensor = tensor_of(VH_INT32, VH_SHAPE(2), (int32_t[]){7, 8});
    float *floats;
    int32_t *ints;
    assert_fails(vh_tensor_float32(tensor, &floats), VH_INVALID_ARGUMENT, "int32, not float32");
    assert_ok(vh_tensor_int32(tensor, &ints));
    assert_int_equal(ints[1], 8);
}

static void bad_types_and_shapes_are_errors(void **)
{
    vh_tensor *tensor;
    assert_fails(vh_tensor_new(11, VH_SCALAR, &tensor), VH_INVALID_ARGUMENT, "element type 11");
    assert_fails(vh_tensor_new(VH_INT8, VH_SHAPE(2, -1), &tensor), VH_INVALID_ARGUMENT, "-1");
    assert_fails(vh_tensor_new(VH_INT8, VH_SHAPE(0, 1LL << 40, 1LL << 40), &tensor), VH_LIMIT, "");
    assert_fails(vh_tensor_new(VH_INT8, VH_SHAPE(1LL << 50), &tensor), VH_NO_MEMORY, "");
}

static void a_slice_of_strings_outlives_its_source(void **)
{
    vh_string words[] = {{"a\0b", 3}, {"", 0}, {"c", 1}, {"de", 2}};
    vh_tensor *source = tensor_of(VH_STRING, VH_SHAPE(2, 2), words);
    g_autoptr(vh_tensor) column = NULL;
    assert_ok(vh_tensor_slice(source, &(vh_box){{0, 0}, {2, {2, 1}}}, &column));
    vh_tensor_free(source);

    g_autoptr(vh_tensor) want =
        tensor_of(VH_STRING, VH_SHAPE(2, 1), (vh_string[]){words[0], words[2]});
    assert_tensor_equal(column, want);
}

static GArray *offsets_by_counting(const vh_shape *shape, const vh_box *box)
{
    GArray *offsets = g_array_new(FALSE, FALSE, sizeof(size_t));
    for (size_t offset = 0; offset < (size_t)vh_shape_count(shape); offset++) {
        bool inside = true;
        int64_t rest = (int64_t)offset;
        for (int i = shape->rank - 1; i >= 0; i--) {
            int64_t at = rest % MAX(shape->dims[i], 1) - box->start[i];
            inside = inside && at >= 0 && at < box->size.dims[i];
            rest /= MAX(shape->dims[i], 1);
        }
        if (inside)
            g_array_append_val(offsets, offset);
    }
    return offsets;
}

static void runs_visit_any_window_of_any_box(void **)
{
    g_autoptr(GRand) dice = g_rand_new_with_seed(1);
    for (int round = 0; round < 3000; round++) {
        vh_shape shape = {g_rand_int_range(dice, 0, 5)};
        vh_box box = {.size.rank = shape.rank};
        for (int i = 0; i < shape.rank; i++) {
            shape.dims[i] = g_rand_int_range(dice, 1, 4);
            box.size.dims[i] = g_rand_int_range(dice, 1, shape.dims[i] + 1);
            box.start[i] = g_rand_int_range(dice, 0, shape.dims[i] - box.size.dims[i] + 1);
        }
        g_autoptr(GArray) want = offsets_by_counting(&shape, &box);
        size_t next = g_rand_int_range(dice, 0, want->len);
        size_t end = g_rand_int_range(dice, next, want->len + 1);

        vh_runs runs;
        vh_runs_start(&runs, &shape, &box, 1, next, end - next);
        for (size_t offset, size; vh_runs_next(&runs, &offset, &size);) {
            for (size_t i = 0; i < size; i++)
                assert_int_equal(offset + i, g_array_index(want, size_t, next++));
        }
        assert_int_equal(next, end);
    }
}

static void short_floats_round_trip_and_round_to_even(void **)
{
    for (uint32_t bits = 0; bits <= 0xffff; bits++) {
        if (!isnan(vh_float16_to_float(bits)))
            assert_int_equal(vh_float16_from_float(vh_float16_to_float(bits)), bits);
        if (!isnan(vh_bfloat16_to_float(bits)))
            assert_int_equal(vh_bfloat16_from_float(vh_bfloat16_to_float(bits)), bits);
    }
    assert_int_equal(vh_float16_from_float(2049.0F), 0x6800);
    assert_int_equal(vh_float16_from_float(2051.0F), 0x6802);
    assert_int_equal(vh_float16_from_float(65520.0F), 0x7c00);
    assert_int_equal(vh_bfloat16_from_float(257.0F), 0x4380);
}

static void crc32c_gives_the_published_check_value(void **)
{
    assert_int_equal(vh_crc32c(vh_crc32c(0, "1234", 4), "56789", 5), 0xe3069283);
}

static void an_error_stays_on_one_line(void **)
{
    vh_set_error("no variable '%s'", "é\n\x1b[2J\xff");
    assert_string_equal(vh_last_error(), "no variable 'é\\x0a\\x1b[2J\\xff'");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_typed_accessor_refuses_another_type),
        cmocka_unit_test(bad_types_and_shapes_are_errors),
        cmocka_unit_test(a_slice_of_strings_outlives_its_source),
        cmocka_unit_test(runs_visit_any_window_of_any_box),
        cmocka_unit_test(short_floats_round_trip_and_round_to_even),
        cmocka_unit_test(crc32c_gives_the_published_check_value),
        cmocka_unit_test(an_error_stays_on_one_line),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
