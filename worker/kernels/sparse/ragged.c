#include "worker/kernels/sparse/ragged.h"

#include "worker/kernels/array/move.h"
#include "worker/kernels/array/shape.h"
#include "worker/kernels/math/walk.h"
#include "worker/kernels/text/strings.h"

vh_status vh_read_splits(const vh_tensor *tensor, int64_t total, vh_indices *out)
{
    VH_TRY(vh_expect_rank(tensor, "row splits", 1));
    VH_TRY(vh_read_indices(tensor, "row splits", out));
    VH_CHECK(out->count > 0 && vh_index_at(*out, 0) == 0 &&
                 vh_index_at(*out, out->count - 1) == total,
             "row splits must start at 0 and end at %" PRId64, total);
    for (int64_t i = 1; i < out->count; i++)
        VH_CHECK(vh_index_at(*out, i - 1) <= vh_index_at(*out, i), "row splits fall at %" PRId64,
                 i);
    return VH_OK;
}

vh_status vh_sparse_rows_output(vh_call *call, int indices_index, int shape_index,
                                const int64_t *splits, int64_t rows)
{
    vh_tensor *indices;
    VH_TRY(vh_call_new_output(call, indices_index, VH_SHAPE(splits[rows], 2), &indices));
    int64_t *next = vh_tensor_data(indices), shape[2] = {rows, 0};
    for (int64_t row = 0; row < rows; row++) {
        int64_t length = splits[row + 1] - splits[row];
        shape[1] = MAX(shape[1], length);
        for (int64_t i = 0; i < length; i++) {
            *next++ = row;
            *next++ = i;
        }
    }
    return vh_call_int_output(call, shape_index, VH_SHAPE(2), shape);
}

/* A ragged tensor: the splits of each level, outermost first, over the rows of `values`. */
typedef struct ragged {
    const vh_tensor *values;
    int depth;
    vh_indices splits[VH_MAX_RANK];
    vh_tensor *made[VH_MAX_RANK]; /* What a kernel has worked out for each level. */
    vh_shape bounds;              /* Of the smallest array that holds it. */
} ragged;

static void ragged_clear(ragged *tensor)
{
    for (int i = 0; i < VH_MAX_RANK; i++)
        vh_tensor_free(tensor->made[i]);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(ragged, ragged_clear)

/* The splits of level i are `made[i]` if that is set, else input `first` + i. */
static vh_status read_ragged(const vh_call *call, int first, int depth, const vh_tensor *values,
                             ragged *out)
{
    VH_TRY(vh_expect_min_rank(values, "the values", 1));
    VH_CHECK(depth > 0 && depth + vh_rank(values) <= VH_MAX_RANK,
             "a ragged tensor cannot have %d levels", depth);
    out->values = values;
    out->depth = depth;
    out->bounds = (vh_shape){depth + 1};
    int64_t total = vh_dim(values, 0);
    for (int level = depth - 1; level >= 0; level--) {
        vh_indices *splits = &out->splits[level];
        VH_TRY(
            vh_read_splits(out->made[level] ? out->made[level] : vh_call_input(call, first + level),
                           total, splits));
        total = splits->count - 1;
        for (int64_t i = 0; i < total; i++)
            out->bounds.dims[level + 1] = MAX(
                out->bounds.dims[level + 1], vh_index_at(*splits, i + 1) - vh_index_at(*splits, i));
    }
    out->bounds.dims[0] = total;
    return vh_shape_append(&out->bounds, vh_tensor_shape(values), 1, vh_rank(values));
}

/* Writes the coordinates of everything inside `row` of `level`, after those in `place`. */
static int64_t *write_places(const ragged *tensor, int level, int64_t row, int64_t *place,
                             int64_t *next)
{
    int rank = tensor->bounds.rank;
    if (level + 1 == rank)
        return mempcpy(next, place, rank * sizeof *place);
    bool is_ragged = level < tensor->depth;
    int64_t first = is_ragged ? vh_index_at(tensor->splits[level], row) : 0;
    int64_t end =
        is_ragged ? vh_index_at(tensor->splits[level], row + 1) : tensor->bounds.dims[level + 1];
    for (int64_t i = first; i < end; i++) {
        place[level + 1] = i - first;
        next = write_places(tensor, level + 1, i, place, next);
    }
    return next;
}

static vh_status to_sparse(vh_call *call, void *)
{
    int depth = vh_call_input_count(call) - 1;
    ragged tensor = {0};
    VH_TRY(read_ragged(call, 0, depth, vh_call_input(call, depth), &tensor));
    int64_t count = vh_tensor_count(tensor.values), place[VH_MAX_RANK] = {0};
    vh_tensor *indices;
    VH_TRY(vh_call_new_output(call, 0, VH_SHAPE(count, tensor.bounds.rank), &indices));
    for (int64_t *next = vh_tensor_data(indices); count > 0 && place[0] < tensor.bounds.dims[0];
         place[0]++)
        next = write_places(&tensor, 0, place[0], place, next);
    VH_TRY(vh_call_view_output(call, 1, tensor.values, 0, VH_SHAPE(count)));
    return vh_call_int_output(call, 2, VH_SHAPE(tensor.bounds.rank), tensor.bounds.dims);
}

typedef struct partition_types {
    size_t count;
    bool has_size; /* The first is FIRST_DIM_SIZE. */
    bool is_row_ids[VH_MAX_RANK];
} partition_types;

static vh_status create_to_tensor(const vh_node *node, void **state)
{
    partition_types *kept = *state = g_new0(partition_types, 1);
    vh_string names[VH_MAX_RANK];
    VH_TRY(vh_attr_string_list(node, "row_partition_types", VH_MAX_RANK, names, &kept->count));
    for (size_t i = 0; i < kept->count; i++) {
        g_autofree char *name = g_strndup(names[i].data, names[i].size);
        kept->has_size |= i == 0 && strcmp(name, "FIRST_DIM_SIZE") == 0;
        kept->is_row_ids[i] = i > 0 && strcmp(name, "VALUE_ROWIDS") == 0;
        VH_CHECK((i == 0 && kept->has_size) || kept->is_row_ids[i] ||
                     strcmp(name, "ROW_SPLITS") == 0,
                 "row partition %zu cannot be '%s'", i, name);
    }
    return VH_OK;
}

static vh_status splits_from_row_ids(const vh_tensor *input, int64_t rows, vh_tensor **out)
{
    vh_indices ids;
    VH_TRY(vh_read_indices(input, "row ids", &ids));
    VH_TRY(vh_check_indices(ids, "row ids", rows));
    VH_TRY(vh_tensor_zeros(VH_INT64, VH_SHAPE(rows + 1), out));
    int64_t *splits = vh_tensor_data(*out);
    for (int64_t i = 0; i < ids.count; i++) {
        VH_CHECK(i == 0 || vh_index_at(ids, i - 1) <= vh_index_at(ids, i),
                 "row ids fall at %" PRId64, i);
        splits[vh_index_at(ids, i) + 1]++;
    }
    for (int64_t i = 0; i < rows; i++)
        splits[i + 1] += splits[i];
    return VH_OK;
}

static vh_status read_partitioned(const vh_call *call, const partition_types *types, ragged *out)
{
    int first = 3 + types->has_size, depth = vh_call_input_count(call) - first;
    VH_CHECK((size_t)vh_call_input_count(call) == 3 + types->count,
             "there must be a type for each row partition");
    int64_t rows = 0;
    if (types->has_size)
        VH_TRY(vh_read_int(vh_call_input(call, 3), "the first dimension", &rows));
    for (int level = 0; level < depth; level++) {
        const vh_tensor *input = vh_call_input(call, first + level);
        vh_indices values;
        VH_TRY(vh_read_indices(input, "a row partition", &values));
        VH_CHECK(rows >= 0, "a row partition is negative");
        if (types->is_row_ids[level + types->has_size])
            VH_TRY(splits_from_row_ids(input, rows, &out->made[level]));
        rows = out->made[level] || values.count == 0 ? values.count
                                                     : vh_index_at(values, values.count - 1);
    }
    return read_ragged(call, first, depth, vh_call_input(call, 1), out);
}

/* Copies what fits of `row` of `level` into the row `place` of `output`. */
static void copy_fitting(const ragged *tensor, int level, int64_t row, int64_t place,
                         vh_tensor *output)
{
    int64_t first = vh_index_at(tensor->splits[level], row), room = vh_dim(output, level + 1);
    int64_t count = MIN(vh_index_at(tensor->splits[level], row + 1) - first, room);
    for (int64_t i = 0; level + 1 < tensor->depth && i < count; i++)
        copy_fitting(tensor, level + 1, first + i, place * room + i, output);
    size_t size = vh_row_bytes(tensor->values, 1);
    if (level + 1 == tensor->depth)
        memcpy((char *)vh_tensor_data(output) + place * room * size,
               (char *)vh_tensor_data(tensor->values) + first * size, count * size);
}

static vh_status to_tensor(vh_call *call, void *state)
{
    g_auto(ragged) tensor = {0};
    VH_TRY(read_partitioned(call, state, &tensor));
    const vh_tensor *wanted = vh_call_input(call, 0), *fallback = vh_call_input(call, 2);
    vh_shape shape = tensor.bounds, pattern, row, wide;
    VH_TRY(vh_read_pattern(wanted, &pattern));
    VH_CHECK(pattern.rank < 0 || pattern.rank == shape.rank, "shape must have %d dimensions",
             shape.rank);
    for (int i = 0; i < pattern.rank && i <= tensor.depth; i++)
        shape.dims[i] = pattern.dims[i] < 0 ? shape.dims[i] : pattern.dims[i];
    VH_CHECK(vh_shape_matches(&pattern, &shape), "the values %s do not fit the shape %s",
             VH_SHAPE_TEXT(tensor.values), vh_shape_format(&pattern).text);
    VH_TRY(vh_shape_splice(vh_tensor_shape(tensor.values), 0, 1, VH_SCALAR, &row));
    VH_TRY(vh_broadcast_shapes(&row, vh_tensor_shape(fallback), &wide));
    VH_CHECK(vh_shape_equal(&wide, &row), "default_value %s does not fit a value",
             VH_SHAPE_TEXT(fallback));
    vh_tensor *output;
    VH_TRY(vh_call_new_output(call, 0, &shape, &output));
    vh_broadcast_copy(fallback, &shape, vh_tensor_data(output));
    for (int64_t i = 0; i < MIN(shape.dims[0], tensor.bounds.dims[0]); i++)
        copy_fitting(&tensor, 0, i, i, output);
    return VH_OK;
}

/* Makes output `index` the splits of the given rows of a level, and lists the rows inside them. */
static vh_status gather_level(vh_call *call, int index, vh_indices splits, vh_indices rows,
                              vh_tensor **out)
{
    g_autoptr(vh_tensor) result = NULL;
    VH_TRY(vh_tensor_zeros(VH_INT64, VH_SHAPE(rows.count + 1), &result));
    int64_t *ends = vh_tensor_data(result);
    for (int64_t i = 0; i < rows.count; i++)
        ends[i + 1] = ends[i] + vh_index_at(splits, vh_index_at(rows, i) + 1) -
                      vh_index_at(splits, vh_index_at(rows, i));
    VH_TRY(vh_tensor_new(VH_INT64, VH_SHAPE(ends[rows.count]), out));
    int64_t *inner = vh_tensor_data(*out);
    for (int64_t i = 0; i < rows.count; i++) {
        for (int64_t j = ends[i]; j < ends[i + 1]; j++)
            inner[j] = vh_index_at(splits, vh_index_at(rows, i)) + j - ends[i];
    }
    return vh_call_int_output(call, index, vh_tensor_shape(result), ends);
}

static vh_status even_splits_output(vh_call *call, int index, int64_t rows, int64_t length)
{
    g_autoptr(vh_tensor) result = NULL;
    VH_TRY(vh_tensor_new(VH_INT64, VH_SHAPE(rows + 1), &result));
    for (int64_t i = 0; i <= rows; i++)
        ((int64_t *)vh_tensor_data(result))[i] = i * length;
    return vh_call_int_output(call, index, vh_tensor_shape(result), vh_tensor_data(result));
}

static vh_status ragged_gather(vh_call *call, void *)
{
    int depth = vh_call_input_count(call) - 2;
    const vh_tensor *indices = vh_call_input(call, depth + 1);
    g_auto(ragged) tensor = {0};
    vh_indices rows;
    VH_TRY(read_ragged(call, 0, depth, vh_call_input(call, depth), &tensor));
    VH_TRY(vh_read_indices(indices, "indices", &rows));
    VH_TRY(vh_check_indices(rows, "indices", tensor.bounds.dims[0]));
    int outer = vh_rank(indices) - 1;
    VH_CHECK(outer >= 0 && vh_call_output_count(call) == outer + depth + 1,
             "OUTPUT_RAGGED_RANK does not fit indices of the shape %s", VH_SHAPE_TEXT(indices));
    for (int i = 0; i < outer; i++)
        VH_TRY(even_splits_output(call, i, vh_dims_product(vh_tensor_shape(indices), 0, i + 1),
                                  vh_dim(indices, i + 1)));
    for (int level = 0; level < depth; level++) {
        VH_TRY(gather_level(call, outer + level, tensor.splits[level], rows, &tensor.made[level]));
        VH_TRY(vh_read_indices(tensor.made[level], "rows", &rows));
    }
    vh_shape shape = *vh_tensor_shape(tensor.values);
    shape.dims[0] = rows.count;
    return vh_gathered_output(call, outer + depth, &shape, tensor.values, 1, rows);
}

static const vh_op ops[] = {
    {"RaggedTensorToSparse",
     "rt_nested_splits:RAGGED_RANK*Tsplits, rt_dense_values:T -> sparse_indices:int64, "
     "sparse_values:T, sparse_dense_shape:int64",
     "RAGGED_RANK:int, T:type, Tsplits:type=\"int64\"", to_sparse},
    {"RaggedTensorToTensor",
     "shape:Tshape, values:T, default_value:T, "
     "row_partition_tensors:num_row_partition_tensors*Tindex -> result:T",
     "T:type, Tindex:type, Tshape:type, num_row_partition_tensors:int, "
     "row_partition_types:list(string)",
     to_tensor, create_to_tensor, g_free},
    {"RaggedGather",
     "params_nested_splits:PARAMS_RAGGED_RANK*Tsplits, params_dense_values:Tvalues, "
     "indices:Tindices -> "
     "output_nested_splits:OUTPUT_RAGGED_RANK*Tsplits, output_dense_values:Tvalues",
     "Tvalues:type, Tindices:type, Tsplits:type=\"int64\", PARAMS_RAGGED_RANK:int, "
     "OUTPUT_RAGGED_RANK:int",
     ragged_gather},
};
VH_OPS("Sparse and ragged tensors", ops);
