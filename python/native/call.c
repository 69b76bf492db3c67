/* One call from Python: its temporaries, the GIL, signals and errors. */
#include "python/native/binding.h"

typedef struct {
    void (*run)(void *);
    void *data;
} cleanup_step;

static thread_local vh_py_call *current;

vh_py_call *vh_py_current_call(void)
{
    return current;
}

void vh_py_call_begin(vh_py_call *call)
{
    *call = (vh_py_call){.outer = current,
                         .cleanups = g_array_sized_new(FALSE, FALSE, sizeof(cleanup_step), 8)};
    current = call;
}

void vh_py_call_end(vh_py_call *call)
{
    for (guint i = call->cleanups->len; i-- > 0;) {
        cleanup_step step = g_array_index(call->cleanups, cleanup_step, i);
        step.run(step.data);
    }
    g_array_unref(call->cleanups);
    current = call->outer;
}

void vh_py_defer(void (*cleanup)(void *), void *data)
{
    g_array_append_vals(current->cleanups, &(cleanup_step){cleanup, data}, 1);
}

void *vh_py_scratch(size_t count, size_t size)
{
    void *memory = PyMem_Calloc(count, size);
    if (!memory)
        return PyErr_NoMemory();
    vh_py_defer(PyMem_Free, memory);
    return memory;
}

bool vh_py_check(vh_status status)
{
    if (status == VH_OK)
        return true;
    PyObject *message = PyUnicode_FromString(vh_last_error());
    PyObject *errors = message ? PyImport_ImportModule("varhold.errors") : NULL;
    PyObject *type = errors ? PyObject_CallMethod(errors, "for_status", "i", status) : NULL;
    if (type)
        PyErr_SetObject(type, message);
    Py_XDECREF(type);
    Py_XDECREF(errors);
    Py_XDECREF(message);
    return false;
}

void vh_py_release(vh_py_call *call)
{
    call->thread = PyEval_SaveThread();
}

bool vh_py_resume(vh_py_call *call, vh_status status)
{
    PyEval_RestoreThread(g_steal_pointer(&call->thread));
    if (call->raised[0]) {
        PyErr_Restore(call->raised[0], call->raised[1], call->raised[2]);
        memset(call->raised, 0, sizeof call->raised);
        return false;
    }
    if (status == VH_CANCELLED && vh_py_handle_is_closed(call->subject))
        vh_set_error("another thread closed it during the call");
    return vh_py_check(status);
}

/* Puts the pending exception aside, so that Python can run again before the call returns. */
static void keep_exception(vh_py_call *call)
{
    if (call->raised[0])
        PyErr_Clear();
    else
        PyErr_Fetch(&call->raised[0], &call->raised[1], &call->raised[2]);
}

bool vh_py_interrupted(void *)
{
    vh_py_call *call = current;
    if (!call || !call->thread || call->cancelled)
        return call && call->cancelled;
    PyEval_RestoreThread(g_steal_pointer(&call->thread));
    call->in_handler = true;
    if (PyErr_CheckSignals() < 0) {
        keep_exception(call);
        call->cancelled = true;
    }
    call->in_handler = false;
    call->cancelled |= vh_py_handle_is_closed(call->subject);
    vh_py_release(call);
    return call->cancelled;
}

bool vh_py_call_back(PyObject *callback, PyObject *(*make_arguments)(const void *),
                     const void *data)
{
    vh_py_call *call = current;
    PyEval_RestoreThread(g_steal_pointer(&call->thread));
    if (PyErr_CheckSignals() == 0 && callback != Py_None) {
        PyObject *arguments = make_arguments(data);
        Py_XDECREF(arguments ? PyObject_CallObject(callback, arguments) : NULL);
        Py_XDECREF(arguments);
    }
    if (PyErr_Occurred())
        keep_exception(call);
    bool go_on = !call->raised[0] && !vh_py_handle_is_closed(call->subject);
    vh_py_release(call);
    return go_on;
}

static PyObject *meter_arguments(const void *data)
{
    const unsigned long long *bytes = data;
    return Py_BuildValue("KK", bytes[0], bytes[1]);
}

static bool report_bytes(void *callback, uint64_t done, uint64_t total)
{
    return vh_py_call_back(callback, meter_arguments, (unsigned long long[]){done, total});
}

int vh_py_to_meter(PyObject *callback, void *out)
{
    *(vh_meter *)out = (vh_meter){report_bytes, callback};
    return 1;
}
