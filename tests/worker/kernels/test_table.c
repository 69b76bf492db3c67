#include "tests/support/ops.h"

#include "worker/kernels/op.h"
#include "worker/kernels/signature.h"

#define OPS_PAGE VH_TEST_SOURCE_DIR "/docs/ops.md"
#define MARKER "<!-- The rest is generated from the op table. -->\n"

static void every_row_has_a_valid_signature(void **)
{
    g_autoptr(op_bench) bench = op_bench_new();
    g_autofree const vh_op **ops = vh_op_table_list(op_bench_table(bench));
    g_autoptr(vh_arena) arena = vh_arena_new();
    assert_non_null(ops[0]);
    for (size_t i = 0; ops[i]; i++) {
        vh_signature signature;
        assert_ok(vh_signature_parse(arena, ops[i], &signature));
    }
}

static void an_output_takes_over_only_an_input_that_no_one_else_holds(void **)
{
    g_autoptr(op_bench) bench = op_bench_new();
    g_autoptr(vh_tensor) x = parse_tensor("float32 [1,2]");
    vh_kernel *kernel = NULL;
    assert_ok(bench_kernel(bench, "Neg", "", TENSORS(x), &kernel));
    vh_tensor *other_owner = vh_tensor_ref(x);
    g_autoptr(vh_tensor) fresh = NULL;
    assert_ok(vh_kernel_run(kernel, 0, TENSORS(x), &fresh));
    assert_tensor_is(x, "float32 [1,2]");
    vh_tensor_free(other_owner);
    g_autoptr(vh_tensor) reused = NULL;
    assert_ok(vh_kernel_run(kernel, 0, TENSORS(x), &reused));
    assert_ptr_equal(vh_tensor_data(reused), vh_tensor_data(x));
    assert_tensor_is(reused, "float32 [-1,-2]");
}

static void an_input_of_another_type_is_refused(void **)
{
    assert_op_fails("Identity", "'T':'int64'", TEXTS("int32 1"), "input 0 is int32, not int64");
}

static void append_family(GString *page, const vh_op_table *table, const vh_op **ops,
                          const char *title)
{
    g_string_append_printf(page, "\n### %s\n", title);
    size_t column = 100;
    for (; *ops; ops++) {
        if (strcmp(vh_op_table_family(table, *ops), title) != 0)
            continue;
        size_t size = strlen((*ops)->name) + 3;
        column = column + size > 100 ? 0 : column;
        g_string_append_printf(page, "%c`%s`", column ? ' ' : '\n', (*ops)->name);
        column += size;
    }
    g_string_append_c(page, '\n');
}

static void append_ops(GString *page)
{
    g_autoptr(op_bench) bench = op_bench_new();
    const vh_op_table *table = op_bench_table(bench);
    g_autofree const vh_op **ops = vh_op_table_list(table);
    g_autoptr(GList) titles = NULL;
    size_t count = 0;
    for (; ops[count]; count++) {
        const char *title = vh_op_table_family(table, ops[count]);
        if (!g_list_find_custom(titles, title, (GCompareFunc)strcmp))
            titles = g_list_insert_sorted(titles, (char *)title, (GCompareFunc)strcmp);
    }
    g_string_append_printf(page, "\n## All %zu ops\n", count);
    for (GList *title = titles; title; title = title->next)
        append_family(page, table, ops, title->data);
}

static void the_page_of_ops_is_current(void **)
{
    g_autofree char *text = NULL;
    assert_true(g_file_get_contents(OPS_PAGE, &text, NULL, NULL));
    const char *marker = strstr(text, MARKER);
    assert_non_null(marker);
    g_autoptr(GString) page = g_string_new_len(text, marker - text + (gssize)strlen(MARKER));
    append_ops(page);
    if (g_getenv("VARHOLD_UPDATE_DOCS"))
        assert_true(g_file_set_contents(OPS_PAGE, page->str, -1, NULL));
    else if (strcmp(page->str, text) != 0)
        fail_msg("docs/ops.md is stale; run this test with VARHOLD_UPDATE_DOCS=1 to rewrite it");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_row_has_a_valid_signature),
        cmocka_unit_test(an_output_takes_over_only_an_input_that_no_one_else_holds),
        cmocka_unit_test(an_input_of_another_type_is_refused),
        cmocka_unit_test(the_page_of_ops_is_current),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
