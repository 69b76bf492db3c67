#include "worker/runtime/cell.h"

#include "worker/kernels/op.h"
#include "worker/runtime/placement.h"

static void keep_cell(void *)
{
}

static const vh_object_type cell_type = {"variable", keep_cell};

char *vh_scoped_name(const char *scope, const char *name)
{
    return scope && *scope ? g_strconcat(scope, "/", name, NULL) : g_strdup(name);
}

void vh_cells_init(vh_cells *cells, const vh_model *model, vh_client *client, const char *scope)
{
    *cells = (vh_cells){client, .first = g_new(int, model->variable_count)};
    for (int i = 0; i < model->variable_count; i++) {
        cells->first[i] = cells->count;
        cells->count += model->variables[i].part_count;
    }
    cells->items = g_new(vh_cell, cells->count);
    for (int i = 0; i < model->variable_count; i++) {
        const vh_model_variable *variable = &model->variables[i];
        for (int part = 0; part < variable->part_count; part++) {
            vh_cell *cell = vh_cell_at(cells, variable, part);
            *cell = (vh_cell){variable, part, vh_scoped_name(scope, variable->name),
                              vh_tensor_new_object(VH_RESOURCE, &cell_type, cell), cell};
        }
    }
}

void vh_cells_forget(vh_cells *cells)
{
    for (int i = 0; i < cells->count; i++)
        g_clear_pointer(&cells->items[i].handle, vh_variable_free);
}

void vh_cells_clear(vh_cells *cells)
{
    vh_cells_forget(cells);
    for (int i = 0; i < cells->count; i++) {
        vh_cell *cell = &cells->items[i];
        g_free((char *)cell->name);
        g_free(cell->absence);
        vh_tensor_free(cell->token);
        vh_tensor_free(cell->local);
    }
    g_free(cells->items);
    g_free(cells->first);
}

vh_status vh_cell_of(const vh_tensor *token, vh_cell **out)
{
    *out = vh_tensor_object(token, &cell_type);
    if (!*out)
        return vh_fail(VH_INVALID_ARGUMENT, "expected a variable, but got a %s tensor that is none",
                       vh_dtype_name(vh_tensor_dtype(token)));
    return VH_OK;
}

const char *vh_cell_label(const vh_cell *cell)
{
    const vh_model_variable *variable = cell->variable;
    return variable->is_partitioned ? variable->parts[cell->part].name : variable->name;
}

const vh_shape *vh_cell_declared_shape(const vh_cell *cell)
{
    const vh_model_variable *variable = cell->variable;
    return variable->is_partitioned ? &variable->parts[cell->part].box.size : &variable->shape;
}

bool vh_shape_is_known(const vh_shape *shape)
{
    for (int i = 0; i < shape->rank; i++)
        if (shape->dims[i] < 0)
            return false;
    return shape->rank >= 0;
}

const vh_shape *vh_cell_shape(const vh_cell *cell)
{
    return cell->is_local ? vh_tensor_shape(cell->local) : vh_variable_shape(cell->handle);
}

vh_status vh_cell_fail_absent(const vh_cell *cell)
{
    return vh_fail(VH_NOT_FOUND, "variable '%s' has no value: it is not in the store, and %s",
                   cell->name, cell->absence ? cell->absence : "nothing has assigned it");
}

vh_status vh_check_stored(const vh_model_variable *variable, const vh_variable *stored)
{
    if (vh_variable_dtype(stored) == variable->dtype &&
        vh_shape_matches(&variable->shape, vh_variable_shape(stored)))
        return VH_OK;
    return vh_fail(VH_MISMATCH,
                   "variable '%s' is %s%s in the store but %s%s in the model, so it cannot be "
                   "kept; use another scope (--scope) or start again (--replace)",
                   vh_variable_name(stored), vh_dtype_name(vh_variable_dtype(stored)),
                   vh_shape_format(vh_variable_shape(stored)).text, vh_dtype_name(variable->dtype),
                   vh_shape_format(&variable->shape).text);
}

int vh_find_slice(const vh_variable *stored, const vh_box *box)
{
    for (int i = 0; i < vh_variable_slice_count(stored); i++) {
        vh_box slice = vh_variable_slice_box(stored, i);
        if (vh_shape_equal(&slice.size, &box->size) &&
            memcmp(slice.start, box->start, box->size.rank * sizeof *box->start) == 0)
            return i;
    }
    return -1;
}

vh_status vh_cell_part_of(const vh_cell *cell, const vh_variable *stored, vh_variable **out)
{
    if (cell->variable->part_count == 1) {
        *out = vh_variable_ref(stored);
        return VH_OK;
    }
    int slice = vh_find_slice(stored, &cell->variable->parts[cell->part].box);
    if (slice < 0)
        return vh_fail(VH_MISMATCH, "variable '%s' is no longer stored in the model's partitions",
                       cell->name);
    return vh_variable_slice(stored, slice, out);
}

vh_status vh_cell_open(vh_cells *cells, vh_cell *cell)
{
    if (cell->is_local && !cell->local)
        return cells->supply(cells->context, cell->variable, cell->part, &cell->local);
    if (cell->is_local || cell->handle)
        return VH_OK;
    if (!cells->client)
        return vh_fail(VH_INVALID_ARGUMENT, "variable '%s' needs a store", cell->name);
    g_autoptr(vh_variable) stored = NULL;
    vh_status status = vh_client_find(cells->client, cell->name, &stored);
    VH_TRY(status == VH_NOT_FOUND ? vh_cell_fail_absent(cell) : status);
    VH_TRY(vh_check_stored(cell->variable, stored));
    return vh_cell_part_of(cell, stored, &cell->handle);
}

/* Any stored variable that must share the cell's servers, or NULL. */
static vh_status find_neighbour(vh_cells *cells, const vh_cell *cell, const vh_shape *shape,
                                const vh_variable **out)
{
    *out = NULL;
    for (int i = 0; i < cells->count && !*out; i++) {
        vh_cell *other = &cells->items[i];
        if (other->leader != cell->leader || other->variable == cell->variable)
            continue;
        vh_status status = vh_cell_open(cells, other);
        if (status != VH_OK && status != VH_NOT_FOUND)
            return status;
        if (status == VH_OK && vh_shape_equal(vh_cell_shape(other), shape))
            *out = other->handle;
    }
    return VH_OK;
}

/* The parts of a partitioned variable that have not been assigned yet are zeros. */
static vh_status try_to_replace(vh_cells *cells, vh_cell *cell, const vh_tensor *value)
{
    const vh_model_variable *variable = cell->variable;
    g_autoptr(vh_variable) old = NULL;
    vh_status status = vh_client_find(cells->client, cell->name, &old);
    if (status != VH_OK && status != VH_NOT_FOUND)
        return status;
    if (old && variable->part_count > 1) {
        VH_TRY(vh_cell_open(cells, cell));
        return vh_variable_assign(cell->handle, value, 0);
    }
    g_autofree vh_box *boxes = vh_part_boxes(variable);
    vh_variable_spec spec = {cell->name, variable->dtype, variable->shape};
    if (boxes) {
        spec.layout = (vh_layout){variable->part_count, .slices = boxes};
    } else {
        spec.shape = *vh_tensor_shape(value);
        VH_TRY(find_neighbour(cells, cell, &spec.shape, &spec.layout.beside));
    }
    g_autoptr(vh_transaction) transaction = NULL;
    g_autoptr(vh_variable) created = NULL;
    VH_TRY(vh_transaction_begin(cells->client, 0, &transaction));
    VH_TRY(vh_transaction_create(transaction, &spec, old, &created));
    VH_TRY(
        vh_transaction_write(transaction, created, boxes ? boxes[cell->part].start : NULL, value));
    return vh_transaction_commit(transaction, 0);
}

vh_status vh_cell_replace(vh_cells *cells, vh_cell *cell, const vh_tensor *value)
{
    g_clear_pointer(&cell->handle, vh_variable_free);
    vh_status status;
    int attempts = 0;
    do
        status = try_to_replace(cells, cell, value);
    while (vh_should_retry(status, &attempts));
    return status;
}

bool vh_should_retry(vh_status status, int *attempts)
{
    if (status != VH_ABORTED || ++*attempts > 200)
        return false;
    g_usleep(g_random_int_range(0, 2000 * MIN(*attempts, 100)));
    return true;
}
