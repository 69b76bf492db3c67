/* Pipelined calls: starting them, and taking their results. */
#include "python/native/binding.h"

typedef struct {
    vh_pending *pending;
    PyObject *kept; /* What owns the buffers that it fills, or NULL. */
} operation;

static vh_status close_operation(void *object)
{
    g_autofree operation *closed = object;
    vh_pending_free(closed->pending);
    if (closed->kept) {
        PyGILState_STATE state = PyGILState_Ensure();
        Py_DECREF(closed->kept);
        PyGILState_Release(state);
    }
    return VH_OK;
}

static const vh_py_kind pending_kind = {"operation", close_operation, .waits = true};

PyObject *vh_py_from_pending(bool succeeded, vh_pending *pending, vh_py_handle *client,
                             PyObject *kept)
{
    if (!pending)
        return NULL;
    operation started = {pending, Py_XNewRef(kept)};
    PyObject *handle = vh_py_handle_new(&pending_kind, g_memdup2(&started, sizeof started), client);
    if (!succeeded)
        Py_CLEAR(handle);
    return handle;
}

static int to_pending(PyObject *handle, void *out)
{
    operation *used;
    if (!vh_py_handle_use(handle, &pending_kind, &used))
        return 0;
    *(vh_pending **)out = used->pending;
    return 1;
}

/* The caller leaves the list as it is, since it keeps the targets alive. */
VH_PY_FUNCTION(start_read)
{
    VH_PY_CALL;
    vh_client *client;
    PyObject *list;
    unsigned flags;
    if (!PyArg_ParseTuple(args, "O&OI", vh_py_to_client, &client, &list, &flags))
        return NULL;
    size_t count;
    vh_pending *pending = NULL;
    const vh_read *reads = vh_py_to_array(list, sizeof *reads, vh_py_to_read, &count);
    bool started = reads && VH_PY_RUN(vh_client_start_read(client, reads, count, flags, &pending));
    return vh_py_from_pending(started, pending, call.subject, list);
}

VH_PY_FUNCTION(start_list)
{
    VH_PY_CALL;
    vh_client *client;
    const char *prefix;
    unsigned flags;
    vh_pending *pending = NULL;
    bool started = PyArg_ParseTuple(args, "O&sI", vh_py_to_client, &client, &prefix, &flags) &&
                   VH_PY_RUN(vh_client_start_list(client, prefix, flags, &pending));
    return vh_py_from_pending(started, pending, call.subject, NULL);
}

VH_PY_FUNCTION(start_increment)
{
    VH_PY_CALL;
    vh_variable *variable;
    vh_tensor *amount;
    vh_pending *pending = NULL;
    if (!PyArg_ParseTuple(args, "O&O&", vh_py_to_variable, &variable, vh_py_to_tensor, &amount))
        return NULL;
    bool started = VH_PY_RUN(vh_variable_start_increment(variable, amount, &pending));
    return vh_py_from_pending(started, pending, vh_py_handle_parent(call.subject), NULL);
}

VH_PY_FUNCTION(start_compare_and_assign)
{
    VH_PY_CALL;
    vh_variable *variable;
    uint64_t version;
    vh_tensor *value;
    vh_pending *pending = NULL;
    if (!PyArg_ParseTuple(args, "O&O&O&", vh_py_to_variable, &variable, vh_py_to_count, &version,
                          vh_py_to_tensor, &value))
        return NULL;
    bool started =
        VH_PY_RUN(vh_variable_start_compare_and_assign(variable, version, value, 0, &pending));
    return vh_py_from_pending(started, pending, vh_py_handle_parent(call.subject), NULL);
}

VH_PY_FUNCTION(poll)
{
    VH_PY_CALL;
    vh_pending *pending;
    bool ended = false;
    if (!PyArg_ParseTuple(args, "O&", to_pending, &pending) ||
        !VH_PY_RUN(vh_pending_poll(pending, &ended)))
        return NULL;
    return PyBool_FromLong(ended);
}

/* Gives its tensors and its variables. */
VH_PY_FUNCTION(finish)
{
    VH_PY_CALL;
    vh_pending *pending;
    double seconds;
    if (!PyArg_ParseTuple(args, "O&d", to_pending, &pending, &seconds) ||
        !VH_PY_RUN(vh_pending_wait(pending, seconds)))
        return NULL;
    g_autoptr(GPtrArray) tensors = g_ptr_array_new();
    for (vh_tensor *next; (next = vh_pending_tensor(pending, tensors->len));)
        g_ptr_array_add(tensors, next);
    return Py_BuildValue(
        "NN", vh_py_from_array(tensors->pdata, tensors->len, sizeof(void *), vh_py_from_tensor),
        vh_py_from_variables(vh_pending_variables(pending), vh_py_handle_parent(call.subject)));
}

int vh_py_add_pending(PyObject *module)
{
    static PyMethodDef functions[] = {VH_PY_ENTRY(start_read),
                                      VH_PY_ENTRY(start_list),
                                      VH_PY_ENTRY(start_increment),
                                      VH_PY_ENTRY(start_compare_and_assign),
                                      VH_PY_ENTRY(poll),
                                      VH_PY_ENTRY(finish),
                                      {0}};
    return PyModule_AddFunctions(module, functions);
}
