#include <math.h>

#include "tests/support/testing.h"
#include "varhold/optimizer.h"

static void settings_pass_through_json_exactly(void **)
{
    for (vh_optimizer_kind kind = 0; kind < VH_OPTIMIZER_KIND_COUNT; kind++) {
        vh_optimizer sent = vh_optimizer_defaults(kind), got;
        sent.lr = 1.0 / 3;
        sent.amsgrad = sent.centered = true;
        assert_ok(vh_optimizer_check(&sent, VH_BFLOAT16));
        g_autofree char *json = vh_optimizer_to_json(&sent);
        assert_ok(vh_optimizer_from_json(json, &got));
        assert_ok(vh_optimizer_compare(&sent, &got));
    }
}

static void settings_left_out_take_defaults_and_wrong_ones_are_named(void **)
{
    vh_optimizer got;
    assert_ok(vh_optimizer_from_json("{\"kind\": \"AdamW\", \"lr\": 1}", &got));
    assert_true(got.kind == VH_ADAMW && got.lr == 1 && got.weight_decay == 0.01);

    const char *const wrong[][2] = {{"{\"kind\":\"adam\",\"momentum\":1}", "no setting 'momentum'"},
                                    {"{\"kind\":\"adam\",\"lr\":true}", "lr of adam must be"},
                                    {"{\"kind\":\"lion\"}", "no optimizer 'lion'"},
                                    {"[]", "\"kind\""},
                                    {"adam", "not JSON"}};
    for (size_t i = 0; i < G_N_ELEMENTS(wrong); i++)
        assert_fails(vh_optimizer_from_json(wrong[i][0], &got), VH_INVALID_ARGUMENT, wrong[i][1]);
}

static void settings_out_of_range_are_refused(void **)
{
    vh_optimizer adam = vh_optimizer_defaults(VH_ADAM), sgd = vh_optimizer_defaults(VH_SGD);
    assert_fails(vh_optimizer_check(&adam, VH_INT32), VH_INVALID_ARGUMENT, "not int32");
    adam.beta2 = 1;
    assert_fails(vh_optimizer_check(&adam, VH_FLOAT32), VH_INVALID_ARGUMENT, "beta2 of adam");
    sgd.nesterov = true;
    assert_fails(vh_optimizer_check(&sgd, VH_FLOAT32), VH_INVALID_ARGUMENT, "needs a momentum");
    sgd.lr = NAN;
    assert_fails(vh_optimizer_check(&sgd, VH_FLOAT32), VH_INVALID_ARGUMENT, "finite");
}

static void a_comparison_names_the_setting_and_both_values(void **)
{
    vh_optimizer stored = vh_optimizer_defaults(VH_ADAM), wanted = stored;
    wanted.momentum = 0.5; /* Not one of Adam's. */
    assert_ok(vh_optimizer_compare(&stored, &wanted));
    wanted.lr = 0.1;
    assert_fails(vh_optimizer_compare(&stored, &wanted), VH_MISMATCH, "lr=0.001, not 0.1");
    wanted.kind = VH_SGD;
    assert_fails(vh_optimizer_compare(&stored, &wanted), VH_MISMATCH, "is adam, not sgd");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(settings_pass_through_json_exactly),
        cmocka_unit_test(settings_left_out_take_defaults_and_wrong_ones_are_named),
        cmocka_unit_test(settings_out_of_range_are_refused),
        cmocka_unit_test(a_comparison_names_the_setting_and_both_values),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
