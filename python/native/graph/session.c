/* Sessions: opening them, and single runs. */
#include "python/native/graph/graph.h"

static vh_status close_session(void *session)
{
    vh_session_free(session);
    return VH_OK;
}

static const vh_py_kind session_kind = {"session", close_session, .waits = true, .exclusive = true};

int vh_py_to_session(PyObject *handle, void *out)
{
    return vh_py_handle_use(handle, &session_kind, out);
}

/* The model is `path`, or else `graph`. */
VH_PY_FUNCTION(open_session)
{
    VH_PY_CALL;
    vh_client *client;
    const char *path;
    PyObject *built;
    vh_graph *graph = NULL;
    vh_session_options options = {sizeof options, .interrupted = vh_py_interrupted};
    int keep, replace, read_only;
    if (!PyArg_ParseTuple(args, "O&O&OzO&ppO&O&zO&p", vh_py_to_client, &client, vh_py_to_path,
                          &path, &built, &options.scope, vh_py_to_strings, &options.workers, &keep,
                          &replace, vh_py_to_strings, &options.set, vh_py_to_strings,
                          &options.plugins, &options.tags, vh_py_to_count, &options.seed,
                          &read_only) ||
        (built != Py_None && !vh_py_to_graph(built, &graph)))
        return NULL;
    options.conflict = keep ? VH_KEEP : replace ? VH_REPLACE : VH_REFUSE;
    options.read_only = read_only;
    vh_session *session = NULL;
    bool opened = VH_PY_RUN(graph ? vh_session_open_graph(client, graph, &options, &session)
                                  : vh_session_open(client, path, &options, &session));
    PyObject *handle = session ? vh_py_handle_new(&session_kind, session, call.subject) : NULL;
    if (!opened)
        Py_CLEAR(handle);
    return handle;
}

VH_PY_FUNCTION(bind)
{
    VH_PY_CALL;
    vh_session *session;
    return VH_PY_NONE_IF(PyArg_ParseTuple(args, "O&", vh_py_to_session, &session) &&
                         VH_PY_RUN(vh_session_bind(session)));
}

VH_PY_FUNCTION(feed_dtype)
{
    VH_PY_CALL;
    vh_session *session;
    const char *tensor;
    vh_dtype dtype;
    vh_shape shape;
    if (!PyArg_ParseTuple(args, "O&s", vh_py_to_session, &session, &tensor) ||
        !VH_PY_RUN(vh_session_describe(session, tensor, &dtype, &shape)))
        return NULL;
    return PyLong_FromLong(dtype);
}

static PyObject *from_port(const void *item)
{
    const vh_port *port = item;
    return Py_BuildValue("sziO&", port->name, port->tensor, port->dtype, vh_py_from_shape,
                         &port->shape);
}

VH_PY_FUNCTION(signature)
{
    VH_PY_CALL;
    vh_session *session;
    const char *key;
    vh_signature_ports ports;
    if (!PyArg_ParseTuple(args, "O&s", vh_py_to_session, &session, &key) ||
        !VH_PY_RUN(vh_session_signature(session, key, &ports)))
        return NULL;
    return Py_BuildValue(
        "NN", vh_py_from_array(ports.inputs, ports.input_count, sizeof(vh_port), from_port),
        vh_py_from_array(ports.outputs, ports.output_count, sizeof(vh_port), from_port));
}

static int to_feed(PyObject *pair, void *out)
{
    vh_named_tensor *feed = out;
    return PyArg_ParseTuple(pair, "sO&", &feed->name, vh_py_to_tensor, &feed->value);
}

VH_PY_FUNCTION(run)
{
    VH_PY_CALL;
    vh_session *session;
    vh_run run = {0};
    PyObject *feeds;
    if (!PyArg_ParseTuple(args, "O&O&OO&", vh_py_to_session, &session, vh_py_to_strings,
                          &run.fetches, &feeds, vh_py_to_strings, &run.targets))
        return NULL;
    run.fetch_count = g_strv_length((char **)run.fetches);
    run.target_count = g_strv_length((char **)run.targets);
    run.feeds = vh_py_to_array(feeds, sizeof *run.feeds, to_feed, &run.feed_count);
    vh_tensor **values = run.feeds ? vh_py_results(run.fetch_count) : NULL;
    if (!values || !VH_PY_RUN(vh_session_run(session, &run, values)))
        return NULL;
    return vh_py_from_array(values, run.fetch_count, sizeof *values, vh_py_from_tensor);
}

VH_PY_FUNCTION(call)
{
    VH_PY_CALL;
    vh_session *session;
    const char *key;
    PyObject *list;
    vh_signature_ports ports;
    if (!PyArg_ParseTuple(args, "O&sO", vh_py_to_session, &session, &key, &list) ||
        !VH_PY_RUN(vh_session_signature(session, key, &ports)))
        return NULL;
    size_t count;
    const vh_named_tensor *feeds = vh_py_to_array(list, sizeof *feeds, to_feed, &count);
    vh_tensor **values = feeds ? vh_py_results(ports.output_count) : NULL;
    if (!values || !VH_PY_RUN(vh_session_call(session, key, feeds, count, values)))
        return NULL;
    return vh_py_from_array(values, ports.output_count, sizeof *values, vh_py_from_tensor);
}

int vh_py_add_sessions(PyObject *module)
{
    static PyMethodDef functions[] = {VH_PY_ENTRY(open_session),
                                      VH_PY_ENTRY(bind),
                                      VH_PY_ENTRY(feed_dtype),
                                      VH_PY_ENTRY(signature),
                                      VH_PY_ENTRY(run),
                                      VH_PY_ENTRY(call),
                                      {0}};
    return PyModule_AddFunctions(module, functions);
}
