/* Handles. The library forbids freeing what another thread uses; here closing waits for it. */
#include "python/native/binding.h"

#include <unistd.h>

struct vh_py_handle {
    PyObject base;
    const vh_py_kind *kind;
    void *object;         /* NULL once it is freed. */
    vh_py_handle *parent; /* Counted. */
    GQueue children;      /* Those whose objects are not freed. Not counted. */
    GList link;
    size_t users; /* Calls that use it or a descendant. */
    bool closed;  /* No new call may. */
    pid_t process;
};

static PyTypeObject *handle_type;

PyObject *vh_py_handle_new(const vh_py_kind *kind, void *object, vh_py_handle *parent)
{
    vh_py_handle *handle = (vh_py_handle *)PyType_GenericAlloc(handle_type, 0);
    if (!handle) {
        kind->close(object);
        return NULL;
    }
    handle->kind = kind;
    handle->object = object;
    handle->process = parent ? parent->process : getpid();
    if (parent) {
        handle->parent = (vh_py_handle *)Py_NewRef(&parent->base);
        handle->link.data = handle;
        g_queue_push_tail_link(&parent->children, &handle->link);
    }
    return &handle->base;
}

vh_py_handle *vh_py_handle_parent(const vh_py_handle *handle)
{
    return handle->parent;
}

/* The outermost of `handle` and its ancestors that is closed, if any. */
static const vh_py_handle *find_closed(const vh_py_handle *handle)
{
    const vh_py_handle *found = NULL;
    for (; handle; handle = handle->parent)
        found = handle->closed ? handle : found;
    return found;
}

bool vh_py_handle_is_closed(const vh_py_handle *handle)
{
    return find_closed(handle) != NULL;
}

static bool is_within(const vh_py_handle *handle, const vh_py_handle *ancestor)
{
    while (handle && handle != ancestor)
        handle = handle->parent;
    return handle != NULL;
}

/* Refuses what would wait for a call that this same thread is in the middle of. */
static vh_status check_reentry(const vh_py_handle *handle, bool closing)
{
    const vh_py_handle *root = handle;
    while (root->parent)
        root = root->parent;
    for (const vh_py_call *call = vh_py_current_call()->outer; call; call = call->outer) {
        if ((call->in_handler && is_within(call->subject, root)) ||
            ((closing || handle->kind->exclusive) && is_within(call->subject, handle)))
            return vh_fail(VH_BUSY,
                           "a signal handler or callback cannot use the %s whose call it "
                           "interrupts; raise an exception or set a flag there",
                           call->in_handler ? root->kind->name : handle->kind->name);
    }
    return VH_OK;
}

[[gnu::nonnull]] static void unpin(void *data)
{
    for (vh_py_handle *handle = data; handle; handle = handle->parent)
        handle->users--;
    Py_DECREF(data);
}

int vh_py_handle_use(PyObject *handle, const vh_py_kind *kind, void *out)
{
    vh_py_handle *used = (vh_py_handle *)handle;
    if (!Py_IS_TYPE(handle, handle_type) || used->kind != kind)
        return vh_py_check(vh_fail(VH_INVALID_ARGUMENT, "expected a %s", kind->name));
    const vh_py_handle *closed = find_closed(used);
    if (closed)
        return vh_py_check(vh_fail(VH_INVALID_ARGUMENT, "the %s is closed", closed->kind->name));
    if (!vh_py_check(check_reentry(used, false)))
        return 0;
    for (vh_py_handle *pinned = used; pinned; pinned = pinned->parent)
        pinned->users++;
    vh_py_defer(unpin, Py_NewRef(handle));
    vh_py_call *call = vh_py_current_call();
    call->subject = call->subject ? call->subject : used;
    *(void **)out = used->object;
    return 1;
}

/* Other threads' calls see that it is closed within a tenth of a second, and give up. */
static void wait_for_users(const vh_py_handle *handle)
{
    while (handle->users > 0) {
        PyThreadState *thread = PyEval_SaveThread();
        g_usleep(1000);
        PyEval_RestoreThread(thread);
    }
}

static bool free_object(vh_py_handle *handle, void *object)
{
    if (!handle->kind->waits)
        return vh_py_check(handle->kind->close(object));
    VH_PY_CALL;
    /* While the GIL is away, no ancestor may be freed. */
    for (vh_py_handle *pinned = handle; pinned; pinned = pinned->parent)
        pinned->users++;
    bool freed = VH_PY_RUN(handle->kind->close(object));
    for (vh_py_handle *pinned = handle; pinned; pinned = pinned->parent)
        pinned->users--;
    return freed;
}

static bool close_handle(vh_py_handle *handle)
{
    handle->closed = true;
    /* After a fork, the threads that held its locks are gone, so its memory is just left. */
    bool ours = !handle->kind->waits || handle->process == getpid();
    if (ours)
        wait_for_users(handle);
    void *object = g_steal_pointer(&handle->object);
    if (!object)
        return true;
    if (handle->parent)
        g_queue_unlink(&handle->parent->children, &handle->link);
    while (ours && handle->children.head) {
        PyObject *child = Py_NewRef(handle->children.head->data);
        if (!close_handle((vh_py_handle *)child))
            PyErr_WriteUnraisable(NULL);
        Py_DECREF(child);
        wait_for_users(handle);
    }
    return !ours || free_object(handle, object);
}

static PyObject *close_method(PyObject *self, PyObject *Py_UNUSED(args))
{
    VH_PY_CALL;
    vh_py_handle *handle = (vh_py_handle *)self;
    return VH_PY_NONE_IF(vh_py_check(check_reentry(handle, true)) && close_handle(handle));
}

static PyObject *is_closed_method(PyObject *self, PyObject *Py_UNUSED(args))
{
    return PyBool_FromLong(vh_py_handle_is_closed((vh_py_handle *)self));
}

static void deallocate(PyObject *self)
{
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    vh_py_handle *handle = (vh_py_handle *)self;
    if (!close_handle(handle))
        PyErr_WriteUnraisable(NULL);
    Py_XDECREF((PyObject *)handle->parent);
    PyErr_Restore(type, value, traceback);
    PyObject_Free(self);
    Py_DECREF(handle_type);
}

int vh_py_add_handles(PyObject *module)
{
    static PyMethodDef methods[] = {{"close", close_method, METH_NOARGS, NULL},
                                    {"is_closed", is_closed_method, METH_NOARGS, NULL},
                                    {0}};
    PyType_Slot slots[] = {{Py_tp_dealloc, deallocate}, {Py_tp_methods, methods}, {0}};
    PyType_Spec spec = {"varhold._store.Handle", sizeof(vh_py_handle), 0,
                        Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots};
    handle_type = (PyTypeObject *)PyType_FromSpec(&spec);
    return handle_type ? PyModule_AddType(module, handle_type) : -1;
}
