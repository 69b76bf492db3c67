#include "worker/kernels/array/move.h"
#include "common/prefetch.h"

enum {
    /* A square of this side, of small elements, stays in the first cache as it is transposed. */
    TILE = 32,
    /* How many rows ahead a gather asks for memory. */
    LOOKAHEAD = 8,
};

void vh_fill(void *to, const void *value, size_t size, size_t count)
{
    if (!value) {
        memset(to, 0, size * count);
        return;
    }
    char *restrict next = to;
    const char *restrict pattern = value;
    VH_BY_SIZE(size, for (size_t i = 0; i < count; i++) memcpy(next + i * SIZE, pattern, SIZE))
}

vh_status vh_filled_output(vh_call *call, int index, const vh_shape *shape, const void *value,
                           vh_tensor **out)
{
    VH_TRY(vh_call_new_output(call, index, shape, out));
    vh_fill(vh_tensor_data(*out), value, vh_element_size(*out), vh_tensor_count(*out));
    return VH_OK;
}

vh_status vh_copied_output(vh_call *call, vh_tensor **out)
{
    const vh_tensor *input = vh_call_input(call, 0);
    if (vh_dtype_is(vh_tensor_dtype(input), VH_KINDS_NUMBER | VH_KIND_BOOL) &&
        vh_call_owns_first_input(call)) {
        vh_call_set_output(call, 0, *out = (vh_tensor *)input);
        return VH_OK;
    }
    VH_TRY(vh_call_new_output(call, 0, vh_tensor_shape(input), out));
    memcpy(vh_tensor_data(*out), vh_tensor_data(input), vh_tensor_bytes(input));
    return VH_OK;
}

void vh_copy_blocks(void *to, int64_t to_step, const void *from, int64_t from_step, size_t size,
                    int64_t count)
{
    if (size == 0)
        return;
    VH_BY_SIZE(size, for (int64_t i = 0; i < count; i++)
                         memcpy((char *)to + i * to_step, (const char *)from + i * from_step, SIZE))
}

vh_strides vh_strides_of(const vh_tensor *tensor, const vh_shape *shape)
{
    vh_strides layout = {vh_tensor_data(tensor)};
    int64_t step = (int64_t)vh_element_size(tensor);
    for (int i = shape->rank - 1; i >= 0; i--) {
        layout.steps[i] = step;
        step *= shape->dims[i];
    }
    return layout;
}

void vh_strides_flip(vh_strides *layout, int axis, int64_t count)
{
    layout->data += MAX(count - 1, 0) * layout->steps[axis];
    layout->steps[axis] = -layout->steps[axis];
}

vh_status vh_walk_add(vh_shape *walk, vh_strides *layout, int64_t count, int64_t step)
{
    if (count == 1)
        return VH_OK;
    VH_TRY(vh_shape_append(walk, VH_SHAPE(count), 0, 1));
    layout->steps[walk->rank - 1] = step;
    return vh_shape_set(walk, walk->rank, walk->dims);
}

typedef struct copy_axis {
    int64_t count, to_step, from_step;
} copy_axis;

/* A copy with as few axes as possible, innermost first, around blocks that are contiguous. */
typedef struct copy_plan {
    size_t block;
    int rank;
    copy_axis axes[VH_MAX_RANK];
} copy_plan;

static void simplify(const vh_strides *to, const vh_strides *from, const vh_shape *shape,
                     copy_plan *plan)
{
    for (int i = shape->rank - 1; i >= 0; i--) {
        copy_axis axis = {shape->dims[i], to->steps[i], from->steps[i]};
        copy_axis *inner = plan->rank ? &plan->axes[plan->rank - 1] : NULL;
        if (axis.count == 1)
            continue;
        if (!inner && axis.to_step == (int64_t)plan->block && axis.from_step == axis.to_step)
            plan->block *= axis.count;
        else if (inner && axis.to_step == inner->to_step * inner->count &&
                 axis.from_step == inner->from_step * inner->count)
            inner->count *= axis.count;
        else
            plan->axes[plan->rank++] = axis;
    }
}

/* Moves the axis along which the source is contiguous next to the innermost, if there is one. */
static bool pair_for_transpose(copy_plan *plan)
{
    for (int i = 1; i < plan->rank; i++) {
        copy_axis axis = plan->axes[i];
        if (axis.from_step == (int64_t)plan->block && plan->axes[0].from_step != 0) {
            plan->axes[i] = plan->axes[1];
            plan->axes[1] = axis;
            return true;
        }
    }
    return false;
}

static void copy_plane(char *to, const char *from, const copy_plan *plan, int64_t tile)
{
    copy_axis x = plan->axes[0], y = plan->axes[1];
    for (int64_t top = 0; top < y.count; top += tile) {
        for (int64_t left = 0; left < x.count; left += tile) {
            for (int64_t row = top; row < MIN(top + tile, y.count); row++)
                vh_copy_blocks(to + row * y.to_step + left * x.to_step, x.to_step,
                               from + row * y.from_step + left * x.from_step, x.from_step,
                               plan->block, MIN(tile, x.count - left));
        }
    }
}

static void copy_axes(char *to, const char *from, const copy_plan *plan, int rank, int64_t tile)
{
    if (rank == 2) {
        copy_plane(to, from, plan, tile);
        return;
    }
    copy_axis axis = plan->axes[rank - 1];
    for (int64_t i = 0; i < axis.count; i++)
        copy_axes(to + i * axis.to_step, from + i * axis.from_step, plan, rank - 1, tile);
}

void vh_copy_strided(const vh_strides *to, const vh_strides *from, const vh_shape *shape,
                     size_t element_size)
{
    if (vh_shape_count(shape) == 0)
        return;
    copy_plan plan = {element_size};
    simplify(to, from, shape, &plan);
    int64_t tile = pair_for_transpose(&plan) ? TILE : INT64_MAX / 2;
    while (plan.rank < 2)
        plan.axes[plan.rank++] = (copy_axis){1};
    copy_axes(to->data, from->data, &plan, plan.rank, tile);
}

vh_status vh_strided_tensor(vh_dtype dtype, const vh_strides *from, const vh_shape *shape,
                            vh_tensor **out)
{
    VH_TRY(vh_tensor_new(dtype, shape, out));
    vh_strides to = vh_strides_of(*out, shape);
    vh_copy_strided(&to, from, shape, vh_dtype_size(dtype));
    return VH_OK;
}

vh_status vh_strided_output(vh_call *call, const vh_tensor *source, const vh_strides *from,
                            const vh_shape *walk, const vh_shape *shape)
{
    size_t size = vh_element_size(source);
    vh_strides to = vh_strides_of(source, walk);
    copy_plan plan = {size};
    simplify(&to, from, walk, &plan);
    if (plan.rank == 0 && vh_shape_count(walk) > 0)
        return vh_call_view_output(call, 0, source, (from->data - to.data) / (int64_t)size, shape);
    vh_tensor *output;
    VH_TRY(vh_call_new_output(call, 0, shape, &output));
    to.data = vh_tensor_data(output);
    vh_copy_strided(&to, from, walk, size);
    return VH_OK;
}

vh_status vh_gathered_output(vh_call *call, int index, const vh_shape *shape,
                             const vh_tensor *source, int axes, vh_indices indices)
{
    vh_tensor *output;
    VH_TRY(vh_call_new_output(call, index, shape, &output));
    vh_gather_rows(vh_tensor_data(output), vh_tensor_data(source), indices,
                   vh_row_bytes(source, axes));
    return VH_OK;
}

void vh_gather_rows(void *to, const void *from, vh_indices indices, size_t size)
{
    const char *rows = from;
    VH_BY_SIZE(
        size, for (int64_t i = 0; i < indices.count; i++) {
            if (SIZE > 16 && i + LOOKAHEAD < indices.count)
                vh_prefetch(rows + vh_index_at(indices, i + LOOKAHEAD) * SIZE);
            memcpy((char *)to + i * SIZE, rows + vh_index_at(indices, i) * SIZE, SIZE);
        })
}

void vh_scatter_rows(void *to, const void *from, vh_indices indices, size_t size)
{
    VH_BY_SIZE(size, for (int64_t i = 0; i < indices.count; i++)
                         memcpy((char *)to + vh_index_at(indices, i) * SIZE,
                                (const char *)from + i * SIZE, SIZE))
}
