/* Training and evaluation. */
#include "python/native/graph/graph.h"

#include "varhold/train.h"

#define LOOP_STATE __attribute__((cleanup(vh_loop_state_clear))) vh_loop_state

/* A loop's callbacks. Either may be None. */
typedef struct {
    PyObject *progress, *notice;
    gint64 next_look;
} listener;

static PyObject *from_state(const void *data)
{
    const vh_loop_state *s = data;
    return Py_BuildValue(
        "KKKKdNN", (unsigned long long)s->first_step, (unsigned long long)s->step,
        (unsigned long long)s->last_step, (unsigned long long)s->examples, s->seconds,
        vh_py_from_array(s->names, s->fetch_count, sizeof(char *), vh_py_from_string),
        vh_py_from_array(s->values, s->fetch_count, sizeof(void *), vh_py_from_tensor));
}

static vh_verdict report_step(void *context, const vh_loop_state *state)
{
    /* Taking the GIL can mean a long wait, so with no callback, look for signals only at times. */
    listener *to = context;
    gint64 now = g_get_monotonic_time();
    if (to->progress == Py_None && now < to->next_look)
        return VH_GO_ON;
    to->next_look = now + G_USEC_PER_SEC / 10;
    return vh_py_call_back(to->progress, from_state, state) ? VH_GO_ON : VH_STOP;
}

static PyObject *from_notice(const void *text)
{
    return Py_BuildValue("(O&)", vh_py_from_string, &text);
}

static void report_notice(void *context, const char *text)
{
    vh_py_call_back(((listener *)context)->notice, from_notice, text);
}

static int to_data_feed(PyObject *item, void *out)
{
    vh_data_feed *feed = out;
    return PyArg_ParseTuple(item, "sO&O&", &feed->name, vh_py_to_path, &feed->path, vh_py_to_tensor,
                            &feed->value);
}

/* (feeds, signature, fetches, batch, progress, notice) */
static int to_loop(PyObject *tuple, void *out)
{
    vh_loop_options *loop = out;
    listener *to = vh_py_scratch(1, sizeof *to);
    PyObject *feeds;
    if (!to || !PyArg_ParseTuple(tuple, "OzO&LOO", &feeds, &loop->signature, vh_py_to_strings,
                                 &loop->fetches, &loop->batch, &to->progress, &to->notice))
        return 0;
    loop->fetch_count = g_strv_length((char **)loop->fetches);
    loop->progress = report_step;
    loop->notice = report_notice;
    loop->context = to;
    loop->feeds = vh_py_to_array(feeds, sizeof *loop->feeds, to_data_feed, &loop->feed_count);
    return loop->feeds != NULL;
}

VH_PY_FUNCTION(train)
{
    VH_PY_CALL;
    vh_session *session;
    vh_train_options o = {sizeof o};
    uint64_t keep;
    if (!PyArg_ParseTuple(args, "O&O&O&O&diiO&O&O&dO&", vh_py_to_session, &session, to_loop,
                          &o.loop, vh_py_to_strings, &o.targets, vh_py_to_count, &o.steps,
                          &o.epochs, &o.rank, &o.workers, vh_py_to_consistency, &o.consistency,
                          vh_py_to_path, &o.checkpoint, vh_py_to_count, &o.checkpoint_steps,
                          &o.checkpoint_seconds, vh_py_to_count, &keep))
        return NULL;
    o.target_count = g_strv_length((char **)o.targets);
    o.checkpoint_keep = keep;
    LOOP_STATE state = {0};
    return VH_PY_RUN(vh_session_train(session, &o, &state)) ? from_state(&state) : NULL;
}

VH_PY_FUNCTION(evaluate)
{
    VH_PY_CALL;
    vh_session *session;
    vh_eval_options options = {sizeof options};
    LOOP_STATE state = {0};
    if (!PyArg_ParseTuple(args, "O&O&", vh_py_to_session, &session, to_loop, &options.loop) ||
        !VH_PY_RUN(vh_session_eval(session, &options, &state)))
        return NULL;
    return from_state(&state);
}

int vh_py_add_loops(PyObject *module)
{
    static PyMethodDef functions[] = {VH_PY_ENTRY(train), VH_PY_ENTRY(evaluate), {0}};
    return PyModule_AddFunctions(module, functions);
}
