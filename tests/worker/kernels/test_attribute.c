#include "tests/support/ops.h"

#include "common/formats/text_proto.h"
#include "worker/kernels/node.h"
#include "worker/kernels/op.h"

static const vh_op op = {
    "Probe", "-> a:T, b:N*T, c:L",
    "T:type=\"bool\", N:int=2, L:list(type)=[\"int8\"], names:list(string)=[]"};

/* A node with these attributes, as a text graph spells them. */
static void given_node(vh_node *node, const char *attributes)
{
    Vh__Tf__NodeDef *def;
    assert_ok(vh_node_init(node, &op, NULL, NULL));
    assert_ok(vh_text_proto_parse(node->arena, &vh__tf__node_def__descriptor, attributes,
                                  strlen(attributes), &def));
    node->def = def;
}

#define ATTR(name, value) "attr { key: '" name "' value { " value " } }"

/* Each kind, one value of it, and a value of another kind. */
#define KINDS(X)                                                           \
    X(type, vh_dtype, "type: DT_INT8", "i: 1")                             \
    X(int32, int32_t, "i: 1", "f: 1")                                      \
    X(int64, int64_t, "i: 1", "b: true")                                   \
    X(float32, float, "f: 1", "i: 1")                                      \
    X(boolean, bool, "b: true", "i: 1")                                    \
    X(string, vh_string, "s: 'a'", "func { name: 'a' }")                   \
    X(shape, vh_shape, "shape { }", "i: 1")                                \
    X(tensor, const vh_tensor *, "tensor { dtype: DT_INT8 }", "shape { }") \
    X(function, const char *, "func { name: 'f' }", "s: 'f'")

#define CHECK_FAILURES(kind, T, good, other)                                                      \
    static void kind##_getters_fail_without_writing(void **state)                                 \
    {                                                                                             \
        (void)state;                                                                              \
        g_auto(vh_node) node = {0};                                                               \
        given_node(&node, ATTR("one", good) ATTR("two", "list { " good " " good " }")             \
                              ATTR("other", other) ATTR("others", "list { " other " }"));         \
        T values[2];                                                                              \
        char before[sizeof values];                                                               \
        memcpy(before, memset((void *)values, 1, sizeof values), sizeof values);                  \
        size_t count = 0;                                                                         \
        assert_fails(vh_attr_##kind(&node, "none", values), VH_NOT_FOUND, "'none'");              \
        assert_fails(vh_attr_##kind(&node, "other", values), VH_INVALID_ARGUMENT, "'other'");     \
        assert_fails(vh_attr_##kind(&node, "two", values), VH_INVALID_ARGUMENT, "a list of");     \
        assert_fails(vh_attr_##kind##_list(&node, "none", 2, values, &count), VH_NOT_FOUND, "");  \
        assert_fails(vh_attr_##kind##_list(&node, "one", 2, values, &count), VH_INVALID_ARGUMENT, \
                     "not a list");                                                               \
        assert_fails(vh_attr_##kind##_list(&node, "others", 2, values, &count),                   \
                     VH_INVALID_ARGUMENT, "'others'");                                            \
        assert_fails(vh_attr_##kind##_list(&node, "two", 1, values, &count), VH_LIMIT,            \
                     "room for 1");                                                               \
        assert_int_equal(count, 2);                                                               \
        assert_memory_equal(values, before, sizeof values);                                       \
        assert_ok(vh_attr_##kind(&node, "one", values));                                          \
        assert_ok(vh_attr_##kind##_list(&node, "two", 2, values, &count));                        \
    }
KINDS(CHECK_FAILURES)

static void a_value_that_does_not_fit_is_never_truncated(void **)
{
    g_auto(vh_node) node = {0};
    given_node(&node,
               ATTR("big", "i: 2147483648") ATTR("bigs", "list { i: 1 i: -2147483649 }")
                   ATTR("quantized", "type: 11") ATTR("negative", "shape { dim { size: -2 } }")
                       ATTR("short", "tensor { dtype: DT_INT32 tensor_content: 'abc' }")
                           ATTR("unbound", "placeholder: 'T'"));
    int32_t values[2] = {7, 7};
    size_t count;
    vh_dtype dtype;
    vh_shape shape;
    const vh_tensor *tensor;
    assert_fails(vh_attr_int32(&node, "big", values), VH_INVALID_ARGUMENT, "does not fit int32");
    assert_fails(vh_attr_int32_list(&node, "bigs", 2, values, &count), VH_INVALID_ARGUMENT,
                 "-2147483649");
    assert_int_equal(values[0], 7);
    assert_fails(vh_attr_type(&node, "quantized", &dtype), VH_INVALID_ARGUMENT, "type 11");
    assert_fails(vh_attr_type(&node, "unbound", &dtype), VH_INVALID_ARGUMENT, "placeholder");
    assert_fails(vh_attr_shape(&node, "negative", &shape), VH_INVALID_ARGUMENT, "-2");
    assert_fails(vh_attr_tensor(&node, "short", &tensor), VH_INVALID_ARGUMENT, "3 bytes");
}

static void assert_sizes(const vh_node *node, const char *name, int64_t list, int64_t total)
{
    int64_t list_size = 0, total_size = 0;
    assert_ok(vh_attr_size(node, name, &list_size, &total_size));
    assert_int_equal(list_size, list);
    assert_int_equal(total_size, total);
}

static void sizes_count_values_bytes_and_dimensions(void **)
{
    g_auto(vh_node) node = {0};
    given_node(&node,
               ATTR("s", "s: 'a\\0b'") ATTR("ints", "list { i: 1 }") ATTR(
                   "shapes",
                   "list { shape { dim { size: 1 } dim { size: 2 } } shape { dim { size: 3 } } }"));
    assert_sizes(&node, "s", -1, 3);
    assert_sizes(&node, "ints", 1, -1);
    assert_sizes(&node, "shapes", 2, 3);
    assert_sizes(&node, "N", -1, -1);
    assert_sizes(&node, "names", 0, 0);
    int64_t size;
    assert_fails(vh_attr_size(&node, "none", &size, &size), VH_NOT_FOUND, "'none'");
    assert_true(vh_attr_exists(&node, "N") && !vh_attr_exists(&node, "none"));
}

static void the_last_value_wins_and_a_reference_type_is_its_base(void **)
{
    g_auto(vh_node) node = {0};
    given_node(&node, ATTR("T", "type: DT_INT8") ATTR("T", "type: 101"));
    vh_dtype dtype = VH_NO_DTYPE;
    assert_ok(vh_attr_type(&node, "T", &dtype));
    assert_int_equal(dtype, VH_FLOAT32);
}

static void outputs_are_numbered_with_lists_spread_out(void **)
{
    g_auto(vh_node) node = {0};
    given_node(&node, ATTR("N", "i: 3"));
    int index = 0;
    assert_ok(vh_op_output_index(&op, node.def, "c", 0, &index));
    assert_int_equal(index, 4);
    assert_fails(vh_op_output_index(&op, node.def, "b", 3, &index), VH_INVALID_ARGUMENT,
                 "no tensor 3");
    assert_fails(vh_op_output_index(&op, node.def, "d", 0, &index), VH_INVALID_ARGUMENT,
                 "no output 'd'");
    assert_op_fails("Unpack", "'num':2000000000", TEXTS("int32 [1]"), "past the limit");
}

static void assert_constant(const char *attribute, const char *want)
{
    g_auto(vh_node) node = {0};
    given_node(&node, attribute);
    const vh_tensor *tensor = NULL;
    assert_ok(vh_attr_tensor(&node, "value", &tensor));
    assert_tensor_is(tensor, want);
}

#define THREE(fields) ATTR("value", "tensor { tensor_shape { dim { size: 3 } } " fields " }")

static void a_constant_repeats_its_last_value_or_is_zero(void **)
{
    assert_constant(THREE("dtype: DT_INT8 int_val: 1 int_val: -2"), "int8 [1,-2,-2]");
    assert_constant(THREE("dtype: DT_DOUBLE"), "float64 [0,0,0]");
    assert_constant(THREE("dtype: DT_HALF half_val: 15360"), "float16 [1,1,1]");
    assert_constant(THREE("dtype: DT_INT64 int64_val: [1,2,3,4]"), "int64 [1,2,3]");
    assert_constant(THREE("dtype: DT_COMPLEX64 scomplex_val: [1,2]"), "complex64[3] [1,2,1,2,1,2]");
    assert_constant(THREE("dtype: DT_STRING string_val: '' string_val: 'a'"),
                    "string ['','a','a']");
    assert_constant(THREE("dtype: DT_STRING tensor_content: '\\1\\0\\2abc'"),
                    "string ['a','','bc']");
    assert_constant(THREE("dtype: DT_BOOL tensor_content: '\\1\\0\\2'"), "bool [true,false,true]");
}

#define LIST_TEST(kind, ...) cmocka_unit_test(kind##_getters_fail_without_writing),

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_value_that_does_not_fit_is_never_truncated),
        cmocka_unit_test(sizes_count_values_bytes_and_dimensions),
        cmocka_unit_test(the_last_value_wins_and_a_reference_type_is_its_base),
        cmocka_unit_test(outputs_are_numbered_with_lists_spread_out),
        cmocka_unit_test(a_constant_repeats_its_last_value_or_is_zero),
        KINDS(LIST_TEST)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
