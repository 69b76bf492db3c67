/* Model files: describing them, and exporting them with trained values. */
#include "python/native/graph/graph.h"

#include "varhold/model.h"

VH_PY_FUNCTION(describe)
{
    VH_PY_CALL;
    const char *path;
    vh_session_options options = {sizeof options};
    g_autofree char *json = NULL;
    if (!PyArg_ParseTuple(args, "O&O&z", vh_py_to_path, &path, vh_py_to_strings, &options.plugins,
                          &options.tags) ||
        !VH_PY_RUN(vh_model_describe(path, &options, &json)))
        return NULL;
    return PyUnicode_FromString(json);
}

VH_PY_FUNCTION(list_ops)
{
    g_autofree char *json = PyArg_ParseTuple(args, "") ? vh_list_ops() : NULL;
    return json ? PyUnicode_FromString(json) : NULL;
}

VH_PY_FUNCTION(export)
{
    VH_PY_CALL;
    vh_session *session;
    const char *out;
    vh_meter meter;
    return VH_PY_NONE_IF(PyArg_ParseTuple(args, "O&O&O&", vh_py_to_session, &session, vh_py_to_path,
                                          &out, vh_py_to_meter, &meter) &&
                         VH_PY_RUN(vh_session_export(session, out, &meter)));
}

int vh_py_add_models(PyObject *module)
{
    static PyMethodDef functions[] = {
        VH_PY_ENTRY(describe), VH_PY_ENTRY(list_ops), VH_PY_ENTRY(export), {0}};
    return PyModule_AddFunctions(module, functions);
}
