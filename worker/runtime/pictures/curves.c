/* TensorBoard's event files: TFRecords, each an Event. */
#include <errno.h>
#include <unistd.h>

#include "common/formats/tfrecord.h"
#include "common/tensor.h"
#include "common/wire.h"
#include "proto/tf_event.pb-c.h"
#include "varhold/log.h"
#include "varhold/pictures.h"
#include "worker/kernels/math/convert.h"

/* A point is a mean over its steps. There are about this many, and at least one each second. */
#define POINTS 10000
#define SECONDS_PER_POINT 1.0

typedef struct {
    char *tag;
    double sum;
    uint64_t count;
} mean;

struct vh_curves {
    char *path;
    FILE *file;
    int error;
    GArray *means; /* One for each fetch. Empty until the loop has begun. */
    bool has_begun;
    vh_loop_state latest, at_point, at_flush; /* Only their numbers are used. */
};

static void note_failure(vh_curves *curves)
{
    if (curves->error)
        return;
    curves->error = errno;
    vh_log(VH_LOG_WARNING, VH_LOG_FIELDS("path", curves->path), "cannot write the curves: %s",
           g_strerror(curves->error));
}

static void write_event(vh_curves *curves, Vh__Tf__Event *event, uint64_t step)
{
    g_autoptr(vh_arena) arena = vh_arena_new();
    event->wall_time = (double)g_get_real_time() / G_USEC_PER_SEC;
    event->step = (int64_t)step;
    ProtobufCBinaryData packed = vh_proto_pack(arena, event);
    if (!curves->error && !vh_tfrecord_write(curves->file, packed.data, packed.len))
        note_failure(curves);
}

static void add_value(vh_arena *arena, Vh__Tf__Summary *summary, const char *tag, double number)
{
    Vh__Tf__SummaryValue *value = vh_proto_new(arena, &vh__tf__summary_value__descriptor);
    value->tag = (char *)tag;
    value->value_case = VH__TF__SUMMARY_VALUE__VALUE_SIMPLE_VALUE;
    value->simple_value = (float)number;
    VH_WIRE_APPEND(arena, summary, values, value);
}

/* With `flushes`, it adds the rate since the last such point, and lets TensorBoard see them. */
static void write_point(vh_curves *curves, bool flushes)
{
    g_autoptr(vh_arena) arena = vh_arena_new();
    Vh__Tf__Summary summary = VH__TF__SUMMARY__INIT;
    for (guint i = 0; i < curves->means->len; i++) {
        mean *fetch = &g_array_index(curves->means, mean, i);
        if (fetch->count > 0)
            add_value(arena, &summary, fetch->tag, fetch->sum / (double)fetch->count);
        *fetch = (mean){fetch->tag};
    }
    double seconds = curves->latest.seconds - curves->at_flush.seconds;
    if (flushes && seconds > 0)
        add_value(arena, &summary, "examples_per_second",
                  (double)(curves->latest.examples - curves->at_flush.examples) / seconds);
    Vh__Tf__Event event = VH__TF__EVENT__INIT;
    event.summary = &summary;
    if (summary.n_values > 0)
        write_event(curves, &event, curves->latest.step);
    curves->at_point = curves->latest;
    if (flushes)
        curves->at_flush = curves->latest;
    if (flushes && fflush(curves->file) != 0)
        note_failure(curves);
}

static void begin(vh_curves *curves, const vh_loop_state *state)
{
    curves->has_begun = true;
    curves->at_point = curves->at_flush = (vh_loop_state){.step = state->first_step};
    for (size_t i = 0; i < state->fetch_count; i++)
        g_array_append_vals(curves->means, &(mean){g_utf8_make_valid(state->names[i], -1)}, 1);
    Vh__Tf__SessionLog start = VH__TF__SESSION_LOG__INIT;
    start.status = VH__TF__SESSION_LOG__STATUS__START;
    Vh__Tf__Event event = VH__TF__EVENT__INIT;
    event.session_log = &start;
    write_event(curves, &event, state->first_step + 1);
}

static void add_to_mean(mean *fetch, const vh_tensor *value)
{
    g_autoptr(vh_tensor) number = NULL;
    if (!value || vh_tensor_count(value) != 1 || vh_tensor_dtype(value) == VH_STRING ||
        vh_tensor_cast(value, VH_FLOAT64, &number) != VH_OK)
        return;
    fetch->sum += *(const double *)vh_tensor_data(number);
    fetch->count++;
}

void vh_curves_follow(vh_curves *curves, const vh_loop_state *state)
{
    if (!curves->has_begun)
        begin(curves, state);
    if (state->examples == curves->latest.examples)
        return;
    curves->latest = *state;
    for (size_t i = 0; i < MIN(state->fetch_count, curves->means->len); i++)
        add_to_mean(&g_array_index(curves->means, mean, i), state->values[i]);
    bool flushes = state->seconds - curves->at_flush.seconds >= SECONDS_PER_POINT;
    if (flushes || state->step - curves->at_point.step >= state->last_step / POINTS)
        write_point(curves, flushes);
}

static void clear_mean(void *fetch)
{
    g_free(((mean *)fetch)->tag);
}

vh_status vh_curves_open(const char *dir, vh_curves **out)
{
    VH_REQUIRE(out);
    *out = NULL;
    VH_REQUIRE(dir && *dir);
    /* TensorBoard reads a folder's files in the order of their names. */
    gint64 now = g_get_real_time();
    g_autofree char *path =
        g_strdup_printf("%s/events.out.tfevents.%010" G_GINT64_FORMAT ".%06d.%d", dir,
                        now / G_USEC_PER_SEC, (int)(now % G_USEC_PER_SEC), getpid());
    FILE *file = g_mkdir_with_parents(dir, 0777) == 0 ? fopen(path, "wxe") : NULL;
    if (!file)
        return vh_fail(VH_IO, "cannot write curves in '%s': %s", dir, g_strerror(errno));
    *out = g_new(vh_curves, 1);
    **out =
        (vh_curves){g_steal_pointer(&path), file, .means = g_array_new(false, false, sizeof(mean))};
    g_array_set_clear_func((*out)->means, clear_mean);
    Vh__Tf__Event event = VH__TF__EVENT__INIT;
    event.file_version = "brain.Event:2";
    write_event(*out, &event, 0);
    return VH_OK;
}

vh_status vh_curves_close(vh_curves *curves)
{
    if (!curves)
        return VH_OK;
    write_point(curves, true);
    if (fclose(curves->file) != 0 && !curves->error)
        curves->error = errno;
    vh_status status = curves->error ? vh_fail(VH_IO, "cannot write '%s': %s", curves->path,
                                               g_strerror(curves->error))
                                     : VH_OK;
    g_array_unref(curves->means);
    g_free(curves->path);
    g_free(curves);
    return status;
}
