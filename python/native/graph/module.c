/* varhold._graph: libvarhold-graph for the Python package. _graph.pyi lists what it offers. */
#include "python/native/graph/graph.h"

PyMODINIT_FUNC PyInit__graph(void);
PyMODINIT_FUNC PyInit__graph(void)
{
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "varhold._graph", .m_size = -1};
    PyObject *module = PyModule_Create(&definition);
    if (module && (vh_py_add_builder(module) < 0 || vh_py_add_sessions(module) < 0 ||
                   vh_py_add_loops(module) < 0 || vh_py_add_models(module) < 0))
        Py_CLEAR(module);
    return module;
}
