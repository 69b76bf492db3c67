#include <math.h>

#include "common/formats/text_proto.h"
#include "proto/tf_model.pb-c.h"
#include "tests/support/testing.h"

static vh_status parse(vh_arena *arena, const ProtobufCMessageDescriptor *type, const char *text,
                       void *out)
{
    return vh_text_proto_parse(arena, type, text, strlen(text), out);
}

static void every_spelling_of_a_value_is_read(void **)
{
    g_autoptr(vh_arena) arena = vh_arena_new();
    Vh__Tf__AttrList *list;
    assert_ok(
        parse(arena, &vh__tf__attr_list__descriptor,
              "\xef\xbb\xbf# A comment\r\n"
              "s: 'a\\0\\x41\\n' \"\\u00e9\\'\"; i: [-9223372036854775808, 0x10, 010], i: []\n"
              "f: [1.5f, -inf, nan, 1e+3] b: [true, False, 1] type: [DT_HALF, DT_INT32_REF, 9]\n"
              "shape < dim: { size: -1 } > shape: [{unknown_rank: t}]",
              &list));
    assert_int_equal(list->s[0].len, 7);
    assert_memory_equal(list->s[0].data, "a\0A\n\xc3\xa9'", 7);
    assert_int_equal(list->n_i, 3);
    assert_true(list->i[0] == INT64_MIN && list->i[1] == 16 && list->i[2] == 8);
    assert_true(list->f[0] == 1.5F && list->f[1] == -INFINITY && isnan(list->f[2]) &&
                list->f[3] == 1000);
    assert_true(list->b[0] && !list->b[1] && list->b[2]);
    assert_true(list->type[0] == VH_FLOAT16 && list->type[1] == 103 && list->type[2] == VH_INT64);
    assert_true(list->shape[0]->dim[0]->size == -1 && list->shape[1]->unknown_rank);
}

static void what_varhold_does_not_read_is_skipped(void **)
{
    g_autoptr(vh_arena) arena = vh_arena_new();
    Vh__Tf__NodeDef *node;
    assert_ok(parse(arena, &vh__tf__node_def__descriptor,
                    "experimental_type { id: TFT_ANY args { s: '}' i: [1,2] } } name: 'n'", &node));
    assert_string_equal(node->name, "n");
}

static void an_asset_that_is_spelled_out_is_packed(void **)
{
    g_autoptr(vh_arena) arena = vh_arena_new();
    Vh__Tf__Any *any;
    Vh__Tf__AssetFileDef *asset;
    assert_ok(parse(arena, &vh__tf__any__descriptor,
                    "[type.googleapis.com/tensorflow.AssetFileDef] { filename: 'v.txt' }", &any));
    assert_ok(vh_proto_parse(arena, &vh__tf__asset_file_def__descriptor, any->value.data,
                             any->value.len, &asset));
    assert_string_equal(asset->filename, "v.txt");
}

static void a_mistake_is_reported_with_its_line(void **)
{
    static const char *const cases[][2] = {
        {"name: 'a'\ninptu: 'b'", "line 2: a NodeDef has no field 'inptu'"},
        {"name: 'a' name: 'b'", "given twice"},
        {"name: a", "expected a quoted string"},
        {"name: 'a\n'", "no closing quote"},
        {"name: '\\q'", "bad escape"},
        {"name: '\\777'", "bad escape"},
        {"attr { value { i: 1 f: 1 } }", "excludes"},
        {"attr { value { i: 9223372036854775808 } }", "no value for the field 'i'"},
        {"attr { value { type: 4294967297 } }", "no value"},
        {"attr { value { type: DT_WHAT } }", "'DT_WHAT' is no value"},
        {"attr { value { f: 1.5x } }", "no value"},
        {"attr { key: 'k'", "truncated"},
        {"}", "not '}'"},
    };
    g_autoptr(vh_arena) arena = vh_arena_new();
    Vh__Tf__NodeDef *node;
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        assert_fails(parse(arena, &vh__tf__node_def__descriptor, cases[i][0], &node), VH_CORRUPT,
                     cases[i][1]);
}

static void absurd_nesting_is_refused(void **)
{
    g_autoptr(vh_arena) arena = vh_arena_new();
    g_autoptr(GString) text = g_string_new(NULL);
    for (int i = 0; i < 10000; i++)
        g_string_append(text, "attr { value { func { ");
    Vh__Tf__NodeDef *node;
    assert_fails(parse(arena, &vh__tf__node_def__descriptor, text->str, &node), VH_LIMIT,
                 "nests too deeply");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_spelling_of_a_value_is_read),
        cmocka_unit_test(what_varhold_does_not_read_is_skipped),
        cmocka_unit_test(an_asset_that_is_spelled_out_is_packed),
        cmocka_unit_test(a_mistake_is_reported_with_its_line),
        cmocka_unit_test(absurd_nesting_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
