/* The parts of varhold._graph. */
#pragma once

#include "python/native/binding.h"
#include "varhold/session.h"

int vh_py_to_graph(PyObject *handle, void *out);
int vh_py_to_session(PyObject *handle, void *out);

int vh_py_add_builder(PyObject *module);
int vh_py_add_sessions(PyObject *module);
int vh_py_add_loops(PyObject *module);
int vh_py_add_models(PyObject *module);
