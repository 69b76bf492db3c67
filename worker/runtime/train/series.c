#include "worker/runtime/train/series.h"

#include <errno.h>
#include <inttypes.h>
#include <unistd.h>

#include "common/clock.h"

#define DEFAULT_SECONDS 600
#define DEFAULT_KEEP 5
#define POLL_MICROSECONDS 50000
#define SECONDS_FOR_RANK_0 3600 /* It may be restoring a large checkpoint. */

static vh_status wait_for_rank_0(const vh_series *series)
{
    const vh_loop_options *loop = &series->options->loop;
    bool has_said = false;
    for (double start = vh_now(); vh_now() - start < SECONDS_FOR_RANK_0;) {
        bool exists;
        VH_TRY(vh_job_is_recorded(series->job, &exists));
        if (exists)
            return VH_OK;
        if (!vh_loop_report(loop, series->state))
            return vh_fail(VH_CANCELLED, "stopped while waiting for rank 0");
        if (!has_said && vh_now() - start > 2) {
            vh_loop_notice(loop, "waiting for rank 0 to restore or start the model");
            has_said = true;
        }
        g_usleep(POLL_MICROSECONDS);
    }
    return vh_fail(VH_TIMED_OUT, "rank 0 has not started the job within %d s", SECONDS_FOR_RANK_0);
}

/* The first save may be a long way off, and a mistyped path should not wait for it. */
static vh_status check_folder(const char *series)
{
    g_autofree char *folder = g_path_get_dirname(series);
    if (g_mkdir_with_parents(folder, 0777) != 0 || access(folder, W_OK) != 0)
        return vh_fail(VH_IO, "cannot save checkpoints in '%s': %s", folder, g_strerror(errno));
    return VH_OK;
}

vh_status vh_series_restore(vh_series *series)
{
    vh_session *session = series->job->session;
    if (!series->options->checkpoint)
        return VH_OK;
    if (series->job->rank == 0)
        VH_TRY(check_folder(series->options->checkpoint));
    if (session->conflict == VH_REPLACE)
        return VH_OK;
    if (series->job->rank > 0)
        return wait_for_rank_0(series);
    int stored;
    VH_TRY(vh_count_stored(session, &stored));
    if (stored > 0)
        return VH_OK;
    g_autofree char *path = NULL;
    uint64_t number;
    vh_status status = vh_checkpoint_newest(series->options->checkpoint, &path, &number);
    if (status != VH_OK)
        return status == VH_NOT_FOUND ? VH_OK : status;
    vh_restore_options options = {sizeof options, .scope = session->scope};
    VH_TRY(vh_client_restore(session->client, path, &options, NULL));
    session->binding = VH_UNBOUND;
    vh_loop_notice(&series->options->loop, "restored %s", path);
    return VH_OK;
}

static vh_status save(vh_series *series)
{
    const vh_train_options *options = series->options;
    const vh_session *session = series->job->session;
    vh_save_options how = {sizeof how, session->scope};
    vh_checkpoint_report report = {0};
    vh_status status;
    int attempts = 0;
    do
        status = vh_client_save_numbered(
            session->client, options->checkpoint, series->state->step,
            options->checkpoint_keep ? options->checkpoint_keep : DEFAULT_KEEP, &how, &report);
    while (vh_should_retry(status, &attempts));
    if (status == VH_OK)
        vh_loop_notice(&options->loop, "saved %s", report.path);
    vh_checkpoint_report_clear(&report);
    series->saved_step = series->state->step;
    series->saved_at = vh_now();
    return vh_context(status, "saving step %" PRIu64 ", which is safe in the store",
                      series->state->step);
}

vh_status vh_series_follow(vh_series *series)
{
    const vh_train_options *options = series->options;
    uint64_t step = series->state->step, every = options->checkpoint_steps;
    /* Steps of other shares may lie behind the last save, or skip a multiple. */
    if (!options->checkpoint || series->job->rank > 0 || step <= series->saved_step ||
        step == series->state->last_step)
        return VH_OK;
    double seconds = options->checkpoint_seconds;
    if (seconds == 0 && every == 0)
        seconds = DEFAULT_SECONDS;
    if ((every == 0 || step / every == series->saved_step / every) &&
        (seconds == 0 || vh_now() - series->saved_at < seconds))
        return VH_OK;
    VH_TRY(vh_client_flush(series->job->session->client));
    return save(series);
}

/* A run that had nothing left to do still saves, since its predecessor may have died saving. */
vh_status vh_series_end(vh_series *series, bool is_complete)
{
    if (!series->options->checkpoint || series->job->rank > 0)
        return VH_OK;
    return is_complete || series->saved_step != series->state->step ? save(series) : VH_OK;
}
