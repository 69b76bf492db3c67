#include "common/box.h"

#include <glib.h>
#include <inttypes.h>

vh_box vh_box_whole(const vh_shape *shape)
{
    return (vh_box){.size = *shape};
}

vh_status vh_box_check(const vh_box *box, const vh_shape *shape)
{
    if (box->size.rank != shape->rank)
        return vh_fail(VH_INVALID_ARGUMENT, "a slice of rank %d does not fit the shape %s",
                       box->size.rank, vh_shape_format(shape).text);
    for (int i = 0; i < shape->rank; i++) {
        int64_t start = box->start[i], size = box->size.dims[i];
        if (start < 0 || size < 0 || size > shape->dims[i] - start)
            return vh_fail(VH_INVALID_ARGUMENT,
                           "%" PRId64 " elements from %" PRId64
                           " on axis %d do not fit the shape %s",
                           size, start, i, vh_shape_format(shape).text);
    }
    return VH_OK;
}

bool vh_box_intersect(const vh_box *a, const vh_box *b, vh_box *out)
{
    out->size.rank = a->size.rank;
    for (int i = 0; i < a->size.rank; i++) {
        int64_t end = MIN(a->start[i] + a->size.dims[i], b->start[i] + b->size.dims[i]);
        out->start[i] = MAX(a->start[i], b->start[i]);
        out->size.dims[i] = MAX(end - out->start[i], 0);
    }
    return vh_shape_count(&out->size) > 0;
}

vh_status vh_boxes_check_cover(const vh_box *boxes, size_t count, const vh_shape *shape)
{
    int64_t covered = 0;
    vh_box shared;
    for (size_t i = 0; i < count; i++) {
        VH_TRY(vh_box_check(&boxes[i], shape));
        for (size_t j = 0; j < i; j++) {
            if (vh_box_intersect(&boxes[i], &boxes[j], &shared))
                return vh_fail(VH_INVALID_ARGUMENT, "slices %zu and %zu overlap", j, i);
        }
        covered += vh_shape_count(&boxes[i].size);
    }
    if (covered != vh_shape_count(shape))
        return vh_fail(VH_INVALID_ARGUMENT, "the slices do not cover it");
    return VH_OK;
}

vh_box vh_box_within(const vh_box *box, const vh_box *origin)
{
    vh_box moved = *box;
    for (int i = 0; i < box->size.rank; i++)
        moved.start[i] -= origin->start[i];
    return moved;
}

void vh_runs_start(vh_runs *runs, const vh_shape *shape, const vh_box *box, size_t element_size,
                   size_t first, size_t size)
{
    runs->left = size;
    if (size == 0)
        return;
    runs->offset = 0;
    runs->run_bytes = element_size;
    runs->outer_rank = 0;
    size_t stride = element_size;
    for (int i = shape->rank - 1; i >= 0; i--) {
        if (runs->run_bytes == stride && runs->outer_rank == 0) {
            runs->run_bytes *= box->size.dims[i];
        } else {
            runs->size[runs->outer_rank] = box->size.dims[i];
            runs->stride[runs->outer_rank++] = stride;
        }
        runs->offset += box->start[i] * stride;
        stride *= shape->dims[i];
    }
    runs->skip = first % runs->run_bytes;
    size_t run = first / runs->run_bytes;
    for (int i = 0; i < runs->outer_rank; i++) {
        runs->index[i] = (int64_t)(run % runs->size[i]);
        runs->offset += runs->index[i] * runs->stride[i];
        run /= runs->size[i];
    }
}

bool vh_runs_next(vh_runs *runs, size_t *offset, size_t *size)
{
    if (runs->left == 0)
        return false;
    *offset = runs->offset + runs->skip;
    *size = MIN(runs->run_bytes - runs->skip, runs->left);
    runs->left -= *size;
    runs->skip = 0;
    for (int i = 0; i < runs->outer_rank; i++) {
        runs->offset += runs->stride[i];
        if (++runs->index[i] < runs->size[i])
            break;
        runs->offset -= runs->size[i] * runs->stride[i];
        runs->index[i] = 0;
    }
    return true;
}
