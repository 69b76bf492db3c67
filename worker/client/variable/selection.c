#include "worker/client/variable/selection.h"

#include <inttypes.h>

#include "common/box.h"

vh_selection vh_select_box(vh_arena *arena, vh_dtype dtype, const vh_shape *shape,
                           const vh_box *box)
{
    size_t element_size = vh_dtype_size(dtype), row_bytes = vh_shape_count(shape) * element_size;
    vh_selection selection = {element_size, row_bytes, 1, row_bytes};
    if (box && !vh_shape_equal(&box->size, shape)) {
        selection.row_shape = vh_arena_copy(arena, shape, sizeof *shape);
        selection.box = vh_arena_copy(arena, box, sizeof *box);
        selection.bytes = vh_shape_count(&box->size) * element_size;
    }
    return selection;
}

static vh_status shape_of_rows(const vh_variable *variable, const vh_tensor *ids, vh_shape *out)
{
    const vh_shape *leading = vh_tensor_shape(ids);
    int64_t dims[2 * VH_MAX_RANK];
    memcpy(dims, leading->dims, leading->rank * sizeof *dims);
    memcpy(dims + leading->rank, variable->shape.dims + 1,
           (variable->shape.rank - 1) * sizeof *dims);
    return vh_shape_set(out, leading->rank + variable->shape.rank - 1, dims);
}

vh_status vh_rows_check(vh_arena *arena, const vh_variable *variable, const vh_tensor *ids,
                        vh_rows *out)
{
    vh_dtype dtype = vh_tensor_dtype(ids);
    if (dtype != VH_INT32 && dtype != VH_INT64)
        return vh_fail(VH_INVALID_ARGUMENT, "row ids are int32 or int64, not %s",
                       vh_dtype_name(dtype));
    if (variable->shape.rank == 0)
        return vh_fail(VH_INVALID_ARGUMENT, "variable '%s' is a scalar, and has no rows",
                       variable->name);
    if (vh_tensor_count(ids) > VH_MAX_IDS)
        return vh_fail(VH_LIMIT, "one call takes at most 2^28 row ids");
    VH_TRY(shape_of_rows(variable, ids, &out->shape));
    out->count = vh_tensor_count(ids);
    out->ids = vh_tensor_data(ids);
    if (dtype == VH_INT32) {
        int64_t *wide = vh_arena_alloc(arena, out->count * sizeof *wide);
        for (size_t i = 0; i < out->count; i++)
            wide[i] = ((const int32_t *)vh_tensor_data(ids))[i];
        out->ids = wide;
    }
    for (size_t i = 0; i < out->count; i++) {
        if ((uint64_t)out->ids[i] >= (uint64_t)variable->shape.dims[0])
            return vh_fail(VH_INVALID_ARGUMENT,
                           "variable '%s' has %" PRId64 " rows, and no row %" PRId64,
                           variable->name, variable->shape.dims[0], out->ids[i]);
    }
    return VH_OK;
}

static void drop_first_axis(int64_t *dims, int rank)
{
    memmove(dims, dims + 1, (rank - 1) * sizeof *dims);
}

static void keep_rows_within(vh_arena *arena, vh_selection *selection, int64_t first, int64_t count)
{
    size_t kept = 0;
    for (size_t i = 0; i < selection->count; i++)
        kept += (uint64_t)(selection->ids[i] - first) < (uint64_t)count;
    /* One to spare, so that the loop can write each id and then decide, without a branch. */
    int64_t *ids = vh_arena_alloc(arena, (kept + 1) * sizeof *ids);
    uint32_t *places = vh_arena_alloc(arena, (kept + 1) * sizeof *places);
    for (size_t i = 0, next = 0; i < selection->count; i++) {
        ids[next] = selection->ids[i] - first;
        places[next] = (uint32_t)i;
        next += (uint64_t)ids[next] < (uint64_t)count;
    }
    selection->places = kept < selection->count ? places : NULL;
    selection->ids = ids;
    selection->count = kept;
}

vh_selection vh_select_rows(vh_arena *arena, const vh_variable *variable, int slice,
                            const vh_rows *rows)
{
    vh_box box = vh_variable_slice_box(variable, slice);
    vh_shape row_shape = variable->shape;
    int64_t first = box.start[0], count = box.size.dims[0];
    drop_first_axis(box.start, box.size.rank);
    drop_first_axis(box.size.dims, box.size.rank--);
    drop_first_axis(row_shape.dims, row_shape.rank--);

    vh_selection selection = vh_select_box(arena, variable->dtype, &row_shape, &box);
    selection.ids = rows->ids;
    selection.count = rows->count;
    if (count < variable->shape.dims[0])
        keep_rows_within(arena, &selection, first, count);
    selection.bytes *= selection.count;
    return selection;
}

static void move_bytes(char *packed, char *array, size_t size, bool to_array)
{
    memcpy(to_array ? array : packed, to_array ? packed : array, size);
}

static void copy(const vh_selection *s, size_t offset, size_t size, char *packed, char *array,
                 bool to_array)
{
    if (size == 0)
        return;
    if (!s->box && !s->places) {
        move_bytes(packed, array + offset, size, to_array);
        return;
    }
    size_t selected = s->bytes / s->count, within = offset % selected;
    for (size_t row = offset / selected; size > 0; row++, within = 0) {
        char *row_start = array + (s->places ? s->places[row] : row) * s->row_bytes;
        size_t length = MIN(size, selected - within);
        size -= length;
        if (!s->box) {
            move_bytes(packed, row_start + within, length, to_array);
            packed += length;
            continue;
        }
        vh_runs runs;
        vh_runs_start(&runs, s->row_shape, s->box, s->element_size, within, length);
        for (size_t at, run; vh_runs_next(&runs, &at, &run); packed += run)
            move_bytes(packed, row_start + at, run, to_array);
    }
}

void vh_selection_unpack(const vh_selection *selection, size_t offset, size_t size,
                         const char *packed, char *array)
{
    copy(selection, offset, size, (char *)packed, array, true);
}

void vh_selection_pack(const vh_selection *selection, size_t offset, size_t size, char *packed,
                       const char *array)
{
    copy(selection, offset, size, packed, (char *)array, false);
}

bool vh_selection_is_contiguous(const vh_selection *selection, size_t *start)
{
    *start = 0;
    if (selection->places || !selection->box)
        return !selection->places;
    vh_runs runs;
    size_t run = 0;
    vh_runs_start(&runs, selection->row_shape, selection->box, selection->element_size, 0,
                  selection->bytes);
    return selection->count == 1 && vh_runs_next(&runs, start, &run) && run == selection->bytes;
}
