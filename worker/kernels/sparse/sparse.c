#include "worker/kernels/sparse/sparse.h"

#include <stdlib.h>

#include "common/order.h"
#include "worker/kernels/array/gather.h"
#include "worker/kernels/array/move.h"
#include "worker/kernels/array/shape.h"
#include "worker/kernels/math/convert.h"

vh_status vh_read_sparse(const vh_tensor *indices, const vh_tensor *values, const vh_tensor *shape,
                         vh_sparse *out)
{
    VH_TRY(vh_expect_rank(indices, "the indices", 2));
    *out = (vh_sparse){vh_dim(indices, 0), vh_tensor_data(indices), values};
    VH_TRY(vh_read_ints(shape, "the shape", &out->shape));
    VH_CHECK(vh_dim(indices, 1) == out->shape.rank, "indices %s do not fit the shape %s",
             VH_SHAPE_TEXT(indices), vh_shape_format(&out->shape).text);
    VH_CHECK(!values || vh_shape_equal(vh_tensor_shape(values), VH_SHAPE(out->count)),
             "values %s do not fit indices %s", VH_SHAPE_TEXT(values), VH_SHAPE_TEXT(indices));
    for (int i = 0; i < out->shape.rank; i++)
        VH_CHECK(out->shape.dims[i] >= 0, "the shape %s is negative",
                 vh_shape_format(&out->shape).text);
    return VH_OK;
}

static vh_status read_inputs(const vh_call *call, vh_sparse *out)
{
    return vh_read_sparse(vh_call_input(call, 0), vh_call_input(call, 1), vh_call_input(call, 2),
                          out);
}

vh_status vh_sparse_row_splits(const vh_sparse *sparse, int64_t rows, vh_tensor **out)
{
    VH_TRY(vh_tensor_zeros(VH_INT64, VH_SHAPE(rows + 1), out));
    int64_t *splits = vh_tensor_data(*out);
    for (int64_t i = 0; i < sparse->count; i++) {
        int64_t row = sparse->indices[i * sparse->shape.rank];
        VH_CHECK(row >= 0 && row < rows,
                 "entry %" PRId64 " is in row %" PRId64 ", which is not in [0, %" PRId64 ")", i,
                 row, rows);
        splits[row + 1]++;
    }
    for (int64_t row = 0; row < rows; row++)
        splits[row + 1] += splits[row];
    return VH_OK;
}

VH_KEEP_INTS(keep_validate, "validate_indices")

static vh_status to_dense(vh_call *call, void *state)
{
    const vh_tensor *indices = vh_call_input(call, 0), *values = vh_call_input(call, 2),
                    *fallback = vh_call_input(call, 3);
    int64_t count = vh_rank(indices) > 0 ? vh_dim(indices, 0) : 1;
    vh_shape shape;
    VH_TRY(vh_read_shape(vh_call_input(call, 1), "output_shape", &shape));
    VH_CHECK(
        vh_rank(indices) <= 2 && shape.rank == (vh_rank(indices) == 2 ? vh_dim(indices, 1) : 1),
        "indices %s do not fit the shape %s", VH_SHAPE_TEXT(indices), vh_shape_format(&shape).text);
    VH_CHECK(vh_rank(values) == 0 || vh_shape_equal(vh_tensor_shape(values), VH_SHAPE(count)),
             "values %s do not fit indices %s", VH_SHAPE_TEXT(values), VH_SHAPE_TEXT(indices));
    VH_TRY(vh_expect_rank(fallback, "default_value", 0));
    g_autoptr(vh_tensor) flat = NULL;
    VH_TRY(vh_flatten_indices(indices, count, shape.rank, &shape, NULL, &flat));
    const int64_t *places = vh_tensor_data(flat);
    for (int64_t i = 1; *(const int64_t *)state && i < count; i++)
        VH_CHECK(places[i - 1] < places[i], "indices[%" PRId64 "] is %s", i,
                 places[i - 1] == places[i] ? "repeated" : "out of order");
    vh_tensor *output;
    VH_TRY(vh_filled_output(call, 0, &shape, vh_tensor_data(fallback), &output));
    size_t size = vh_element_size(output);
    if (vh_rank(values) > 0)
        vh_scatter_rows(vh_tensor_data(output), vh_tensor_data(values),
                        (vh_indices){places, count, true}, size);
    for (int64_t i = 0; vh_rank(values) == 0 && i < count; i++)
        memcpy(vh_element_at(output, places[i]), vh_tensor_data(values), size);
    return VH_OK;
}

static vh_status reshape(vh_call *call, void *)
{
    vh_sparse sparse;
    vh_shape pattern, shape;
    VH_TRY(vh_read_sparse(vh_call_input(call, 0), NULL, vh_call_input(call, 1), &sparse));
    VH_TRY(vh_shape_set(&sparse.shape, sparse.shape.rank, sparse.shape.dims));
    VH_TRY(vh_read_ints(vh_call_input(call, 2), "new_shape", &pattern));
    VH_TRY(vh_shape_infer(&sparse.shape, &pattern, &shape));
    VH_TRY(vh_call_int_output(call, 1, VH_SHAPE(shape.rank), shape.dims));
    if (vh_shape_equal(&shape, &sparse.shape)) {
        vh_call_set_output(call, 0, vh_call_input(call, 0));
        return VH_OK;
    }
    g_autoptr(vh_tensor) flat = NULL;
    vh_tensor *output;
    VH_TRY(vh_flatten_indices(vh_call_input(call, 0), sparse.count, sparse.shape.rank,
                              &sparse.shape, NULL, &flat));
    VH_TRY(vh_call_new_output(call, 0, VH_SHAPE(sparse.count, shape.rank), &output));
    int64_t *places = vh_tensor_data(flat), *indices = vh_tensor_data(output);
    for (int64_t i = 0; i < sparse.count; i++) {
        for (int axis = shape.rank - 1; axis >= 0; axis--) {
            indices[i * shape.rank + axis] = places[i] % shape.dims[axis];
            places[i] /= shape.dims[axis];
        }
    }
    return VH_OK;
}

static vh_status fill_empty_rows(vh_call *call, void *)
{
    vh_sparse sparse;
    VH_TRY(read_inputs(call, &sparse));
    VH_TRY(vh_expect_rank(vh_call_input(call, 3), "default_value", 0));
    VH_CHECK(sparse.shape.rank > 0, "dense_shape is empty");
    int64_t rows = sparse.shape.dims[0], rank = sparse.shape.rank, total = 0;
    g_autoptr(vh_tensor) splits = NULL;
    vh_tensor *indices, *values, *indicator, *map;
    VH_TRY(vh_sparse_row_splits(&sparse, rows, &splits));
    VH_TRY(vh_call_new_output(call, 2, VH_SHAPE(rows), &indicator));
    int64_t *next = vh_tensor_data(splits);
    bool *empty = vh_tensor_data(indicator);
    for (int64_t row = 0; row < rows; row++) {
        int64_t length = next[row + 1] - next[row];
        empty[row] = length == 0;
        next[row] = total;
        total += MAX(length, 1);
    }
    VH_TRY(vh_call_zero_output(call, 0, VH_SHAPE(total, rank), &indices));
    VH_TRY(vh_filled_output(call, 1, VH_SHAPE(total), vh_tensor_data(vh_call_input(call, 3)),
                            &values));
    VH_TRY(vh_call_new_output(call, 3, VH_SHAPE(sparse.count), &map));
    int64_t *places = vh_tensor_data(map), *coordinates = vh_tensor_data(indices);
    for (int64_t row = 0; row < rows; row++)
        coordinates[next[row] * rank] = row;
    for (int64_t i = 0; i < sparse.count; i++)
        places[i] = next[sparse.indices[i * rank]]++;
    vh_indices moved = {places, sparse.count, true};
    vh_scatter_rows(coordinates, sparse.indices, moved, rank * sizeof *coordinates);
    vh_scatter_rows(vh_tensor_data(values), vh_tensor_data(sparse.values), moved,
                    vh_element_size(values));
    return VH_OK;
}

static vh_status fill_empty_rows_grad(vh_call *call, void *)
{
    const vh_tensor *map = vh_call_input(call, 0), *gradient = vh_call_input(call, 1);
    vh_dtype dtype = vh_tensor_dtype(gradient), type = vh_working_type(dtype);
    vh_indices places = {vh_tensor_data(map), vh_tensor_count(map), true};
    VH_CHECK(vh_dtype_is(dtype, VH_KINDS_NUMBER), "%s has no gradient", vh_dtype_name(dtype));
    VH_TRY(vh_expect_rank(map, "reverse_index_map", 1));
    VH_TRY(vh_expect_rank(gradient, "grad_values", 1));
    VH_TRY(vh_check_indices(places, "reverse_index_map", vh_tensor_count(gradient)));
    VH_TRY(vh_gathered_output(call, 0, vh_tensor_shape(map), gradient, 1, places));

    /* The default value gets the gradient of every entry that was added. */
    g_autoptr(vh_tensor) rest = NULL;
    VH_TRY(vh_tensor_new(type, vh_tensor_shape(gradient), &rest));
    vh_convert(vh_tensor_count(rest), dtype, vh_tensor_data(gradient), type, vh_tensor_data(rest));
    for (int64_t i = 0; i < places.count; i++)
        memset(vh_element_at(rest, vh_index_at(places, i)), 0, vh_dtype_size(type));
    vh_element sum = {{0}};
    vh_loop *add = vh_loop_for(&vh_add_loops, type);
    for (int64_t i = 0; i < vh_tensor_count(rest); i++)
        add(1, &sum, vh_element_at(rest, i), &sum, &sum);
    vh_tensor *output;
    VH_TRY(vh_call_new_output(call, 1, VH_SCALAR, &output));
    vh_convert(1, type, &sum, dtype, vh_tensor_data(output));
    return VH_OK;
}

/* By coordinates, and entries in one place stay in their order. */
static int compare_entries(const void *a, const void *b, void *context)
{
    const vh_sparse *sparse = context;
    int64_t x = *(const int64_t *)a, y = *(const int64_t *)b, rank = sparse->shape.rank;
    for (int i = 0; i < rank; i++) {
        if (sparse->indices[x * rank + i] != sparse->indices[y * rank + i])
            return sparse->indices[x * rank + i] < sparse->indices[y * rank + i] ? -1 : 1;
    }
    return VH_ORDER(x, y);
}

/* Makes the chosen entries outputs 0 and 1. */
static vh_status entries_output(vh_call *call, const vh_sparse *sparse, vh_indices chosen,
                                vh_tensor **indices)
{
    VH_TRY(vh_call_new_output(call, 0, VH_SHAPE(chosen.count, sparse->shape.rank), indices));
    vh_gather_rows(vh_tensor_data(*indices), sparse->indices, chosen, vh_row_bytes(*indices, 1));
    return vh_gathered_output(call, 1, VH_SHAPE(chosen.count), sparse->values, 1, chosen);
}

static vh_status sorted_output(vh_call *call, vh_sparse *sparse)
{
    g_autoptr(vh_tensor) entries = NULL;
    VH_TRY(vh_tensor_new(VH_INT64, VH_SHAPE(sparse->count), &entries));
    int64_t *order = vh_tensor_data(entries);
    for (int64_t i = 0; i < sparse->count; i++)
        order[i] = i;
    qsort_r(order, sparse->count, sizeof *order, compare_entries, sparse);
    vh_tensor *indices;
    return entries_output(call, sparse, (vh_indices){order, sparse->count, true}, &indices);
}

static vh_status reorder(vh_call *call, void *)
{
    vh_sparse sparse;
    VH_TRY(read_inputs(call, &sparse));
    return sorted_output(call, &sparse);
}

static vh_status slice(vh_call *call, void *)
{
    vh_sparse sparse;
    vh_shape start, size;
    VH_TRY(read_inputs(call, &sparse));
    VH_TRY(vh_read_ints(vh_call_input(call, 3), "start", &start));
    VH_TRY(vh_read_ints(vh_call_input(call, 4), "size", &size));
    int rank = sparse.shape.rank;
    VH_CHECK(start.rank == rank && size.rank == rank, "start and size must have %d values", rank);
    vh_shape shape = {rank};
    for (int i = 0; i < rank; i++) {
        VH_CHECK(start.dims[i] >= 0 && size.dims[i] >= 0, "start and size must not be negative");
        shape.dims[i] = CLAMP(sparse.shape.dims[i] - start.dims[i], 0, size.dims[i]);
    }
    g_autoptr(vh_tensor) entries = NULL;
    VH_TRY(vh_tensor_new(VH_INT64, VH_SHAPE(sparse.count), &entries));
    int64_t *chosen = vh_tensor_data(entries), count = 0;
    for (int64_t i = 0; i < sparse.count; i++) {
        bool inside = true;
        for (int axis = 0; axis < rank; axis++)
            inside &= (uint64_t)(sparse.indices[i * rank + axis] - start.dims[axis]) <
                      (uint64_t)size.dims[axis];
        chosen[count] = i;
        count += inside;
    }
    vh_tensor *output;
    VH_TRY(entries_output(call, &sparse, (vh_indices){chosen, count, true}, &output));
    for (int64_t i = 0, *indices = vh_tensor_data(output); i < count * rank; i++)
        indices[i] -= start.dims[i % rank];
    return vh_call_int_output(call, 2, VH_SHAPE(rank), shape.dims);
}

static vh_status read_part(const vh_call *call, int part, vh_sparse *out)
{
    int count = vh_call_input_count(call) / 3;
    return vh_read_sparse(vh_call_input(call, part), vh_call_input(call, count + part),
                          vh_call_input(call, 2 * count + part), out);
}

VH_KEEP_INTS(keep_concat_dim, "concat_dim")

static vh_status concat(vh_call *call, void *state)
{
    int parts = vh_call_input_count(call) / 3, axis;
    VH_CHECK(parts > 0, "there is nothing to join");
    vh_sparse whole, part;
    VH_TRY(read_part(call, 0, &whole));
    VH_TRY(vh_wrap_axis(*(const int64_t *)state, whole.shape.rank, &axis));
    for (int i = 1; i < parts; i++) {
        VH_TRY(read_part(call, i, &part));
        VH_TRY(vh_shape_extend(&whole.shape, &part.shape, axis));
        whole.count += part.count;
    }
    g_autoptr(vh_tensor) indices = NULL;
    g_autoptr(vh_tensor) values = NULL;
    int64_t rank = whole.shape.rank;
    VH_TRY(vh_tensor_new(VH_INT64, VH_SHAPE(whole.count, rank), &indices));
    VH_TRY(vh_tensor_new(vh_tensor_dtype(whole.values), VH_SHAPE(whole.count), &values));
    for (int64_t i = 0, first = 0, offset = 0; i < parts; i++) {
        VH_TRY(read_part(call, (int)i, &part));
        int64_t *moved = memcpy(vh_element_at(indices, first * rank), part.indices,
                                part.count * rank * sizeof *moved);
        for (int64_t j = 0; j < part.count; j++)
            moved[j * rank + axis] += offset;
        memcpy(vh_element_at(values, first), vh_tensor_data(part.values),
               vh_tensor_bytes(part.values));
        first += part.count;
        offset += part.shape.dims[axis];
    }
    whole.indices = vh_tensor_data(indices);
    whole.values = values;
    VH_TRY(sorted_output(call, &whole));
    return vh_call_int_output(call, 2, VH_SHAPE(rank), whole.shape.dims);
}

#define ENTRIES "output_indices:int64, output_values:T"

static const vh_op ops[] = {
    {"SparseToDense",
     "sparse_indices:Tindices, output_shape:Tindices, sparse_values:T, default_value:T -> dense:T",
     "validate_indices:bool=true, T:type, Tindices:type", to_dense, keep_validate, g_free},
    {"SparseReshape",
     "input_indices:int64, input_shape:int64, new_shape:int64 -> output_indices:int64, "
     "output_shape:int64",
     "", reshape},
    {"SparseFillEmptyRows",
     "indices:int64, values:T, dense_shape:int64, default_value:T -> " ENTRIES
     ", empty_row_indicator:bool, reverse_index_map:int64",
     "T:type", fill_empty_rows},
    {"SparseFillEmptyRowsGrad",
     "reverse_index_map:int64, grad_values:T -> d_values:T, d_default_value:T", "T:type",
     fill_empty_rows_grad},
    {"SparseReorder", "input_indices:int64, input_values:T, input_shape:int64 -> " ENTRIES,
     "T:type", reorder},
    {"SparseSlice",
     "indices:int64, values:T, shape:int64, start:int64, size:int64 -> " ENTRIES
     ", output_shape:int64",
     "T:type", slice},
    {"SparseConcat",
     "indices:N*int64, values:N*T, shapes:N*int64 -> " ENTRIES ", output_shape:int64",
     "concat_dim:int, N:int, T:type", concat, keep_concat_dim, g_free},
};
VH_OPS("Sparse and ragged tensors", ops);
