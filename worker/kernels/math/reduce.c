/*
 * Each pass shortens one axis by a fixed factor, until one element is left. So sums are nearly
 * pairwise, which keeps their error small, and every piece of a pass is independent.
 */
#include "worker/kernels/math/reduce.h"

#include "worker/kernels/array/move.h"
#include "worker/kernels/math/convert.h"
#include "worker/kernels/math/map.h"

#define PIECE 2048   /* Elements that are folded in halves at once. */
#define NARROW 64    /* Rows up to this width are folded; wider ones are accumulated. */
#define WIDE_ROWS 64 /* How many at once. */

vh_loop *vh_reduction_loop(vh_reduction reduction, vh_dtype type)
{
    static const vh_loops *const loops[] = {&vh_add_loops, &vh_multiply_loops, &vh_maximum_loops,
                                            &vh_minimum_loops};
    return vh_loop_for(loops[reduction], type);
}

vh_element vh_reduction_identity(vh_reduction reduction, vh_dtype dtype, bool finite)
{
    if (reduction == VH_SUM || reduction == VH_PRODUCT)
        return vh_element_of(vh_working_type(dtype), reduction == VH_PRODUCT);
    return vh_element_extreme(dtype, reduction == VH_MINIMUM, finite);
}

/* Combines the first half of the rows with the second until one is left. */
static void fold(vh_loop *combine, size_t size, const char *in, int64_t rows, int64_t width,
                 void *out)
{
    alignas(64) vh_element folded[PIECE / 2];
    size_t row_size = width * size;
    for (; rows > 1; rows /= 2, in = (const char *)folded) {
        combine(rows / 2 * width, in, in + rows / 2 * row_size, in, folded);
        if (rows % 2)
            combine(width, folded, in + (rows - 1) * row_size, folded, folded);
    }
    memcpy(out, in, row_size);
}

/* Makes [outer, parts, inner] from [outer, middle, inner]. */
typedef struct {
    vh_loop *combine;
    size_t size;
    vh_around shape;
    int64_t rows, parts, strips;
    const char *in;
    char *out;
} pass;

static void run_pieces(void *context, int64_t first, int64_t end)
{
    const pass *p = context;
    int64_t inner = p->shape.inner;
    for (int64_t piece = first; piece < end; piece++) {
        int64_t column = piece % p->strips * PIECE, part = piece / p->strips;
        int64_t row = part % p->parts * p->rows, rows = MIN(p->rows, p->shape.middle - row);
        int64_t width = MIN(PIECE, inner - column), outer = part / p->parts;
        const char *in = p->in + ((outer * p->shape.middle + row) * inner + column) * p->size;
        char *out = p->out + (part * inner + column) * p->size;
        if (inner <= NARROW || rows == 1) {
            fold(p->combine, p->size, in, rows, width, out);
            continue;
        }
        for (int64_t r = 1; r < rows; r++)
            p->combine(width, r == 1 ? in : out, in + r * inner * p->size, in, out);
    }
}

/* Reduces the middle into `*out`, or into new scratch memory if that is NULL. */
static vh_status reduce_middle(vh_math *m, vh_loop *combine, vh_dtype type, vh_around shape,
                               const void *in, void **out)
{
    pass p = {combine, vh_dtype_size(type), shape, .in = in};
    p.rows = shape.inner <= NARROW ? PIECE / shape.inner : WIDE_ROWS;
    p.strips = vh_parts(shape.inner, PIECE);
    void *result = *out;
    do {
        p.parts = vh_parts(p.shape.middle, p.rows);
        *out = result;
        if (p.parts > 1 || !result)
            VH_TRY(vh_math_scratch(m, type, VH_SHAPE(shape.outer, p.parts, shape.inner), out));
        p.out = *out;
        double cost = 20 + 0.2 * (double)(MIN(p.rows, p.shape.middle) * MIN(shape.inner, PIECE));
        vh_pool_run(shape.outer * p.parts * p.strips, cost, run_pieces, &p);
        p.in = p.out;
        p.shape.middle = p.parts;
    } while (p.parts > 1);
    return VH_OK;
}

static int64_t count_along(const vh_shape *shape, uint64_t axes)
{
    int64_t count = 1;
    for (int axis = 0; axis < shape->rank; axis++)
        count *= axes >> axis & 1 ? shape->dims[axis] : 1;
    return count;
}

vh_status vh_reduce(vh_math *m, vh_reduction reduction, const vh_tensor *x, uint64_t axes,
                    void *out)
{
    const vh_shape *shape = vh_tensor_shape(x);
    vh_dtype type = vh_tensor_dtype(x);
    if (vh_tensor_count(x) == 0) {
        vh_element nothing = vh_reduction_identity(reduction, m->declared, false);
        vh_fill(out, &nothing, vh_dtype_size(type), count_along(shape, ~axes));
        return VH_OK;
    }
    const void *in = vh_tensor_data(x);
    int64_t left = count_along(shape, axes), outer = 1;
    if (left == 1)
        memcpy(out, in, vh_tensor_bytes(x));
    /* Neighbouring axes go together, and outer ones first: wide rows vectorise best. */
    for (int axis = 0; left > 1;) {
        int64_t middle = 1;
        for (; !(axes >> axis & 1); axis++)
            outer *= shape->dims[axis];
        for (; axis < shape->rank && (axes >> axis & 1 || shape->dims[axis] == 1); axis++)
            middle *= shape->dims[axis];
        if (middle == 1)
            continue;
        left /= middle;
        void *next = left == 1 ? out : NULL;
        vh_around around = {outer, middle, vh_dims_product(shape, axis, shape->rank)};
        VH_TRY(reduce_middle(m, vh_reduction_loop(reduction, type), type, around, in, &next));
        in = next;
    }
    return VH_OK;
}

VH_KEEP_INTS(keep_dims, "keep_dims")

static vh_status read_axes(const vh_math *m, uint64_t *axes, vh_shape *result)
{
    const vh_shape *shape = vh_math_shape(m, 0);
    vh_indices given;
    VH_TRY(vh_read_indices(vh_math_input(m, 1), "the axes", &given));
    *axes = 0;
    for (int64_t i = 0; i < given.count; i++) {
        int axis;
        VH_TRY(vh_wrap_axis(vh_index_at(given, i), shape->rank, &axis));
        VH_CHECK(!(*axes >> axis & 1), "axis %d is given twice", axis);
        *axes |= UINT64_C(1) << axis;
    }
    result->rank = 0;
    for (int axis = 0; axis < shape->rank; axis++) {
        bool reduced = *axes >> axis & 1;
        if (!reduced || *(const int64_t *)m->state)
            result->dims[result->rank++] = reduced ? 1 : shape->dims[axis];
    }
    return VH_OK;
}

static vh_status reduce(vh_math *m)
{
    uint64_t axes;
    vh_shape shape;
    VH_TRY(read_axes(m, &axes, &shape));
    if (count_along(vh_math_shape(m, 0), axes) == 1)
        return vh_call_view_output(m->call, 0, vh_call_input(m->call, 0), 0, &shape);
    void *out;
    VH_TRY(vh_math_output(m, 0, &shape, &out));
    return vh_reduce(m, *(const vh_reduction *)m->data, vh_math_input(m, 0), axes, out);
}

static vh_status mean(vh_math *m)
{
    uint64_t axes;
    vh_shape shape;
    VH_TRY(read_axes(m, &axes, &shape));
    vh_dtype type = m->type == VH_INT32 ? VH_INT64 : m->type; /* The sum must not wrap. */
    const vh_tensor *x, *out;
    VH_TRY(vh_math_cast(m, vh_math_input(m, 0), type, &x));
    VH_TRY(vh_math_temporary(m, type, &shape, &out));
    VH_TRY(vh_reduce(m, VH_SUM, x, axes, vh_tensor_data(out)));
    int64_t count = count_along(vh_tensor_shape(x), axes);
    if (count > 0 || vh_dtype_is(type, VH_KIND_FLOAT))
        vh_map_scalar(&vh_divide_loops, type, vh_tensor_data(out), vh_tensor_count(out),
                      (double)count);
    return vh_math_set_output(m, 0, out);
}

static vh_status half_sum_of_squares(vh_math *m)
{
    const vh_tensor *squares;
    void *out;
    VH_TRY(vh_math_temporary(m, m->type, vh_math_shape(m, 0), &squares));
    VH_TRY(vh_math_output(m, 0, VH_SCALAR, &out));
    vh_operand x = vh_operand_of(vh_math_input(m, 0));
    vh_map(vh_loop_for(&vh_multiply_loops, m->type), 0, (vh_operand[3]){x, x},
           vh_operand_of(squares));
    VH_TRY(vh_reduce(m, VH_SUM, squares, UINT64_MAX, out));
    vh_map_scalar(&vh_divide_loops, m->type, out, 1, 2);
    return VH_OK;
}

#define ATTRIBUTES "keep_dims:bool=false, Tidx:type=\"int32\""
#define TYPED "input:T, reduction_indices:Tidx -> output:T", ATTRIBUTES ", T:type"
#define BOOLEAN "input:bool, reduction_indices:Tidx -> output:bool", ATTRIBUTES
#define REDUCE(kinds, how) VH_MATH(reduce, kinds, &(const vh_reduction){how}), VH_STATE(keep_dims)

static const vh_op ops[] = {
    {"Sum", TYPED, REDUCE(VH_KINDS_NUMBER, VH_SUM)},
    {"Prod", TYPED, REDUCE(VH_KINDS_NUMBER, VH_PRODUCT)},
    {"Max", TYPED, REDUCE(VH_KINDS_REAL, VH_MAXIMUM)},
    {"Min", TYPED, REDUCE(VH_KINDS_REAL, VH_MINIMUM)},
    {"Any", BOOLEAN, REDUCE(VH_KIND_BOOL, VH_MAXIMUM)},
    {"All", BOOLEAN, REDUCE(VH_KIND_BOOL, VH_MINIMUM)},
    {"Mean", TYPED, VH_MATH(mean, VH_KINDS_NUMBER), VH_STATE(keep_dims)},
    {"L2Loss", "t:T -> output:T", "T:type", VH_MATH(half_sum_of_squares, VH_KIND_FLOAT)},
};
VH_OPS("Reductions", ops);
