#include "varhold/file.h"

#include "tests/support/files.h"

static void assert_json(const vh_tensor *tensor, const char *dtype, const char *values)
{
    g_autofree char *text = NULL;
    assert_ok(vh_tensor_values_to_json(tensor, &text));
    assert_string_equal(vh_dtype_name(vh_tensor_dtype(tensor)), dtype);
    assert_string_equal(text, values);
}

static void assert_loads(const char *path, vh_dtype asked, const char *dtype, const char *values)
{
    g_autoptr(vh_tensor) tensor = NULL;
    assert_ok(vh_file_load(path, asked, &tensor));
    assert_json(tensor, dtype, values);
}

static void assert_round_trip(const char *path, const vh_tensor *tensor)
{
    g_autoptr(vh_tensor) loaded = NULL;
    assert_ok(vh_file_save(path, tensor));
    assert_ok(vh_file_load_as(path, vh_tensor_dtype(tensor), vh_tensor_shape(tensor), &loaded));
    assert_tensor_equal(loaded, tensor);
}

static void every_type_and_shape_comes_back_bit_for_bit(void **)
{
    g_autoptr(GRand) dice = g_rand_new_with_seed(1);
    const vh_shape *shapes[] = {VH_SCALAR,        VH_SHAPE(300),   VH_SHAPE(1, 3),
                                VH_SHAPE(3, 1),   VH_SHAPE(20, 4), VH_SHAPE(2, 0, 3),
                                VH_SHAPE(2, 3, 2)};
    for (vh_dtype dtype = 0; dtype < VH_DTYPE_COUNT; dtype++) {
        for (size_t i = 0; i < G_N_ELEMENTS(shapes) && vh_dtype_is(dtype, VH_KINDS_STORABLE); i++) {
            g_autoptr(vh_tensor) tensor = random_tensor(dice, dtype, shapes[i]);
            assert_round_trip("t.json", tensor);
            if (dtype != VH_BFLOAT16)
                assert_round_trip(i % 2 ? "t.npy" : "t.npy.gz", tensor);
            if (shapes[i]->rank <= 2)
                assert_round_trip("t.csv", tensor);
            if (dtype == VH_UINT8 || dtype == VH_INT16 || dtype == VH_FLOAT64)
                assert_round_trip("t.idx", tensor);
        }
    }
}

static void what_a_format_cannot_hold_leaves_the_old_file(void **)
{
    g_autoptr(vh_tensor) brain = tensor_of(VH_BFLOAT16, VH_SHAPE(1, 1, 1), (uint16_t[]){1});
    g_autoptr(vh_tensor) padded = tensor_of(VH_STRING, VH_SCALAR, &(vh_string){"a\0", 2});
    given_file("t.npy", "old");
    assert_fails(vh_file_save("t.npy", brain), VH_UNSUPPORTED, "cannot hold bfloat16");
    assert_fails(vh_file_save("t.npy", padded), VH_UNSUPPORTED, "ends in NUL");
    assert_fails(vh_file_save("t.csv", brain), VH_UNSUPPORTED, "shape [1,1,1]");
    assert_fails(vh_file_save("t.txt", brain), VH_INVALID_ARGUMENT, "must end in");
    g_autofree char *kept = contents_of("t.npy", NULL);
    assert_string_equal(kept, "old");
    assert_listing(".", "t.npy");
    assert_round_trip("t.json", padded);
}

static void given_npy(const char *dictionary, const char *items, size_t size)
{
    g_autoptr(GString) file = g_string_new_len("\x93NUMPY\1\0\0\0", 10);
    file->str[8] = (char)strlen(dictionary);
    g_string_append_len(g_string_append(file, dictionary), items, (gssize)size);
    given_bytes("t.npy", file->str, file->len);
}

static void npy_in_any_order_gives_the_same_values(void **)
{
    given_npy("{'descr': '>i2', 'fortran_order': True, 'shape': (2L, 3L), }\n",
              "\0\1\0\4\0\2\0\5\0\3\0\6", 12);
    assert_loads("t.npy", 0, "int16", "[[1,2,3],[4,5,6]]");
    given_npy("{'descr': '>c8', 'fortran_order': False, 'shape': (), }", "\x3f\x80\0\0\x40\0\0\0",
              8);
    assert_loads("t.npy", 0, "complex64", "\"1.0+2.0j\"");
    given_npy("{'descr': '<U2', 'fortran_order': False, 'shape': (1,), }", "\xe9\0\0\0\0\0\0\0", 8);
    assert_loads("t.npy", 0, "string", "[\"\xc3\xa9\"]");
    given_npy("{'descr': '|O', 'fortran_order': False, 'shape': (1,), }", "", 0);
    assert_fails(vh_file_load("t.npy", 0, &(vh_tensor *){0}), VH_UNSUPPORTED, "pickled");
    given_npy("{'descr': '<f8', 'fortran_order': False, 'shape': (99999999999,), }", "", 0);
    assert_fails(vh_file_load("t.npy", 0, &(vh_tensor *){0}), VH_CORRUPT, "truncated");
}

static void a_file_cut_anywhere_is_refused(void **)
{
    g_autoptr(vh_tensor) tensor = tensor_of(VH_INT16, VH_SHAPE(3), (int16_t[]){1, 2, 3});
    const char *paths[] = {"t.npy", "t.npy.gz", "t.idx", "t.json"};
    for (size_t i = 0; i < G_N_ELEMENTS(paths); i++) {
        assert_ok(vh_file_save(paths[i], tensor));
        size_t size = 0;
        g_autofree char *whole = contents_of(paths[i], &size);
        for (size_t cut = 0; cut < size - g_str_has_suffix(paths[i], ".json"); cut++) {
            given_bytes(paths[i], whole, cut);
            assert_fails(vh_file_load(paths[i], 0, &(vh_tensor *){0}), VH_CORRUPT, paths[i]);
        }
    }
}

static void csv_as_people_save_it_gives_the_same_values(void **)
{
    const char *files[] = {
        "1.5,2\n3,4\n",
        "\357\273\277a,b\r\n1.5,2\r\n3,4",
        "a;b\n1,5;2\n3;4\n",
        "1,5;2\n3;4\n",
        "sep=;\na;b\n1.5;2\n3;4\n",
        "a\tb\r1.5\t2\r3\t4\r",
        "Report of 2024,\n,\n\na,b\n\"1.5\", 2\n,\n3,4,\n\n",
        ",a,b\n0,1.5,2\n1,3,4\n",
        ",0,1\n0,1.5,2\n1,3,4\n",
    };
    for (size_t i = 0; i < G_N_ELEMENTS(files); i++) {
        given_bytes("t.csv", files[i], strlen(files[i]));
        assert_loads("t.csv", 0, "float64", "[[1.5,2.0],[3.0,4.0]]");
    }
    given_file("t.csv", "\xff\xfe"
                        "1\0,\0"
                        "2\0");
    assert_loads("t.csv", 0, "int64", "[[1,2]]");
    given_file("t.csv", "Report\r\n\r\nLabel\r\n1\r\n0\r\n\r\n");
    assert_loads("t.csv:label", 0, "int64", "[1,0]");
    given_file("t.csv", "label\r\r\n1\r\r\n0\r\r\n");
    assert_loads("t.csv", 0, "int64", "[1,0]");
    given_file("t.csv", "Name,X,y,z\nann,1,2,3\n\"b,\"\"ob\",4,5,6\n");
    assert_loads("t.csv:name", 0, "string", "[\"ann\",\"b,\\\"ob\"]");
    assert_loads("t.csv:z,x..y", VH_UINT8, "uint8", "[[3,1,2],[6,4,5]]");
}

static void csv_that_could_be_misread_names_the_cause(void **)
{
    const char *cases[][2] = {
        {"1,2\n3\n", "line 2: the row has 1 cells"},
        {"a,b\n1,\n", "line 2: column 2: the cell is empty"},
        {"1,2\n3,x\n", "line 2: column 2: 'x' is not"},
        {"a;b\n1.234;5,6\n", "both ',' and '.'"},
        {"x\n1,5\n2,5\n", "line 2: the row has 2 cells"},
        {"x\nNA\n1\n", "line 3"},
        {"a,b\n", "no rows"},
        {"1;2.000\n", "decimal or a thousands"},
        {"1,(3)\n", "'(3)' is not"},
        {"label\n\n0\n7\n", "line 4: an empty row above"},
        {"1\n2\n\"\"\n4\n", "line 4: an empty row above"},
        {"a,b\n1,2\n\"1,500.75\",3\n", "line 3: column 1: '1,500.75' is not"},
        {"a,b\n1,2\n#DIV/0!,3\n", "line 3: column 1: '#DIV/0!' is not"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        given_bytes("t.csv", cases[i][0], strlen(cases[i][0]));
        assert_fails(vh_file_load("t.csv", i == 6 ? VH_INT8 : 0, &(vh_tensor *){0}),
                     VH_INVALID_ARGUMENT, cases[i][1]);
    }
    given_file("t.csv", "a,b\n1,2\n");
    assert_fails(vh_file_load("t.csv:c", 0, &(vh_tensor *){0}), VH_NOT_FOUND, "only: a, b");
}

static void typed_text_becomes_the_asked_type_or_an_error(void **)
{
    const struct {
        const char *text;
        vh_dtype asked;
        const char *dtype, *values;
    } cases[] = {
        {" 1e-3 ", VH_FLOAT32, "float32", "0.001"},
        {"3.0", VH_INT8, "int8", "3"},
        {"-128", VH_INT8, "int8", "-128"},
        {"TRUE", 0, "bool", "true"},
        {"(1-2j)", 0, "complex128", "\"1.0-2.0j\""},
        {"hello", 0, "string", "\"hello\""},
        {"[1, 2.5, NaN, -Infinity]", 0, "float64", "[1.0,2.5,\"nan\",\"-inf\"]"},
        {"[18446744073709551615, 0]", 0, "uint64", "[18446744073709551615,0]"},
        {"-nan(0x1)", VH_BFLOAT16, "bfloat16", "\"-nan(0x1)\""},
        {"1.00048828125000001e0", VH_FLOAT16, "float16", "1.0"},
        {"1.0004882813", VH_FLOAT16, "float16", "1.001"},
        {"128", VH_INT8},
        {"-1", VH_UINT64},
        {"1.5", VH_INT32},
        {"1e39", VH_FLOAT32},
        {"0x10", VH_FLOAT32},
        {"2", VH_BOOL},
        {"", VH_FLOAT32},
        {"[[1],[2,3]]", 0},
        {"[1,\"a\"]", 0},
        {"[null]", VH_FLOAT32},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(vh_tensor) tensor = NULL;
        assert_fails(vh_tensor_parse(cases[i].text, cases[i].asked, &tensor),
                     cases[i].dtype ? VH_OK : VH_INVALID_ARGUMENT, "");
        if (cases[i].dtype)
            assert_json(tensor, cases[i].dtype, cases[i].values);
    }
}

static void tensors_print_as_numpy_prints_them(void **)
{
    const char *cases[][2] = {
        {"[[1,-20],[3,4]]", "[[  1 -20]\n [  3   4]]"},
        {"[[[1]],[[2]]]", "[[[1]]\n\n [[2]]]"},
        {"[1.5,10.25,NaN,0]", "[ 1.5  10.25   nan  0.  ]"},
        {"[1e-5,1.25]", "[1.00e-05 1.25e+00]"},
        {"[true,false]", "[ True False]"},
        {"[\"it's\",\"\\u0000\"]", "[b\"it's\" b'\\x00']"},
        {"2.0", "2.0"},
        {"1+2j", "(1+2j)"},
        {"[[]]", "[]"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(vh_tensor) tensor = NULL;
        g_autofree char *text = NULL;
        assert_ok(vh_tensor_parse(cases[i][0], 0, &tensor));
        assert_ok(vh_tensor_format(tensor, false, &text));
        assert_string_equal(text, cases[i][1]);
    }
    g_autoptr(vh_tensor) large = NULL;
    g_autofree char *text = NULL;
    assert_ok(vh_tensor_zeros(VH_FLOAT32, VH_SHAPE(1001), &large));
    assert_ok(vh_tensor_format(large, false, &text));
    assert_string_equal(text, "[0. 0. 0. ... 0. 0. 0.]");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        test_in_folder(every_type_and_shape_comes_back_bit_for_bit),
        test_in_folder(what_a_format_cannot_hold_leaves_the_old_file),
        test_in_folder(npy_in_any_order_gives_the_same_values),
        test_in_folder(a_file_cut_anywhere_is_refused),
        test_in_folder(csv_as_people_save_it_gives_the_same_values),
        test_in_folder(csv_that_could_be_misread_names_the_cause),
        cmocka_unit_test(typed_text_becomes_the_asked_type_or_an_error),
        cmocka_unit_test(tensors_print_as_numpy_prints_them),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
