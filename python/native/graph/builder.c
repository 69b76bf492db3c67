/* Building graphs. These calls keep the GIL, which gives a graph its one thread at a time. */
#include "python/native/graph/graph.h"

static vh_status close_graph(void *graph)
{
    vh_graph_free(graph);
    return VH_OK;
}

static const vh_py_kind graph_kind = {"graph", close_graph};

int vh_py_to_graph(PyObject *handle, void *out)
{
    return vh_py_handle_use(handle, &graph_kind, out);
}

VH_PY_FUNCTION(new_graph)
{
    return PyArg_ParseTuple(args, "") ? vh_py_handle_new(&graph_kind, vh_graph_new(), NULL) : NULL;
}

VH_PY_FUNCTION(add_node)
{
    VH_PY_CALL;
    vh_graph *graph;
    const char *name, *op, **inputs;
    return VH_PY_NONE_IF(
        PyArg_ParseTuple(args, "O&ssO&", vh_py_to_graph, &graph, &name, &op, vh_py_to_strings,
                         &inputs) &&
        vh_py_check(vh_graph_add_node(graph, name, op, inputs, g_strv_length((char **)inputs))));
}

VH_PY_FUNCTION(add_value)
{
    VH_PY_CALL;
    vh_graph *graph;
    const char *name;
    vh_tensor *value;
    int is_variable;
    return VH_PY_NONE_IF(PyArg_ParseTuple(args, "O&sO&p", vh_py_to_graph, &graph, &name,
                                          vh_py_to_tensor, &value, &is_variable) &&
                         vh_py_check((is_variable ? vh_graph_add_variable
                                                  : vh_graph_add_constant)(graph, name, value)));
}

VH_PY_FUNCTION(add_placeholder)
{
    VH_PY_CALL;
    vh_graph *graph;
    const char *name;
    int dtype;
    vh_shape *shape;
    return VH_PY_NONE_IF(PyArg_ParseTuple(args, "O&siO&", vh_py_to_graph, &graph, &name, &dtype,
                                          vh_py_to_shape, &shape) &&
                         vh_py_check(vh_graph_add_placeholder(graph, name, dtype, shape)));
}

VH_PY_FUNCTION(set_device)
{
    VH_PY_CALL;
    vh_graph *graph;
    const char *node, *device;
    return VH_PY_NONE_IF(PyArg_ParseTuple(args, "O&ss", vh_py_to_graph, &graph, &node, &device) &&
                         vh_py_check(vh_graph_set_device(graph, node, device)));
}

#define PARSER(kind, format)                        \
    static int to_##kind(PyObject *item, void *out) \
    {                                               \
        return PyArg_Parse(item, format, out);      \
    }
PARSER(type, "i")
PARSER(int64, "L")
PARSER(float32, "f")
PARSER(function, "s")
#define to_tensor vh_py_to_tensor
#define to_string vh_py_to_string

static int to_boolean(PyObject *item, void *out)
{
    *(bool *)out = item == Py_True;
    return 1;
}

static int to_shape(PyObject *item, void *out)
{
    static const vh_shape unknown = {-1};
    *(const vh_shape **)out = &unknown;
    return item == Py_None || vh_py_to_shape(item, out);
}

/* The value comes as a list either way. `kind` is one of the names in VH_GRAPH_ATTR_KINDS. */
VH_PY_FUNCTION(set_attribute)
{
    VH_PY_CALL;
    vh_graph *graph;
    const char *node, *name, *kind;
    PyObject *list;
    int is_list;
    size_t count;
    if (!PyArg_ParseTuple(args, "O&sssOp", vh_py_to_graph, &graph, &node, &name, &kind, &list,
                          &is_list))
        return NULL;
#define SET_IF(wanted, T)                                                                        \
    if (strcmp(kind, #wanted) == 0) {                                                            \
        T *values = vh_py_to_array(list, sizeof(T), to_##wanted, &count);                        \
        return VH_PY_NONE_IF(                                                                    \
            values &&                                                                            \
            vh_py_check(is_list ? vh_graph_set_##wanted##_list(graph, node, name, values, count) \
                                : vh_graph_set_##wanted(graph, node, name, values[0])));         \
    }
    VH_GRAPH_ATTR_KINDS(SET_IF)
    return PyErr_Format(PyExc_ValueError, "'%s' is no kind of attribute", kind);
}

VH_PY_FUNCTION(save_graph)
{
    VH_PY_CALL;
    vh_graph *graph;
    const char *path;
    return VH_PY_NONE_IF(
        PyArg_ParseTuple(args, "O&O&", vh_py_to_graph, &graph, vh_py_to_path, &path) &&
        vh_py_check(vh_graph_save(graph, path)));
}

int vh_py_add_builder(PyObject *module)
{
    static PyMethodDef functions[] = {VH_PY_ENTRY(new_graph),  VH_PY_ENTRY(add_node),
                                      VH_PY_ENTRY(add_value),  VH_PY_ENTRY(add_placeholder),
                                      VH_PY_ENTRY(set_device), VH_PY_ENTRY(set_attribute),
                                      VH_PY_ENTRY(save_graph), {0}};
    return PyModule_AddFunctions(module, functions);
}
