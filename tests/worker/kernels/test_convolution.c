#include "tests/support/ops.h"
#include "worker/kernels/op.h"

/* Small whole numbers, whose sums are exact in any order. */
static vh_tensor *random_tensor(GRand *rand, const vh_shape *shape)
{
    vh_tensor *tensor;
    assert_ok(vh_tensor_new(VH_FLOAT32, shape, &tensor));
    for (int64_t i = 0; i < vh_tensor_count(tensor); i++)
        ((float *)vh_tensor_data(tensor))[i] = (float)g_rand_int_range(rand, -3, 4);
    return tensor;
}

static vh_tensor *sizes_of(const vh_tensor *tensor)
{
    int32_t dims[4];
    for (int i = 0; i < 4; i++)
        dims[i] = (int32_t)vh_dim(tensor, i);
    return tensor_of(VH_INT32, VH_SHAPE(4), dims);
}

typedef struct {
    int batch, side, channels, window, filter_in, filter_out, stride, dilation, padding;
    bool depthwise;
} layer;

/* The definition: adds each product's share to the result `y` and to both gradients. */
static void convolve_plainly(const layer *l, int out_side, const float *x, const float *w,
                             const float *dy, float *y, float *dx, float *dw)
{
    int outs = l->depthwise ? l->channels * l->filter_out : l->filter_out;
    int group_in = l->depthwise ? 1 : l->filter_in, group_out = outs / (l->channels / group_in);
    for (int at = 0; at < l->batch * out_side * out_side * outs; at++) {
        int out = at % outs, pixel = at / outs, item = pixel / out_side / out_side;
        for (int k = 0; k < l->window * l->window * group_in; k++) {
            int tap = k / group_in, channel = out / group_out * group_in + k % group_in;
            int row = pixel / out_side % out_side * l->stride + tap / l->window * l->dilation -
                      l->padding;
            int column = pixel % out_side * l->stride + tap % l->window * l->dilation - l->padding;
            if (row < 0 || row >= l->side || column < 0 || column >= l->side)
                continue;
            int from = ((item * l->side + row) * l->side + column) * l->channels + channel;
            y[at] += x[from] * w[k * outs + out];
            dx[from] += dy[at] * w[k * outs + out];
            dw[k * outs + out] += dy[at] * x[from];
        }
    }
}

static vh_tensor *zeros_like(const vh_tensor *tensor)
{
    vh_tensor *zeros;
    assert_ok(vh_tensor_zeros(VH_FLOAT32, vh_tensor_shape(tensor), &zeros));
    return zeros;
}

static void check_layer(const layer *l)
{
    static const char *const ops[2][3] = {{"Conv2D", "Conv2DBackpropInput", "Conv2DBackpropFilter"},
                                          {"DepthwiseConv2dNative",
                                           "DepthwiseConv2dNativeBackpropInput",
                                           "DepthwiseConv2dNativeBackpropFilter"}};
    const char *const *op = ops[l->depthwise];
    g_autoptr(GRand) rand = g_rand_new_with_seed(1);
    g_autoptr(op_bench) bench = op_bench_new();
    g_autofree char *attributes =
        g_strdup_printf("'strides':[1,%d,%d,1], 'dilations':[1,%d,%d,1], 'padding':'EXPLICIT', "
                        "'explicit_paddings':[0,0,%d,%d,%d,%d,0,0]",
                        l->stride, l->stride, l->dilation, l->dilation, l->padding, l->padding,
                        l->padding, l->padding);
    g_autoptr(vh_tensor) x = random_tensor(rand, VH_SHAPE(l->batch, l->side, l->side, l->channels));
    g_autoptr(vh_tensor) w =
        random_tensor(rand, VH_SHAPE(l->window, l->window, l->filter_in, l->filter_out));
    vh_tensor *got = bench_run(bench, op[0], attributes, TENSORS(x, w))[0];
    g_autoptr(vh_tensor) dy = random_tensor(rand, vh_tensor_shape(got));
    g_autoptr(vh_tensor) y = zeros_like(got), dx = zeros_like(x), dw = zeros_like(w);
    g_autoptr(vh_tensor) x_sizes = sizes_of(x), w_sizes = sizes_of(w);
    convolve_plainly(l, (int)vh_dim(y, 1), vh_tensor_data(x), vh_tensor_data(w), vh_tensor_data(dy),
                     vh_tensor_data(y), vh_tensor_data(dx), vh_tensor_data(dw));
    assert_tensor_equal(got, y);
    assert_tensor_equal(bench_run(bench, op[1], attributes, TENSORS(x_sizes, w, dy))[0], dx);
    assert_tensor_equal(bench_run(bench, op[2], attributes, TENSORS(x, w_sizes, dy))[0], dw);
}

static void convolution_and_its_gradients_follow_the_definition(void **)
{
    static const layer layers[] = {
        {3, 28, 1, 3, 1, 32, 1, 1, 1},      /* Thin, with the filter's gradient in parts. */
        {2, 7, 35, 3, 35, 37, 1, 1, 1},     /* Whole and partial panels. */
        {1, 5, 3, 1, 3, 150, 1, 1, 0},      /* Several bundles of panels, and no padding. */
        {5, 9, 24, 3, 24, 72, 1, 1, 1},     /* In tiles, which overhang the edge. */
        {3, 26, 16, 3, 16, 16, 1, 1, 0},    /* In tiles and in parts. */
        {2, 12, 6, 3, 2, 9, 2, 2, 2},       /* Groups, strides and dilation. */
        {2, 9, 4, 2, 4, 5, 3, 1, 0},        /* Pixels that no window reaches. */
        {3, 24, 9, 3, 9, 1, 1, 1, 1, true}, /* Depthwise. */
        {2, 8, 3, 3, 3, 4, 2, 1, 1, true},  /* With a multiplier. */
    };
    for (size_t i = 0; i < G_N_ELEMENTS(layers); i++)
        check_layer(&layers[i]);
}

#define UNIT "'strides':[1,1,1,1], "

static void same_padding_puts_the_odd_element_last(void **)
{
    assert_op("Conv2D", UNIT "'padding':'SAME'",
              TEXTS("float64[1,1,3,1] [1,2,3]", "float64[1,2,1,1] [1,10]"),
              TEXTS("float64[1,1,3,1] [21,32,3]"));
}

static void channels_may_come_first(void **)
{
    assert_op("Conv2D", UNIT "'padding':'VALID', 'data_format':'NCHW'",
              TEXTS("int32[1,2,1,3] [1,2,3,4,5,6]", "int32[1,1,2,2] [1,0,10,1]"),
              TEXTS("int32[1,2,1,3] [41,52,63,4,5,6]"));
}

static void an_empty_batch_gives_a_zero_gradient(void **)
{
    assert_op("Conv2DBackpropFilter", UNIT "'padding':'SAME'",
              TEXTS("float32[0,2,2,1] []", "int32 [1,1,1,1]", "float32[0,2,2,1] []"),
              TEXTS("float32[1,1,1,1] [0]"));
}

static void shapes_that_do_not_fit_are_refused(void **)
{
    const char *image = "float32[1,1,1,3] [1,2,3]", *filter = "float32[1,1,3,1] [1,2,3]";
    assert_op_fails("Conv2D", UNIT "'padding':'VALID'", TEXTS(image, "float32[1,1,2,1] [1,2]"),
                    "channels");
    assert_op_fails("Conv2D", "'strides':[1,0,1,1], 'padding':'VALID'", TEXTS(image, filter),
                    "positive");
    assert_op_fails("Conv2DBackpropInput", UNIT "'padding':'VALID'",
                    TEXTS("int32 [1,2,2,3]", filter, "float32[1,1,1,1] [1]"), "result's shape");
}

#define PAIRS "'ksize':[1,1,2,1], 'strides':[1,1,1,1], 'padding':'SAME'"

static void padding_is_no_element_of_a_pool(void **)
{
    const char *image = "float32[1,1,3,1] [-1,-3,-5]";
    assert_op("MaxPool", PAIRS, TEXTS(image), TEXTS(image));
    assert_op("AvgPool", PAIRS, TEXTS(image), TEXTS("float32[1,1,3,1] [-2,-4,-5]"));
    assert_op("AvgPoolGrad", PAIRS, TEXTS("int32 [1,1,3,1]", "float32[1,1,3,1] [2,4,8]"),
              TEXTS("float32[1,1,3,1] [1,3,10]"));
}

static void the_first_of_equal_maxima_takes_the_gradient(void **)
{
    assert_op(
        "MaxPoolGrad", PAIRS,
        TEXTS("float32[1,1,3,1] [5,5,7]", "float32[1,1,3,1] [5,7,7]", "float32[1,1,3,1] [1,2,4]"),
        TEXTS("float32[1,1,3,1] [1,0,6]"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(convolution_and_its_gradients_follow_the_definition),
        cmocka_unit_test(same_padding_puts_the_odd_element_last),
        cmocka_unit_test(channels_may_come_first),
        cmocka_unit_test(an_empty_batch_gives_a_zero_gradient),
        cmocka_unit_test(shapes_that_do_not_fit_are_refused),
        cmocka_unit_test(padding_is_no_element_of_a_pool),
        cmocka_unit_test(the_first_of_equal_maxima_takes_the_gradient),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
