#include "worker/kernels/math/walk.h"

#include "worker/kernels/array/move.h"

/* Adds an innermost dimension, merged with the one before it where that is the same walk. */
static void add_dimension(vh_walk *walk, int64_t dim, int64_t stride)
{
    if (dim == 1)
        return;
    int last = walk->rank - 1;
    if (walk->dims[last] != 1 && walk->strides[last] != dim * stride) {
        last = walk->rank++;
        walk->dims[last] = 1;
    }
    walk->dims[last] *= dim;
    walk->strides[last] = stride;
}

void vh_walk_broadcast(vh_walk *walk, const vh_shape *from, const vh_shape *to)
{
    walk->rank = 1;
    walk->dims[0] = walk->strides[0] = 1;
    for (int axis = 0; axis < to->rank; axis++) {
        int own = axis - (to->rank - from->rank);
        bool repeats = vh_broadcast_dim(from, to->rank, axis) == 1;
        add_dimension(walk, to->dims[axis],
                      repeats ? 0 : vh_dims_product(from, own + 1, from->rank));
    }
}

static int64_t locate(const vh_walk *walk, int64_t index, int64_t *place)
{
    int64_t offset = 0;
    for (int axis = walk->rank - 1; axis >= 0; axis--) {
        place[axis] = index % walk->dims[axis];
        index /= walk->dims[axis];
        offset += place[axis] * walk->strides[axis];
    }
    return offset;
}

int64_t vh_walk_offset(const vh_walk *walk, int64_t index)
{
    int64_t place[VH_MAX_RANK];
    return locate(walk, index, place);
}

static void copy_run(char *out, const char *in, int64_t count, int64_t stride, size_t size)
{
    if (stride == 0)
        vh_fill(out, in, size, count);
    else
        memcpy(out, in, count * size);
}

void vh_walk_read(const vh_walk *walk, const void *data, size_t size, int64_t first, int64_t count,
                  void *out)
{
    g_assert(walk->rank > 0);
    int64_t place[VH_MAX_RANK], offset = locate(walk, first, place);
    int last = walk->rank - 1;
    for (char *next = out; count > 0;) {
        int64_t run = MIN(count, walk->dims[last] - place[last]);
        copy_run(next, (const char *)data + offset * size, run, walk->strides[last], size);
        next += run * size;
        count -= run;
        offset -= place[last] * walk->strides[last];
        place[last] = 0;
        for (int axis = last - 1; axis >= 0; axis--) {
            offset += walk->strides[axis];
            if (++place[axis] < walk->dims[axis])
                break;
            offset -= place[axis] * walk->strides[axis];
            place[axis] = 0;
        }
    }
}

void vh_broadcast_copy(const vh_tensor *tensor, const vh_shape *shape, void *out)
{
    if (vh_shape_count(shape) == 0)
        return;
    vh_walk walk;
    vh_walk_broadcast(&walk, vh_tensor_shape(tensor), shape);
    vh_walk_read(&walk, vh_tensor_data(tensor), vh_element_size(tensor), 0, vh_shape_count(shape),
                 out);
}

vh_status vh_broadcast_shapes(const vh_shape *a, const vh_shape *b, vh_shape *out)
{
    int rank = MAX(a->rank, b->rank);
    int64_t dims[VH_MAX_RANK];
    for (int axis = 0; axis < rank; axis++) {
        int64_t x = vh_broadcast_dim(a, rank, axis), y = vh_broadcast_dim(b, rank, axis);
        VH_CHECK(x == y || x == 1 || y == 1, "the shapes %s and %s do not broadcast",
                 vh_shape_format(a).text, vh_shape_format(b).text);
        dims[axis] = x == 1 ? y : x;
    }
    return vh_shape_set(out, rank, dims);
}
