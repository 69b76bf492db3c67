/* One step of an LSTM, and its gradient. The weights' columns are the gates i, c, f and o. */
#include "worker/kernels/array/move.h"
#include "worker/kernels/math/frame.h"
#include "worker/kernels/math/gemm.h"
#include "worker/kernels/math/vector.h"

/* The inputs. The gradient has all of them, and the cell those up to the bias. */
enum {
    X,
    CS_PREV,
    H_PREV,
    W,
    WCI,
    WCF,
    WCO,
    BIAS,
    I_GATE,
    CS,
    F_GATE,
    O_GATE,
    CI,
    CO,
    CS_GRAD,
    H_GRAD,
    INPUTS
};
static const char *const input_names[] = {"x",   "cs_prev", "h_prev",  "w",     "wci", "wcf",
                                          "wco", "b",       "i",       "cs",    "f",   "o",
                                          "ci",  "co",      "cs_grad", "h_grad"};
#define GATES 4
#define CELL_OUTPUTS 7

typedef struct {
    bool peephole;
    float forget_bias, clip;
} settings;

typedef struct {
    settings settings;
    int64_t batch, features, cells;
    const float *in[INPUTS], *gates;
    float *out[CELL_OUTPUTS];
} step;

static vh_status create_gradient(const vh_node *node, void **state)
{
    settings *s = *state = g_new0(settings, 1);
    return vh_attr_boolean(node, "use_peephole", &s->peephole);
}

static vh_status create(const vh_node *node, void **state)
{
    VH_TRY(create_gradient(node, state));
    settings *s = *state;
    VH_TRY(vh_attr_float32(node, "forget_bias", &s->forget_bias));
    return vh_attr_float32(node, "cell_clip", &s->clip);
}

static vh_status read_inputs(const vh_math *m, int count, step *s)
{
    VH_CHECK(m->type == VH_FLOAT32, "the LSTM cell does not take float64");
    VH_TRY(vh_expect_rank(vh_math_input(m, X), "x", 2));
    VH_TRY(vh_expect_rank(vh_math_input(m, CS_PREV), "cs_prev", 2));
    const int64_t *x = vh_math_shape(m, X)->dims, cells = vh_math_shape(m, CS_PREV)->dims[1];
    *s = (step){*(const settings *)m->state, x[0], x[1], cells};
    for (int i = CS_PREV; i < count; i++) {
        vh_shape shape = {2, {s->batch, cells}};
        if (i == W)
            shape = (vh_shape){2, {s->features + cells, GATES * cells}};
        else if (i >= WCI && i <= BIAS)
            shape = (vh_shape){1, {i == BIAS ? GATES * cells : cells}};
        VH_TRY(vh_math_expect_shape(m, i, input_names[i], &shape));
        s->in[i] = vh_math_values(m, i);
    }
    return VH_OK;
}

static vh_status make_output(vh_math *m, step *s, int index, const vh_shape *shape)
{
    void *out;
    VH_TRY(vh_math_zero_output(m, index, shape, &out));
    s->out[index] = out;
    return VH_OK;
}

/* Gate number `gate` before its activation. `peephole` is the input that weighs `cell`, or 0. */
static void open_gate(const step *s, int64_t row, int gate, int peephole, const float *cell,
                      float *out)
{
    int64_t n = s->cells;
    const float *sum = s->gates + (row * GATES + gate) * n, *bias = s->in[BIAS] + gate * n;
    float extra = peephole == WCF ? s->settings.forget_bias : 0;
    for (int64_t j = 0; j < n; j++)
        out[j] = sum[j] + bias[j] + extra;
    for (int64_t j = 0; peephole && s->settings.peephole && j < n; j++)
        out[j] += cell[j] * s->in[peephole][j];
    vh_apply(peephole ? &vh_sigmoid_loops : &vh_tanh_loops, VH_FLOAT32, n, out, out);
}

static void cell_rows(void *context, int64_t first, int64_t end)
{
    const step *s = context;
    int64_t n = s->cells;
    float limit = s->settings.clip > 0 ? s->settings.clip : INFINITY;
    for (int64_t row = first, at = first * n; row < end; row++, at += n) {
        const float *cs_prev = s->in[CS_PREV] + at;
        float *i = s->out[0] + at, *cs = s->out[1] + at, *f = s->out[2] + at, *o = s->out[3] + at;
        float *ci = s->out[4] + at, *co = s->out[5] + at, *h = s->out[6] + at;
        open_gate(s, row, 0, WCI, cs_prev, i);
        open_gate(s, row, 1, 0, cs_prev, ci);
        open_gate(s, row, 2, WCF, cs_prev, f);
        for (int64_t j = 0; j < n; j++) {
            float cell = ci[j] * i[j] + cs_prev[j] * f[j];
            cs[j] = CLAMP(cell, -limit, limit);
        }
        open_gate(s, row, 3, WCO, cs, o);
        vh_apply(&vh_tanh_loops, VH_FLOAT32, n, cs, co);
        for (int64_t j = 0; j < n; j++)
            h[j] = o[j] * co[j];
    }
}

static vh_status cell(vh_math *m)
{
    step s;
    VH_TRY(read_inputs(m, BIAS + 1, &s));
    for (int i = 0; i < CELL_OUTPUTS; i++)
        VH_TRY(make_output(m, &s, i, VH_SHAPE(s.batch, s.cells)));
    if (s.batch * s.cells == 0)
        return VH_OK;
    vh_gemm gemm = {VH_FLOAT32, s.batch, GATES * s.cells, s.features + s.cells, .b = s.in[W]};
    void *joined;
    VH_TRY(vh_math_scratch(m, VH_FLOAT32, VH_SHAPE(s.batch, gemm.depth), &joined));
    VH_TRY(vh_math_scratch(m, VH_FLOAT32, VH_SHAPE(s.batch, gemm.columns), &gemm.c));
    int64_t x_size = s.features * m->size, h_size = s.cells * m->size;
    vh_copy_blocks(joined, x_size + h_size, vh_math_values(m, X), x_size, x_size, s.batch);
    vh_copy_blocks((char *)joined + x_size, x_size + h_size, s.in[H_PREV], h_size, h_size, s.batch);
    gemm.a = joined;
    VH_TRY(vh_gemm_run(&gemm));
    s.gates = gemm.c;
    vh_pool_run(s.batch, 10 * (double)s.cells, cell_rows, &s);
    return VH_OK;
}

static void gradient_row(const step *s, int64_t row)
{
    const float *const *in = s->in;
    int64_t n = s->cells;
    bool peephole = s->settings.peephole;
    float *d_cs_prev = s->out[0], *d_gates = s->out[1] + row * GATES * n;
    for (int64_t j = 0, at = row * n; j < n; j++, at++) {
        float i = in[I_GATE][at], f = in[F_GATE][at], o = in[O_GATE][at], ci = in[CI][at],
              co = in[CO][at];
        float cs_prev = in[CS_PREV][at], d_o = o * (1 - o) * in[H_GRAD][at] * co;
        float d_cs = (1 - co * co) * in[H_GRAD][at] * o + in[CS_GRAD][at];
        d_cs += peephole ? d_o * in[WCO][j] : 0;
        float d_i = i * (1 - i) * d_cs * ci, d_f = f * (1 - f) * d_cs * cs_prev;
        d_gates[j] = d_i;
        d_gates[n + j] = (1 - ci * ci) * d_cs * i;
        d_gates[2 * n + j] = d_f;
        d_gates[3 * n + j] = d_o;
        d_cs_prev[at] = d_cs * f;
        if (!peephole)
            continue;
        d_cs_prev[at] += d_i * in[WCI][j] + d_f * in[WCF][j];
        s->out[2][j] += d_i * cs_prev;
        s->out[3][j] += d_f * cs_prev;
        s->out[4][j] += d_o * in[CS][at];
    }
}

static vh_status gradient(vh_math *m)
{
    step s;
    VH_TRY(read_inputs(m, INPUTS, &s));
    VH_TRY(make_output(m, &s, 0, VH_SHAPE(s.batch, s.cells)));
    VH_TRY(make_output(m, &s, 1, VH_SHAPE(s.batch, GATES * s.cells)));
    for (int i = 2; i < 5; i++)
        VH_TRY(make_output(m, &s, i, VH_SHAPE(s.cells)));
    for (int64_t row = 0; s.cells > 0 && row < s.batch; row++)
        gradient_row(&s, row);
    return VH_OK;
}

#define CELL_INPUTS "x:T, cs_prev:T, h_prev:T, w:T, wci:T, wcf:T, wco:T, b:T"
#define ACTIVATIONS "i:T, cs:T, f:T, o:T, ci:T, co:T"

static const vh_op ops[] = {
    {"LSTMBlockCell", CELL_INPUTS " -> " ACTIVATIONS ", h:T",
     "forget_bias:float=1.0, cell_clip:float=3.0, use_peephole:bool=false, T:type",
     VH_MATH(cell, VH_KIND_FLOAT), VH_STATE(create)},
    {"LSTMBlockCellGrad",
     CELL_INPUTS ", " ACTIVATIONS ", cs_grad:T, h_grad:T -> cs_prev_grad:T, dicfo:T, wci_grad:T, "
                 "wcf_grad:T, wco_grad:T",
     "use_peephole:bool, T:type", VH_MATH(gradient, VH_KIND_FLOAT), VH_STATE(create_gradient)},
};
VH_OPS("Layers", ops);
