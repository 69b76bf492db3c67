/* Real models from the folder beside the project, where it exists. */
#include <jansson.h>

#include "tests/support/testing.h"
#include "worker/graph/model.h"

static const char *cases_folder(void)
{
    const char *given = g_getenv("VARHOLD_CASES");
    const char *folder = given ? given : VH_TEST_SOURCE_DIR "/../shared/cases";
    if (!g_file_test(folder, G_FILE_TEST_IS_DIR))
        skip();
    return folder;
}

static vh_model *load_case(const char *name, const char *path)
{
    g_autofree char *full = g_build_filename(cases_folder(), name, path, NULL);
    vh_op_table *ops = vh_op_table_new();
    vh_model *model;
    assert_ok(vh_model_load(full, NULL, ops, &model));
    vh_op_table_free(ops);
    return model;
}

static void check_step(const vh_model *model, json_t *step)
{
    const char *key = json_string_value(json_object_get(step, "signature")), *name;
    const vh_model_signature *signature;
    if (key) {
        assert_ok(vh_model_find_signature(model, key, &signature));
        assert_int_equal(signature->output_count,
                         json_object_size(json_object_get(step, "expect")));
        return;
    }
    json_t *tensor;
    json_object_foreach (json_object_get(step, "expect"), name, tensor) {
        vh_ir_output output;
        assert_ok(vh_ir_find_output(model->graph, name, &output));
        if (output.node->variable && model->checkpoint)
            assert_non_null(output.node->variable->checkpoint_key);
    }
}

static void every_recorded_model_loads_with_what_its_steps_name(void **)
{
    g_autoptr(GDir) dir = g_dir_open(cases_folder(), 0, NULL);
    int loaded = 0;
    for (const char *name; (name = g_dir_read_name(dir));) {
        g_autofree char *path = g_build_filename(cases_folder(), name, "case.json", NULL);
        json_auto_t *recorded = json_load_file(path, 0, NULL);
        json_t *steps = json_object_get(recorded, "steps");
        const char *kind = json_string_value(json_object_get(json_array_get(steps, 0), "kind"));
        if (!kind || strcmp(kind, "read") == 0)
            continue;
        g_autoptr(vh_model) model =
            load_case(name, json_string_value(json_object_get(recorded, "model")));
        for (size_t i = 0; i < json_array_size(steps); i++)
            check_step(model, json_array_get(steps, i));
        loaded++;
    }
    assert_true(loaded > 0);
}

static void parts_join_under_their_full_name(void **)
{
    g_autoptr(vh_model) model = load_case("made-ps-embedding", "model/model.ckpt");
    const vh_model_variable *embedding = vh_model_find_variable(model, "embedding");
    assert_non_null(embedding);
    assert_int_equal(embedding->part_count, 3);
    assert_string_equal(embedding->checkpoint_key, "embedding");
    assert_non_null(embedding->parts[2].initializer);
}

static void the_copy_that_keras_saves_knows_its_original(void **)
{
    g_autoptr(vh_model) model = load_case("made-keras-mlp-adam", "model");
    const vh_model_variable *copy =
        vh_model_find_variable(model, "variables/0/.ATTRIBUTES/VARIABLE_VALUE");
    assert_non_null(copy->original);
    assert_string_equal(copy->original->name, "mlp/dense/kernel_1");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_recorded_model_loads_with_what_its_steps_name),
        cmocka_unit_test(parts_join_under_their_full_name),
        cmocka_unit_test(the_copy_that_keras_saves_knows_its_original),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
