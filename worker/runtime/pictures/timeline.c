#include "worker/runtime/pictures/timeline.h"

#include <unistd.h>

#include "common/formats/json.h"
#include "common/formats/output.h"
#include "varhold/log.h"
#include "varhold/pictures.h"
#include "worker/runtime/session/session.h"

#define MAX_EVENTS 200000
#define STAGED_NAME "trace"

/* Times are in microseconds, and need three decimals. */
#define TIME_DIGITS 16

typedef struct {
    vh_activity activity;
    int64_t start, end;
    pid_t thread;
} event;

struct vh_timeline {
    char *path;
    vh_staging *staging;
    GMutex lock;
    GArray *events;
    bool is_cut_short;
};

vh_status vh_timeline_open(const char *path, vh_timeline **out)
{
    vh_staging *staging;
    *out = NULL;
    if (g_file_test(path, G_FILE_TEST_IS_DIR))
        return vh_fail(VH_INVALID_ARGUMENT, "'%s' is a folder, and a trace is a file", path);
    VH_TRY(vh_staging_open(path, &staging));
    *out = g_new(vh_timeline, 1);
    **out =
        (vh_timeline){g_strdup(path), staging, .events = g_array_new(false, false, sizeof(event))};
    g_mutex_init(&(*out)->lock);
    return VH_OK;
}

void vh_timeline_free(vh_timeline *timeline)
{
    if (!timeline)
        return;
    vh_staging_free(timeline->staging);
    g_mutex_clear(&timeline->lock);
    g_array_unref(timeline->events);
    g_free(timeline->path);
    g_free(timeline);
}

void vh_timeline_add(vh_timeline *timeline, int64_t start, const vh_activity *activity)
{
    static thread_local pid_t thread;
    thread = thread ? thread : gettid();
    event added = {*activity, start, vh_timeline_now(timeline), thread};
    g_mutex_lock(&timeline->lock);
    timeline->is_cut_short = timeline->events->len == MAX_EVENTS;
    if (!timeline->is_cut_short)
        g_array_append_val(timeline->events, added);
    g_mutex_unlock(&timeline->lock);
}

static json_t *describe(const event *e, pid_t process)
{
    const vh_activity *activity = &e->activity;
    json_t *details = json_object();
    if (activity->node)
        json_object_set_new(details, "node", vh_json_from_text(activity->node));
    if (activity->step)
        json_object_set_new(details, "step", json_integer((json_int_t)activity->step));
    if (activity->count) {
        json_object_set_new(details, "tensors", json_integer((json_int_t)activity->count));
        json_object_set_new(details, "bytes", json_integer((json_int_t)activity->bytes));
    }
    return json_pack("{ss ss so sf sf si si so}", "ph", "X", "cat", activity->category, "name",
                     vh_json_from_text(activity->name), "ts", (double)e->start / 1e3, "dur",
                     (double)(e->end - e->start) / 1e3, "pid", process, "tid", e->thread, "args",
                     details);
}

/* Takes over `value`. The stream keeps any failure. */
static void write_after(FILE *file, const char *text, json_t *value)
{
    fputs(text, file);
    json_dumpf(value, file, JSON_COMPACT | JSON_REAL_PRECISION(TIME_DIGITS));
    json_decref(value);
}

vh_status vh_timeline_write(vh_timeline *timeline)
{
    FILE *file;
    pid_t process = getpid();
    VH_TRY(vh_staging_start(timeline->staging, STAGED_NAME, &file));
    write_after(file, "{\"displayTimeUnit\":\"ns\",\"traceEvents\":[\n",
                json_pack("{ss ss si s{ss}}", "ph", "M", "name", "process_name", "pid", process,
                          "args", "name", "varhold"));
    for (guint i = 0; i < timeline->events->len; i++)
        write_after(file, ",\n", describe(&g_array_index(timeline->events, event, i), process));
    fputs("\n]}\n", file);
    VH_TRY(vh_staging_finish(timeline->staging));
    if (timeline->is_cut_short)
        vh_log(VH_LOG_NOTICE, VH_LOG_FIELDS("path", timeline->path),
               "the trace holds only the first %d events", MAX_EVENTS);
    return vh_staging_publish(timeline->staging, STAGED_NAME, timeline->path);
}

vh_status vh_session_start_trace(vh_session *session, const char *path)
{
    VH_REQUIRE(session && path && *path);
    VH_HOLD(session);
    if (session->runtime->timeline)
        return vh_fail(VH_BUSY, "the session is being traced already");
    return vh_timeline_open(path, &session->runtime->timeline);
}

vh_status vh_session_end_trace(vh_session *session)
{
    VH_REQUIRE(session);
    VH_HOLD(session);
    vh_timeline *timeline = g_steal_pointer(&session->runtime->timeline);
    vh_status status = timeline ? vh_timeline_write(timeline) : VH_OK;
    vh_timeline_free(timeline);
    return status;
}
