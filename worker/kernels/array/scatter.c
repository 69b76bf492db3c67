/* Writing into a copy of a tensor, at indices. */
#include "worker/kernels/array/gather.h"
#include "worker/kernels/array/move.h"
#include "worker/kernels/array/shape.h"
#include "worker/kernels/math/convert.h"

/* Row i of `updates` meets row rows[i] of `target`, in order. Without a loop it replaces it. */
static void apply_rows(vh_loop *loop, vh_tensor *target, const vh_tensor *updates,
                       const vh_tensor *rows, int depth)
{
    const int64_t *places = vh_tensor_data(rows), count = vh_tensor_count(rows);
    int64_t width = vh_dims_product(vh_tensor_shape(target), depth, vh_rank(target));
    size_t size = vh_row_bytes(target, depth);
    char *to = vh_tensor_data(target);
    const char *from = vh_tensor_data(updates);
    for (int64_t i = 0; i < count; i++, from += size) {
        if (places[i] < 0)
            continue;
        char *row = to + places[i] * size;
        if (loop)
            loop(width, row, from, row, row);
        else
            memcpy(row, from, size);
    }
}

static vh_status combine_rows(const vh_loops *loops, vh_tensor *target, const vh_tensor *updates,
                              const vh_tensor *rows, int depth)
{
    vh_dtype dtype = vh_tensor_dtype(target), type = vh_working_type(dtype);
    /* The sum of truths is whether any is true. */
    vh_loop *loop =
        vh_loop_for(dtype == VH_BOOL && loops == &vh_add_loops ? &vh_maximum_loops : loops, type);
    VH_CHECK(loop, "cannot combine values of %s", vh_dtype_name(dtype));
    if (type == dtype) {
        apply_rows(loop, target, updates, rows, depth);
        return VH_OK;
    }
    g_autoptr(vh_tensor) wide_target = NULL;
    g_autoptr(vh_tensor) wide_updates = NULL;
    VH_TRY(vh_tensor_cast(target, type, &wide_target));
    VH_TRY(vh_tensor_cast(updates, type, &wide_updates));
    apply_rows(loop, wide_target, wide_updates, rows, depth);
    vh_convert(vh_tensor_count(target), type, vh_tensor_data(wide_target), dtype,
               vh_tensor_data(target));
    return VH_OK;
}

/* The row's `data` is the loops that combine, or NULL to replace. */
static vh_status scatter(vh_call *call, const void *policy, vh_tensor *target,
                         const vh_tensor *indices, const vh_tensor *updates)
{
    VH_TRY(vh_expect_min_rank(target, "the result", 1));
    VH_TRY(vh_expect_min_rank(indices, "indices", vh_tensor_count(indices) ? 2 : 1));
    int batch_rank = MAX(vh_rank(indices) - 1, 1);
    int64_t depth = vh_rank(indices) > 1 ? vh_dim(indices, batch_rank) : 1;
    VH_CHECK(depth >= 1 && depth <= vh_rank(target) &&
                 vh_shape_has_ends(vh_tensor_shape(updates), vh_tensor_shape(indices), batch_rank,
                                   vh_tensor_shape(target), (int)depth),
             "indices %s and updates %s do not fit the shape %s", VH_SHAPE_TEXT(indices),
             VH_SHAPE_TEXT(updates), VH_SHAPE_TEXT(target));
    VH_CHECK(vh_tensor_count(target) > 0 || vh_tensor_count(indices) == 0,
             "the shape %s has nothing to update", VH_SHAPE_TEXT(target));
    g_autoptr(vh_tensor) rows = NULL;
    VH_TRY(vh_flatten_indices(indices, vh_tensor_count(indices) / depth, (int)depth,
                              vh_tensor_shape(target), policy, &rows));
    if (vh_call_op(call)->data)
        return combine_rows(vh_call_op(call)->data, target, updates, rows, (int)depth);
    apply_rows(NULL, target, updates, rows, (int)depth);
    return VH_OK;
}

static vh_status scatter_nd(vh_call *call, void *state)
{
    vh_shape shape;
    vh_tensor *output;
    VH_TRY(vh_read_shape(vh_call_input(call, 2), "shape", &shape));
    VH_TRY(vh_call_zero_output(call, 0, &shape, &output));
    return scatter(call, state, output, vh_call_input(call, 0), vh_call_input(call, 1));
}

static vh_status tensor_scatter(vh_call *call, void *state)
{
    vh_tensor *output;
    VH_TRY(vh_copied_output(call, &output));
    return scatter(call, state, output, vh_call_input(call, 1), vh_call_input(call, 2));
}

#define ATTRIBUTES "T:type, Tindices:type, bad_indices_policy:string=\"\""
#define TENSOR_SCATTER                                                               \
    "tensor:T, indices:Tindices, updates:T -> output:T", ATTRIBUTES, tensor_scatter, \
        vh_keep_index_policy

static const vh_op ops[] = {
    {"ScatterNd", "indices:Tindices, updates:T, shape:Tindices -> output:T", ATTRIBUTES, scatter_nd,
     vh_keep_index_policy, .data = &vh_add_loops},
    {"TensorScatterUpdate", TENSOR_SCATTER},
    {"TensorScatterAdd", TENSOR_SCATTER, .data = &vh_add_loops},
    {"TensorScatterSub", TENSOR_SCATTER, .data = &vh_subtract_loops},
    {"TensorScatterMin", TENSOR_SCATTER, .data = &vh_minimum_loops},
    {"TensorScatterMax", TENSOR_SCATTER, .data = &vh_maximum_loops},
};
VH_OPS("Gathering and scattering", ops);
