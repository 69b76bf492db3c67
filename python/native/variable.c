/* Variables: making, describing, reading and writing them. */
#include "python/native/binding.h"

#include "varhold/table.h"

static vh_status close_variable(void *variable)
{
    vh_variable_free(variable);
    return VH_OK;
}

const vh_py_kind vh_py_variable_kind = {"variable", close_variable};

int vh_py_to_variable(PyObject *handle, void *out)
{
    return vh_py_handle_use(handle, &vh_py_variable_kind, out);
}

PyObject *vh_py_from_variable(vh_variable *variable, vh_py_handle *parent)
{
    PyObject *handle = vh_py_handle_new(&vh_py_variable_kind, variable, parent);
    if (!handle)
        return NULL;
    return Py_BuildValue("NsiO&", handle, vh_variable_name(variable), vh_variable_dtype(variable),
                         vh_py_from_shape, vh_variable_shape(variable));
}

PyObject *vh_py_from_variables(const vh_variable_list *list, vh_py_handle *parent)
{
    PyObject *found = PyList_New((Py_ssize_t)list->count);
    for (size_t i = 0; found && i < list->count; i++) {
        PyObject *item = vh_py_from_variable(vh_variable_ref(list->items[i]), parent);
        if (!item || PyList_SetItem(found, (Py_ssize_t)i, item) < 0)
            Py_CLEAR(found);
    }
    return found;
}

/* A signal can fail a call that the library finished, so `variable` may be set even then. */
static PyObject *result_variable(bool succeeded, vh_variable *variable, vh_py_handle *parent)
{
    if (succeeded && variable)
        return vh_py_from_variable(variable, parent);
    vh_variable_free(variable);
    return VH_PY_NONE_IF(succeeded);
}

int vh_py_to_optimizer(PyObject *json, void *out)
{
    const char *text;
    return PyArg_Parse(json, "z", &text) &&
           (!text || vh_py_check(vh_optimizer_from_json(text, out)));
}

VH_PY_FUNCTION(check_optimizer)
{
    vh_optimizer optimizer = {0};
    return VH_PY_NONE_IF(PyArg_ParseTuple(args, "O&", vh_py_to_optimizer, &optimizer) &&
                         vh_py_check(vh_optimizer_check(&optimizer, VH_FLOAT64)));
}

VH_PY_FUNCTION(create)
{
    VH_PY_CALL;
    vh_client *client;
    vh_variable_spec spec = {0};
    vh_shape *shape;
    vh_tensor *value;
    vh_optimizer optimizer = {0};
    unsigned flags;
    if (!PyArg_ParseTuple(args, "O&sO&iO&O&iiI", vh_py_to_client, &client, &spec.name,
                          vh_py_to_tensor, &value, &spec.dtype, vh_py_to_shape, &shape,
                          vh_py_to_optimizer, &optimizer, &spec.layout.partitions,
                          &spec.layout.axis, &flags))
        return NULL;
    spec.shape = shape ? *shape : *VH_SCALAR;
    spec.optimizer = optimizer.kind == VH_NO_OPTIMIZER ? NULL : &optimizer;
    if (flags & VH_START) {
        vh_pending *pending = NULL;
        bool started = VH_PY_RUN(vh_client_start_create(client, &spec, value, 0, &pending));
        return vh_py_from_pending(started, pending, call.subject, NULL);
    }
    vh_variable *variable = NULL;
    bool made = VH_PY_RUN(
        vh_client_create(client, &spec, value, flags, flags & VH_NO_WAIT ? NULL : &variable));
    return result_variable(made, variable, call.subject);
}

VH_PY_FUNCTION(find)
{
    VH_PY_CALL;
    vh_client *client;
    const char *name;
    vh_variable *variable = NULL;
    bool found = PyArg_ParseTuple(args, "O&s", vh_py_to_client, &client, &name) &&
                 VH_PY_RUN(vh_client_find(client, name, &variable));
    return result_variable(found, variable, call.subject);
}

VH_PY_FUNCTION(move)
{
    VH_PY_CALL;
    vh_variable *variable, *moved = NULL;
    vh_layout layout = {0};
    if (!PyArg_ParseTuple(args, "O&ii", vh_py_to_variable, &variable, &layout.partitions,
                          &layout.axis))
        return NULL;
    bool done = VH_PY_RUN(vh_variable_move(variable, &layout, &moved));
    return result_variable(done, moved, vh_py_handle_parent(call.subject));
}

VH_PY_FUNCTION(slots)
{
    VH_PY_CALL;
    vh_variable *variable;
    if (!PyArg_ParseTuple(args, "O&", vh_py_to_variable, &variable))
        return NULL;
    PyObject *slots = PyDict_New();
    for (int i = 0; slots && vh_variable_slot_name(variable, i); i++) {
        const char *name = vh_variable_slot_name(variable, i);
        vh_variable *slot = NULL;
        bool found = vh_py_check(vh_variable_slot(variable, name, &slot));
        PyObject *item = result_variable(found, slot, vh_py_handle_parent(call.subject));
        if (!item || PyDict_SetItemString(slots, name, item) < 0)
            Py_CLEAR(slots);
        Py_XDECREF(item);
    }
    return slots;
}

VH_PY_FUNCTION(partitions)
{
    VH_PY_CALL;
    vh_variable *variable;
    if (!PyArg_ParseTuple(args, "O&", vh_py_to_variable, &variable))
        return NULL;
    int count = vh_variable_slice_count(variable);
    PyObject *list = PyList_New(count);
    for (int i = 0; list && i < count; i++) {
        vh_box box = vh_variable_slice_box(variable, i);
        PyObject *item =
            Py_BuildValue("O&i", vh_py_from_box, &box, vh_variable_slice_shard(variable, i));
        if (!item || PyList_SetItem(list, i, item) < 0)
            Py_CLEAR(list);
    }
    return list;
}

VH_PY_FUNCTION(definition)
{
    VH_PY_CALL;
    vh_variable *variable;
    if (!PyArg_ParseTuple(args, "O&", vh_py_to_variable, &variable))
        return NULL;
    const vh_variable_def *d = vh_variable_definition(variable);
    if (!d)
        Py_RETURN_NONE;
    return Py_BuildValue("{sz sz sz sz sN sN si si}", "variable_name", d->variable_name,
                         "initial_value_name", d->initial_value_name, "initializer_name",
                         d->initializer_name, "snapshot_name", d->snapshot_name, "is_resource",
                         PyBool_FromLong(d->is_resource), "trainable",
                         PyBool_FromLong(d->trainable), "synchronization", d->synchronization,
                         "aggregation", d->aggregation);
}

VH_PY_FUNCTION(stat)
{
    VH_PY_CALL;
    vh_variable *variable;
    vh_variable_state state;
    if (!PyArg_ParseTuple(args, "O&", vh_py_to_variable, &variable) ||
        !VH_PY_RUN(vh_variable_stat(variable, &state)))
        return NULL;
    g_autofree char *optimizer = vh_optimizer_to_json(&state.optimizer);
    return Py_BuildValue("KKs", (unsigned long long)state.version, (unsigned long long)state.steps,
                         optimizer);
}

/* (offsets, weights, pooling), or None. */
static int to_bags(PyObject *item, void *out)
{
    vh_bags *bags = *(vh_bags **)out = item == Py_None ? NULL : vh_py_scratch(1, sizeof *bags);
    return item == Py_None ||
           (bags && PyArg_ParseTuple(item, "O&O&i", vh_py_to_tensor, &bags->offsets,
                                     vh_py_to_tensor, &bags->weights, &bags->pooling));
}

int vh_py_to_read(PyObject *item, void *out)
{
    vh_read *read = out;
    int read_only = false;
    int parsed = PyArg_ParseTuple(item, "O&O&O&O&|O&p", vh_py_to_variable, &read->variable,
                                  vh_py_to_box, &read->box, vh_py_to_tensor, &read->ids,
                                  vh_py_to_target, &read->value, to_bags, &read->bags, &read_only);
    read->read_only = read_only;
    return parsed;
}

static vh_status read_all(vh_client *client, vh_read *reads, size_t count, unsigned flags,
                          vh_tensor **fresh)
{
    g_autofree bool *given = g_new(bool, count);
    for (size_t i = 0; i < count; i++)
        given[i] = reads[i].value != NULL;
    VH_TRY(vh_client_read(client, reads, count, flags));
    for (size_t i = 0; i < count; i++)
        fresh[i] = given[i] ? NULL : reads[i].value;
    return VH_OK;
}

/* Gives each read's value, or None where it filled a target. */
VH_PY_FUNCTION(read)
{
    VH_PY_CALL;
    vh_client *client;
    PyObject *list;
    unsigned flags;
    if (!PyArg_ParseTuple(args, "O&OI", vh_py_to_client, &client, &list, &flags))
        return NULL;
    size_t count;
    vh_read *reads = vh_py_to_array(list, sizeof *reads, vh_py_to_read, &count);
    vh_tensor **values = reads ? vh_py_results(count) : NULL;
    if (!values || !VH_PY_RUN(read_all(client, reads, count, flags, values)))
        return NULL;
    return vh_py_from_array(values, count, sizeof *values, vh_py_from_tensor);
}

static int to_double(PyObject *number, void *out)
{
    return PyArg_Parse(number, "d", out);
}

static int to_scalars(PyObject *list, void *out)
{
    vh_update *update = out;
    update->scalars = vh_py_to_array(list, sizeof(double), to_double, &update->scalar_count);
    return update->scalars != NULL;
}

int vh_py_to_update(PyObject *item, void *out)
{
    vh_update *update = out;
    return PyArg_ParseTuple(item, "iO&O&O&|O&O&", &update->rule, vh_py_to_variable,
                            &update->variables[0], vh_py_to_tensor, &update->operand,
                            vh_py_to_tensor, &update->ids, to_bags, &update->bags, to_scalars,
                            update);
}

/* With `fetch`, gives the new value of the first update's variable. */
VH_PY_FUNCTION(update)
{
    VH_PY_CALL;
    vh_client *client;
    PyObject *list;
    unsigned flags;
    int fetch;
    if (!PyArg_ParseTuple(args, "O&OIp", vh_py_to_client, &client, &list, &flags, &fetch))
        return NULL;
    size_t count;
    vh_update *updates = vh_py_to_array(list, sizeof *updates, vh_py_to_update, &count);
    vh_tensor **result = updates ? vh_py_results(1) : NULL;
    if (!result)
        return NULL;
    updates[0].result = fetch ? result : NULL;
    if (!VH_PY_RUN(vh_client_update(client, updates, count, NULL, flags)))
        return NULL;
    return vh_py_from_tensor(result);
}

VH_PY_FUNCTION(assign)
{
    VH_PY_CALL;
    vh_variable *variable;
    vh_tensor *value;
    unsigned flags;
    return VH_PY_NONE_IF(PyArg_ParseTuple(args, "O&O&I", vh_py_to_variable, &variable,
                                          vh_py_to_tensor, &value, &flags) &&
                         VH_PY_RUN(vh_variable_assign(variable, value, flags)));
}

static vh_status assign_together(vh_client *client, const vh_update *writes, size_t count,
                                 unsigned flags)
{
    vh_transaction *transaction = NULL;
    vh_status status = vh_transaction_begin(client, 0, &transaction);
    for (size_t i = 0; status == VH_OK && i < count; i++)
        status = vh_transaction_write(transaction, writes[i].variables[0], NULL, writes[i].operand);
    if (status == VH_OK)
        status = vh_transaction_commit(transaction, flags);
    vh_transaction_free(transaction);
    return status;
}

VH_PY_FUNCTION(assign_all)
{
    VH_PY_CALL;
    vh_client *client;
    PyObject *list;
    unsigned flags;
    if (!PyArg_ParseTuple(args, "O&OI", vh_py_to_client, &client, &list, &flags))
        return NULL;
    size_t count;
    const vh_update *writes = vh_py_to_array(list, sizeof *writes, vh_py_to_update, &count);
    return VH_PY_NONE_IF(writes && VH_PY_RUN(assign_together(client, writes, count, flags)));
}

VH_PY_FUNCTION(compare_and_assign)
{
    VH_PY_CALL;
    vh_variable *variable;
    uint64_t version;
    vh_tensor *value;
    unsigned flags;
    bool assigned = false;
    if (!PyArg_ParseTuple(args, "O&O&O&I", vh_py_to_variable, &variable, vh_py_to_count, &version,
                          vh_py_to_tensor, &value, &flags) ||
        !VH_PY_RUN(vh_variable_compare_and_assign(variable, version, value, flags,
                                                  flags & VH_NO_WAIT ? NULL : &assigned)))
        return NULL;
    return flags & VH_NO_WAIT ? Py_NewRef(Py_None) : PyBool_FromLong(assigned);
}

VH_PY_FUNCTION(set_learning_rate)
{
    VH_PY_CALL;
    vh_variable *variable;
    double rate;
    unsigned flags;
    return VH_PY_NONE_IF(
        PyArg_ParseTuple(args, "O&dI", vh_py_to_variable, &variable, &rate, &flags) &&
        VH_PY_RUN(vh_variable_set_learning_rate(variable, rate, flags)));
}

VH_PY_FUNCTION(delete)
{
    VH_PY_CALL;
    vh_variable *variable;
    unsigned flags;
    return VH_PY_NONE_IF(PyArg_ParseTuple(args, "O&I", vh_py_to_variable, &variable, &flags) &&
                         VH_PY_RUN(vh_variable_delete(variable, flags)));
}

int vh_py_add_variables(PyObject *module)
{
    static PyMethodDef functions[] = {VH_PY_ENTRY(check_optimizer),
                                      VH_PY_ENTRY(create),
                                      VH_PY_ENTRY(find),
                                      VH_PY_ENTRY(move),
                                      VH_PY_ENTRY(slots),
                                      VH_PY_ENTRY(partitions),
                                      VH_PY_ENTRY(definition),
                                      VH_PY_ENTRY(stat),
                                      VH_PY_ENTRY(read),
                                      VH_PY_ENTRY(update),
                                      VH_PY_ENTRY(assign),
                                      VH_PY_ENTRY(assign_all),
                                      VH_PY_ENTRY(compare_and_assign),
                                      VH_PY_ENTRY(set_learning_rate),
                                      VH_PY_ENTRY(delete),
                                      {0}};
    return PyModule_AddFunctions(module, functions);
}
