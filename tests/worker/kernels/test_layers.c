#include "tests/support/ops.h"

static void a_bias_follows_the_channels(void **)
{
    const char *image = "int32 [[[1,2],[3,4]]]";
    assert_op("BiasAdd", "", TEXTS(image, "int32 [10,20]"), TEXTS("int32 [[[11,22],[13,24]]]"));
    assert_op("BiasAdd", "'data_format':'NCHW'", TEXTS(image, "int32 [10,20]"),
              TEXTS("int32 [[[11,12],[23,24]]]"));
    assert_op("BiasAddGrad", "'data_format':'NCHW'", TEXTS(image), TEXTS("int32 [3,7]"));
    assert_op_fails("BiasAdd", "", TEXTS(image, "int32 [1]"), "bias");
}

static void softmax_survives_large_logits(void **)
{
    assert_op("Softmax", "", TEXTS("float32 [[1000,1000],[0,'-inf']]"),
              TEXTS("float32 [[0.5,0.5],[1,0]]"));
    assert_op("LogSoftmax", "", TEXTS("float64 [0,-1000]"), TEXTS("float64 [0,-1000]"));
}

static void cross_entropies_give_the_loss_and_its_gradient(void **)
{
    const char *logits = "float32 [[3,3],[0,-200]]";
    const char *const *want = TEXTS("float32 [0.6931472,200]", "float32 [[0.5,-0.5],[1,-1]]");
    assert_op_near("SparseSoftmaxCrossEntropyWithLogits", "", TEXTS(logits, "int64 [1,1]"), want,
                   1e-6);
    assert_op_near("SoftmaxCrossEntropyWithLogits", "", TEXTS(logits, "float32 [0,1]"), want, 1e-6);
    assert_op_fails("SparseSoftmaxCrossEntropyWithLogits", "", TEXTS(logits, "int64 [1,2]"),
                    "labels");
}

static void batch_norm_reports_the_unbiased_variance_and_keeps_the_biased(void **)
{
    const char *x = "float32[2,1,1,1] [1,5]";
    assert_op("FusedBatchNorm", "'epsilon':0, 'exponential_avg_factor':0.5",
              TEXTS(x, "float32 [3]", "float32 [10]", "float32 [1]", "float32 [2]"),
              TEXTS("float32[2,1,1,1] [7,13]", "float32 [2]", "float32 [5]", "float32 [3]",
                    "float32 [4]"));
    const char *const *in =
        TEXTS("float32[2,1,1,1] [2,6]", x, "float32 [3]", "float32 [3]", "float32 [4]");
    const char *none = "float32[0] []";
    assert_op_near("FusedBatchNormGrad", "'epsilon':0", in,
                   TEXTS("float32[2,1,1,1] [0,0]", "float32 [4]", "float32 [8]", none, none), 1e-6);
    assert_op("FusedBatchNormGrad", "'epsilon':0, 'is_training':false", in,
              TEXTS("float32[2,1,1,1] [3,9]", "float32 [4]", "float32 [8]", none, none));
}

static void unused_running_statistics_may_be_empty_but_must_be_vectors(void **)
{
    const char *x = "float32[1,1,1,1] [7]", *one = "float32 [1]", *none = "float32[0] []";
    assert_op(
        "FusedBatchNorm", "", TEXTS(x, one, one, none, none),
        TEXTS("float32[1,1,1,1] [1]", "float32 [7]", "float32 [0]", "float32 [7]", "float32 [0]"));
    assert_op_fails("FusedBatchNorm", "", TEXTS(x, one, one, none, "float32 1"), "variance");
}

static void resizing_follows_the_chosen_alignment(void **)
{
    const char *const *in = TEXTS("uint8[1,1,2,1] [0,12]", "int32 [1,4]");
    assert_op("ResizeBilinear", "", in, TEXTS("float32[1,1,4,1] [0,6,12,12]"));
    assert_op("ResizeBilinear", "'half_pixel_centers':true", in,
              TEXTS("float32[1,1,4,1] [0,3,9,12]"));
    assert_op("ResizeNearestNeighbor", "", in, TEXTS("uint8[1,1,4,1] [0,0,12,12]"));
    assert_op("ResizeBilinearGrad", "",
              TEXTS("float32[1,1,4,1] [1,2,4,8]", "float64[1,1,2,1] [0,0]"),
              TEXTS("float64[1,1,2,1] [2,13]"));
}

static void response_norm_divides_by_the_neighbours(void **)
{
    assert_op_near("LRN", "'depth_radius':1, 'bias':0", TEXTS("float32[1,1,1,3] [3,4,0]"),
                   TEXTS("float32[1,1,1,3] [0.6,0.8,0]"), 1e-6);
}

static void the_lstm_cell_has_its_gates_in_order_and_clips(void **)
{
    const char *zero = "float32 [0]";
    assert_op_near("LSTMBlockCell", "'forget_bias':100, 'cell_clip':2",
                   TEXTS("float32 [[1]]", "float32 [[5]]", "float32 [[1]]",
                         "float32 [[0,50,0,0],[0,50,0,0]]", zero, zero, zero,
                         "float32 [-100,0,0,0]"),
                   TEXTS("float32 [[0]]", "float32 [[2]]", "float32 [[1]]", "float32 [[0.5]]",
                         "float32 [[1]]", "float32 [[0.9640276]]", "float32 [[0.4820138]]"),
                   1e-6);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_bias_follows_the_channels),
        cmocka_unit_test(softmax_survives_large_logits),
        cmocka_unit_test(cross_entropies_give_the_loss_and_its_gradient),
        cmocka_unit_test(batch_norm_reports_the_unbiased_variance_and_keeps_the_biased),
        cmocka_unit_test(unused_running_statistics_may_be_empty_but_must_be_vectors),
        cmocka_unit_test(resizing_follows_the_chosen_alignment),
        cmocka_unit_test(response_norm_divides_by_the_neighbours),
        cmocka_unit_test(the_lstm_cell_has_its_gates_in_order_and_clips),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
