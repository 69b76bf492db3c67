/* Tables: what they have beyond variables. Gathers and pushes go through variable.c. */
#include "python/native/binding.h"

#include "varhold/table.h"

static vh_status close_scan(void *scan)
{
    vh_table_scan_free(scan);
    return VH_OK;
}

static const vh_py_kind scan_kind = {"scan", close_scan, .waits = true};

static int to_scan(PyObject *handle, void *out)
{
    return vh_py_handle_use(handle, &scan_kind, out);
}

static int to_settings(PyObject *json, void *out)
{
    const char *text;
    return PyArg_Parse(json, "s", &text) && vh_py_check(vh_table_settings_from_json(text, out));
}

/* A dict of tensors by the names of the table's slots. */
static bool read_slots(PyObject *slots, const vh_variable *table, vh_table_page *page)
{
    Py_ssize_t taken = 0;
    for (int i = 0; vh_variable_slot_name(table, i); i++) {
        PyObject *slot = PyDict_GetItemString(slots, vh_variable_slot_name(table, i));
        if (slot && !vh_py_to_tensor(slot, &page->slots[i]))
            return false;
        taken += slot != NULL;
    }
    return taken == PyDict_Size(slots) ||
           vh_py_check(vh_fail(VH_INVALID_ARGUMENT,
                               "table '%s': a page has a slot that its optimizer lacks",
                               vh_variable_name(table)));
}

/* A call of its own, so that each page is let go before the next is made. */
static bool write_page(vh_transaction *transaction, const vh_variable *table, PyObject *item)
{
    VH_PY_CALL;
    call.subject = call.outer->subject;
    vh_table_page page = {0};
    PyObject *slots;
    return PyArg_ParseTuple(item, "O&O&O!O&O&", vh_py_to_tensor, &page.ids, vh_py_to_tensor,
                            &page.values, &PyDict_Type, &slots, vh_py_to_tensor, &page.sights,
                            vh_py_to_tensor, &page.ages) &&
           read_slots(slots, table, &page) &&
           VH_PY_RUN(vh_transaction_write_page(transaction, table, &page));
}

static bool write_pages(vh_transaction *transaction, const vh_variable *table, PyObject *pages)
{
    for (PyObject *item; (item = PyIter_Next(pages));) {
        bool written = write_page(transaction, table, item);
        Py_DECREF(item);
        if (!written)
            return false;
    }
    return !PyErr_Occurred();
}

/* Starts to make the table, unless its name is taken. Then `*table` stays NULL. */
static vh_status begin_table(vh_client *client, const vh_variable_spec *spec,
                             vh_transaction **transaction, vh_variable **table)
{
    vh_variable *stored = NULL;
    vh_status status = vh_client_find(client, spec->name, &stored);
    vh_variable_free(stored);
    if (status != VH_NOT_FOUND)
        return status;
    status = vh_transaction_begin(client, 0, transaction);
    return status == VH_OK ? vh_transaction_create(*transaction, spec, NULL, table) : status;
}

/* To lose the race for the name is no failure. */
static vh_status commit_table(vh_client *client, const char *name, vh_transaction *transaction)
{
    vh_status status = vh_transaction_commit(transaction, 0);
    if (status != VH_ABORTED)
        return status;
    g_autofree char *cause = g_strdup(vh_last_error());
    vh_variable *stored = NULL;
    status = vh_client_find(client, name, &stored);
    vh_variable_free(stored);
    return status == VH_NOT_FOUND ? vh_fail(VH_ABORTED, "%s", cause) : status;
}

static bool create_from_pages(vh_client *client, const vh_variable_spec *spec, PyObject *pages)
{
    VH_PY_CALL;
    call.subject = call.outer->subject;
    vh_transaction *transaction = NULL;
    vh_variable *table = NULL;
    bool done = VH_PY_RUN(begin_table(client, spec, &transaction, &table));
    if (done && table)
        done = write_pages(transaction, table, pages) &&
               VH_PY_RUN(commit_table(client, spec->name, transaction));
    /* Without the GIL, since another thread may need it to end its turn with the client. */
    PyThreadState *thread = PyEval_SaveThread();
    vh_transaction_free(transaction);
    PyEval_RestoreThread(thread);
    vh_variable_free(table);
    return done;
}

VH_PY_FUNCTION(create_table)
{
    VH_PY_CALL;
    vh_client *client;
    vh_optimizer optimizer = {0};
    vh_table_settings settings;
    vh_variable_spec spec = {.shape.rank = 2, .table = &settings};
    PyObject *pages;
    if (!PyArg_ParseTuple(args, "O&siLO&O&O", vh_py_to_client, &client, &spec.name, &spec.dtype,
                          &spec.shape.dims[1], vh_py_to_optimizer, &optimizer, to_settings,
                          &settings, &pages))
        return NULL;
    spec.optimizer = optimizer.kind == VH_NO_OPTIMIZER ? NULL : &optimizer;
    if (pages != Py_None && !create_from_pages(client, &spec, pages))
        return NULL;
    vh_variable *table = NULL;
    if (VH_PY_RUN(vh_client_create(client, &spec, NULL, 0, &table)))
        return vh_py_from_variable(table, call.subject);
    vh_variable_free(table);
    return NULL;
}

/* As JSON, or None for a variable that is no table. */
VH_PY_FUNCTION(table_settings)
{
    VH_PY_CALL;
    vh_variable *variable;
    if (!PyArg_ParseTuple(args, "O&", vh_py_to_variable, &variable))
        return NULL;
    const vh_table_settings *settings = vh_variable_table(variable);
    g_autofree char *json = settings ? vh_table_settings_to_json(settings) : NULL;
    return Py_BuildValue("z", json);
}

VH_PY_FUNCTION(remove_rows)
{
    VH_PY_CALL;
    vh_variable *table;
    vh_tensor *ids;
    unsigned flags;
    return VH_PY_NONE_IF(
        PyArg_ParseTuple(args, "O&O&I", vh_py_to_variable, &table, vh_py_to_tensor, &ids, &flags) &&
        VH_PY_RUN(vh_table_remove(table, ids, flags)));
}

VH_PY_FUNCTION(count_rows)
{
    VH_PY_CALL;
    vh_variable *table;
    vh_table_size size;
    if (!PyArg_ParseTuple(args, "O&", vh_py_to_variable, &table) ||
        !VH_PY_RUN(vh_table_count(table, &size)))
        return NULL;
    return Py_BuildValue("KK", (unsigned long long)size.rows, (unsigned long long)size.candidates);
}

/* Gives (handle, rows, candidates). */
VH_PY_FUNCTION(open_scan)
{
    VH_PY_CALL;
    vh_variable *table;
    unsigned fields;
    vh_table_scan *scan = NULL;
    bool opened = PyArg_ParseTuple(args, "O&I", vh_py_to_variable, &table, &fields) &&
                  VH_PY_RUN(vh_table_scan_open(table, fields, &scan));
    PyObject *handle = scan ? vh_py_handle_new(&scan_kind, scan, call.subject) : NULL;
    if (!opened || !handle) {
        Py_XDECREF(handle);
        return NULL;
    }
    vh_table_size size = vh_table_scan_size(scan);
    return Py_BuildValue("NKK", handle, (unsigned long long)size.rows,
                         (unsigned long long)size.candidates);
}

static PyObject *from_slots(const vh_variable *table, const vh_table_page *page)
{
    PyObject *slots = PyDict_New();
    for (int i = 0; slots && i < VH_MAX_SLOTS && page->slots[i]; i++) {
        PyObject *slot = vh_py_from_tensor(&page->slots[i]);
        if (!slot || PyDict_SetItemString(slots, vh_variable_slot_name(table, i), slot) < 0)
            Py_CLEAR(slots);
        Py_XDECREF(slot);
    }
    return slots;
}

/* Gives None at the end. */
VH_PY_FUNCTION(next_page)
{
    VH_PY_CALL;
    vh_table_scan *scan;
    vh_variable *table;
    __attribute__((cleanup(vh_table_page_clear))) vh_table_page page = {0};
    if (!PyArg_ParseTuple(args, "O&O&", to_scan, &scan, vh_py_to_variable, &table) ||
        !VH_PY_RUN(vh_table_scan_next(scan, &page)))
        return NULL;
    if (!page.ids)
        Py_RETURN_NONE;
    return Py_BuildValue("O&O&NO&O&", vh_py_from_tensor, &page.ids, vh_py_from_tensor, &page.values,
                         from_slots(table, &page), vh_py_from_tensor, &page.sights,
                         vh_py_from_tensor, &page.ages);
}

int vh_py_add_tables(PyObject *module)
{
    static PyMethodDef functions[] = {VH_PY_ENTRY(create_table),
                                      VH_PY_ENTRY(table_settings),
                                      VH_PY_ENTRY(remove_rows),
                                      VH_PY_ENTRY(count_rows),
                                      VH_PY_ENTRY(open_scan),
                                      VH_PY_ENTRY(next_page),
                                      {0}};
    return PyModule_AddFunctions(module, functions);
}
