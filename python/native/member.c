/* A worker's membership in a job. */
#include "python/native/binding.h"

#include "varhold/round.h"

static vh_status leave(void *member)
{
    return vh_member_leave(member, NULL);
}

static const vh_py_kind member_kind = {"job", leave, .waits = true, .exclusive = true};

static int to_member(PyObject *handle, void *out)
{
    return vh_py_handle_use(handle, &member_kind, out);
}

int vh_py_to_consistency(PyObject *tuple, void *out)
{
    vh_consistency *consistency = out;
    return PyArg_ParseTuple(tuple, "iIId", &consistency->mode, &consistency->staleness,
                            &consistency->quorum, &consistency->wait);
}

VH_PY_FUNCTION(join)
{
    VH_PY_CALL;
    vh_client *client;
    vh_member_options options = {sizeof options};
    int any_share;
    if (!PyArg_ParseTuple(args, "O&siiO&O&p", vh_py_to_client, &client, &options.job, &options.rank,
                          &options.workers, vh_py_to_consistency, &options.consistency,
                          vh_py_to_count, &options.steps, &any_share))
        return NULL;
    options.any_share = any_share;
    vh_member *member = NULL;
    if (!VH_PY_RUN(vh_member_join(client, &options, &member))) {
        vh_member_free(member);
        return NULL;
    }
    options = *vh_member_settings(member);
    unsigned long long first_step = vh_member_first_step(member);
    return Py_BuildValue("NiiK", vh_py_handle_new(&member_kind, member, call.subject), options.rank,
                         options.workers, first_step);
}

VH_PY_FUNCTION(member_next)
{
    VH_PY_CALL;
    vh_member *member;
    vh_assignment next;
    if (!PyArg_ParseTuple(args, "O&", to_member, &member) ||
        !VH_PY_RUN(vh_member_next(member, 0, &next)))
        return NULL;
    return Py_BuildValue("iK", next.share, (unsigned long long)next.step);
}

VH_PY_FUNCTION(member_update)
{
    VH_PY_CALL;
    vh_member *member;
    PyObject *list;
    unsigned flags;
    if (!PyArg_ParseTuple(args, "O&OI", to_member, &member, &list, &flags))
        return NULL;
    size_t count;
    const vh_update *updates = vh_py_to_array(list, sizeof *updates, vh_py_to_update, &count);
    return VH_PY_NONE_IF(updates && VH_PY_RUN(vh_member_update(member, updates, count, flags)));
}

VH_PY_FUNCTION(member_dropped)
{
    VH_PY_CALL;
    vh_member *member;
    if (!PyArg_ParseTuple(args, "O&", to_member, &member))
        return NULL;
    return PyLong_FromUnsignedLongLong(vh_member_dropped(member));
}

int vh_py_add_members(PyObject *module)
{
    static PyMethodDef functions[] = {VH_PY_ENTRY(join),
                                      VH_PY_ENTRY(member_next),
                                      VH_PY_ENTRY(member_update),
                                      VH_PY_ENTRY(member_dropped),
                                      {0}};
    if (PyModule_AddIntConstant(module, "ASYNCHRONOUS", VH_ASYNCHRONOUS) < 0 ||
        PyModule_AddIntConstant(module, "BOUNDED", VH_BOUNDED) < 0 ||
        PyModule_AddIntConstant(module, "SYNCHRONOUS", VH_SYNCHRONOUS) < 0)
        return -1;
    return PyModule_AddFunctions(module, functions);
}
