/* A cluster's status. */
#include "python/native/binding.h"

#include "varhold/monitor.h"

static vh_status look_once(const char *cluster, const vh_monitor_options *options, char **json)
{
    vh_monitor *monitor;
    VH_TRY(vh_monitor_open(cluster, options, &monitor));
    vh_status status = vh_monitor_look(monitor, json);
    vh_monitor_free(monitor);
    return status;
}

VH_PY_FUNCTION(status)
{
    VH_PY_CALL;
    vh_monitor_options options = {sizeof options, .interrupted = vh_py_interrupted};
    const char *cluster;
    g_autofree char *json = NULL;
    if (!PyArg_ParseTuple(args, "O&ddO&", vh_py_to_path, &cluster, &options.interval,
                          &options.timeout, vh_py_to_path, &options.key_file) ||
        !VH_PY_RUN(look_once(cluster, &options, &json)))
        return NULL;
    return PyUnicode_FromString(json);
}

int vh_py_add_monitor(PyObject *module)
{
    static PyMethodDef functions[] = {VH_PY_ENTRY(status), {0}};
    return PyModule_AddFunctions(module, functions);
}
