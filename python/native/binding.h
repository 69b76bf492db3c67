/*
 * What the two extension modules share. The second links to the first.
 *
 * A function starts with VH_PY_CALL, parses its arguments with the vh_py_to_ converters ("O&"), and
 * runs the library inside VH_PY_RUN. What converters make or pin lasts until the function returns.
 * All state here is guarded by the GIL.
 */
#pragma once

#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <glib.h>

#include "varhold/checkpoint.h"
#include "varhold/pending.h"

/* Calls. */

typedef struct vh_py_handle vh_py_handle;

typedef struct vh_py_call {
    struct vh_py_call *outer; /**< The call whose callback or signal handler made this one. */
    GArray *cleanups;
    vh_py_handle *subject; /**< The first handle among the arguments. */
    PyThreadState *thread; /**< Set while the GIL is released. */
    PyObject *raised[3];   /**< What a callback or a signal handler raised. */
    bool in_handler, cancelled;
} vh_py_call;

void vh_py_call_begin(vh_py_call *call);
void vh_py_call_end(vh_py_call *call);

/** This thread's innermost call. */
vh_py_call *vh_py_current_call(void);

#define VH_PY_CALL                                            \
    __attribute__((cleanup(vh_py_call_end))) vh_py_call call; \
    vh_py_call_begin(&call)

/** Runs `cleanup(data)` when the current call ends. */
void vh_py_defer(void (*cleanup)(void *), void *data);

/** Zeroed memory that lasts for the current call. NULL, with an exception, if there is none. */
void *vh_py_scratch(size_t count, size_t size);

/** Raises the exception for `status`, unless it is VH_OK, and says whether it is. */
bool vh_py_check(vh_status status);

/** Evaluates a status with the GIL released. False, with an exception, if anything failed. */
#define VH_PY_RUN(expression) (vh_py_release(&call), vh_py_resume(&call, (expression)))
void vh_py_release(vh_py_call *call);
bool vh_py_resume(vh_py_call *call, vh_status status);

#define VH_PY_NONE_IF(succeeded) ((succeeded) ? Py_NewRef(Py_None) : NULL)

/** The `interrupted` hook of every client. It runs Python's signal handlers. */
bool vh_py_interrupted(void *context);

/**
 * From inside VH_PY_RUN, runs signal handlers and then, unless `callback` is None, calls it with
 * the tuple `make_arguments(data)`. False if the work should stop.
 */
bool vh_py_call_back(PyObject *callback, PyObject *(*make_arguments)(const void *),
                     const void *data);

/* Handles: the library's objects, closed only once no call uses them or what belongs to them. */

typedef struct vh_py_kind {
    const char *name;
    vh_status (*close)(void *object);
    bool waits;     /**< Closing may, so it releases the GIL. */
    bool exclusive; /**< Its own callbacks must not use it. */
} vh_py_kind;

extern const vh_py_kind vh_py_client_kind, vh_py_variable_kind;

/** Takes over `object`, even on failure. `parent`, which may be NULL, closes it when it closes. */
PyObject *vh_py_handle_new(const vh_py_kind *kind, void *object, vh_py_handle *parent);
vh_py_handle *vh_py_handle_parent(const vh_py_handle *handle);
bool vh_py_handle_is_closed(const vh_py_handle *handle);

/** Sets `*out` to the handle's object, and pins it for the current call. */
int vh_py_handle_use(PyObject *handle, const vh_py_kind *kind, void *out);
int vh_py_to_client(PyObject *handle, void *out);
int vh_py_to_variable(PyObject *handle, void *out);

/*
 * Values. A tensor crosses as (dtype, shape, data), where the data is a contiguous buffer or a list
 * of bytes. None converts to NULL.
 */

int vh_py_to_tensor(PyObject *packed, void *out);  /**< vh_tensor *, borrowing the buffer. */
int vh_py_to_target(PyObject *packed, void *out);  /**< The same, to be written. */
int vh_py_to_shape(PyObject *tuple, void *out);    /**< vh_shape *; a size may be -1. */
int vh_py_to_box(PyObject *pair, void *out);       /**< vh_box *, from (start, size). */
int vh_py_to_count(PyObject *number, void *out);   /**< uint64_t */
int vh_py_to_path(PyObject *path, void *out);      /**< const char *, from anything path-like. */
int vh_py_to_string(PyObject *bytes, void *out);   /**< vh_string */
int vh_py_to_strings(PyObject *list, void *out);   /**< const char **, ended by NULL. */
int vh_py_to_meter(PyObject *callback, void *out); /**< vh_meter; None only watches for signals. */

int vh_py_to_optimizer(PyObject *json, void *out);    /**< vh_optimizer; None leaves it alone. */
int vh_py_to_consistency(PyObject *tuple, void *out); /**< vh_consistency */
int vh_py_to_read(PyObject *item, void *out);         /**< vh_read, from a Read of _store.pyi. */
int vh_py_to_update(PyObject *item, void *out);       /**< vh_update, from an Update. */

/** Converts each item of a list with `convert`, into scratch memory. NULL on failure. */
void *vh_py_to_array(PyObject *list, size_t item_size, int (*convert)(PyObject *, void *),
                     size_t *count);

/** A list of `convert(address of each item)`. */
PyObject *vh_py_from_array(const void *items, size_t count, size_t item_size,
                           PyObject *(*convert)(const void *));

/** Places for `count` tensors, which are freed when the current call ends. NULL on failure. */
vh_tensor **vh_py_results(size_t count);

/* These take the address of the value, so that they suit vh_py_from_array() and "O&". */
PyObject *vh_py_from_tensor(const void *tensor); /**< vh_tensor **; shares its memory. */
PyObject *vh_py_from_shape(const void *shape);   /**< None for an unknown rank. */
PyObject *vh_py_from_box(const void *box);
PyObject *vh_py_from_string(const void *text); /**< char ** */

/** A list of (handle, name, dtype, shape). */
PyObject *vh_py_from_variables(const vh_variable_list *list, vh_py_handle *parent);

/** The same for one variable, which it takes over. */
PyObject *vh_py_from_variable(vh_variable *variable, vh_py_handle *parent);

/** Takes over `pending`, which a failed call may have made. It holds `kept`, which may be NULL. */
PyObject *vh_py_from_pending(bool succeeded, vh_pending *pending, vh_py_handle *client,
                             PyObject *kept);

/** A flag beside the library's: the call gives a handle to the operation, and does not wait. */
#define VH_START (1 << 30)

/* The parts of the modules. */

#define VH_PY_FUNCTION(name) static PyObject *py_##name(PyObject *Py_UNUSED(module), PyObject *args)
#define VH_PY_ENTRY(name) {#name, py_##name, METH_VARARGS, NULL}

int vh_py_add_handles(PyObject *module);
int vh_py_add_values(PyObject *module);
int vh_py_add_client(PyObject *module);
int vh_py_add_monitor(PyObject *module);
int vh_py_add_variables(PyObject *module);
int vh_py_add_tables(PyObject *module);
int vh_py_add_checkpoints(PyObject *module);
int vh_py_add_pending(PyObject *module);
int vh_py_add_members(PyObject *module);
