/* Checkpoints: saving and restoring a store, and reading and writing files with no server. */
#include "python/native/binding.h"

#include "varhold/file.h"

#define REPORT __attribute__((cleanup(vh_checkpoint_report_clear))) vh_checkpoint_report

static PyObject *from_names(void *names)
{
    return vh_py_from_array(names, names ? g_strv_length(names) : 0, sizeof(char *),
                            vh_py_from_string);
}

static PyObject *from_report(const vh_checkpoint_report *report)
{
    return Py_BuildValue("O&nKO&O&", vh_py_from_string, &report->path,
                         (Py_ssize_t)report->variables, (unsigned long long)report->bytes,
                         from_names, report->missing, from_names, report->extra);
}

VH_PY_FUNCTION(save)
{
    VH_PY_CALL;
    vh_client *client;
    const char *path;
    vh_save_options options = {sizeof options};
    int numbered;
    uint64_t number, keep;
    REPORT report = {0};
    if (!PyArg_ParseTuple(args, "O&O&zO&O&O&pO&O&", vh_py_to_client, &client, vh_py_to_path, &path,
                          &options.scope, vh_py_to_strings, &options.patterns, vh_py_to_count,
                          &options.shard_bytes, vh_py_to_meter, &options.meter, &numbered,
                          vh_py_to_count, &number, vh_py_to_count, &keep) ||
        !VH_PY_RUN(numbered ? vh_client_save_numbered(client, path, number, keep, &options, &report)
                            : vh_client_save(client, path, &options, &report)))
        return NULL;
    return from_report(&report);
}

static int to_rename(PyObject *pair, void *out)
{
    vh_rename *rename = out;
    return PyArg_ParseTuple(pair, "ss", &rename->from, &rename->to);
}

VH_PY_FUNCTION(restore)
{
    VH_PY_CALL;
    vh_client *client;
    const char *path;
    vh_restore_options options = {sizeof options};
    PyObject *renames;
    int replace, strict, dry_run;
    if (!PyArg_ParseTuple(args, "O&O&zO&OipppO&", vh_py_to_client, &client, vh_py_to_path, &path,
                          &options.scope, vh_py_to_strings, &options.patterns, &renames,
                          &options.partitions, &replace, &strict, &dry_run, vh_py_to_meter,
                          &options.meter))
        return NULL;
    options.replace = replace;
    options.strict = strict;
    options.dry_run = dry_run;
    options.renames = vh_py_to_array(renames, sizeof(vh_rename), to_rename, &options.rename_count);
    REPORT report = {0};
    if (!options.renames || !VH_PY_RUN(vh_client_restore(client, path, &options, &report)))
        return NULL;
    return from_report(&report);
}

VH_PY_FUNCTION(newest_checkpoint)
{
    VH_PY_CALL;
    const char *path;
    g_autofree char *found = NULL;
    uint64_t number;
    if (!PyArg_ParseTuple(args, "O&", vh_py_to_path, &path) ||
        !VH_PY_RUN(vh_checkpoint_newest(path, &found, &number)))
        return NULL;
    return Py_BuildValue("O&K", vh_py_from_string, &found, (unsigned long long)number);
}

static int to_item(PyObject *pair, void *out)
{
    vh_checkpoint_item *item = out;
    return PyArg_ParseTuple(pair, "sO&", &item->name, vh_py_to_tensor, &item->value);
}

VH_PY_FUNCTION(write_checkpoint)
{
    VH_PY_CALL;
    const char *path;
    PyObject *list;
    vh_write_options options = {sizeof options};
    if (!PyArg_ParseTuple(args, "O&OO&O&", vh_py_to_path, &path, &list, vh_py_to_count,
                          &options.shard_bytes, vh_py_to_meter, &options.meter))
        return NULL;
    size_t count;
    const vh_checkpoint_item *items = vh_py_to_array(list, sizeof *items, to_item, &count);
    return VH_PY_NONE_IF(items &&
                         VH_PY_RUN(vh_checkpoint_write(path, NULL, items, count, &options)));
}

static vh_status close_checkpoint(void *checkpoint)
{
    vh_checkpoint_free(checkpoint);
    return VH_OK;
}

static const vh_py_kind checkpoint_kind = {"checkpoint", close_checkpoint, .exclusive = true};

static int to_checkpoint(PyObject *handle, void *out)
{
    return vh_py_handle_use(handle, &checkpoint_kind, out);
}

static PyObject *from_entries(void *checkpoint)
{
    size_t count = vh_checkpoint_count(checkpoint);
    PyObject *list = PyList_New((Py_ssize_t)count);
    for (size_t i = 0; list && i < count; i++) {
        const vh_checkpoint_entry *e = vh_checkpoint_at(checkpoint, i);
        PyObject *item = Py_BuildValue(
            "ssO&KNz", e->name, vh_dtype_name(e->dtype), vh_py_from_shape, &e->shape,
            (unsigned long long)e->bytes,
            vh_py_from_array(e->slices, e->slice_count, sizeof(vh_box), vh_py_from_box), e->alias);
        if (!item || PyList_SetItem(list, (Py_ssize_t)i, item) < 0)
            Py_CLEAR(list);
    }
    return list;
}

/* Gives (handle, path, format, entries). */
VH_PY_FUNCTION(open_checkpoint)
{
    VH_PY_CALL;
    const char *path;
    vh_checkpoint *checkpoint;
    if (!PyArg_ParseTuple(args, "O&", vh_py_to_path, &path) ||
        !VH_PY_RUN(vh_checkpoint_open(path, &checkpoint)))
        return NULL;
    PyObject *handle = vh_py_handle_new(&checkpoint_kind, checkpoint, NULL);
    if (!handle)
        return NULL;
    path = vh_checkpoint_path(checkpoint);
    return Py_BuildValue("NO&sO&", handle, vh_py_from_string, &path,
                         vh_checkpoint_format(checkpoint), from_entries, checkpoint);
}

VH_PY_FUNCTION(read_checkpoint)
{
    VH_PY_CALL;
    vh_checkpoint *checkpoint;
    const char *name;
    vh_box *box;
    vh_tensor **value = vh_py_results(1);
    if (!value ||
        !PyArg_ParseTuple(args, "O&sO&", to_checkpoint, &checkpoint, &name, vh_py_to_box, &box) ||
        !VH_PY_RUN(vh_checkpoint_read(checkpoint, name, box, value)))
        return NULL;
    return vh_py_from_tensor(value);
}

VH_PY_FUNCTION(verify_checkpoint)
{
    VH_PY_CALL;
    vh_checkpoint *checkpoint;
    vh_meter meter;
    return VH_PY_NONE_IF(
        PyArg_ParseTuple(args, "O&O&", to_checkpoint, &checkpoint, vh_py_to_meter, &meter) &&
        VH_PY_RUN(vh_checkpoint_verify(checkpoint, &meter)));
}

VH_PY_FUNCTION(compare_checkpoints)
{
    VH_PY_CALL;
    vh_checkpoint *a, *b;
    const char *name;
    vh_difference difference;
    if (!PyArg_ParseTuple(args, "O&O&s", to_checkpoint, &a, to_checkpoint, &b, &name) ||
        !VH_PY_RUN(vh_checkpoint_compare(a, b, name, &difference)))
        return NULL;
    return Py_BuildValue("Ld", (long long)difference.count, difference.largest);
}

VH_PY_FUNCTION(count_nonfinite)
{
    VH_PY_CALL;
    vh_tensor *tensor;
    int64_t nans, infinities;
    if (!PyArg_ParseTuple(args, "O&", vh_py_to_tensor, &tensor) ||
        !VH_PY_RUN((vh_tensor_count_nonfinite(tensor, &nans, &infinities), VH_OK)))
        return NULL;
    return Py_BuildValue("LL", (long long)nans, (long long)infinities);
}

VH_PY_FUNCTION(export_table)
{
    VH_PY_CALL;
    vh_variable *table;
    const char *path;
    vh_meter meter;
    uint64_t rows = 0;
    if (!PyArg_ParseTuple(args, "O&O&O&", vh_py_to_variable, &table, vh_py_to_path, &path,
                          vh_py_to_meter, &meter) ||
        !VH_PY_RUN(vh_table_export(table, path, &meter, &rows)))
        return NULL;
    return PyLong_FromUnsignedLongLong(rows);
}

int vh_py_add_checkpoints(PyObject *module)
{
    static PyMethodDef functions[] = {VH_PY_ENTRY(save),
                                      VH_PY_ENTRY(restore),
                                      VH_PY_ENTRY(export_table),
                                      VH_PY_ENTRY(newest_checkpoint),
                                      VH_PY_ENTRY(write_checkpoint),
                                      VH_PY_ENTRY(open_checkpoint),
                                      VH_PY_ENTRY(read_checkpoint),
                                      VH_PY_ENTRY(verify_checkpoint),
                                      VH_PY_ENTRY(compare_checkpoints),
                                      VH_PY_ENTRY(count_nonfinite),
                                      {0}};
    return PyModule_AddFunctions(module, functions);
}
