/* The tasks that look at variables. */
#include "worker/client/variable/rounding.h"
#include "worker/kernels/array/move.h"
#include "worker/runtime/traffic.h"

vh_status vh_shape_of_rows(const vh_shape *whole, const vh_tensor *ids, vh_shape *out)
{
    VH_CHECK(whole->rank > 0, "a scalar has no rows");
    vh_indices indices;
    VH_TRY(vh_read_indices(ids, "indices", &indices));
    VH_TRY(vh_check_indices(indices, "indices", whole->dims[0]));
    *out = *vh_tensor_shape(ids);
    return vh_shape_append(out, whole, 1, whole->rank);
}

vh_status vh_take_rows(const vh_tensor *tensor, const vh_tensor *ids, vh_tensor **out)
{
    vh_shape shape;
    vh_indices indices;
    VH_TRY(vh_shape_of_rows(vh_tensor_shape(tensor), ids, &shape));
    VH_TRY(vh_read_indices(ids, "indices", &indices));
    VH_TRY(vh_tensor_new(vh_tensor_dtype(tensor), &shape, out));
    vh_gather_rows(vh_tensor_data(*out), vh_tensor_data(tensor), indices, vh_row_bytes(tensor, 1));
    vh_tensor_own_strings(*out);
    return VH_OK;
}

static vh_status open_input(vh_traffic *traffic, const vh_task *task, vh_cell **out)
{
    VH_TRY(vh_cell_of(task->values[0], out));
    return vh_cell_open(traffic->cells, *out);
}

static bool must_see_unsent(const vh_task *task, const vh_cell *cell)
{
    return task->follows_write && cell->last_update > 0;
}

vh_status vh_read_at_once(vh_traffic *traffic, vh_task *task)
{
    vh_cell *cell;
    VH_TRY(open_input(traffic, task, &cell));
    VH_CHECK(!task->dtype || task->dtype == cell->variable->dtype, "variable '%s' is %s, not %s",
             vh_cell_label(cell), vh_dtype_name(cell->variable->dtype), vh_dtype_name(task->dtype));
    const vh_tensor *known = cell->is_local ? cell->local : cell->seen;
    if (must_see_unsent(task, cell))
        known = NULL;
    if (task->role == VH_ROLE_READ) {
        task->outputs[0] = vh_tensor_ref(known);
        return VH_OK;
    }
    if (known)
        return vh_take_rows(known, task->values[1], &task->outputs[0]);
    vh_shape rows;
    VH_TRY(vh_shape_of_rows(vh_cell_shape(cell), task->values[1], &rows));
    if (vh_shape_count(&rows) == 0)
        return vh_tensor_new(cell->variable->dtype, &rows, &task->outputs[0]);
    return VH_OK;
}

/* One entry of a request: a cell's whole value, or rows of it for one task. */
typedef struct {
    vh_cell *cell;
    vh_task *gather;
} wanted;

static bool takes_rows(const vh_task *task, const vh_cell *cell)
{
    return task->role == VH_ROLE_GATHER && cell->variable->dtype != VH_STRING &&
           vh_tensor_count(task->values[1]) < vh_cell_shape(cell)->dims[0];
}

static vh_status list_wanted(vh_traffic *traffic, const vh_queue *tasks, GArray *list)
{
    vh_status status = VH_OK;
    for (vh_task *task = tasks->first; task && status == VH_OK; task = task->next) {
        vh_cell *cell;
        status = open_input(traffic, task, &cell);
        if (status != VH_OK || must_see_unsent(task, cell) || cell->last_read)
            continue;
        wanted item = {cell, takes_rows(task, cell) ? task : NULL};
        g_array_append_val(list, item);
        cell->last_read = item.gather ? 0 : (int)list->len;
    }
    for (guint i = 0; i < list->len; i++)
        g_array_index(list, wanted, i).cell->last_read = 0;
    return status;
}

static void trace_reads(vh_timeline *timeline, int64_t began, const vh_read *reads, size_t count)
{
    vh_activity activity = {"transfer", "read variables", .count = count};
    for (size_t i = 0; i < count; i++)
        activity.bytes += vh_tensor_bytes(reads[i].value);
    vh_timeline_add(timeline, began, &activity);
}

static vh_status fetch(vh_traffic *traffic, const wanted *list, size_t count)
{
    g_autofree vh_read *reads = g_new0(vh_read, count);
    for (size_t i = 0; i < count; i++) {
        reads[i].variable = list[i].cell->handle;
        reads[i].ids = list[i].gather ? list[i].gather->values[1] : NULL;
    }
    int64_t began = vh_timeline_now(traffic->timeline);
    VH_TRY(vh_client_read(traffic->cells->client, reads, count, VH_PER_SERVER | VH_SHARE));
    if (traffic->timeline)
        trace_reads(traffic->timeline, began, reads, count);
    for (size_t i = 0; i < count; i++) {
        vh_cell *cell = list[i].cell;
        if (vh_variable_travels_rounded(cell->handle)) {
            cell->was_rounded = true;
            g_ptr_array_add(traffic->seen, cell);
        }
        if (list[i].gather) {
            list[i].gather->outputs[0] = reads[i].value;
            continue;
        }
        vh_tensor_free(cell->seen);
        cell->seen = reads[i].value;
        g_ptr_array_add(traffic->seen, cell);
    }
    return VH_OK;
}

/* Reads that need no update go first, so that more updates can gather for one request. */
vh_status vh_read_together(vh_traffic *traffic, const vh_queue *tasks)
{
    g_autoptr(GArray) list = g_array_new(false, false, sizeof(wanted));
    VH_TRY(list_wanted(traffic, tasks, list));
    if (list->len == 0) {
        VH_TRY(vh_traffic_send_early(traffic));
        VH_TRY(list_wanted(traffic, tasks, list));
    }
    VH_TRY(fetch(traffic, (const wanted *)list->data, list->len));
    for (vh_task *task = tasks->first; task; task = task->next)
        if (!task->outputs[0])
            VH_TRY(vh_task_blame(task, vh_read_at_once(traffic, task)));
    return VH_OK;
}

vh_status vh_describe_variable(vh_traffic *traffic, vh_task *task)
{
    vh_cell *cell;
    vh_status status = open_input(traffic, task, &cell);
    if (task->role == VH_ROLE_EXISTS && (status == VH_OK || status == VH_NOT_FOUND))
        return vh_tensor_from(VH_BOOL, VH_SCALAR, &(bool){status == VH_OK}, &task->outputs[0]);
    VH_TRY(status);
    const vh_shape *shape = vh_cell_shape(cell);
    if (task->dtype == VH_INT64)
        return vh_tensor_from(VH_INT64, VH_SHAPE(shape->rank), shape->dims, &task->outputs[0]);
    int32_t dims[VH_MAX_RANK];
    for (int i = 0; i < shape->rank; i++) {
        VH_CHECK(task->dtype == VH_INT32 && shape->dims[i] <= INT32_MAX,
                 "the shape %s does not fit %s", vh_shape_format(shape).text,
                 vh_dtype_name(task->dtype));
        dims[i] = (int32_t)shape->dims[i];
    }
    return vh_tensor_from(VH_INT32, VH_SHAPE(shape->rank), dims, &task->outputs[0]);
}
