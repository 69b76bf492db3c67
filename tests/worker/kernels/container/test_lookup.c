#include "tests/support/ops.h"

#include "common/tensor.h"

#define T(text) bench_tensor(bench, text)
#define WORDS "'key_dtype':'string', 'value_dtype':'int64'"

static void a_table_is_filled_once_and_shared_by_name(void **)
{
    g_autoptr(op_bench) bench = op_bench_new();
    vh_tensor *table = bench_run(bench, "HashTableV2", WORDS ", 'shared_name':'t'", NULL)[0],
              **outputs;
    vh_tensor *keys = T("string ['a','']"), *missing = T("int64 -1");
    assert_fails(bench_try(bench, "LookupTableFindV2", "", TENSORS(table, keys, missing), &outputs),
                 VH_INVALID_ARGUMENT, "not initialized");
    for (int i = 0; i < 2; i++)
        bench_run(bench, "InitializeTableV2", "", TENSORS(table, keys, T("int64 [5,6]")));
    assert_fails(bench_try(bench, "LookupTableImportV2", "", TENSORS(table, keys, T("int64 [5,7]")),
                           &outputs),
                 VH_INVALID_ARGUMENT, "other entries");
    assert_fails(bench_try(bench, "LookupTableInsertV2", "", TENSORS(table, keys, T("int64 [5,7]")),
                           &outputs),
                 VH_INVALID_ARGUMENT, "not mutable");

    vh_tensor *named = bench_run(bench, "HashTable", WORDS ", 'shared_name':'t'", NULL)[0];
    assert_tensor_is(
        bench_run(bench, "LookupTableFind", "", TENSORS(named, T("string [['','b']]"), missing))[0],
        "int64 [[6,-1]]");
    assert_fails(
        bench_try(bench, "LookupTableFind", "", TENSORS(named, missing, missing), &outputs),
        VH_INVALID_ARGUMENT, "maps string to int64");
    assert_op_fails("LookupTableSize", "", TEXTS("string ['a','b']"), "no lookup table");
}

static void a_mutable_table_owns_its_strings(void **)
{
    g_autoptr(op_bench) bench = op_bench_new();
    vh_tensor *table =
        bench_run(bench, "MutableHashTableOfTensorsV2",
                  "'key_dtype':'int64', 'value_dtype':'string', 'value_shape':[2]", NULL)[0];
    bench_run(bench, "LookupTableInsertV2", "",
              TENSORS(table, T("int64 [1,2,1]"), T("string [['a','b'],['c','d'],['e','']]")));
    vh_tensor *found = bench_run(bench, "LookupTableFindV2", "",
                                 TENSORS(table, T("int64 [2,3]"), T("string ['x','y']")))[0];
    bench_run(bench, "LookupTableRemoveV2", "", TENSORS(table, T("int64 [2]")));
    assert_tensor_is(found, "string [['c','d'],['x','y']]");
    vh_tensor **entries = bench_run(bench, "LookupTableExportV2",
                                    "'Tkeys':'int64', 'Tvalues':'string'", TENSORS(table));
    assert_tensor_is(entries[0], "int64 [1]");
    assert_tensor_is(entries[1], "string [['e','']]");
}

/* Fills a table from a file with these contents, and checks what 'a', 'b' and 'c' map to. */
static vh_status load(const char *contents, const char *attributes, const char *want)
{
    char *folder = make_scratch();
    g_autofree char *path = g_build_filename(folder, "words", NULL);
    assert_true(!contents || g_file_set_contents(path, contents, -1, NULL));
    g_autoptr(op_bench) bench = op_bench_new();
    g_autoptr(vh_tensor) name = tensor_of(VH_STRING, VH_SCALAR, &(vh_string){path, strlen(path)});
    vh_tensor *table = bench_run(bench, "HashTableV2", WORDS, NULL)[0], **outputs;
    vh_status status = bench_try(bench, "InitializeTableFromTextFileV2", attributes,
                                 TENSORS(table, name), &outputs);
    remove_scratch(folder);
    VH_TRY(status);
    assert_tensor_is(bench_run(bench, "LookupTableFindV2", "",
                               TENSORS(table, T("string ['a','b','c']"), T("int64 -1")))[0],
                     want);
    return VH_OK;
}

#define BY_LINE "'key_index':-2, 'value_index':-1"
#define BY_COLUMN "'key_index':1, 'value_index':0, 'delimiter':','"

static void a_vocabulary_reads_the_same_however_it_was_saved(void **)
{
    assert_ok(load("a\nb", BY_LINE, "int64 [0,1,-1]"));
    assert_ok(load("\xef\xbb\xbf"
                   "a\r\nb\r\n\r\n",
                   BY_LINE, "int64 [0,1,-1]"));
    assert_ok(load("a\nb\nc\n", BY_LINE ", 'vocab_size':2, 'offset':5", "int64 [5,6,-1]"));
    assert_ok(load("7,a,x\n 8 ,c\r\n", BY_COLUMN, "int64 [7,-1,8]"));
}

static void a_bad_vocabulary_is_refused_by_line(void **)
{
    assert_fails(load(NULL, BY_LINE, ""), VH_NOT_FOUND, "no vocabulary file");
    assert_fails(load("a\n\nb\n", BY_LINE, ""), VH_INVALID_ARGUMENT, "line 2: it is empty");
    assert_fails(load("a\nb\na\n", BY_LINE, ""), VH_INVALID_ARGUMENT, "key number 3 repeats");
    assert_fails(load("a\n", BY_LINE ", 'vocab_size':2", ""), VH_INVALID_ARGUMENT, "has 1 lines");
    assert_fails(load("1,a\n2\n", BY_COLUMN, ""), VH_INVALID_ARGUMENT,
                 "line 2: it has fewer than 2");
    assert_fails(load("x,a\n", BY_COLUMN, ""), VH_INVALID_ARGUMENT, "'x' is no int64");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_table_is_filled_once_and_shared_by_name),
        cmocka_unit_test(a_mutable_table_owns_its_strings),
        cmocka_unit_test(a_vocabulary_reads_the_same_however_it_was_saved),
        cmocka_unit_test(a_bad_vocabulary_is_refused_by_line),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
