/* Clients, and what they do to the store as a whole: listing, snapshots, publishing. */
#include "python/native/binding.h"

#include "varhold/server.h"
#include "varhold/snapshot.h"

static vh_status close_client(void *client)
{
    return vh_client_close(client);
}

static vh_status close_snapshot(void *snapshot)
{
    vh_snapshot_free(snapshot);
    return VH_OK;
}

const vh_py_kind vh_py_client_kind = {"client", close_client, .waits = true};
static const vh_py_kind snapshot_kind = {"snapshot", close_snapshot, .waits = true};

int vh_py_to_client(PyObject *handle, void *out)
{
    return vh_py_handle_use(handle, &vh_py_client_kind, out);
}

static PyObject *describe_client(vh_client *client)
{
    int count = vh_client_shard_count(client);
    g_autofree const char **addresses = g_new(const char *, count);
    for (int i = 0; i < count; i++)
        addresses[i] = vh_client_shard_address(client, i);
    PyObject *list = vh_py_from_array(addresses, count, sizeof *addresses, vh_py_from_string);
    return Py_BuildValue("NN", vh_py_handle_new(&vh_py_client_kind, client, NULL), list);
}

VH_PY_FUNCTION(connect)
{
    VH_PY_CALL;
    vh_client_options options = {sizeof options, .interrupted = vh_py_interrupted};
    const char *where, *memory;
    int embedded, bfloat16;
    vh_client *client = NULL;
    if (!PyArg_ParseTuple(args, "pO&dO&pz", &embedded, vh_py_to_path, &where, &options.timeout,
                          vh_py_to_path, &options.key_file, &bfloat16, &memory) ||
        (memory && !VH_PY_RUN(vh_memory_parse(memory, &options.memory))))
        return NULL;
    options.bfloat16 = bfloat16;
    if (VH_PY_RUN((embedded ? vh_client_open : vh_client_connect)(where, &options, &client)))
        return describe_client(client);
    vh_client_free(client);
    return NULL;
}

VH_PY_FUNCTION(flush)
{
    VH_PY_CALL;
    vh_client *client;
    return VH_PY_NONE_IF(PyArg_ParseTuple(args, "O&", vh_py_to_client, &client) &&
                         VH_PY_RUN(vh_client_flush(client)));
}

VH_PY_FUNCTION(set_timeout)
{
    VH_PY_CALL;
    vh_client *client;
    double seconds;
    return VH_PY_NONE_IF(PyArg_ParseTuple(args, "O&d", vh_py_to_client, &client, &seconds) &&
                         VH_PY_RUN((vh_client_set_timeout(client, seconds), VH_OK)));
}

VH_PY_FUNCTION(stop_servers)
{
    VH_PY_CALL;
    vh_client *client;
    return VH_PY_NONE_IF(PyArg_ParseTuple(args, "O&", vh_py_to_client, &client) &&
                         VH_PY_RUN(vh_client_stop_servers(client)));
}

static PyObject *from_name(const void *variable)
{
    return PyUnicode_FromString(vh_variable_name(*(vh_variable *const *)variable));
}

VH_PY_FUNCTION(list_variables)
{
    VH_PY_CALL;
    vh_client *client;
    const char *prefix;
    int names_only;
    __attribute__((cleanup(vh_variable_list_clear))) vh_variable_list list = {0};
    if (!PyArg_ParseTuple(args, "O&sp", vh_py_to_client, &client, &prefix, &names_only) ||
        !VH_PY_RUN(vh_client_list(client, prefix, VH_WITH_TABLES, &list)))
        return NULL;
    return names_only ? vh_py_from_array(list.items, list.count, sizeof *list.items, from_name)
                      : vh_py_from_variables(&list, call.subject);
}

/* Gives (handle, version, variables). It takes over `snapshot`, which a failed call may have made.
 */
static PyObject *describe_snapshot(bool succeeded, vh_snapshot *snapshot, vh_py_handle *client)
{
    PyObject *handle = snapshot ? vh_py_handle_new(&snapshot_kind, snapshot, client) : NULL;
    if (!succeeded || !handle) {
        Py_XDECREF(handle);
        return NULL;
    }
    return Py_BuildValue(
        "NKN", handle, (unsigned long long)vh_snapshot_version(snapshot),
        vh_py_from_variables(vh_snapshot_variables(snapshot), (vh_py_handle *)handle));
}

VH_PY_FUNCTION(snapshot)
{
    VH_PY_CALL;
    vh_client *client;
    const char *prefix;
    vh_snapshot *snapshot = NULL;
    bool taken = PyArg_ParseTuple(args, "O&s", vh_py_to_client, &client, &prefix) &&
                 VH_PY_RUN(vh_client_snapshot(client, prefix, VH_WITH_TABLES, &snapshot));
    return describe_snapshot(taken, snapshot, call.subject);
}

VH_PY_FUNCTION(watch)
{
    VH_PY_CALL;
    vh_client *client;
    const char *topic;
    uint64_t after;
    double seconds;
    vh_snapshot *snapshot = NULL;
    bool taken = PyArg_ParseTuple(args, "O&sO&d", vh_py_to_client, &client, &topic, vh_py_to_count,
                                  &after, &seconds) &&
                 VH_PY_RUN(vh_client_watch(client, topic, after, seconds, &snapshot));
    return describe_snapshot(taken, snapshot, call.subject);
}

VH_PY_FUNCTION(publish)
{
    VH_PY_CALL;
    vh_client *client;
    const char *topic;
    PyObject *list;
    if (!PyArg_ParseTuple(args, "O&sO", vh_py_to_client, &client, &topic, &list))
        return NULL;
    size_t count;
    uint64_t version;
    const vh_variable **variables = vh_py_to_array(list, sizeof(void *), vh_py_to_variable, &count);
    if (!variables || !VH_PY_RUN(vh_client_publish(client, topic, variables, count, &version)))
        return NULL;
    return PyLong_FromUnsignedLongLong(version);
}

int vh_py_add_client(PyObject *module)
{
    static PyMethodDef functions[] = {
        VH_PY_ENTRY(connect),      VH_PY_ENTRY(flush),          VH_PY_ENTRY(set_timeout),
        VH_PY_ENTRY(stop_servers), VH_PY_ENTRY(list_variables), VH_PY_ENTRY(snapshot),
        VH_PY_ENTRY(watch),        VH_PY_ENTRY(publish),        {0}};
    return PyModule_AddFunctions(module, functions);
}
