/* Picking rows and elements by index. */
#include "worker/kernels/array/gather.h"

#include "worker/kernels/array/move.h"
#include "worker/kernels/array/shape.h"

/* Each of `outer` blocks of a batch gives up the `picks` rows that the batch's indices name. */
typedef struct gather_job {
    char *to;
    const char *from;
    vh_indices indices;
    int64_t outer, rows, picks;
    size_t row_bytes;
} gather_job;

static void gather_range(void *context, int64_t first, int64_t end)
{
    const gather_job *job = context;
    vh_indices part = job->indices;
    for (; first < end; first += part.count) {
        int64_t block = first / job->picks, pick = first % job->picks;
        int64_t start = block / job->outer * job->picks + pick;
        part.data = (const char *)job->indices.data + start * (part.wide ? 8 : 4);
        part.count = MIN(job->picks - pick, end - first);
        vh_gather_rows(job->to + first * job->row_bytes,
                       job->from + block * job->rows * job->row_bytes, part, job->row_bytes);
    }
}

static vh_status gather_along(vh_call *call, int axis, int batch_rank)
{
    const vh_tensor *params = vh_call_input(call, 0), *indices = vh_call_input(call, 1);
    const vh_shape *from = vh_tensor_shape(params);
    vh_shape picked = {0}, shape;
    gather_job job = {.from = vh_tensor_data(params), .rows = from->dims[axis]};
    vh_tensor *output;
    VH_TRY(vh_read_indices(indices, "indices", &job.indices));
    VH_TRY(vh_shape_append(&picked, vh_tensor_shape(indices), batch_rank, vh_rank(indices)));
    VH_TRY(vh_shape_splice(from, axis, axis + 1, &picked, &shape));
    VH_TRY(vh_call_new_output(call, 0, &shape, &output));
    if (vh_tensor_count(output) == 0)
        return VH_OK;
    VH_TRY(vh_check_indices(job.indices, "indices", job.rows));
    job.to = vh_tensor_data(output);
    job.outer = vh_dims_product(from, batch_rank, axis);
    job.picks = vh_shape_count(&picked);
    job.row_bytes = vh_row_bytes(params, axis + 1);
    vh_call_parallel(call, vh_dims_product(from, 0, axis) * job.picks,
                     1 + (double)job.row_bytes / 32, gather_range, &job);
    return VH_OK;
}

static vh_status gather(vh_call *call, void *)
{
    VH_TRY(vh_expect_min_rank(vh_call_input(call, 0), "params", 1));
    return gather_along(call, 0, 0);
}

VH_KEEP_INTS(keep_batch_dims, "batch_dims")

static vh_status gather_v2(vh_call *call, void *state)
{
    const vh_tensor *params = vh_call_input(call, 0), *indices = vh_call_input(call, 1);
    int axis;
    VH_TRY(vh_expect_rank(vh_call_input(call, 2), "axis", 0));
    VH_TRY(vh_read_axis(vh_call_input(call, 2), vh_rank(params), &axis));
    int64_t named = *(const int64_t *)state,
            batch_rank = named < 0 ? named + vh_rank(indices) : named;
    VH_CHECK(batch_rank >= 0 && batch_rank <= MIN(axis, vh_rank(indices)),
             "batch_dims %" PRId64 " does not fit axis %d and indices of the shape %s", named, axis,
             VH_SHAPE_TEXT(indices));
    for (int i = 0; i < batch_rank; i++)
        VH_CHECK(vh_dim(params, i) == vh_dim(indices, i),
                 "params %s and indices %s differ in batch axis %d", VH_SHAPE_TEXT(params),
                 VH_SHAPE_TEXT(indices), i);
    return gather_along(call, axis, (int)batch_rank);
}

vh_status vh_keep_index_policy(const vh_node *node, void **state)
{
    static const char *const policies[] = {"IGNORE", "", "DEFAULT", "ERROR", NULL};
    static char ignore;
    int policy;
    VH_TRY(vh_attr_choice(node, "bad_indices_policy", policies, &policy));
    *state = policy == 0 ? &ignore : NULL;
    return VH_OK;
}

static vh_status refuse_coordinates(vh_indices indices, int64_t row, int depth,
                                    const vh_shape *shape)
{
    vh_shape place = {depth};
    for (int i = 0; i < depth; i++)
        place.dims[i] = vh_index_at(indices, row * depth + i);
    return vh_fail(VH_INVALID_ARGUMENT, "indices[%" PRId64 "] = %s is outside the shape %s", row,
                   vh_shape_format(&place).text, vh_shape_format(shape).text);
}

vh_status vh_flatten_indices(const vh_tensor *indices, int64_t count, int depth,
                             const vh_shape *shape, const void *policy, vh_tensor **out)
{
    vh_indices coordinates;
    VH_TRY(vh_read_indices(indices, "indices", &coordinates));
    VH_CHECK(depth <= shape->rank, "%d coordinates are too many for the shape %s", depth,
             vh_shape_format(shape).text);
    g_autoptr(vh_tensor) flat = NULL;
    VH_TRY(vh_tensor_new(VH_INT64, VH_SHAPE(count), &flat));
    int64_t *rows = vh_tensor_data(flat);
    for (int64_t i = 0; i < count; i++) {
        int64_t row = 0;
        bool inside = true;
        for (int axis = 0; axis < depth; axis++) {
            int64_t index = vh_index_at(coordinates, i * depth + axis);
            inside &= index >= 0 && index < shape->dims[axis];
            row = row * shape->dims[axis] + index;
        }
        if (!inside && !policy)
            return refuse_coordinates(coordinates, i, depth, shape);
        rows[i] = inside ? row : -1;
    }
    *out = g_steal_pointer(&flat);
    return VH_OK;
}

static vh_status gather_nd(vh_call *call, void *state)
{
    const vh_tensor *params = vh_call_input(call, 0), *indices = vh_call_input(call, 1);
    VH_TRY(vh_expect_min_rank(params, "params", 1));
    VH_TRY(vh_expect_min_rank(indices, "indices", 1));
    vh_shape batch = *vh_tensor_shape(indices), shape;
    VH_CHECK(batch.dims[--batch.rank] <= vh_rank(params),
             "indices %s have too many coordinates for params %s", VH_SHAPE_TEXT(indices),
             VH_SHAPE_TEXT(params));
    int depth = (int)batch.dims[batch.rank];
    int64_t count = vh_shape_count(&batch);
    VH_CHECK(count == 0 || vh_tensor_count(params) > 0, "params %s has nothing to gather",
             VH_SHAPE_TEXT(params));
    g_autoptr(vh_tensor) flat = NULL;
    VH_TRY(vh_shape_splice(vh_tensor_shape(params), 0, depth, &batch, &shape));
    VH_TRY(vh_flatten_indices(indices, count, depth, vh_tensor_shape(params), state, &flat));
    const int64_t *rows = vh_tensor_data(flat);
    if (!state)
        return vh_gathered_output(call, 0, &shape, params, depth, (vh_indices){rows, count, true});

    vh_tensor *output;
    VH_TRY(vh_call_zero_output(call, 0, &shape, &output));
    int64_t width = vh_dims_product(vh_tensor_shape(params), depth, vh_rank(params));
    for (int64_t i = 0; i < count; i++) {
        if (rows[i] >= 0)
            memcpy(vh_element_at(output, i * width), vh_element_at(params, rows[i] * width),
                   vh_row_bytes(params, depth));
    }
    return VH_OK;
}

static const vh_op ops[] = {
    {"Gather", "params:Tparams, indices:Tindices -> output:Tparams",
     "validate_indices:bool=true, Tparams:type, Tindices:type", gather},
    {"GatherV2", "params:Tparams, indices:Tindices, axis:Taxis -> output:Tparams",
     "batch_dims:int=0, Tparams:type, Tindices:type, Taxis:type", gather_v2, keep_batch_dims,
     g_free},
    {"GatherNd", "params:Tparams, indices:Tindices -> output:Tparams",
     "Tparams:type, Tindices:type, bad_indices_policy:string=\"\"", gather_nd,
     vh_keep_index_policy},
};
VH_OPS("Gathering and scattering", ops);
