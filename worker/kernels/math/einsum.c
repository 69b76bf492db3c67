/*
 * Einsum of one or two operands. Each is arranged as [batch, free, contracted], the two are
 * multiplied, and the product is arranged as the output asks. Copies are made only where the
 * elements do not already lie that way.
 */
#include "worker/kernels/array/move.h"
#include "worker/kernels/math/gemm.h"
#include "worker/kernels/math/reduce.h"

/* A label is a letter, or ELLIPSIS plus the place of a dimension that "..." stands for. */
#define ELLIPSIS 128
#define LABELS (ELLIPSIS + VH_MAX_RANK)

typedef struct {
    int count;
    uint8_t at[2 * VH_MAX_RANK];
} labels;

typedef struct {
    int operands;
    labels terms[3]; /* The operands', then the output's, with one ELLIPSIS for "...". */
} equation;

static bool has(const labels *list, int label)
{
    return memchr(list->at, label, list->count);
}

static void add(labels *list, int label)
{
    if (!has(list, label))
        list->at[list->count++] = label;
}

static labels joined(const labels *first, const labels *second)
{
    labels both = *first;
    for (int i = 0; i < second->count; i++)
        add(&both, second->at[i]);
    return both;
}

static vh_status parse_term(const char *text, labels *term)
{
    while (*text) {
        bool ellipsis = g_str_has_prefix(text, "...") && !has(term, ELLIPSIS);
        VH_CHECK(ellipsis || g_ascii_isalnum(*text), "'%s' is no list of labels", text);
        VH_CHECK(term->count < VH_MAX_RANK, "a term has over %d labels", VH_MAX_RANK);
        term->at[term->count++] = ellipsis ? ELLIPSIS : *text;
        text += ellipsis ? 3 : 1;
    }
    return VH_OK;
}

static vh_status create(const vh_node *node, void **state)
{
    equation *e = *state = g_new0(equation, 1);
    vh_string given;
    VH_TRY(vh_attr_string(node, "equation", &given));
    g_autofree char *text = g_strndup(given.size ? given.data : "", given.size);
    char *arrow = strstr(text, "->");
    VH_CHECK(arrow, "the equation '%s' has no '->'", text);
    *arrow = '\0';
    char *comma = strchr(text, ',');
    e->operands = comma ? 2 : 1;
    if (comma) {
        *comma = '\0';
        VH_TRY(parse_term(comma + 1, &e->terms[1]));
    }
    VH_TRY(parse_term(text, &e->terms[0]));
    return parse_term(arrow + 2, &e->terms[2]);
}

/* An array with a label on each dimension. */
typedef struct {
    const vh_tensor *tensor;
    labels labels;
    int64_t sizes[LABELS], steps[LABELS]; /* A repeated label steps along the diagonal. */
} labelled;

/* Spells out "..." as the last `width` of its labels, so that operands line up from the right. */
static labels expand(const labels *term, int width)
{
    labels out = {0};
    for (int i = 0; i < term->count; i++) {
        if (term->at[i] != ELLIPSIS)
            out.at[out.count++] = term->at[i];
        for (int left = width; term->at[i] == ELLIPSIS && left > 0; left--)
            out.at[out.count++] = LABELS - left;
    }
    return out;
}

static void label(const vh_tensor *tensor, const labels *list, labelled *out)
{
    *out = (labelled){tensor, *list};
    vh_strides strides = vh_strides_of(tensor, vh_tensor_shape(tensor));
    for (int i = 0; i < list->count; i++) {
        out->sizes[list->at[i]] = vh_dim(tensor, i);
        out->steps[list->at[i]] += strides.steps[i];
    }
}

/* Labels that `array` lacks are left out. */
static void view(const labelled *array, const labels *order, vh_shape *shape, vh_strides *strides)
{
    shape->rank = 0;
    strides->data = vh_tensor_data(array->tensor);
    for (int i = 0; i < order->count; i++) {
        if (!has(&array->labels, order->at[i]))
            continue;
        strides->steps[shape->rank] = array->steps[order->at[i]];
        shape->dims[shape->rank++] = array->sizes[order->at[i]];
    }
}

static bool lies_as(const labelled *array, const labels *order)
{
    int next = 0;
    for (int i = 0; i < order->count && next < array->labels.count; i++) {
        if (has(&array->labels, order->at[i]) && array->labels.at[next++] != order->at[i])
            return false;
    }
    return next == array->labels.count;
}

/* The array's elements in `order`, summed over its other labels. */
static vh_status arrange(vh_math *m, const labelled *array, const labels *order,
                         const vh_tensor **out)
{
    labels all = joined(order, &array->labels);
    vh_shape kept, shape;
    vh_strides from;
    view(array, order, &kept, &from);
    view(array, &all, &shape, &from);
    const vh_tensor *ordered = array->tensor;
    if (!lies_as(array, &all)) {
        VH_TRY(vh_math_temporary(m, m->type, &shape, &ordered));
        vh_strides to = vh_strides_of(ordered, &shape);
        vh_copy_strided(&to, &from, &shape, m->size);
    }
    *out = ordered;
    if (kept.rank == shape.rank)
        return VH_OK;
    VH_TRY(vh_math_temporary(m, m->type, &kept, out));
    return vh_reduce(m, VH_SUM, ordered, UINT64_MAX << kept.rank, vh_tensor_data(*out));
}

typedef struct {
    labelled in[2];
    labels output;
    int64_t sizes[LABELS]; /* -1 for a label that no operand has. */
} problem;

static vh_shape shape_of(const labels *list, const int64_t *sizes)
{
    vh_shape shape = {list->count};
    for (int i = 0; i < list->count; i++)
        shape.dims[i] = sizes[list->at[i]];
    return shape;
}

static vh_status bind_operand(problem *p, const vh_tensor *x, const labels *term, labelled *in,
                              int *widest)
{
    int width = vh_rank(x) - term->count + has(term, ELLIPSIS);
    VH_CHECK(has(term, ELLIPSIS) ? width >= 0 : width == 0,
             "an operand of shape %s does not fit its labels", VH_SHAPE_TEXT(x));
    *widest = MAX(*widest, width);
    labels list = expand(term, width);
    label(x, &list, in);
    for (int i = 0; i < list.count; i++) {
        int64_t size = vh_dim(x, i), *known = &p->sizes[list.at[i]];
        bool broadcasts = list.at[i] >= ELLIPSIS && (size == 1 || *known == 1);
        VH_CHECK(*known < 0 || *known == size || broadcasts,
                 "dimension %d of %s does not match the size %" PRId64 " of its label", i,
                 VH_SHAPE_TEXT(x), *known);
        if (*known < 0 || size != 1)
            *known = size;
    }
    return VH_OK;
}

static vh_status bind_labels(const vh_math *m, problem *p)
{
    const equation *e = m->state;
    VH_CHECK(vh_call_input_count(m->call) == e->operands, "the equation has %d operands, not %d",
             e->operands, vh_call_input_count(m->call));
    memset(p->sizes, -1, sizeof p->sizes);
    int widest = 0;
    for (int i = 0; i < e->operands; i++)
        VH_TRY(bind_operand(p, vh_math_input(m, i), &e->terms[i], &p->in[i], &widest));
    VH_CHECK(widest == 0 || has(&e->terms[2], ELLIPSIS), "the output lacks the operands' '...'");
    p->output = expand(&e->terms[2], widest);
    VH_CHECK(p->output.count <= VH_MAX_RANK, "the output's rank is past %d", VH_MAX_RANK);
    for (int i = 0; i < p->output.count; i++)
        VH_CHECK(p->sizes[p->output.at[i]] >= 0, "no operand has the label '%c'", p->output.at[i]);
    return VH_OK;
}

/* Arranges a factor as [batch, first, second], unless it lies as the transpose of that. */
static vh_status arrange_factor(vh_math *m, const labelled *in, const labels *batch,
                                const labels *first, const labels *second, bool *transposed,
                                vh_shape *own_batch, const void **out)
{
    labels order = joined(batch, second);
    order = joined(&order, first);
    *transposed = lies_as(in, &order);
    if (!*transposed) {
        order = joined(batch, first);
        order = joined(&order, second);
    }
    own_batch->rank = batch->count;
    for (int i = 0; i < batch->count; i++)
        own_batch->dims[i] = has(&in->labels, batch->at[i]) ? in->sizes[batch->at[i]] : 1;
    const vh_tensor *factor;
    VH_TRY(arrange(m, in, &order, &factor));
    *out = vh_tensor_data(factor);
    return VH_OK;
}

static int64_t volume(const labels *list, const int64_t *sizes)
{
    vh_shape shape = shape_of(list, sizes);
    return vh_shape_count(&shape);
}

static vh_status multiply(vh_math *m, const problem *p, labels *order, const vh_tensor **out)
{
    labels batch = {0}, contracted = {0}, own[2] = {0};
    for (int side = 0; side < 2; side++) {
        for (int i = 0; i < p->in[side].labels.count; i++) {
            int name = p->in[side].labels.at[i];
            bool shared = has(&p->in[!side].labels, name), kept = has(&p->output, name);
            if (shared || kept)
                add(!shared ? &own[side] : kept ? &batch : &contracted, name);
        }
    }
    *order = joined(&batch, &own[0]);
    *order = joined(order, &own[1]);
    vh_shape shape = shape_of(order, p->sizes), batches[3] = {shape_of(&batch, p->sizes)};
    VH_TRY(vh_math_temporary(m, m->type, &shape, out));
    vh_gemm g = {m->type,
                 volume(&own[0], p->sizes),
                 volume(&own[1], p->sizes),
                 volume(&contracted, p->sizes),
                 .c = vh_tensor_data(*out),
                 &batches[0],
                 &batches[1],
                 &batches[2]};
    VH_TRY(arrange_factor(m, &p->in[0], &batch, &own[0], &contracted, &g.transpose_a, &batches[1],
                          &g.a));
    VH_TRY(arrange_factor(m, &p->in[1], &batch, &contracted, &own[1], &g.transpose_b, &batches[2],
                          &g.b));
    return vh_gemm_run(&g);
}

/* A label that the output repeats goes on its diagonal. */
static vh_status write_output(vh_math *m, const problem *p, const vh_tensor *result,
                              const labels *order)
{
    labelled from, to;
    label(result, order, &from);
    if (order->count == p->output.count && lies_as(&from, &p->output))
        return vh_math_set_output(m, 0, result);
    vh_shape shape = shape_of(&p->output, p->sizes);
    const vh_tensor *out;
    VH_TRY(vh_math_temporary(m, m->type, &shape, &out));
    if (order->count < p->output.count)
        memset(vh_tensor_data(out), 0, vh_tensor_bytes(out));
    label(out, &p->output, &to);
    labels distinct = joined(&(labels){0}, &p->output);
    vh_strides source, target;
    view(&from, &distinct, &shape, &source);
    view(&to, &distinct, &shape, &target);
    vh_copy_strided(&target, &source, &shape, m->size);
    return vh_math_set_output(m, 0, out);
}

static vh_status einsum(vh_math *m)
{
    problem p = {0};
    VH_TRY(bind_labels(m, &p));
    labels order = joined(&(labels){0}, &p.output);
    const vh_tensor *result;
    if (vh_call_input_count(m->call) == 1)
        VH_TRY(arrange(m, &p.in[0], &order, &result));
    else
        VH_TRY(multiply(m, &p, &order, &result));
    return write_output(m, &p, result, &order);
}

static const vh_op ops[] = {
    {"Einsum", "inputs:N*T -> output:T", "equation:string, N:int, T:type",
     VH_MATH(einsum, VH_KINDS_NUMBER), VH_STATE(create)},
};
VH_OPS("Matrix products", ops);
