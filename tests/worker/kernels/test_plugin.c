#include "tests/support/ops.h"

#include <dlfcn.h>

#define EXAMPLE VH_TEST_BUILD_DIR "/lib/libexample-plugin.so"
#define FAULTY VH_TEST_BUILD_DIR "/lib/libfaulty-plugin.so"

static op_bench *bench_with(const char *plugin)
{
    op_bench *bench = op_bench_new();
    assert_ok(vh_op_table_load_plugin(op_bench_table(bench), plugin));
    return bench;
}

static void a_plugin_op_runs_with_its_default_or_its_attribute(void **)
{
    g_autoptr(op_bench) bench = bench_with(EXAMPLE);
    vh_tensor *x = bench_tensor(bench, "float32 [1,-2]");
    assert_tensor_is(bench_run(bench, "Scale", "", TENSORS(x))[0], "float32 [2,-4]");
    assert_tensor_is(bench_run(bench, "Scale", "'factor':0.5", TENSORS(x))[0], "float32 [0.5,-1]");
    assert_ok(vh_op_table_load_plugin(op_bench_table(bench), EXAMPLE));
}

static void the_example_reads_every_kind_of_attribute(void **)
{
    g_autoptr(op_bench) bench = bench_with(EXAMPLE);
    vh_tensor **outputs = bench_run(
        bench, "DescribeAttributes",
        "'type_value':'int8', 'type_list':['bool','string'], 'int32_value':-3, 'int32_list':[1,2],"
        "'int64_value':5000000000, 'int64_list':[], 'float32_value':1.5, 'float32_list':[2,'inf'],"
        "'boolean_value':true, 'boolean_list':[false,true], 'string_value':'a b',"
        "'string_list':['x','yz'], 'shape_value':[2,-1], 'shape_list':[null,[]],"
        "'tensor_value':'int32 [1,2]', 'tensor_list':['float32 1','int8 [[1]]'],"
        "'function_value':'f', 'function_list':['g','h']",
        NULL);
    assert_tensor_is(
        outputs[0],
        "string 'type_value: int8\\ntype_list: bool string\\nint32_value: -3\\nint32_list: 1 2\\n"
        "int64_value: 5000000000\\nint64_list:\\nfloat32_value: 1.5\\nfloat32_list: 2 inf\\n"
        "boolean_value: true\\nboolean_list: false true\\nstring_value: a b\\nstring_list: x yz\\n"
        "shape_value: [2,-1]\\nshape_list: ? []\\ntensor_value: int32[2]\\n"
        "tensor_list: float32[] int8[1,1]\\nfunction_value: f\\nfunction_list: g h\\n"
        "string_list has 3 bytes in 2 strings\\n'");
    assert_fails(
        bench_try(bench, "DescribeAttributes", "'int32_list':[1,2,3,4,5,6,7,8,9]", NULL, &outputs),
        VH_LIMIT, "9 values");
}

static void a_file_that_is_no_plugin_is_refused(void **)
{
    g_autoptr(op_bench) bench = op_bench_new();
    vh_op_table *table = op_bench_table(bench);
    assert_fails(vh_op_table_load_plugin(table, "libm.so.6"), VH_NOT_FOUND, "does not exist");
    assert_fails(vh_op_table_load_plugin(table, VH_TEST_SOURCE_DIR "/CMakeLists.txt"),
                 VH_INVALID_ARGUMENT, "cannot load");
    assert_fails(vh_op_table_load_plugin(table, VH_TEST_BUILD_DIR "/lib/libvarhold.so"),
                 VH_INVALID_ARGUMENT, "not a kernel plugin");
}

static void a_plugin_with_another_abi_or_a_bad_row_adds_nothing(void **)
{
    void *library = dlopen(FAULTY, RTLD_NOW);
    assert_non_null(library);
    vh_plugin *plugin = dlsym(library, "vh_plugin_info");
    g_autoptr(op_bench) bench = op_bench_new();
    vh_op_table *table = op_bench_table(bench);
    plugin->abi++;
    assert_fails(vh_op_table_load_plugin(table, FAULTY), VH_UNSUPPORTED, "rebuild it");
    plugin->abi--;

    vh_op *row = (vh_op *)&plugin->ops[1], good = *row;
    const struct {
        const char *name, *arguments, *attributes, *cause;
    } faults[] = {
        {"Identity", "", "", "already an op called Identity"},
        {"Forgetful", "", "", "already an op called Forgetful"},
        {NULL, "", "", "lacks a name"},
        {"Bad", "x float32", "", "expected ':'"},
        {"Bad", "x:T", "", "neither an element type"},
        {"Bad", "x:N*int32", "N:float", "no int attribute"},
        {"Bad", "", "a:complex", "no kind of attribute"},
        {"Bad", "", "a:int=1.5", "is no int"},
        {"Bad", "", "a:list(int)=[1,", "not JSON"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(faults); i++) {
        *row = (vh_op){faults[i].name, faults[i].arguments, faults[i].attributes, good.compute};
        assert_fails(vh_op_table_load_plugin(table, FAULTY), VH_INVALID_ARGUMENT, faults[i].cause);
        assert_null(vh_op_table_find(table, "Forgetful"));
    }
    *row = good;
    dlclose(library);
}

static void a_kernel_that_breaks_its_row_fails_the_run(void **)
{
    g_autoptr(op_bench) bench = bench_with(FAULTY);
    vh_tensor **outputs, *x = bench_tensor(bench, "int32 1");
    assert_fails(bench_try(bench, "Forgetful", "", NULL, &outputs), VH_INVALID_ARGUMENT,
                 "output 0 has no value");
    assert_fails(bench_try(bench, "Mistyped", "", TENSORS(x), &outputs), VH_INVALID_ARGUMENT,
                 "output 0 is int32, not float32");
    assert_null(outputs[0]);
    assert_fails(bench_try(bench, "Overeager", "", TENSORS(x), &outputs), VH_INVALID_ARGUMENT,
                 "an output that its op lacks");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_plugin_op_runs_with_its_default_or_its_attribute),
        cmocka_unit_test(the_example_reads_every_kind_of_attribute),
        cmocka_unit_test(a_file_that_is_no_plugin_is_refused),
        cmocka_unit_test(a_plugin_with_another_abi_or_a_bad_row_adds_nothing),
        cmocka_unit_test(a_kernel_that_breaks_its_row_fails_the_run),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
