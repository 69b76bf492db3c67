/* Dealing rows out to several tensors, and putting them back together. */
#include "worker/kernels/array/move.h"
#include "worker/kernels/array/shape.h"

/* The state is each output's row count, and then the address of its next row. */
typedef union cursor {
    int64_t rows;
    char *next;
} cursor;

static vh_status create_partition(const vh_node *node, void **state)
{
    int32_t count;
    VH_TRY(vh_attr_int32(node, "num_partitions", &count));
    VH_CHECK(count > 0, "num_partitions must be positive");
    *state = g_new(cursor, count);
    return VH_OK;
}

static vh_status dynamic_partition(vh_call *call, void *state)
{
    const vh_tensor *data = vh_call_input(call, 0), *partitions = vh_call_input(call, 1);
    int count = vh_call_output_count(call), axes = vh_rank(partitions);
    const vh_shape *from = vh_tensor_shape(data);
    VH_CHECK(axes <= from->rank &&
                 vh_shape_has_ends(from, vh_tensor_shape(partitions), axes, from, axes),
             "the shape of data, %s, must start with that of partitions, %s", VH_SHAPE_TEXT(data),
             VH_SHAPE_TEXT(partitions));
    const int32_t *owners = vh_tensor_data(partitions);
    int64_t rows = vh_tensor_count(partitions);
    VH_TRY(vh_check_indices((vh_indices){owners, rows}, "partitions", count));

    cursor *cursors = memset(state, 0, count * sizeof *cursors);
    for (int64_t i = 0; i < rows; i++)
        cursors[owners[i]].rows++;
    for (int i = 0; i < count; i++) {
        vh_shape shape;
        vh_tensor *output;
        VH_TRY(vh_shape_splice(from, 0, axes, VH_SHAPE(cursors[i].rows), &shape));
        VH_TRY(vh_call_new_output(call, i, &shape, &output));
        cursors[i].next = vh_tensor_data(output);
    }
    const char *source = vh_tensor_data(data);
    size_t size = vh_row_bytes(data, axes);
    VH_BY_SIZE(
        size, for (int64_t i = 0; i < rows; i++) {
            memcpy(cursors[owners[i]].next, source + i * SIZE, SIZE);
            cursors[owners[i]].next += SIZE;
        })
    return VH_OK;
}

static vh_indices stitch_indices(const vh_call *call, int part)
{
    const vh_tensor *indices = vh_call_input(call, part);
    return (vh_indices){vh_tensor_data(indices), vh_tensor_count(indices)};
}

static vh_status stitched_shape(const vh_call *call, int count, vh_shape *out)
{
    const vh_shape *first = vh_tensor_shape(vh_call_input(call, count));
    int axes = MIN(vh_rank(vh_call_input(call, 0)), first->rank);
    int32_t lowest = 0, highest = -1;
    for (int part = 0; part < count; part++) {
        const vh_tensor *indices = vh_call_input(call, part),
                        *data = vh_call_input(call, count + part);
        VH_CHECK(
            vh_shape_has_ends(vh_tensor_shape(data), vh_tensor_shape(indices), vh_rank(indices),
                              first, axes),
            "data[%d] %s must be the shape of its indices, %s, and then of the other data's rows",
            part, VH_SHAPE_TEXT(data), VH_SHAPE_TEXT(indices));
        const int32_t *rows = vh_tensor_data(indices);
        for (int64_t i = vh_tensor_count(indices); i-- > 0;) {
            lowest = MIN(lowest, rows[i]);
            highest = MAX(highest, rows[i]);
        }
    }
    VH_CHECK(lowest == 0, "index %d is negative", lowest);
    return vh_shape_splice(first, 0, axes, VH_SHAPE(highest + 1LL), out);
}

/* Whether every row gets written, so that the output need not be cleared first. */
static vh_status covers_all_rows(const vh_call *call, int count, int64_t rows, bool *out)
{
    g_autoptr(vh_tensor) marks = NULL;
    VH_TRY(vh_tensor_zeros(VH_BOOL, VH_SHAPE(rows), &marks));
    bool *written = vh_tensor_data(marks);
    for (int part = 0; part < count; part++) {
        vh_indices indices = stitch_indices(call, part);
        for (int64_t i = 0; i < indices.count; i++)
            written[vh_index_at(indices, i)] = true;
    }
    *out = !memchr(written, false, rows);
    return VH_OK;
}

static vh_status dynamic_stitch(vh_call *call, void *)
{
    int count = vh_call_input_count(call) / 2;
    VH_CHECK(count > 0, "there is nothing to stitch");
    vh_shape shape;
    vh_tensor *output;
    VH_TRY(stitched_shape(call, count, &shape));
    VH_TRY(vh_call_new_output(call, 0, &shape, &output));
    size_t size = vh_row_bytes(output, 1);
    bool covered = false;
    if (size >= 64)
        VH_TRY(covers_all_rows(call, count, shape.dims[0], &covered));
    if (!covered)
        memset(vh_tensor_data(output), 0, vh_tensor_bytes(output));
    for (int part = 0; part < count; part++)
        vh_scatter_rows(vh_tensor_data(output), vh_tensor_data(vh_call_input(call, count + part)),
                        stitch_indices(call, part), size);
    return VH_OK;
}

static const vh_op ops[] = {
    {"DynamicPartition", "data:T, partitions:int32 -> outputs:num_partitions*T",
     "num_partitions:int, T:type", dynamic_partition, create_partition, g_free},
    {"DynamicStitch", "indices:N*int32, data:N*T -> merged:T", "N:int, T:type", dynamic_stitch},
    {"ParallelDynamicStitch", "indices:N*int32, data:N*T -> merged:T", "N:int, T:type",
     dynamic_stitch},
};
VH_OPS("Gathering and scattering", ops);
