/* varhold._store: libvarhold for the Python package. _store.pyi lists what it offers. */
#include "python/native/binding.h"

#include "varhold/table.h"

static int add_constants(PyObject *module)
{
#define CONSTANT(name)   \
    {                    \
        #name, VH_##name \
    }
    static const struct {
        const char *name;
        long value;
    } constants[] = {CONSTANT(NO_WAIT),     CONSTANT(PER_SERVER),
                     CONSTANT(ASSIGN),      CONSTANT(ADD),
                     CONSTANT(SUBTRACT),    CONSTANT(MULTIPLY),
                     CONSTANT(MIN),         CONSTANT(MAX),
                     CONSTANT(PUSH),        CONSTANT(START),
                     CONSTANT(WITH_TABLES), CONSTANT(POOL_SUM),
                     CONSTANT(POOL_MEAN),   CONSTANT(SCAN_VALUES),
                     CONSTANT(SCAN_ROWS),   CONSTANT(SCAN_CANDIDATES)};
    for (size_t i = 0; i < G_N_ELEMENTS(constants); i++) {
        if (PyModule_AddIntConstant(module, constants[i].name, constants[i].value) < 0)
            return -1;
    }
    return PyModule_AddStringConstant(module, "VERSION", vh_version());
}

PyMODINIT_FUNC PyInit__store(void);
PyMODINIT_FUNC PyInit__store(void)
{
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "varhold._store", .m_size = -1};
    PyObject *module = PyModule_Create(&definition);
    if (module && (add_constants(module) < 0 || vh_py_add_handles(module) < 0 ||
                   vh_py_add_values(module) < 0 || vh_py_add_client(module) < 0 ||
                   vh_py_add_variables(module) < 0 || vh_py_add_tables(module) < 0 ||
                   vh_py_add_checkpoints(module) < 0 || vh_py_add_pending(module) < 0 ||
                   vh_py_add_members(module) < 0 || vh_py_add_monitor(module) < 0))
        Py_CLEAR(module);
    return module;
}
