/* The tasks that change variables. All checks are here, so that a failure names its node. */
#include "worker/kernels/array/move.h"
#include "worker/kernels/math/convert.h"
#include "worker/runtime/state.h"
#include "worker/runtime/traffic.h"

static vh_status expect_dtype(const vh_cell *cell, vh_dtype dtype)
{
    VH_CHECK(cell->variable->dtype == dtype, "variable '%s' is %s, not %s", vh_cell_label(cell),
             vh_dtype_name(cell->variable->dtype), vh_dtype_name(dtype));
    return VH_OK;
}

static vh_status refuse_shape(const vh_cell *cell, const vh_shape *wanted, const vh_tensor *value)
{
    return vh_fail(VH_INVALID_ARGUMENT, "variable '%s' needs a value of shape %s here, not %s",
                   vh_cell_label(cell), vh_shape_format(wanted).text, VH_SHAPE_TEXT(value));
}

/* An assignment that makes the variable, or changes its shape, is no update but a replacement. */
static vh_status assign_at_once(vh_traffic *traffic, vh_cell *cell, const vh_tensor *value,
                                bool *done)
{
    *done = true;
    VH_TRY(expect_dtype(cell, vh_tensor_dtype(value)));
    if (!vh_shape_matches(vh_cell_declared_shape(cell), vh_tensor_shape(value)))
        return refuse_shape(cell, vh_cell_declared_shape(cell), value);
    if (traffic->cells->read_only) {
        cell->is_local = true;
        g_clear_pointer(&cell->local, vh_tensor_free);
        return vh_tensor_keep(value, &cell->local);
    }
    vh_status status = vh_cell_open(traffic->cells, cell);
    if (status != VH_OK && status != VH_NOT_FOUND)
        return status;
    *done = status != VH_OK || !vh_shape_equal(vh_cell_shape(cell), vh_tensor_shape(value));
    if (!*done)
        return VH_OK;
    if (cell->last_update)
        VH_TRY(vh_traffic_send_early(traffic));
    g_clear_pointer(&cell->seen, vh_tensor_free);
    return vh_cell_replace(traffic->cells, cell, value);
}

static vh_status open_cells(vh_traffic *traffic, const vh_task *task, vh_unsent *update)
{
    VH_REQUIRE(update->cell_count > 0);
    for (int i = 0; i < update->cell_count; i++) {
        VH_TRY(vh_cell_of(task->values[i], &update->cells[i]));
        vh_cell *cell = update->cells[i], *first = update->cells[0];
        VH_CHECK(!traffic->cells->read_only,
                 "it would change variable '%s', but this session only reads", vh_cell_label(cell));
        VH_TRY(vh_cell_open(traffic->cells, cell));
        VH_TRY(expect_dtype(cell, first->variable->dtype));
        VH_CHECK(vh_shape_equal(vh_cell_shape(cell), vh_cell_shape(first)),
                 "variables '%s' and '%s' differ in shape", vh_cell_label(first),
                 vh_cell_label(cell));
    }
    return VH_OK;
}

static vh_status add_scalar(vh_unsent *update, const vh_tensor *scalar)
{
    VH_CHECK(vh_rank(scalar) == 0, "expected a scalar, but got shape %s", VH_SHAPE_TEXT(scalar));
    double *out = &update->scalars[update->scalar_count++];
    if (vh_tensor_dtype(scalar) == VH_FLOAT32) {
        *out = *(const float *)vh_tensor_data(scalar);
        return VH_OK;
    }
    g_autoptr(vh_tensor) wide = NULL;
    VH_TRY(vh_tensor_cast(scalar, VH_FLOAT64, &wide));
    *out = *(const double *)vh_tensor_data(wide);
    return VH_OK;
}

static vh_status read_scalars(const vh_task *task, vh_unsent *update)
{
    const vh_behaviour *write = task->behaviour;
    for (int i = write->variable_count; i < task->input_count; i++)
        if (i != write->operand && i != write->ids)
            VH_TRY(vh_context(add_scalar(update, task->values[i]), "input %d", i));
    if (write->flag)
        update->scalars[update->scalar_count++] =
            vh_node_flag(task->node, write->flag, write->flag_default);
    return VH_OK;
}

static vh_status broadcast(const vh_cell *cell, const vh_shape *shape, const vh_tensor *value,
                           vh_tensor **out)
{
    vh_shape padded = {shape->rank};
    for (int i = 0, at = vh_rank(value) - shape->rank; i < shape->rank; i++, at++) {
        padded.dims[i] = at < 0 ? 1 : vh_dim(value, at);
        if (padded.dims[i] != 1 && padded.dims[i] != shape->dims[i])
            return refuse_shape(cell, shape, value);
    }
    if (vh_rank(value) > shape->rank)
        return refuse_shape(cell, shape, value);
    VH_TRY(vh_tensor_new(vh_tensor_dtype(value), shape, out));
    vh_strides to = vh_strides_of(*out, shape), from = vh_strides_of(value, &padded);
    for (int i = 0; i < shape->rank; i++)
        from.steps[i] *= padded.dims[i] != 1;
    vh_copy_strided(&to, &from, shape, vh_element_size(value));
    vh_tensor_own_strings(*out);
    return VH_OK;
}

static vh_status take_operand(const vh_task *task, vh_unsent *update)
{
    const vh_behaviour *write = task->behaviour;
    const vh_cell *cell = update->cells[0];
    const vh_tensor *value = task->values[write->operand];
    const vh_tensor *ids = write->ids ? task->values[write->ids] : NULL;
    VH_TRY(expect_dtype(cell, vh_tensor_dtype(value)));
    vh_shape wanted = *vh_cell_shape(cell);
    if (ids)
        VH_TRY(vh_shape_of_rows(vh_cell_shape(cell), ids, &wanted));
    /* A program's operand was an input of arithmetic, which broadcasts. Servers spread a number. */
    bool is_scalar = vh_rank(value) == 0, fits = vh_shape_equal(&wanted, vh_tensor_shape(value));
    if (!fits && (ids || !task->program) && !(write->broadcasts && is_scalar))
        return refuse_shape(cell, &wanted, value);
    if (fits || (is_scalar && vh_tensor_dtype(value) != VH_STRING))
        update->operand = vh_tensor_ref(value);
    else
        VH_TRY(broadcast(cell, &wanted, value, &update->operand));
    update->ids = vh_tensor_ref(ids);
    return VH_OK;
}

/* Servers replace strings whole, so their rows cannot wait with the step's other updates. */
static vh_status scatter_strings(vh_traffic *traffic, const vh_unsent *update)
{
    g_autoptr(vh_tensor) rows = update->operand;
    g_autoptr(vh_tensor) ids = update->ids;
    vh_cell *cell = update->cells[0];
    if (cell->last_update)
        VH_TRY(vh_traffic_send_early(traffic));
    g_clear_pointer(&cell->seen, vh_tensor_free);
    return vh_variable_scatter(cell->handle, update->rule, ids, rows, 0);
}

vh_status vh_write(vh_traffic *traffic, vh_task *task)
{
    const vh_behaviour *write = task->behaviour;
    if (write->rule == VH_ASSIGN && !write->ids) {
        vh_cell *cell;
        bool done;
        VH_TRY(vh_cell_of(task->values[0], &cell));
        VH_TRY(assign_at_once(traffic, cell, task->values[1], &done));
        if (done)
            return VH_OK;
    }
    vh_unsent update = {write->rule, write->variable_count};
    VH_TRY(open_cells(traffic, task, &update));
    VH_CHECK(write->rule != VH_ASSIGN || !update.cells[0]->was_rounded,
             "it assigns variable '%s' in a step that read it as bfloat16, which would lose its "
             "digits; turn bfloat16 transfer off",
             vh_cell_label(update.cells[0]));
    VH_TRY(read_scalars(task, &update));
    if (write->operand)
        VH_TRY(take_operand(task, &update));
    if (update.ids && vh_tensor_count(update.ids) == 0) {
        vh_tensor_free(update.operand);
        vh_tensor_free(update.ids);
        return VH_OK;
    }
    if (update.ids && update.cells[0]->variable->dtype == VH_STRING)
        return scatter_strings(traffic, &update);
    if (task->program)
        update.program = *task->program;
    return vh_traffic_queue(traffic, &update);
}
